"""Telling when an input is plainly unlike the training images, in polarity or in range."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_SAMPLE = 1000
_FAR = 3  # An input is remarked on when it is this many times outside the training images' range.
_LEAST_CONTRAST = 32  # Below it, an image has no polarity to speak of.


def appearance_of(images: Any) -> dict[str, list[float]]:
    """For each measure, the bounds of 98% of a sample of these uint8 [N, H, W, C] images."""
    starts = np.linspace(0, len(images) - 1, min(len(images), _SAMPLE)).astype(int).tolist()
    measures = [_measures(images[start : start + 1][0]) for start in starts]
    appearance = {}
    for name in "peak", "contrast", "ground":
        if values := [measure[name] for measure in measures if name in measure]:
            appearance[name] = np.percentile(values, [1, 99]).round(3).tolist()
    return appearance


def unlike(appearance: Mapping[str, list[float]], image: np.ndarray) -> str | None:
    """Words to follow the image's name, if it is far from all that `appearance_of` saw."""
    if not appearance:
        return None
    own = _measures(image)
    dimmest, brightest = appearance["peak"]
    reach = f"has values up to {own['peak']:.0f}, and the training images"
    if own["peak"] * _FAR < dimmest:
        return f"{reach} reach {dimmest:.0f} or more"
    if own["peak"] > max(brightest, 1) * _FAR:
        return f"{reach} only up to {brightest:.0f}"
    if own["contrast"] < _LEAST_CONTRAST and own["contrast"] * _FAR < appearance["contrast"][0]:
        return "is nearly blank, and the training images are not"
    if "ground" in own and "ground" in appearance:
        darkest, lightest = appearance["ground"]
        if own["ground"] > lightest + 0.5:
            return "is dark on light, and the training images are light on dark"
        if own["ground"] < darkest - 0.5:
            return "is light on dark, and the training images are dark on light"
    return None


def _measures(image: np.ndarray) -> dict[str, float]:
    """`ground` is where the edge lies between the darkest value (0) and the lightest (1)."""
    low, peak = float(image.min()), float(image.max())
    measures = {"peak": peak, "contrast": peak - low}
    if peak - low >= _LEAST_CONTRAST:
        edge = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
        measures["ground"] = (float(np.median(edge)) - low) / (peak - low)
    return measures
