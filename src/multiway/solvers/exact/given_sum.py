"""Random 2×2 strata with given margins and a given sum of their first cells."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.solvers.exact.fourfold import Cells
from multiway.solvers.exact.noncentral import ConditionalSum

_CHUNK = 2**21
_SLICES = 256  # of the unit interval, so that one random byte settles most draws


class _Plan(NamedTuple):
    """By stratum: its distribution function, and what each slice of it gives, or -1 for several."""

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
        steps = probabilities.cumsum(axis=1)[:, :-1]
        ends = np.array([row.searchsorted(np.arange(_SLICES + 1) / _SLICES) for row in steps])
        by_slice = np.where(ends[:, 1:] == ends[:, :-1], ends[:, 1:], -1).astype(np.int32)
        widest = int(probabilities.max(axis=1)[law.kind].argmin())
        chances = probabilities[law.kind[widest]]
        observed = law.firsts - first[law.kind]
        return _Plan(steps, by_slice, widest, np.append(chances / chances.max(), 0), observed)

    def moves(self, rng: np.random.Generator, size: int) -> Floats:
        """Tables by strata: how far each first cell lies above the observed one."""
        _, _, widest, chances, observed = self._plan
        count, kept, found, tried = len(observed), [], 0, 0
        while found < size:
            per_table = tried / found if found else math.sqrt(count)
            tries = min(int(1.1 * per_table * (size - found)), max(_CHUNK // count, 1024)) + 8
            drawn = self._free(rng, tries)
            rest = drawn[widest] + (observed.sum() - drawn.sum(axis=0))
            accepted = np.flatnonzero(rng.random(tries) < chances[rest.clip(-1, len(chances) - 1)])
            kept.append(drawn.T[accepted])
            kept[-1][:, widest] = rest[accepted]
            found, tried = found + len(accepted), tried + tries
        return (np.concatenate(kept)[:size] - observed).astype(float)

    def _free(self, rng: np.random.Generator, tries: int) -> Integers:
        """Independent draws, strata by tries."""
        plan, kinds = self._plan, self.distribution.kind
        drawn = np.empty((len(kinds), tries), dtype=np.int32)
        slices = np.frombuffer(rng.bytes(drawn.size), np.uint8).reshape(drawn.shape)
        for kind, picked, row in zip(kinds, slices, drawn, strict=True):
            plan.by_slice[kind].take(picked, out=row, mode="wrap")
            (open_,) = (row < 0).nonzero()
            points = (picked[open_] + rng.random(len(open_))) / _SLICES
            row[open_] = plan.steps[kind].searchsorted(points)
        return drawn
