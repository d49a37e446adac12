"""The second phase of transfer learning: the whole network, from the first phase's head."""

from dataclasses import replace

import numpy as np

from .. import datasets, engine, models
from .. import layers as L
from ..engine.metrics import score_of
from ..engine.parallel.team import Team
from ..engine.solving.calibration import best_scale
from ..engine.store.migrations import Record
from ..engine.store.run_folder import RunFolder
from ..engine.weights import Start, Weights
from ..errors import BareflowError
from ..recipes import RunSpec
from ..recipes.transfer import finetuning
from .announcing import announce_data, announce_plan
from .assembly import create_trainer
from .monitoring import Monitor
from .networks import create_network, suited_to_head
from .opening import has_finetuning, read_run
from .resuming import stored_spec
from .settling import Job
from .solved_head import SolvingMonitor, head_weights, solver_for
from .trained_on import inherited_by, load_data

LEAST_GAIN = 1.0
"""In standard errors. The best of several epochs gains a little by luck alone."""


def second_phase(job: Job, data: datasets.Dataset, team: Team, head: Monitor) -> Monitor:
    first, folder = job.folder, job.folder.finetuning
    if team.is_chief and not has_finetuning(first):
        if folder.has_begun():
            folder.set_aside()  # It began from a head that has trained more since.
        step = head.trainer.state.progress.step
        first.write_record(first.read_record() | {"finetuned_from_step": step})
    team.wait_for_all()
    like: Record | None = folder.read_record() if folder.has_begun() else None
    spec = stored_spec(folder, like) if like else finetuning(job.spec)
    spec = replace(spec, data=job.spec.data, model=job.spec.model, epochs=job.spec.finetune_epochs)
    if job.spec.solved and data.validation is None:
        data = load_data(spec, job.source, inherited_by(first))
        if data.validation is None:
            raise BareflowError("There are too few images to hold any out for --finetune.")
        announce_data(spec, data)
    if like:
        net, start = create_network(spec, len(data.classes), like), None
    else:
        start = Start(_starting_weights(first, data, head))
        by_name = "model" in job.flags or spec.model in models.ARCHITECTURES
        net = create_network(spec, len(data.classes), None if by_name else first.read_record())
        net = suited_to_head(net, spec, start.weights)
        spec = _steadied(spec, net, job.spec.solved)
    announce_plan(spec, folder)
    trainer = create_trainer(spec, net, data, folder, team, start, job.notes_on(data))
    data = replace(data, augmentation=trainer.data.augmentation)
    if isinstance(head, SolvingMonitor):
        return ChallengingMonitor(trainer, data, head)
    return Monitor(trainer, data)


def _starting_weights(first: RunFolder, data: datasets.Dataset, head: Monitor) -> Weights:
    weights = dict(read_run(first, finetuned=False).weights)
    if not isinstance(head, SolvingMonitor):
        return weights
    # The run's own head has seen the images that now validate, so one is solved without them.
    train = head.frozen.features(data).train
    return weights | dict(head_weights(solver_for(head.frozen, train, len(data.classes)).solve()))


def _steadied(spec: RunSpec, net: L.Layer, is_solved: bool) -> RunSpec:
    """Batches of a few photos give poorer statistics than those that the backbone came with.

    A solved head turns on small differences between features, which dropped branches would swamp.
    """
    kinds = (L.BatchNorm, L.Dropout, L.StochasticDepth) if is_solved else (L.BatchNorm,)
    still = {path: layer for path, layer in L.walk(net) if isinstance(layer, kinds)}
    for layer in still.values():
        L.freeze(layer)
    return replace(spec, freeze=tuple(still))


class ChallengingMonitor(Monitor):
    """At its end, it calibrates the best epoch, and sets it against the solved head."""

    def __init__(
        self, trainer: engine.Trainer, data: datasets.Dataset, head: SolvingMonitor
    ) -> None:
        super().__init__(trainer, data)
        self.head = head

    def conclude(self) -> tuple[engine.Score | None, str]:
        trainer, validation = self.trainer, self.data.validation
        assert validation is not None
        trainer.team.wait_for_all()
        snapshot, size = trainer.use_best(), trainer.classifier.batch_size
        batches = (validation.inputs[at : at + size] for at in range(0, len(validation), size))
        logits = np.concatenate([trainer.classifier.eval_step(batch) for batch in batches])
        scale = best_scale(logits, validation.labels)
        for variable in L.variables(trainer.classifier.net["head"]).values():
            variable.assign(scale * variable, read_value=False)
        score = score_of("validation", self.data.classes, validation, scale * logits)
        score = replace(score, chose_epoch=True)
        if self.folder:
            verdict = {"logit_scale": scale, "beats_solved_head": _beats(score, self._to_beat())}
            self.folder.write_record(self.folder.read_record() | verdict)
        trainer.team.wait_for_all()
        test = trainer.evaluate(self.data.test) if self.data.test else None
        self.report(score, snapshot.description)
        return test or score, snapshot.description

    def _to_beat(self) -> np.ndarray:
        """Whether the solved head, held out, is right on each validation image."""
        head, validation = self.head, self.data.validation
        if head.features.validation is not None:
            score = head.trainer.evaluate(head.features.validation)
            return score.predicted == score.labels
        assert validation and validation.digests is not None and head.data.train.digests is not None
        right = head.solution.held_out.argmax(axis=1) == head.data.train.labels
        by_digest = dict(zip(head.data.train.digests.tolist(), right, strict=True))
        return np.array([by_digest[digest] for digest in validation.digests.tolist()])


def _beats(score: engine.Score, other_is_right: np.ndarray) -> bool:
    """A sign test on the images that only one of the two gets right."""
    is_right = score.predicted == score.labels
    won, lost = np.sum(is_right & ~other_is_right), np.sum(other_is_right & ~is_right)
    return bool(won - lost > LEAST_GAIN * np.sqrt(won + lost))
