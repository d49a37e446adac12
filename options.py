"""An option is one dataclass field, from which its flag, its checks and its storage follow."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Self, TypeVar, get_args, get_origin, get_type_hints

from .errors import BareflowError

Value = TypeVar("Value")
Part = TypeVar("Part", bound="Options")


class Lasts(Enum):
    RUN = "It decides the result, so a run cannot change it."
    UNTIL_CHANGED = "The run remembers it, and a later command may change it."
    COMMAND = "It is about one command, and is not remembered."


@dataclass(frozen=True)
class Option:
    help: str
    lasts: Lasts = Lasts.RUN
    flag: bool = True
    """False for what only recipes and Python set."""
    lowest: float = -math.inf
    highest: float = math.inf
    above: float = -math.inf
    below: float = math.inf
    choices: tuple[str, ...] = ()
    before: Any = ...
    """What runs from before this option did, where that is not its default."""
    kind: Any = None

    def read(self, name: str, value: Any) -> Any:
        """The checked value, from a flag's text, from JSON or from Python."""
        kinds = get_args(self.kind) if isinstance(self.kind, UnionType) else (self.kind,)
        if value is None and NoneType in kinds:
            return None
        try:
            result = _convert(kinds[0], value)
        except (TypeError, ValueError, OverflowError):
            wanted = _WORDS.get(kinds[0], "of another type")
            raise BareflowError(f"{name} must be {wanted}, not {value!r}.") from None
        if self.choices and result not in self.choices:
            raise BareflowError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}.")
        for number in result if isinstance(result, tuple) else (result,):
            if isinstance(number, int | float) and not self._admits(number):
                raise BareflowError(f"{name} must be {self._bounds()}, not {number}.")
        return result

    def _admits(self, number: float) -> bool:
        return self.lowest <= number <= self.highest and self.above < number < self.below

    def _bounds(self) -> str:
        bounds = {"at least": self.lowest, "above": self.above}
        bounds |= {"at most": self.highest, "below": self.below}
        return " and ".join(f"{word} {n}" for word, n in bounds.items() if math.isfinite(n))


def option(default: Value, help: str, **details: Any) -> Value:
    """A field of an `Options` class. `details` are those of `Option`."""
    metadata = {"option": Option(help, **details)}
    if isinstance(default, dict):
        return field(default_factory=lambda: default, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for name, about in options_of(type(self)).items():
            object.__setattr__(self, name, about.read(name, getattr(self, name)))

    def part(self, kind: type[Part]) -> Part:
        """Those of these options that the base class `kind` declares."""
        return kind(**{name: getattr(self, name) for name in options_of(kind)})

    def stored(self) -> dict[str, Any]:
        """What a run remembers of them."""
        known = options_of(type(self))
        return {n: v for n, v in asdict(self).items() if known[n].lasts is not Lasts.COMMAND}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """As a run stored them, perhaps before some of them existed."""
        known = options_of(cls)
        if unknown := stored.keys() - known.keys():
            raise BareflowError(
                f"The run has the setting {min(unknown)}, from a newer bareflow. Upgrade this one."
            )
        earlier = {name: o.before for name, o in known.items() if o.before is not ...}
        return cls(**earlier | dict(stored))


def options_of(kind: Any) -> dict[str, Option]:
    """Of an `Options` class, by name."""
    return _declared(kind)


@cache
def _declared(kind: Any) -> dict[str, Option]:
    hints = get_type_hints(kind)
    return {f.name: replace(f.metadata["option"], kind=hints[f.name]) for f in fields(kind)}


Size = tuple[int, int]
Names = tuple[str, ...]
_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "text",
    Size: "a number of pixels, such as 224, or HEIGHTxWIDTH",
    Names: "a list of names",
}


def _convert(kind: Any, value: Any) -> Any:
    if kind == Size:
        sides = re.split("[xX×]", value) if isinstance(value, str) else value
        sides = list(sides) if hasattr(sides, "__iter__") else [sides]
        height, width = sides * 2 if len(sides) == 1 else sides
        return _convert(int, height), _convert(int, width)
    if kind == Names:
        names = value.split(",") if isinstance(value, str) else value
        return tuple(name.strip() for name in map(os.fspath, names) if name.strip())
    if kind is str:
        return os.fspath(value)
    if is_dataclass(kind) and isinstance(kind, type):
        return value if isinstance(value, kind) else kind(**value)
    converted = (get_origin(kind) or kind)(value)
    is_text = isinstance(value, str)
    if (kind is bool and is_text) or (kind in (int, bool) and not is_text and converted != value):
        raise ValueError
    return converted
