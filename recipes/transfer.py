"""bareflow-train --data=my_photos [--finetune]"""

from dataclasses import replace

from .spec import Recipe, RunSpec

RECIPE = Recipe(
    "a head solved for on a frozen DINOv2; what photos get by default",
    RunSpec(
        recipe="transfer",
        model="dinov2_small",
        init="imagenet",
        freeze=("backbone",),
        cached_features=True,
        balance_classes=True,
        learning_rate=3e-3,
        label_smoothing=0.1,
        schedule="cosine",
        epochs=60,
    ),
    suits_to_data=("batch_size",),
)


def finetuning(head: RunSpec) -> RunSpec:
    """The run that follows `head`: the whole backbone moves, gently."""
    # A solved head holds nothing out, and steps need something to choose their epoch.
    validation = (head.validation or 0.2) if head.solved else head.validation
    return replace(
        head,
        validation=validation,
        label_smoothing=0 if head.solved else head.label_smoothing,
        cached_features=False,
        solved=False,
        finetune=False,
        freeze=(),
        # These blur, and a solved head reads the shallow features that blur changes.
        rotation=0 if head.solved else 10,
        zoom=0 if head.solved else 0.15,
        shift=0.08,
        optimizer="adam",
        optimizer_options={},
        weight_decay=None,
        learning_rate=2e-5,
        schedule="cosine",
        schedule_options={},
        warmup_steps=5,
        l2_on_output=False,
        batch_size=16,
        accumulate=min(head.accumulate, 16),
        epochs=head.finetune_epochs,
    )
