"""From an album of labelled files to decoded examples."""

import logging
import statistics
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
from .decoding import read_header
from .photo_cache import cached_photos

logger = logging.getLogger(__name__)

_LARGEST_SIDE = 224
_LARGEST_GREY_SIDE = 48
_SAMPLE = 64


def album_format(album: Album) -> ImageFormat:
    """The photos' own size and channels, from the headers of an evenly spread sample."""
    training = [photo for photo in album.photos if photo.side == TRAIN] or album.photos
    files = sorted((photo.file for photo in training), key=name_as_text)
    sample = files[:: max(1, len(files) // _SAMPLE)]
    headers = [header for file in sample if (header := read_header(album.root / file))]
    if not headers:  # Decoding will say what is wrong with each.
        return ImageFormat(_LARGEST_SIDE, _LARGEST_SIDE, 3)
    sizes = [header[:2] for header in headers]
    longest = max(map(max, sizes))
    height, width = sizes[0]
    if len(set(sizes)) > 1 or longest > _LARGEST_SIDE:
        height = width = min(statistics.median_low(map(min, sizes)), _LARGEST_SIDE)
    grey = longest <= _LARGEST_GREY_SIDE and all(header[2] for header in headers)
    return ImageFormat(height, width, 1 if grey else 3)


def shortlist(album: Album, rule: SplitRule | None, seed: int) -> Collection[int]:
    """The photos worth decoding: under a balanced limit, a seeded choice by file name."""
    everything = range(len(album.photos))
    if rule is None or rule.limit is None or not rule.balanced:
        return everything
    names = (name_as_text(photo.file.rpartition("/")[2]).encode() for photo in album.photos)
    chosen, by_class = [], defaultdict(list)
    for index in np.argsort(scramble(digests(names), seed), kind="stable").tolist():
        photo = album.photos[index]
        if photo.side == TRAIN:
            by_class[photo.label].append(index)
        else:
            chosen.append(index)
    for members in by_class.values():
        quota = rule.limit // len(by_class)
        chosen += members[: quota + quota // 20 + 10]  # with spares for damaged files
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
        paths=[paths[index] for index in indices[order].tolist()],
        skipped=tuple(skipped),
        inventory={
            file: f"{digest:016x} {SPLITS[side]} {label}"
            for (file, label, side), digest in zip(photos, file_digests.tolist(), strict=True)
        },
        unread=len(album.photos) - len(wanted),
    )
