"""A reversible Markov chain on a fibre (Diaconis and Sturmfels)."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Integers
from multiway.solvers.fibres import sampling_loops as loops
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.fibres.moves import MoveFinder, acceptance, squares

_BLOCK_CELLS = 2**19
_LOOKED_UP_FACTORIALS = 2**16 - 1
_STEP_IN_DEVIATIONS = 3.5


class Chain:
    """Metropolis steps along the given moves, or else along moves found from the fit.

    Attributes:
        sweep: roughly the proposals that it takes to renew a table; infinite with no moves.
    """

    def __init__(self, fibre: Fibre, given: Integers | None = None) -> None:
        moves = MoveFinder(fibre).stock() if given is None else csr_array(given, dtype=float)
        self._counts, self.expected = fibre.counts, fibre.expected
        self._moves = tuple(a.astype(np.int32) for a in (moves.indptr, moves.indices, moves.data))
        deviations = (squares(moves) @ (1 / fibre.expected)) ** -0.5
        self._reach = np.maximum(_STEP_IN_DEVIATIONS * deviations, 1)
        self._tilt = np.zeros(moves.shape[0]) if fibre.offset is None else moves @ fibre.offset
        self._logs = loops.log_factorials(min(fibre.n, _LOOKED_UP_FACTORIALS))
        self.has_moves, self.sweep = moves.shape[0] > 0, np.inf
        if self.has_moves:
            free = min(fibre.df, np.minimum(fibre.expected, 1).sum())
            self.sweep = free / np.minimum(acceptance(moves, fibre), 0.5).mean() / 2

    def run(self, size: int, thinning: int, rng: np.random.Generator) -> Iterator[Integers]:
        """`size` tables in blocks, `thinning` proposals apart, starting next to the data."""
        table = self._counts.copy()
        block = max(_BLOCK_CELLS // len(table), 1)
        for done in range(0, size, block):
            tables = np.empty((min(block, size - done), len(table)), dtype=np.int64)
            seed = loops.seed_from(rng)
            loops.walk(
                table, self._moves, self._reach, self._tilt, self._logs, thinning, seed, tables
            )
            yield tables
