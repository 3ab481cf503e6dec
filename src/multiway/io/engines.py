"""Counting in a lazy frame's own engine, so that no record leaves it."""

from typing import Any

import narwhals as nw

from multiway.errors import UnsupportedError
from multiway.io.options import Options
from multiway.tables.table import Table


def lazy_frame(frame: Any) -> Any:
    """The frame as a narwhals lazy frame, or None if it is not lazy."""
    wrapped = nw.from_native(frame, pass_through=True)
    return wrapped if isinstance(wrapped, nw.LazyFrame) else None


def tabulate_in_engine(frame: Any, options: Options) -> Table:
    raise UnsupportedError("collect the frame first")
