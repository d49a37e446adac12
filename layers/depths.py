"""Features from several depths of a backbone. Texture is read off early, and objects late."""

import tensorflow as tf

from .base import Layer, Mode
from .composition import Group


class PooledDepths(Group):
    """Runs its parts in turn, and joins a summary of what each part named in `after` gives.

    A map's summary is each channel's mean. A transformer's is its class token, and the mean and
    the spread of its other tokens, all after the part `norm`. The spread shows small things.
    The summaries are float32, as a head may turn on small differences between them.
    """

    def __init__(self, after: str, **parts: Layer) -> None:
        """`after` has the parts' names, joined by commas."""
        super().__init__(**parts)
        self.after = after

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        names, summaries = self.after.split(","), []
        for name, part in self.parts.items():
            x = part(x, mode)
            if name in names and x.shape.rank == 3:
                tokens = tf.cast(self.parts["norm"](x, mode), tf.float32)
                mean = tf.reduce_mean(tokens[:, 1:], axis=1)
                variance = tf.reduce_mean(tf.square(tokens[:, 1:] - mean[:, None]), axis=1)
                summaries += [tokens[:, 0], mean, tf.sqrt(variance + 1e-8)]
            elif name in names:
                summaries.append(tf.reduce_mean(tf.cast(x, tf.float32), axis=[1, 2]))
        return tf.concat(summaries, axis=1)

    def widths(self) -> list[int]:
        """Of each depth's summary, once the network is built."""
        shapes = [self.parts[name].output_shape for name in self.after.split(",")]
        return [3 * shape[-1] if len(shape) == 2 else shape[-1] for shape in shapes]
