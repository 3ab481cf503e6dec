"""Models that go by a name."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

from multiway.errors import ModelError
from multiway.formula.model import quoted

_ORDERS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6}

# {a} and {b} are the variables of a two-way table; the other fields serve for any number.
_TEMPLATES = {
    "uniform": ". + {pairs}",
    "uniform-association": ". + {pairs}",
    "linear-by-linear": ". + {pairs}",
    "row-effects": ". + {a}:Lin({b})",
    "column-effects": ". + {b}:Lin({a})",
    "row-plus-column": ". + {a}:Lin({b}) + {b}:Lin({a})",
    "rc": ". + RC({a}, {b})",
    "quasi-independence": ". + Diag({all})",
    "quasi-uniform": ". + {pairs} + Diag({all})",
    "symmetry": "Symm({all})",
    "conditional-symmetry": "Symm({a}, {b}) + Upper({a}, {b})",
    "quasi-symmetry": ". + Symm({all})",
    "ordinal-quasi-symmetry": "Symm({all}) + {trends}",
}
_OTHER_SPELLINGS = {
    "main-effects": "mutual",
    "all-two-way": "two-way",
    "no-three-way": "two-way",
    "homogeneous-association": "two-way",
    "full": "saturated",
    "row-effect": "row-effects",
    "column-effect": "column-effects",
    "row-plus-column-effects": "row-plus-column",
}


def _filled(name: str, variables: Sequence[str]) -> str:
    template, names = _TEMPLATES[name], [quoted(variable) for variable in variables]
    if len(names) < 2 or (len(names) > 2 and "{a}" in template):
        raise ModelError(
            f"the {name} model is for two variables, and the table has {len(names)}; "
            "choose two, or write the model out"
        )
    pairs = combinations(names, 2) if "{pairs}" in template else ()
    return template.format(
        a=names[0],
        b=names[1],
        all=", ".join(names),
        pairs=" + ".join(f"Lin({a}):Lin({b})" for a, b in pairs),
        trends=" + ".join(f"Lin({variable})" for variable in names[1:]),
    )


NAMED: dict[str, Callable[[Sequence[str]], str]] = {
    "mutual": lambda variables: ".",
    "independence": lambda variables: ".",
    "mutual-independence": lambda variables: ".",
    **{f"{word}-way": lambda variables, k=k: f".^{k}" for word, k in _ORDERS.items()},
    "saturated": lambda variables: f".^{len(variables)}",
    **{name: partial(_filled, name) for name in _TEMPLATES},
}
"""For each name, the model text that it stands for, given the table's variables."""


def expand_name(text: str, variables: Sequence[str]) -> str | None:
    """The text that a model's name stands for; None if `text` is no such name."""
    name = re.sub(r"[\s_]+", "-", text.strip().lower())
    if order := re.fullmatch(r"(\d{1,4})-way", name):
        return f".^{order[1]}"
    name = _OTHER_SPELLINGS.get(name, name)
    return NAMED[name](variables) if name in NAMED else None
