"""Training from start to finish, in one phase or two."""

import logging
import os
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import datasets, engine, models
from .. import layers as L
from ..datasets.appearance import appearance_of
from ..engine.branching import begin_branch
from ..engine.parallel.replicas import is_chief, join_team
from ..engine.parallel.team import Team
from ..engine.store.migrations import Record
from ..engine.store.record import data_changes, refuse_changes
from ..engine.trainer import prepare_hardware
from ..engine.weights import Start
from ..errors import BareflowError
from ..recipes import RunSpec
from ..recipes.transfer import finetuning
from .announcing import announce_data, announce_plan
from .assembly import create_trainer, fetch_start, start_checksum, suit_to_network
from .head import head_trainer
from .monitoring import Monitor
from .networks import create_network
from .opening import has_finetuning, prefers_finetuned, read_backbone, read_run
from .planning import starting_run, suit_to_data
from .request import Request, plan
from .resuming import stored_spec
from .settling import Job, settle
from .trained_on import inherited_by, load_data, seen_by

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


def train(request: Request, run_dir: str | os.PathLike[str] | None = None, **flags: Any) -> Outcome:
    """Start or resume a run. Keywords are more flags, as for `plan`."""
    began = time.monotonic()
    job = settle(request.flags | plan(run_dir=run_dir, **flags).flags)
    if job.spec.restart and job.folder.has_begun():
        job = _make_room(job)
    prepare_hardware(job.earlier)
    with job.folder.claim() if is_chief() else nullcontext():
        if is_chief() and not job.folder.has_begun():
            # Decoding can take long. From now on, --run_dir alone is enough after a kill.
            job.folder.write_record({"flags": job.flags})
        data = _checked_data(job)
        spec = job.spec.with_format(data.image_format or job.spec.image_format)
        job = replace(job, spec=suit_to_data(spec, data, job.left_to_data))
        with join_team(job.spec.replicas) as team:
            return _train_phases(job, data, team, began)


def _make_room(job: Job) -> Job:
    create_network(job.spec, 2, job.like)  # A mistake in it should leave the run where it is.
    start = starting_run(job.spec.init)
    starts_from_itself = start and start.path.resolve() == job.folder.path.resolve()
    aside = job.folder.set_aside()
    if not starts_from_itself:
        return job
    init = str(aside.path)
    return replace(job, spec=replace(job.spec, init=init), flags=job.flags | {"init": init})


def _checked_data(job: Job) -> datasets.Dataset:
    spec = job.spec
    if job.earlier:
        seen = inherited_by(job.earlier)
    else:
        start = starting_run(spec.init)
        seen = seen_by(start, job.source) if start else None
    data = load_data(spec, job.source, seen)
    if "validation" in job.asked and "validation" in data.origins:
        raise BareflowError(
            f"{spec.data} has a validation split of its own, so leave out --validation."
        )
    if job.earlier:
        changes = data_changes(job.earlier, job.earlier.read_record(), data)
        refuse_changes(job.earlier, "data", changes, "--restart")
    return data


def _train_phases(job: Job, data: datasets.Dataset, team: Team, began: float) -> Outcome:
    spec, folder = job.spec, job.folder

    def finish(monitor: Monitor, epochs: int, steps_done: int) -> Outcome:
        # The limits cover the whole command, so each phase gets what is left of them.
        spent = (time.monotonic() - began) / 60
        limits = replace(
            spec.part(engine.Limits),
            epochs=epochs,
            max_steps=spec.max_steps and spec.max_steps - steps_done,
            max_minutes=spec.max_minutes and max(spec.max_minutes - spent, 0),
        )
        loop = monitor.run(limits)
        if not loop.finished:
            return Outcome(folder.path, finished=False)
        if not loop.has_trained:
            flag = "--finetune_epochs" if steps_done else "--epochs"
            log.info("Nothing is left to train. Raise %s to go on, or add --restart.", flag)
        report = monitor.folder.path / "report.html" if monitor.folder else None
        return Outcome(folder.path, True, *monitor.conclude(), report=report)

    monitor = _first_phase(job, data, team)
    first = finish(monitor, spec.epochs, 0)
    if not (first.finished and spec.finetune):
        return first
    steps = monitor.trainer.state.progress.step
    if spec.max_steps and spec.max_steps <= steps:
        log.info("Stopped before fine-tuning by --max_steps. Raise or drop it to go on.")
        return Outcome(folder.path, finished=False)
    second = finish(_second_phase(job, data, team, steps), spec.finetune_epochs, steps)
    if not second.finished or prefers_finetuned(folder):
        score = second.score and replace(
            second.score, chose_epoch=second.score.split == "validation"
        )
        return replace(second, score=score, checkpoint=f"{second.checkpoint} of fine-tuning")
    log.info("Fine-tuning did not beat the frozen backbone on validation, which is kept.")
    return first


