"""Accuracy and loss by epoch."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .canvas import BLUE, GREEN, GREY, ORANGE, blank_figure, pixels

# For each column of the history, its curve's label and colour.
_ACCURACY_CURVES = {
    "train_accuracy": ("train", BLUE),
    "val_accuracy": ("validation", ORANGE),
    "test_accuracy": ("test", GREEN),
}
_LOSS_CURVES = {
    "train_loss": ("train", BLUE),
    "val_loss": ("validation", ORANGE),
    "test_loss": ("test", GREEN),
    "l2_loss": ("L2 penalty", "#8a56b8"),
}
_MOST_EPOCHS_WITH_DOTS = 40


def draw_curves(
    history: Sequence[Mapping[str, float]],
    resume_epochs: Sequence[float],
    chosen_epoch: int | None = None,
) -> np.ndarray:
    """An RGB picture whose left half is accuracy and right half loss; each can stand alone."""
    with blank_figure(9.6, 3.6) as figure:
        accuracy = figure.add_axes((0.075, 0.14, 0.41, 0.76))
        loss = figure.add_axes((0.575, 0.14, 0.41, 0.76))
        _draw_panel(accuracy, "Accuracy", _ACCURACY_CURVES, history, resume_epochs, chosen_epoch)
        _draw_panel(loss, "Loss", _LOSS_CURVES, history, resume_epochs, chosen_epoch)
        bottom, top = accuracy.get_ylim()
        accuracy.set_ylim(max(bottom, -0.01), min(top, 1 + 0.02 * (1 - bottom)))
        accuracy.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:.5g}%")
        loss.set_ylim(0, 1.05 * loss.get_ylim()[1])
        return pixels(figure)


def _draw_panel(
    axes: Axes,
    title: str,
    curves: Mapping[str, tuple[str, str]],
    history: Sequence[Mapping[str, float]],
    resume_epochs: Sequence[float],
    chosen_epoch: int | None,
) -> None:
    marker = "o" if len(history) <= _MOST_EPOCHS_WITH_DOTS else ""
    for column, (label, colour) in curves.items():
        if points := [(row["epoch"], row[column]) for row in history if column in row]:
            axes.plot(*np.transpose(points), label=label, color=colour, marker=marker, markersize=4)
    if chosen_epoch:
        axes.axvline(
            chosen_epoch, label="chosen epoch", color=ORANGE, linestyle="dotted", zorder=1.8
        )
    if len(resume_epochs):
        axes.vlines(
            resume_epochs,
            ymin=0,
            ymax=1,
            transform=axes.get_xaxis_transform(),
            label="resumed",
            colors=GREY,
            linestyles="dashed",
            linewidths=1,
            zorder=1.8,
        )
    axes.set_xlim(0, 1.03 * max(1, history[-1]["epoch"], *resume_epochs))
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(nbins=6, steps=[1, 2, 5, 10]))
    # Positions are given because working them out measures every tick label once more.
    axes.set_title(title, loc="left", y=1.01, fontweight="bold")
    axes.set_xlabel("Epoch")
    axes.xaxis.set_label_coords(0.5, -0.11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e4e7ec")
    axes.legend(edgecolor="none")
