"""Matplotlib figures that come out the same whatever the user's matplotlib settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

DPI = 150
BLUE, ORANGE, GREEN, GREY = "#1f63b0", "#d1490f", "#20855b", "#667080"


@contextmanager
def blank_figure(width: float, height: float) -> Iterator[Figure]:
    """A figure of that size in inches. Draw on it and call `pixels` inside the block."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        # Two dollar signs in a class name would otherwise make a formula of it.
        matplotlib.rcParams["text.parse_math"] = False
        yield Figure(figsize=(width, height), dpi=DPI)


def pixels(figure: Figure) -> np.ndarray:
    """The figure as uint8 RGB."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
