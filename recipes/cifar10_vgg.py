"""bareflow-train --recipe=cifar10_vgg"""

from ..datasets.splitting import SplitRule
from ..preprocessing import ImageFormat
from .recipe import Recipe

RECIPE = Recipe(
    name="cifar10_vgg",
    summary="a small VGG on CIFAR-10",
    model="cifar10_vgg",
    data="cifar10",
    image_format=ImageFormat(32, 32, 3),
    split_rule=SplitRule(validation=0),
    test_curve=True,
    batch_size=128,
    epochs=30,
)
