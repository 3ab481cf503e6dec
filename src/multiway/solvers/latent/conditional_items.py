"""Conditional maximum likelihood for binary items, given each person's score.

Given the score, the answers form a Markov chain in the running total. Working with its transition
chances, which lie in [0, 1], keeps every sum stable however many items there are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.jit import compiled, inner
from multiway.solvers.newton import maximise
from multiway.solvers.roots import bisect

_NEVER = -1e300  # the logarithm of zero, kept finite so that differences are defined


@dataclass(frozen=True, eq=False)
class Answers:
    """Items by patterns, 1 for a pass, 0 for a fail and negative for no answer, with counts."""

    values: Integers
    counts: Floats

    @cached_property
    def scores(self) -> Integers:
        """The passes in each pattern."""
        return np.count_nonzero(self.values == 1, axis=0)

    @cached_property
    def totals(self) -> Floats:
        """The passes of each item."""
        return (self.values == 1) @ self.counts

    @cached_property
    def booklets(self) -> tuple[Mask, Integers]:
        """The distinct sets of items answered, one a row, and each pattern's set."""
        answered = self.values >= 0
        if answered.all():
            return np.ones((1, len(answered)), dtype=bool), np.zeros(len(self.counts), dtype=int)
        packed = np.ascontiguousarray(np.packbits(answered, axis=0).T)
        keys = packed.view(f"V{packed.shape[1]}").reshape(-1)
        _, first, booklet = np.unique(keys, return_index=True, return_inverse=True)
        return np.ascontiguousarray(answered[:, first].T), booklet

    @cached_property
    def score_counts(self) -> Floats:
        """Booklets by scores."""
        sets, booklet = self.booklets
        counts = np.zeros((len(sets), len(self.values) + 1))
        np.add.at(counts, (booklet, self.scores), self.counts)
        return counts

    def take(self, patterns: Mask) -> "Answers":
        """Some of the patterns."""
        return Answers(self.values[:, patterns], self.counts[patterns])


class ItemFit:
    """The extended estimate, which exists for any answers.

    One item is *above* another if a chain of people leads from it to the other, each passing one
    item and failing the next. Items above each other form a block, and only differences within a
    block are finite (Fischer's condition).

    Attributes:
        above: items by items.
        blocks: each item's block, named by its first item.
        easiness: the logit of each item, summing to zero in each block.
        covariance: that of `easiness`.
    """

    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self.above = _chains(answers.values)
        self.blocks: Integers = (self.above & self.above.T).argmax(axis=1)
        same = self.blocks[:, None] == self.blocks
        free = np.flatnonzero(self.blocks != np.arange(len(same)))
        self.rank = len(free)
        self._members = same[np.unique(self.blocks[free])]
        self._parts = answers if same.all() else self._split()
        parts, (sets, _) = self._parts, self._parts.booklets
        inverse = np.zeros(same.shape)

        def evaluate(easiness: Floats) -> tuple[float, None]:
            sums = log_symmetric_functions(easiness, sets)
            return float(parts.totals @ easiness - np.vdot(parts.score_counts, sums)), None

        def direction(easiness: Floats, _: None) -> tuple[Floats, float]:
            expected, information = _moments(easiness, sets, parts.score_counts)
            inverse[np.ix_(free, free)] = Cholesky(information[np.ix_(free, free)]).inverse()
            step = inverse @ (parts.totals - expected)
            return step, float(step @ (parts.totals - expected))

        centring = np.eye(len(same)) - same / same.sum(axis=1)
        self.easiness, self.loglik = np.zeros(len(same)), 0.0
        if self.rank:
            tolerance = 1e-10 * min(float(parts.counts.sum()), 1.0)
            start = centring @ self._first_guess()
            self.easiness = centring @ maximise(evaluate, direction, start, tolerance=tolerance)[0]
            self.loglik = evaluate(self.easiness)[0]
        self.covariance: Floats = centring @ inverse @ centring.T

    def _split(self) -> Answers:
        """Each pattern once for every block of two or more items, without the other answers."""
        values = self.answers.values
        pieces = [np.where(block[:, None], values, np.int8(-1)) for block in self._members]
        counts = np.tile(self.answers.counts, len(pieces))
        return Answers(np.hstack([values[:, :0], *pieces]), counts)

    def _first_guess(self) -> Floats:
        values, counts = self._parts.values, self._parts.counts
        counts = counts * ((values == 0).any(axis=0) & (values == 1).any(axis=0))
        passes, fails = (values == 1) @ counts, (values == 0) @ counts
        return np.log(np.where(passes > 0, passes, 1) / np.where(fails > 0, fails, 1))

    def log_chances(self) -> Floats:
        """The log chance of each pattern, given its score and the items that it answers."""
        parts, (sets, booklet) = self._parts, self._parts.booklets
        sums = log_symmetric_functions(self.easiness, sets)[booklet, parts.scores]
        logs = self.easiness @ (parts.values == 1) - sums
        return logs.reshape(-1, len(self.answers.counts)).sum(axis=0)

    def expected_passes(self, answers: Answers) -> Floats:
        """The passes of each item that this fit expects of people with these scores."""
        return _moments(self.spaced(), answers.booklets[0], answers.score_counts)[0]

    def spaced(self) -> Floats:
        """`easiness`, with the blocks in order and so far apart that no chance spans a gap."""
        heights = self.above.sum(axis=1) * len(self.blocks) + self.blocks
        places = np.unique(heights, return_inverse=True)[1]
        return self.easiness + 2000.0 * (places - np.bincount(places).argmax())

    def simulate(self, rng: np.random.Generator) -> Answers:
        """Answers drawn person by person, each keeping their score and their gaps."""
        answers, (sets, booklet) = self.answers, self.answers.booklets
        order = np.argsort(booklet, kind="stable")
        people = np.repeat(order, np.rint(answers.counts[order]).astype(int))
        noise = rng.random((len(people), len(self.easiness)))
        values = _draw(self.spaced(), sets, booklet[people], answers.scores[people], noise)
        return Answers(values, np.ones(len(people)))


