"""The search for the best of the branches on which some constraints hold."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, count, islice

import numpy as np
from scipy.special import softmax

from multiway.arrays import Floats, Integers, Shape
from multiway.errors import ConvergenceError
from multiway.solvers.constraints.constrained import Solution, minimise
from multiway.solvers.constraints.restrictions import Restriction
from multiway.solvers.designs.design import Span
from multiway.solvers.divergence import divergence

_RESCUE_STARTS = 4
_MOST_FAILURES = 6  # each takes as long as twenty successes
_SAME = 1e-4  # ends whose divergences differ by less are on one branch
_PERFECT = 1e-9

# Softnesses. A firm start keeps to the nearest branch, but from afar it is drawn to a singular one.
_FIRM = 1e-6
_YIELDING = 1e-3


@dataclass(frozen=True)
class Search:
    """`minimise` from several starts. The counts are those of some flat `cells` of a table."""

    counts: Floats
    cells: Integers
    shape: Shape
    restrictions: Sequence[Restriction]
    power: float
    span: Span | None
    seed: int

    def best(self, fewest: int, most: int, near: Floats | None, *, bold: bool) -> Solution | None:
        """The best end, or None if every start fails.

        Args:
            fewest: the starts to try while all end alike; otherwise there are `most`.
            near: probabilities that meet the restrictions. If they lead anywhere, that is all.
            bold: whether the first start may stray far from the restrictions.
        """
        if near is not None and (found := self._descend(near, _FIRM, careful=False)):
            return found
        best, counts = None, self.counts
        values: list[float] = []
        origins = islice(self._origins(), not bold, max(most, _RESCUE_STARTS) + (not bold))
        for tried, (start, softness) in enumerate(origins, start=1):
            careful = tried == 1 + bold or (best is None and tried > 1)
            if found := self._descend(start, softness, careful=careful):
                value = divergence(counts, found.probabilities * counts.sum(), self.power)
                if best is None or value + 1e-7 * (1 + value) < min(values):
                    best = found
                values.append(value)
            if values:
                alike = len(values) == tried and np.ptp(values) < _SAME * (1 + min(values) / 100)
                weary = tried >= fewest and tried - len(values) >= _MOST_FAILURES
                if tried >= (fewest if alike else most) or weary or min(values) < _PERFECT:
                    break
        return best

    def _descend(self, start: Floats | None, softness: float, *, careful: bool) -> Solution | None:
        with suppress(ConvergenceError):
            return minimise(
                self.counts,
                self.restrictions,
                power=self.power,
                span=self.span,
                start=start,
                softness=softness,
                careful=careful,
            )
        return None

    def _origins(self) -> Iterator[tuple[Floats | None, float]]:
        """Starts with their softness: from the data, from the even table, then by turns."""
        counts, span, size = self.counts, self.span, len(self.counts)
        yield None, 1.0
        yield np.full(size, 1 / size), _FIRM
        rng = np.random.default_rng(self.seed)
        while span is not None:
            logs = span.design.apply(rng.normal(size=span.design.n_parameters))[span.cells]
            yield softmax(logs / max(logs.std(), 1)), _FIRM
        yield None, _FIRM
        yield None, _YIELDING
        raised = np.log(counts + counts.mean() / 10)
        for turn in count():
            strength = (1.0, 2.0, 0.5)[turn % 3]
            yield self._trend(rng, strength), _FIRM
            yield self._trend(rng, -strength), _FIRM
            centre = raised if turn % 2 else 0.0
            yield softmax(centre + 2 * rng.normal(size=size)), _YIELDING / 10 ** (turn % 3)

    def _trend(self, rng: np.random.Generator, strength: float) -> Floats:
        """The data's margins, associated along random rising scores.

        Branches tend to meet at independence, which draws in most starts that have no pattern.
        """
        logs, scores = np.zeros(len(self.counts)), []
        for codes in np.unravel_index(self.cells, self.shape):
            logs += np.log(np.bincount(codes, self.counts) / self.counts.sum() + 0.02)[codes]
            if np.ptp(codes):
                rising = np.cumsum(rng.exponential(size=codes.max() + 1))[codes]
                scores.append((rising - rising.mean()) / rising.std())
        for first, second in combinations(scores, 2):
            logs += strength / (len(scores) - 1) * first * second
        return softmax(logs)
