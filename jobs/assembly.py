"""From a recipe's plain values to the objects that train: data, network, optimiser, trainer."""

from dataclasses import asdict, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from .. import datasets, engine, models
from .. import layers as L
from ..engine.optimizers import OPTIMIZERS
from ..engine.parallel.team import Team
from ..engine.schedules import SCHEDULES
from ..engine.store.run_folder import RunFolder
from ..engine.weights import Start
from ..errors import BareflowError
from ..recipes import Recipe
from .opening import read_run


def load_data(recipe: Recipe) -> datasets.Dataset:
    return datasets.load(
        str(recipe.data), image_format=recipe.image_format, rule=recipe.split_rule, seed=recipe.seed
    )


def create_network(recipe: Recipe, classes: int) -> L.Layer:
    net = models.create(recipe.model, classes, recipe.width)
    for pattern in recipe.freeze:
        if not [L.freeze(layer) for path, layer in L.walk(net) if fnmatchcase(path, pattern)]:
            parts = ", ".join(L.children(net))
            raise BareflowError(
                f"--freeze={pattern} matches no layer. The network's parts are {parts}; "
                "bareflow-summary lists every path."
            )
    return net


def fetch_start(recipe: Recipe) -> Start:
    """The weights that `recipe.init` names."""
    if recipe.init == "imagenet":
        return Start(models.imagenet_weights(recipe.model, head=False))
    path = Path(str(recipe.init)).expanduser()
    if path.is_dir():
        run = read_run(RunFolder(path))
        return Start(run.weights, run.record["classes"])
    if not path.exists():
        raise BareflowError(
            f"--init={recipe.init} does not exist. Give scratch, imagenet, a safetensors file or "
            "a run folder."
        )
    return Start(*models.read_weights(path, recipe.model))


def create_trainer(
    recipe: Recipe,
    net: L.Layer,
    data: datasets.Dataset,
    folder: RunFolder | None,
    team: Team,
    **overrides: Any,
) -> engine.Trainer:
    schedule = SCHEDULES[recipe.schedule](recipe.learning_rate, recipe.warmup_steps)
    optimizer = OPTIMIZERS[recipe.optimizer](schedule, **recipe.optimizer_options)
    shared = [field.name for field in fields(engine.Settings) if hasattr(recipe, field.name)]
    arguments: dict[str, Any] = {
        **{name: getattr(recipe, name) for name in shared},
        "normalization": engine.Normalization(recipe.mean, recipe.std),
        "init": None if recipe.init in (None, "scratch") else lambda: fetch_start(recipe),
        **overrides,
    }
    arguments["notes"] = {**_notes(recipe, folder), **arguments.get("notes", {})}
    return engine.Trainer(
        net, data, optimizer, run_dir=folder.path if folder else None, team=team, **arguments
    )


def _notes(recipe: Recipe, folder: RunFolder | None) -> dict[str, dict[str, Any]]:
    """What run.json says of where the run came from. Paths may change on resume; names may not."""
    file, _, function = recipe.model.rpartition(":")
    model = f"{Path(file).resolve()}:{function}" if file else recipe.model
    data = str(recipe.data)
    init = (
        recipe.init if recipe.init in ("scratch", "imagenet") else recipe.init and "given weights"
    )
    if folder and folder.has_begun():
        # A run's own checkpoint comes before --init, so a resuming command need not repeat it.
        first = folder.read_record()["settings"].get("init", "scratch")
        init = first if not init or (first, init) == ("given weights", "imagenet") else init
    return {
        "settings": {"model": function, "init": init or "scratch"},
        "origin": {
            "recipe": recipe.name,
            "model": model,
            "width": recipe.width,
            "data": data
            if data in datasets.KNOWN_NAMES
            else str(Path(data).expanduser().resolve()),
            "split_rule": recipe.split_rule and asdict(recipe.split_rule),
        },
    }
