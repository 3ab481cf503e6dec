"""The errors that the library raises. Each message is one line and names the cause."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real


class MultiwayError(Exception):
    """Base of every error that the library raises on purpose."""


class InputError(MultiwayError, ValueError):
    """The data or an option cannot be used as given."""


class ModelError(InputError):
    """The model is malformed or does not suit the table."""


class LimitError(MultiwayError):
    """The job is past a stated limit."""


class UnsupportedError(MultiwayError):
    """The method has no valid form for this table or model."""


class ConvergenceError(MultiwayError):
    """A solver did not reach the optimum."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, suggesting the nearest one."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        return f"unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?"
    return f"unknown {kind} {name!r}; choose from {listing(map(repr, by_folded.values()))}"


def check_choice(kind: str, value: str, choices: Iterable[str]) -> None:
    """Refuse an option value that is not among `choices`."""
    choices = tuple(choices)
    if value not in choices:
        raise InputError(unknown_name(kind, value, choices))


def check_level(level: float) -> None:
    """Refuse a confidence level that is not a proportion."""
    _check_proportion("level", level, 0.95)


def check_alpha(alpha: float) -> None:
    """Refuse a significance level that is not a proportion."""
    _check_proportion("alpha", alpha, 0.05)


def _check_proportion(name: str, value: float, usual: float) -> None:
    if not (isinstance(value, Real) and 0 < value < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as {usual}, not {value!r}")


def check_positive(name: str, value: float) -> None:
    """Refuse an option that is not a positive, finite number."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a positive number, not {value!r}")


def check_whole(name: str, value: object, least: int = 1) -> None:
    """Refuse an option that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")


def check_mapping(name: str, value: object, example: str) -> None:
    """Refuse an option that is given but is not a mapping."""
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{name}= is a mapping such as {example}, not {type(value).__name__}")


def check_seed(seed: int) -> None:
    """Refuse what cannot seed a generator."""
    check_whole("seed", seed, 0)


def listing(items: Iterable[str], most: int = 12, separator: str = ", ") -> str:
    """Join items for a message, cutting a long list short."""
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest
