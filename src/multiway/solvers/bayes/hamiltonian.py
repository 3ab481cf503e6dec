"""Hamiltonian Monte Carlo for a smooth posterior with one mode, all chains in step."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from multiway.arrays import Floats
from multiway.progress import tracked
from multiway.solvers.newton import maximise

LogDensity: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""From points (k, p) to log densities (k,), not finite where impossible, and gradients (k, p)."""

_ACCEPTANCE = 0.85
_WARM_UP = (100, 200, 300, 150)  # the scale is estimated anew after each stage but the last
_MOST_LEAPS = 64
_LONGEST_STEP = 1.5
_DIVERGENT = 1000  # an energy error that no stable trajectory has


class Density(NamedTuple):
    """A log density over named parameters, with a point at which it is finite."""

    names: Sequence[str]
    start: Floats
    evaluate: LogDensity


def sample(
    density: Density, chains: int, draws: int, rng: np.random.Generator
) -> tuple[Floats, int]:
    """Draws as chains by draws by parameters, and the number of divergent trajectories.

    The warm-up starts from the normal approximation at the mode and refines its covariance.
    """
    mode, root = _laplace(density)
    points = mode + rng.standard_normal((chains, len(mode))) @ root.T
    with np.errstate(all="ignore"):
        # A start far down a steep wall would take the whole warm-up to return.
        fall = density.evaluate(mode[None])[0] - density.evaluate(points)[0]
        points[~(fall < 10 * len(mode))] = mode
        walker = _Walker(density.evaluate, points, mode, root, rng)
        for stage, length in enumerate(tracked(_WARM_UP, "Warming up"), start=1):
            path = np.array([walker.move(1 / math.sqrt(i + 10)) for i in range(length)])
            if walker.step > _LONGEST_STEP * 0.8:  # the approximation needs no refining
                break
            if stage < len(_WARM_UP):
                walker.rescale(path[length // 4 :].reshape(-1, len(mode)))
        walker.divergences = 0
        path = np.array([walker.move(0) for _ in tracked(range(draws), "Sampling")])
    return path.swapaxes(0, 1), walker.divergences


def _laplace(density: Density) -> tuple[Floats, Floats]:
    """The mode, and a square root of the covariance of the normal approximation there."""

    def evaluate(point: Floats) -> tuple[float, Floats]:
        values, gradients = density.evaluate(point[None])
        return float(values[0]), gradients[0]

    def root_at(point: Floats) -> Floats:
        shifts = 1e-5 * np.eye(len(point))
        bend = (density.evaluate(point - shifts)[1] - density.evaluate(point + shifts)[1]) / 2e-5
        sizes, axes = np.linalg.eigh((bend + bend.T) / 2)
        return axes / np.sqrt(np.maximum(np.abs(sizes), 1e-6))

    def direction(point: Floats, gradient: Floats) -> tuple[Floats, float]:
        root = root_at(point)
        step = root @ (gradient @ root)
        return step, float(gradient @ step)

    mode, _ = maximise(evaluate, direction, density.start, tolerance=1e-6)
    return mode, root_at(mode)


class _Walker:
    """The chains' positions, with the step size and the normal approximation that they share."""

    def __init__(
        self,
        evaluate: LogDensity,
        points: Floats,
        centre: Floats,
        root: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._evaluate, self._points, self._rng = evaluate, points, rng
        self._centre, self._root, self._whiten = centre, root, np.linalg.inv(root).T
        self._values, self._gradients = evaluate(points)
        self.step = len(root) ** -0.25
        self.divergences = 0

    def move(self, adaptation: float) -> Floats:
        """One trajectory of random length, which is accepted or not for each chain.

        Under the normal approximation the motion is an exact rotation, so only what the density
        departs from it needs small steps (split Hamiltonian Monte Carlo).
        """
        rng, root = self._rng, self._root
        step = self.step * rng.uniform(0.5, 1)
        leaps = min(math.ceil(rng.uniform(1, 2.5) / step), _MOST_LEAPS)
        cos, sin = math.cos(step), math.sin(step)
        momenta = rng.standard_normal(self._points.shape)
        before = self._values - (momenta**2).sum(axis=1) / 2
        places = (self._points - self._centre) @ self._whiten
        push = step / 2 * (self._gradients @ root + places)
        for _ in range(leaps):
            momenta = momenta + push
            places, momenta = cos * places + sin * momenta, cos * momenta - sin * places
            points = self._centre + places @ root.T
            values, gradients = self._evaluate(points)
            push = step / 2 * (gradients @ root + places)
            momenta += push
        gain = values - (momenta**2).sum(axis=1) / 2 - before
        gain = np.where(np.isfinite(gain), gain, -np.inf)
        chances = np.exp(np.minimum(gain, 0))
        taken = rng.random(len(points)) < chances
        self._points = np.where(taken[:, None], points, self._points)
        self._values = np.where(taken, values, self._values)
        self._gradients = np.where(taken[:, None], gradients, self._gradients)
        if adaptation:
            change = math.exp(adaptation * (chances.mean() - _ACCEPTANCE))
            self.step = min(self.step * change, _LONGEST_STEP)
        self.divergences += int((gain < -_DIVERGENT).sum())
        return self._points

    def rescale(self, points: Floats) -> None:
        """Blend the mean and covariance of these points with those in use."""
        share = len(points) / (len(points) + 5 * len(self._root))
        whitened = np.atleast_2d(np.cov((points @ self._whiten).T))
        blend = share * whitened + (1 - share) * np.eye(len(whitened))
        self._root = self._root @ np.linalg.cholesky(blend)
        self._whiten = np.linalg.inv(self._root).T
        self._centre = share * points.mean(axis=0) + (1 - share) * self._centre
