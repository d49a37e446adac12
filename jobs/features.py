"""A frozen backbone's output for each image, computed once and kept in the user's cache."""

import hashlib
import json
import os
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from .. import datasets, engine
from .. import layers as L
from ..datasets.cache import open_entry, writing
from ..engine import hardware
from ..engine.data import one_ahead
from ..files import partial_path, sync
from ..reports import console


def feature_data(
    backbone: engine.Classifier, data: datasets.Dataset, weights_id: str
) -> datasets.Dataset:
    """`data` with features in place of images. `weights_id` stands for the backbone's weights."""
    decisive = [
        weights_id,
        L.describe(backbone.net),
        asdict(backbone.normalization),
        [backbone.dtype.name, backbone.reference, hardware.environment()],
        [data.fingerprint, data.image_format and asdict(data.image_format)],
    ]
    key = hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:32]

    def features(split: datasets.Split) -> datasets.Split:
        file = datasets.cache_folder() / "features" / f"{key}-{split.name}.float32"
        shape = (len(split), *backbone.net.output_shape)
        with writing(file):
            if not file.exists() or file.stat().st_size != 4 * np.prod(shape):
                _extract(backbone, split, file)
            with open_entry(file) as opened:
                inputs = np.memmap(opened, np.float32, "r", shape=shape)
        return replace(split, inputs=np.asarray(inputs))

    validation, test = (split and features(split) for split in (data.validation, data.test))
    return replace(data, train=features(data.train), validation=validation, test=test)


def _extract(backbone: engine.Classifier, split: datasets.Split, file: Path) -> None:
    """Append batch by batch, so that a killed pass goes on after its last whole batch."""
    size, partial = backbone.batch_size, partial_path(file)
    row_bytes = 4 * backbone.net.output_shape[0]
    with (
        partial.open("ab") as output,
        console.bar(f"Features, {split.name}", len(split)) as advance,
    ):
        done = output.tell() // (size * row_bytes) * size
        os.ftruncate(output.fileno(), done * row_bytes)
        advance(done)
        starts = range(done, len(split), size)
        for images in one_ahead(lambda start: split.inputs[start : start + size], starts):
            output.write(backbone.eval_step(images).numpy().tobytes())
            advance(len(images))
    sync(partial)
    partial.replace(file)
