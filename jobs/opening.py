"""From a run folder, or a pretrained network's name, to a model that is ready to use."""

import os
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors.numpy

from .. import datasets, engine, models
from .. import layers as L
from ..engine import hardware
from ..engine.store.progress import merit
from ..engine.store.record import Record
from ..engine.store.run_folder import BACKBONE_FILE, RunFolder
from ..engine.store.snapshot import read_snapshot
from ..engine.store.state import progress_in
from ..engine.weights import Weights
from ..errors import BareflowError
from .predicting import Model

FINETUNE_FOLDER = "finetune"


@dataclass(frozen=True)
class StoredRun:
    record: Record
    weights: Weights
    """Of the whole network, a frozen backbone's included."""
    checkpoint: str


def load(
    run_dir: str | os.PathLike[str],
    *,
    checkpoint: str | int = "best",
    precision: str = "auto",
    reference: bool = False,
    net: L.Layer | None = None,
) -> Model:
    """A run's model. `net`, unbuilt, is only needed for your own layer classes.

    `checkpoint` is "best" (by validation, else the last), "last" or an epoch's number.
    """
    hardware.prepare()
    run = read_run(RunFolder(run_dir), checkpoint)
    record, image_format = run.record, image_format_in(run.record)
    net = net or network_in(record)
    if differing := L.sketch(net, image_format.shape).keys() ^ run.weights.keys():
        raise BareflowError(f"The network and the run's weights differ at {min(differing)}.")
    L.build(net, image_format.shape, weights=run.weights)
    stored = record["backbone" if "backbone" in record else "preprocessing"]["normalization"]
    normalization = engine.Normalization(tuple(stored["mean"]), tuple(stored["std"]))
    dtype = hardware.compute_type(precision, reference)
    classifier = engine.Classifier(
        net, tuple(record["classes"]), normalization, dtype, reference, True
    )
    return Model(classifier, image_format, run.checkpoint, record)


def load_imagenet(name: str, *, precision: str = "auto", reference: bool = False) -> Model:
    """A pretrained network that names ImageNet's 1,000 classes."""
    hardware.prepare()
    weights, source = models.imagenet_weights(name), models.PRETRAINED[name]
    size = source.size
    image_format = datasets.ImageFormat(size, size, 3, source.crop_fraction, source.interpolation)
    net = L.build(models.create(source.network, 1000), image_format.shape, weights=weights)
    normalization = engine.Normalization(source.mean, source.std)
    dtype = hardware.compute_type(precision, reference)
    classifier = engine.Classifier(
        net, models.imagenet_classes(), normalization, dtype, reference, True
    )
    return Model(classifier, image_format, source.repository)


def read_run(folder: RunFolder, choice: str | int = "best", finetuned: bool = True) -> StoredRun:
    record, second = folder.read_record(), RunFolder(folder.path / FINETUNE_FOLDER)
    has_second = finetuned and second.has_begun()
    if has_second and (choice == "last" or (choice == "best" and prefers_finetuned(folder))):
        run = read_run(second, choice)
        return replace(run, checkpoint=f"{run.checkpoint} of fine-tuning")
    snapshot = read_snapshot(folder, choice)
    backbone = read_backbone(folder) if "backbone" in record else {}
    return StoredRun(record, {**backbone, **snapshot.weights}, snapshot.description)


def prefers_finetuned(folder: RunFolder) -> bool:
    """Whether the second phase's best epoch beats the first's. Without validation, it is later."""

    def best(folder: RunFolder) -> tuple[float, float] | None:
        history = progress_in(folder.checkpoints.read_newest(("progress",))[1]).history
        return max((merit(row) for row in history if "val_loss" in row), default=None)

    first, second = best(folder), best(RunFolder(folder.path / FINETUNE_FOLDER))
    return first is None or (second is not None and second > first)


def read_backbone(folder: RunFolder) -> dict[str, np.ndarray]:
    file = folder.path / BACKBONE_FILE
    content = file.read_bytes() if file.exists() else b""
    if f"{zlib.crc32(content):08x}" != folder.read_record()["checksums"][BACKBONE_FILE]:
        raise BareflowError(f"{file} is missing or damaged. Put it back from a backup.")
    return safetensors.numpy.load(content)


def image_format_in(record: Record) -> datasets.ImageFormat:
    stored: dict[str, Any] | None = record["preprocessing"]["image_format"]
    if stored is None:
        return datasets.ImageFormat(*record["preprocessing"]["input_shape"])
    return datasets.ImageFormat(**stored)


def network_in(record: Record) -> L.Layer:
    """The run's whole network, unbuilt. Only one with the user's own layers runs their code."""
    try:
        net = L.rebuild(record["network"])
        if "backbone" in record:
            return L.Sequential(
                backbone=L.rebuild(record["backbone"]["network"]), **L.children(net)
            )
        return net
    except L.UnknownLayerError as error:
        if "origin" not in record:
            raise BareflowError(
                f"{error} Give the network: bareflow.load(run_dir, net=…)."
            ) from None
        origin = record["origin"]
        return models.create(origin["model"], len(record["classes"]), origin["width"])
