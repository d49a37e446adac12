import dataclasses

import numpy as np
import pytest

from bareflow.reports.records import Mistake, Report, Scores


@pytest.fixture(scope="session")
def scores_of():
    def score(confusion):
        right = np.diag(confusion)
        precision = right / np.maximum(confusion.sum(axis=0), 1)
        recall = right / np.maximum(confusion.sum(axis=1), 1)
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
        accuracy = right.sum() / confusion.sum()
        return Scores(
            "validation",
            accuracy,
            recall.mean(),
            0.25,
            confusion,
            precision,
            recall,
            f1,
            (0.9 * accuracy, 1.0),
        )

    return score


@pytest.fixture(scope="session")
def make_report(scores_of):
    """A report with every section filled, in which each class is once taken for the next."""

    def make(classes=("cat", "dog"), **changes):
        random = np.random.default_rng(0)
        images = random.integers(0, 256, (4, 20, 30, 3), np.uint8)
        identity = np.eye(len(classes), dtype=int)
        history = [
            {
                "epoch": epoch,
                "step": 10 * epoch,
                "train_loss": 1 / epoch,
                "train_accuracy": 1 - 0.5 / epoch,
                "val_loss": 1.5 / epoch,
                "val_accuracy": 1 - 0.7 / epoch,
                "learning_rate": 0.001,
            }
            for epoch in (1, 2, 3)
        ]
        report = Report(
            title="runs/pets",
            settings={"optimizer": "adam"},
            classes=classes,
            history=history,
            resume_epochs=[1.5],
            checkpoint="the best by validation, epoch 3",
            scores=scores_of(9 * identity + np.roll(identity, 1, axis=1)),
            mistakes=[
                Mistake(images[0], "photos/1.jpg", *classes[:2], 0.875, random.random((3, 3))),
                Mistake(images[1, ..., :1], "test image 17", *classes[:2], 0.5, None),
            ],
            samples=images,
            filters=random.normal(size=(3, 3, 3, 8)),
            skipped=[("photos/empty.jpg", "the file is empty")],
            layers=[("conv", "Conv2D", (20, 30, 8), 216, 129600), ("out", "Dense", (2,), 18, 16)],
        )
        return dataclasses.replace(report, **changes)

    return make
