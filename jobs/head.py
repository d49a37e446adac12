"""The first phase of transfer learning: an ordinary run of a head, on a backbone's features."""

import zlib
from dataclasses import asdict, replace

import numpy as np
import safetensors.numpy

from .. import datasets, engine, models
from .. import layers as L
from ..engine.hardware import compute_type
from ..engine.parallel.team import Team
from ..engine.store.record import as_json, check_same_run
from ..engine.store.run_folder import BACKBONE_FILE, RunFolder
from ..errors import BareflowError
from ..files import write_atomically
from ..recipes import Recipe
from .assembly import create_network, create_trainer, fetch_start
from .features import feature_data
from .opening import read_backbone


def head_trainer(
    recipe: Recipe, data: datasets.Dataset, folder: RunFolder, team: Team
) -> tuple[engine.Trainer, engine.Classifier]:
    """The head's trainer, and the whole network, which shares the head's variables."""
    begun = folder.has_begun()
    parts = L.children(create_network(recipe, len(data.classes)))
    if list(parts) != ["backbone", "head"] or (recipe.init in (None, "scratch") and not begun):
        raise BareflowError(
            "The transfer recipe needs starting weights, and a network of the form "
            f"Sequential(backbone=…, head=…), such as {', '.join(models.PRETRAINED)}."
        )
    shape, normalization = (
        data.train.inputs.shape[1:],
        engine.Normalization(recipe.mean, recipe.std),
    )
    whole = L.Sequential(backbone=L.freeze(parts["backbone"]), head=parts["head"])
    backbone, head = L.Sequential(backbone=parts["backbone"]), L.Sequential(head=parts["head"])
    about = {"normalization": asdict(normalization), "network": L.describe(parts["backbone"])}

    if begun:
        # The trainer checks too, but only once the features are there, which can take minutes.
        record = folder.read_record()
        known = {"backbone": as_json(about), "data_fingerprint": data.fingerprint}
        settings = record["settings"] | {"model": recipe.model.rpartition(":")[2]}
        check_same_run(record, record | known | {"settings": settings}, folder.path)
        weights = read_backbone(folder)
    else:
        weights = dict(fetch_start(recipe).fitted_to(whole, shape, data.classes))
    head_start = {path: weights.pop(path) for path in list(weights) if path.startswith("head/")}
    L.build(backbone, shape, weights=weights)
    if len(backbone.output_shape) != 1:
        raise BareflowError(f"The backbone of {recipe.model} must end in a vector for each image.")

    dtype = compute_type(recipe.precision, recipe.reference)
    extractor = engine.Classifier(
        backbone, data.classes, normalization, dtype, recipe.reference, True
    )
    content = safetensors.numpy.save(weights)
    checksum = f"{zlib.crc32(content):08x}"
    features = feature_data(extractor, data, checksum)
    if not head_start and isinstance(parts["head"], L.Dense):
        # A lone linear layer has no symmetry to break, and few photos cannot outweigh random noise.
        shapes = L.sketch(head, backbone.output_shape)
        head_start = {path: np.zeros(shape, np.float32) for path, shape in shapes.items()}
    trainer = create_trainer(
        recipe,
        head,
        features,
        folder,
        team,
        init=head_start or None,
        normalization=engine.Normalization(std=(1.0,)),
        notes={"backbone": about, "checksums": {BACKBONE_FILE: checksum}},
    )
    if not begun and team.is_chief:
        folder.write_record(trainer.record)
        write_atomically(folder.path / BACKBONE_FILE, content)
    whole.input_shape, whole.output_shape = shape, head.output_shape
    return trainer, replace(extractor, net=whole, fixed=False)
