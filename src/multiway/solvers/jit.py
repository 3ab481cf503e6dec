"""Compiled loops. Importing this module imports numba: keep it off the path of an ordinary fit."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from multiway.progress import say_once

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}


class _Notice(event.Listener):
    """Explains the pause. Numba calls it only when the cache has no machine code."""

    def on_start(self, event: Any) -> None:
        say_once("compiling for this computer; only the first use takes these few seconds")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def compiled(function: Function) -> Function:
    """Compile on first call, releasing the GIL and caching the machine code where possible."""
    try:
        return cast(Function, numba.njit(function, cache=True, **_OPTIONS))
    except RuntimeError:  # no writable folder for the cache
        return cast(Function, numba.njit(function, **_OPTIONS))


def inner(function: Function) -> Function:
    """For a function that only compiled ones call. With no entry from Python it compiles sooner."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True)(function))
