"""The sampling design behind a weighted table."""

from dataclasses import dataclass, replace

from multiway.arrays import Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class Survey:
    """Weights and design, with one entry per row of a listed table.

    A row stands for one record, or for several that share their cell, stratum and cluster.

    Attributes:
        weights: the sum of the records' sampling weights.
        squares: the sum of their squares.
        strata: the stratum, from 0; all zero without strata.
        clusters: the cluster, numbered from 0 across strata; None if each record is its own.
        stratum_sizes: clusters (or records) per stratum in the whole sample. Selecting rows
            leaves it alone, so that a subgroup is analysed as a domain.
        replicates: rows by replicates, the sums of the replicate weights.
        replicate_scale: what multiplies the squared deviations of replicate estimates: one
            factor, or one for each.
        unsampled: the share of each stratum's population that is outside the sample.
    """

    weights: Floats
    squares: Floats
    strata: Integers
    clusters: Integers | None
    stratum_sizes: Integers
    replicates: Floats | None = None
    replicate_scale: float | Floats = 1.0
    unsampled: float | Floats = 1.0

    def take(self, rows: Mask | Integers) -> "Survey":
        """The design of some rows."""
        return replace(
            self,
            weights=self.weights[rows],
            squares=self.squares[rows],
            strata=self.strata[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            replicates=None if self.replicates is None else self.replicates[rows],
        )
