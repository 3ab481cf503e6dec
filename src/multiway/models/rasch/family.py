"""The Rasch model as a loglinear model: an effect for each item and one for each score."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from multiway.arrays import Axes, Floats, Integers, Mask
from multiway.errors import InputError
from multiway.limits import check_limit
from multiway.models.patterns import SMALL_TABLE, PatternFamily
from multiway.results.estimate import Estimates
from multiway.results.p_value import PValue
from multiway.solvers.designs.design import Design
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.latent.conditional_items import Answers, ItemFit, log_symmetric_functions
from multiway.tables.binary import binary_values, without_spare_levels
from multiway.tables.storage import MISSING, Computed, Listed
from multiway.tables.table import Table

MAX_ITEMS = 1_000

MAX_WORK = 10**11
"""Distinct sets of items answered, times the cube of the number of items."""

_SPARE = -2


class RaschFamily(PatternFamily):
    """Conditional maximum likelihood for the items, with the scores fitted exactly."""

    fixed = ()

    def __init__(self, table: Table) -> None:
        check_limit("items", len(table.shape), MAX_ITEMS)
        self.table = table
        self.values = [_item_values(table, name) for name in table.variables]
        codes, counts = table.storage.listed().distinct()
        values = np.array([own[column] for own, column in zip(self.values, codes, strict=True)])
        self.answers = Answers(values, counts).take(values.max(axis=0) >= 0)
        self.counts = self.answers.counts
        if not len(self.counts):
            raise InputError("no record answers any item")
        work = len(self.answers.booklets[0]) * len(values) ** 3
        advice = "leave out the records with the rarest gaps"
        check_limit("sets of answered items times items cubed", work, MAX_WORK, advice)
        self.items = ItemFit(self.answers)
        self.loglinear = self.is_small

    @property
    def has_gaps(self) -> bool:
        return not self.answers.booklets[0].all()

    @cached_property
    def complete_scores(self) -> Floats:
        """The complete records with each score."""
        return self.answers.score_counts[self.answers.booklets[0].all(axis=1)].sum(axis=0)

    @cached_property
    def expected_patterns(self) -> Floats:  # type: ignore[override]
        answers = self.answers
        peers = answers.score_counts[answers.booklets[1], answers.scores]
        return np.maximum(peers * np.exp(self.items.log_chances()), 1e-300)

    @cached_property
    def fitted(self) -> Table:  # type: ignore[override]
        easiness, scores = self.items.spaced(), self.complete_scores
        by_score = np.log(scores, np.full(len(scores), -np.inf), where=scores > 0)
        by_score -= all_symmetric_functions(easiness)
        storage = _ScoreProduct(by_score, easiness, [values[:-1] for values in self.values])
        return self.table.with_counts(storage)

    @cached_property
    def df(self) -> int:  # type: ignore[override]
        """A score fixes the passes in each block, and every way to place those is in the face."""
        answers, blocks = self.answers, self.items.blocks
        keys = answers.booklets[1] * (len(blocks) + 1) + answers.scores
        values = answers.values[:, np.unique(keys, return_index=True)[1]]
        members = (np.unique(blocks)[:, None] == blocks).astype(int)
        sizes, passes = (members @ (values >= 0)).T.tolist(), (members @ (values == 1)).T.tolist()
        cells = sum(math.prod(map(math.comb, *pair)) for pair in zip(sizes, passes, strict=True))
        return cells - len(sizes) - self.items.rank

    @cached_property
    def n_parameters(self) -> int:  # type: ignore[override]
        values, (sets, _) = self.answers.values, self.answers.booklets
        varying = (values == 0).any(axis=1) & (values == 1).any(axis=1)
        return int(sets[:, varying].sum()) + 1 + max(int(varying.sum()) - 1, 0)

    @property
    def loglik(self) -> float:
        scores = self.answers.score_counts
        shares = scores / scores.sum(axis=1, keepdims=True)
        return self.items.loglik + float(scores[scores > 0] @ np.log(shares[scores > 0]))

    @cached_property
    def design(self) -> Design:
        self.check_design()
        cells = np.unravel_index(np.arange(self.table.size), self.table.shape)
        values = np.transpose([own[codes] for own, codes in zip(self.values, cells, strict=True)])
        passes = values == 1
        scores = passes.sum(axis=1, keepdims=True) == np.arange(len(cells) + 1)
        spare = (values == _SPARE).any(axis=1, keepdims=True)
        return SparseDesign(np.hstack([scores, passes, spare] if spare.any() else [scores, passes]))

    @cached_property
    def scale(self) -> Mask:
        """The items of the largest block, whose difficulties are finite."""
        return self.items.blocks == np.bincount(self.items.blocks).argmax()

    def coefficients(self, coding: str, level: float) -> Estimates:
        items, first = self.items, int(self.scale.argmax())
        contrasts = np.eye(len(self.scale))
        if coding == "reference":
            contrasts[:, first] -= 1
        errors = np.sqrt(np.maximum((contrasts @ items.covariance * contrasts).sum(axis=1), 0))
        difficulty = np.select(
            [self.scale, items.above[:, first], items.above[first]],
            [0.0 - contrasts @ items.easiness, -np.inf, np.inf],
            np.nan,
        )
        errors[~self.scale] = np.nan
        return Estimates.wald("Item difficulties", self.table.variables, difficulty, errors, level)

    def refit(self, table: Table) -> "RaschFamily":
        if max(table.shape) > 2:  # the model says nothing of records at a spare level
            rows = table.storage.listed()
            spare = [
                own[codes] == _SPARE for own, codes in zip(self.values, rows.codes, strict=True)
            ]
            table = table.with_counts(rows.take(~np.any(spare, axis=0)))
        return RaschFamily(table)

    def simulate(self, rng: np.random.Generator) -> Table:
        if self.loglinear:
            return super().simulate(rng)
        self.check_simulation()
        drawn = self.items.simulate(rng)
        codes = [
            np.array([(own == 0).argmax(), (own == 1).argmax(), MISSING], dtype=np.int16)[row]
            for own, row in zip(self.values, drawn.values, strict=True)
        ]
        return self.table.with_counts(Listed(np.array(codes), drawn.counts, self.table.shape))

    def p_value(self, power: float) -> PValue:
        if max(self.table.shape) > 2:  # empty levels change no test, but can make a table large
            return RaschFamily(without_spare_levels(self.table, self.table.variables)).p_value(
                power
            )
        if self.loglinear or self.df == 0:
            return super().p_value(power)
        if self.table.size > SMALL_TABLE:
            return PValue(None, "too sparse a table for G²; see Andersen's test")
        return self.bootstrap(power)


def _item_values(table: Table, name: str) -> Integers:
    """As `binary_values`, with `_SPARE` for the further levels of an item that no one uses."""
    labels = table.levels[name]
    used = table if len(labels) < 3 else without_spare_levels(table.margin(name), [name])
    values = binary_values(used, name, "item", "choose the items with variables= or --variables")
    by_label = dict(zip(used.levels[name], values, strict=False))
    return np.array([*(by_label.get(label, _SPARE) for label in labels), MISSING], dtype=np.int8)


def all_symmetric_functions(easiness: Floats) -> Floats:
    """For each score, the log of Σ exp(easiness · pattern) over patterns of all these items."""
    return log_symmetric_functions(easiness, np.ones((1, len(easiness)), dtype=bool))[0]


class _ScoreProduct(Computed):
    """log(count) = by_score[passes] + easiness · pattern. Every margin has the same form."""

    def __init__(self, by_score: Floats, easiness: Floats, values: Sequence[Integers]) -> None:
        self._by_score, self._easiness, self._values = by_score, easiness, values
        self.shape = tuple(map(len, values))

    def margin(self, axes: Axes) -> "_ScoreProduct":
        rest = all_symmetric_functions(np.delete(self._easiness, axes))
        windows = np.lib.stride_tricks.sliding_window_view(self._by_score, len(rest))
        values = [self._values[axis] for axis in axes]
        return _ScoreProduct(logsumexp(windows + rest, axis=1), self._easiness[list(axes)], values)

    def at(self, codes: Integers) -> Floats:
        values = np.array([own[column] for own, column in zip(self._values, codes, strict=True)])
        logs = self._by_score[(values == 1).sum(axis=0)] + self._easiness @ (values == 1)
        return np.exp(logs) * (values != _SPARE).all(axis=0)

    def _all_counts(self) -> Floats:
        scores, logs = np.zeros(1, dtype=np.int8), np.zeros(1)
        for values, easiness in zip(self._values[::-1], self._easiness[::-1], strict=True):
            scores = np.add.outer(values == 1, scores).reshape(-1)
            logs = np.add.outer(
                np.where(values == _SPARE, -np.inf, values * easiness), logs
            ).reshape(-1)
        return np.exp(logs + self._by_score[scores]).reshape(self.shape)

    @cached_property
    def total(self) -> float:
        total = np.exp(self._by_score + all_symmetric_functions(self._easiness)).sum()
        return float(f"{total:.11g}")
