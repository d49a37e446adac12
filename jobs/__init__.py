"""What the binaries do, as library calls: plan a run, train it, report on it, load it."""

from .monitoring import fit
from .opening import load, load_imagenet
from .planning import plan
from .predicting import Model, Prediction
from .training import train

__all__ = ["Model", "Prediction", "fit", "load", "load_imagenet", "plan", "train"]
