"""Progress bars for long work. They are silent unless the caller asks for them."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_shown = ContextVar("progress_shown", default=False)
# One for each open block; no context variable, since worker threads speak too.
_said: list[set[str]] = []


@contextmanager
def progress_bars() -> Iterator[None]:
    """Within this block, work that takes over a second shows a bar on standard error."""
    token = _shown.set(True)
    _said.append(set())
    try:
        yield
    finally:
        _said.pop()
        _shown.reset(token)


def say_once(message: str) -> None:
    """Explain a pause on standard error, if bars are on and that is a terminal."""
    if _said and message not in _said[-1] and sys.stderr.isatty():
        _said[-1].add(message)
        print(f"multiway: {message}", file=sys.stderr, flush=True)


def tracked(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """`items`, behind a bar if bars are on."""
    if not _shown.get():
        return items
    from tqdm import tqdm

    bar: Iterable[Item] = tqdm(items, description, total, leave=False, delay=1)
    return bar
