"""bareflow-train --recipe=fruits_inception --data=fruits-360"""

from ..preprocessing import Normalization
from .spec import Recipe, RunSpec

RECIPE = Recipe(
    "ImageNet's InceptionV3, every layer trained; needs --data",
    RunSpec(
        recipe="fruits_inception",
        model="fruits_inception",
        init="imagenet",
        image_size=(256, 256),
        rotation=45,
        shear=0.2,
        zoom=0.2,
        flip="random",
        normalization=Normalization((127.5,), (127.5,)),
        batch_size=32,
        epochs=10,
    ),
    classes=21,
)
