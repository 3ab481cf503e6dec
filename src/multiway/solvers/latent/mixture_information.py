"""Scores, information and identifiability of a mixture of independent categorical items."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.limits import MAX_CELLS, check_limit
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.latent.mixture import Responses
from multiway.solvers.margins import ratio

_CHUNK_ENTRIES = 2**18


class Logits:
    """A point's free parameters: logits of the answers in each class, then those of membership.

    Args:
        design: groups by columns, a basis for the covariates.
        interior: the chances of answers that are free to move; the others stay at zero.
    """

    def __init__(self, data: Responses, point: Floats, design: Floats, interior: Mask) -> None:
        self.data, self.point, self.design = data, point, design
        self.chances = point[: data.offsets[-1]]
        self.classes = point.shape[1]
        self.item = np.repeat(np.arange(len(data.sizes)), data.sizes)
        free = interior.copy()
        for start, stop in zip(data.offsets[:-1], data.offsets[1:], strict=True):
            free[start + self.chances[start:stop].argmax(axis=0), range(self.classes)] = False
        self.owner, self.row = np.nonzero(free.T)
        self.first_membership = len(self.row)
        self.size = len(self.row) + design.shape[1] * (self.classes - 1)
        self.priors = data.priors(point)

    def scores(self, data: Responses) -> Floats:
        """Patterns by parameters: the derivative of each pattern's log chance."""
        return np.vstack([scores for *_, scores in self._chunks(data)])

    def observed_information(self) -> Floats:
        """Louis's formula: the information of complete data, less what the classes hide."""
        data, split = self.data, self.first_membership
        matrix = np.zeros((self.size, self.size))
        answered = np.zeros((len(data.sizes), self.classes))
        identity = np.eye(self.classes)
        for part, posterior, surprise, scores in self._chunks(data):
            root = np.sqrt(data.counts[part])[:, None]
            scores *= root
            matrix += scores.T @ scores
            answered += (data.codes[:, part] >= 0) @ (posterior * root**2)
            for k in range(self.classes):
                own = np.flatnonzero(self.owner == k)
                membership = self._membership(data.groups[part], identity[k])
                complete = np.hstack([surprise[:, own], membership])
                complete *= root * np.sqrt(posterior[:, [k]])
                place = np.append(own, np.arange(split, self.size))
                matrix[np.ix_(place, place)] -= complete.T @ complete
        slopes = self.chance_jacobian()[self.row, self.owner]
        matrix[:split] += slopes * answered[self.item[self.row], self.owner][:, None]
        matrix[split:] += np.vstack(
            [np.zeros((0, self.size))]
            + [self.share_jacobian(data.group_counts * column)[1:] for column in self.design.T]
        )
        return matrix

    def chance_jacobian(self) -> Floats:
        """Levels by classes by parameters: the derivative of each answer's chance."""
        jacobian = np.zeros((*self.chances.shape, self.size))
        rows, parameters = np.nonzero(self.item[:, None] == self.item[self.row])
        owner, row = self.owner[parameters], self.row[parameters]
        change = (rows == row) - self.chances[row, owner]
        jacobian[rows, owner, parameters] = self.chances[rows, owner] * change
        return jacobian

    def share_jacobian(self, weights: Floats) -> Floats:
        """Classes by parameters: the derivative of the priors, summed over weighted groups."""
        jacobian = np.zeros((self.classes, self.size))
        groups = np.arange(len(self.design))
        for k, unit in enumerate(np.eye(self.classes)):
            slopes = self._membership(groups, unit)
            jacobian[k, self.first_membership :] = (weights * self.priors[:, k]) @ slopes
        return jacobian

    def _membership(self, groups: Integers, shares: Floats) -> Floats:
        excess = (shares - self.priors[groups])[:, 1:]
        return (self.design[groups][:, :, None] * excess[:, None, :]).reshape(len(groups), -1)

    def _chunks(self, data: Responses) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        posteriors = data.posteriors(self.point)[1]
        item = self.item[self.row]
        level, chance = self.row - data.offsets[item], self.chances[self.row, self.owner]
        step = max(_CHUNK_ENTRIES // max(self.size, 1), 256)
        for start in range(0, len(posteriors), step):
            part = slice(start, start + step)
            codes, posterior = data.codes[item, part].T, posteriors[part]
            surprise = (codes == level) - (codes >= 0) * chance
            membership = self._membership(data.groups[part], posterior)
            scores = np.hstack([surprise * posterior[:, self.owner], membership])
            yield part, posterior, surprise, scores


def identified_parameters(data: Responses, classes: int, design: Floats) -> int:
    """The rank of the model's Jacobian at a general point: the most that any sample determines."""
    possible = data.level_counts > 0
    sizes = np.add.reduceat(possible.astype(int), data.offsets[:-1])
    nominal = int((sizes - 1).sum()) * classes + design.shape[1] * (classes - 1)
    if classes == 1 or _meets_kruskal(sizes.tolist(), classes):
        return nominal
    rng = np.random.default_rng(0)
    groups = _telling_groups(design, 2 * nominal, rng)
    entries = math.prod(sizes.tolist()) * len(groups) * nominal
    check_limit("entries in the check of identifiability", entries, MAX_CELLS, "use fewer classes")
    *codes, group = np.indices((*sizes, len(groups))).reshape(len(sizes) + 1, -1)
    cells = replace(
        data,
        codes=np.array(codes),
        counts=np.ones(len(group)),
        sizes=tuple(sizes.tolist()),
        groups=groups[group],
    )
    ranks = []
    for _ in range(3):  # a point that happens to be nearly singular can only understate the rank
        chances = [rng.dirichlet(np.ones(size), classes).T for size in sizes]
        point = np.vstack([*chances, rng.uniform(0.3, 1, (data.covariates.shape[1], classes))])
        interior = np.ones((sizes.sum(), classes), dtype=bool)
        scores = Logits(cells, point, design, interior).scores(cells)
        ranks.append(int(np.linalg.matrix_rank(scores, tol=1e-10)) if scores.size else 0)
        if ranks[-1] == nominal:
            break
    return max(ranks)


def _telling_groups(design: Floats, most: int, rng: np.random.Generator) -> Integers:
    """A few groups that span the covariates, and others at random."""
    from scipy.linalg import qr

    spanning = qr(design.T, mode="r", pivoting=True)[1][: design.shape[1]]
    return np.union1d(spanning, rng.permutation(len(design))[:most])


def _meets_kruskal(sizes: list[int], classes: int) -> bool:
    """Whether the items split in three sets with enough joint levels to identify the classes."""
    joint = [1, 1, 1]
    for size in sorted(sizes, reverse=True):
        joint[0] = min(joint[0] * size, classes)
        joint.sort()
    return sum(joint) >= 2 * classes + 2


def invert_information(matrix: Floats) -> tuple[Floats, Floats]:
    """A generalised inverse, and columns spanning the directions in which the fit is flat."""
    if not matrix.size:
        return matrix, matrix
    factor = Cholesky(matrix, tolerance=1e-8)
    return factor.inverse(), factor.null_space()


def pair_residuals(data: Responses, chances: Floats, priors: Floats) -> Floats:
    """Items by items: Pearson's X² per df of each two-way margin, over those who answer both."""
    item = np.repeat(np.arange(len(data.sizes)), data.sizes)
    level = (np.arange(len(item)) - data.offsets[item])[:, None]
    observed = np.zeros((len(item), len(item)))
    members = np.zeros((priors.shape[1], len(data.sizes), len(data.sizes)))
    step = max(_CHUNK_ENTRIES // len(item), 256)
    for start in range(0, len(data.counts), step):
        part = slice(start, start + step)
        codes, counts = data.codes[:, part], data.counts[part]
        given = (codes[item] == level) * np.sqrt(counts)
        observed += given @ given.T
        answered = 1.0 * (codes >= 0)
        for total, shares in zip(members, priors[data.groups[part]].T, strict=True):
            total += (
                counts @ shares if answered.all() else answered * (counts * shares) @ answered.T
            )
    expected = sum(
        total[np.ix_(item, item)] * np.outer(own, own)
        for total, own in zip(members, chances.T, strict=True)
    )
    starts = data.offsets[:-1]
    terms = ratio((observed - expected) ** 2, np.asarray(expected))
    sums = np.add.reduceat(np.add.reduceat(terms, starts), starts, axis=1)
    free = np.add.reduceat(1 * (data.level_counts > 0), starts) - 1
    df = np.outer(free, free) * (members.sum(axis=0) > 0)
    return np.where(df > 0, sums / np.maximum(df, 1), np.nan)
