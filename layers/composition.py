"""Layers made of layers: one after another, side by side, or around a shortcut."""

from collections import Counter

import tensorflow as tf

from ..errors import BareflowError
from .base import Layer, Mode


class Group(Layer):
    """Holds named parts. One given without a name is called after its kind: conv2d_1, conv2d_2."""

    def __init__(self, *unnamed: Layer, **named: Layer) -> None:
        super().__init__()
        seen: Counter[str] = Counter()
        self.parts: dict[str, Layer] = {}
        for layer in unnamed:
            kind = type(layer).__name__.lower().strip("_")
            seen[kind] += 1
            self.parts[f"{kind}_{seen[kind]}"] = layer
        if clashes := self.parts.keys() & named.keys():
            raise BareflowError(f"Two parts of a {type(self).__name__} are named {clashes.pop()}.")
        self.parts |= named
        for part in self.parts.values():
            if not isinstance(part, Layer):
                raise BareflowError(f"{type(self).__name__} takes layers, and {part!r} is not one.")

    def __len__(self) -> int:
        return len(self.parts)

    def __bool__(self) -> bool:
        return True  # An empty one is still a layer.

    def __getattr__(self, name: str) -> Layer:
        """net.head is net["head"]."""
        if name not in vars(self).get("parts", ()):
            raise AttributeError(f"{type(self).__name__} has no attribute or part {name!r}.")
        return self.parts[name]


class Sequential(Group):
    """y = last(… second(first(x)))"""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        for layer in self.parts.values():
            x = layer(x, mode)
        return x


class Branches(Group):
    """Gives x to each part, and joins their outputs along the channels."""

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        return tf.concat(
            [tf.cast(layer(x, mode), x.dtype) for layer in self.parts.values()], axis=-1
        )


class Residual(Group):
    """y = body(x) + shortcut(x). Without a shortcut, y = body(x) + x."""

    def __init__(self, body: Layer, shortcut: Layer | None = None) -> None:
        super().__init__(body=body, shortcut=shortcut or Sequential())

    def compute(self, x: tf.Tensor, mode: Mode) -> tf.Tensor:
        body, shortcut = self.parts["body"](x, mode), self.parts["shortcut"](x, mode)
        if body.shape[1:] != shortcut.shape[1:]:
            raise ValueError(f"the body gives {body.shape[1:]}, the shortcut {shortcut.shape[1:]}")
        return tf.cast(body, x.dtype) + tf.cast(shortcut, x.dtype)
