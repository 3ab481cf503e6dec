"""Keeping linear algebra on one thread where more would be slower."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For loops of modest products and factorisations.

    NumPy and SciPy each bring a BLAS, whose idle threads spin against the other's. The setting is
    the whole process's, so the last block to end restores it.
    """
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()
