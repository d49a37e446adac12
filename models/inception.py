"""InceptionV3 (Szegedy et al., 2015): blocks of parallel branches with different window shapes."""

from .. import layers as L
from ..layers.geometry import Size
from ..layers.initializers import glorot_normal
from .architecture import PRETRAINED_SIDES, Architecture, Pretrained, renamed
from .small import with_relus

ROW, COLUMN = (1, 7), (7, 1)


def inception_v3(classes: int) -> L.Layer:
    return L.Sequential(backbone=_backbone(), head=L.Dense(classes))


def fruits_inception(classes: int) -> L.Layer:
    """InceptionV3 under a head of three dense layers."""
    *hidden, output = (L.Dense(width, initializer=glorot_normal) for width in (128, 64, classes))
    return L.Sequential(backbone=_backbone(), head=L.Sequential(*with_relus(hidden), output))


def published_name(path: str) -> str:
    """…/branch3x3/2/a/conv/weight is ….branch3x3_2a.conv.weight."""
    return renamed(
        path,
        ("^head", "fc"),
        ("backbone/", ""),
        ("branch_pool/2", "branch_pool"),
        (r"/(\d)(?:/([ab]))?/", r"_\1\2/"),
    )


def _backbone() -> L.Layer:
    return L.Sequential(
        Conv2d_1a_3x3=_halving(32),
        Conv2d_2a_3x3=_unit(32, 3, padding="VALID"),
        Conv2d_2b_3x3=_unit(64, 3),
        Pool1=L.MaxPool(3, 2),
        Conv2d_3b_1x1=_unit(80),
        Conv2d_4a_3x3=_unit(192, 3, padding="VALID"),
        Pool2=L.MaxPool(3, 2),
        Mixed_5b=_square_block(32),
        Mixed_5c=_square_block(64),
        Mixed_5d=_square_block(64),
        Mixed_6a=L.Branches(
            branch3x3=_halving(384),
            branch3x3dbl=_chain(_unit(64), _unit(96, 3), _halving(96)),
            pool=L.MaxPool(3, 2),
        ),
        Mixed_6b=_cross_block(128),
        Mixed_6c=_cross_block(160),
        Mixed_6d=_cross_block(160),
        Mixed_6e=_cross_block(192),
        Mixed_7a=L.Branches(
            branch3x3=_chain(_unit(192), _halving(320)),
            branch7x7x3=_chain(_unit(192), _unit(192, ROW), _unit(192, COLUMN), _halving(192)),
            pool=L.MaxPool(3, 2),
        ),
        Mixed_7b=_forked_block(),
        Mixed_7c=_forked_block(),
        pool=L.GlobalAvgPool(),
    )


def _square_block(pooled: int) -> L.Layer:
    return L.Branches(
        branch1x1=_unit(64),
        branch5x5=_chain(_unit(48), _unit(64, 5)),
        branch3x3dbl=_chain(_unit(64), _unit(96, 3), _unit(96, 3)),
        branch_pool=_pooled(pooled),
    )


def _cross_block(width: int) -> L.Layer:
    """A row and a column in turn see a 7×7 window with 14 taps instead of 49."""
    crosses = [_unit(width, COLUMN), _unit(width, ROW), _unit(width, COLUMN), _unit(192, ROW)]
    return L.Branches(
        branch1x1=_unit(192),
        branch7x7=_chain(_unit(width), _unit(width, ROW), _unit(192, COLUMN)),
        branch7x7dbl=_chain(_unit(width), *crosses),
        branch_pool=_pooled(192),
    )


def _forked_block() -> L.Layer:
    def fork() -> L.Layer:
        return L.Branches(a=_unit(384, (1, 3)), b=_unit(384, (3, 1)))

    return L.Branches(
        branch1x1=_unit(320),
        branch3x3=_chain(_unit(384), fork()),
        branch3x3dbl=_chain(_unit(448), _unit(384, 3), fork()),
        branch_pool=_pooled(192),
    )


def _pooled(width: int) -> L.Layer:
    # The published weights were trained with the padding's zeros counted in the mean.
    return _chain(L.AvgPool(3, 1, padding=1), _unit(width))


def _halving(width: int) -> L.Layer:
    return _unit(width, 3, stride=2, padding="VALID")


def _chain(*layers: L.Layer) -> L.Layer:
    return L.Sequential(**{str(number): layer for number, layer in enumerate(layers, 1)})


def _unit(width: int, size: Size = 1, stride: int = 1, padding: str = "SAME") -> L.Layer:
    convolution = L.Conv2D(width, size, stride, padding, bias=False)
    # The momentum that the weights come with. At 0.99 the stored statistics trail so far behind a
    # short run's weights that validation swings between 30% and 85% while training is at 95%.
    return L.Sequential(conv=convolution, bn=L.BatchNorm(momentum=0.9), relu=L.ReLU())


_WEIGHTS = Pretrained(
    "inception_v3",
    "timm/inception_v3.tv_in1k",
    revision="393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    licence="Apache-2.0",
    published_name=published_name,
    size=299,
    mean=(127.5,),
    std=(127.5,),
)
_DEPTHS = ("backbone/Conv2d_4a_3x3", "backbone/Mixed_5d", "backbone/Mixed_6e", "backbone/Mixed_7c")
ARCHITECTURES = [
    Architecture("inception_v3", inception_v3, _WEIGHTS, "transfer", PRETRAINED_SIDES, _DEPTHS),
    Architecture(
        "fruits_inception", fruits_inception, _WEIGHTS, sides=PRETRAINED_SIDES, depths=_DEPTHS
    ),
]
