"""The first phase of transfer learning: an ordinary run of a head, on a backbone's features."""

import zlib
from dataclasses import replace

import numpy as np
import safetensors.numpy

from .. import datasets, engine, models
from .. import layers as L
from ..engine.hardware import compute_type
from ..engine.parallel.team import Team
from ..engine.store.migrations import Record
from ..engine.store.run_folder import BACKBONE_FILE, RunFolder
from ..engine.weights import Start
from ..errors import BareflowError
from ..files import write_atomically
from ..recipes import RunSpec
from .assembly import create_trainer
from .features import feature_data


def head_trainer(
    spec: RunSpec,
    net: L.Layer,
    data: datasets.Dataset,
    start: Start | None,
    folder: RunFolder,
    team: Team,
    notes: Record,
) -> tuple[engine.Trainer, engine.Classifier]:
    """The head's trainer, and the whole network, which shares the head's variables."""
    parts = L.children(net)
    if list(parts) != ["backbone", "head"] or not start:
        raise BareflowError(
            "The transfer recipe needs starting weights, and a network of the form "
            f"Sequential(backbone=…, head=…), such as {', '.join(models.PRETRAINED)}."
        )
    shape = spec.image_format.shape
    whole = L.Sequential(backbone=L.freeze(parts["backbone"]), head=parts["head"])
    backbone, head = L.Sequential(backbone=parts["backbone"]), L.Sequential(head=parts["head"])
    weights = dict(start.fitted_to(whole, shape, data.classes))
    head_start = {path: weights.pop(path) for path in list(weights) if path.startswith("head/")}
    L.build(backbone, shape, weights=weights)
    if len(backbone.output_shape) != 1:
        raise BareflowError(f"The backbone of {spec.model} must end in a vector for each image.")

    dtype = compute_type(spec.precision, spec.reference)
    extractor = engine.Classifier(
        backbone, data.classes, spec.normalization, dtype, spec.reference, fixed=True
    )
    content = safetensors.numpy.save(weights)
    checksum = f"{zlib.crc32(content):08x}"
    features = feature_data(extractor, data, checksum)
    if not head_start and isinstance(parts["head"], L.Dense):
        # A lone linear layer has no symmetry to break, and few photos cannot outweigh random noise.
        shapes = L.sketch(head, backbone.output_shape)
        head_start = {path: np.zeros(shape, np.float32) for path, shape in shapes.items()}
    notes = notes | {"backbone": L.describe(parts["backbone"])}
    if not folder.has_begun():
        notes["checksums"] = {BACKBONE_FILE: checksum}
        if team.is_chief:
            write_atomically(folder.path / BACKBONE_FILE, content)
    trainer = create_trainer(spec, head, features, folder, team, head_start or None, notes)
    whole.input_shape, whole.output_shape = shape, head.output_shape
    return trainer, replace(extractor, net=whole, fixed=False)
