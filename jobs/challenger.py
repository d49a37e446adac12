"""After fine-tuning, the head is solved again. It is served only if it beats the frozen one."""

import logging
from dataclasses import replace

import numpy as np

from .. import datasets, engine
from ..engine.parallel.team import Team
from ..engine.store.snapshot import read_snapshot
from ..engine.weights import Start
from .head import Frozen
from .networks import create_network, with_pooled_depths
from .settling import Job
from .solved_head import SolvingMonitor

log = logging.getLogger(__name__)

LEAST_GAIN = 1.0
"""In standard errors."""


def third_phase(
    job: Job, frozen_head: SolvingMonitor, tuned_on: datasets.Split, team: Team
) -> SolvingMonitor:
    """On all the photos again. Those that tuned the backbone give no score."""
    spec, data, folder = job.spec, frozen_head.data, job.folder.finetuning.solved_again
    # The last epoch, whose rate has run down. Choosing one would use up the validation images.
    tuned = read_snapshot(job.folder.finetuning, "last")
    notes = job.notes_on(data) | {"after_step": tuned.progress.step}
    is_stale = folder.has_begun() and folder.read_record()["after_step"] != notes["after_step"]
    team.wait_for_all()
    if is_stale and team.is_chief:
        folder.set_aside()
    if team.is_chief and not folder.has_begun():
        folder.path.mkdir(exist_ok=True)
        folder.write_record(notes)
    team.wait_for_all()

    assert data.train.digests is not None and tuned_on.digests is not None
    train = replace(data.train, leaking=np.isin(data.train.digests, tuned_on.digests))
    data = replace(data, train=train)
    net = create_network(spec, len(data.classes), job.folder.read_record())
    backbone = Start({p: v for p, v in tuned.weights.items() if not p.startswith("head/")})
    frozen = Frozen.of(spec, with_pooled_depths(net, spec.model), backbone, data.classes)
    trainer = frozen.trainer(spec, frozen.features(data), folder, team, notes)
    return Challenger(trainer, data, frozen, frozen_head)


class Challenger(SolvingMonitor):
    def __init__(
        self, trainer: engine.Trainer, data: datasets.Dataset, frozen: Frozen, rival: SolvingMonitor
    ) -> None:
        super().__init__(trainer, data, frozen)
        self.rival = rival

    def conclude(self) -> tuple[engine.TaskScore | None, str]:
        ours, theirs = self.validation(), self.rival.validation()
        assert ours and theirs
        if self.features.validation is None:
            assert self.data.train.leaking is not None
            theirs = self.rival.held_out.without(self.data.train.leaking)
        log.info(
            "On %d held-out images, the loss is %.3f with fine-tuning and %.3f without.",
            *(ours.count, ours.loss, theirs.loss),
        )
        if self.folder:
            verdict = {"beats_frozen": is_clear_gain(theirs.losses - ours.losses)}
            self.folder.write_record(self.folder.read_record() | verdict)
        return super().conclude()

    def audited(self) -> dict:
        """A backbone that has learned the labels cannot tell which are wrong."""
        return self.rival.audit | {"audited_before_tuning": True}


def is_clear_gain(gains: np.ndarray) -> bool:
    """Losses tell more than counts of right answers do, of which few photos change only a few."""
    return len(gains) > 1 and bool(
        gains.mean() > LEAST_GAIN * gains.std(ddof=1) / len(gains) ** 0.5
    )
