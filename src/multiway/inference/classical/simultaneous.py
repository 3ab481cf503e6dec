"""Simultaneous marginal homogeneity of many binary items."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr

from multiway.arrays import Floats, Integers
from multiway.errors import InputError, UnsupportedError, check_choice, check_level, listing
from multiway.inference.classical.item_samples import ItemSample, PairedItems, TwoSampleItems
from multiway.inference.delta import wald_test
from multiway.inference.p_values.monte_carlo import Simulation, counted_p, with_ties
from multiway.inference.p_values.reference import METHODS, Null, Reference
from multiway.inference.sampling import covariance, design_df
from multiway.inference.square import common_scale
from multiway.limits import check_array, check_limit
from multiway.results.base import plain
from multiway.results.estimate import Estimates
from multiway.results.p_value import PValue
from multiway.results.test import Test, Tests
from multiway.solvers.constraints.tangent import totals_by
from multiway.solvers.margins import ratio
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.binary import default_event, without_spare_levels
from multiway.tables.storage import row_keys
from multiway.tables.table import Table, check_complete, check_table
from multiway.text import Grid, Summary, number, plural

STATISTICS = {"lr": "likelihood ratio", "score": "score", "wald": "Wald", "pooled": "pooled Wald"}

MAX_ITEMS = 1_000
MAX_ANSWERS = 25_000_000
"""Distinct patterns times items."""

_EXACT_WORK = 10**7
_BATCH = 2**20


@dataclass(frozen=True, repr=False)
class SimultaneousTest(Test):
    """The test of all items together, with results for each."""

    _names: tuple[str, ...] = ()
    _sample: Any = field(default=None, compare=False)
    _errors: Any = field(default=None, compare=False)
    _design_df: float | None = None
    _level: float = 0.95
    _simulation: Simulation = field(default_factory=Simulation)

    @cached_property
    def differences(self) -> Estimates:
        """Each item's change in the share of events, with Bonferroni's simultaneous intervals."""
        values = self._sample.differences(self._sample.first[None])[0]
        each = 1 - (1 - self._level) / len(values)
        found = Estimates.wald(
            "Differences", self._names, values, self._errors, each, self._design_df
        )
        lower, upper = np.clip([found.lower, found.upper], -1, 1)
        return replace(found, lower=lower, upper=upper, level=self._level, method="Bonferroni")

    @cached_property
    def items(self) -> Tests:
        """Each item's z, with a p-value adjusted for testing all; `asymptotic_p` is unadjusted.

        The adjustment steps down through the largest |z| over permutations. For weighted or
        fractional counts it is Holm's.
        """
        sample: ItemSample = self._sample
        z = sample.standardized(sample.first[None])[0]
        if self._design_df is not None:
            z = ratio(self.differences.estimate, self._errors)
        tails = 2 * (ndtr(-abs(z)) if self._design_df is None else stdtr(self._design_df, -abs(z)))
        order = np.argsort(-np.abs(z), kind="stable")
        counts = np.append(sample.first, sample.totals)
        if self._design_df is None and (counts == np.rint(counts)).all() and sample.n < 1e9:
            stepped = _step_down(sample, np.abs(z), order, self._simulation)
        else:
            holm = np.maximum.accumulate(tails[order] * np.arange(len(z), 0, -1))
            stepped = [PValue(min(float(value), 1.0), "Holm") for value in holm]
        adjusted = dict(zip(order.tolist(), stepped, strict=True))
        tests = (
            Test(name, z[i], None, adjusted[i], tails[i]) for i, name in enumerate(self._names)
        )
        return Tests("Items, adjusted for multiplicity", tuple(tests))

    def summary(self) -> Summary:
        common, found = super().summary(), self.differences
        columns = zip(self.items, found.estimate, found.lower, found.upper, strict=True)
        rows = [[t.name, *map(number, (*row, t.statistic)), t.p.brief()] for t, *row in columns]
        header = ["", "difference", "lower", "upper", "z", "adjusted p"]
        caption = f"Items, with simultaneous {100 * self._level:g}% intervals"
        return replace(common, parts=[*common.parts, Grid([header], rows, caption=caption)])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | plain({"differences": self.differences, "items": [*self.items]})


def simultaneous_homogeneity(
    table: Table,
    pairs: Sequence[Sequence[str]] | Sequence[str],
    *,
    statistic: str = "lr",
    group: str | None = None,
    method: str = "auto",
    level: float = 0.95,
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> SimultaneousTest:
    """Test that each of several binary items has the same margin on two occasions.

    No table of all the items is formed, so there may be hundreds.

    Args:
        pairs: each item's two variables; with `group`, each item's one variable.
        statistic: "lr"; "score", which is Pearson's X² at the fit; "wald"; or "pooled", Wald's
            with the covariance under the null hypothesis.
        group: the variable whose two levels are independent samples.
        method: "chi-squared", or "permutation", which is "exact" if it can be and otherwise
            "simulate". A permutation swaps a subject's two whole vectors of answers, or deals
            subjects to the groups anew. "auto" permutes where chi-squared cannot be trusted.
        level: of the simultaneous intervals for the items.
    """
    check_table(table)
    check_choice("statistic", statistic, STATISTICS)
    check_choice("method", method, (*METHODS, "permutation"))
    check_level(level)
    simulation, items = Simulation(samples, seed, executor), _items(table, pairs, group)
    used = table.margin(*dict.fromkeys(name for item in items for name in item), group or ())
    check_complete(used)
    if used.structural_zeros is not None and statistic in ("lr", "score"):
        raise UnsupportedError(
            "with structural zeros, use fit_marginal and constraints.homogeneity"
        )
    used = without_spare_levels(used, used.variables)
    coding = _Coding(used, items, group)
    sample = coding.sample()
    what = plural(len(items), "item") + (f" across {group}" if group else "")
    name, notes = f"Simultaneous marginal homogeneity of {what}", (*used.notes, coding.note)

    null = _null(sample, statistic)
    if method == "permutation":
        method = "simulate" if null.exact is None or samples else "exact"
    reference = Reference(used, method, simulation)
    if used.weighted:
        gradient = coding.gradient()
        test = wald_test(name, used, sample.differences(sample.first[None])[0], gradient, notes)
        variances = covariance(used, gradient).diagonal()
    else:
        test = reference.test(f"{name} ({STATISTICS[statistic]})", null, notes)
        variances = sample.covariance(sample.first[None])[0].diagonal()
    names = tuple(" → ".join(item) for item in items)
    errors, local = np.sqrt(np.maximum(variances, 0)), replace(simulation, executor=None)
    common = (test.name, test.statistic, test.df, test.p, test.asymptotic_p, test.notes)
    return SimultaneousTest(*common, names, sample, errors, design_df(used), level, local)


def _items(table: Table, pairs: Any, group: str | None) -> list[tuple[str, ...]]:
    listed = pairs if isinstance(pairs, Iterable) and not isinstance(pairs, str) else [pairs]
    items = [tuple(table.variables[axis] for axis in table.axes(item)) for item in listed]
    if not items or any(len(item) != (1 if group else 2) for item in items):
        raise InputError(
            "give each item as a pair of variables, such as [('A1', 'A2'), ('B1', 'B2')], or as "
            "one variable together with group="
        )
    check_limit("items", len(items), MAX_ITEMS)
    return items


class _Coding:
    """How each item's levels become events, and cells become patterns."""

    def __init__(self, table: Table, items: Sequence[tuple[str, ...]], group: str | None) -> None:
        self._table, self._items, self._group = table, items, group
        self._events: list[list[Integers]] = []
        chosen = []
        for item in items:
            labels, places = self._scale(item)
            chosen.append(default_event(labels))
            self._events.append(
                [(place == labels.index(chosen[-1])).astype(np.int8) for place in places]
            )
        sides = "the second variable less the first"
        if group is not None:
            seen = table.complete().margin(group).counts > 0
            if seen.sum() != 2:
                raise InputError(f"{group} must have two samples, not {seen.sum()}")
            self._first, second = np.flatnonzero(seen)
            sides = f"{table.levels[group][second]} less {table.levels[group][self._first]}"
        self.note = f"differences are in the share of {listing(dict.fromkeys(chosen))}: {sides}"

    def _scale(self, item: tuple[str, ...]) -> tuple[tuple[str, ...], list[Integers]]:
        margin = self._table.margin(*item)
        labels, places = margin.levels[item[0]], [np.arange(margin.shape[0])]
        if len(item) == 2:
            labels, places, _, _ = common_scale(margin)
        if len(labels) > 2:
            raise InputError(
                f"{' and '.join(item)} must be binary, not {listing(labels, 6)}; merge levels, or "
                "use fit_marginal and constraints.homogeneity"
            )
        return labels, places

    def _answers(self, codes: Integers) -> Integers:
        """Items by cells: the change from the first variable to the second, or else the answer."""
        check_limit("patterns times items", codes.shape[1] * len(self._items), MAX_ANSWERS)
        answers = np.zeros((len(self._items), codes.shape[1]), dtype=np.int8)
        for row, item, events in zip(answers, self._items, self._events, strict=True):
            for axis, event in zip(self._table.axes(item), events, strict=True):
                row[:] = event[codes[axis]] - row
        return answers

    def sample(self) -> ItemSample:
        codes, counts = self._table.cells()
        answers = self._answers(codes)
        if self._group is None:
            leading = answers[(answers != 0).argmax(axis=0), np.arange(len(counts))]
            first = leading >= 0
            answers = np.where(first, answers, -answers)
        else:
            first = codes[-1] == self._first
        keys = row_keys(answers, (2,) * len(answers))
        _, examples, pattern = np.unique(keys, return_index=True, return_inverse=True)
        kind = PairedItems if self._group is None else TwoSampleItems
        sides = totals_by(pattern, counts * first), totals_by(pattern, counts)
        return kind(np.ascontiguousarray(answers[:, examples].T, dtype=float), *sides)

    def gradient(self) -> Floats:
        """The derivatives of the differences by the count of each cell."""
        table = self._table
        check_array(table.shape)
        check_limit("cells times items", table.size * len(table.shape), MAX_ANSWERS)
        codes = np.indices(table.shape, dtype=np.int16).reshape(len(table.shape), -1)
        answers, counts = self._answers(codes).T.astype(float), table.sample_counts.reshape(-1)
        first = (
            np.zeros(len(counts), dtype=bool) if self._group is None else codes[-1] == self._first
        )
        for side, sign in ((first, -1), (~first, 1)):
            if size := counts[side].sum():
                answers[side] = sign * (answers[side] - counts[side] @ answers[side] / size) / size
        return answers


