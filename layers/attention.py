from dataclasses import dataclass

import tensorflow as tf

from .base import Layer, Mode, NewVariable, Shape
from .dense import affine
from .geometry import require_counts, require_tokens
from .initializers import Initializer, glorot_uniform, zeros
from .roles import Role


@dataclass(eq=False)
class MultiHeadAttention(Layer):
    """[batch, tokens, width] → the same. Each head gives softmax(q·kᵀ / √depth) · v.

    q, k and v are linear in x, and a last linear layer mixes the heads.
    Vaswani et al., "Attention Is All You Need".
    """

    heads: int
    """Each works on depth = width / heads of the channels."""
    initializer: Initializer = glorot_uniform

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "heads")

    def create(self, shape: Shape, new: NewVariable) -> None:
        require_tokens(shape)
        width, first = shape[-1], self.initializer
        if width % self.heads:
            raise ValueError(f"its {self.heads} heads must divide the width of {width}")
        self.qkv_kernel = new("qkv_kernel", (width, 3 * width), first, role=Role.KERNEL)
        self.qkv_bias = new("qkv_bias", (3 * width,), zeros, role=Role.BIAS)
        self.output_kernel = new("output_kernel", (width, width), first, role=Role.KERNEL)
        self.output_bias = new("output_bias", (width,), zeros, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        q, k, v = self.queries_keys_values(x)
        mixed = tf.transpose(tf.matmul(_shares(q, k), v), [0, 2, 1, 3])
        return affine(tf.reshape(mixed, [-1, *x.shape[1:]]), self.output_kernel, self.output_bias)

    def weights(self, x: tf.Tensor) -> tf.Tensor:
        """[batch, heads, tokens, tokens]: row i says how much token i takes from each token."""
        q, k, _ = self.queries_keys_values(x)
        return _shares(q, k)

    def queries_keys_values(self, x: tf.Tensor) -> list[tf.Tensor]:
        """Each is [batch, heads, tokens, depth]."""
        _, tokens, width = x.shape
        qkv = affine(x, self.qkv_kernel, self.qkv_bias)
        qkv = tf.reshape(qkv, [-1, tokens, 3 * self.heads, width // self.heads])
        return tf.split(tf.transpose(qkv, [0, 2, 1, 3]), 3, axis=1)


def _shares(q: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
    scores = tf.matmul(q * q.shape[-1] ** -0.5, k, transpose_b=True)
    return tf.cast(tf.nn.softmax(tf.cast(scores, tf.float32)), q.dtype)
