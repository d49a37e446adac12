"""MobileNetV3-Large (Howard et al., 2019): widen, filter each channel alone, and narrow again."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import layers as L
from ..layers.initializers import he_normal, truncated_normal
from .architecture import PRETRAINED_SIDES, Architecture, Pretrained, renamed

Activation = Callable[[], L.Layer]


class Block(NamedTuple):
    size: int
    expanded: int
    squeezed: int
    """The width inside squeeze-and-excite, or 0 for a block without it."""
    width: int
    stride: int = 1


STAGES = (
    (Block(3, 16, 0, 16),),
    (Block(3, 64, 0, 24, stride=2), Block(3, 72, 0, 24)),
    (Block(5, 72, 24, 40, stride=2), Block(5, 120, 32, 40), Block(5, 120, 32, 40)),
    (Block(3, 240, 0, 80, stride=2), Block(3, 200, 0, 80), *[Block(3, 184, 0, 80)] * 2),
    (Block(3, 480, 120, 112), Block(3, 672, 168, 112)),
    (Block(5, 672, 168, 160, stride=2), Block(5, 960, 240, 160), Block(5, 960, 240, 160)),
)
RELU_STAGES = 3
"""Hard swish costs more than it gives on the large maps of the first stages."""
DEEPEST_DROP_RATE = 0.1


def mobilenet_v3(classes: int) -> L.Layer:
    return _mobilenet(classes, STAGES)


def _mobilenet(classes: int, plan: Sequence[Sequence[Block]]) -> L.Layer:
    stages, channels, done = {}, 16, 0
    for stage, rows in enumerate(plan):
        activation, blocks = L.ReLU if stage < RELU_STAGES else L.HardSwish, {}
        for number, row in enumerate(rows):
            excite = L.SqueezeExcite(row.squeezed, "relu", "hard_sigmoid") if row.squeezed else None
            rate = DEEPEST_DROP_RATE * done / sum(map(len, plan))
            blocks[f"block{number}"] = inverted_residual(channels, row, activation, excite, rate)
            channels, done = row.width, done + 1
        stages[f"stage{stage}"] = L.Sequential(**blocks)
    backbone = L.Sequential(
        stem=unit(16, 3, stride=2, activation=L.HardSwish),
        **stages,
        top=unit(6 * channels, activation=L.HardSwish),
        pool=L.GlobalAvgPool(),
        hidden=L.Sequential(dense=L.Dense(1280), activation=L.HardSwish(), drop=L.Dropout(0.2)),
    )
    head = L.Dense(classes, initializer=truncated_normal(0.01))
    return L.Sequential(backbone=backbone, head=head)


def inverted_residual(
    channels: int, row: Block, activation: Activation, excite: L.Layer | None, drop_rate: float
) -> L.Layer:
    """The shortcut joins the narrow ends, and is left out where their shapes differ."""
    parts = {}
    if row.expanded != channels:
        parts["expand"] = unit(row.expanded, activation=activation)
    parts["depthwise"] = unit(row.expanded, row.size, row.stride, row.expanded, activation)
    if excite is not None:
        parts["excite"] = excite
    parts["project"] = unit(row.width)
    if row.stride > 1 or row.width != channels:
        return L.Sequential(**parts)
    return L.Residual(L.Sequential(**parts, drop=L.StochasticDepth(round(drop_rate, 4))))


def unit(
    width: int,
    size: int = 1,
    stride: int = 1,
    groups: int = 1,
    activation: Activation | None = None,
) -> L.Layer:
    # At stride 2, SAME would pad one side more than the other; the published weights need both.
    padding = "SAME" if stride == 1 else size // 2
    conv = L.Conv2D(width, size, stride, padding, bias=False, initializer=he_normal, groups=groups)
    last = {"activation": activation()} if activation else {}
    return L.Sequential(conv=conv, bn=L.BatchNorm(momentum=0.9, epsilon=1e-5), **last)


BLOCK_NAMES = (
    ("^head", "classifier"),
    ("backbone/|body/", ""),
    ("stem/conv", "conv_stem"),
    ("stem/bn", "bn1"),
    # The first block has nothing to expand, so timm's numbers are one lower there.
    ("(stage0/block0)/depthwise/bn", r"\1/bn1"),
    ("(stage0/block0)/project/conv", r"\1/conv_pw"),
    ("(stage0/block0)/project/bn", r"\1/bn2"),
    (r"stage(\d)/block(\d)", r"blocks/\1/\2"),
    ("expand/conv", "conv_pw"),
    ("expand/bn", "bn1"),
    ("depthwise/conv", "conv_dw"),
    ("depthwise/bn", "bn2"),
    ("excite/(reduce|expand)_", r"se/conv_\1/"),
    ("project/conv", "conv_pwl"),
    ("project/bn", "bn3"),
)


def published_name(path: str) -> str:
    top = ("top/conv", "blocks/6/0/conv"), ("top/bn", "blocks/6/0/bn1")
    return renamed(path, *BLOCK_NAMES, *top, ("hidden/dense", "conv_head"))


_WEIGHTS = Pretrained(
    "mobilenet_v3",
    "timm/mobilenetv3_large_100.ra_in1k",
    revision="96f46a1c52932f27492dff66c72378eb99b443a7",
    licence="Apache-2.0",
    published_name=published_name,
)
_DEPTHS = (*(f"backbone/stage{number}" for number in range(len(STAGES))), "backbone/top")
ARCHITECTURES = [
    Architecture("mobilenet_v3", mobilenet_v3, _WEIGHTS, "transfer", PRETRAINED_SIDES, _DEPTHS)
]
