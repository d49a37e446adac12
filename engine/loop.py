"""The training loop: plain Python around the compiled step."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from ..errors import BareflowError
from ..settings import Limits
from .data import Split
from .metrics import Score
from .store.progress import Row
from .store.run_folder import RunFolder

if TYPE_CHECKING:
    from .trainer import Trainer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Epoch:
    row: Row
    """Its line of the history."""
    validation: Score | None
    seconds: float


class _Stop(Exception):
    """The run must stop where it is."""

    def __init__(self, cause: str, advice: str = "Run the same command to go on.") -> None:
        super().__init__(f"{cause}. {advice}")


class Loop:
    def __init__(
        self, trainer: Trainer, limits: Limits, folder: RunFolder | None, signals: list[int]
    ) -> None:
        self.trainer, self.limits, self.folder, self.signals = trainer, limits, folder, signals
        self.state, self.progress = trainer.state, trainer.state.progress
        self.total_steps = limits.epochs * trainer.batches.per_epoch
        self.started = self.last_save = time.monotonic()
        self.saved_position = self.state.position

    @property
    def finished(self) -> bool:
        progress, limits = self.progress, self.limits
        return progress.epoch >= limits.epochs or progress.out_of_patience(limits.patience)

    def epochs(self, after_step: Callable[[], None] = lambda: None) -> Iterator[Epoch]:
        progress, limits = self.progress, self.limits
        self._log("start")
        try:
            while not self.finished:
                began = time.monotonic()
                self._train_epoch(after_step)
                row, validation = self._finish_epoch()
                self._save()
                seconds = time.monotonic() - began
                self._log("epoch", seconds=round(seconds, 3))
                yield Epoch(row, validation, seconds)
            if progress.epoch < limits.epochs:
                log.info("Stopping early: no epoch has beaten epoch %d.", progress.best_epoch)
        except _Stop as stop:
            self._save()
            log.info("Stopped at step %d by %s", progress.step, stop)
        except tf.errors.ResourceExhaustedError:
            raise BareflowError(
                "A batch does not fit in memory. Lower --batch_size or --image_size, or keep the "
                "batch and take it in parts with --accumulate."
            ) from None
        self._log("stop")
        self.trainer.team.wait_for_all()  # None may leave while the chief is still saving.

    def _train_epoch(self, after_step: Callable[[], None]) -> None:
        progress = self.progress
        self._between_steps()
        for batch, examples in self.trainer.batches.rest_of_epoch(progress.epoch, progress.step):
            loss, right, l2 = self.trainer.step(batch, self._rate(progress.step), progress.step)
            progress.add_step(examples, float(loss), float(right), float(l2))
            self._require_finite("The loss", loss + l2)
            after_step()
            self._between_steps()

    def _between_steps(self) -> None:
        limits, step = self.limits, self.progress.step
        overdue = time.monotonic() - self.last_save > 60 * limits.checkpoint_every_minutes
        # The processes of a team have their own clocks and signals, and must act as one.
        wishes = np.array([bool(self.signals), self._out_of_time(), overdue], np.float64)
        signalled, out_of_time, overdue = self.trainer.team.sum_over_processes(wishes)
        if signalled or out_of_time:
            raise _Stop("a signal" if signalled else "--max_minutes")
        if limits.max_steps and limits.max_steps <= step and limits.max_steps < self.total_steps:
            raise _Stop("--max_steps", "Raise or drop it to go on.")
        every = limits.checkpoint_every_steps
        at_epoch_end = step % self.trainer.batches.per_epoch == 0  # That saves in a moment anyway.
        if (overdue or (every and step % every == 0)) and not at_epoch_end:
            self._save()

    def _finish_epoch(self) -> tuple[Row, Score | None]:
        data, settings = self.trainer.data, self.trainer.settings
        scores, validation = {"learning_rate": self._rate(self.progress.step - 1)}, None
        if data.validation is not None:
            validation = self._evaluate(data.validation)
            scores |= {"val_loss": validation.loss, "val_accuracy": validation.accuracy}
            if settings.balance_classes:
                scores["val_balanced_accuracy"] = validation.balanced_accuracy
        if settings.test_curve and data.test is not None:
            test = self._evaluate(data.test)
            scores |= {"test_loss": test.loss, "test_accuracy": test.accuracy}
        return self.progress.finish_epoch(scores), validation

    def _evaluate(self, split: Split) -> Score:
        def stop_if_signalled(count: int) -> None:
            # A pass can outlast a scheduler's grace period. It is simply repeated on resume.
            if self.signals and team.processes == 1:
                raise _Stop("a signal")

        team = self.trainer.team
        score = self.trainer.classifier.evaluate(split, team=team, after_batch=stop_if_signalled)
        self._require_finite(f"The {split.name} loss", score.loss)
        return score

    def _save(self) -> None:
        if self.state.position == self.saved_position:
            return
        if path := self.state.first_non_finite():
            self._require_finite(f"The variable {path}", math.nan)
        if self.folder:
            began = time.monotonic()
            self.state.save(self.folder, self.limits)
            self._log("save", seconds=round(time.monotonic() - began, 3))
        self.saved_position, self.last_save = self.state.position, time.monotonic()

    def _require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            raise BareflowError(
                f"{what} is not finite at step {self.progress.step}, and that state was not saved. "
                "Try a lower --learning_rate."
            )

    def _rate(self, step: int) -> float:
        return self.trainer.optimizer.schedule(step, self.total_steps)

    def _out_of_time(self) -> bool:
        minutes = self.limits.max_minutes
        return minutes is not None and time.monotonic() - self.started > 60 * minutes

    def _log(self, event: str, **details: float) -> None:
        if self.folder:
            self.folder.log_event(event, step=self.progress.step, **details)
