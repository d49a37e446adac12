"""What is known of a built-in network. Each family's file lists its own in `ARCHITECTURES`."""

from collections.abc import Callable
from dataclasses import dataclass

from .. import layers as L
from ..preprocessing import ImageFormat, Normalization, Preprocessing

PRETRAINED_SIDES = (96, 224)
"""Below these, ImageNet's features have little to see; above, they cost more and gain little."""


@dataclass(frozen=True)
class Pretrained:
    """Where a network's ImageNet weights are, and the inputs that they were scored on."""

    network: str
    """The architecture that the weights fill whole, head included."""
    repository: str
    revision: str
    """A commit, so that a later upload cannot change what a run starts from."""
    licence: str
    published_name: Callable[[str], str]
    """From a layer's path to its name in the published file."""
    size: int = 224
    crop_fraction: float = 0.875
    interpolation: str = "bicubic"
    mean: tuple[float, ...] = (123.675, 116.28, 103.53)
    std: tuple[float, ...] = (58.395, 57.12, 57.375)

    @property
    def preprocessing(self) -> Preprocessing:
        image_format = ImageFormat(self.size, self.size, 3, self.crop_fraction, self.interpolation)
        return Preprocessing(image_format, Normalization(self.mean, self.std))


@dataclass(frozen=True)
class Architecture:
    name: str
    build: Callable[..., L.Layer]
    """Gives the unbuilt network for a number of classes. It may also take a `width`."""
    pretrained: Pretrained | None = None
    recipe: str | None = None
    """The plan that the network gets when it is named without one."""
    sides: tuple[int, int] | None = None
    """The range that photos' own height and width are clamped to."""
