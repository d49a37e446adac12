"""bareflow-train --recipe=dogs_vs_cats_vgg16 [--data=kaggle/train]"""

from ..datasets.splitting import SplitRule
from ..preprocessing import ImageFormat
from .recipe import Recipe

RECIPE = Recipe(
    name="dogs_vs_cats_vgg16",
    summary="VGG-16 with batch norm, from scratch, on 10,000 pet photos",
    model="dogs_vs_cats_vgg16",
    data="cats_vs_dogs",
    classes=2,
    image_format=ImageFormat(224, 224, 3),
    split_rule=SplitRule(validation=0.1, test=0.5, limit=10_000, balanced=True),
    optimizer="sgd",
    optimizer_options={"nesterov": True},
    learning_rate=0.01,
    schedule="inverse_time",
    l2=0.0005,
    batch_size=20,
)
