"""Integer bounds on the cells of a table with given margins."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import highspy
import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.progress import tracked

_PROPAGATION_ROUNDS = 100
_DIVES = 3
_OPTIMAL = highspy.HighsModelStatus.kOptimal
_INFEASIBLE = highspy.HighsModelStatus.kInfeasible
_DUAL_SIMPLEX, _PRIMAL_SIMPLEX = 1, 4


class NoTable(Exception):
    """No table of whole numbers has these margins."""


@dataclass(frozen=True, eq=False)
class Sums:
    """Equations on the cells.

    Attributes:
        rows: margins by cells, the equation that each cell enters.
        totals: what the cells of each equation add to.
    """

    rows: Integers
    totals: Floats

    @classmethod
    def of(cls, margins: Sequence[Floats], cells: Integers) -> "Sums":
        """From margins that broadcast against the table, for cells given as codes."""
        starts = np.cumsum([0, *(margin.size for margin in margins)])
        rows = [np.ravel_multi_index(tuple(cells), m.shape, mode="clip") for m in margins]
        return cls(rows + starts[:-1, None], np.concatenate([m.reshape(-1) for m in margins]))

    def add(self, values: Floats) -> Floats:
        """The left side of each equation."""
        spread = np.tile(values, len(self.rows))
        return np.bincount(self.rows.reshape(-1), spread, len(self.totals)).astype(float)


def propagate(sums: Sums) -> tuple[Floats, Floats]:
    """Valid bounds: a cell holds what the other cells of its equations can, or cannot, take."""
    lower, upper = np.zeros(sums.rows.shape[1]), sums.totals[sums.rows].min(axis=0)
    for _ in range(_PROPAGATION_ROUNDS):
        spare, room = sums.totals - sums.add(lower), sums.add(upper) - sums.totals
        if min(spare.min(), room.min()) < 0 or (lower > upper).any():
            raise NoTable
        raised = np.maximum(lower, upper - room[sums.rows].min(axis=0))
        lowered = np.minimum(upper, lower + spare[sums.rows].min(axis=0))
        if np.array_equal(raised, lower) and np.array_equal(lowered, upper):
            break
        lower, upper = raised, lowered
    return lower, upper


def has_table(sums: Sums, seconds: float) -> bool:
    """False if the equations are shown to have no solution in the time allowed."""
    try:
        _Search(sums, seconds).find_any()
    except NoTable:
        return False
    return True


def sharp_bounds(sums: Sums, known: Floats | None, seconds: float) -> tuple[Floats, Mask]:
    """Lower and upper bounds as two rows, and which of them some table is known to attain.

    `known` is a solution, if there is one to hand. Raises `NoTable`.
    """
    if not sums.rows.size:
        raise NoTable
    search = _Search(sums, seconds)
    if known is None:
        search.find_any()
    else:
        search.witness(known)
    cells = search.sums.rows.shape[1]
    # Linear programs first: they tighten every bound cheaply, and their tables prove most.
    for settle in (search.settle_by_diving, search.settle_by_branching):
        for task in tracked(range(2 * cells), "Bounding cells"):
            side, cell = divmod(2 * cells - 1 - task, cells)
            if search.is_open(side, cell) and search.seconds_left() > 0:
                settle(side, cell)
    return search.proved, search.proved == search.attained


class _Search:
    """Closes the gap between bounds that are proved and values that some table attains."""

    def __init__(self, sums: Sums, seconds: float) -> None:
        self.sums = sums
        self.deadline = time.monotonic() + seconds
        self.proved = np.array(propagate(sums))
        self.attained = np.full(self.proved.shape, [[np.inf], [-np.inf]])
        self.noise = 1e-6 + 1e-13 * sums.totals.max()
        self.rng = np.random.default_rng(0)
        self.linear = self._program(whole=False)

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def is_open(self, side: int, cell: int) -> bool:
        return bool(self.proved[side, cell] != self.attained[side, cell])

    def witness(self, values: Floats) -> bool:
        """Record a solution, if it is one in exact arithmetic."""
        table = np.rint(values)
        if (table < 0).any() or not np.array_equal(self.sums.add(table), self.sums.totals):
            return False
        np.minimum(self.attained[0], table, out=self.attained[0])
        np.maximum(self.attained[1], table, out=self.attained[1])
        return True

    def find_any(self) -> None:
        if self.witness(self.proved[0]) or self._dive():
            return
        program = self._program(whole=True)
        status = self._run(program)
        if status == _INFEASIBLE:
            raise NoTable
        if status == _OPTIMAL:
            self.witness(self._solution(program))

    def settle_by_diving(self, side: int, cell: int) -> None:
        program, sign = self.linear, 1 - 2 * side
        program.setOptionValue("simplex_strategy", _PRIMAL_SIMPLEX)
        program.changeColCost(cell, sign)
        if self._run(program) == _OPTIMAL:
            bound = sign * math.ceil(program.getObjectiveValue() - self.noise) + 0.0
            self.proved[side, cell] = bound
            if not self.witness(self._solution(program)) or self.is_open(side, cell):
                program.setOptionValue("simplex_strategy", _DUAL_SIMPLEX)
                program.changeColBounds(cell, bound, bound)
                for _ in range(_DIVES):
                    if not self.is_open(side, cell) or self._dive():
                        break
                program.changeColBounds(cell, *self.proved[:, cell])
        program.changeColCost(cell, 0)

    def settle_by_branching(self, side: int, cell: int) -> None:
        program, sign = self._program(whole=True), 1 - 2 * side
        program.changeColCost(cell, sign)
        status = self._run(program)
        if program.getSolution().value_valid:
            self.witness(self._solution(program))
        if status in (_OPTIMAL, highspy.HighsModelStatus.kTimeLimit):
            dual = np.ceil(program.getInfo().mip_dual_bound - self.noise)
            best = min(max(dual, sign * self.proved[side, cell]), sign * self.attained[side, cell])
            self.proved[side, cell] = sign * best + 0.0

    def _dive(self) -> bool:
        """Round up one fractional cell at a time, until the solution is whole or there is none."""
        program, raised, found = self.linear, list[int](), False
        while len(raised) <= self.proved.size and self._run(program) == _OPTIMAL:
            values = self._solution(program)
            fractional = np.flatnonzero(np.abs(values - np.rint(values)) > 1e-4)
            if not len(fractional):
                found = self.witness(values)
                break
            merit = values[fractional] % 1 + 0.1 * self.rng.random(len(fractional))
            cell = int(fractional[merit.argmax()])
            program.changeColBounds(cell, math.ceil(values[cell]), self.proved[1, cell])
            raised.append(cell)
        for cell in raised:
            program.changeColBounds(cell, *self.proved[:, cell])
        return found

    def _run(self, program: highspy.Highs) -> highspy.HighsModelStatus:
        # HiGHS counts its limit from the first run of a program.
        program.setOptionValue("time_limit", program.getRunTime() + max(self.seconds_left(), 0))
        program.run()
        return program.getModelStatus()

    @staticmethod
    def _solution(program: highspy.Highs) -> Floats:
        return np.array(program.getSolution().col_value)

    def _program(self, whole: bool) -> highspy.Highs:
        margins, cells = self.sums.rows.shape
        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = cells, len(self.sums.totals)
        model.col_cost_ = np.zeros(cells)
        model.col_lower_, model.col_upper_ = self.proved
        model.row_lower_ = model.row_upper_ = self.sums.totals
        model.a_matrix_.start_ = np.arange(cells + 1) * margins
        model.a_matrix_.index_ = self.sums.rows.T.reshape(-1)
        model.a_matrix_.value_ = np.ones(margins * cells)
        program = highspy.Highs()
        program.silent()
        if whole:
            model.integrality_ = [highspy.HighsVarType.kInteger] * cells
            program.setOptionValue("mip_rel_gap", 0.0)
        program.passModel(model)
        return program
