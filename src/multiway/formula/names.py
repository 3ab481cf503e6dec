"""Models that go by a name."""

import re
from collections.abc import Callable, Sequence

_ORDERS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6}

NAMED: dict[str, Callable[[Sequence[str]], str]] = {
    "mutual": lambda variables: ".",
    "independence": lambda variables: ".",
    "mutual-independence": lambda variables: ".",
    **{f"{word}-way": lambda variables, k=k: f".^{k}" for word, k in _ORDERS.items()},  # type: ignore[misc]
    "saturated": lambda variables: f".^{len(variables)}",
}
"""For each name, the model text that it stands for, given the table's variables."""


def expand_name(text: str, variables: Sequence[str]) -> str | None:
    """The text that a model's name stands for; None if `text` is no such name."""
    name = re.sub(r"[\s_]+", "-", text.strip().lower())
    if order := re.fullmatch(r"(\d{1,4})-way", name):
        return f".^{order[1]}"
    return NAMED[name](variables) if name in NAMED else None
