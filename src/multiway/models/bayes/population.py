"""The posterior of a population's size when catchability varies as in the Rasch model."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, softmax

from multiway.arrays import Floats
from multiway.errors import check_positive
from multiway.models.bayes.checks import check_sample
from multiway.models.bayes.parameters import checked, sampled
from multiway.models.recapture.histories import Histories, tabulate_lists
from multiway.results.draws import Draws
from multiway.solvers.bayes.hamiltonian import Density
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table
from multiway.text import number

_NODES = np.linspace(-8, 8, 81)
_WEIGHTS = softmax(-(_NODES**2) / 2)
_LOG_WEIGHTS = np.log(_WEIGHTS)
_SHARPNESS = 4


def population_draws(
    table: Table | Mapping[str, Iterable[Hashable]],
    *,
    prior_sd: float = 2.5,
    heterogeneity_sd: float = 1.0,
    samples: int = 1_000,
    chains: int = 4,
    level: float = 0.95,
    seed: int = DEFAULT_SEED,
) -> Draws:
    """Draw the population size "N", the spread "sd" of catchability, and each list's effect.

    The log odds that a list catches someone are the list's effect plus that person's normal
    catchability. N has the prior 1/N.

    Args:
        table: capture histories, or each list's ids, as for `recapture`.
        prior_sd: of the normal prior of each list's effect.
        heterogeneity_sd: the scale of the half-normal prior of "sd".
    """
    data = tabulate_lists(table) if isinstance(table, Mapping) else table
    check_sample(data)
    check_positive("prior_sd", prior_sd)
    check_positive("heterogeneity_sd", heterogeneity_sd)
    histories = Histories.checked(data, [])
    counts = histories.table.counts.reshape(-1)
    by_list = np.asarray(histories.caught, dtype=float) @ counts
    by_captures = np.bincount(histories.captures, counts, len(by_list) + 1).astype(float)
    model = _RaschPopulation(by_list, by_captures, prior_sd, heterogeneity_sd)
    seen = float(counts.sum())
    names = ["N", "sd", *(f"list[{name}]" for name in histories.table.variables)]
    start = np.append(logit((by_list + 0.5) / (2 * seen + 1)), 1.0)
    points, divergences = sampled(Density(names[1:], start, model), chains, samples, level, seed)

    # Given the parameters the unseen are negative binomial: Poisson with a gamma mean.
    rng = np.random.default_rng([seed, 1])
    caught = np.array([model.chance_seen(chain) for chain in points])
    means = rng.gamma(seen, (1 - caught) / caught)
    sizes = seen + np.where(means < 1e15, rng.poisson(np.minimum(means, 1e15)), means)
    values = np.dstack([sizes, _sd(points), points[..., :-1]])
    notes = [
        *data.notes,
        f"{number(seen)} seen; prior SD {number(prior_sd)} for the lists' effects and scale "
        f"{number(heterogeneity_sd)} for sd; seed {seed}",
    ]
    if len(by_list) < 3 or not by_captures[2:].any():
        notes.append("these lists say little or nothing about N beyond the prior: try other priors")
    title = "Posterior of the population size under Rasch heterogeneity"
    return checked(Draws(title, names, values, divergences, level, tuple(notes)))


def _sd(points: Floats) -> Floats:
    """Like an exponential near zero and linear beyond, where the logarithm would meet a wall."""
    return np.logaddexp(0, points[..., -1]) / _SHARPNESS


@dataclass(frozen=True)
class _RaschPopulation:
    """The log posterior of the lists' effects and of what gives `_sd`, with N summed out."""

    by_list: Floats
    by_captures: Floats
    prior_sd: float
    heterogeneity_sd: float

    def chance_seen(self, points: Floats) -> Floats:
        return -np.expm1(self._missed(points, _sd(points))[1]) @ _WEIGHTS

    def _missed(self, points: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """The log chance of a miss by point, list and node; and that every list misses."""
        each = -np.log1p(np.exp(points[:, :-1, None] + sd[:, None, None] * _NODES))
        return each, each.sum(axis=1)

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        effects, sd, seen = points[:, :-1], _sd(points), self.by_captures.sum()
        each, missed = self._missed(points, sd)
        captures = np.arange(len(self.by_captures))
        joint = (_LOG_WEIGHTS + missed)[:, None] + sd[:, None, None] * (captures[:, None] * _NODES)
        peaks = joint.max(axis=2)
        shares = np.exp(joint - peaks[..., None])
        totals = shares.sum(axis=2)
        chance = -np.expm1(missed) @ _WEIGHTS
        values = effects @ self.by_list + (peaks + np.log(totals)) @ self.by_captures
        values -= seen * np.log(chance)

        # The people expected at each node: those seen, by their captures, and the unseen.
        people = shares * (self.by_captures / totals)[..., None]
        everyone = people.sum(axis=1) + np.exp(missed) * _WEIGHTS * (seen / chance[:, None])
        expected = everyone[:, None] * -np.expm1(each)
        spread, scores = sd / self.heterogeneity_sd, effects / self.prior_sd
        by_sd = (captures @ people - expected.sum(axis=1)) @ _NODES - spread / self.heterogeneity_sd

        slope = -np.expm1(-_SHARPNESS * sd)  # of sd by its parameter, times the sharpness
        values += np.log(slope) - (spread**2 + (scores**2).sum(axis=1)) / 2
        gradients = np.empty(points.shape)
        gradients[:, :-1] = self.by_list - expected.sum(axis=2) - scores / self.prior_sd
        gradients[:, -1] = by_sd * slope / _SHARPNESS + 1 - slope
        return values, gradients
