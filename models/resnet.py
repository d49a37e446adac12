"""ResNet (He et al., 2015): each block learns what to add to its input."""

from functools import partial

from .. import layers as L
from ..layers.initializers import he_normal
from .architecture import PRETRAINED_SIDES, Architecture, Pretrained, renamed

BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}


def resnet(depth: int, classes: int) -> L.Layer:
    stages, channels = {}, 64
    for stage, count in enumerate(BLOCKS[depth]):
        width, blocks = 64 * 2**stage, {}
        for index in range(count):
            stride = 2 if stage > 0 and index == 0 else 1
            if depth == 18:
                plan = [(width, 3, stride), (width, 3, 1)]
            else:
                plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            outputs = plan[-1][0]
            reshapes = stride > 1 or outputs != channels
            shortcut = _convolutions((outputs, 1, stride)) if reshapes else None
            blocks[str(index)] = L.Sequential(L.Residual(_convolutions(*plan), shortcut), L.ReLU())
            channels = outputs
        stages[f"layer{stage + 1}"] = L.Sequential(**blocks)
    stem = L.Sequential(*_normalized(64, 7, 2), L.ReLU(), L.MaxPool(3, 2, padding=1))
    backbone = L.Sequential(stem=stem, **stages, pool=L.GlobalAvgPool())
    return L.Sequential(backbone=backbone, head=L.Dense(classes))


def published_name(path: str) -> str:
    return renamed(
        path,
        ("^head", "fc"),
        ("backbone/|stem/|residual_1/|body/", ""),
        ("shortcut/conv2d_1", "downsample/0"),
        ("shortcut/batchnorm_1", "downsample/1"),
        ("conv2d_", "conv"),
        ("batchnorm_", "bn"),
    )


def _convolutions(*plan: tuple[int, int, int]) -> L.Layer:
    """Convolutions with ReLUs between them, but none after the last."""
    parts = [part for row in plan for part in (*_normalized(*row), L.ReLU())]
    return L.Sequential(*parts[:-1])


def _normalized(width: int, size: int, stride: int) -> list[L.Layer]:
    # At stride 2, SAME would pad one side more than the other; the published weights need both.
    padding = "SAME" if stride == 1 or size == 1 else size // 2
    convolution = L.Conv2D(width, size, stride, padding, bias=False, initializer=he_normal)
    return [convolution, L.BatchNorm(momentum=0.9, epsilon=1e-5)]


def _architecture(depth: int, revision: str) -> Architecture:
    name = f"resnet{depth}"
    weights = Pretrained(
        name, f"timm/{name}.a1_in1k", revision, "Apache-2.0", published_name, crop_fraction=0.95
    )
    depths = tuple(f"backbone/layer{number}" for number in (1, 2, 3, 4))
    return Architecture(name, partial(resnet, depth), weights, "transfer", PRETRAINED_SIDES, depths)


ARCHITECTURES = [
    _architecture(18, revision="491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    _architecture(50, revision="767268603ca0cb0bfe326fa87277f19c419566ef"),
]
