"""The choices about data that travel with a run, as plain values that JSON can hold."""

from dataclasses import dataclass

from ..errors import BareflowError

KNOWN_NAMES = ("digits", "mnist", "fashion_mnist", "cifar10", "cats_vs_dogs")


@dataclass(frozen=True)
class ImageFormat:
    """What a model is fed: uint8 [height, width, channels].

    Without `crop_fraction` an image is stretched to that size. With it, the short side is scaled
    to floor(size / crop_fraction) and the centre is cut out, as ImageNet models are scored.
    """

    height: int
    width: int
    channels: int
    crop_fraction: float | None = None
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        _require(self, "height", self.height >= 1, "at least 1")
        _require(self, "width", self.width >= 1, "at least 1")
        _require(self, "channels", self.channels in (1, 3), "1 or 3")
        fraction = self.crop_fraction
        _require(self, "crop_fraction", fraction is None or 0 < fraction <= 1, "in (0, 1]")
        kinds = ("bilinear", "bicubic")
        _require(self, "interpolation", self.interpolation in kinds, " or ".join(kinds))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


@dataclass(frozen=True)
class Augmentation:
    """Random changes to training images; each number is the largest change either way."""

    rotation: float = 0.0  # degrees
    shear: float = 0.0  # degrees
    zoom: float = 0.0  # each axis is scaled by 1 ± zoom
    shift: float = 0.0  # fraction of the side, rounded to whole pixels
    flip: str = "none"  # "alternating" mirrors each example in every second epoch
    small_epochs: int | None = None  # this many first epochs see shrunken images, which cost less

    def __post_init__(self) -> None:
        _require(self, "rotation", 0 <= self.rotation <= 180, "in [0, 180] degrees")
        _require(self, "shear", 0 <= self.shear < 90, "in [0, 90) degrees")
        _require(self, "zoom", 0 <= self.zoom < 1, "in [0, 1)")
        _require(self, "shift", 0 <= self.shift <= 1, "in [0, 1]")
        kinds = ("none", "random", "alternating")
        _require(self, "flip", self.flip in kinds, "none, random or alternating")
        _require(self, "small_epochs", (self.small_epochs or 0) >= 0, "at least 0")

    def scale(self, epoch: int) -> float:
        """Of an image's sides in `epoch`, counted from 0: a half, then three quarters, then all."""
        small = self.small_epochs or 0
        return 0.5 if epoch < small // 2 else 0.75 if epoch < small else 1.0


@dataclass(frozen=True)
class SplitRule:
    """How to make, from a source's training images, the splits that it lacks."""

    validation: float = 0.2
    test: float = 0.0
    first: int = 0  # validate on this many leading images, in place of the share above
    limit: int | None = None  # use at most this many images, before they are split
    balanced: bool = False  # use equally many of each class

    def __post_init__(self) -> None:
        _require(self, "validation", 0 <= self.validation < 1, "in [0, 1)")
        _require(self, "test", 0 <= self.test < 1 - self.validation, "in [0, 1 - validation)")
        _require(self, "first", self.first >= 0, "at least 0")
        _require(self, "limit", self.limit is None or self.limit >= 1, "at least 1")


def _require(settings: object, field: str, holds: bool, wanted: str) -> None:
    if not holds:
        name = f"{type(settings).__name__}.{field}"
        raise BareflowError(f"{name} must be {wanted}, not {getattr(settings, field)!r}.")
