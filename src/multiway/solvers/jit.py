"""Compiled loops. Importing this module imports numba: keep it off the path of an ordinary fit."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first call, releasing the GIL and caching the machine code where possible."""
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True))
    except RuntimeError:  # no writable folder for the cache
        return cast(Function, numba.njit(function, nogil=True))
