"""What must be added up when a batch is taken in parts, or shared among replicas."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import tensorflow as tf

from ... import layers as L
from .team import Team


class Accumulator:
    """Holds gradients between the parts of a batch. Between steps they are zero."""

    def __init__(self, variables: Sequence[tf.Variable], parts: int) -> None:
        waiting = variables if parts > 1 else []
        self.held = [tf.Variable(tf.zeros(v.shape), trainable=False) for v in waiting]

    def add(self, gradients: list[tf.Tensor], last: bool) -> list[tf.Tensor]:
        """The sums so far."""
        if not self.held:
            return gradients
        sums = [held + new for held, new in zip(self.held, gradients, strict=True)]
        for held, total in zip(self.held, sums, strict=True):
            held.assign(tf.zeros_like(total) if last else total, read_value=False)
        return sums


@contextmanager
def sharing_statistics(team: Team, net: L.Layer, example_weights: tf.Tensor) -> Iterator[None]:
    """Average over the replicas what the block does to stored statistics, by slice size."""
    every = L.variables(net).values() if team.replicas > 1 else ()
    statistics = [variable for variable in every if not variable.trainable]
    before = [variable.read_value() for variable in statistics]
    yield
    if statistics:
        count = tf.reduce_sum(tf.sign(example_weights))
        moves = [(variable - old) * count for variable, old in zip(statistics, before, strict=True)]
        total, *moves = team.sum_over_replicas([count, *moves])
        for variable, old, move in zip(statistics, before, moves, strict=True):
            variable.assign(old + move / total, read_value=False)
