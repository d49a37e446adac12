"""A layer's arguments as Python's own values, which JSON can store and every op accepts."""

from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """`value` with NumPy's scalars replaced, in a tuple or list too. Other values are untouched."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    if type(value) in (tuple, list) and any(isinstance(item, np.generic) for item in value):
        return type(value)(map(plain, value))
    return value
