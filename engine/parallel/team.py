"""The devices that share a run. This one is a single device; `replicas.py` has the others."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

Item = TypeVar("Item")


class Team:
    replicas = 1
    local_replicas = range(1)
    """The replicas that this process feeds."""
    process, processes = 0, 1

    @property
    def is_chief(self) -> bool:
        """Whether this process is the one that writes the run folder."""
        return self.process == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.process :: self.processes]

    def scope(self) -> AbstractContextManager[Any]:
        """Where variables are made."""
        return nullcontext()

    def run(self, function: Callable[..., tf.Tensor], arguments: Sequence[Any]) -> tf.Tensor:
        """Call `function` on each local replica with that replica's arguments."""
        return function(*arguments[0])

    def sum_over_replicas(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        """For use inside `run`."""
        return tensors

    def sum_over_processes(self, values: np.ndarray) -> np.ndarray:
        return values

    def wait_for_all(self) -> None:
        self.sum_over_processes(np.zeros(1))


ALONE = Team()
