"""bareflow-train --recipe=mnist_cnn"""

from ..datasets.splitting import SplitRule
from ..preprocessing import ImageFormat
from .recipe import Recipe

RECIPE = Recipe(
    name="mnist_cnn",
    summary="two convolutions on MNIST; keeps every second epoch",
    model="mnist_cnn",
    data="mnist",
    image_format=ImageFormat(28, 28, 1),
    split_rule=SplitRule(first=5000),
    optimizer_options={"epsilon": 1e-8},
    batch_size=100,
    epochs=100,
    keep_every=2,
)
