"""Compiled loops. Importing this module imports numba: keep it off the path of an ordinary fit."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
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


class _QuickCache(FunctionCache):
    """Loads machine code without first importing all that compiling needs, which takes 0.2 s."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba holds its compiler's lock here, so no other thread sees the stand-in.
        context.refresh = partial(rtsys.initialize, context)
        try:
            return super().load_overload(signature, context)
        finally:
            del context.refresh


def compiled(function: Function) -> Function:
    """Compile on first call, releasing the GIL and caching the machine code where possible."""
    dispatcher = numba.njit(function, **_OPTIONS)
    with suppress(RuntimeError):  # no writable folder for the cache
        dispatcher._cache = _QuickCache(function)
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """For a function that only compiled ones call. With no entry from Python it compiles sooner."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True)(function))
