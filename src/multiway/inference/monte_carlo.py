"""Monte Carlo p-values from a sampler of statistics."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError
from multiway.limits import check_limit
from multiway.results.p_value import PValue
from multiway.solvers.parallel import DEFAULT_SEED, replicate

Draw: TypeAlias = Callable[[np.random.Generator, int], Floats]
"""`draw(rng, size)` gives the statistic of `size` independent tables under the null hypothesis."""

MAX_SAMPLES = 10**9
"""Tables that one test may be asked to simulate."""

DEFAULT_SAMPLES = 9_999
FEWEST_SAMPLES = 199

WORK = 10**7
"""Cells that a test simulates by default, if that makes at least `FEWEST_SAMPLES` tables."""

_BATCH_CELLS = 2**19
_FIRST_BATCH = 999
_FIRST_BATCH_CELLS = 2**17

# A statistic this many standard deviations past the largest simulated one will not be reached.
_OUT_OF_REACH = 6


class UpperBound(PValue):
    """A p-value that is only known to be no larger than its value."""

    def __str__(self) -> str:
        seed = "" if self.seed is None else f"; seed {self.seed}"
        if self.value is None or self.value < 1e-300:
            return super().__str__()
        return f"p ≤ {self.value:.2g} ({self.method}{seed})"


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
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise InputError(f"seed must be a whole number from 0 up, not {self.seed!r}")
        if self.samples is None:
            return
        if not isinstance(self.samples, int | np.integer) or self.samples < 1:
            raise InputError(f"samples must be a positive whole number, not {self.samples!r}")
        check_limit("simulated tables", self.samples, MAX_SAMPLES)

    def size(self, cost: float, work: float = WORK) -> int:
        """The most tables to draw, if each takes `cost` out of `work`."""
        if self.samples is not None:
            return int(self.samples)
        affordable = int(work / max(cost, 1)) // 100 * 100 - 1
        return min(max(affordable, FEWEST_SAMPLES), self.most)


def simulated_p(
    draw: Draw,
    observed: float,
    *,
    cost: float = 1,
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
    method: str = "simulated given the margins",
) -> PValue:
    """The chance of a statistic at least as large as `observed`, counting the data as a draw.

    Args:
        draw: called with a generator and a batch size; it must pickle for a process executor.
        cost: the cells in one simulated table. It sets the size of a batch, so that memory
            stays constant, and the default number of tables.
        samples: exactly this many tables. By default the run stops once the answer is clear.
    """
    return run_simulation(draw, observed, cost, Simulation(samples, seed, executor), method)


def run_simulation(
    draw: Draw, observed: float, cost: float, simulation: Simulation, method: str
) -> PValue:
    """`simulated_p` with its options gathered."""
    size, threshold = simulation.size(cost), with_ties(observed)
    batch = max(int(_BATCH_CELLS / max(cost, 1)), 1)
    if simulation.samples is None:
        return _sequential_p(draw, threshold, size, cost, simulation.seed, method)
    whole, rest = divmod(size, batch)
    first, last = np.random.SeedSequence(simulation.seed).spawn(2)
    count = partial(_count, draw, threshold, batch)
    reached = sum(replicate(count, whole, seed=first, executor=simulation.executor))
    if rest:
        reached += _count(draw, threshold, rest, np.random.default_rng(last))
    return counted_p(reached, size, simulation.seed, method)


def with_ties(statistic: float) -> float:
    """The least value that counts as reaching `statistic`, in spite of rounding."""
    return statistic - 1e-9 * max(abs(statistic), 1) if math.isfinite(statistic) else statistic


def counted_p(reached: int, size: int, seed: int, method: str, inflation: float = 1) -> PValue:
    """The p-value when `reached` of `size` tables are as extreme as the data.

    `inflation` is the factor by which dependence among the tables raises the variance.
    """
    value = (reached + 1) / (size + 1)
    error = math.sqrt(inflation * value * (1 - value) / size)
    kind = PValue if reached else UpperBound
    return kind(value, f"{method}, {size:,} tables", error, size, int(seed))


def out_of_reach(statistics: Floats, observed: float) -> bool:
    """Whether more tables like these would only lower a p-value that is already at its floor."""
    finite = np.isfinite(statistics).all()
    return bool(finite and observed > statistics.max() + _OUT_OF_REACH * statistics.std())


def _count(draw: Draw, threshold: float, size: int, rng: np.random.Generator) -> int:
    return int(np.count_nonzero(draw(rng, size) >= threshold))


def _sequential_p(
    draw: Draw, threshold: float, size: int, cost: float, seed: int, method: str
) -> PValue:
    """Stop when the p-value is sure to end above 0.05, or when the statistic is out of reach."""
    rng = np.random.default_rng(seed)
    enough = max((size + 1) // 20, 20)
    statistics = np.empty(0)
    for batch in _batches(size, cost):
        statistics = np.append(statistics, draw(rng, batch))
        reached = np.flatnonzero(statistics >= threshold)
        if len(reached) >= enough:
            break
        if len(statistics) >= min(size, _FIRST_BATCH) and out_of_reach(statistics, threshold):
            break
    return counted_p(len(reached), len(statistics), seed, method)


def _batches(size: int, cost: float) -> Iterator[int]:
    """Batch sizes that start small, add up to `size`, and pass through 999."""
    largest = max(int(_BATCH_CELLS / max(cost, 1)), 1)
    done, batch = 0, min(max(int(_FIRST_BATCH_CELLS / max(cost, 1)), 1), _FIRST_BATCH)
    while done < size:
        step = min(batch, (min(size, _FIRST_BATCH) if done < _FIRST_BATCH else size) - done)
        yield step
        done, batch = done + step, min(2 * batch, largest)