def _null(sample: ItemSample, statistic: str) -> Null:
    observed, cost = (
        float(sample.statistics(statistic, sample.first[None])[0]),
        sample.cost(statistic),
    )
    listable = sample.log_arrangements + math.log(cost + len(sample.totals)) <= math.log(
        _EXACT_WORK
    )
    exact = partial(_exact_p, sample, statistic, observed) if listable else None
    trusted, draw = sample.trusts_chi_squared(statistic), partial(_draw, sample, statistic)
    return Null(observed, sample.df, trusted, draw, cost, "simulated by permutation", exact)


def _draw(sample: ItemSample, statistic: str, rng: np.random.Generator, size: int) -> Floats:
    return sample.statistics(statistic, sample.shuffled(rng, size))


def _exact_p(sample: ItemSample, statistic: str, observed: float) -> float:
    tables, chances = sample.arrangements()
    return min(
        float(chances[sample.statistics(statistic, tables) >= with_ties(observed)].sum()), 1.0
    )


def _step_down(
    sample: ItemSample, sizes: Floats, order: Integers, simulation: Simulation
) -> list[PValue]:
    """Westfall and Young: each item against the largest of those that are no larger than it."""
    rng, total = np.random.default_rng(simulation.seed), simulation.size(sample.cost("pooled"))
    batch, reached = max(_BATCH // max(sample.patterns.shape), 1), np.zeros(len(sizes), dtype=int)
    for done in range(0, total, batch):
        drawn = np.abs(sample.standardized(sample.shuffled(rng, min(batch, total - done))))
        largest = np.maximum.accumulate(drawn[:, order[::-1]], axis=1)[:, ::-1]
        reached += (largest >= sizes[order] - 1e-9).sum(axis=0)
    counts, method = np.maximum.accumulate(reached).tolist(), "simulated by step-down permutation"
    return [counted_p(count, total, simulation.seed, method) for count in counts]
