"""Thousands of small loglinear models of binary lists, fitted together.

Cells and terms are sets of lists, held as bits. Cell 0 is that of the never caught.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from multiway.arrays import Floats, Integers, Mask
from multiway.limits import check_limit
from multiway.solvers.blas import one_blas_thread
from multiway.solvers.designs.dense_design import DenseDesign
from multiway.solvers.designs.stacked import StackedDesigns, corner_matrix
from multiway.solvers.divergence import divergence_terms
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.loglinear.unseen import crossing, limit_of_unseen
from multiway.solvers.newton import maximise
from multiway.solvers.parallel import in_threads

MAX_LISTS = 6
MAX_MODELS = 50_000

_BATCH = 256

Bits = NDArray[np.uint64]


def hierarchical_models(lists: int, order: int) -> Mask:
    """Models by terms: all with every main effect, and no term of more than `order` lists."""
    terms = sorted(range(2**lists), key=int.bit_count)
    models = np.array([[term.bit_count() < 2 for term in range(2**lists)]])
    for term in terms:
        if 2 <= term.bit_count() <= order:
            below = [term & ~(1 << bit) for bit in range(lists) if term >> bit & 1]
            larger = models[models[:, below].all(axis=1)]
            larger[:, term] = True
            models = np.vstack([models, larger])
            check_limit("or more models", len(models), MAX_MODELS, "give a lower order")
    return models


def facial_sets(models: Mask, occupied: Mask, allowed: Mask) -> Mask:
    """Models by cells. A larger model's set lies within a smaller one's, so a few settle all."""
    matrix, keys = corner_matrix(len(occupied)), _packed(models)
    inner, outer = (np.full(len(models), _packed(cells)) for cells in (occupied, allowed))
    for model in np.random.default_rng(0).permutation(len(models)):
        if inner[model] != outer[model]:
            known, possible = _unpacked(np.array([inner[model], outer[model]]), len(occupied))
            design = DenseDesign(matrix[:, models[model]])
            face = _packed(facial_set(design, known.astype(float), possible).cells)
            shared = keys & keys[model]
            inner[shared == keys] |= face
            outer[shared == keys[model]] &= face
    return _unpacked(inner, len(occupied))


def _packed(sets: Mask) -> Bits:
    return sets @ (1 << np.arange(sets.shape[-1], dtype=np.uint64))


def _unpacked(keys: Bits, size: int) -> Mask:
    return keys[:, None] >> np.arange(size, dtype=np.uint64) & 1 == 1


def fit_models(models: Mask, counts: Floats, allowed: Mask, charged: Mask) -> Floats:
    """A row per model: G², df, the rank on `charged`, and the count of cell 0 with its variance.

    That count is infinite or zero where the fit forces it so, and NaN where it is not identified.
    """
    with one_blas_thread():
        faces = facial_sets(models, counts > 0, allowed)
        by_size = np.argsort(models.sum(axis=1), kind="stable")
        batches = np.array_split(by_size, -(-len(models) // _BATCH))
        fits = np.empty((len(models), 5))
        fits[by_size] = np.vstack(
            in_threads(lambda rows: _fit_batch(models[rows], counts, faces[rows], charged), batches)
        )
        if (left := np.isnan(fits[:, 3])).any():
            faces_of = partial(facial_sets, models[left])
            fits[left, 3] = limit_of_unseen(faces_of, faces[left], counts > 0, allowed, 0)
    return fits


def limit_over_models(
    models: Mask, counts: Floats, allowed: Mask, cuts: Floats, inside: float, stride: float
) -> float:
    """Going out from `inside`, the count of cell 0 at which the last model's G² passes its cut."""
    completed = np.append(1.0, counts[1:])
    faces = facial_sets(models, completed > 0, np.append(True, allowed[1:]))
    basis = StackedDesigns(models).independent(faces)

    def least_excess(unseen: float) -> float:
        nonlocal basis, faces, cuts
        completed[0] = unseen
        excess = _fit_on_faces(basis, completed, faces)[0] - cuts
        # A model whose interval stops short of another's can never set the limit, and drops out.
        if (reaches := excess <= 0).any():
            basis, faces, cuts = basis[reaches], faces[reaches], cuts[reaches]
        return float(excess.min())

    return crossing(least_excess, 0, inside, stride, float(counts.sum()))


def _fit_batch(models: Mask, counts: Floats, faces: Mask, charged: Mask) -> Floats:
    designs, corner = StackedDesigns(models), np.indices(faces.shape)[1] == 0
    basis = designs.independent(faces)
    rank = basis.sum(axis=1)

    def rank_on(cells: Mask) -> Integers:
        return designs.independent(np.broadcast_to(cells, faces.shape)).sum(axis=1)

    g2, logs = _fit_on_faces(basis, counts, faces)
    unseen = np.exp(logs[:, 0], np.full(len(logs), np.nan), where=rank_on(faces | corner) == rank)
    expected = np.exp(logs, np.zeros(logs.shape), where=faces)
    variance = unseen + unseen**2 * StackedDesigns(basis).project(1.0 * corner, expected)[:, 0]
    return np.column_stack([g2, faces.sum(axis=1) - rank, rank_on(charged), unseen, variance])


def _fit_on_faces(basis: Mask, counts: Floats, faces: Mask) -> tuple[Floats, Floats]:
    """G² and the log fitted counts of models whose terms are independent on their faces."""
    designs, least = StackedDesigns(basis), min(float(counts.sum()), 1.0)

    def evaluate(logs: Floats) -> tuple[float, tuple[Floats, Floats]]:
        expected = np.exp(logs, np.zeros(logs.shape), where=faces)
        g2 = divergence_terms(counts, expected, 0).sum(axis=1)
        return -g2.sum() / 2, (g2, expected)

    def direction(logs: Floats, state: tuple[Floats, Floats]) -> tuple[Floats, float]:
        excess = counts - state[1]
        steps = designs.project(excess, state[1])
        # If no log count rises by more than one, each model gains and none need be halved.
        rises = (steps * faces).max(axis=1, keepdims=True)
        return steps / np.maximum(rises, 1), float((steps * excess).sum(axis=1).max())

    raised = counts + least / 2
    start = designs.project(faces * raised * np.log(raised), faces * raised)
    logs, (g2, _) = maximise(evaluate, direction, start, tolerance=1e-10 * least)
    return np.maximum(g2, 0), logs
