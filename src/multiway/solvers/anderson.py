"""Anderson's extrapolation of an iteration that converges slowly."""

import numpy as np

from multiway.arrays import Floats

_REMEMBERED = 12


class Anderson:
    """Mixes the points that the last few steps reached so that their steps would cancel."""

    def __init__(self) -> None:
        self._reached: list[Floats] = []
        self._steps: list[Floats] = []

    def beyond(self, reached: Floats, step: Floats) -> Floats:
        """A guess at the limit. `step` led to `reached`, and is scaled as its entries matter."""
        self._reached = [*self._reached[-_REMEMBERED:], reached]
        self._steps = [*self._steps[-_REMEMBERED:], step]
        mixture = np.linalg.lstsq(np.diff(self._steps, axis=0).T, step, rcond=1e-10)[0]
        return reached - mixture @ np.diff(self._reached, axis=0)

    def retreat(self) -> Floats:
        """After a bad guess: forget all but the last point reached, and give that."""
        self._reached, self._steps = self._reached[-1:], self._steps[-1:]
        return self._reached[0]
