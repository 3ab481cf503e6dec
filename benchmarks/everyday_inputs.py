"""One input of each kind, small or large, for timing the whole interface."""

from functools import cached_property

import numpy as np
import pandas as pd

import multiway as mw
from benchmarks.inputs import two_way_sample
from benchmarks.wide_inputs import random_dag


class Inputs:
    """Variables are named A, B, ..., and their levels are ordered."""

    def __init__(self, folder, large, seed=7):
        self.folder, self.large, self._seed = folder, large, seed

    def _either(self, small, large):
        return large if self.large else small

    def _rng(self):
        return np.random.default_rng(self._seed)

    def _sample(self, shape, per_cell, strength=0.3):
        counts = two_way_sample(shape, strength, per_cell, self._seed)
        return mw.Table(counts, {chr(65 + axis): range(size) for axis, size in enumerate(shape)})

    def _correlated(self, levels, n):
        """Records of normals with correlation 0.4, cut into these numbers of levels."""
        rng = self._rng()
        normals = 0.8 * rng.normal(size=n) + rng.normal(size=(len(levels), n))
        cuts = [np.linspace(-2, 2.4, size + 1)[1:-1] for size in levels]
        return pd.DataFrame({chr(65 + a): c.searchsorted(normals[a]) for a, c in enumerate(cuts)})

    def path(self, name):
        return self.folder / f"{self._either('small', 'large')}_{name}"

    @cached_property
    def fourfold(self):
        return self._sample((2, 2), self._either(9, 70))

    @cached_property
    def strata(self):
        return self._sample((2, 2, self._either(4, 150)), 12)

    @cached_property
    def two_way(self):
        return mw.tabulate(self._correlated(*self._either(((3, 4), 90), ((14, 19), 8_000))))

    @cached_property
    def trend(self):
        return self._sample((2, self._either(4, 60)), 15)

    @cached_property
    def square(self):
        return mw.tabulate(self._correlated(*self._either(((4, 4), 150), ((18, 18), 9_000))))

    @cached_property
    def layers(self):
        return self._sample(self._either((3, 4, 3), (7, 8, 9)), 25)

    @cached_property
    def many_way(self):
        return self._sample(self._either((2, 3, 2, 4), (3, 4, 2, 5, 3, 4)), 12)

    @cached_property
    def items(self):
        return mw.tabulate(self._correlated(*self._either(([2] * 6, 500), ([2] * 12, 20_000))))

    @cached_property
    def lists(self):
        rng, (lists, n) = self._rng(), self._either((3, 400), (5, 50_000))
        ease = rng.beta(3, 7, n)
        return {chr(65 + k): np.flatnonzero(rng.random(n) < ease).tolist() for k in range(lists)}

    @cached_property
    def histories(self):
        return mw.tabulate_lists(self.lists)

    @cached_property
    def wide(self):
        return random_dag(*self._either((6, 800), (60, 20_000)), seed=self._seed)

    @cached_property
    def ties(self):
        nodes = self._either(18, 250)
        tied = self._rng().random((nodes, nodes)) < 1.2 / np.sqrt(nodes)
        return pd.DataFrame(np.argwhere(tied & ~np.eye(nodes, dtype=bool)), columns=["From", "To"])

    @cached_property
    def records(self):
        return self._correlated((2, 3, 4, 5, 3), self._either(400, 1_000_000))

    @cached_property
    def clustered(self):
        """Sets of four records, with a yes-or-no response A and a count."""
        rng, frame = self._rng(), self._correlated((2, 3, 4), self._either(160, 4_000))
        counts = rng.poisson(1 + frame["B"]) * (rng.random(len(frame)) < 0.7)
        return frame.assign(Set=frame.index // 4, Visits=counts)

    def prepare(self):
        """Make every input now, so that no timing includes that."""
        for name, member in vars(Inputs).items():
            if isinstance(member, cached_property):
                getattr(self, name)
        self.file("records")

    def file(self, name):
        """The input of this name, as a CSV file."""
        path, data = self.path(f"{name}.csv"), getattr(self, name)
        if not path.exists():
            if isinstance(data, mw.Table):
                mw.write_csv(data, path)
            else:
                data.to_csv(path, index=False)
        return path
