"""Slow jobs in a process of their own, where they cannot hold up a click and can be stopped.

`multiprocessing` is not used, because it would run the user's script a second time.
"""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from multiway.errors import MultiwayError

Value = TypeVar("Value")

# A new process takes a second or two, so a job that nobody wants may run on for this long.
_PATIENCE_SECONDS = 3


class Worker:
    """Runs one job at a time, in the order asked."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = asyncio.Lock()
        self._starting = threading.Lock()
        self._closed = False

    async def run(
        self, abandoned: Callable[[], Awaitable[bool]], job: Callable[..., Value], *arguments: Any
    ) -> Value:
        """The result of `job(*arguments)`; it is stopped once `abandoned()` is true."""
        async with self._turn:
            if await abandoned():
                raise MultiwayError("the page no longer waits for this")
            call = asyncio.create_task(asyncio.to_thread(self._call, partial(job, *arguments)))
            while not (await asyncio.wait([call], timeout=_PATIENCE_SECONDS))[0]:
                if await abandoned() and self._process is not None:
                    self._process.kill()
            return call.result()

    def start(self) -> "subprocess.Popen[bytes]":
        """Have the process running."""
        with self._starting:
            if self._closed:
                raise MultiwayError("the explorer has stopped")
            if self._process is None or self._process.poll() is not None:
                self._discard()
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"import {__name__} as w; w.serve()"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    process_group=0,  # Ctrl+C is for the server, which then ends this
                )
            return self._process

    def close(self) -> None:
        """End the process for good."""
        with self._starting:
            self._closed = True
            self._discard()

    def _discard(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process:
                self._process.kill()
            self._process = None

    def _call(self, job: Callable[[], Value]) -> Value:
        message, process = pickle.dumps(job), self.start()
        assert process.stdin is not None and process.stdout is not None
        try:
            process.stdin.write(message)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            with self._starting:
                self._discard()
            raise MultiwayError(
                "the computation was cut off; it may need too much memory"
            ) from None
        if error is not None:
            raise error
        return result


def serve() -> None:
    """The process's own loop; it ends when the server's end of the pipe closes."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the answers
    if hasattr(os, "nice"):
        os.nice(5)
    import multiway.app.explorer.answers  # noqa: F401  (ready before the first job)

    with suppress(EOFError, BrokenPipeError), answers:
        while True:
            answers.write(_outcome(pickle.load(sys.stdin.buffer)))
            answers.flush()


def _outcome(job: Callable[[], Any]) -> bytes:
    try:
        return pickle.dumps((job(), None))
    except (MultiwayError, MemoryError) as error:
        return pickle.dumps((None, error))
    except Exception:
        return pickle.dumps((None, RuntimeError(traceback.format_exc())))
