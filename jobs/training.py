"""Training a recipe from start to finish, in one phase or two."""

import logging
import os
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import datasets, engine
from .. import layers as L
from ..engine.parallel.replicas import is_chief, join_team
from ..engine.parallel.team import Team
from ..engine.store.run_folder import RunFolder
from ..engine.trainer import prepare_hardware
from ..engine.weights import Start
from ..errors import BareflowError
from ..recipes import Recipe
from ..recipes.transfer import finetuning
from .assembly import create_network, create_trainer, load_data
from .head import head_trainer
from .monitoring import Monitor
from .opening import FINETUNE_FOLDER, prefers_finetuned, read_run
from .planning import default_run_dir, suit_to_data

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    run_dir: Path
    finished: bool
    """False if a limit stopped the run before its last epoch."""
    score: engine.Score | None = None
    """Of the test split, or of validation where there is none."""
    checkpoint: str = ""
    report: Path | None = None
    """That of the phase which gave the score."""


def train(
    recipe: Recipe,
    run_dir: str | os.PathLike[str] | None = None,
    *,
    iteration: int | None = None,
    replicas: int = 1,
    **limits: Any,
) -> Outcome:
    """Start or resume the run of `recipe`. `limits` are fields of `engine.Limits`."""
    began = time.monotonic()
    if recipe.data is None:
        raise BareflowError(f"The recipe {recipe.name} has no data of its own: give --data.")
    datasets.probe(recipe.data)  # A wrong path should not leave a run folder behind.
    folder = parent = RunFolder(run_dir or default_run_dir(recipe))
    if iteration is not None:
        folder = folder.branch(iteration) if is_chief() else folder.sibling(iteration)
    # Another worker's first sight of a branch may come before the chief has made it.
    prepare_hardware(folder if folder.has_begun() else parent)
    with folder.claim() if is_chief() else nullcontext():
        data = load_data(recipe)
        recipe = suit_to_data(recipe, data)
        given = {name: value for name, value in limits.items() if value is not None}
        whole = engine.Limits(recipe.epochs or 1, **{"keep_every": recipe.keep_every, **given})
        with join_team(replicas) as team:
            return _train_phases(recipe, data, folder, team, whole, began)


def _train_phases(
    recipe: Recipe,
    data: datasets.Dataset,
    folder: RunFolder,
    team: Team,
    limits: engine.Limits,
    began: float,
) -> Outcome:
    def finish(monitor: Monitor, epochs: int, steps_done: int) -> Outcome:
        # The limits cover the whole command, so each phase gets what is left of them.
        spent = (time.monotonic() - began) / 60
        max_steps = limits.max_steps and limits.max_steps - steps_done
        max_minutes = limits.max_minutes and max(limits.max_minutes - spent, 0)
        if not monitor.run(
            replace(limits, epochs=epochs, max_steps=max_steps, max_minutes=max_minutes)
        ):
            return Outcome(folder.path, finished=False)
        report = monitor.folder.path / "report.html" if monitor.folder else None
        return Outcome(folder.path, True, *monitor.conclude(), report=report)

    monitor = _first_phase(recipe, data, folder, team)
    first = finish(monitor, limits.epochs, 0)
    if not (first.finished and recipe.finetune_epochs):
        return first
    steps = monitor.trainer.state.progress.step
    if limits.max_steps and limits.max_steps <= steps:
        log.info("Stopped before fine-tuning by --max_steps. Raise or drop it to go on.")
        return Outcome(folder.path, finished=False)
    monitor = _second_phase(suit_to_data(finetuning(recipe), data), data, folder, team)
    second = finish(monitor, recipe.finetune_epochs, steps)
    if not second.finished or prefers_finetuned(folder):
        return replace(second, checkpoint=f"{second.checkpoint} of fine-tuning")
    log.info("Fine-tuning did not beat the frozen backbone on validation, which is kept.")
    return first


def _first_phase(recipe: Recipe, data: datasets.Dataset, folder: RunFolder, team: Team) -> Monitor:
    _announce(recipe, data, folder)
    if recipe.cached_features:
        trainer, whole = head_trainer(recipe, data, folder, team)
        return Monitor(trainer, data, whole)
    data = replace(data, augmentation=recipe.augmentation)
    net = create_network(recipe, len(data.classes))
    return Monitor(create_trainer(recipe, net, data, folder, team), data)


def _second_phase(recipe: Recipe, data: datasets.Dataset, first: RunFolder, team: Team) -> Monitor:
    folder = RunFolder(first.path / FINETUNE_FOLDER)
    _announce(recipe, data, folder)
    data = replace(data, augmentation=recipe.augmentation)
    net = create_network(recipe, len(data.classes))
    # Batches of a few photos give poorer statistics than those that the backbone came with.
    for _, layer in L.walk(net):
        if isinstance(layer, L.BatchNorm):
            L.freeze(layer)

    def start() -> Start:
        return Start(read_run(first, finetuned=False).weights)

    return Monitor(create_trainer(recipe, net, data, folder, team, init=start), data)


def _announce(recipe: Recipe, data: datasets.Dataset, folder: RunFolder) -> None:
    splits = [split for split in (data.train, data.validation, data.test) if split is not None]
    counts = ", ".join(f"{len(split):,} {split.name}" for split in splits)
    size = "×".join(map(str, data.train.inputs.shape[1:]))
    log.info("Data: %s, %d classes, %s, at %s", data.name, len(data.classes), counts, size)
    what = "a head on the cached features of a frozen " if recipe.cached_features else ""
    rule = f"{recipe.optimizer} at {recipe.learning_rate:g} ({recipe.schedule})"
    length = f"batch {recipe.batch_size}, {recipe.epochs} epochs"
    if recipe.augmentation and recipe.augmentation.small_epochs:
        length += f", the first {recipe.augmentation.small_epochs} on shrunken images"
    log.info("Plan: train %s%s; %s; %s", what, recipe.model, rule, length)
    log.info("Run folder: %s", folder.path)
