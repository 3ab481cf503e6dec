"""Progress bars for long work. They are silent unless the caller asks for them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_shown = ContextVar("progress_shown", default=False)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Within this block, work that takes over a second shows a bar on standard error."""
    token = _shown.set(True)
    try:
        yield
    finally:
        _shown.reset(token)


def tracked(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """`items`, behind a bar if bars are on."""
    if not _shown.get():
        return items
    from tqdm import tqdm

    bar: Iterable[Item] = tqdm(items, description, total, leave=False, delay=1)
    return bar
