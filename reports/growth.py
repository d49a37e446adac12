"""Whether more photos would help: held-out accuracy against their number."""

from typing import NamedTuple

import numpy as np

from .canvas import BLUE, blank_figure, pixels
from .records import Growth

WORTH_IT = 0.01
"""The least gain from the last doubling that is worth another."""


class ClassGain(NamedTuple):
    number: int
    images: int
    recall: float
    gain: float


def accuracies(growth: Growth) -> np.ndarray:
    return growth.right.sum(axis=1) / growth.sizes.sum()


def class_gains(growth: Growth) -> list[ClassGain]:
    """The classes that the last doubling helped and that still have mistakes, by their gain."""
    before, now = growth.right[-2:] / np.maximum(growth.sizes, 1)
    gains = map(ClassGain, range(len(now)), growth.sizes.tolist(), now, now - before)
    helped = [each for each in gains if each.gain >= WORTH_IT and each.recall < 1]
    return sorted(helped, key=lambda each: -each.gain)


def draw_growth(growth: Growth) -> np.ndarray:
    with blank_figure(4.8, 3.6) as figure:
        axes = figure.add_axes((0.16, 0.15, 0.8, 0.75))
        axes.plot(growth.counts, accuracies(growth), color=BLUE, marker="o")
        axes.set_xscale("log")
        axes.set_xticks(growth.counts, [f"{count:,}" for count in growth.counts])
        axes.minorticks_off()
        axes.set_ylim(top=min(axes.get_ylim()[1], 1.003))
        axes.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:.4g}%")
        axes.set_title("Held-out accuracy", loc="left", y=1.01, fontweight="bold")
        axes.set_xlabel("Training images")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e4e7ec")
        return pixels(figure)
