"""bareflow-train --data=my_photos [--finetune]"""

from dataclasses import replace

from ..datasets.augmentation import Augmentation
from .recipe import Recipe

RECIPE = Recipe(
    name="transfer",
    summary="a new head on a frozen ImageNet backbone; what photos get by default",
    model="resnet50",
    init="imagenet",
    cached_features=True,
    balance_classes=True,
    learning_rate=3e-3,
    label_smoothing=0.1,
    schedule="cosine",
    batch_size=None,
    epochs=60,
)

FINETUNE_EPOCHS = 3


def finetuning(head: Recipe) -> Recipe:
    """The run that follows `head`: all convolutions move, gently."""
    return replace(
        head,
        cached_features=False,
        augmentation=Augmentation(rotation=10, zoom=0.15, shift=0.08, flip="random"),
        optimizer="adam",
        optimizer_options={},
        learning_rate=2e-5,
        schedule="cosine",
        warmup_steps=5,
        batch_size=16,
        epochs=head.finetune_epochs,
        finetune_epochs=0,
    )
