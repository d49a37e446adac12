"""bareflow-train --recipe=mnist_vgg"""

from ..preprocessing import Normalization
from .spec import Recipe, RunSpec

RECIPE = Recipe(
    "VGG configuration C on MNIST",
    RunSpec(
        recipe="mnist_vgg",
        model="mnist_vgg",
        data="mnist",
        image_size=(28, 28),
        channels=1,
        validation=0,
        normalization=Normalization(std=(1.0,)),
        # At 1e-3 most runs never leave chance.
        learning_rate=1e-4,
        batch_size=128,
        epochs=10,
    ),
)
