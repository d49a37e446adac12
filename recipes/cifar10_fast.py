"""bareflow-train --recipe=cifar10_fast"""

from ..datasets.augmentation import Augmentation
from ..preprocessing import ImageFormat
from .recipe import Recipe

RECIPE = Recipe(
    name="cifar10_fast",
    summary="whitening and Muon for small images; size it with --epochs and --width",
    model="fast_cnn",
    data="cifar10",
    image_format=ImageFormat(32, 32, 3),
    augmentation=Augmentation(shift=1 / 16, flip="alternating"),
    mean=(120.0,),
    std=(64.0,),
    optimizer="muon",
    learning_rate=0.14,
    schedule="scaled_linear",
    label_smoothing=0.2,
    batch_size=None,
    epochs=None,
)
