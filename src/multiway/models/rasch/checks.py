"""Tests of the Rasch model: Andersen's, and that of the Cressie-Holland moment constraints."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from multiway.arrays import Floats
from multiway.errors import InputError, UnsupportedError, listing
from multiway.inference.p_values.monte_carlo import Simulation, run_simulation
from multiway.models.rasch.family import RaschFamily, all_symmetric_functions
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.divergence import divergence
from multiway.solvers.latent.conditional_items import Answers, ItemFit
from multiway.solvers.latent.mixing import best_mixture
from multiway.text import Summary

_ABILITIES = 200
_NO_DISTANCE = 1e-4
_REFIT_COST = 20_000


def andersen_test(
    family: RaschFamily, cuts: Sequence[float] | None, simulation: Simulation
) -> Test:
    """The likelihood-ratio test that low and high scorers share the item difficulties."""
    answers = Answers(family.answers.values[family.scale], family.counts)
    informative = (answers.values == 0).any(axis=0) & (answers.scores > 0)
    scores = np.unique(answers.scores[informative])
    if len(scores) < 2:
        raise UnsupportedError("Andersen's test needs two scores besides none and all")
    if cuts is None:
        reached = np.bincount(answers.scores, answers.counts).cumsum()
        cuts = [np.clip(np.searchsorted(reached, reached[-1] / 2), scores[0], scores[-2])]
    if np.asarray(cuts).dtype.kind not in "iuf":
        raise InputError(f"cuts must be scores, such as [2, 4], not {cuts!r}")
    limits = np.unique(np.asarray(cuts, dtype=float))
    answers = answers.take(informative)
    groups = _groups(answers, limits)
    if len(groups) < 2:
        raise InputError(f"the cuts must split the scores, which run {scores[0]} to {scores[-1]}")

    whole = ItemFit(answers)
    statistic = _likelihood_ratio(answers, limits)
    df = sum(_contrasts(group) for group in groups) - whole.rank
    passes = np.array([whole.expected_passes(group) for group in groups])
    attempts = np.array([(group.values >= 0) @ group.counts for group in groups])
    small = np.minimum(passes, attempts - passes)[attempts > 0] < 5
    if simulation.samples is None and (small.mean() <= 0.1 or df == 0):
        p = PValue.chi_squared(statistic, df)
    else:
        family.check_simulation()
        draw = partial(_simulated_ratios, whole, limits)
        cost = _REFIT_COST + whole.answers.values.size
        p = run_simulation(draw, statistic, cost, simulation, "simulated given the scores")
    name = f"Andersen's test, with scores split after {listing(f'{cut:g}' for cut in limits)}"
    return Test(name, statistic, df, p, chi_squared_tail(statistic, df))


def _groups(answers: Answers, limits: Floats) -> list[Answers]:
    group = np.searchsorted(limits, answers.scores)
    return [answers.take(group == number) for number in np.unique(group)]


def _contrasts(answers: Answers) -> int:
    """The differences between items that this group's booklets can tell."""
    from scipy.sparse.csgraph import connected_components

    sets = answers.booklets[0].astype(np.float32)
    return len(answers.values) - int(connected_components(sets.T @ sets, return_labels=False))


def _likelihood_ratio(answers: Answers, limits: Floats) -> float:
    apart = sum(ItemFit(group).loglik for group in _groups(answers, limits))
    return max(2 * (apart - ItemFit(answers).loglik), 0.0)


def _simulated_ratios(fit: ItemFit, limits: Floats, rng: np.random.Generator, size: int) -> Floats:
    return np.array([_likelihood_ratio(fit.simulate(rng), limits) for _ in range(size)])


@dataclass(frozen=True, repr=False)
class MomentCheck(Test):
    """Whether some distribution of ability gives the observed scores.

    Attributes:
        statistic: G² between the scores and the nearest that any distribution of ability gives.
        satisfied: whether the fit itself obeys the constraints, so that the statistic is zero.
    """

    satisfied: bool = True

    def summary(self) -> Summary:
        verdict = (
            "They hold: some distribution of ability gives exactly these scores."
            if self.satisfied
            else f"The sample breaks them, by G² {self.statistic:.2f}; {self.p}"
        )
        return Summary(self.name, [verdict], self.notes)


def moment_check(family: RaschFamily, simulation: Simulation) -> MomentCheck:
    """Cressie and Holland's constraints: score effects must be moments of a positive measure."""
    answers = Answers(family.answers.values[family.scale], family.counts)
    scores = answers.score_counts[answers.booklets[0].all(axis=1)].sum(axis=0)
    if not scores.any():
        raise UnsupportedError("the moment constraints concern complete records; there are none")
    easiness = family.items.easiness[family.scale]
    reach = np.abs(easiness).max() + np.log(len(scores)) + 2
    grid = np.concatenate([[-1e3], reach * np.sinh(np.linspace(-2, 2, _ABILITIES)) / 3.6, [1e3]])
    logs = all_symmetric_functions(easiness)[:, None] + np.outer(np.arange(len(scores)), grid)
    components = softmax(logs, axis=0)
    nearest = best_mixture(scores, components)
    statistic = divergence(scores, nearest)
    name = "Cressie-Holland moment constraints"
    if statistic < _NO_DISTANCE:
        return MomentCheck(name, 0.0, None, PValue(1.0, "exact: the constraints hold"))
    draw = partial(_simulated_distances, nearest, components)
    method = "simulated from the nearest mixture"
    p = run_simulation(draw, statistic, _REFIT_COST, simulation, method)
    return MomentCheck(name, statistic, None, p, satisfied=False)


def _simulated_distances(
    expected: Floats, components: Floats, rng: np.random.Generator, size: int
) -> Floats:
    people = max(round(expected.sum()), 1)
    drawn = rng.multinomial(people, expected / expected.sum(), size).astype(float)
    return np.array([divergence(scores, best_mixture(scores, components)) for scores in drawn])
