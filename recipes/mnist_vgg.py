"""bareflow-train --recipe=mnist_vgg"""

from ..datasets.splitting import SplitRule
from ..preprocessing import ImageFormat
from .recipe import Recipe

RECIPE = Recipe(
    name="mnist_vgg",
    summary="VGG configuration C on MNIST",
    model="mnist_vgg",
    data="mnist",
    image_format=ImageFormat(28, 28, 1),
    split_rule=SplitRule(validation=0),
    std=(1.0,),
    # At 1e-3 most runs never leave chance.
    learning_rate=1e-4,
    batch_size=128,
)
