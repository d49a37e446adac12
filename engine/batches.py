"""The batch of each step, as a function of the settings and the step's number alone."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..errors import BareflowError
from ..settings import Settings
from .data import Data, epoch_order, one_ahead
from .parallel.team import Team
from .store.progress import Progress


class Slice(NamedTuple):
    """What one replica takes at once: all of a batch, unless it is shared or accumulated."""

    inputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    """Each example's share of the whole batch's loss."""
    key: np.ndarray


class Part(NamedTuple):
    """What all replicas take at once."""

    slices: list[Slice]
    """Those of this process's replicas."""
    sizes: tuple[int, ...]
    """Of every replica's slice. Processes can only sum together if they all trace together."""


Batch = list[Part]

VALUES_PER_BUNDLE = 2**20
KEYS_PER_SLICE = 2**40
"""Each slice of a batch counts its steps in a range of its own, so that it has its own noise."""


class Batches:
    def __init__(self, data: Data, settings: Settings, team: Team) -> None:
        if settings.accumulate > settings.batch_size:
            raise BareflowError(
                f"accumulate must be at most the batch size, {settings.batch_size}, "
                f"not {settings.accumulate}."
            )
        self.data, self.settings, self.team = data, settings, team
        self.labels = data.train.labels.astype(np.int32)
        self.per_epoch = math.ceil(len(self.labels) / settings.batch_size)
        counts = np.bincount(self.labels)
        balancing = len(self.labels) / np.count_nonzero(counts) / np.maximum(counts, 1)
        self.class_weights = balancing if settings.balance_classes else np.ones(len(counts))

    def rest_of_epoch(self, progress: Progress) -> Iterator[tuple[Batch, int]]:
        """The batches that the running epoch has yet to take, each with its size."""
        epoch, first_step = progress.epoch, progress.step - progress.steps_in_epoch
        order = epoch_order(len(self.labels), self.settings.seed, epoch)

        def prepare(place: int) -> tuple[Batch, int]:
            start = place * self.settings.batch_size
            rows = order[start : start + self.settings.batch_size]
            return self._split(rows, epoch, first_step + place), len(rows)

        # Handing over between threads costs as much as a small batch, so those go in bundles.
        values = self.settings.batch_size * math.prod(self.data.train.inputs.shape[1:])
        size = min(max(VALUES_PER_BUNDLE // values, 1), 16)
        places = range(progress.steps_in_epoch, self.per_epoch)
        bundles = (places[first : first + size] for first in range(0, len(places), size))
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
            key = np.array([seed, number * KEYS_PER_SLICE + step], np.int64)
            return Slice(inputs, labels, weights, key)

        def part(first: int) -> Part:
            sizes = tuple(map(len, pieces[first : first + replicas]))
            return Part([piece(first + number) for number in self.team.local_replicas], sizes)

        return [part(first) for first in range(0, len(pieces), replicas)]
