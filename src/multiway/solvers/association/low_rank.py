"""Low-rank matrices in a standard form."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats
from multiway.solvers.margins import ratio


class Scores(NamedTuple):
    """A sum of products. Each part is levels by dimensions, and may have leading axes."""

    rows: Floats
    columns: Floats
    strengths: Floats


def first_negative(columns: Floats) -> Floats:
    """For each column, the sign that makes negative its first entry that is clearly not zero."""
    sizes = np.abs(columns)
    first = (sizes > 1e-6 * sizes.max(axis=0, initial=0)).argmax(axis=0)
    return np.where(columns[first, np.arange(columns.shape[1])] > 0, -1.0, 1.0)


def centred(scores: Floats, weights: Floats) -> Floats:
    """Scores, with levels on their last axis but one, less their weighted mean."""
    return scores - (weights @ scores)[..., None, :]


def rotated(scores: Scores, weights: Sequence[Floats], equal: bool) -> Scores:
    """One layer's product with orthonormal scores, the strongest dimension first."""
    roots = [np.sqrt(side)[:, None] for side in weights]
    (rows, row_sizes), (columns, column_sizes) = (
        np.linalg.qr(side * root) for side, root in zip(scores[:2], roots, strict=True)
    )
    core = row_sizes * scores.strengths @ column_sizes.mT
    if equal:
        strengths, left = np.linalg.eigh(core)
        right = left.mT
    else:
        left, strengths, right = np.linalg.svd(core)
    rows, columns = ratio(rows @ left, roots[0]), ratio(columns @ right.mT, roots[1])
    return _strongest_first(Scores(rows, columns, strengths[..., None, :]))


def rescaled(scores: Scores, weights: Sequence[Floats]) -> Scores:
    """A product with scores of unit length, the strongest dimension first.

    Layers that share scores leave no rotation free, so the dimensions are not orthogonal.
    """
    row_sizes, column_sizes = (
        np.sqrt(mass @ side**2)[..., None, :]
        for side, mass in zip(scores[:2], weights, strict=True)
    )
    rows, columns = ratio(scores.rows, row_sizes), ratio(scores.columns, column_sizes)
    return _strongest_first(Scores(rows, columns, scores.strengths * row_sizes * column_sizes))


def _strongest_first(scores: Scores) -> Scores:
    order = np.argsort(-(scores.strengths**2).sum(axis=-2, keepdims=True), axis=-1)
    return Scores(*(np.take_along_axis(part, order, axis=-1) for part in scores))
