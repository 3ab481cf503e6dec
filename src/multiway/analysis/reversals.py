"""Simpson's reversals: associations that a third variable turns round."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import ndtri

from multiway.arrays import Floats
from multiway.errors import check_alpha, check_whole
from multiway.formula.graphs import named
from multiway.inference.sampling import design_effect
from multiway.limits import check_limit
from multiway.results.base import Result
from multiway.solvers.margins import ratio
from multiway.tables.table import Table, check_table
from multiway.text import Grid, Summary, number

MAX_REVERSAL_VARIABLES = 40
"""Variables whose every three-way margin is searched for reversals."""

_MOST_LEVELS = 50  # a variable with more is passed over: its strata could not be read
_LEAST_VARIANCE = 2  # of a stratum's count, for its normal tail to be believed


@dataclass(frozen=True, repr=False)
class Reversal(Result):
    """An association that points one way overall and the other way within strata.

    Each of the two variables is one level against the rest.

    Attributes:
        odds_ratio: with the strata summed out.
        adjusted_odds_ratio: Mantel and Haenszel's, within the strata.
        shares: the share with `outcome` in `group` and outside it: overall, then by stratum.
        mix: how the group and the others are spread over the strata.
    """

    x: str
    y: str
    given: str
    group: str
    others: str
    outcome: str
    strata: tuple[str, ...]
    odds_ratio: float
    adjusted_odds_ratio: float
    shares: tuple[tuple[float, float], ...]
    mix: tuple[tuple[float, float], ...]
    explanation: str

    def grid(self) -> Grid:
        """The shares with the outcome, and the mix of strata."""
        groups = [self.group, self.others]
        header = [["", self.outcome, "", "in the stratum", ""], [self.given, *groups, *groups]]
        pairs = zip(("all", *self.strata), self.shares, ((1.0, 1.0), *self.mix), strict=True)
        return Grid(header, [[name, *map(_percent, (*a, *b))] for name, a, b in pairs])

    def summary(self) -> Summary:
        title = f"Simpson reversal of {self.x} and {self.y} by {self.given}"
        return Summary(title, [self.explanation, self.grid()])

    def __str__(self) -> str:
        return self.explanation


@dataclass(frozen=True, repr=False)
class Reversals(Result):
    """A list of reversals, printed together."""

    reversals: list[Reversal]

    def summary(self) -> Summary:
        parts = [part for reversal in self.reversals for part in reversal.summary().parts]
        return Summary("Simpson reversals", parts or ["None is clear enough to report."])


def simpson_reversals(table: Table, *, alpha: float = 0.05, most: int | None = 3) -> list[Reversal]:
    """The pairs of variables whose association a third reverses, the clearest first.

    The overall association must be significant. The adjusted one must point the other way, as
    must most strata, by number and by records. That other way must be significant too, over all
    strata or in one, at a level `alpha` that is shared among all the comparisons.

    Args:
        most: how many to give; None for all.
    """
    check_table(table)
    check_alpha(alpha)
    if most is not None:
        check_whole("most", most)
    axes = [axis for axis, size in enumerate(table.shape) if 1 < size <= _MOST_LEVELS]
    check_limit("variables", len(axes), MAX_REVERSAL_VARIABLES, "take a margin of the table")
    triples = list(combinations(axes, 3))
    if not triples:
        return []
    splits = [1 if size == 2 else size for size in table.shape]
    tries = sum(
        splits[a] * splits[b] + splits[a] * splits[c] + splits[b] * splits[c] for a, b, c in triples
    )
    found = []
    effect = design_effect(table)
    for triple, counts in zip(triples, table.storage.margins(triples), strict=True):
        if table.weighted and counts.any():
            records = table.margin([table.variables[axis] for axis in triple]).n
            counts = counts * (records / counts.sum() / effect)
        for order in ((0, 1, 2), (0, 2, 1), (1, 2, 0)):
            names = [table.variables[triple[i]] for i in order]
            found += _clearest(table, names, counts.transpose(order), alpha / tries)
    return [reversal for _, reversal in sorted(found, key=lambda pair: -pair[0])][:most]


def _clearest(
    table: Table, names: list[str], counts: Floats, alpha: float
) -> list[tuple[float, Reversal]]:
    """Of all the ways to set one row and one column against the rest, the best reversal if any."""
    rows, columns = counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True)
    totals = counts.sum(axis=(0, 1))
    overall = _score(*_excess(*(a.sum(axis=-1) for a in (counts, rows, columns, totals))))
    excess, variance = _excess(counts, rows, columns, totals)
    against = -np.sign(overall)
    pooled = against * _score(excess.sum(axis=2), variance.sum(axis=2))
    single = (against[..., None] * _score(excess, variance)).max(axis=2)
    clear = (pooled > -ndtri(alpha / 4)) | (single > -ndtri(alpha / 4 / counts.shape[2]))
    clear &= (np.abs(overall) > -ndtri(alpha / 2)) & (against * excess.sum(axis=2) > 0)
    for size in (1, totals):
        votes = size * (variance > 0) * np.where(against[..., None] * excess > 0, 1, -1)
        clear &= votes.sum(axis=2) > 0
    if not clear.any():
        return []
    # A two-level variable is told by its first level, which rounding must not decide.
    strength = np.where(clear, np.minimum(np.abs(overall), np.maximum(pooled, single)), 0).round(6)
    i, j = np.unravel_index(strength.argmax(), strength.shape)
    both, row, column = counts[i, j], rows[i, 0], columns[0, j]
    cells = np.array([[both, row - both], [column - both, totals - row - column + both]])
    labels = [table.levels[name] for name in names]
    sides = [(names[0], labels[0], int(i)), (names[1], labels[1], int(j))]
    if _is_outcome(labels[0]) and not _is_outcome(labels[1]):
        sides, cells = sides[::-1], cells.transpose(1, 0, 2)
    return [(float(strength[i, j]), _explained(sides, names[2], labels[2], np.maximum(cells, 0)))]


def _excess(counts: Floats, rows: Floats, columns: Floats, totals: Any) -> tuple[Floats, Floats]:
    """Counts less their expectation under independence, and its hypergeometric variance."""
    expected = ratio(rows * columns, totals)
    spread = ratio((totals - rows) * (totals - columns), totals * np.maximum(totals - 1, 0))
    return counts - expected, np.maximum(expected * spread, 0)


def _score(excess: Floats, variance: Floats) -> Floats:
    corrected = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0)
    return ratio(corrected, np.sqrt(variance) * (variance >= _LEAST_VARIANCE))


def _is_outcome(labels: tuple[str, ...]) -> bool:
    """Only the wording hangs on this guess: an odds ratio is the same either way round."""
    words = {"yes", "true", "admitted", "success", "survived", "died", "dead", "recovered"}
    return any(label.casefold() in words for label in labels)


def _explained(
    sides: list[tuple[str, tuple[str, ...], int]],
    given: str,
    strata: tuple[str, ...],
    cells: Floats,
) -> Reversal:
    """`cells` is group or not, by outcome or not, by stratum."""
    (x, groups, i), (y, outcomes, j) = sides
    if len(outcomes) == 2 and _is_outcome(outcomes[1:]) and not _is_outcome(outcomes[:1]):
        j, cells = 1 - j, cells[:, ::-1]
    group, outcome = f"{x}={groups[i]}", f"{y}={outcomes[j]}"
    others = f"{x}={groups[1 - i]}" if len(groups) == 2 else f"other levels of {x}"
    sizes, totals, summed = cells.sum(axis=1), cells.sum(axis=(0, 1)), cells.sum(axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.column_stack([summed[:, 0] / summed.sum(axis=1), cells[:, 0] / sizes])
        crude = summed[0, 0] * summed[1, 1] / (summed[0, 1] * summed[1, 0])
        products = ratio(cells[0] * cells[1, ::-1], totals).sum(axis=1)
        adjusted = products[0] / products[1]
    mix = sizes / sizes.sum(axis=1, keepdims=True)
    ahead = 0 if crude > 1 else 1
    gaps = shares[ahead, 1:] - shares[1 - ahead, 1:]
    common = ratio(cells[:, 0].sum(axis=0), totals)
    richest = np.argsort(-common, kind="stable")
    top = richest[: 1 + np.cumsum((mix[ahead] - mix[1 - ahead])[richest]).argmax()]
    first, second = (group, others) if ahead == 0 else (others, group)
    explanation = (
        f"Overall, {outcome} is more common for {first} ({_percent(shares[ahead, 0])}) than for "
        f"{second} ({_percent(shares[1 - ahead, 0])}), but it is less common in "
        f"{np.count_nonzero(gaps < 0)} of {np.count_nonzero(~np.isnan(gaps))} levels of {given}: "
        f"the odds ratio for {group} goes from {number(crude, 3)} overall to "
        f"{number(adjusted, 3)} within {given}. The reason is that {outcome} is most common where "
        f"{given} is {named([strata[k] for k in sorted(top)], 'or')}, which is so for "
        f"{_percent(mix[ahead, top].sum())} of {first} and {_percent(mix[1 - ahead, top].sum())} "
        f"of {second}."
    )
    by_group, spread = (tuple(map(tuple, part.T.tolist())) for part in (shares, mix))
    numbers = float(crude), float(adjusted), by_group, spread
    return Reversal(x, y, given, group, others, outcome, strata, *numbers, explanation)


def _percent(share: float) -> str:
    return "–" if math.isnan(share) else f"{100 * share:.0f}%"
