"""Monte Carlo p-values from a sampler of statistics."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from multiway.arrays import Floats
from multiway.errors import check_seed, check_whole
from multiway.limits import check_limit
from multiway.results.p_value import PValue
from multiway.solvers.parallel import DEFAULT_SEED, check_executor, in_threads, replicate

Draw: TypeAlias = Callable[[np.random.Generator, int], Floats]
"""`draw(rng, size)` gives the statistic of `size` independent tables under the null hypothesis."""

MAX_SAMPLES = 10**9
"""Tables that one test may be asked to simulate."""

DEFAULT_SAMPLES = 9_999
FEWEST_SAMPLES = 199

WORK = 10**7
"""Cells that a test simulates by default, if that makes at least `FEWEST_SAMPLES` tables."""

MAX_WORK = 10**8
"""The most that a default p-value may cost, in hypergeometric draws."""

TOO_LARGE = PValue(None, "too sparse for chi-squared and too large to simulate")

FIRST_RUN = 1_999
"""Tables after which a statistic that is far beyond all of them ends the simulation."""

_BATCH_CELLS = 2**17
_BATCHES_AT_ONCE = 1_024
_OUT_OF_REACH = 4  # distances from the median to the 95th percentile: 8 deviations of a normal


class UpperBound(PValue):
    """A p-value that is only known to be no larger than its value."""

    def brief(self) -> str:
        shown = super().brief()
        return shown if shown.startswith("<") else f"≤ {shown}"

    def __str__(self) -> str:
        if self.value is None or self.value < 1e-300:
            return super().__str__()
        seed = "" if self.seed is None else f"; seed {self.seed}"
        return f"p {self.brief()} ({self.method}{seed})"


@dataclass(frozen=True)
class Simulation:
    """How much to simulate, from which seed and where.

    Attributes:
        samples: the number of tables; by default as many as the answer needs, within `most`.
    """

    samples: int | None = None
    seed: int = DEFAULT_SEED
    executor: Executor | None = None
    most: int = DEFAULT_SAMPLES

    def __post_init__(self) -> None:
        check_seed(self.seed)
        check_executor(self.executor)
        if self.samples is None:
            return
        check_whole("samples", self.samples)
        check_limit("simulated tables", self.samples, MAX_SAMPLES)

    def affords(self, cost: float) -> bool:
        """Whether tables of this cost were asked for, or enough of them fit the default budget."""
        return self.samples is not None or cost * FEWEST_SAMPLES <= MAX_WORK

    def size(self, cost: float, work: float = WORK) -> int:
        """The most tables to draw, if each takes `cost` out of `work`."""
        if self.samples is not None:
            return int(self.samples)
        affordable = int(work / max(cost, 1)) // 100 * 100 - 1
        return min(max(affordable, FEWEST_SAMPLES), self.most)


def run_simulation(
    draw: Draw, observed: float, cost: float, simulation: Simulation, method: str, width: float = 0
) -> PValue:
    """The chance of a statistic at least as large as `observed`, counting the data as a draw.

    Unless a number of tables is asked for, the run stops once the answer is clear.

    Args:
        draw: called with a generator and a batch size; it must pickle for a process executor.
        cost: the work for one table, such as its cells. It sets the default number of tables.
        width: a table's cells, if more than `cost`. Batches are sized to keep memory constant.
    """
    size, threshold = simulation.size(cost), with_ties(observed)
    batch = max(int(_BATCH_CELLS / max(cost, width, 1)), 1)
    if simulation.samples is None:
        return _sequential_p(draw, threshold, size, batch, simulation.seed, method)
    count = partial(_count, draw, threshold, batch)
    whole, rest = divmod(size, batch)
    first, last = np.random.SeedSequence(simulation.seed).spawn(2)
    reached = _count(draw, threshold, rest, np.random.default_rng(last)) if rest else 0
    for done in range(0, whole, _BATCHES_AT_ONCE):
        times = min(whole - done, _BATCHES_AT_ONCE)
        if simulation.executor is None:
            reached += sum(in_threads(count, map(np.random.default_rng, first.spawn(times))))
        else:
            reached += sum(replicate(count, times, seed=first, executor=simulation.executor))
    return counted_p(reached, size, simulation.seed, method)


def with_ties(statistic: float) -> float:
    """The least value that counts as reaching `statistic`, in spite of rounding."""
    if not math.isfinite(statistic):
        return statistic
    return statistic - 1e-7 * min(max(abs(statistic), 1), 100) - 1e-13 * abs(statistic)


def counted_p(reached: int, size: int, seed: int, method: str, inflation: float = 1) -> PValue:
    """The p-value when `reached` of `size` tables are as extreme as the data.

    `inflation` is the factor by which dependence among the tables raises the variance.
    """
    value = (reached + 1) / (size + 1)
    share = (reached + 1) / (size + 2)
    error = math.sqrt(inflation * share * (1 - share) / size)
    kind = PValue if reached else UpperBound
    return kind(value, f"{method}, {size:,} tables", error, size, int(seed))


def out_of_reach(statistics: Floats, observed: float) -> bool:
    """Whether more tables like these would only lower a p-value that is already at its floor."""
    if not observed > statistics.max():
        return False
    middle, high = np.quantile(statistics, [0.5, 0.95])
    return bool(observed > high + _OUT_OF_REACH * (high - middle))


def _count(draw: Draw, threshold: float, size: int, rng: np.random.Generator) -> int:
    return int(np.count_nonzero(draw(rng, size) >= threshold))


def _sequential_p(
    draw: Draw, threshold: float, size: int, batch: int, seed: int, method: str
) -> PValue:
    """Stop when the p-value is sure to end above 0.05, or when the statistic is out of reach."""
    rng = np.random.default_rng(seed)
    # Within the budget, a hundred tables that reach the statistic keep the error below a tenth.
    enough = max((size + 1) // 20, 100 if size > FEWEST_SAMPLES else 20)
    statistics, reached = np.empty(0), 0
    while len(statistics) < size and reached < enough:
        if len(statistics) == FIRST_RUN and out_of_reach(statistics, threshold):
            break
        goal = min(size, FIRST_RUN) if len(statistics) < FIRST_RUN else size
        step = min(batch, max(len(statistics), 4 * enough), goal - len(statistics))
        statistics = np.append(statistics, draw(rng, step))
        reached = int(np.count_nonzero(statistics >= threshold))
    return counted_p(reached, len(statistics), seed, method)
