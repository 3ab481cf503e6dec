"""Where the nodes of a graph go. Lengths are in inches."""

import math
from collections.abc import Sequence

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.limits import check_limit
from multiway.solvers.graphs import chordal

MAX_NODES = 5_000

_GAP = 0.09  # between two nodes
_FEW_NODES = 40  # a larger drawing is set tight, so that its labels can be read on one page
_PIVOTS = 50
_LONGEST_ROW = 10  # edges
_STRESS_WORK = 2e8  # pairs of nodes, times rounds


def node_positions(sizes: Floats, edges: Sequence[tuple[int, int]], arrows: bool = False) -> Floats:
    """Centres for boxes of these widths and heights: neighbours near, and no two overlapping.

    With `arrows`, each component is turned so that its edges tend to run from left to right.
    """
    check_limit("nodes in a drawing", len(sizes), MAX_NODES, "draw a model of fewer variables")
    neighbours = chordal.joined(edges, len(sizes))
    parts = sorted(map(sorted, chordal.components(neighbours, range(len(sizes)))))
    parts.sort(key=len, reverse=True)
    ends = np.array(edges, dtype=int).reshape(-1, 2)
    positions = np.zeros((len(sizes), 2))
    for part in parts:
        if len(part) > 1:
            own = np.searchsorted(part, ends[np.isin(ends[:, 0], part)])
            points = _turned(_unit_layout(len(part), own), own if arrows else None)
            positions[part] = _spaced(_coiled(points), sizes[part], len(sizes) <= _FEW_NODES)
    _shelve(positions, sizes, parts)
    return positions


def _unit_layout(count: int, edges: Integers) -> Floats:
    """Stress majorisation on path lengths, from classical scaling; a ring if it is dense."""
    from scipy.sparse import csgraph, csr_array

    if 3 < count <= 24 and len(edges) > 0.3 * count * (count - 1) and len(edges) >= 2 * count - 2:
        angles = 2 * np.pi * (np.arange(count) + 0.5) / count
        return np.column_stack([-np.cos(angles), np.sin(angles)]) / (2 * math.sin(np.pi / count))
    matrix = csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), (count, count))
    paths = csgraph.shortest_path(matrix, directed=False, unweighted=True).astype(np.float32)
    squares = paths[:, :: max(count // _PIVOTS, 1)] ** 2
    squares = squares - squares.mean(axis=0)
    vectors, values, _ = np.linalg.svd(squares - squares.mean(axis=1)[:, None], full_matrices=False)
    points = vectors[:, :2] * np.sqrt(values[:2])
    points *= paths.max() / 2 / np.abs(points).max()
    # A nudge parts the nodes that have the same neighbours.
    points = (points + np.random.default_rng(0).normal(0, 0.05, points.shape)).astype(np.float32)
    np.fill_diagonal(paths, np.inf)
    pulls, weights = 1 / paths, 1 / paths**2
    totals = weights.sum(axis=1, keepdims=True)
    for _ in range(int(np.clip(_STRESS_WORK / count**2, 10, 300))):
        across, up = (axis[:, None] - axis for axis in points.T)
        pushes = pulls / np.sqrt(across**2 + up**2 + 1e-9)
        moved = ((weights - pushes) @ points + pushes.sum(axis=1, keepdims=True) * points) / totals
        points += (moved - points) * (0.5 if count < 20 else 0.95)
    return points.astype(float)


def _turned(points: Floats, arrows: Integers | None) -> Floats:
    points = points - points.mean(axis=0)
    spreads, directions = np.linalg.eigh(points.T @ points)
    along = directions[:, 1] if spreads[1] > 1.05 * spreads[0] else np.array([1.0, 0.0])
    along = along * (-1 if points[0] @ along > 0 else 1)
    if (
        arrows is not None
        and np.hypot(*(flow := np.diff(points[arrows], axis=1).sum((0, 1)))) > 0.1
    ):
        along = flow / np.hypot(*flow)
    return points @ np.array([[along[0], -along[1]], [along[1], along[0]]])


def _coiled(points: Floats) -> Floats:
    """Wind a long, thin layout into a spiral, so that it fits a page."""
    length, pitch = np.ptp(points[:, 0]), np.ptp(points[:, 1]) + 1.2
    if length < max(_LONGEST_ROW, 6 * pitch):
        return points
    radii = np.sqrt(pitch**2 + pitch * (points[:, 0] - points[:, 0].min()) / np.pi)
    angles = 2 * np.pi * radii / pitch
    return (radii + points[:, 1])[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _spaced(points: Floats, sizes: Floats, roomy: bool) -> Floats:
    """Scale to the boxes, then push apart those that overlap, growing the whole if that jams."""
    from scipy.spatial import KDTree

    width, height = sizes.mean(axis=0) + _GAP
    if roomy and len(points) <= 24:
        points = points * [sizes[:, 0].max() + 0.55, max(sizes[:, 0].max() / 2 + 0.45, 0.8)]
    else:
        radius = np.quantile(np.hypot(*points.T), 0.9)
        points = points * max(math.sqrt(len(points) * width * height * 1.9) / radius, width * 1.2)
    reach = sizes.max(axis=0) + _GAP
    for round_ in range(1, 1000):
        a, b = KDTree(points / reach).query_pairs(1, np.inf, output_type="ndarray").T
        apart = points[b] - points[a]
        overlap = (sizes[a] + sizes[b]) / 2 + _GAP - np.abs(apart)
        hit = overlap.min(axis=1) > 0.1 * _GAP
        if not hit.any():
            break
        shortest = overlap == overlap.min(axis=1, keepdims=True)
        push = (0.55 * overlap * np.where(apart < 0, -1, 1) * shortest)[hit]
        np.add.at(points, a[hit], -push)
        np.add.at(points, b[hit], push)
        points *= 1.03 if round_ % 20 == 0 else 1
    return points


def _shelve(positions: Floats, sizes: Floats, parts: list[list[int]]) -> None:
    """Set the components in rows, the largest first."""
    lows = [(positions[part] - sizes[part] / 2).min(axis=0) for part in parts]
    highs = [(positions[part] + sizes[part] / 2).max(axis=0) for part in parts]
    extents = np.subtract(highs, lows) + 3 * _GAP
    width = max(extents[:, 0].max(), math.sqrt(1.5 * extents.prod(axis=1).sum()), 4)
    left = top = depth = 0.0
    for part, low, high, extent in zip(parts, lows, highs, extents, strict=True):
        if left + extent[0] > width + 1e-9:
            left, top, depth = 0.0, top - depth, 0.0
        positions[part] += left - low[0], top - high[1]
        left, depth = left + extent[0], max(depth, extent[1])
    positions -= (positions - sizes / 2).min(axis=0)
