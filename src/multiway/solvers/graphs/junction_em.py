"""Maximum likelihood on a junction tree from records with gaps, missing at random."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import ConvergenceError
from multiway.progress import tracked
from multiway.solvers.anderson import Anderson
from multiway.solvers.graphs.factorisation import Factorisation
from multiway.solvers.graphs.junction import Product
from multiway.solvers.graphs.junction_gaps import Propagation

_MAX_ROUNDS = 5_000
_PLAIN_ROUNDS = 15  # with few gaps these finish, and cost less than extrapolated ones

# The rise in the log-likelihood, and the expected records in a cell, that count as none.
_NO_RISE = 1e-6
_NO_RECORDS = 1e-4

_ROUNDS_WITHOUT_RISE = 6
_LONGEST_LEAP = 3.0  # in a log probability: EM is slow to bring a cell back from near zero
_LEAST_PROBABILITY = 1e-100


class _Round(NamedTuple):
    """A distribution, its log-likelihood, and the counts that it expects in each clique."""

    product: Product
    loglik: float
    counts: list[Floats]


_EStep = Callable[[Product], _Round]


def fit_with_gaps(
    plan: Factorisation, codes: Integers, amounts: Floats, start: Product
) -> tuple[Product, int, Floats]:
    """EM from `start`: the fit, its rank, and each record's log probability."""
    tree, total = plan.tree, amounts.sum()
    propagation = Propagation(tree)

    def expect(product: Product) -> _Round:
        logs, counts = propagation.run(product, codes, amounts)
        return _Round(product, float(amounts @ logs), counts)

    first = expect(start)
    enough = _NO_RISE * min(1, total / len(amounts)) + 1e-13 * abs(first.loglik)
    rounds = islice(_rounds(plan, expect, first, enough), _MAX_ROUNDS)
    counts = next((now.counts for now, done in tracked(rounds, "Filling the gaps") if done), None)
    if counts is None:
        raise ConvergenceError(
            f"EM did not converge in {_MAX_ROUNDS:,} rounds: too few records answer the "
            "variables of some term together"
        )
    # EM only approaches a zero. Rebuilding the margins makes the cliques agree again.
    floor = _NO_RECORDS * amounts[amounts > 0].min()
    conditionals = Product.of_margins(tree, counts).conditionals
    kept = [table * (held > floor) for table, held in zip(conditionals, counts, strict=True)]
    settled = Product.of_factors(tree, zip(tree.cliques, kept, strict=True))
    product, rank = plan.solve([table * total for table in settled.margins])
    return product, rank, propagation.run(product, codes, amounts)[0]


def _rounds(
    plan: Factorisation, expect: _EStep, now: _Round, enough: float
) -> Iterator[tuple[_Round, bool]]:
    """Each round, and whether less than `enough` is left to gain."""
    last_rise = np.inf
    for _ in range(_PLAIN_ROUNDS if plan.is_loglinear else _MAX_ROUNDS):
        before, now = now.loglik, expect(plan.improve(now.product, now.counts))
        rise = now.loglik - before
        # The rises shrink geometrically, so the last two tell how much is still to come.
        shrinking = rise < last_rise < np.inf
        yield now, rise <= enough or (shrinking and rise**2 < enough * (last_rise - rise))
        last_rise = rise
    anderson, logliks = Anderson(), [now.loglik]
    while True:
        now = _extrapolated(plan, expect, now, anderson)
        logliks = [*logliks[-_ROUNDS_WITHOUT_RISE:], now.loglik]
        yield now, len(logliks) > _ROUNDS_WITHOUT_RISE and now.loglik - logliks[0] <= enough


def _extrapolated(plan: Factorisation, expect: _EStep, now: _Round, anderson: Anderson) -> _Round:
    """A step of EM, and a leap beyond it if that does no worse than to stay."""
    improved = plan.improve(now.product, now.counts)
    reached, weights = _logs(improved), np.sqrt(np.concatenate(now.counts, axis=None))
    leap = anderson.beyond(reached, (reached - _logs(now.product)) * weights) - reached
    leap /= max(np.abs(leap[weights > _NO_RECORDS]).max(initial=0) / _LONGEST_LEAP, 1)
    ends = np.cumsum([table.size for table in now.counts])
    factors = (np.exp(logs - logs.max()) for logs in np.split(reached + leap, ends[:-1]))
    guess = expect(Product.of_factors(plan.tree, zip(plan.tree.cliques, factors, strict=True)))
    if guess.loglik >= now.loglik:
        return guess
    anderson.retreat()
    return expect(improved)


def _logs(product: Product) -> Floats:
    return np.log(np.maximum(np.concatenate(product.conditionals, axis=None), _LEAST_PROBABILITY))
