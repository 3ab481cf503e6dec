"""A stock of moves for a Markov chain on a fibre, chosen to suit the fitted counts.

The choice looks at the fitted counts and never at the table, so it is the same from every table
of the fibre. That keeps the chain reversible, which is all that the test needs to be valid.
"""

import math

import numpy as np
from scipy.sparse import csr_array, vstack

from multiway.arrays import Floats, Integers
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.fibres.fibre import Fibre

_MOST_MOVES = 2**16
_HIGHEST_ORDER = 6
_CHEAP_LATTICE = 128
_PILOT = 512
_BREEDING_ROUNDS = 2
_ZERO = 1e-9


class MoveFinder:
    """Finds moves as contrasts on small cubes of cells, from the lattice basis, and as sums."""

    def __init__(self, fibre: Fibre) -> None:
        self._fibre = fibre
        self._rng = np.random.default_rng(0)
        # A change keeps the sufficient statistics if it keeps two random combinations of them.
        design = fibre.design
        probes = (design.apply(self._rng.normal(size=design.n_parameters)) for _ in range(2))
        self._probes = np.array([probe / np.abs(probe).max() for probe in probes])
        self._column = np.full(design.n_cells, -1)
        self._column[fibre.cells] = np.arange(len(fibre.cells))
        self._labels = self._rng.normal(size=len(fibre.cells))
        self._occupied = -np.expm1(-fibre.expected)

    def stock(self) -> csr_array:
        """Moves by cells. The sparser the table, the more moves each cell needs."""
        fibre = self._fibre
        crowding = self._occupied @ fibre.expected / fibre.n
        size = int(min(fibre.df * min(4 / crowding**3, 200) + 20, _MOST_MOVES))
        # Cubes alone reach everywhere in a hierarchical model that has lost no cell.
        whole = isinstance(fibre.design, CornerDesign) and len(fibre.cells) == fibre.design.n_cells
        basis = None if whole and len(fibre.cells) > _CHEAP_LATTICE else fibre.short_basis
        kept = csr_array(np.zeros((0, len(fibre.cells))) if basis is None else basis, dtype=float)
        moves = self._best([kept, *self._cube_moves(2 * size)], size)
        for _ in range(_BREEDING_ROUNDS if moves.shape[0] else 0):
            moves = self._best([moves, self._sums(vstack([moves, kept], "csr"), size)], size)
        return vstack([moves, kept], "csr")

    def _cube_moves(self, count: int) -> list[csr_array]:
        found = []
        hierarchical = isinstance(self._fibre.design, CornerDesign)
        variables = sum(size > 1 for size in self._fibre.shape)
        for order in range(1, min(variables, _HIGHEST_ORDER) + 1):
            signs = (-1.0) ** np.indices((2,) * order).sum(axis=0).reshape(-1)
            share = np.mean(np.abs(self._probes[0, self._cubes(order, _PILOT)] @ signs) < _ZERO)
            if hierarchical and not share:
                continue
            cubes = self._cubes(order, count * 8 // max(len(signs), 8))
            cubes = cubes[(self._column[cubes] >= 0).all(axis=1)]
            change = self._probes[0, cubes] @ signs
            still = np.abs(change) < _ZERO
            found.append(self._as_matrix(cubes[still], signs))
            if not hierarchical:
                found.append(
                    self._cancelling(self._as_matrix(cubes[~still], signs), change[~still])
                )
            if share == 1:
                break
        return found

    def _cubes(self, order: int, count: int) -> Integers:
        """Corners of cubes, each of whose `order` edges changes its own group of variables."""
        fibre, rng = self._fibre, self._rng
        shape = np.array(fibre.shape)
        strides = (math.prod(fibre.shape) // shape.cumprod())[shape > 1]
        sizes = shape[shape > 1]
        shares = np.sqrt(self._occupied)
        origins = rng.choice(fibre.cells, count, p=shares / shares.sum())
        partners = rng.choice(fibre.cells, count, p=self._occupied / self._occupied.sum())
        here, there = (cells[:, None] // strides % sizes for cells in (origins, partners))
        groups = rng.permuted(np.tile(np.arange(len(sizes)), (count, 1)), axis=1)
        leading = groups < order
        another = (here + 1 + (rng.random(here.shape) * (sizes - 1)).astype(int)) % sizes
        there = np.where(leading & (there == here), another, there)
        joins = rng.random(here.shape) < rng.uniform(-1, 1, (count, 1))
        steps = (there - here) * strides * (leading | joins)
        groups = np.where(leading, groups, rng.integers(order, size=here.shape))
        cubes = origins[:, None]
        for group in range(order):
            edge = (steps * (groups == group)).sum(axis=1, keepdims=True)
            cubes = np.hstack([cubes, cubes + edge])
        return cubes

    def _as_matrix(self, cubes: Integers, signs: Floats) -> csr_array:
        starts = np.arange(len(cubes) + 1) * len(signs)
        parts = np.tile(signs, len(cubes)), self._column[cubes].reshape(-1), starts
        return csr_array(parts, shape=(len(cubes), len(self._fibre.cells)))

    def _cancelling(self, contrasts: csr_array, change: Floats) -> csr_array:
        """Differences of contrasts that change the sufficient statistics in the same way."""
        order = np.argsort(np.abs(change))
        equal = np.diff(np.abs(change)[order]) < _ZERO
        first, second = order[:-1][equal], order[1:][equal]
        moves = _combined(contrasts, first, second, -np.sign(change[first] * change[second]))
        return moves[np.abs(moves @ self._probes[:, self._fibre.cells].T).max(axis=1) < _ZERO]

    def _sums(self, moves: csr_array, count: int) -> csr_array:
        """Sums of two moves that cancel in a cell; they step over a negative count."""
        by_cell = moves.tocsc()
        first = self._rng.integers(by_cell.nnz, size=count)
        cell = np.searchsorted(by_cell.indptr, first, side="right") - 1
        second = self._rng.integers(by_cell.indptr[cell], by_cell.indptr[cell + 1])
        signs = -np.sign(by_cell.data[first] * by_cell.data[second])
        return _combined(moves, by_cell.indices[first], by_cell.indices[second], signs)

    def _best(self, parts: list[csr_array], size: int) -> csr_array:
        """The distinct moves that matter most to some cell."""
        moves = vstack(parts, "csr")
        labels, distinct = np.unique(np.round(np.abs(moves @ self._labels), 9), return_index=True)
        moves = moves[distinct[labels > 0]]
        if moves.shape[0] <= size:
            return moves
        rates = np.repeat(acceptance(moves, self._fibre), np.diff(moves.indptr))
        shares = rates / np.bincount(moves.indices, rates)[moves.indices]
        return moves[np.argsort(-np.maximum.reduceat(shares, moves.indptr[:-1]))[:size]]


def acceptance(moves: csr_array, fibre: Fibre) -> Floats:
    """Roughly the chance that a random table of the fibre takes each move."""
    return np.exp(-np.minimum(squares(moves) @ fibre.stiffness / 2, 500))


def squares(moves: csr_array) -> csr_array:
    """The moves with each entry squared."""
    return csr_array((moves.data**2, moves.indices, moves.indptr), shape=moves.shape)


def _combined(moves: csr_array, first: Integers, second: Integers, signs: Floats) -> csr_array:
    added = moves[second]
    added.data *= np.repeat(signs, np.diff(added.indptr))
    return moves[first] + added
