"""How often the default test of fit rejects a true model at 5%, in each other model family.

Run `python -m benchmarks.studies.calibration_families [WORD ...]`; the words pick designs.
Refitting is slow, so a bootstrap here draws 19 tables, which is enough for a test at 5%, and
stops at the first that reaches the data's statistic. All else is the default.
"""

import sys
from dataclasses import dataclass
from functools import partial, reduce
from unittest.mock import patch

import networkx as nx
import numpy as np

import multiway as mw
from benchmarks.cluster_samples import cluster_sample
from benchmarks.studies import calibration
from benchmarks.studies.calibration_designs import TABLES, Design, associated, by_test, even, skewed
from multiway import constraints
from multiway.inference.p_values import monte_carlo
from multiway.results.p_value import PValue


def _until_reached(seed, draw, threshold, size, batch, default_seed, method):
    rng = np.random.default_rng(seed)
    for drawn in range(1, 20):
        if draw(rng, 1)[0] >= threshold:
            return monte_carlo.counted_p(1, drawn, seed, method)
    return monte_carlo.counted_p(0, 19, seed, method)


def default_test(fitter, table, seed):
    with (
        patch.object(monte_carlo, "_sequential_p", partial(_until_reached, seed)),
        patch.object(monte_carlo.Simulation, "size", lambda *_: TABLES),
    ):
        try:
            fit = fitter(table)
        except mw.MultiwayError:
            return PValue(None, "refused"), None
        return fit.p, fit.asymptotic_p


def nested_test(smaller, larger):
    """A fitter that gives the test between two models."""
    return lambda table: mw.compare(smaller(table), larger(table))[1].test


def pair(name, fitter, dense, sparse, **options):
    """A dense and a sparse design, each given as probabilities, n and the number of samples."""
    for shares, n, samples in dense, sparse:
        title = f"{name}, {'×'.join(map(str, shares.shape))}, n = {n:,}"
        yield Design(title, shares, n, partial(default_test, fitter), samples, **options)


def model(text, **options):
    return partial(mw.fit, model=text, **options)


def marginal(*held):
    return lambda table: mw.fit_marginal(table, *held)


def mixture(chances, shares):
    """Binary items that are independent in each class; `chances` is classes by items."""
    classes = (reduce(np.multiply.outer, np.stack([1 - row, row], axis=1)) for row in chances)
    return sum(share * cells for share, cells in zip(shares, classes, strict=True))


def two_classes(items):
    return mixture(np.linspace([0.15, 0.7], [0.3, 0.85], items).T, [0.6, 0.4])


def rasch_items(items):
    logits = np.subtract.outer([-1.2, 0, 1.2], np.linspace(-1, 1, items))
    return mixture(1 / (1 + np.exp(-logits)), [0.3, 0.4, 0.3])


def lists(count, chance):
    shares = mixture(np.linspace(chance, 1.5 * chance, count)[None], [1])
    shares.flat[0] = 0
    return shares


def symmetric(size):
    return associated(even(size, size), 0.8, (0, 1))


def layered(size):
    layers = [associated(skewed(size, size, ratio=2), phi, (0, 1)) for phi in (0.8, 1.2, 1.6)]
    return np.stack([layer / layer.sum() for layer in layers], axis=-1)


def in_one_context(size):
    shares = skewed(size, size, 3, ratio=3)
    shares[..., 0] = associated(shares[..., 0], 1, (0, 1))
    return shares


def collider(size):
    """A and B are independent causes of C, and D depends on C alone."""
    effect = associated(even(size, size, size), 1, (0, 2), (1, 2))
    effect /= effect.sum(axis=2, keepdims=True)
    last = symmetric(size) / symmetric(size).sum(axis=1, keepdims=True)
    return (skewed(size, size, ratio=2)[..., None] * effect)[..., None] * last


def response(size, levels, kind):
    """C depends on A and B additively, in its logits of this kind."""
    effects = np.add.outer(*[np.linspace(-0.5, 0.5, size)] * 2)[..., None]
    if kind in ("baseline", "adjacent"):
        odds = np.exp(effects * np.arange(levels))
        return odds / odds.sum(axis=-1, keepdims=True)
    chances = 1 / (1 + np.exp(effects - np.linspace(-0.7, 0.7, levels - 1)))
    if kind == "continuation":
        chances = 1 - np.cumprod(1 - chances, axis=-1)
    return np.diff(chances, prepend=0, append=1)


