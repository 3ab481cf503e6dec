"""A constrained model to first order: its degrees of freedom, and how it follows the counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import qr

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.constraints.restrictions import Restriction, halved_jacobian, threads_for
from multiway.solvers.designs.design import Information, Span
from multiway.solvers.margins import ratio

# A constraint is redundant when the others leave this share of its gradient.
_REDUNDANT = 3e-6
# Squared shares. If none lies between these two, a quick factorisation settles the rank.
_CLEARLY_APART = 1e-5
_CLEARLY_REDUNDANT = 1e-13


@dataclass(frozen=True)
class Piece:
    """Restrictions on the shares that some cells have of their own total."""

    cells: Integers
    restrictions: Sequence[Restriction]

    def values(self, p: Floats) -> Floats:
        """All the functions, given the probabilities of the whole table."""
        shares = p[self.cells] / p[self.cells].sum()
        return np.concatenate([[], *(each.values(shares) for each in self.restrictions)])

    def jacobian(self, p: Floats) -> Floats:
        """Their derivative by the probabilities of these cells, with the total held."""
        total = p[self.cells].sum()
        blocks = [each.jacobian(p[self.cells] / total) for each in self.restrictions]
        rows = np.vstack([np.empty((0, len(self.cells))), *blocks])
        rows /= total
        return rows


class Tangent:
    """The linear approximation at `p`, the probabilities of all cells.

    Args:
        pieces: the restrictions that bind, on separate groups of the positive cells.
        strata: each cell's number in the margin that sampling fixed.
        span: a loglinear working model on the positive cells.
    """

    def __init__(
        self, p: Floats, pieces: Sequence[Piece], strata: Integers, span: Span | None = None
    ) -> None:
        self.p, self.pieces, self._strata, self.span = p, pieces, strata, span

    @cached_property
    def independent(self) -> list[Integers]:
        """For each piece, functions that imply its others to first order."""
        with threads_for(self.pieces[0].restrictions if self.pieces else (), len(self.p)):
            return [self._independent(piece) for piece in self.pieces]

    @property
    def rank(self) -> int:
        """The number of independent constraints."""
        return sum(map(len, self.independent))

    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        leverage = (self.p > 0) * 1.0 if self.span is None else self._information.leverage()
        return np.clip(leverage - self.bearing(), 0, 1)

    def bearing(self) -> Floats:
        """The leverage that the constraints take from each cell; it sums to their rank."""
        bearing = np.zeros(len(self.p))
        for piece, basis in zip(self.pieces, self._bases, strict=True):
            bearing[piece.cells] = np.einsum("ij,ij->i", basis, basis)
        return bearing

    def project(self, change: Floats) -> Floats:
        """The change in the fitted counts when the counts change by `change`."""
        return self.p * self._follow(ratio(change, self.p)[None])[0]

    def influence(self, gradient: Floats) -> Floats:
        """From derivatives by the fitted probabilities to derivatives by the observed ones."""
        return self._follow(self.centred(gradient, self.p))

    def centred(self, rows: Floats, weights: Floats, cells: Integers | None = None) -> Floats:
        """Each row less its weighted mean in each stratum."""
        strata = self._strata if cells is None else self._strata[cells]
        if strata.min() == strata.max():
            return rows - (rows @ weights / weights.sum())[:, None]
        totals = totals_by(strata, weights)
        means = [ratio(totals_by(strata, row * weights), totals) for row in rows]
        return rows - np.reshape(means, (len(rows), len(totals)))[:, strata]

    def _follow(self, rows: Floats) -> Floats:
        followed = self._in_working_model(rows)
        for piece, basis in zip(self.pieces, self._bases, strict=True):
            root = np.sqrt(self.p[piece.cells])
            followed[:, piece.cells] -= ratio((rows[:, piece.cells] * root) @ basis @ basis.T, root)
        return followed

    def _in_working_model(self, rows: Floats) -> Floats:
        if self.span is None:
            return rows * (self.p > 0)
        projected = [self._information.project(row * self.p) for row in rows]
        return ratio(np.reshape(projected, rows.shape), self.p)

    @cached_property
    def _information(self) -> Information:
        assert self.span is not None
        return self.span.information(self.p)

    @cached_property
    def _bases(self) -> list[Floats]:
        """For each piece, orthonormal columns spanning the Pearson residuals that it allows."""
        bases = []
        for piece, chosen in zip(self.pieces, self.independent, strict=True):
            p = self.p[piece.cells]
            rows = self.centred(piece.jacobian(self.p)[chosen], p, piece.cells)
            if self.span is not None:
                rows = self._in_working_model(self._on_all_cells(rows, piece))[:, piece.cells]
            rows *= np.sqrt(p)
            bases.append(qr(rows.T, overwrite_a=True, mode="economic", pivoting=True)[0])
        return bases

    def _independent(self, piece: Piece) -> Integers:
        if not piece.restrictions:
            return np.arange(0)
        p, strata = self.p[piece.cells], self._strata[piece.cells]
        halved = halved_jacobian(piece.restrictions, p)
        if halved is not None and self.span is None and strata.min() == strata.max():
            gram = halved.less(halved @ p / p.sum()).gram(np.ones(len(p)))
            lengths = np.sqrt(halved.gram(np.ones(len(p))).diagonal())
            if (chosen := _plain_basis(ratio(gram, np.outer(lengths, lengths)))) is not None:
                return chosen
        rows = piece.jacobian(self.p)
        # Cells are scaled to a like effect, so that a tiny fitted count hides no constraint.
        scale = p / p.sum()
        if self.span is None:
            scale = 1 / (1 + sum(each.sensitivity(scale) for each in piece.restrictions))
        lengths = np.sqrt(np.einsum("ij,ij,j->i", rows, rows, scale**2))
        rows = self.centred(rows, p, piece.cells)
        rows *= scale
        rows /= np.where(lengths > 1e-12 * lengths.max(), lengths, np.inf)[:, None]
        if self.span is not None:
            span, whole = self.span, self._on_all_cells(rows, piece)
            rows = np.array([span.design.apply(span.coordinates(r))[piece.cells] for r in whole])
        if (chosen := _plain_basis(rows @ rows.T)) is not None:
            return chosen
        _, upper, order = qr(rows.T, overwrite_a=True, mode="raw", pivoting=True)
        return np.sort(order[: np.count_nonzero(np.abs(upper.diagonal()) > _REDUNDANT)])

    def _on_all_cells(self, rows: Floats, piece: Piece) -> Floats:
        whole = np.zeros((len(rows), len(self.p)))
        whole[:, piece.cells] = rows
        return whole


def _plain_basis(gram: Floats) -> Integers | None:
    """Independent rows, from their products; None if rounding could hide the answer."""
    if gram.diagonal().min() <= _CLEARLY_APART:
        return None
    factor = Cholesky(gram, _CLEARLY_APART)
    if factor.rank < len(gram) and factor.rank < Cholesky(gram, _CLEARLY_REDUNDANT).rank:
        return None
    return np.sort(factor.independent)


def totals_by(groups: Integers, values: Floats | Mask, size: int = 0) -> Floats:
    """The sum of the values in each group."""
    return np.bincount(groups, values, size).astype(float, copy=False)
