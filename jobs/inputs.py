"""The size, colour and normalisation of a new run's images, from its weights or its data."""

import logging
from dataclasses import replace
from pathlib import Path

from .. import datasets, models
from ..datasets.photos.formats import fitted_size
from ..engine.store.run_folder import RunFolder
from ..errors import BareflowError
from ..options import Size
from ..preprocessing import ImageFormat, Preprocessing
from ..recipes import RunSpec

log = logging.getLogger(__name__)


def starting_run(init: str | None) -> RunFolder | None:
    if init and init not in ("scratch", "imagenet") and Path(init).expanduser().is_dir():
        return RunFolder(init)
    return None


def size_for(model: str, size: Size) -> Size:
    architecture = models.ARCHITECTURES.get(model)
    return architecture.nearest_size(size) if architecture else size


def with_preprocessing(spec: RunSpec, recipe: RunSpec, source: datasets.Source) -> RunSpec:
    """Starting weights bring their own. Only its size can be changed, by a flag or a recipe."""
    if trained_with := _preprocessing_of(str(spec.init)):
        # Weights that never met deep images have no scale for them, so this data's is found.
        level = trained_with.image_format.white_level
        image_format = replace(
            trained_with.image_format,
            white_level=None if level == 65535 else level,
            adaptive_backdrop=True,
        )
        spec = replace(spec, normalization=trained_with.normalization)
    else:
        image_format = recipe.image_format if recipe.image_size else _format_for(spec, source)
        if pretrained := models.PRETRAINED.get(spec.model):
            spec = replace(spec, normalization=pretrained.preprocessing.normalization)
            image_format = replace(image_format, channels=3)
    wanted = spec.image_size or image_format.shape[:2]
    height, width = size_for(spec.model, wanted)
    if spec.image_size and (height, width) != wanted:
        log.warning("%s cannot take %d×%d, so it gets %d×%d.", spec.model, *wanted, height, width)
    return spec.with_format(replace(image_format, height=height, width=width))


def _preprocessing_of(init: str) -> Preprocessing | None:
    if folder := starting_run(init):
        return Preprocessing.from_json(folder.read_whole_record()["preprocessing"])
    if init in ("scratch", "imagenet"):
        return None
    if not Path(init).expanduser().exists():
        raise BareflowError(
            f"--init={init} does not exist. Give scratch, imagenet, a safetensors file or a run "
            "folder."
        )
    return models.stored_preprocessing(Path(init).expanduser())


def _format_for(spec: RunSpec, source: datasets.Source) -> ImageFormat:
    own, architecture = source.image_format, models.ARCHITECTURES.get(spec.model)
    if not (architecture and architecture.sides):
        return own
    if architecture.pretrained and spec.init == "scratch":
        return own
    height, width = fitted_size(own.height, own.width, *architecture.sides)
    if architecture.pretrained and height >= 2 * own.height:
        # Bilinear enlarging leaves creases, which cost DINOv2 five points on CIFAR-10.
        own = replace(own, interpolation="bicubic")
    return replace(own, height=height, width=width)
