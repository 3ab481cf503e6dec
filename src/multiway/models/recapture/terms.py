"""The columns of a capture-recapture model, coded so that the never-caught cell is the corner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from multiway.arrays import Axes, Floats, Mask
from multiway.formula.model import maximal
from multiway.limits import MAX_CELLS, check_limit
from multiway.models.recapture.histories import Histories
from multiway.solvers.loglinear import hypergraph

HETEROGENEITY = ("darroch", "chao")


@dataclass(frozen=True)
class Terms:
    """A loglinear model of capture histories.

    Attributes:
        generators: sets of axes; a list that is in none shares one effect with the others.
        heterogeneity: one of `HETEROGENEITY`, or None.
        separate: whether each stratum has parameters of its own throughout.
        constrained: whether the heterogeneity terms may not be negative.
    """

    generators: tuple[Axes, ...]
    heterogeneity: str | None = None
    separate: bool = True
    constrained: bool = False

    def columns(self, histories: Histories) -> tuple[list[str], Floats, Mask]:
        """The names, the design matrix, and which columns are for heterogeneity."""
        strata, table = histories.strata, histories.table
        crossed = [tuple({*axes, *strata}) for axes in self.generators] if self.separate else []
        generators = maximal(map(tuple, map(sorted, [*self.generators, *crossed, strata])))
        shared, mixing = self._by_captures(histories)
        groups = [("", np.ones(table.size, dtype=bool))]
        if strata and self.separate:
            groups = [
                (f" | {histories.stratum_name(cell)}", histories.stratum == histories.stratum[cell])
                for cell in histories.unseen.tolist()
            ]
        size = hypergraph.count_parameters(table.shape, generators)
        size += (len(shared) + len(mixing)) * len(groups)
        check_limit("cells times parameters", size * table.size, MAX_CELLS, "use a smaller model")
        columns: list[tuple[str, Floats | Mask]] = [*_corner_columns(histories, generators)]
        for name, effect in (shared | mixing).items():
            values = effect(histories.captures.astype(float))
            columns += [(name + suffix, values * cells) for suffix, cells in groups]
        names, arrays = zip(*columns, strict=True)
        is_mixing = np.arange(len(names)) >= len(names) - len(mixing) * len(groups)
        return list(names), np.array(arrays, dtype=float).T, is_mixing

    def _by_captures(self, histories: Histories) -> tuple[dict[str, "Effect"], dict[str, "Effect"]]:
        shared: dict[str, Effect] = {} if self.generators else {"captures": lambda times: times}
        if self.heterogeneity == "darroch":
            return shared, {"pairs": lambda times: times * (times - 1) / 2}
        # Chao leaves no bend at one capture, so the unseen are the fewest that convexity allows.
        bends = range(2, len(histories.lists)) if self.heterogeneity else ()
        return shared, {f"captures past {bend}": partial(_past, bend) for bend in bends}


Effect = Callable[[Floats], Floats]


def _past(bend: int, times: Floats) -> Floats:
    return np.maximum(times - bend, 0)


def _corner_columns(histories: Histories, generators: list[Axes]) -> Iterator[tuple[str, Mask]]:
    table = histories.table
    factors = []
    for axis, (name, labels) in enumerate(table.levels.items()):
        if axis in histories.lists:
            factors.append([(name, histories.caught[histories.lists.index(axis)])])
        else:
            codes = np.flatnonzero(table.storage.margin((axis,)).dense())[1:].tolist()
            factors.append([(f"{name}[{labels[c]}]", histories.at_level(axis, c)) for c in codes])
    yield "constant", np.ones(table.size, dtype=bool)
    for term in hypergraph.terms(generators)[1:]:
        for parts in product(*(factors[axis] for axis in term)):
            names, cells = zip(*parts, strict=True)
            yield ":".join(names), np.logical_and.reduce(cells)
