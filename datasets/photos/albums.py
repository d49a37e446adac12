"""From an album of labelled files to decoded examples."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from ...errors import BareflowError
from ...preprocessing import ImageFormat
from ..dataset import Skipped
from ..examples import SPLITS, TRAIN, Examples, name_as_text, sorted_classes
from ..hashing import digests, scramble
from ..sources.layouts import Album
from ..splitting import SplitRule
from .photo_cache import cached_photos

logger = logging.getLogger(__name__)


def shortlist(album: Album, rule: SplitRule, seed: int) -> Collection[int]:
    """The photos worth decoding: under a limit, a seeded choice by file name."""
    if rule.limit is None or not (rule.balanced or rule.finds_copies):
        return range(len(album.photos))
    names = (name_as_text(photo.file.rpartition("/")[2]).encode() for photo in album.photos)
    chosen, by_class = [], defaultdict(list)
    for index in np.argsort(scramble(digests(names), seed), kind="stable").tolist():
        photo = album.photos[index]
        if photo.side == TRAIN:
            by_class[photo.label].append(index)
        else:
            chosen.append(index)
    total = len(album.photos) - len(chosen)
    for members in by_class.values():
        # With spares for damaged files. Unequal classes get them in proportion, to stay so.
        if rule.balanced:
            quota = rule.limit // len(by_class)
            chosen += members[: quota + quota // 20 + 10]
        else:
            chosen += members[: math.ceil((1.05 * rule.limit + 10) * len(members) / total)]
    return sorted(chosen)


def album_examples(
    album: Album, source: Path, wanted: Collection[int], image_format: ImageFormat
) -> Examples:
    """The wanted photos that can be read, ordered by their contents and so by nothing else."""
    for notice in album.notices:
        logger.warning("%s", notice)
    prefix = f"{album.root}/"
    paths = [file if file[0] == "/" else prefix + file for file, _, _ in album.photos]
    store, row_of, failures = cached_photos(source, paths, wanted, image_format)
    skipped = [Skipped(paths[index], reason) for index, reason in failures.items()]
    if not row_of:
        raise BareflowError(
            f"None of the {len(skipped):,} images in {source} can be read.\n"
            f"The first is {skipped[0].path}: {skipped[0].reason}."
        )
    lost = {album.photos[index].label for index in failures}
    for label in sorted(lost - {album.photos[index].label for index in row_of}):
        logger.warning("Leaving out the class %r: none of its images can be read.", label)
    skipped += [Skipped(prefix + file, reason) for file, reason in album.passed_over]
    if skipped:
        count = "1 file" if len(skipped) == 1 else f"{len(skipped):,} files, the first being"
        logger.warning("Skipped %s %s: %s.", count, skipped[0].path, skipped[0].reason)

    indices, rows = np.array(list(row_of)), np.array(list(row_of.values()))
    photos = [album.photos[index] for index in row_of]
    classes = sorted_classes(photo.label for photo in photos)
    position = {name: label for label, name in enumerate(classes)}
    labels = np.array([position[photo.label] for photo in photos], np.int32)
    file_digests = np.array(store.digests, np.uint64)[rows]
    order = np.lexsort((labels, file_digests))
    return Examples(
        images=store.images,
        rows=rows[order],
        classes=classes,
        labels=labels[order],
        sides=np.array([photo.side for photo in photos], np.int8)[order],
        digests=file_digests[order],
        files=[photos[index].file for index in order.tolist()],
        origins=album.origins,
        paths=[paths[index] for index in indices[order].tolist()],
        skipped=tuple(skipped),
        inventory={
            file: f"{digest:016x} {SPLITS[side]} {label}"
            for (file, label, side), digest in zip(photos, file_digests.tolist(), strict=True)
        },
        unread=len(album.photos) - len(wanted),
    )
