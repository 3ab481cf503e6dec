"""Random 2×2 strata with given margins and a given sum of their first cells."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.solvers.exact.fourfold import Cells
from multiway.solvers.exact.noncentral import ConditionalSum

_CHUNK = 2**16  # draws whose temporaries stay in the cache
_SLICES = 256  # of the unit interval, so that one random byte settles most draws


class _Plan(NamedTuple):
    """What is needed to draw. Values are counted from the start of each stratum's window.

    Attributes:
        steps: the distribution functions, that of kind k running from k to k + 1.
        by_slice: the value that each slice of them gives, or -1 if it may give several.
        chances: of each value of the widest stratum, relative to its likeliest.
    """

    steps: Floats
    by_slice: Integers
    widest: int
    chances: Floats
    observed: Integers


class GivenSum:
    """The law of the strata given the sum, which is free of their common odds ratio.

    All strata but the widest are drawn freely, and kept with the chance that it makes up the
    sum. Drawing them at the estimated odds ratio wastes the fewest draws.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells = cells

    @cached_property
    def distribution(self) -> ConditionalSum:
        """That of the sum."""
        return ConditionalSum(np.stack(self.cells, axis=-1).reshape(-1, 2, 2))

    @cached_property
    def _plan(self) -> _Plan:
        law = self.distribution
        first, probabilities = law.strata(law.log_odds_ratio)
        steps = probabilities.cumsum(axis=1)
        steps = (steps / steps[:, -1:] + np.arange(len(steps))[:, None]).ravel()
        ends = steps.searchsorted(np.arange(len(first) * _SLICES + 1) / _SLICES, "right")
        settled = ends[:-1] == steps.searchsorted(np.arange(1, len(ends)) / _SLICES)
        by_slice = np.where(settled, ends[:-1] % probabilities.shape[1], -1).astype(np.int32)
        widest = int(probabilities.max(axis=1)[law.kind].argmin())
        chances = probabilities[law.kind[widest]]
        observed = law.firsts - first[law.kind]
        return _Plan(steps, by_slice, widest, chances / chances.max(), observed)

    def moves(self, rng: np.random.Generator, size: int) -> Floats:
        """Tables by strata: how far each first cell lies above the observed one."""
        _, _, widest, chances, observed = self._plan
        count, kept, found, tried = len(observed), [], 0, 0
        while found < size:
            per_table = tried / found if found else math.sqrt(count)
            tries = min(int(1.1 * per_table * (size - found)) + 8, _CHUNK // count + 1)
            drawn = self._free(rng, tries)
            drawn[:, widest] += observed.sum() - drawn.sum(axis=1)
            rest = drawn[:, widest]
            chance = chances.take(rest, mode="clip") * ((rest >= 0) & (rest < len(chances)))
            kept.append(drawn[rng.random(tries) < chance])
            found, tried = found + len(kept[-1]), tried + tries
        return (np.concatenate(kept)[:size] - observed).astype(float)

    def _free(self, rng: np.random.Generator, tries: int) -> Integers:
        """Independent draws, tries by strata."""
        plan, kinds = self._plan, self.distribution.kind
        picked = np.frombuffer(rng.bytes(tries * len(kinds)), np.uint8).reshape(tries, -1)
        slices = picked + _SLICES * kinds
        drawn = plan.by_slice.take(slices)
        open_ = np.flatnonzero(drawn < 0)
        slices = slices.take(open_)
        places = plan.steps.searchsorted((slices + rng.random(len(open_))) / _SLICES, "right")
        drawn.put(open_, places - slices // _SLICES * len(plan.chances))
        return drawn
