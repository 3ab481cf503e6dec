"""Sizes past which any job is refused at once. A method's own limit stands beside its code."""

import math
from decimal import Decimal

from multiway.arrays import Shape
from multiway.errors import LimitError

MAX_CELLS = 2**25
"""Cells held as one array: five copies of it fit in 2 GB."""

MAX_LEVERAGE_CELLS = 2**24
"""Cells for leverage and adjusted residuals, which hold ten copies."""

MAX_CALIBRATED_CELLS = 2**22
"""Cells for a p-value other than chi-squared's and for cell p-values, which hold forty copies."""

MAX_DESIGN_BASED_CELLS = 2**20
"""The same for a weighted table, whose design effects hold over a hundred copies."""

MAX_AXES = 60
"""Variables held as one array: NumPy allows 64 axes."""

MAX_VARIABLES = 10_000
MAX_LEVELS = 10_000

MAX_PARAMETERS = 5_000
"""Parameters whose information matrix is formed."""

MAX_MODEL_TEXT = 200_000
MAX_MODEL_TERMS = 100_000
MAX_NESTING = 50


def fits_in_array(shape: Shape) -> bool:
    """Whether a table of this shape may be held cell by cell."""
    return len(shape) <= MAX_AXES and math.prod(shape) <= MAX_CELLS


def check_limit(what: str, size: int, limit: int, advice: str = "") -> None:
    """Refuse a `size` above `limit`; `what` is a plural such as "cells"."""
    if size > limit:
        shown = f"{size:,}" if size < 10**15 else f"{Decimal(size):.2e}"
        message = f"{shown} {what} are past the limit of {limit:,}"
        raise LimitError(f"{message}; {advice}" if advice else message)


def check_array(shape: Shape) -> None:
    """Refuse to hold a table of this shape cell by cell if it is too large."""
    advice = "choose fewer variables or merge levels"
    check_limit("cells", math.prod(shape), MAX_CELLS, advice)
    check_limit("variables in one array", len(shape), MAX_AXES, advice)
