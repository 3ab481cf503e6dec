"""A bootstrap for equal margins that come from moves in a circle, and not from symmetry."""

from functools import partial

import numpy as np

from multiway.arrays import Floats
from multiway.inference.p_values.monte_carlo import Simulation, run_simulation
from multiway.results.p_value import PValue

_RIDGE = 1e-11  # settles the constant that each group of connected levels leaves open


def balanced_p(counts: Floats, simulation: Simulation) -> PValue | None:
    """The p-value of the score statistic, drawing from the nearest table with equal margins.

    Gives None for too many levels.
    """
    moves = counts - np.diag(counts.diagonal())
    cost = moves.size * (1 + len(moves) / 100)
    if not simulation.affords(cost):
        return None
    observed, pulls = _scores(moves)
    balanced = (moves * (1 - pulls[:, None] + pulls)).clip(0)  # by least modified chi-squared
    draw = partial(_draw, round(moves.sum()), balanced / balanced.sum())
    return run_simulation(draw, float(observed), cost, simulation, "simulated with equal margins")


def _scores(moves: Floats) -> tuple[Floats, Floats]:
    """The statistic of each table of moves, and the Lagrange multiplier of each level."""
    between, net = moves + moves.mT, (moves - moves.mT).sum(axis=-1)
    traffic = np.maximum(between.sum(axis=-1, keepdims=True), 1) * (1 + _RIDGE)
    pulls = np.linalg.solve(np.eye(net.shape[-1]) * traffic - between, net[..., None])[..., 0]
    return np.vecdot(net, pulls), pulls


def _draw(n: int, shares: Floats, rng: np.random.Generator, size: int) -> Floats:
    drawn = rng.multinomial(n, shares.ravel(), size).astype(float)
    return _scores(drawn.reshape(size, *shares.shape))[0]