def logit(kind, **options):
    return partial(mw.logit, formula="C ~ A + B", kind=kind, **options)


@dataclass(frozen=True)
class Network(Design):
    """Ties drawn independently, with `probabilities` from each of `n` nodes to each."""

    def draw(self, rng):
        return (rng.random((self.n, self.n)) < self.probabilities) & ~np.eye(self.n, dtype=bool)


def network(nodes, density, samples):
    activity = np.linspace(-0.6, 0.6, nodes)
    chances = 1 / (1 + np.exp(-np.add.outer(activity, activity)) * (1 - density) / density)
    name = f"p1, {nodes} nodes, density {density}"
    return Network(name, chances, nodes, partial(default_test, mw.p1), samples)


def alike(variables, levels):
    """Exchangeable variables: independent given a hidden class, with the same margins."""
    rising = np.geomspace(1, 6, levels)
    return sum(
        reduce(np.multiply.outer, [each] * variables) for each in (rising, rising[::-1] / 1.1)
    )


def simultaneous(items, n, statistic, group=False):
    names = "ABCDEFGHIJKLMNOP"[: items if group else 2 * items]
    shares = np.multiply.outer(alike(len(names), 2), even(*[2] * group))
    pairs = [*names] if group else [*zip(names[:items], names[items:], strict=True)]
    by = chr(ord("A") + items) if group else None
    test = by_test(mw.simultaneous_homogeneity, pairs, statistic=statistic, group=by)
    name = f"simultaneous homogeneity, {statistic}, {items} items{' in groups' * group}, n = {n}"
    return Design(name, shares, n, test, 2500 if group else 1000)


@dataclass(frozen=True)
class Clustered(Design):
    """Four strata of `n` clusters; `probabilities` gives only the shape."""

    def draw(self, rng):
        frame = cluster_sample(rng, self.probabilities.shape, clusters=self.n)
        return mw.tabulate(frame, weight="weight", strata="stratum", cluster="cluster")


def clustered(name, test, shape, samples=600):
    for clusters in 10, 4:
        title = f"{name}, {'×'.join(map(str, shape))}, {4 * clusters} clusters of 25"
        yield Clustered(title, even(*shape), clusters, test, samples)


def on_clusters(name, fitter, *options):
    return clustered(name, partial(default_test, fitter), *options)


_SKEWED = associated(skewed(5, 5, ratio=3), 1.2, (0, 1))
_DAG = nx.DiGraph(["AC", "BC", "CD"])
_CONTEXT = partial(mw.context_independence, x="A", y="B", where={"C": [1, 2]})
_UNIDIFF = model("A*C + B*C + Unidiff(A, B, by=C)")
_GLOBAL = marginal(constraints.odds_ratios("A", "B", kind="global", model="uniform"))
_HOMOGENEITY = marginal(constraints.homogeneity("A", "B"))
_ORDER = marginal(constraints.stochastic_order("A", "B"))
_LEAST_X2 = model("mutual", estimator="minimum-chi-squared")
_CLASSES = partial(mw.latent_class, classes=2, starts=5)
_LISTS = partial(mw.recapture, model="independence")
_BEHAVIOUR = partial(mw.recapture, model="behaviour")

