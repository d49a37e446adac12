"""EfficientNet-B0 (Tan and Le, 2019): MobileNet's block, with SiLU and squeeze-and-excite."""

from collections.abc import Sequence
from typing import NamedTuple

from .. import layers as L
from ..layers.initializers import truncated_normal
from .architecture import PRETRAINED_SIDES, Architecture, Pretrained, renamed
from .mobilenet import BLOCK_NAMES, Block, inverted_residual, unit


class Stage(NamedTuple):
    blocks: int
    size: int
    width: int
    stride: int = 1
    expansion: int = 6


STAGES = (
    Stage(1, 3, 16, expansion=1),
    Stage(2, 3, 24, stride=2),
    Stage(2, 5, 40, stride=2),
    Stage(3, 3, 80, stride=2),
    Stage(3, 5, 112),
    Stage(4, 5, 192, stride=2),
    Stage(1, 3, 320),
)
DEEPEST_DROP_RATE = 0.2


def efficientnet_b0(classes: int) -> L.Layer:
    return _efficientnet(classes, STAGES)


def _efficientnet(classes: int, plan: Sequence[Stage]) -> L.Layer:
    stages, channels, done = {}, 32, 0
    for index, stage in enumerate(plan):
        blocks = {}
        for number in range(stage.blocks):
            stride = stage.stride if number == 0 else 1
            row = Block(stage.size, stage.expansion * channels, channels // 4, stage.width, stride)
            excite = L.SqueezeExcite(row.squeezed, "silu", "sigmoid")
            rate = DEEPEST_DROP_RATE * done / sum(each.blocks for each in plan)
            blocks[f"block{number}"] = inverted_residual(channels, row, L.SiLU, excite, rate)
            channels, done = stage.width, done + 1
        stages[f"stage{index}"] = L.Sequential(**blocks)
    backbone = L.Sequential(
        stem=unit(32, 3, stride=2, activation=L.SiLU),
        **stages,
        top=unit(4 * channels, activation=L.SiLU),
        pool=L.GlobalAvgPool(),
        drop=L.Dropout(0.2),
    )
    head = L.Dense(classes, initializer=truncated_normal(0.01))
    return L.Sequential(backbone=backbone, head=head)


def published_name(path: str) -> str:
    return renamed(path, *BLOCK_NAMES, ("top/conv", "conv_head"), ("top/bn", "bn2"))


_WEIGHTS = Pretrained(
    "efficientnet_b0",
    "timm/efficientnet_b0.ra_in1k",
    revision="1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    licence="Apache-2.0",
    published_name=published_name,
)
_DEPTHS = (*(f"backbone/stage{number}" for number in range(len(STAGES))), "backbone/top")
ARCHITECTURES = [
    Architecture(
        "efficientnet_b0", efficientnet_b0, _WEIGHTS, "transfer", PRETRAINED_SIDES, _DEPTHS
    )
]
