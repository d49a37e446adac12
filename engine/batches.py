"""The batch of each step, as a function of the settings and the step's number alone."""

import math
from collections.abc import Iterator

import numpy as np

from ..settings import Settings
from .data import Data, epoch_order, one_ahead
from .parallel.team import Team
from .step import Part, Slice

Batch = list[Part]

VALUES_PER_BUNDLE = 2**20


class Batches:
    def __init__(self, data: Data, settings: Settings, team: Team) -> None:
        self.data, self.settings, self.team = data, settings, team
        self.labels = data.train.labels.astype(np.int32)
        self.per_epoch = math.ceil(len(self.labels) / settings.batch_size)
        counts = np.bincount(self.labels)
        balancing = len(self.labels) / np.count_nonzero(counts) / np.maximum(counts, 1)
        self.class_weights = balancing if settings.balance_classes else np.ones(len(counts))

    def rest_of_epoch(self, epoch: int, step: int) -> Iterator[tuple[Batch, int]]:
        """The batches of `epoch` (from 0) that come after `step` steps, each with its size."""
        order = epoch_order(len(self.labels), self.settings.seed, epoch)

        def prepare(step: int) -> tuple[Batch, int]:
            start = step % self.per_epoch * self.settings.batch_size
            rows = order[start : start + self.settings.batch_size]
            return self._split(rows, epoch, step), len(rows)

        # Handing over between threads costs as much as a small batch, so those go in bundles.
        values = self.settings.batch_size * math.prod(self.data.train.inputs.shape[1:])
        size = min(max(VALUES_PER_BUNDLE // values, 1), 16)
        steps = range(step, (epoch + 1) * self.per_epoch)
        bundles = (steps[first : first + size] for first in range(0, len(steps), size))
        for bundle in one_ahead(lambda bundle: list(map(prepare, bundle)), bundles):
            yield from bundle

    def _split(self, rows: np.ndarray, epoch: int, step: int) -> Batch:
        replicas, seed = self.team.replicas, self.settings.seed
        pieces = np.array_split(rows, min(self.settings.accumulate * replicas, len(rows)))

        def piece(number: int) -> Slice:
            # A replica that is left with no example must still take part in the sums: it
            # repeats one, at no weight.
            own, weight = (pieces[number], 1 / len(rows)) if number < len(pieces) else (rows[:1], 0)
            labels = self.labels[own]
            inputs = self.data.training_inputs(own, seed=seed, epoch=epoch)
            weights = (self.class_weights[labels] * weight).astype(np.float32)
            return Slice(inputs, labels, weights, np.array([seed, step + (number << 40)], np.int64))

        def part(first: int) -> Part:
            sizes = tuple(map(len, pieces[first : first + replicas]))
            return Part([piece(first + number) for number in self.team.local_replicas], sizes)

        return [part(first) for first in range(0, len(pieces), replicas)]
