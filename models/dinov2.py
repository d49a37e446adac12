"""A vision transformer (Dosovitskiy et al., 2020) with DINOv2's weights (Oquab et al., 2023).

Each patch of the image becomes a token, and the tokens exchange what they know through attention.
"""

import numpy as np

from .. import layers as L
from ..layers.initializers import truncated_normal
from .architecture import Architecture, Pretrained, renamed

PATCH = 14
BLOCKS = 12
HEAD_WIDTH = 64
STORED_SIDE = 37
"""The positions were learned on 518 pixels, which are this many patches."""
SIDES = (224, 224)
"""Small images are enlarged: a patch of theirs would hold most of the object."""
DEEPEST_DROP_RATE = 0.1
# The paper's 1e-5 suits a very long run. The class token hears of the image only through these
# scales, so a short run needs more. 0.1 is what Touvron et al. (2021) give up to 18 blocks.
FIRST_SCALE = 0.1


def dinov2_small(classes: int) -> L.Layer:
    return _transformer(classes, width=384, depth=BLOCKS)


def _transformer(classes: int, width: int, depth: int) -> L.Layer:
    rates = np.linspace(0, DEEPEST_DROP_RATE, depth).round(4).tolist()
    backbone = L.Sequential(
        patches=L.PatchEmbedding(width, PATCH),
        positions=L.PositionEmbedding(STORED_SIDE),
        tokens=L.Tokens(),
        **{f"block{number}": _block(width, rate) for number, rate in enumerate(rates)},
        norm=L.LayerNorm(),
        pool=L.FirstToken(),
    )
    return L.Sequential(backbone=backbone, head=_dense(classes))


def _block(width: int, drop_rate: float) -> L.Layer:
    """Attention mixes the tokens, and then two dense layers work on each token alone."""

    def residual(**parts: L.Layer) -> L.Layer:
        scale, drop = L.LayerScale(FIRST_SCALE), L.StochasticDepth(drop_rate)
        return L.Residual(L.Sequential(norm=L.LayerNorm(), **parts, scale=scale, drop=drop))

    return L.Sequential(
        mix=residual(attention=L.MultiHeadAttention(width // HEAD_WIDTH)),
        mlp=residual(fc1=_dense(4 * width), gelu=L.ExactGELU(), fc2=_dense(width)),
    )


def _dense(width: int) -> L.Layer:
    return L.Dense(width, initializer=truncated_normal(0.02))


def published_name(path: str) -> str:
    return renamed(
        path,
        ("backbone/|body/", ""),
        ("patches", "patch_embed/proj"),
        (r"block(\d+)", r"blocks/\1"),
        ("mix/norm", "norm1"),
        ("mlp/norm", "norm2"),
        ("mix/scale/weight", "ls1/gamma"),
        ("mlp/scale/weight", "ls2/gamma"),
        ("mix/attention/qkv_", "attn/qkv/"),
        ("mix/attention/output_", "attn/proj/"),
        ("tokens/token", "cls_token"),
        ("tokens/position", "pos_embed/first"),
        ("positions/table", "pos_embed/grid"),
    )


def _unpack(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """timm keeps all positions in one row, the class token's first, and gives them a batch axis."""
    unpacked = dict(tensors)
    if "cls_token" in unpacked:
        unpacked["cls_token"] = unpacked["cls_token"].ravel()
    if "pos_embed" in unpacked and unpacked["pos_embed"].shape[:-1] == (1, 1 + STORED_SIDE**2):
        (positions,) = unpacked.pop("pos_embed")
        unpacked["pos_embed.first"] = positions[0]
        unpacked["pos_embed.grid"] = positions[1:].reshape(STORED_SIDE, STORED_SIDE, -1)
    return unpacked


_WEIGHTS = Pretrained(
    "dinov2_small",
    "timm/vit_small_patch14_dinov2.lvd142m",
    revision="4610ca143709d58a633b6397a74412c2c3842454",
    licence="Apache-2.0",
    published_name=published_name,
    unpack=_unpack,
    has_head=False,
)
_DEPTHS = tuple(f"backbone/block{number}" for number in range(BLOCKS))
ARCHITECTURES = [
    Architecture("dinov2_small", dinov2_small, _WEIGHTS, "transfer", SIDES, _DEPTHS, PATCH)
]
