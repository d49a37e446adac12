"""Puts a run together: builds the network, and finds the state to start from."""

import logging
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from .. import layers as L
from ..errors import BareflowError
from ..settings import Limits, Settings
from . import hardware
from .batches import Batches
from .classifier import Classifier
from .data import Data, Split, epoch_order
from .loop import Loop
from .metrics import Score
from .optimizers import Optimizer
from .parallel.team import ALONE, Team
from .signals import deferred_signals
from .step import TrainStep
from .store.checkpoints import Saved, Tensors
from .store.progress import Row
from .store.record import as_json, check_same_run, describe_run, note_new_environment
from .store.run_folder import RunFolder
from .store.snapshot import Snapshot, read_snapshot
from .store.state import State
from .weights import Start, Weights, weights_of

log = logging.getLogger(__name__)

WHITENING_PIXELS = 2_000_000


class Trainer:
    """Trains `net` on `data`, from the newest sound checkpoint in `run_dir` if there is one.

    Otherwise it starts from `init`: weights by path, or a function that fetches them. Without that,
    from the weights that `net` has if it is built, or else from the seed. `settings` are the fields
    of `Settings`. `notes` go into run.json, section by section.
    """

    def __init__(
        self,
        net: L.Layer,
        data: Data,
        optimizer: Optimizer,
        *,
        run_dir: str | os.PathLike[str] | None = None,
        init: Weights | Callable[[], Start] | None = None,
        team: Team = ALONE,
        notes: Mapping[str, Mapping[str, Any]] | None = None,
        **settings: Any,
    ) -> None:
        self.data, self.optimizer, self.team = data, optimizer, team
        self.settings = Settings(**settings)
        self.folder = None if run_dir is None else RunFolder(run_dir)
        self.record = describe_run(net, data, optimizer, self.settings)
        for section, values in (notes or {}).items():
            self.record[section] = as_json({**values, **self.record.get(section, {})})
        prepare_hardware(self.folder)
        dtype = hardware.compute_type(self.settings.precision, self.settings.reference)
        used = {"compute_type": dtype.name, "replicas": team.replicas}
        self.record["environment"] = hardware.environment() | used

        self.classifier = Classifier(
            net, tuple(data.classes), self.settings.normalization, dtype, self.settings.reference
        )
        self._listed = self.folder and self.folder.checkpoints.list()
        newest = self._read_newest()
        with team.scope():
            self._build(net, newest[1]["weights"] if newest else None, init)
            self.step = TrainStep(self.classifier, optimizer, self.settings, team)
        self.batches = Batches(data, self.settings, team)
        self.state = State(net, self.step.slots)
        if newest:
            self.state.restore(*newest)

    def fit(self, epochs: int, **limits: Any) -> list[Row]:
        """Train until `epochs` are done in all, and return the history. See `Limits`."""
        with self.running(Limits(epochs, **limits)) as loop:
            for _ in loop.epochs():
                pass
        return self.state.progress.history

    @contextmanager
    def running(self, limits: Limits) -> Iterator[Loop]:
        """Hold the run folder and the stop signals. The loop's `epochs()` does the training."""
        if limits.patience and self.data.validation is None:
            raise BareflowError("--patience needs a validation split, and this run has none.")
        if self.data.augmentation and self.data.augmentation.scale(limits.epochs - 1) < 1:
            raise BareflowError("--small_epochs must be below --epochs, to end on whole images.")
        folder = self.folder if self.team.is_chief else None
        with deferred_signals() as signals, folder.claim() if folder else nullcontext():
            self._catch_up()
            self._check_team_agrees(limits)
            if folder:
                self._open(folder, limits)
            try:
                yield Loop(self, limits, folder, signals)
            finally:
                self._listed = self.folder and self.folder.checkpoints.list()

    def evaluate(self, split: Split) -> Score:
        """Score the weights as they are now."""
        return self.classifier.evaluate(split, team=self.team)

    def use_best(self) -> Snapshot:
        """Put the best checkpoint's weights in the network. `fit` still resumes from the newest."""
        if not self.folder:
            raise BareflowError("There are no checkpoints without a run_dir.")
        snapshot = read_snapshot(self.folder)
        for path, variable in L.variables(self.classifier.net).items():
            variable.assign(snapshot.weights[path], read_value=False)
        self._listed = None
        return snapshot

    def _build(
        self, net: L.Layer, saved: Weights | None, init: Weights | Callable[[], Start] | None
    ) -> None:
        shape, classes = self.data.train.inputs.shape[1:], len(self.data.classes)
        if init is not None and not saved:
            start = init() if callable(init) else Start(init)
            L.build(net, shape, self.settings.seed, start.fitted_to(net, shape, self.data.classes))
        elif not L.variables(net) or net.input_shape != shape or self.team is not ALONE:
            L.build(net, shape, self.settings.seed, saved or weights_of(net))
        if net.output_shape != (classes,):
            raise BareflowError(
                f"The network gives outputs of shape {net.output_shape}, but the data has "
                f"{classes} classes. End it with Dense({classes})."
            )
        if not saved and L.blank_whitening(net):
            order = epoch_order(len(self.data.train.labels), self.settings.seed, 0)
            sample = self.data.train.inputs[order[: max(WHITENING_PIXELS // np.prod(shape), 16)]]
            L.fit_whitening(net, self.classifier.normalize(sample))

    def _read_newest(self) -> tuple[Saved, Tensors] | None:
        if not (self.folder and self.folder.has_begun()):
            return None
        check_same_run(self.folder.read_record(), self.record, self.folder.path)
        return self.folder.checkpoints.read_newest()

    def _catch_up(self) -> None:
        """Another process may have trained here since this one last looked."""
        moved_on = self.folder and self.folder.checkpoints.list() != self._listed
        if moved_on and (newest := self._read_newest()):
            self.state.restore(*newest)

    def _check_team_agrees(self, limits: Limits) -> None:
        run = [self.state.progress.step, self.record["settings"], self.data.fingerprint]
        run += [limits.epochs, limits.max_steps, limits.patience]
        mine = np.array([zlib.crc32(repr(run).encode())], np.float64)
        if self.team.sum_over_processes(mine) != mine * self.team.processes:
            raise BareflowError(
                "The workers do not see the same run. Give each the same flags and data, and a "
                "--run_dir on a disk that they share."
            )

    def _open(self, folder: RunFolder, limits: Limits) -> None:
        if self.state.saved and folder.has_begun():
            log.info("Resuming from step %d", self.state.progress.step)
            note_new_environment(folder.read_record(), self.record)
            folder.checkpoints.repair_state_file(self.state.saved)
        # The network's description is long, so it goes last.
        self.record |= {"epochs": limits.epochs, "network": self.record.pop("network")}
        folder.write_record(self.record)
        self.state.tidy(folder, limits)


def prepare_hardware(folder: RunFolder | None) -> None:
    """Set TensorFlow up as the run in `folder` had it. Call this before any op runs."""
    if folder:
        folder.check_is_ours()
    begun = folder and folder.has_begun()
    hardware.prepare(folder.read_record()["environment"]["threads"] if folder and begun else None)
