"""bareflow-train --recipe=dogs_vs_cats_vgg16 [--data=kaggle/train]"""

from .spec import Recipe, RunSpec

RECIPE = Recipe(
    "VGG-16 with batch norm, from scratch, on 10,000 pet photos",
    RunSpec(
        recipe="dogs_vs_cats_vgg16",
        model="dogs_vs_cats_vgg16",
        data="cats_vs_dogs",
        image_size=(224, 224),
        validation=0.1,
        test_share=0.5,
        max_images=10_000,
        equal_classes=True,
        optimizer="sgd",
        optimizer_options={"nesterov": True},
        learning_rate=0.01,
        schedule="inverse_time",
        l2=0.0005,
        batch_size=20,
        epochs=10,
    ),
    classes=2,
)
