"""Newton's method with step halving: the one ascent loop of the unconstrained models."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from multiway.arrays import Floats
from multiway.errors import ConvergenceError

State = TypeVar("State")

_HALVINGS = 50


def maximise(
    evaluate: Callable[[Floats], tuple[float, State]],
    direction: Callable[[Floats, State], tuple[Floats, float]],
    start: Floats,
    *,
    tolerance: float = 1e-12,
    max_steps: int = 200,
) -> tuple[Floats, State]:
    """Climb from `start` to a maximum, and return it with its state.

    `evaluate(point)` gives the objective (not finite where the point is infeasible) and whatever
    `direction` can reuse. `direction(point, state)` gives an uphill step and its decrement, the
    gradient times the step. The climb ends with the first step whose decrement is within
    `tolerance`, or is small and no longer falls because of rounding.
    """
    point, previous = start, np.inf
    value, state = evaluate(point)
    for _ in range(max_steps):
        step, decrement = direction(point, state)
        rounding = 1e-13 * abs(value)
        for _ in range(_HALVINGS):
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                trial_value, trial_state = evaluate(point + step)
            if np.isfinite(trial_value) and trial_value >= value - rounding - tolerance:
                break
            step = step / 2
        else:
            raise ConvergenceError("the fit stalled: no step raises the likelihood")
        point, value, state = point + step, trial_value, trial_state
        if decrement <= tolerance or previous <= decrement <= 1e6 * tolerance + rounding:
            return point, state
        previous = decrement
    raise ConvergenceError(f"the fit did not converge in {max_steps} Newton steps")
