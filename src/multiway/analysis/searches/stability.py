"""How often a search finds each edge in bootstrap samples."""

from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.analysis.edges import Pair, pairs_of
from multiway.analysis.searches.search import search
from multiway.arrays import Floats
from multiway.errors import UnsupportedError, check_whole
from multiway.inference.sampling import design_effect
from multiway.limits import check_limit, fits_in_array
from multiway.models.graphical.product import usable
from multiway.results.base import Result
from multiway.results.search import Search
from multiway.solvers.parallel import DEFAULT_SEED, replicate
from multiway.tables.storage import Listed
from multiway.tables.table import Table, check_table
from multiway.text import Grid, Summary, plural, without_middle

if TYPE_CHECKING:
    import pandas as pd

MAX_RESAMPLES = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class EdgeStability(Result):
    """How often a search of resampled records finds each edge.

    Attributes:
        search: the search of the table itself.
        shares: for each edge that any search found, the share of resamples with it.
        selected: the edges of the best model.
    """

    search: Search
    shares: Mapping[Pair, float]
    selected: frozenset[Pair]
    samples: int
    seed: int

    def to_frame(self) -> "pd.DataFrame":
        """A row per edge."""
        import pandas as pd

        return pd.DataFrame(self.to_dict()["edges"], columns=["a", "b", "share", "selected"])

    def summary(self) -> Summary:
        def row(pair: Pair) -> list[str]:
            mark = "yes" if pair in self.selected else ""
            return [" – ".join(pair), f"{self.shares[pair]:.0%}", mark]

        rows = without_middle(list(self.shares), row, "edge")
        grid = Grid([["edge", "found in", "in the best model"]], rows)
        title = f"Edges in {plural(self.samples, 'bootstrap sample')} (seed {self.seed})"
        return Summary(title, [grid])

    def to_dict(self) -> dict[str, Any]:
        edges = [
            {"a": a, "b": b, "share": share, "selected": (a, b) in self.selected}
            for (a, b), share in self.shares.items()
        ]
        return {"edges": edges, "samples": self.samples, "seed": self.seed}


def edge_stability(
    table: Table,
    *,
    samples: int = 100,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
    **options: Any,
) -> EdgeStability:
    """Repeat `search(table, **options)` on bootstrap samples, and count how often each edge comes.

    A survey is resampled by clusters within strata.
    """
    check_table(table)
    check_whole("samples", samples)
    check_limit("bootstrap samples", samples, MAX_RESAMPLES)
    if table.storage.lazy and not fits_in_array(table.shape):
        raise UnsupportedError("a bootstrap needs the records; collect the lazy frame first")
    found = search(table, **options)
    work = partial(_resampled_edges, usable(table), design_effect(table), options)
    runs = replicate(work, samples, seed=seed, executor=executor, description="Resampling")
    selected = _ordered(table, pairs_of(found.best.model))
    times = Counter(dict.fromkeys(selected, 0))
    times.update(pair for run in runs for pair in run)
    shares = {pair: count / samples for pair, count in times.most_common()}
    return EdgeStability(found, shares, frozenset(selected), samples, seed)


def _resampled_edges(
    table: Table, effect: float, options: Mapping[str, Any], rng: np.random.Generator
) -> list[Pair]:
    rows = table.storage.listed()
    amounts = _resampled(rows, rng)
    amounts *= rows.frequencies.sum() / (amounts.sum() * effect)
    resample = table.with_counts(Listed(rows.codes, amounts, rows.shape))
    return _ordered(table, pairs_of(search(resample, **options).best.model))


def _resampled(rows: Listed, rng: np.random.Generator) -> Floats:
    survey, frequencies = rows.survey, rows.frequencies
    if survey is None:
        total = frequencies.sum()
        return rng.multinomial(max(round(total), 1), frequencies / total).astype(float)
    units = np.arange(len(frequencies)) if survey.clusters is None else survey.clusters
    amounts = np.zeros(len(units))
    for stratum in np.unique(survey.strata):
        inside = np.flatnonzero(survey.strata == stratum)
        unit = np.unique(units[inside], return_inverse=True)[1]
        sizes = frequencies[inside] if survey.clusters is None else np.ones(unit.max() + 1)
        draws = max(round(sizes.sum()) - 1, 1)  # Rao and Wu's: one fewer than were sampled
        times = rng.multinomial(draws, sizes / sizes.sum()) * sizes.sum() / (draws * sizes)
        amounts[inside] = survey.weights[inside] * times[unit]
    return amounts


def _ordered(table: Table, pairs: Iterable[Pair]) -> list[Pair]:
    edges = sorted(sorted(table.axes(pair)) for pair in pairs)
    return [(table.variables[a], table.variables[b]) for a, b in edges]
