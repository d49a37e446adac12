"""How a picture becomes a network's input. It is stored with all weights, and travels with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .errors import BareflowError

INTERPOLATIONS = ("bilinear", "bicubic")
SIXTEEN_BIT_WHITE = 65535


@dataclass(frozen=True)
class ImageFormat:
    """What a model is fed: uint8 [height, width, channels].

    Without `crop_fraction` an image is stretched to that size. With it, the short side is scaled
    to floor(size / crop_fraction) and the centre is cut out, as ImageNet models are scored.

    `white_level` is the value in an image of more than 8 bits that becomes 255. None leaves it to
    be found from the training photos; until then each file's own full range is used.
    With `adaptive_backdrop` a light drawing on a clear ground lies on black, and not on white.
    """

    height: int
    width: int
    channels: int
    crop_fraction: float | None = None
    interpolation: str = "bilinear"
    white_level: int | None = None
    adaptive_backdrop: bool = True

    def __post_init__(self) -> None:
        fraction, white = self.crop_fraction, self.white_level
        for name, holds, wanted in (
            ("height", self.height >= 1, "at least 1"),
            ("width", self.width >= 1, "at least 1"),
            ("channels", self.channels in (1, 3), "1 or 3"),
            ("crop_fraction", fraction is None or 0 < fraction <= 1, "in (0, 1]"),
            ("interpolation", self.interpolation in INTERPOLATIONS, " or ".join(INTERPOLATIONS)),
            ("white_level", white is None or 1 <= white <= SIXTEEN_BIT_WHITE, "from 1 to 65535"),
        ):
            if not holds:
                value = getattr(self, name)
                raise BareflowError(f"ImageFormat.{name} must be {wanted}, not {value!r}.")

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


@dataclass(frozen=True)
class Normalization:
    """(pixel − mean) / std for pixels in 0…255: one number, or one for each channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (255.0,)

    def __post_init__(self) -> None:
        for name, values in vars(self).copy().items():
            object.__setattr__(self, name, tuple(map(float, np.ravel(values))))


@dataclass(frozen=True)
class Preprocessing:
    image_format: ImageFormat
    normalization: Normalization

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """From what `dataclasses.asdict` gave."""
        return cls(ImageFormat(**stored["image_format"]), Normalization(**stored["normalization"]))