def _chains(values: Integers) -> Mask:
    reach = np.eye(len(values), dtype=np.float32)
    reach += (values == 1).astype(np.float32) @ (values == 0).T.astype(np.float32)
    linked = reach > 0
    while not linked.all():
        steps = linked.astype(np.float32)
        linked = steps @ steps > 0
        if np.array_equal(linked, steps):
            break
    return linked


def abilities(easiness: Floats, sets: Mask, scores: Floats, warm: bool) -> tuple[Floats, Floats]:
    """Estimates and standard errors for each set of items and score; Warm's are always finite."""

    def excess_and_information(ability: Floats) -> tuple[Floats, Floats]:
        chances = expit(ability[:, None] + easiness) * sets
        variances = chances * (1 - chances)
        information = variances.sum(axis=1) + 1e-300
        bias = (variances * (0.5 - chances)).sum(axis=1) / information if warm else 0
        return scores - chances.sum(axis=1) + bias, information

    reach = np.full(len(scores), np.abs(easiness).max() + 12)
    ability = bisect(lambda ability: excess_and_information(ability)[0] > 0, -reach, reach)
    errors = excess_and_information(ability)[1] ** -0.5
    if not warm:
        ability[scores == 0], ability[scores == sets.sum(axis=1)] = -np.inf, np.inf
    ability[~sets.any(axis=1)] = np.nan
    return ability, np.where(np.isfinite(ability), errors, np.nan)


@inner
def _forward(easiness: Floats, items: Integers, passes: Floats) -> Floats:
    """Log symmetric functions. `passes[i, s]` becomes P(item i passed | s passes up to it)."""
    sums = np.full(len(easiness) + 1, _NEVER)
    sums[0] = 0.0
    for i in range(len(items)):
        passes[i, 0] = 0.0
        for s in range(i + 1, 0, -1):
            passed = sums[s - 1] + easiness[items[i]]
            odds = np.exp(-abs(passed - sums[s]))
            passes[i, s] = (1.0 if passed > sums[s] else odds) / (1 + odds)
            sums[s] = max(passed, sums[s]) + np.log1p(odds)
    return sums


@compiled
def log_symmetric_functions(easiness: Floats, sets: Mask) -> Floats:
    """For each set of items and each score, the log of Σ exp(easiness · pattern)."""
    size = len(easiness)
    sums, passes = np.empty((len(sets), size + 1)), np.empty((size, size + 1))
    for booklet in range(len(sets)):
        row = _forward(easiness, np.nonzero(sets[booklet])[0], passes)
        for score in range(size + 1):
            sums[booklet, score] = row[score]
    return sums


@compiled
def _moments(easiness: Floats, sets: Mask, score_counts: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the items' totals, given the scores."""
    size = len(easiness)
    mean, covariance = np.zeros(size), np.zeros((size, size))
    passes, mass = np.zeros((size, size + 1)), np.zeros((size, size + 2))
    given, both = np.zeros((size + 1, size)), np.zeros((size, size))
    for booklet in range(len(sets)):
        items, counts = np.nonzero(sets[booklet])[0], score_counts[booklet]
        length, seen = len(items), np.nonzero(counts)[0]
        if length == 0:
            continue
        _forward(easiness, items, passes)
        # mass[i, s]: the people expected to have s passes up to item i.
        mass.fill(0.0)
        for score in seen:
            mass[length - 1, score] = counts[score]
        for i in range(length - 1, 0, -1):
            for s in range(i + 1):
                mass[i - 1, s] = mass[i, s] * (1 - passes[i, s]) + mass[i, s + 1] * passes[i, s + 1]
        # given[s, j]: the chance that item j was passed, given s passes so far.
        given.fill(0.0)
        both.fill(0.0)
        for i in range(length):
            pairs = both[i]
            for s in range(min(i + 1, seen[-1]), max(seen[0] - length + i, 0), -1):
                chance, same, fewer = passes[i, s], given[s], given[s - 1]
                passing = mass[i, s] * chance
                for j in range(i):
                    pairs[j] += passing * fewer[j]
                    same[j] += chance * (fewer[j] - same[j])
                same[i] = chance
                pairs[i] += passing
        for i in range(length):
            mean[items[i]] += both[i, i]
            for score in seen:
                for j in range(i + 1):
                    both[i, j] -= counts[score] * given[score, i] * given[score, j]
            for j in range(i + 1):
                covariance[items[i], items[j]] += both[i, j]
    for i in range(size):
        for j in range(i):
            covariance[j, i] = covariance[i, j]
    return mean, covariance


@compiled
def _draw(
    easiness: Floats, sets: Mask, booklets: Integers, scores: Integers, noise: Floats
) -> Integers:
    size = len(easiness)
    values = np.full((size, len(scores)), -1, dtype=np.int8)
    passes, items = np.empty((size, size + 1)), np.arange(size)
    for person in range(len(scores)):
        if person == 0 or booklets[person] != booklets[person - 1]:
            items = np.nonzero(sets[booklets[person]])[0]
            _forward(easiness, items, passes)
        left = scores[person]
        for i in range(len(items) - 1, -1, -1):
            passed = noise[person, i] < passes[i, left]
            values[items[i], person] = passed
            left -= passed
    return values
