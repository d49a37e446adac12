"""bareflow-train --recipe=cifar10_vgg"""

from .spec import Recipe, RunSpec

RECIPE = Recipe(
    "a small VGG on CIFAR-10",
    RunSpec(
        recipe="cifar10_vgg",
        model="cifar10_vgg",
        data="cifar10",
        image_size=(32, 32),
        validation=0,
        test_curve=True,
        batch_size=128,
        epochs=30,
    ),
)
