"""The sum of the first cells of 2×2 strata, given their margins and a common odds ratio.

Only a window around the mean is ever held. A far tail of the null distribution is reached by
moving the window there with an odds ratio, and so keeps its relative accuracy.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import ConvergenceError
from multiway.limits import check_limit
from multiway.solvers.exact.fourfold import SIGNS, departure, fourfold_cells
from multiway.solvers.exact.surprise import hypergeometric_surprise
from multiway.solvers.roots import rising_root

MAX_WINDOW = 2**24
"""Values of the sum held at once: enough for cells of 10^12."""

TIES = 1e-7
"""Probabilities whose logarithms are this close are taken as equal."""

_UNDERFLOW = -760.0
_CHUNK = 2**21
_LARGE = 10_000


class Window(NamedTuple):
    """Consecutive values from `first` on, and their probabilities."""

    first: int
    probabilities: Floats

    @property
    def values(self) -> Integers:
        return self.first + np.arange(len(self.probabilities))


class _Tail(NamedTuple):
    mass: float
    log_edge: float


def _reach(variance: float, cost: float = 40) -> int:
    """Half the width of a window that misses about e^-cost at most (Bernstein's inequality)."""
    return math.ceil(cost / 3 + math.sqrt(cost**2 / 9 + 2 * cost * variance))


class ConditionalSum:
    """The distribution for these strata, (strata, 2, 2), none of which has an empty margin."""

    def __init__(self, strata: Floats) -> None:
        a, b, c, d = fourfold_cells(strata)
        down = np.minimum(a, d)
        self.firsts = down.astype(np.int64)  # each cell is counted from the least that it can be
        self.observed = int(down.sum())
        lowest = np.stack([a - down, b + down, c + down, d - down], axis=-1)
        kinds, self.kind, self.copies = np.unique(
            lowest, axis=0, return_inverse=True, return_counts=True
        )
        self._lowest = kinds.reshape(-1, 2, 2)
        self._spans = kinds[:, 1:3].min(axis=1)
        self.highest = int(self._spans @ self.copies)

    def strata(self, log_odds_ratio: float, cost: float = 40) -> tuple[Integers, Floats]:
        """For each kind of stratum, the first value of a window and the probabilities on it."""
        centres, variances = self._approximate_moments(log_odds_ratio)
        reach = _reach(1 + variances.max(), cost)
        width = int(min(2 * reach, self._spans.max())) + 1
        check_limit("values of the exact distribution", width * len(centres), MAX_WINDOW)
        first = np.clip(centres.round() - reach, 0, np.maximum(self._spans + 1 - width, 0))
        a, b, c, d = (cell[:, None] for cell in fourfold_cells(self._lowest))
        moved = first[:, None] + np.arange(width - 1)
        steps = ((b - moved).clip(0) * (c - moved).clip(0)) / ((a + moved + 1) * (d + moved + 1))
        logs = np.zeros((len(first), width))
        with np.errstate(divide="ignore"):
            np.cumsum(np.log(steps) + log_odds_ratio, axis=1, out=logs[:, 1:])
        probabilities = np.exp(logs - logs.max(axis=1, keepdims=True))
        return first.astype(np.int64), probabilities / probabilities.sum(axis=1, keepdims=True)

    def _approximate_moments(self, log_odds_ratio: float) -> tuple[Floats, Floats]:
        """The large-sample mean and variance for each kind of stratum."""
        gaps, variances = departure(fourfold_cells(self._lowest), math.exp(log_odds_ratio))
        return -gaps, variances

    def window(self, log_odds_ratio: float) -> Window:
        """The distribution of the sum."""
        return self._summed(*self.strata(log_odds_ratio))

    def _summed(self, first: Integers, probabilities: Floats) -> Window:
        start = int(first @ self.copies)
        if self.copies.sum() == 1:
            return Window(start, probabilities[0])
        from scipy.fft import irfft, next_fast_len, rfft

        places = np.arange(probabilities.shape[1])
        means = probabilities @ places
        reach = _reach((probabilities * (places - means[:, None]) ** 2).sum(axis=1) @ self.copies)
        length = next_fast_len(max(2 * reach + 1, len(places)), real=True)
        check_limit("values of the exact distribution", length, MAX_WINDOW)
        transform = np.ones(length // 2 + 1, dtype=complex)
        size = max(_CHUNK // length, 1)
        for part in (slice(k, k + size) for k in range(0, len(first), size)):
            transform *= (rfft(probabilities[part], length) ** self.copies[part, None]).prod(axis=0)
        centre = round(float(means @ self.copies))
        kept = np.arange(max(centre - reach, 0), min(centre + reach, self.highest - start) + 1)
        return Window(start + int(kept[0]), irfft(transform, length)[kept % length])

    @cached_property
    def _null(self) -> Window:
        return self.window(0.0)

    @cached_property
    def _mode(self) -> int:
        return self._null.first + int(self._null.probabilities.argmax())

    @property
    def _side(self) -> int:
        return 1 if self.observed >= self._mode else -1

    @cached_property
    def _near_tail(self) -> _Tail:
        return self._tail(self._side, lambda values, _: self._side * (values - self.observed) >= 0)

    def probability(self) -> float:
        """The chance of the observed sum under independence."""
        return math.exp(self._near_tail.log_edge)

    def p_value(self, alternative: str, mid_p: bool) -> float:
        """The chance under independence of a sum as low, as high, or as improbable."""
        side, (mass, log_edge), tied = self._side, self._near_tail, self.probability()
        if alternative == ("less" if side > 0 else "greater"):
            mass = 1 - mass + tied
        elif alternative == "two-sided" and self.observed == self._mode:
            probabilities = self._null.probabilities
            mass, tied = 1.0, probabilities[probabilities >= tied * math.exp(-TIES)].sum()
        elif alternative == "two-sided" and mass:
            far = self._tail(
                -side,
                lambda values, logs: (
                    (side * (self._mode - values) >= 0) & (logs <= log_edge + TIES)
                ),
            )
            mass += far.mass
            tied += math.exp(far.log_edge) * (far.log_edge >= log_edge - TIES)
        return min(float(mass - tied / 2 * mid_p), 1.0)

    def _tail(self, side: int, is_beyond: Callable[[Integers, Floats], Mask]) -> _Tail:
        """The null mass of the tail marked by `is_beyond(values, log probabilities)`."""
        tilt, short, past = 0.0, 0.0, math.inf
        for _ in range(200):
            values, tilted, log_scale = self.against_null(side * tilt)
            values, tilted, log_scale = values[::side], tilted[::side], log_scale[::side]
            sound = np.flatnonzero(tilted > 1e-5 * tilted.max())
            logs = np.log(tilted[sound]) + log_scale[sound]
            beyond = is_beyond(values[sound], logs)
            if not beyond.any():
                if logs[-1] < _UNDERFLOW or values[sound[-1]] == (self.highest if side > 0 else 0):
                    return _Tail(0.0, -math.inf)
                short = tilt
            elif beyond[0] and tilt:
                past = tilt
            else:
                edge = sound[beyond.argmax()]
                relative = tilted[edge:] @ np.exp(log_scale[edge:] - log_scale[edge])
                return _Tail(math.exp(log_scale[edge] + math.log(relative)), logs[beyond.argmax()])
            tilt = min(2 * tilt + 50 / (len(sound) + 10), (short + past) / 2)
        raise ConvergenceError("the tail of the exact distribution was not found")

    def against_null(self, log_odds_ratio: float) -> tuple[Integers, Floats, Floats]:
        """A window's values and probabilities, and the log of what turns them into null ones."""
        first, probabilities = self.strata(log_odds_ratio)
        modes = first + probabilities.argmax(axis=1)
        tables = self._lowest + modes[:, None, None] * SIGNS
        at_modes = (
            -(hypergeometric_surprise(tables) + np.log(probabilities.max(axis=1))) @ self.copies
        )
        window = self._summed(first, probabilities)
        distances = window.values - int(modes @ self.copies)
        return window.values, window.probabilities, at_modes - log_odds_ratio * distances

    def _gaps(self, log_odds_ratio: float) -> tuple[Integers, Floats]:
        window = self.window(log_odds_ratio)
        return window.values - self.observed, window.probabilities

    @cached_property
    def _rough_estimate(self) -> tuple[float, float]:
        """The unconditional estimate and its error, which start the search in large tables."""
        if self.highest < _LARGE:
            return 0.0, 1.0

        def gap(guess: float) -> float:
            return float(self._approximate_moments(guess)[0] @ self.copies - self.observed)

        start = rising_root(gap, 0.0, 1.0)
        return start, float(self._approximate_moments(start)[1] @ self.copies) ** -0.5

    @cached_property
    def log_odds_ratio(self) -> float:
        """The conditional estimate, for a sum that is at neither end of its range."""

        def gap(guess: float) -> float:
            first, probabilities = self.strata(guess)
            means = probabilities @ np.arange(probabilities.shape[1])
            return float(int(first @ self.copies) - self.observed + means @ self.copies)

        return rising_root(gap, *self._rough_estimate)

    def estimate(self, level: float, mid_p: bool) -> tuple[float, float, float, float]:
        """The conditional estimate of the log odds ratio, its error, and Cornfield's limits."""

        def limit(side: int, start: float, step: float) -> float:
            def excess(log_odds_ratio: float) -> float:
                gap, probabilities = self._gaps(log_odds_ratio)
                shares = (side * gap < 0) + (gap == 0) * (0.5 if mid_p else 1)
                return -side * float(probabilities @ shares - (1 - level) / 2)

            return rising_root(excess, start + side * 2 * step, step)

        if self.observed == 0:
            return -math.inf, math.nan, -math.inf, limit(1, 0.0, 1.0)
        if self.observed == self.highest:
            return math.inf, math.nan, limit(-1, 0.0, 1.0), math.inf
        estimate = self.log_odds_ratio
        gap, probabilities = self._gaps(estimate)
        se = float(probabilities @ gap**2) ** -0.5
        return estimate, se, limit(-1, estimate, se), limit(1, estimate, se)
