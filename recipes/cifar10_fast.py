"""bareflow-train --recipe=cifar10_fast"""

from ..preprocessing import Normalization
from .spec import Recipe, RunSpec

RECIPE = Recipe(
    "whitening and Muon for small images; size it with --epochs and --width",
    RunSpec(
        recipe="cifar10_fast",
        model="fast_cnn",
        data="cifar10",
        image_size=(32, 32),
        shift=1 / 16,
        flip="alternating",
        normalization=Normalization((120.0,), (64.0,)),
        optimizer="muon",
        learning_rate=0.14,
        schedule="scaled_linear",
        label_smoothing=0.2,
    ),
    suits_to_data=("batch_size", "epochs", "flip"),
)
