"""ConvNeXt (Liu et al., 2022): a transformer's block, with a wide convolution for attention."""

import numpy as np

from .. import layers as L
from ..layers.initializers import truncated_normal
from .architecture import PRETRAINED_SIDES, Architecture, Pretrained, renamed

BLOCKS = (3, 3, 9, 3)
DEEPEST_DROP_RATE = 0.1
SMALL = truncated_normal(0.02)


def convnext_tiny(classes: int) -> L.Layer:
    return _convnext(classes, first_width=96, counts=BLOCKS)


def _convnext(classes: int, first_width: int, counts: tuple[int, ...]) -> L.Layer:
    rates = iter(np.linspace(0, DEEPEST_DROP_RATE, sum(counts)).round(4).tolist())
    stages = {}
    for stage, count in enumerate(counts):
        width = first_width * 2**stage
        parts = {f"block{number}": _block(width, next(rates)) for number in range(count)}
        if stage > 0:
            parts = {"downsample": L.Sequential(norm=L.LayerNorm(), conv=_tiles(width, 2))} | parts
        stages[f"stage{stage}"] = L.Sequential(**parts)
    stem = L.Sequential(conv=_tiles(first_width, 4), norm=L.LayerNorm())
    backbone = L.Sequential(stem=stem, **stages, pool=L.GlobalAvgPool(), norm=L.LayerNorm())
    return L.Sequential(backbone=backbone, head=L.Dense(classes, initializer=SMALL))


def _block(width: int, drop_rate: float) -> L.Layer:
    """The convolution mixes positions in each channel, and the dense layers mix the channels."""
    body = L.Sequential(
        depthwise=L.Conv2D(width, 7, groups=width, initializer=SMALL),
        norm=L.LayerNorm(),
        fc1=L.Dense(4 * width, initializer=SMALL),
        gelu=L.ExactGELU(),
        fc2=L.Dense(width, initializer=SMALL),
        scale=L.LayerScale(1e-6),
        drop=L.StochasticDepth(drop_rate),
    )
    return L.Residual(body)


def _tiles(width: int, size: int) -> L.Layer:
    """A convolution whose windows do not overlap."""
    return L.Conv2D(width, size, stride=size, padding="VALID", initializer=SMALL)


def published_name(path: str) -> str:
    return renamed(
        path,
        ("^head", "head/fc"),
        ("backbone/norm", "head/norm"),
        ("backbone/|body/", ""),
        ("stem/conv", "stem/0"),
        ("stem/norm", "stem/1"),
        ("downsample/norm", "downsample/0"),
        ("downsample/conv", "downsample/1"),
        (r"(stage|block)(\d)", r"\1s/\2"),
        ("depthwise", "conv_dw"),
        (r"fc\d", r"mlp/\g<0>"),
        ("scale/weight", "gamma"),
    )


_WEIGHTS = Pretrained(
    "convnext_tiny",
    "timm/convnext_tiny.fb_in22k_ft_in1k",
    revision="bc48a87f119bae1b06418f5340bfa97ef75d4609",
    licence="Apache-2.0",
    published_name=published_name,
)
_DEPTHS = tuple(f"backbone/stage{number}" for number in range(len(BLOCKS)))
ARCHITECTURES = [
    Architecture("convnext_tiny", convnext_tiny, _WEIGHTS, "transfer", PRETRAINED_SIDES, _DEPTHS)
]
