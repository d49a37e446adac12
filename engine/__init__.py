"""Training and scoring: the step, the loop, optimisers, schedules and checkpoints."""

from ..preprocessing import Normalization
from ..settings import Limits, Settings
from .classifier import Classifier
from .data import epoch_order
from .metrics import Score
from .optimizers import SGD, Adam, AdamW, Muon, Optimizer, Update
from .schedules import Constant, Cosine, InverseTime, Linear, ScaledLinear
from .step import cross_entropy
from .trainer import Trainer

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Classifier",
    "Constant",
    "Cosine",
    "InverseTime",
    "Limits",
    "Linear",
    "Muon",
    "Normalization",
    "Optimizer",
    "ScaledLinear",
    "Score",
    "Settings",
    "Trainer",
    "Update",
    "cross_entropy",
    "epoch_order",
]
