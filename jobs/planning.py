"""From what the user said, to a whole recipe. Whatever they did not say suits the data."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import datasets, models
from ..engine.store.run_folder import RunFolder
from ..errors import BareflowError
from ..recipes import RECIPES, Recipe, transfer
from .opening import image_format_in

SMALL_SIDE = 48
"""Images up to this size are learned from scratch; larger ones get a pretrained backbone."""
FAST_MODELS = "fast_cnn", "long_cnn"
SCRATCH_SIDES = 16, 64
BACKBONE_SIDES = 96, 224
LARGEST_SIDE = 4096
SAFE_RATES = {"adam": 1e-3, "adamw": 1e-3, "sgd": 0.01, "muon": 0.14}
# The fast plan sees about this many examples, however many different ones there are.
FAST_PLAN_EXAMPLES = 90_000


def plan(
    recipe: str | None = None,
    *,
    image_size: tuple[int, int] | None = None,
    max_images: int | None = None,
    validation: float | None = None,
    weight_decay: float | None = None,
    small_epochs: int | None = None,
    finetune: bool = False,
    **changes: Any,
) -> Recipe:
    """The named recipe, or one that suits the data. `changes` are fields of `Recipe`."""
    changes = {name: value for name, value in changes.items() if value is not None}
    base = _base(recipe, changes)
    if changes.get("optimizer", base.optimizer) != base.optimizer:
        rate = SAFE_RATES[changes["optimizer"]]
        base = replace(base, optimizer_options={}, learning_rate=rate)
    if "model" in changes and changes["model"] != base.model:
        has_weights = changes["model"] in models.PRETRAINED
        base = replace(base, init=base.init if has_weights else None)
    chosen = replace(base, **changes)
    if source := models.PRETRAINED.get(chosen.model):
        chosen = replace(chosen, mean=source.mean, std=source.std)
    if weight_decay is not None:
        if chosen.optimizer != "adamw":
            raise BareflowError("--weight_decay is for --optimizer=adamw. The others take --l2.")
        chosen = replace(chosen, optimizer_options={"weight_decay": weight_decay})
    if small_epochs:
        if chosen.cached_features:
            raise BareflowError("--small_epochs does not suit features that are computed once.")
        warps = chosen.augmentation or datasets.Augmentation()
        chosen = replace(chosen, augmentation=replace(warps, small_epochs=small_epochs))
    if max_images is not None:
        rule = replace(chosen.split_rule or datasets.SplitRule(), limit=max_images or None)
        chosen = replace(chosen, split_rule=rule)
    if validation is not None:
        rule = replace(chosen.split_rule or datasets.SplitRule(), validation=validation, first=0)
        chosen = replace(chosen, split_rule=rule)
    if finetune and not chosen.finetune_epochs:
        chosen = replace(chosen, finetune_epochs=transfer.FINETUNE_EPOCHS)
    if chosen.finetune_epochs and not chosen.cached_features:
        raise BareflowError(
            "--finetune follows a head on a frozen backbone: use --recipe=transfer."
        )
    return replace(chosen, image_format=_image_format(chosen, image_size))


def suit_to_data(recipe: Recipe, data: datasets.Dataset) -> Recipe:
    """Settle what depends on how many examples there are, and on what they show."""
    count = len(data.train)
    # Small sets get small batches, so that an epoch still has some steps.
    batch_size = recipe.batch_size or min(max(count // 16, 8), 250)
    epochs = recipe.epochs or min(math.ceil(FAST_PLAN_EXAMPLES / count), 40)
    augmentation = recipe.augmentation
    if augmentation and recipe.name in ("cifar10_fast", "transfer") and _shows_writing(data):
        augmentation = replace(augmentation, flip="none")
    return replace(recipe, batch_size=batch_size, epochs=epochs, augmentation=augmentation)


def default_run_dir(recipe: Recipe) -> Path:
    """runs/NAME-DATA, so that one command always finds its own run."""
    standard = RECIPES.get(recipe.name)
    own_model = re.sub(r"\W+", "_", Path(recipe.model).name.replace(".py:", "_"))
    name = recipe.name if standard and standard.model == recipe.model else own_model
    return Path("runs", f"{name}-{datasets.probe(str(recipe.data)).name}")


def _base(name: str | None, changes: dict[str, Any]) -> Recipe:
    init, model = changes.get("init"), changes.get("model")
    if not name and init and Path(init, "run.json").exists():
        record = RunFolder(init).read_record()
        origin = record.get("origin", {})
        if model in (None, origin.get("model")) and origin:
            base = RECIPES.get(origin["recipe"]) or Recipe(origin["recipe"], origin["model"])
            same = {key: origin[key] for key in ("model", "width", "data")}
            return replace(base, image_format=image_format_in(record), **same)
    if name:
        if name not in RECIPES:
            raise BareflowError(f"No recipe is called {name!r}. Choose from {', '.join(RECIPES)}.")
        return RECIPES[name]
    if not model and "data" not in changes:
        return replace(RECIPES["mnist_cnn"], data="digits", epochs=30)
    data = changes.get("data", "digits")
    if not model:
        own = datasets.probe(data).image_format
        is_large = max(own.height, own.width) > SMALL_SIDE
        pretrained = init == "imagenet" or (is_large and init != "scratch")
        model = "resnet50" if pretrained else "fast_cnn"
    if model in FAST_MODELS:
        return replace(RECIPES["cifar10_fast"], data=data, model=model, image_format=None)
    has_backbone = model in models.PRETRAINED and model != "fruits_inception"
    if has_backbone and init != "scratch" and "freeze" not in changes:
        return replace(RECIPES["transfer"], data=data, model=model)
    return Recipe(
        "custom", model, data=data, init="imagenet" if model in models.PRETRAINED else None
    )


def _image_format(recipe: Recipe, size: tuple[int, int] | None) -> datasets.ImageFormat:
    if size and max(size) > LARGEST_SIDE:
        raise BareflowError(f"--image_size can be at most {LARGEST_SIDE}, not {max(size)}.")
    source = models.PRETRAINED.get(recipe.model)
    if recipe.image_format:
        own = recipe.image_format
    else:
        own = (
            datasets.probe(recipe.data).image_format
            if recipe.data
            else datasets.ImageFormat(224, 224, 3)
        )
        sides = SCRATCH_SIDES if recipe.model in FAST_MODELS else None
        if source and recipe.init != "scratch":
            sides = BACKBONE_SIDES
        if sides:
            height, width = (min(max(side, sides[0]), sides[1]) for side in own.shape[:2])
            own = replace(own, height=height, width=width)
    own = replace(own, channels=3) if source else own
    return replace(own, height=size[0], width=size[1]) if size else own


def _shows_writing(data: datasets.Dataset) -> bool:
    """Mirrored digits and letters mean something else. Small grey sets are mostly of that kind."""
    characters = all(len(name) == 1 and name.isascii() for name in data.classes)
    return characters or data.train.inputs.shape[-1] == 1
