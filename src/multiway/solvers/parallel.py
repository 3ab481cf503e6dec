"""Spreading work over threads or a user's executor without changing the answer."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from multiway.errors import InputError, check_seed
from multiway.progress import tracked

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

DEFAULT_SEED = 0


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    work: Callable[[Item], Outcome], items: Iterable[Item], description: str = ""
) -> list[Outcome]:
    """Map work that releases the GIL over all cores, in order; described work has a bar."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(cores())
    try:
        outcomes = pool.map(work, items)
        return list(tracked(outcomes, description, len(items)) if description else outcomes)
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the queue


def check_executor(executor: object) -> None:
    """Refuse what cannot map work."""
    if not (executor is None or hasattr(executor, "map")):
        raise InputError(
            f"executor must be one of concurrent.futures, or like it, not {executor!r}"
        )


def replicate(
    work: Callable[[np.random.Generator], Outcome],
    times: int,
    *,
    seed: int | np.random.SeedSequence = DEFAULT_SEED,
    executor: Executor | None = None,
    description: str = "Simulating",
) -> list[Outcome]:
    """Run `work` on `times` independent streams, which depend on the seed and not on the workers.

    With a process or cluster executor `work` must pickle.
    """
    check_executor(executor)
    if not isinstance(seed, np.random.SeedSequence):
        check_seed(seed)
        seed = np.random.SeedSequence(seed)
    streams = [np.random.default_rng(child) for child in seed.spawn(times)]
    outcomes = map(work, streams) if executor is None else executor.map(work, streams)
    return list(tracked(outcomes, description, times))
