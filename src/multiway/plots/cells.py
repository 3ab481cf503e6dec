"""What the displays know of each cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.plots.fonts import one_line
from multiway.plots.style import shortened
from multiway.text import number, probability

MAX_TILES = 10_000
"""Cells in one figure."""

MAX_SPLITS = 16
"""Variables in one mosaic."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Observed against expected counts. Each array has one axis per variable.

    Attributes:
        possible: False for a structural zero.
        residual_kind: the name of the residuals, as it is printed.
        p_values: adjusted for multiplicity; NaN where the shading does not need them.
    """

    levels: Mapping[str, Sequence[str]]
    observed: Floats
    expected: Floats
    residuals: Floats
    p_values: Floats
    possible: Mask
    residual_kind: str

    def arranged(self, levels: Mapping[str, Sequence[str]]) -> "Cells":
        """The same cells with the variables and levels in another order."""
        axes = [list(self.levels).index(name) for name in levels]
        codes = []
        for name, labels in levels.items():
            code_of = {label: code for code, label in enumerate(self.levels[name])}
            codes.append([code_of[label] for label in labels])
        arrays = {key: a.transpose(axes)[np.ix_(*codes)] for key, a in self._arrays().items()}
        return replace(self, levels=levels, **arrays)

    def stratum(self, codes: tuple[int, ...]) -> "Cells":
        """The cells at these levels of the first variables."""
        levels = dict(list(self.levels.items())[len(codes) :])
        return replace(self, levels=levels, **{k: a[codes] for k, a in self._arrays().items()})

    @cached_property
    def tips(self) -> list[str]:
        """What hovering over each cell shows."""
        names = (
            [f"{shortened(one_line(name), 80)}: {shortened(one_line(v), 200)}\n" for v in labels]
            for name, labels in self.levels.items()
        )
        rows = zip(product(*names), *self._lists().values(), strict=True)
        return ["".join(cell) + self._numbers(*values) for cell, *values in rows]

    def to_dict(self) -> dict[str, Any]:
        """The levels, and each array flat with the last variable changing fastest."""
        return {"levels": self.levels, "residual_kind": self.residual_kind, **self._lists()}

    def _numbers(
        self, observed: float, expected: float, residual: float, p: float, possible: bool
    ) -> str:
        if not possible:
            return "cannot occur"
        counts = f"count {number(observed)}, expected {number(expected)}"
        tested = f"\nadjusted p {probability(p)}" if p == p else ""
        return f"{counts}\n{self.residual_kind} residual {residual:+z.2f}{tested}"

    def _arrays(self) -> dict[str, Any]:
        names = ("observed", "expected", "residuals", "p_values", "possible")
        return {name: getattr(self, name) for name in names}

    def _lists(self) -> dict[str, list[Any]]:
        return {name: array.reshape(-1).tolist() for name, array in self._arrays().items()}
