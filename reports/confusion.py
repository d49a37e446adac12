"""The confusion matrix: its cells, their colours, and its picture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from .canvas import BLUE, DPI, GREY, ORANGE, blank_figure, pixels
from .fonts import choose_fonts
from .records import Scores
from .text import shorten, visible

# Beyond this, names and counts are too small to read, and the axes show class numbers instead.
MOST_NAMED_CLASSES = 30
# Beyond this, neighbouring classes share a cell, so that none is thinner than two pixels.
_MOST_CELLS_ACROSS = 400
_RIGHT, _WRONG = to_rgb(BLUE), to_rgb(ORANGE)


class Cell(NamedTuple):
    truth: int
    predicted: int
    images: int
    share: float  # Of the true class's images.

    @property
    def colour(self) -> tuple[int, ...]:
        # The floor and the root keep one mistake among a thousand images visible.
        strength = 0.15 + 0.85 * self.share**0.5
        full = _RIGHT if self.truth == self.predicted else _WRONG
        return tuple(round(255 * (1 - strength * (1 - channel))) for channel in full)

    @property
    def ink(self) -> str:
        return "white" if self.share > 0.6 else "black"


def filled_cells(confusion: np.ndarray) -> list[Cell]:
    """The cells that are not zero: never more than there are images, however many classes."""
    truths, predictions = np.nonzero(confusion)
    counts = confusion[truths, predictions].astype(int)
    shares = counts / confusion.sum(axis=1)[truths]
    return list(map(Cell, truths.tolist(), predictions.tolist(), counts.tolist(), shares.tolist()))


def draw_confusion(scores: Scores, classes: Sequence[str]) -> np.ndarray:
    """An RGB picture with true classes down and predicted classes across."""
    cells = filled_cells(scores.confusion)
    named = len(classes) <= MOST_NAMED_CLASSES
    side = max(3.2, 0.34 * len(classes)) if named else 5.6
    # All lengths are in inches. The figure is sized last, once the labels have been measured.
    with blank_figure(1, 1) as figure:
        axes = figure.add_axes((0, 0, 1, 1))
        edges = -0.5, len(classes) - 0.5
        axes.imshow(
            _cell_colours(cells, len(classes)), extent=(*edges, *edges[::-1]), interpolation="none"
        )
        axes.spines[:].set_color("#c5cad3")
        if named:
            left, bottom = _write_names(axes, classes, side)
            _write_counts(axes, cells, size=12 if len(classes) <= 5 else 8)
        else:
            left, bottom = 0.5, 0.25
            for axis in axes.xaxis, axes.yaxis:
                axis.set_major_locator(MaxNLocator(nbins=8, steps=[1, 2, 5, 10]))
        left, bottom = left + 0.45, bottom + 0.45
        width, height = left + side + 0.3, bottom + side + 0.7
        figure.set_size_inches(width, height)
        axes.set_position((left / width, bottom / height, side / width, side / height))

        def write(x: float, y: float, text: str, **style: object) -> None:
            figure.text(x / width, y / height, text, fontdict={"va": "center", **style})

        noun = "class" if named else "class number"
        write(left + side / 2, 0.2, f"Predicted {noun}", ha="center")
        write(0.2, bottom + side / 2, f"True {noun}", ha="center", rotation=90)
        write(left, height - 0.22, "Confusion matrix", size=12, weight="bold")
        write(left, height - 0.48, f"{scores.split}: {scores.accuracy:.2%} accuracy", color=GREY)
        return pixels(figure)


def _cell_colours(cells: Sequence[Cell], class_count: int) -> np.ndarray:
    across = min(class_count, _MOST_CELLS_ACROSS)
    colours = np.full((across, across, 3), 255, np.uint8)
    # Where classes share a cell, the largest share is painted last and stays.
    for cell in sorted(cells, key=lambda cell: cell.share):
        row, column = cell.truth * across // class_count, cell.predicted * across // class_count
        colours[row, column] = cell.colour
    return colours


def _write_names(axes: Axes, classes: Sequence[str], side: float) -> tuple[float, float]:
    """Label rows and columns, and return the inches this takes to the left and below."""
    # Plain texts, because a tick is five artists and there may be sixty of them.
    axes.set(xticks=[], yticks=[])
    labels, families = _labels(classes)
    gap = 0.06 * len(classes) / side
    rows = [
        axes.text(-0.5 - gap, index, label, family=families, ha="right", va="center")
        for index, label in enumerate(labels)
    ]
    longest = max(row.get_window_extent().width for row in rows) / DPI
    level = longest < 0.9 * side / len(classes)
    style = {"ha": "center", "va": "top", "rotation": 0 if level else 90}
    for index, label in enumerate(labels):
        axes.text(index, len(classes) - 0.5 + gap, label, fontdict=style, family=families)
    return longest, 0.2 if level else longest


def _labels(classes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Each class's label, and the font families to draw them in. "#3" is as in the page's table."""
    shown = [shorten(visible(name), 24) for name in classes]
    fonts = choose_fonts("".join(shown))
    labels = []
    for index, (name, label) in enumerate(zip(classes, shown, strict=True)):
        if fonts.lacking.intersection(label):
            labels.append(f"#{index}")
        else:
            # Names that were cut or escaped may look alike; the number tells them apart.
            labels.append(label if label == name else f"{label} #{index}")
    return labels, fonts.families


def _write_counts(axes: Axes, cells: Sequence[Cell], size: float) -> None:
    for cell in cells:
        count = str(cell.images)
        style = {"ha": "center", "va": "center", "size": size * min(1, 4 / len(count))}
        axes.text(cell.predicted, cell.truth, count, fontdict=style, color=cell.ink)