DESIGNS = [
    *pair("uniform association", model("uniform"), (_SKEWED, 3000, 1000), (_SKEWED, 80, 600)),
    *pair("quasi-symmetry", model("quasi-symmetry"), (_SKEWED, 3000, 1000), (_SKEWED, 80, 1000)),
    *pair("RC", model("rc"), (_SKEWED, 3000, 1000), (_SKEWED, 100, 300)),
    *pair("UNIDIFF", _UNIDIFF, (layered(3), 3000, 1000), (layered(3), 120, 2000)),
    *pair("minimum X²", _LEAST_X2, (skewed(4, 4), 3000, 1000), (skewed(4, 4, ratio=3), 60, 500)),
    *pair("marginal homogeneity", _HOMOGENEITY, (symmetric(4), 1000, 1000),
          (symmetric(5), 40, 400)),
    *pair("global odds ratios", _GLOBAL, (even(3, 3), 1000, 1000), (even(4, 4), 50, 500)),
    *pair("stochastic order", _ORDER, (symmetric(4), 1000, 100), (symmetric(4), 30, 100)),
    *pair("DAG", model(_DAG), (collider(2), 6000, 1000), (collider(3), 150, 1000)),
    *pair("one context", _CONTEXT, (in_one_context(3), 3000, 1000), (in_one_context(4), 120, 500)),
    *pair("latent classes", _CLASSES, (two_classes(4), 2000, 1000), (two_classes(6), 150, 1000)),
    *pair("Rasch", mw.rasch, (rasch_items(4), 2000, 1000), (rasch_items(6), 120, 400)),
    network(15, 0.4, 600),
    network(25, 0.1, 600),
    *pair("recapture", _LISTS, (lists(3, 0.3), 1000, 1000), (lists(5, 0.15), 80, 600)),
    *pair("behavioural response", _BEHAVIOUR, (even(2, 2, 2) * (lists(3, 0.3) > 0), 1000, 1000),
          (even(*[2] * 5) * (lists(5, 0.3) > 0), 60, 1000)),
]  # fmt: skip
for _kind in "binary", "baseline", "adjacent", "cumulative", "continuation":
    _dense, _sparse = (response(size, 2 if _kind == "binary" else 3, _kind) for size in (3, 5))
    _samples = 2500 if _kind in ("cumulative", "continuation") else 600
    DESIGNS += pair(f"{_kind} logit", logit(_kind), (_dense, 2000, 1000), (_sparse, 100, _samples))

# Curved models on tables with many df, and tests between a curved model and a loglinear one.
_WIDE_RC = associated(skewed(14, 14, ratio=3), 1.5, (0, 1))
_WIDE_LOGIT = response(9, 4, "cumulative")
DESIGNS += [
    *pair("RC", model("rc"), (_WIDE_RC, 3000, 1000), (_WIDE_RC, 1200, 1000)),
    *pair("cumulative logit", logit("cumulative"), (_WIDE_LOGIT, 4000, 1000),
          (_WIDE_LOGIT, 2500, 500)),
    *pair("uniform against RC", nested_test(model("uniform"), model("rc")), (_SKEWED, 3000, 2000),
          (_SKEWED, 1200, 500)),
]  # fmt: skip

# Sparse tables whose margins are just full enough for chi-squared, and design-based Wald tests.
DESIGNS += [
    *pair(
        "margins of many variables",
        marginal(constraints.homogeneity(*"ABCD")),
        (alike(4, 3), 400, 500),
        (alike(4, 3), 150, 500),
    ),
    *pair(
        "logits of many variables",
        marginal(constraints.logits(*"ABCD")),
        (alike(4, 3), 400, 500),
        (alike(4, 3), 150, 2500),
    ),
    simultaneous(2, 80, "lr"),
    simultaneous(5, 150, "lr"),
    simultaneous(5, 250, "wald"),
    simultaneous(6, 150, "lr", group=True),
    *clustered("cmh", by_test(mw.cmh, "A", "B", given="C"), (3, 3, 2)),
    *clustered("mcnemar", by_test(mw.mcnemar, "A", "B"), (2, 2)),
    *clustered("mcnemar", by_test(mw.mcnemar, "A", "B"), (4, 4)),
    *on_clusters("marginal homogeneity", _HOMOGENEITY, (4, 4)),
    *on_clusters("Wald test of homogeneity", lambda t: _HOMOGENEITY(t).wald_test(), (4, 4), 3000),
    *on_clusters("uniform association", model("uniform"), (4, 4)),
    *on_clusters("cumulative logit", logit("cumulative"), (3, 3, 3)),
]

if __name__ == "__main__":
    print("| Design | Samples | Chi-squared % | Default % | Methods used |\n|---|--:|--:|--:|---|")
    for design in DESIGNS:
        if not sys.argv[1:] or any(word in design.name for word in sys.argv[1:]):
            print(calibration.row(design, 1), flush=True)
