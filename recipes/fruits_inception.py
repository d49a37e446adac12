"""bareflow-train --recipe=fruits_inception --data=fruits-360"""

from ..datasets.augmentation import Augmentation
from ..preprocessing import ImageFormat
from .recipe import Recipe

RECIPE = Recipe(
    name="fruits_inception",
    summary="ImageNet's InceptionV3, every layer trained; needs --data",
    model="fruits_inception",
    init="imagenet",
    classes=21,
    image_format=ImageFormat(256, 256, 3),
    augmentation=Augmentation(rotation=45, shear=0.2, zoom=0.2, flip="random"),
    mean=(127.5,),
    std=(127.5,),
)
