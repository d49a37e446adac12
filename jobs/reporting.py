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

MISTAKES, SAMPLES = 12, 24


def write_run_report(
    folder: RunFolder,
    trainer: engine.Trainer,
    whole: engine.Classifier,
    data: datasets.Dataset,
    score: engine.Score | None,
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
    report = records.Report(
        title=folder.path.resolve().name,
        settings=_settings(trainer, data),
        classes=data.classes,
        history=() if is_solved else progress.history,
        solved=is_solved,
        chosen_epoch=progress.best_epoch,
        sample_labels=[data.classes[label] for label in data.train.labels[shown]],
        **audit,
        resume_epochs=np.interp(resumes, ends, range(len(ends))).tolist(),
        checkpoint=checkpoint,
        scores=plain_scores(score) if score else None,
        mistakes=_mistakes(whole, getattr(data, score.split, data.train), score) if score else (),
        samples=data.training_inputs(shown, seed=seed, epoch=0),
        filters=kernels[0].numpy() if kernels else None,
        skipped=[(item.path, item.reason) for item in data.skipped],
        layers=[row[:5] for row in summarize(whole.net)],
    )
    write_report(folder.path, report)


def plain_scores(score: engine.Score) -> records.Scores:
    return records.Scores(
        **{field.name: getattr(score, field.name) for field in fields(records.Scores)}
    )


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
        **record["environment"],
    }
    if spec and spec["solved"]:
        of_steps = {*record["settings"], "epochs"} - {"precision", "reference", "balance_classes"}
        values = {name: value for name, value in values.items() if name not in of_steps}
    return {name: str(value) for name, value in values.items() if value or name == "seed"}


def _mistakes(
    whole: engine.Classifier, split: datasets.Split, score: engine.Score
) -> list[records.Mistake]:
    split = split.without_leaks() if score.left_out else split
    wrong = np.flatnonzero(score.predicted != score.labels)
    worst = wrong[np.argsort(-score.confidence[wrong], kind="stable")[:MISTAKES]]
    if not len(worst):
        return []
    images = split.inputs[worst]
    heat = grad_cam(whole, images, score.predicted[worst])
    return [
        records.Mistake(
            images[place],
            split.paths[row] if split.paths else f"{split.name} image {row}",
            truth=score.classes[score.labels[row]],
            predicted=score.classes[score.predicted[row]],
            probability=float(score.confidence[row]),
            heat=None if heat is None else heat[place],
        )
        for place, row in enumerate(worst)
    ]
