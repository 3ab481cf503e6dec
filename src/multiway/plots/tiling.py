"""The geometry of a mosaic: each variable in turn splits every rectangle of the one before."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.plots.scene import Box
from multiway.solvers.margins import ratio

# The most of the frame's width or height that gaps may take.
_GAP_SHARE = 0.24

# A branch below this share of its largest sibling is too thin to be what a label points at.
_SLIVER = 0.04


@dataclass(frozen=True)
class Tiling:
    """Tiles whose areas are exactly proportional to `areas`, whatever the gaps between them.

    Attributes:
        across: for each axis, whether its levels run left to right rather than top to bottom.
        spacing: a factor on the usual gaps.
        joined: whether the levels of the last axis touch.
    """

    areas: Floats
    across: tuple[bool, ...]
    spacing: float = 1.0
    joined: bool = False

    @cached_property
    def totals(self) -> list[Floats]:
        """The margins of the first axis, the first two, and so on."""
        totals = [self.areas]
        while totals[0].ndim > 1:
            totals.insert(0, totals[0].sum(axis=-1))
        return totals

    def tiles(self, frame: Box) -> Floats:
        """x, y, width and height of each cell, in C order."""
        return self.branches(frame)[-1].reshape(-1, 4)

    def branches(self, frame: Box) -> list[Floats]:
        """For each of `totals`, the rectangle around each of its cells, on a last axis.

        Lengths are shared out as if there were no gaps, and the pieces are then moved apart.
        """
        gaps, inside = self.gaps(frame)
        corner, net = np.array(frame[:2], float), np.array(frame[2:]) - inside[0]
        branches = []
        for axis, totals in enumerate(self.totals):
            way, size = int(not self.across[axis]), totals.shape[-1]
            whole = totals.sum(axis=-1, keepdims=True)
            shares = np.where(whole > 0, ratio(totals, whole), 1 / size)
            corner, net = (np.repeat(pair[..., None, :], size, axis=-2) for pair in (corner, net))
            net[..., way] *= shares
            steps = net[..., way] + gaps[axis] + inside[axis + 1, way]
            corner[..., way] += np.cumsum(steps, axis=-1) - steps
            branches.append(np.concatenate([corner, net + inside[axis + 1]], axis=-1))
        return branches

    def gaps(self, frame: Box) -> tuple[Floats, Floats]:
        """The gap on each axis, and at each depth the gaps across and down within one branch."""
        depth = self.areas.ndim
        ways = np.where(self.across, 0, 1)
        gaps = self.spacing * np.geomspace(3, min(1.5 + 1.7 * depth, 9), depth)[::-1]
        gaps[-1] *= not self.joined
        inside = np.zeros((depth + 1, 2))
        for axis, size in reversed(list(enumerate(self.areas.shape))):
            inside[axis] = inside[axis + 1]
            inside[axis, ways[axis]] = size * (inside[axis, ways[axis]] + gaps[axis]) - gaps[axis]
        allowed = _GAP_SHARE * np.array(frame[2:])
        squeeze = allowed / np.maximum(inside[0], allowed)
        return gaps * squeeze[ways], inside * squeeze

    def on_edge(self, axis: int, far: bool) -> Integers:
        """The branches at the depth of `axis` that are seen from the near or far side.

        They come as flat numbers, in rows that each hold the levels of `axis` once. A sliver
        hides nothing.
        """
        chosen = np.zeros(1, dtype=np.intp)
        for earlier, totals in enumerate(self.totals[: axis + 1]):
            size = totals.shape[-1]
            if self.across[earlier] == self.across[axis]:
                chosen = (chosen[:, None] * size + np.arange(size)).reshape(-1)
            else:
                siblings = totals.reshape(-1, size)[chosen]
                filled = siblings >= _SLIVER * siblings.max(axis=1, keepdims=True)
                level = size - 1 - filled[:, ::-1].argmax(axis=1) if far else filled.argmax(axis=1)
                chosen = chosen * size + level
        return chosen.reshape(-1, self.areas.shape[axis])
