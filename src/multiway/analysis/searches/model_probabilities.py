"""Decomposable models weighed by their hyper-Dirichlet marginal likelihoods."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, compress
from typing import Any

import numpy as np

from multiway.analysis.searches.decomposable_search import EdgeStep, search_decomposable
from multiway.arrays import Axes, Floats, Mask
from multiway.errors import InputError, ModelError, check_positive
from multiway.formula.model import Model
from multiway.limits import check_limit
from multiway.models.bayes.checks import check_draws, check_sample
from multiway.models.fitting import as_model
from multiway.results.base import Result, plain
from multiway.results.notes import occupied_levels
from multiway.results.search import Search
from multiway.solvers.bayes.chain_checks import convergence
from multiway.solvers.bayes.dirichlet import HyperDirichlet, log_evidence
from multiway.solvers.bayes.graph_posterior import Edge, Evidence, all_graphs
from multiway.solvers.graphs import chordal
from multiway.solvers.loglinear.hypergraph import peel
from multiway.solvers.parallel import DEFAULT_SEED, replicate
from multiway.tables.storage import Listed
from multiway.tables.table import Table
from multiway.text import Grid, Summary, number

MAX_GRAPH_VARIABLES = 20
MAX_STEPS = 10**8

_MOST_ENUMERATED = 6
_CHAINS = 4
_STEPS_PER_PAIR = 400
_MOST_STEPS = 10**6
_HIGHEST_R_HAT = 1.05
_MODELS_KEPT = 100
_MODELS_SHOWN = 8
_EDGES_SHOWN = 40


@dataclass(frozen=True, repr=False, eq=False)
class ModelProbabilities(Result):
    """The posterior over decomposable models, all equally likely beforehand.

    Attributes:
        models: the hundred most probable, best first, with their probabilities.
        edges: for each pair of variables, the probability that they are joined.
        r_hat: the worst over the edges, if the models were sampled and not all listed.
    """

    models: Mapping[Model, float]
    edges: Mapping[tuple[str, str], float]
    r_hat: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> Model:
        """The most probable model."""
        return next(iter(self.models))

    def summary(self) -> Summary:
        models = [[str(model), f"{share:.3f}"] for model, share in self.models.items()]
        edges = sorted(self.edges.items(), key=lambda edge: -edge[1])[:_EDGES_SHOWN]
        grids = [
            Grid([["model", "probability"]], models[:_MODELS_SHOWN]),
            Grid([["edge", "probability"]], [[" – ".join(e), f"{p:.3f}"] for e, p in edges]),
        ]
        return Summary("Posterior probabilities of decomposable models", grids, self.notes)

    def to_dict(self) -> dict[str, Any]:
        edges = [{"variables": pair, "probability": share} for pair, share in self.edges.items()]
        return plain(
            {"models": self.models, "edges": edges, "r_hat": self.r_hat, "notes": self.notes}
        )


def marginal_likelihood(table: Table, model: Any, *, prior: float = 1.0) -> float:
    """The log chance of the records under a decomposable model and a hyper-Dirichlet prior.

    Args:
        prior: the records that the prior is worth, spread evenly over each clique's cells.
    """
    _check(table, prior)
    model = as_model(model, table)
    used = table.margin([name for name in table.variables if name in model.variables])
    core, leaves = peel(map(used.axes, model.generators))
    if core or model.terms:
        raise ModelError(
            f"{model} is not decomposable, so its marginal likelihood has no closed form"
        )
    evidence = _evidence(used, prior)
    return sum(evidence(axes) - evidence(separator) for axes, separator in leaves)


def search_by_evidence(table: Table, prior: float, **options: Any) -> Search:
    """The decomposable search, scored by minus twice the log marginal likelihood."""
    check_sample(table.margin(table.variables[0]))
    if table.structural_zeros is not None:
        _check(table, prior)
    found = search_decomposable(table, criterion="bayes", score=HyperDirichlet(prior), **options)
    # Records with gaps, or in another engine, give the scores only up to a constant.
    known = not table.incomplete and not table.storage.lazy
    last = -2 * marginal_likelihood(table, found.best.model, prior=prior) if known else 0.0
    shift = last - found.path[-1].score
    steps = [step for step in found.path if isinstance(step, EdgeStep)]
    note = f"the score is -2 log marginal likelihood{'' if known else ', less that of the best'}"
    path = [replace(step, score=step.score + shift) for step in steps]
    return replace(found, path=path, notes=(*found.notes, f"{note}; {_prior_note(prior)}"))


def model_probabilities(
    table: Table, *, prior: float = 1.0, samples: int | None = None, seed: int = DEFAULT_SEED
) -> ModelProbabilities:
    """Posterior probabilities of the decomposable models and of their edges.

    They are exact up to six variables, and from four tempered Metropolis chains beyond.

    Args:
        prior: as for `marginal_likelihood`.
        samples: the steps of each chain; by default 400 for each pair of variables, and more
            while the chains disagree.
    """
    _check(table, prior)
    names, size = table.variables, len(table.variables)
    if size < 2:
        raise InputError("model probabilities need at least two variables")
    steps = _STEPS_PER_PAIR * math.comb(size, 2) if samples is None else samples
    check_draws(steps, seed)
    check_limit("steps", steps, MAX_STEPS)
    advice = "search(criterion='bayes') has no such limit"
    check_limit("variables", size, MAX_GRAPH_VARIABLES, advice)
    evidence, notes, r_hat = _evidence(table, prior), [*table.notes, _prior_note(prior)], None
    if size <= _MOST_ENUMERATED:
        graphs, chances = all_graphs(size, evidence)
    else:
        best = search_by_evidence(table.complete(), prior).best.model
        start = chordal.edges_of(chordal.joined(map(table.axes, best.generators), size))
        graphs, chances, r_hat = _sampled(size, evidence, start, steps, seed)
        while samples is None and r_hat > _HIGHEST_R_HAT and 3 * steps <= _MOST_STEPS:
            steps *= 3
            graphs, chances, r_hat = _sampled(size, evidence, start, steps, seed)
        state = "" if r_hat <= _HIGHEST_R_HAT else ", so they disagree: ask for more samples"
        notes.append(f"{_CHAINS} chains of {steps:,} steps, seed {seed}; R-hat {r_hat:.2f}{state}")

    def model_of(graph: Mask) -> Model:
        edges = compress(combinations(range(size), 2), graph)
        cliques = chordal.triangulation(chordal.joined(edges, size), table.shape)
        return Model(tuple(tuple(names[axis] for axis in axes) for axes in cliques))

    leading = np.argsort(-chances, kind="stable")[:_MODELS_KEPT]
    models = {model_of(graphs[place]): float(chances[place]) for place in leading}
    edges = dict(zip(combinations(names, 2), np.minimum(chances @ graphs, 1).tolist(), strict=True))
    return ModelProbabilities(models, edges, r_hat, tuple(notes))


def _sampled(
    size: int, evidence: Evidence, start: list[Edge], steps: int, seed: int
) -> tuple[Mask, Floats, float]:
    """The graphs that the chains visit, how often, and the worst R-hat of an edge."""
    from multiway.solvers.bayes.graph_walk import visit_graphs

    chain = partial(visit_graphs, size, evidence, start, steps)
    visits = np.array(replicate(chain, _CHAINS, seed=seed, description="Sampling models"))
    graphs, times = np.unique(np.concatenate(visits), axis=0, return_counts=True)
    return graphs, times / times.sum(), float(convergence(visits.astype(float))[0].max())


def _check(table: Table, prior: float) -> None:
    check_sample(table, structural_zeros=False)
    check_positive("prior", prior)


def _prior_note(prior: float) -> str:
    return f"hyper-Dirichlet prior worth {number(prior)} in all"


def _evidence(table: Table, prior: float) -> Evidence:
    """Of any margin of the complete records, over the levels that occur."""
    rows = Listed(*table.cells(), table.shape)
    levels = [int(seen.sum()) for seen in occupied_levels(table)]

    @cache
    def evidence(axes: Axes) -> float:
        cells, margin = math.prod(levels[axis] for axis in axes), rows.margin(axes)
        counts = (
            margin.dense().ravel() if math.prod(margin.shape) <= 2**16 else margin.distinct()[1]
        )
        return float(log_evidence(counts[counts > 0], prior / cells, cells))

    return evidence
