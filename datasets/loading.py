"""From a source to a Dataset, or to one Split for scoring."""

import hashlib
import json
import logging
import math
from collections.abc import Collection, Sequence

import numpy as np

from ..errors import BareflowError
from ..preprocessing import ImageFormat
from .augmentation import Augmentation
from .dataset import Dataset, Rows, Skipped, Split
from .examples import SPLITS, TEST, TRAIN, UNUSED, VALIDATION, Examples, class_name, labels_by_name
from .photos.albums import album_examples, shortlist
from .sources.arrays import Pair, array_examples, own_format
from .sources.layouts import Album
from .sources.source import Location, Source
from .splitting import SplitRule, assign_sides

logger = logging.getLogger(__name__)


def load(
    source: Location | Source,
    *,
    image_format: ImageFormat | None = None,
    rule: SplitRule | None = None,
    augmentation: Augmentation | None = None,
    seed: int = 0,
) -> Dataset:
    """Load a known name or a path. `rule` and `seed` make the splits that the source lacks."""
    source = source if isinstance(source, Source) else Source(source)
    found = source.contents
    if isinstance(found, Album):
        # Checked before decoding as well, which can take minutes.
        labels = {label for _, label, side in found.photos if side == TRAIN}
        _require_classes(labels, source.location)
        image_format = image_format or source.image_format
        found = album_examples(found, source.path, shortlist(found, rule, seed), image_format)
    classes = _training_classes(found)
    _require_classes(classes, source.location)
    return _dataset(source.name, found, classes, image_format, rule, augmentation, seed)


def from_arrays(
    train: Pair,
    validation: Pair | None = None,
    test: Pair | None = None,
    *,
    classes: Sequence[str] | None = None,
    name: str = "arrays",
    rule: SplitRule | None = None,
    seed: int = 0,
    augmentation: Augmentation | None = None,
) -> Dataset:
    """Each pair is uint8 images [N, H, W] or [N, H, W, C], and N whole numbers or class names."""
    pairs = {TRAIN: train, VALIDATION: validation, TEST: test}
    given = {side: pair for side, pair in pairs.items() if pair is not None}
    examples = array_examples(given, classes)
    names = _training_classes(examples) if classes is None else tuple(map(class_name, classes))
    _require_classes(names, "The data")
    return _dataset(name, examples, names, None, rule, augmentation, seed)


def load_for_scoring(
    location: Location,
    *,
    image_format: ImageFormat,
    classes: Sequence[str],
    split: str | None = None,
) -> tuple[Split, tuple[Skipped, ...]]:
    """One of the source's own splits, or "all", with labels matched by name to `classes`.

    By default its test split, or else its validation split, or else all of it.
    """
    source = Source(location)
    found = source.contents
    sides = np.array([p.side for p in found.photos]) if isinstance(found, Album) else found.sides
    own = [SPLITS[side] for side in np.unique(sides)]
    name = split or ("all" if own == ["train"] else own[-1])
    if name not in (*own, "all"):
        choices = ", ".join([*own, "all"])
        raise BareflowError(f"{source.location} has no {name} split. Choose from: {choices}.")
    wanted = np.arange(len(sides)) if name == "all" else np.flatnonzero(sides == SPLITS.index(name))
    if isinstance(found, Album):
        found = album_examples(found, source.path, wanted.tolist(), image_format)
        wanted = np.arange(len(found.rows))
    remedy = "A model scores only the classes it was trained on: rename or remove the others."
    labels = labels_by_name(found, wanted, classes, remedy)
    return _split(name, found, wanted, labels, image_format), found.skipped


def _training_classes(examples: Examples) -> tuple[str, ...]:
    return tuple(examples.classes[i] for i in np.unique(examples.labels[examples.sides == TRAIN]))


def _require_classes(classes: Collection[str], source: str) -> None:
    if not classes:
        raise BareflowError(
            f"{source} has no labelled training images.\n"
            "Add a train split, or name the folder that holds one folder per class."
        )
    if len(classes) == 1:
        raise BareflowError(
            f"{source} has a single class, {next(iter(classes))!r}; training needs two "
            "or more.\nUse one folder per class, names like cat.0.jpg, or a CSV file of labels."
        )


def _dataset(
    name: str,
    examples: Examples,
    classes: tuple[str, ...],
    image_format: ImageFormat | None,
    rule: SplitRule | None,
    augmentation: Augmentation | None,
    seed: int,
) -> Dataset:
    image_format = image_format or own_format(examples.images.shape)
    rule = rule or SplitRule(validation=None)
    remedy = "Every class needs training images: add some, or rename or remove the class."
    labels = labels_by_name(examples, np.arange(len(examples.rows)), classes, remedy)
    from_files = examples.paths is not None
    sides = assign_sides(
        examples.sides, labels, examples.digests, rule, seed, ordered=not from_files
    )
    if rule.limit or rule.balanced:
        used, total = np.sum(sides != UNUSED), len(sides) + examples.unread
        logger.info("Using %s of the %s images in %s.", f"{used:,}", f"{total:,}", name)

    # A digest covers a file's bytes, or an array's pixels but not their shape.
    shape = None if from_files else examples.images.shape[1:]
    fingerprint = hashlib.sha256(json.dumps([classes, shape]).encode())
    splits: dict[int, Split] = {}
    for side, split_name in enumerate(SPLITS):
        chosen = np.flatnonzero(sides == side)
        fingerprint.update(len(chosen).to_bytes(8))
        fingerprint.update(examples.digests[chosen].astype("<u8").tobytes())
        fingerprint.update(labels[chosen].astype("<i4").tobytes())
        if len(chosen):
            splits[side] = _split(split_name, examples, chosen, labels[chosen], image_format)
    return Dataset(
        name=name,
        classes=classes,
        train=splits[TRAIN],
        validation=splits.get(VALIDATION),
        test=splits.get(TEST),
        fingerprint=fingerprint.hexdigest()[:32],
        skipped=examples.skipped,
        image_format=image_format,
        augmentation=augmentation,
        inventory=examples.inventory,
        own_splits=tuple(SPLITS[side] for side in np.unique(examples.sides)),
    )


def _split(
    name: str, examples: Examples, chosen: np.ndarray, labels: np.ndarray, image_format: ImageFormat
) -> Split:
    images, rows = examples.images, examples.rows[chosen]
    if examples.paths is not None:
        paths = tuple(examples.paths[index] for index in chosen.tolist())
        return Split(name, Rows(images, rows), labels, paths)
    if images.shape[1:] == image_format.shape and image_format.crop_fraction is None:
        return Split(name, Rows(images, rows), labels)
    inputs = Rows(images, rows, image_format)
    # Enlarged images are made batch by batch: MNIST at 224×224×3 would take 10 GB.
    enlarged = math.prod(image_format.shape) > math.prod(images.shape[1:])
    return Split(name, inputs if enlarged else inputs[:], labels)
