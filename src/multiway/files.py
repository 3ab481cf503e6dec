"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from multiway.errors import InputError


def as_path(path: str | os.PathLike[str]) -> Path:
    """A file's name, with `~` for the home folder as in `read`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the name of a file, not {type(path).__name__}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (the method raises for an unknown user)


@contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    target = as_path(path).resolve()
    scratch = target.with_name(f".{target.stem}.{os.urandom(4).hex()}{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {os.fspath(path)}: it is not an ordinary file")
        try:
            yield scratch
            if target.exists():  # a private file stays private
                scratch.chmod(target.stat().st_mode)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from error
