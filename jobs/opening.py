"""From a run folder, or a pretrained network's name, to a model that is ready to use."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import safetensors.numpy

from .. import engine, models
from .. import layers as L
from ..engine import hardware
from ..engine.store.migrations import Record
from ..engine.store.progress import merit
from ..engine.store.run_folder import BACKBONE_FILE, RunFolder
from ..engine.store.snapshot import read_snapshot
from ..engine.store.state import progress_in
from ..engine.weights import Weights
from ..errors import BareflowError
from ..layers.plain_variables import ignore_plain_variables
from ..preprocessing import Preprocessing
from ..recipes import RunSpec
from .auditing import SOLVED
from .networks import create_network, stored_network
from .predicting import Model


@dataclass(frozen=True)
class StoredRun:
    folder: RunFolder
    """Of the phase that the weights are from."""
    record: Record
    weights: Weights
    """Of the whole network, a frozen backbone's included."""
    checkpoint: str
    chosen: bool
    """Whether validation picked that checkpoint."""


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
    folder = RunFolder(run_dir)
    run = read_run(folder, checkpoint)
    record, preprocessing = run.record, Preprocessing.from_json(run.record["preprocessing"])
    net, shape = net or network_in(record), preprocessing.image_format.shape
    if record.get("first_format") == 1:
        ignore_plain_variables(net)
    if differing := L.sketch(net, shape).keys() ^ run.weights.keys():
        raise BareflowError(f"The network and the run's weights differ at {min(differing)}.")
    L.build(net, shape, weights=run.weights)
    classifier = _classifier(net, record["classes"], preprocessing, precision, reference)
    return Model(
        classifier, preprocessing.image_format, run.checkpoint, record, run.folder, run.chosen
    )


def load_imagenet(name: str, *, precision: str = "auto", reference: bool = False) -> Model:
    """A pretrained network that names ImageNet's 1,000 classes."""
    hardware.prepare()
    weights, source = models.imagenet_weights(name), models.PRETRAINED[name]
    preprocessing, classes = source.preprocessing, models.imagenet_classes()
    net = models.create(source.network, len(classes))
    L.build(net, preprocessing.image_format.shape, weights=weights)
    classifier = _classifier(net, classes, preprocessing, precision, reference)
    return Model(classifier, preprocessing.image_format, source.repository)


def _classifier(
    net: L.Layer,
    classes: Sequence[str],
    preprocessing: Preprocessing,
    precision: str,
    reference: bool,
) -> engine.Classifier:
    dtype = hardware.compute_type(precision, reference)
    return engine.Classifier(
        net, tuple(classes), preprocessing.normalization, dtype, reference, fixed=True
    )


def read_run(folder: RunFolder, choice: str | int = "best", finetuned: bool = True) -> StoredRun:
    record = folder.read_whole_record()
    has_second = finetuned and has_finetuning(folder)
    if has_second and (choice == "last" or (choice == "best" and prefers_finetuned(folder))):
        run = read_run(folder.finetuning, choice)
        return replace(run, checkpoint=f"{run.checkpoint} of fine-tuning", chosen=choice == "best")
    snapshot = read_snapshot(folder, choice)
    if record.get("spec", {}).get("solved"):
        snapshot = replace(snapshot, description=SOLVED)
    if choice == "best" and "logit_scale" in record:
        snapshot = replace(snapshot, weights=scaled_logits(snapshot.weights, record["logit_scale"]))
    backbone = read_backbone(folder) if "backbone" in record else {}
    return StoredRun(
        folder, record, {**backbone, **snapshot.weights}, snapshot.description, snapshot.chosen
    )


def scaled_logits(weights: Weights, scale: float) -> Weights:
    return {p: scale * value if p.startswith("head/") else value for p, value in weights.items()}


def has_finetuning(folder: RunFolder) -> bool:
    """Whether there is a second phase, which began from the head as it now stands."""
    steps = [saved.step for saved in folder.checkpoints.list()]
    began_at = folder.read_record().get("finetuned_from_step")
    return folder.finetuning.has_begun() and steps[-1:] == [began_at]


def prefers_finetuned(folder: RunFolder) -> bool:
    """Whether the second phase's best epoch beats the first's. Without validation, it is later."""

    def best(folder: RunFolder) -> tuple[float, float] | None:
        history = progress_in(folder.checkpoints.read_newest(("progress",))[1]).history
        return max((merit(row) for row in history if "val_loss" in row), default=None)

    if folder.read_record().get("spec", {}).get("solved"):
        return folder.finetuning.read_record().get("beats_solved_head", False)
    first, second = best(folder), best(folder.finetuning)
    return first is None or (second is not None and second > first)


def read_backbone(folder: RunFolder) -> dict[str, np.ndarray]:
    file = folder.path / BACKBONE_FILE
    content = file.read_bytes() if file.exists() else b""
    if f"{zlib.crc32(content):08x}" != folder.read_record()["checksums"][BACKBONE_FILE]:
        raise BareflowError(f"{file} is missing or damaged. Put it back from a backup.")
    return safetensors.numpy.load(content)


def network_in(record: Record) -> L.Layer:
    """The run's whole network, unbuilt. Only one with the user's own layers runs their code."""
    try:
        return stored_network(record)
    except L.UnknownLayerError as error:
        if "spec" not in record:
            raise BareflowError(
                f"{error} Give the network: bareflow.load(run_dir, net=…)."
            ) from None
        return create_network(RunSpec.from_stored(record["spec"]), len(record["classes"]))
