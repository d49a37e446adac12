"""bareflow-train --recipe=mnist_cnn"""

from .spec import Recipe, RunSpec

RECIPE = Recipe(
    "two convolutions on MNIST; keeps every second epoch",
    RunSpec(
        recipe="mnist_cnn",
        model="mnist_cnn",
        data="mnist",
        image_size=(28, 28),
        channels=1,
        validate_on_first=5000,
        optimizer_options={"epsilon": 1e-8},
        batch_size=100,
        epochs=100,
        keep_every=2,
    ),
)
