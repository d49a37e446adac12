"""Gathering what a run's report shows."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from .. import datasets, engine
from .. import layers as L
from ..engine.store.record import in_use
from ..engine.store.run_folder import RunFolder
from ..engine.tools.heat_maps import grad_cam
from ..engine.tools.sizes import summarize
from ..reports import records
from .announcing import label_text

MISTAKES, SAMPLES = 12, 24


def write_run_report(
    folder: RunFolder,
    trainer: engine.Trainer,
    whole: engine.Classifier,
    data: datasets.Dataset,
    score: engine.TaskScore | None,
    checkpoint: str,
    audit: Mapping[str, Any],
) -> None:
    from ..reports.page import write_report  # Its libraries are slow to import.

    seed, progress = trainer.settings.seed, trainer.state.progress
    is_solved = trainer.record.get("spec", {}).get("solved", False)
    starts = [event["step"] for event in folder.events() if event["event"] == "start"]
    resumes = sorted({step for step in starts if 0 < step < progress.step})
    ends = [0, *(row["step"] for row in progress.history)]
    ends.append(ends[-1] + trainer.batches.per_epoch)
    kernels = [v for v in L.variables(whole.net).values() if v.shape.rank == 4]
    shown = engine.epoch_order(len(data.train), seed, 0)[:SAMPLES]
    samples, shares = data.training_batch(shown, seed=seed, epoch=0)
    plain = score and plain_scores(score)
    report = records.Report(
        title=_title(folder.path.resolve()),
        settings=_settings(trainer, data),
        classes=data.classes,
        history=() if is_solved else progress.history,
        solved=is_solved,
        chosen_epoch=progress.best_epoch,
        sample_labels=_captions(data, shown, shares),
        **audit,
        resume_epochs=np.interp(resumes, ends, range(len(ends))).tolist(),
        checkpoint=checkpoint,
        scores=plain if isinstance(plain, records.Scores) else None,
        measures=plain if isinstance(plain, records.Measures) else None,
        mistakes=_mistakes(whole, getattr(data, score.split, data.train), score) if score else (),
        samples=samples,
        filters=kernels[0].numpy() if kernels else None,
        skipped=[(item.path, item.reason) for item in data.skipped],
        layers=[row[:5] for row in summarize(whole.net)],
    )
    write_report(folder.path, report)


def _title(path: Path) -> str:
    """A later phase is a run inside the first, and its own name would not say which."""
    is_phase = (path.parent / "run.json").exists() and path.parent != path
    return f"{_title(path.parent)}/{path.name}" if is_phase else path.name


def plain_scores(score: engine.TaskScore) -> records.Scores | records.Measures:
    if isinstance(score, engine.Score):
        return records.Scores(**{f.name: getattr(score, f.name) for f in fields(records.Scores)})
    interval, rows = None, []
    if isinstance(score, engine.TagScore):
        columns = ("average_precision", "thresholds", "precision", "recall", "f1", "support")
        lists = (np.asarray(getattr(score, name)).tolist() for name in columns)
        interval, rows = score.interval, list(map(records.TagRow, score.classes, *lists))
    values = score.values | {"loss": score.loss}
    return records.Measures(
        score.split, score.count, values, interval, rows, score.chose_epoch, score.left_out
    )


def _captions(data: datasets.Dataset, shown: np.ndarray, shares: np.ndarray | None) -> list[str]:
    names = [label_text(data.classes, label) for label in data.train.labels[shown]]
    if shares is None:
        return names
    return [
        own if own == other or share > 0.995 else f"{own} {share:.0%}, {other} {1 - share:.0%}"
        for own, other, share in zip(names, names[::-1], shares.tolist(), strict=True)
    ]


def _settings(trainer: engine.Trainer, data: datasets.Dataset) -> dict[str, str]:
    record = trainer.record
    spec, warps = record.get("spec"), record["augmentation"]
    values = {
        "data": data.name,
        "training images": f"{len(data.train):,}",
        "image size": "×".join(map(str, data.train.inputs.shape[1:])),
        "epochs": record["limits"]["epochs"],
        **(
            {"model": Path(spec["model"]).name, "init": Path(spec["init"] or "").name}
            if spec
            else {}
        ),
        **record["settings"],
        "augmentation": ", ".join(f"{name} {size}" for name, size in in_use(warps).items()),
        **({} if trainer.task.described() == engine.OneLabel().described() else record["task"]),
        **record["environment"],
    }
    if spec and spec["solved"]:
        of_steps = {*record["settings"], "epochs"} - {"precision", "reference", "balance_classes"}
        values = {name: value for name, value in values.items() if name not in of_steps}
    return {
        name: str(value)
        for name, value in values.items()
        if (value or name == "seed") and (name, value) != ("layer_decay", 1)
    }


def _mistakes(
    whole: engine.Classifier, split: datasets.Split, score: engine.TaskScore
) -> list[records.Mistake]:
    if isinstance(score, engine.Score):
        is_wrong, confidence = score.predicted != score.labels, score.confidence
    elif isinstance(score, engine.TagScore):
        errors = abs(score.probabilities - score.labels) * (score.predicted != score.labels)
        is_wrong, confidence = errors.any(axis=1), errors.max(axis=1)
    else:
        return []
    split = split.without_leaks() if score.left_out else split
    wrong = np.flatnonzero(is_wrong)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]]
    if not len(worst):
        return []
    images = split.inputs[worst]
    heat = grad_cam(whole, images, score.predicted[worst]) if score.labels.ndim == 1 else None
    return [
        records.Mistake(
            images[place],
            split.paths[row] if split.paths else f"{split.name} image {row}",
            truth=label_text(score.classes, score.labels[row]),
            predicted=label_text(score.classes, score.predicted[row]),
            probability=float(confidence[row]),
            heat=None if heat is None else heat[place],
        )
        for place, row in enumerate(worst)
    ]
