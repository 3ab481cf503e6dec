"""The p1 model as a loglinear model of dyads, with tests that are conditional on its totals."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import UnsupportedError
from multiway.inference.p_values.monte_carlo import Simulation, counted_p, with_ties
from multiway.models.base import ModelFamily
from multiway.progress import tracked
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.solvers.designs.design import Design
from multiway.solvers.estimable import undetermined
from multiway.solvers.fibres.rewiring import (
    exchangeable_graphs,
    steps_between_graphs,
    transitive_triples,
)
from multiway.solvers.latent.dyads import BOTH, NONE, ONE, DyadFit, DyadModel
from multiway.tables.storage import Dense
from multiway.tables.table import Table

_ALIKE = 1e-6
_MOST_GRAPHS = 999


def dyad_table(nodes: tuple[str, ...], ties: Mask, notes: Sequence[str]) -> Table:
    """Each pair of nodes once, by whether the first sends a tie and whether the second does."""
    counts = _as_cells(np.array([~ties & ~ties.T, ties & ~ties.T, ties & ties.T], dtype=float))
    levels = {"First": nodes, "Second": nodes, "Sends": ("0", "1"), "Receives": ("0", "1")}
    zeros = np.broadcast_to(np.tri(len(nodes), dtype=bool)[:, :, None, None], counts.shape)
    return Table.from_storage(Dense(counts), levels, structural_zeros=zeros.copy(), notes=notes)


def _as_cells(states: Floats) -> Floats:
    cells = np.stack([states[NONE], states[ONE].T, states[ONE], states[BOTH]], axis=-1)
    cells[np.tri(len(cells), dtype=bool)] = 0
    return cells.reshape(len(cells), len(cells), 2, 2)


def _as_states(cells: Floats) -> Floats:
    (none, back), (forth, both) = cells.transpose(2, 3, 0, 1)
    return np.array([none + none.T, forth + back.T, both + both.T])


class P1Family(ModelFamily):
    """Independent dyads, each a multinomial of one trial."""

    loglinear = True
    fixed = (0, 1)

    def __init__(self, table: Table, model: DyadModel, block_names: Sequence[str]) -> None:
        self.table, self.model, self.block_names = table, model, block_names
        self.nodes = table.levels["First"]
        states = _as_states(table.counts)
        self.ties: Mask = states[ONE] + states[BOTH] > 0.5
        self.solution = DyadFit(model, states)
        face = self.solution.face
        states_in_face = int(face[ONE].sum() + face[[NONE, BOTH]].sum() // 2)
        self.df = states_in_face - int(table.n) - len(self.solution.free)

    @cached_property
    def fitted(self) -> Table:  # type: ignore[override]
        return self.table.with_counts(_as_cells(self.solution.chances))

    @cached_property
    def n_parameters(self) -> int:  # type: ignore[override]
        """A constant for each dyad, and the model's rank where no state is lost."""
        every = np.broadcast_to(~np.eye(len(self.nodes), dtype=bool), self.solution.face.shape)
        whole = np.array_equal(every, self.solution.face)
        return int(self.table.n) + (
            len(self.solution.free) if whole else self.model.span(every).rank
        )

    @property
    def design(self) -> Design:
        raise UnsupportedError(
            "a p1 fit sees each dyad once, so its cells have no adjusted residuals or tests of "
            "their own; use fit.test() and fit.probabilities"
        )

    def refit(self, table: Table) -> "P1Family":
        return P1Family(table, self.model, self.block_names)

    def contains(self, smaller: Family) -> bool:
        if not isinstance(smaller, P1Family) or smaller.model.reciprocity > self.model.reciprocity:
            return False
        if not smaller.model.effect_count or np.array_equal(
            smaller.model.effects, self.model.effects
        ):
            return True
        # The other's block effects must be sums of this model's effects and node effects.
        member = smaller.model.chances(np.sin(np.arange(smaller.model.size)), smaller.solution.face)
        return self.refit(self.table.with_counts(_as_cells(member[0]))).g2 < 1e-6

    @cached_property
    def _effects(self) -> tuple[Floats, Floats]:
        """Density, then the parameters with the node effects centred; and their errors."""
        solution, nodes = self.solution, len(self.nodes)
        null = solution.null_space
        means = np.zeros((2, self.model.size))
        for mean, part in zip(means, (slice(nodes), slice(nodes, 2 * nodes)), strict=True):
            mean[part] = _largest_comparable(null[part], solution.signs[part] == 0)

        def contrast(rows: Floats) -> Floats:
            centres = means @ rows
            centred = rows.copy()
            centred[: 2 * nodes] -= np.repeat(centres, nodes, axis=0)
            return np.concatenate([centres.sum(axis=0, keepdims=True), centred])

        values = contrast(solution.parameters)
        lost = undetermined(contrast(np.eye(self.model.size)), null)
        errors = np.sqrt(np.maximum(contrast(contrast(solution.covariance()).T).diagonal(), 0))
        lost[0] |= not means.any(axis=1).all()
        signs = np.append(0, solution.signs)
        if self.model.reciprocity and not solution.face[ONE].any():
            signs[1 + 2 * nodes] = 1
        values[lost] = np.select([signs > 0, signs < 0], [np.inf, -np.inf], np.nan)[lost]
        errors[lost] = np.nan
        return values, errors

    def estimates(self, part: str, level: float = 0.95) -> Estimates:
        """The "sending" or "receiving" effects, the "network" ones, or "all"."""
        nodes = len(self.nodes)
        shared = [0, *range(2 * nodes + 2 - self.model.reciprocity, self.model.size + 1)]
        shared_names = ["density", *["reciprocity"] * self.model.reciprocity, *self.block_names]
        by_node = [f"{role}[{node}]" for role in ("sending", "receiving") for node in self.nodes]
        places, names = {
            "sending": (range(1, nodes + 1), self.nodes),
            "receiving": (range(nodes + 1, 2 * nodes + 1), self.nodes),
            "network": (shared, shared_names),
            "all": ([*shared, *range(1, 2 * nodes + 1)], shared_names + by_node),
        }[part]
        values, errors = (column[list(places)] for column in self._effects)
        return Estimates.wald(f"{part.capitalize()} effects", list(names), values, errors, level)

    def coefficients(self, coding: str, level: float) -> Estimates:
        return self.estimates("all", level)

    def p_value(self, power: float) -> PValue:
        return self.transitivity(Simulation())[2]

    def transitivity(self, simulation: Simulation) -> tuple[float, float, PValue]:
        """The transitive triples, their mean given the totals, and the two-sided p-value."""
        triples = self._sample(transitive_triples, simulation)
        p = self._rank(np.abs(triples - triples.mean()), simulation, "transitive triples")
        return float(triples[0]), float(triples.mean()), p

    def pearson(self, simulation: Simulation) -> PValue:
        """The p-value of X². The fit is the same for every graph with these totals."""
        chances, nodes = np.maximum(self.solution.chances, 1e-300), len(self.nodes)
        rarity = 1 / np.array(
            [2 * chances[NONE], 2 * chances[ONE].T, 2 * chances[ONE], 2 * chances[BOTH]]
        )
        rarity[:, range(nodes), range(nodes)] = 0
        statistics = self._sample(lambda g: np.choose(2 * g + g.T, rarity).sum(), simulation)
        return self._rank(statistics, simulation, "X²")

    def nested_p_value(self, larger: Family, df: int) -> PValue:
        """A score test of the totals that the larger model adds; chi-squared fails for p1."""
        if not isinstance(larger, P1Family):
            return PValue(None, "a p1 model can be tested only against another")
        model, simulation = larger.model, Simulation()
        totals = self._sample(lambda g: model.collect(g, g & g.T)[2 * len(g) :], simulation)
        totals -= totals.mean(axis=0)
        distances = (totals @ np.linalg.pinv(totals.T @ totals, 1e-10) * totals).sum(axis=1)
        return self._rank(distances * len(totals), simulation, "added totals")

    def _sample(self, statistic: Callable[[Mask], object], simulation: Simulation) -> Floats:
        """The statistic of the data, then of graphs with the same sufficient statistics."""
        cost = steps_between_graphs(int(self.ties.sum()))
        size = simulation.samples or min(simulation.size(cost), _MOST_GRAPHS)
        rng, model = np.random.default_rng(simulation.seed), self.model
        graphs = exchangeable_graphs(self.ties, model.effects, model.reciprocity, size, rng)
        drawn = map(statistic, tracked(graphs, "Rewiring", size))
        return np.array([statistic(self.ties), *drawn], dtype=float)

    @staticmethod
    def _rank(statistics: Floats, simulation: Simulation, name: str) -> PValue:
        reached = statistics[1:] >= with_ties(statistics[0])
        # Neighbouring graphs are alike, which the means of long batches allow for.
        batches = [b.mean() for b in np.array_split(reached, min(20, len(reached)))]
        spread = np.var(batches) * len(reached) / len(batches) / (reached.var() or 1)
        method = f"simulated {name} given the model's totals"
        return counted_p(int(reached.sum()), len(reached), simulation.seed, method, max(spread, 1))


def _largest_comparable(null_rows: Floats, candidates: Mask) -> Floats:
    """Weights for the mean of the largest set of nodes whose differences are all finite."""
    if not candidates.any():
        return np.zeros(len(candidates))
    signature = null_rows @ np.cos(np.arange(null_rows.shape[1]) ** 2)
    alike = (np.abs(signature[:, None] - signature) < _ALIKE) & candidates
    members = alike[alike.sum(axis=1).argmax()]
    return members / members.sum()
