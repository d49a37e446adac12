"""What run.json says of a run, and whether a new command asks for the same run."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ... import layers as L
from ...errors import BareflowError
from ...settings import Settings
from ..data import Data
from ..optimizers import Optimizer

log = logging.getLogger(__name__)

Record = dict[str, Any]

DECISIVE = ("settings", "preprocessing", "classes", "backbone", "data_fingerprint", "network")


def describe_run(net: L.Layer, data: Data, optimizer: Optimizer, settings: Settings) -> Record:
    """All that decides a run's result, as JSON values."""
    options = asdict(settings)
    del options["l2_on_output"]
    schedule, rule = asdict(optimizer.schedule), asdict(optimizer)
    del rule["learning_rate"]
    record = {
        "settings": {
            "optimizer": type(optimizer).__name__,
            **rule,
            "schedule": type(optimizer.schedule).__name__,
            "learning_rate": schedule.pop("rate"),
            **schedule,
            **{name: value for name, value in options.items() if name != "normalization"},
            "augmentation": data.augmentation and asdict(data.augmentation),
        },
        "preprocessing": {
            "input_shape": data.train.inputs.shape[1:],
            "image_format": data.image_format and asdict(data.image_format),
            "normalization": options["normalization"],
        },
        "classes": data.classes,
        "data_fingerprint": data.fingerprint,
        "network": L.describe(net),
    }
    return as_json(record)


def as_json(record: Record) -> Record:
    return json.loads(json.dumps(record, default=lambda number: number.item()))


def check_same_run(old: Record, new: Record, folder: Path) -> None:
    changes = [
        change for part in DECISIVE for change in _changes(part, old.get(part), new.get(part))
    ]
    if changes:
        raise BareflowError(
            f"{folder} holds a run with other settings: {'; '.join(changes[:3])}.\nRepeat its "
            f"settings to resume it, or start from its weights in a new --run_dir with "
            f"--init={folder}."
        )


def note_new_environment(old: Record, new: Record) -> None:
    if changes := list(_changes("", old["environment"], new["environment"])):
        log.warning("The last bits may differ from an unbroken run's: %s.", "; ".join(changes))


def _changes(name: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            inner = f"{name}/{key}" if name.startswith("network") else key
            yield from _changes(inner.replace("/parts", ""), old.get(key), new.get(key))
    elif old != new:
        label = "the data's fingerprint" if name == "data_fingerprint" else name
        yield f"{label} was {_brief(old)}, now {_brief(new)}"


def _brief(value: Any) -> str:
    text = str(value.get("kind", value) if isinstance(value, dict) else value)
    return text if len(text) <= 70 else text[:69] + "…"
