"""The search for the best of the branches on which some constraints hold."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from multiway.arrays import Floats
from multiway.errors import ConvergenceError
from multiway.solvers.constraints.constrained import Solution, minimise
from multiway.solvers.constraints.restrictions import Restriction
from multiway.solvers.designs.design import Span
from multiway.solvers.divergence import divergence

_RESCUE_STARTS = 3
_FIRM = 1e-6  # a softness that keeps to the branch nearest the start


@dataclass(frozen=True)
class Search:
    """`minimise` from several starts."""

    counts: Floats
    restrictions: Sequence[Restriction]
    power: float
    span: Span | None
    seed: int

    def best(self, starts: int, near: Floats | None, *, bold: bool) -> Solution | None:
        """The best end, or None if every start fails."""
        if near is not None and (found := self._descend(near, _FIRM, careful=False)):
            return found
        best, least, counts = None, math.inf, self.counts
        origins = islice(self._origins(), int(not bold), max(starts, _RESCUE_STARTS) + 1)
        for tried, (start, softness) in enumerate(origins, start=1):
            careful = tried == 1 + bold or (best is None and tried > 1)
            if found := self._descend(start, softness, careful=careful):
                value = divergence(counts, found.probabilities * counts.sum(), self.power)
                if best is None or value < least - 1e-7 * (1 + least):
                    best, least = found, value
            if best is not None and (tried >= starts or least < 1e-9):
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
        """Starts with their softness: from the data, from the even table, then at random."""
        size, span = len(self.counts), self.span
        yield None, 1.0
        yield np.full(size, 1 / size), _FIRM
        if span is None:
            yield None, _FIRM
        rng = np.random.default_rng(self.seed)
        while True:
            logs = rng.normal(size=size)
            if span is not None:
                logs = span.design.apply(rng.normal(size=span.design.n_parameters))[span.cells]
                logs /= max(logs.std(), 1)
            yield np.exp(logs) / np.exp(logs).sum(), _FIRM
