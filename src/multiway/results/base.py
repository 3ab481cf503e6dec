"""What every result can do: print, show in a notebook, pickle and become JSON."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from multiway.text import Summarised, number


class Result(Summarised):
    """Base of all results. Declare subclasses with `@dataclass(frozen=True, repr=False)`."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON: by default the public fields."""
        fields = dataclasses.fields(cast(Any, self))
        return {f.name: plain(getattr(self, f.name)) for f in fields if not f.name.startswith("_")}


def plain(value: Any) -> Any:
    """`value` in JSON's types. NaN becomes None, and infinity the text "Infinity"."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, int) and value.bit_length() > 1023:  # the df of a very wide table
        return number(value, 16)
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value)
