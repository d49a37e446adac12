"""Running a trainer in view: the progress bar, epoch lines, TensorBoard and the report."""

import csv
import io
import logging
import time
from contextlib import closing, nullcontext
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from .. import datasets, engine
from .. import layers as L
from ..engine.loop import Loop
from ..engine.store.progress import Row
from ..engine.store.run_folder import RunFolder
from ..engine.trainer import warn_if_idle
from ..files import write_atomically
from ..recipes import RunSpec
from ..reports import console
from ..reports.tensorboard import TensorBoard
from ..reports.text import spreadsheet_text
from .reporting import write_run_report

log = logging.getLogger(__name__)

# A refresh waits for this many times the cost of the last one, which holds the report under 1%.
REPORT_PATIENCE = 100
FIRST_REPORT_SECONDS = 120


def fit(trainer: engine.Trainer, epochs: int, **limits: Any) -> list[Row]:
    """`trainer.fit`, with the progress bar, TensorBoard events and report of `bareflow-train`.

    A finished run leaves the best checkpoint's weights in the network.
    """
    assert isinstance(trainer.data, datasets.Dataset)
    monitor = Monitor(trainer, trainer.data)
    loop = monitor.run(trainer.limits(epochs, **limits))
    warn_if_idle(loop)
    if loop.finished and trainer.folder:
        monitor.conclude()
    return trainer.state.progress.history


def announce(spec: RunSpec, data: datasets.Dataset, folder: RunFolder) -> None:
    splits = [split for split in (data.train, data.validation, data.test) if split is not None]
    counts = ", ".join(f"{len(split):,} {split.name}" for split in splits)
    size = "×".join(map(str, data.train.inputs.shape[1:]))
    log.info("Data: %s, %d classes, %s, at %s", data.name, len(data.classes), counts, size)
    what = "a head on the cached features of a frozen " if spec.cached_features else ""
    rule = f"{spec.optimizer} at {spec.learning_rate:g} ({spec.schedule})"
    length = f"batch {spec.batch_size}, {spec.epochs} epochs"
    if spec.small_epochs:
        length += f", the first {spec.small_epochs} on shrunken images"
    log.info("Plan: train %s%s; %s; %s", what, spec.model, rule, length)
    log.info("Run folder: %s", folder.path)


class Monitor:
    """`data` holds the images and `whole` takes them, also where the trainer sees only features."""

    def __init__(
        self,
        trainer: engine.Trainer,
        data: datasets.Dataset,
        whole: engine.Classifier | None = None,
    ) -> None:
        self.trainer, self.data, self.whole = trainer, data, whole or trainer.classifier
        self.folder = trainer.folder if trainer.team.is_chief else None
        self.latest: engine.Score | None = None
        self.next_report = time.monotonic() + FIRST_REPORT_SECONDS

    def run(self, limits: engine.Limits) -> Loop:
        trainer = self.trainer
        with trainer.running(limits) as loop:
            self._list_skipped()
            progress = trainer.state.progress
            total = min(loop.last_step, limits.max_steps or loop.last_step)
            with (
                closing(self._tensorboard()) if self.folder else nullcontext() as board,
                console.bar("Training", total, done=progress.step) as advance,
            ):
                for epoch in loop.epochs(lambda: advance(1)):
                    log.info("%s", console.epoch_line(epoch.row, limits.epochs, epoch.seconds))
                    self.latest = epoch.validation
                    if board:
                        board.add(epoch.row)
                    if time.monotonic() > self.next_report and not loop.finished:
                        self._report_progress()
        # With no new scores, an earlier report has more to show than a new one would.
        has_news = self.latest or (self.folder and not (self.folder.path / "report.html").exists())
        if has_news and not loop.finished:
            self._report_progress()
        return loop

    def conclude(self) -> tuple[engine.Score | None, str]:
        """Score the best checkpoint and write the final report. Returns the score, and its name."""
        trainer, data = self.trainer, self.trainer.data
        trainer.team.wait_for_all()
        snapshot = trainer.use_best()
        validation = self.latest if snapshot.progress == trainer.state.progress else None
        if data.validation is not None and validation is None:
            validation = trainer.evaluate(data.validation)
        test = None if data.test is None else trainer.evaluate(data.test)
        self._report(validation or test, snapshot.description)
        return test or validation, snapshot.description

    def _report_progress(self) -> None:
        self._report(self.latest, f"the latest, epoch {self.trainer.state.progress.epoch}")

    def _report(self, score: engine.Score | None, checkpoint: str) -> None:
        began = time.monotonic()
        if self.folder:
            write_run_report(self.folder, self.trainer, self.whole, self.data, score, checkpoint)
            self.folder.log_event("report", seconds=round(time.monotonic() - began, 3))
        self.next_report = time.monotonic() + REPORT_PATIENCE * (time.monotonic() - began)

    def _tensorboard(self) -> TensorBoard:
        assert self.folder
        graph = plain_graph(self.trainer.classifier.net)
        return TensorBoard(
            self.folder.path / "tensorboard", self.trainer.state.progress.history, graph
        )

    def _list_skipped(self) -> None:
        if not self.folder:
            return
        file = self.folder.path / "skipped.csv"
        if not self.data.skipped:
            file.unlink(missing_ok=True)
            return
        text = io.StringIO()
        rows = [map(spreadsheet_text, (item.path, item.reason)) for item in self.data.skipped]
        csv.writer(text).writerows([("path", "reason"), *rows])
        write_atomically(file, text.getvalue())
        log.warning("The %d skipped files are listed in %s", len(rows), file)


def plain_graph(net: L.Layer) -> GraphDef:
    """The forward pass as the layers write it, under scopes that are their paths."""
    inputs = tf.TensorSpec((None, *net.input_shape), name="inputs")
    return (
        tf.function(lambda x: net(x), autograph=False)
        .get_concrete_function(inputs)
        .graph.as_graph_def()
    )
