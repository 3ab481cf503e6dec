"""Fitted counts as a sum over classes, so that no array need hold them."""

from collections.abc import Mapping

import numpy as np

from multiway.arrays import Axes, Floats, Integers, Shape
from multiway.tables.storage import Computed, Listed


class ClassSum(Computed):
    """A cell's count is Σ over classes of its group's members times its answers' chances.

    Args:
        chances: for each item's axis, levels by classes.
        groups: for each covariate's axis, the level of each group.
        members: groups by classes.
    """

    def __init__(
        self,
        shape: Shape,
        chances: Mapping[int, Floats],
        groups: Mapping[int, Integers],
        members: Floats,
    ) -> None:
        self.shape, self._chances, self._groups, self._members = shape, chances, groups, members

    def margin(self, axes: Axes) -> "ClassSum":
        return ClassSum(
            tuple(self.shape[axis] for axis in axes),
            {new: self._chances[old] for new, old in enumerate(axes) if old in self._chances},
            {new: self._groups[old] for new, old in enumerate(axes) if old in self._groups},
            self._members,
        )

    def at(self, codes: Integers) -> Floats:
        if self._groups:
            asked = codes[list(self._groups)]
            counts = np.column_stack([members.at(asked) for members in self._classes()])
        else:
            counts = np.tile(self._members.sum(axis=0), (codes.shape[1], 1))
        for axis, chances in self._chances.items():
            counts *= chances[codes[axis]]
        return counts.sum(axis=1)

    def _all_counts(self) -> Floats:
        # The table is one matrix product, of two halves that each have a column per class.
        halves = [self._members.sum(axis=0, keepdims=True), np.ones((1, self._members.shape[1]))]
        if self._groups:
            halves[0] = np.column_stack([m.dense().reshape(-1) for m in self._classes()])
        for place, chances in enumerate(self._chances.values()):
            half = 2 * place >= len(self._chances)
            halves[half] = (halves[half][:, None] * chances).reshape(-1, chances.shape[1])
        order = [*self._groups, *self._chances]
        counts = (halves[0] @ halves[1].T).reshape([self.shape[axis] for axis in order])
        return np.ascontiguousarray(counts.transpose(np.argsort(order)))

    def _classes(self) -> list[Listed]:
        codes, shape = np.array([*self._groups.values()]), [self.shape[a] for a in self._groups]
        return [Listed(codes, members, tuple(shape)) for members in self._members.T]

    @property
    def total(self) -> float:
        return float(f"{self._members.sum():.13g}")
