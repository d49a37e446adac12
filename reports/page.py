"""report.html, which needs no other file, and its two plots as files beside it."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from ..files import write_atomically
from . import pictures
from .confusion import MOST_NAMED_CLASSES, draw_confusion, filled_cells
from .curves import draw_curves
from .growth import WORTH_IT, accuracies, class_gains, draw_growth
from .records import Growth, Report, Scores
from .text import shorten, visible

# The longest that each list gets, so that the page stays small whatever the run.
_MOST = {
    "epochs": 200,
    "pairs": 12,
    "weakest": 12,
    "classes": 1000,
    "mistakes": 48,
    "samples": 48,
    "filters": 96,
    "skipped": 200,
}


def _finalize(value: object) -> object:
    # Markup is what the template itself produced, and its line breaks must stay.
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    finalize=_finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    percent=lambda fraction, digits=1: f"{fraction:.{digits}%}" if np.isfinite(fraction) else "–",
    thousands="{:,}".format,
    shorten=shorten,
    thumbnail=pictures.thumbnail,
    heat_overlay=pictures.heat_overlay,
    filter_tiles=pictures.filter_tiles,
    png_url=lambda rgb: pictures.data_url(pictures.png(rgb), "png"),
    jpeg_url=lambda rgb: pictures.data_url(pictures.jpeg(rgb), "jpeg"),
)


def write_report(folder: Path, report: Report) -> None:
    """Write report.html, curves.png once there is a history, and confusion.png if there are scores.

    A picture that this report does not have is removed, as it would describe an earlier one.
    """
    curves = (
        draw_curves(report.history, report.resume_epochs, report.chosen_epoch)
        if report.history
        else None
    )
    confusion = draw_confusion(report.scores, report.classes) if report.scores else None
    page = _TEMPLATES.get_template("report.html.jinja").render(
        report=report,
        most=_MOST,
        # The halves go side by side on a desktop and one above the other on a phone.
        panels=[] if curves is None else np.hsplit(curves, 2),
        confusion=confusion,
        **(_growth_parts(report.growth) if report.growth else {}),
        **(_score_tables(report.scores) if report.scores else {}),
    )
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in ("curves.png", curves), ("confusion.png", confusion):
        if picture is None:
            (folder / name).unlink(missing_ok=True)
        else:
            write_atomically(folder / name, pictures.png(picture))
    write_atomically(folder / "report.html", page)


def _growth_parts(growth: Growth) -> dict[str, Any]:
    before, now = accuracies(growth)[-2:]
    return {
        "growth": draw_growth(growth),
        "last_gain": now - before,
        "more_would_help": now - before >= WORTH_IT,
        "gains": class_gains(growth),
    }


def _score_tables(scores: Scores) -> dict[str, Any]:
    cells = filled_cells(scores.confusion)
    wrong = [cell for cell in cells if cell.truth != cell.predicted]
    support = scores.confusion.sum(axis=1).astype(int)
    return {
        "few_classes": len(support) <= MOST_NAMED_CLASSES,
        "cells": {(cell.truth, cell.predicted): cell for cell in cells},
        "pairs": sorted(wrong, key=lambda cell: (-cell.images, -cell.share)),
        "support": support.tolist(),
        # A class with no images in the split is untested rather than weak, so it goes last.
        "weakest_first": np.lexsort((scores.f1, support == 0)).tolist(),
    }
