"""From an image to a transformer's tokens, and back to one vector.

Dosovitskiy et al., "An Image is Worth 16x16 Words".
"""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from .base import Layer, Mode, NewVariable, Shape
from .dense import affine
from .geometry import require_counts, require_maps, require_tokens
from .initializers import Initializer, glorot_uniform, truncated_normal, zeros
from .roles import Role

SMALL_RANDOM = truncated_normal(0.02)


@dataclass(eq=False)
class PatchEmbedding(Layer):
    """[batch, h, w, in] → [batch, h/size, w/size, width]: y = patch · kernel + offset."""

    width: int
    size: int
    """The side of a patch, in pixels."""
    initializer: Initializer = glorot_uniform

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "width", "size")

    def create(self, shape: Shape, new: NewVariable) -> None:
        require_maps(shape)
        for side in shape[:2]:
            if side % self.size:
                below = side - side % self.size
                nearest = f"{below} or {below + self.size}" if below else self.size
                raise ValueError(f"each side must be a multiple of {self.size}, such as {nearest}")
        kernel_shape = (self.size, self.size, shape[-1], self.width)
        self.kernel = new("kernel", kernel_shape, self.initializer, role=Role.KERNEL)
        self.offset = new("bias", (self.width,), zeros, role=Role.BIAS)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        rows, columns = x.shape[1] // self.size, x.shape[2] // self.size
        line = self.size * x.shape[3]  # The values in one row of a patch.
        lines = tf.transpose(tf.reshape(x, [-1, self.size, columns, line]), [0, 2, 1, 3])
        patches = tf.reshape(lines, [-1, rows, columns, self.size * line])
        return affine(patches, tf.reshape(self.kernel, [-1, self.width]), self.offset)


@dataclass(eq=False)
class PositionEmbedding(Layer):
    """[batch, rows, columns, width] → the same: y = x + table, a learned vector for each place."""

    side: int
    """Of the table. For a map of another size it is resampled, as timm does."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "side")

    def create(self, shape: Shape, new: NewVariable) -> None:
        require_maps(shape)
        table_shape = (self.side, self.side, shape[-1])
        self.table = new("table", table_shape, SMALL_RANDOM, role=Role.EMBEDDING)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return x + tf.cast(self.resampled(*x.shape[1:3]), x.dtype)

    def resampled(self, rows: int, columns: int) -> tf.Tensor:
        """The table as [rows, columns, width]."""
        if rows == columns == self.side:
            return tf.convert_to_tensor(self.table)
        lower = tf.matmul(_bicubic(self.side, rows), tf.reshape(self.table, [self.side, -1]))
        return tf.matmul(_bicubic(self.side, columns), tf.reshape(lower, [rows, self.side, -1]))


@dataclass(eq=False)
class Tokens(Layer):
    """[batch, rows, columns, width] → [batch, 1 + rows·columns, width], row by row."""

    class_token: bool = True
    """Put a learned token first, to gather the answer. Without it there is one token fewer."""

    def create(self, shape: Shape, new: NewVariable) -> None:
        require_maps(shape)
        if self.class_token:
            # One vector would do, but published weights hold the token and its position apart.
            self.token = new("token", shape[-1:], zeros, role=Role.EMBEDDING)
            self.position = new("position", shape[-1:], SMALL_RANDOM, role=Role.EMBEDDING)

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        tokens = tf.reshape(x, [-1, x.shape[1] * x.shape[2], x.shape[3]])
        if not self.class_token:
            return tokens
        first = tf.zeros_like(tokens[:, :1]) + tf.cast(self.token + self.position, x.dtype)
        return tf.concat([first, tokens], axis=1)


@dataclass(eq=False)
class FirstToken(Layer):
    """[batch, tokens, width] → [batch, width]: the class token."""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        require_tokens(x.shape[1:])
        return x[:, 0]


def _bicubic(old: int, new: int) -> np.ndarray:
    """[new, old]: Keys's cubic with a = −0.5, stretched when shrinking so that it antialiases."""
    step = old / new
    centres = (np.arange(new) + 0.5) * step
    distance = abs(np.arange(old) + 0.5 - centres[:, None]) / max(step, 1)
    near = 1.5 * distance**3 - 2.5 * distance**2 + 1
    far = -0.5 * distance**3 + 2.5 * distance**2 - 4 * distance + 2
    shares = np.select([distance < 1, distance < 2], [near, far])
    return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