def _first_phase(job: Job, data: datasets.Dataset, team: Team) -> Monitor:
    spec, folder, earlier = job.spec, job.folder, job.earlier
    net = create_network(spec, len(data.classes), job.like)
    is_changed_branch = earlier is not folder and {"l2", "freeze"} & job.asked
    if spec.l2 and (not earlier or is_changed_branch):
        spec = suit_to_network(spec, net)
    announce_data(spec, data)
    announce_plan(spec, folder)
    notes: Record = {"flags": job.flags, **_shared_notes(job, data)}
    start = None
    if earlier and spec.cached_features:
        start = Start(read_backbone(earlier))
    elif not earlier and spec.init != "scratch":
        start = fetch_start(spec)
        if spec.init != "imagenet":
            notes["start_checksum"] = start_checksum(str(spec.init))
    if spec.cached_features:
        trainer, whole = head_trainer(spec, net, data, start, folder, team, notes)
    else:
        trainer = create_trainer(spec, net, data, folder, team, start, notes)
        whole = trainer.classifier
    if earlier and spec.iteration and not trainer.state.saved:
        log.info("Going on from epoch %d of %s in %s", spec.iteration, earlier.path, folder.path)
        begin_branch(trainer, earlier, spec.iteration, spec.part(engine.Limits))
    return Monitor(trainer, replace(data, augmentation=trainer.data.augmentation), whole)


def _second_phase(job: Job, data: datasets.Dataset, team: Team, head_steps: int) -> Monitor:
    first, folder = job.folder, job.folder.finetuning
    if team.is_chief and not has_finetuning(first):
        if folder.has_begun():
            folder.set_aside()  # It began from a head that has trained more since.
        first.write_record(first.read_record() | {"finetuned_from_step": head_steps})
    team.wait_for_all()
    if folder.has_begun():
        like = folder.read_record()
        spec = stored_spec(folder, like)
        spec = replace(
            spec, data=job.spec.data, model=job.spec.model, epochs=job.spec.finetune_epochs
        )
        net, start = create_network(spec, len(data.classes), like), None
    else:
        spec = finetuning(job.spec)
        by_name = "model" in job.flags or spec.model in models.ARCHITECTURES
        net = create_network(spec, len(data.classes), None if by_name else first.read_record())
        spec = _with_batch_norm_frozen(spec, net)
        start = Start(read_run(first, finetuned=False).weights)
    announce_plan(spec, folder)
    notes = _shared_notes(job, data)
    trainer = create_trainer(spec, net, data, folder, team, start, notes)
    return Monitor(trainer, replace(data, augmentation=trainer.data.augmentation))


def _shared_notes(job: Job, data: datasets.Dataset) -> Record:
    """For each phase. One that follows a run of an earlier format keeps that format's ways."""
    earlier = job.earlier.read_record() if job.earlier else {}
    ways = {name: earlier[name] for name in earlier.keys() & {"first_format"}}
    return {"appearance": appearance_of(data.train.inputs), **ways}


def _with_batch_norm_frozen(spec: RunSpec, net: L.Layer) -> RunSpec:
    """Batches of a few photos give poorer statistics than those that the backbone came with."""
    norms = {path: layer for path, layer in L.walk(net) if isinstance(layer, L.BatchNorm)}
    for layer in norms.values():
        L.freeze(layer)
    return replace(spec, freeze=tuple(norms))
