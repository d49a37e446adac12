"""The networks for small images: digits and CIFAR-10."""

from collections.abc import Iterable

from .. import layers as L
from ..layers.initializers import glorot_uniform, truncated_normal, uniform
from .architecture import Architecture


def mnist_cnn(classes: int) -> L.Layer:
    """Two convolutions, each with its bias after the ReLU, and one dense layer."""
    start = truncated_normal(0.1)

    def block(width: int, stride: int) -> L.Layer:
        convolution = L.Conv2D(width, 5, stride, bias=False, initializer=start)
        return L.Sequential(convolution, L.ReLU(), L.Bias(), L.MaxPool(2, padding="SAME"))

    return L.Sequential(
        block1=block(32, stride=1),
        block2=block(64, stride=5),
        head=L.Sequential(L.Flatten(), L.Dense(classes, initializer=start)),
    )


def cifar10_vgg(classes: int) -> L.Layer:
    """Seven convolutions in three blocks, and three dense layers."""
    return L.Sequential(
        block1=L.Sequential(*with_relus(L.Conv2D(32) for _ in range(2)), L.MaxPool()),
        block2=L.Sequential(*with_relus(L.Conv2D(64) for _ in range(2)), L.MaxPool()),
        block3=L.Sequential(*with_relus(L.Conv2D(128) for _ in range(3)), L.MaxPool()),
        head=_head(1024, 1024, classes=classes),
    )


def mnist_vgg(classes: int) -> L.Layer:
    """VGG's configuration C, on digits."""

    def block(width: int, *sizes: int, padding: str = "VALID") -> L.Layer:
        start = uniform(0.05) if width <= 128 else glorot_uniform
        convolutions = (L.Conv2D(width, size, initializer=start) for size in sizes)
        return L.Sequential(*with_relus(convolutions), L.MaxPool(padding=padding))

    return L.Sequential(
        block1=block(64, 3, 3),
        block2=block(128, 3, 2),
        block3=block(256, 3, 3, 1),
        block4=block(512, 3, 3, 1),
        # 28 → 14 → 7 → 3 → 1 leaves a VALID pool no window.
        block5=block(512, 3, 3, 1, padding="SAME"),
        head=_head(4096, 4096, 1000, classes=classes),
    )


def with_relus(layers: Iterable[L.Layer]) -> list[L.Layer]:
    return [part for layer in layers for part in (layer, L.ReLU())]


def _head(*widths: int, classes: int) -> L.Layer:
    return L.Sequential(L.Flatten(), *with_relus(map(L.Dense, widths)), L.Dense(classes))


ARCHITECTURES = [
    Architecture("mnist_cnn", mnist_cnn),
    Architecture("cifar10_vgg", cifar10_vgg),
    Architecture("mnist_vgg", mnist_vgg),
]
