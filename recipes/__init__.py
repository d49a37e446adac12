"""Ready training set-ups: a model, its data and its optimiser."""

from . import (
    cifar10_fast,
    cifar10_vgg,
    dogs_vs_cats_vgg16,
    fruits_inception,
    mnist_cnn,
    mnist_vgg,
    transfer,
)
from .spec import Recipe, RunSpec

RECIPES = {
    module.RECIPE.spec.recipe: module.RECIPE
    for module in (
        mnist_cnn,
        cifar10_vgg,
        mnist_vgg,
        dogs_vs_cats_vgg16,
        fruits_inception,
        cifar10_fast,
        transfer,
    )
}

CUSTOM = Recipe("what a network gets that has no recipe", RunSpec(batch_size=32, epochs=10))

__all__ = ["CUSTOM", "RECIPES", "Recipe", "RunSpec"]
