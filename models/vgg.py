"""VGG (Simonyan and Zisserman, 2014): stacks of 3×3 convolutions, each stack ending in a pool."""

from functools import partial

from .. import layers as L
from ..layers.initializers import he_normal
from .architecture import PRETRAINED_SIDES, Architecture, Pretrained
from .small import with_relus

WIDTHS = (64, 128, 256, 512, 512)
CONVOLUTIONS = {
    11: (1, 1, 2, 2, 2),
    13: (2, 2, 2, 2, 2),
    16: (2, 2, 3, 3, 3),
    19: (2, 2, 4, 4, 4),
}


def vgg(depth: int, classes: int) -> L.Layer:
    blocks = {}
    for number, (width, count) in enumerate(zip(WIDTHS, CONVOLUTIONS[depth], strict=True), 1):
        convolutions = (L.Conv2D(width, initializer=he_normal) for _ in range(count))
        blocks[f"block{number}"] = L.Sequential(*with_relus(convolutions), L.MaxPool())

    def hidden() -> list[L.Layer]:
        return [L.Dense(4096), L.ReLU(), L.Dropout(0.5)]

    top = L.Sequential(L.AdaptiveAvgPool(7), L.Flatten(), *hidden(), *hidden())
    return L.Sequential(backbone=L.Sequential(**blocks, top=top), head=L.Dense(classes))


def published_name(depth: int, path: str) -> str:
    """timm numbers convolutions, ReLUs and pools in one row."""
    if path.startswith("head/"):
        return path.replace("head/", "head.fc.")
    _, block, layer, tensor = path.split("/")
    if block == "top":
        return f"pre_logits.fc{layer[-1]}.{tensor}"
    earlier = sum(2 * count + 1 for count in CONVOLUTIONS[depth][: int(block[-1]) - 1])
    return f"features.{earlier + 2 * (int(layer[-1]) - 1)}.{tensor}"


def dogs_vs_cats_vgg16(classes: int) -> L.Layer:
    """VGG-16's convolutions with batch norm after each ReLU, dropout, and a narrow head."""

    def normalized(layer: L.Layer) -> list[L.Layer]:
        return [layer, L.ReLU(), L.BatchNorm()]

    blocks = {}
    for number, (width, count) in enumerate(zip(WIDTHS, CONVOLUTIONS[16], strict=True), 1):
        parts = []
        for _ in range(count - 1):
            parts += [*normalized(L.Conv2D(width)), L.Dropout(0.3 if number == 1 else 0.4)]
        blocks[f"block{number}"] = L.Sequential(*parts, *normalized(L.Conv2D(width)), L.MaxPool())
    hidden = [*normalized(L.Dense(512)), *normalized(L.Dense(512))]
    head = L.Sequential(L.Dropout(0.5), L.Flatten(), *hidden, L.Dropout(0.5), L.Dense(classes))
    return L.Sequential(backbone=L.Sequential(**blocks), head=head)


_WEIGHTS = Pretrained(
    "vgg16",
    "timm/vgg16.tv_in1k",
    revision="b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    licence="BSD-3-Clause",
    published_name=partial(published_name, 16),
    interpolation="bilinear",
)
_DEPTHS = tuple(f"backbone/block{number}" for number in (1, 2, 3, 4, 5))
ARCHITECTURES = [
    Architecture("vgg11", partial(vgg, 11)),
    Architecture("vgg13", partial(vgg, 13)),
    Architecture("vgg16", partial(vgg, 16), _WEIGHTS, "transfer", PRETRAINED_SIDES, _DEPTHS),
    Architecture("vgg19", partial(vgg, 19)),
    Architecture("dogs_vs_cats_vgg16", dogs_vs_cats_vgg16),
]
