"""Which linear functions of the parameters a design of short rank determines."""

from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats, Mask

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROUNDING = 1e-8  # of the largest entry in a column of the null space
_CANCELLED = 1e-7  # of the terms that a change is the sum of
_NOISE = 1e-12  # of a whole row, whose zeros may have been computed


def undetermined(contrasts: "Floats | csr_array", null_space: Floats) -> Mask:
    """The rows of `contrasts` that change along some column of `null_space`."""
    basis = null_space / np.abs(null_space).max(axis=0, initial=0)
    basis[np.abs(basis) < _ROUNDING] = 0
    sizes = abs(contrasts)
    noise = _CANCELLED * (sizes @ np.abs(basis)) + _NOISE * sizes.sum(axis=1)[:, None]
    return (np.abs(contrasts @ basis) > noise).any(axis=1)


def first_independent(rows: Floats, tolerance: float) -> list[int]:
    """The rows that lie further than `tolerance` from the span of those before them."""
    basis = np.zeros((min(rows.shape), rows.shape[1]))
    chosen: list[int] = []
    for index, row in enumerate(rows):
        known = basis[: len(chosen)]
        rest = row - known @ row @ known
        rest -= known @ rest @ known  # a second round removes the rounding of the first
        if (length := np.linalg.norm(rest)) > tolerance:
            basis[len(chosen)] = rest / length
            chosen.append(index)
            if len(chosen) == len(basis):
                break
    return chosen
