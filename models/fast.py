"""Networks that learn in few epochs, after K. Jordan's "94% on CIFAR-10 in 3.29 seconds"."""

from .. import layers as L
from ..layers.geometry import Padding
from ..layers.initializers import partly_identity, truncated_normal
from .architecture import Architecture


def fast_cnn(classes: int, width: int = 32) -> L.Layer:
    """Whitening, three blocks of `width`, 4·`width` and 4·`width` channels, and a linear head."""
    return _network(classes, width, L.ReLU, "VALID", L.GlobalMaxPool())


def long_cnn(classes: int, width: int = 64) -> L.Layer:
    """`fast_cnn` for longer runs: with GELU, pools that keep odd edges, and a last mean."""
    return _network(classes, width, L.QuickGELU, "SAME", L.GlobalAvgPool())


def _network(
    classes: int, width: int, activation: type[L.Layer], pool_padding: Padding, last_pool: L.Layer
) -> L.Layer:
    def convolution(width: int) -> L.Layer:
        return L.Conv2D(width, bias=False, initializer=partly_identity)

    def normalized() -> list[L.Layer]:
        return [L.BatchNorm(momentum=0.6, epsilon=1e-5, scale=False), activation()]

    def block(width: int) -> L.Layer:
        # Pooling comes first, so that batch norm and the activation see a quarter of the values.
        first = [convolution(width), L.MaxPool(padding=pool_padding), *normalized()]
        return L.Sequential(*first, convolution(width), *normalized())

    wide = 4 * width
    output = L.Dense(classes, bias=False, initializer=truncated_normal(1.0))
    return L.Sequential(
        stem=L.Sequential(L.PatchWhitening(), activation()),
        block1=block(width),
        block2=block(wide),
        block3=block(wide),
        head=L.Sequential(last_pool, L.Scale(1 / wide), output),
    )


ARCHITECTURES = [
    Architecture("fast_cnn", fast_cnn, recipe="cifar10_fast", sides=(16, 64)),
    Architecture("long_cnn", long_cnn, recipe="cifar10_fast", sides=(16, 64)),
]
