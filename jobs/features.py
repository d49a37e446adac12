"""A frozen backbone's output for each image, computed once and kept in the user's cache.

One file for each backbone and image format holds records of an image's digest and its features.
It only grows, so a killed pass goes on after its last whole record.
"""

import hashlib
import json
import math
import os
import weakref
from dataclasses import asdict, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .. import datasets, engine
from .. import layers as L
from ..datasets.cache import open_entry, writing
from ..engine import hardware
from ..engine.data import one_ahead
from ..files import sync
from ..reports import console

DIGEST_BYTES = 8
PIXELS_PER_BATCH = 16 * 224**2
"""Larger batches are no faster for each image, and take more memory."""


class Features:
    """Rows of that file. They are read when indexed, so memory does not grow with their number."""

    dtype = np.dtype(np.float32)

    def __init__(self, file: BinaryIO, offsets: np.ndarray, width: int) -> None:
        self._descriptor, self._offsets = os.dup(file.fileno()), offsets
        weakref.finalize(self, os.close, self._descriptor)
        self.shape = len(offsets), width

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        size = self.dtype.itemsize * self.shape[1]
        records = (os.pread(self._descriptor, size, at) for at in self._offsets[rows].tolist())
        return np.frombuffer(bytearray().join(records), self.dtype).reshape(-1, self.shape[1])


def feature_data(
    backbone: engine.Classifier, data: datasets.Dataset, weights_id: str
) -> datasets.Dataset:
    """`data` with features in place of images. `weights_id` stands for the backbone's weights."""
    decisive = [
        weights_id,
        L.describe(backbone.net),
        asdict(backbone.normalization),
        [backbone.dtype.name, backbone.reference, hardware.environment()],
        data.image_format and asdict(data.image_format),
    ]
    key = hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:32]
    path = datasets.cache_folder() / "features" / f"{key}-images.float32"
    (width,) = backbone.net.output_shape

    def features(split: datasets.Split) -> datasets.Split:
        assert split.digests is not None
        _extend(path, offsets, backbone, split)
        places = np.array([offsets[digest] for digest in split.digests.tolist()])
        return replace(split, inputs=Features(file, places, width))

    with writing(path):
        offsets = _index(path, DIGEST_BYTES + Features.dtype.itemsize * width)
        with open_entry(path) as file:
            train = features(data.train)
            validation, test = (split and features(split) for split in (data.validation, data.test))
    return replace(data, train=train, validation=validation, test=test)


def _index(path: Path, record_bytes: int) -> dict[int, int]:
    """Where each digest's features are. What a kill left of a last record is cut off."""
    with path.open("a+b") as file:
        end = file.truncate(file.tell() // record_bytes * record_bytes)
        return {
            int.from_bytes(os.pread(file.fileno(), DIGEST_BYTES, start)): start + DIGEST_BYTES
            for start in range(0, end, record_bytes)
        }


def _extend(
    path: Path, offsets: dict[int, int], backbone: engine.Classifier, split: datasets.Split
) -> None:
    assert split.digests is not None
    missing = {d: row for row, d in enumerate(split.digests.tolist()) if d not in offsets}
    if not missing:
        return
    rows, pixels = np.array(list(missing.values())), math.prod(backbone.net.input_shape[:2])
    size = min(backbone.batch_size, max(PIXELS_PER_BATCH // pixels, 1))
    batches = [rows[first : first + size] for first in range(0, len(rows), size)]
    with path.open("ab") as file, console.bar(f"Features, {split.name}", len(rows)) as advance:
        for batch, images in one_ahead(lambda batch: (batch, split.inputs[batch]), batches):
            # A batch's size decides the last bits, so every batch is filled up to the same size.
            values = backbone.eval_step(np.resize(images, (size, *images.shape[1:]))).numpy()
            for digest, row in zip(
                split.digests[batch].tolist(), values[: len(batch)], strict=True
            ):
                offsets[digest] = file.tell() + DIGEST_BYTES
                file.write(digest.to_bytes(DIGEST_BYTES) + row.tobytes())
            file.flush()
            advance(len(batch))
    sync(path)
