"""One model of each family, and the same records as each awkward kind of table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd

import multiway as mw
from multiway import constraints

# Every name and most labels are markup, which a result must keep as text.
A, B, C, D, ONLY = (f"<x>{name}" for name in "ABCDZ")
GRADES = ["<x>low", "<x>mid", "<x>top"]
EXTRA = [f"W{number}" for number in range(26)]
KINDS = (
    "dense",
    "sparse",
    "weighted",
    "wide",
    "structural zeros",
    "empty level",
    "one level",
    "incomplete",
)


def _records(levels, size):
    """Answers that all rise with one trait."""
    rng = np.random.default_rng(3)
    trait = rng.choice([-0.9, 0.9], size)
    columns = {}
    for name, labels in levels.items():
        cuts = np.linspace(-1.8, 1.8, len(labels) + 1)[1:-1]
        columns[name] = np.array(labels)[np.digitize(trait + rng.logistic(size=size), cuts)]
    return pd.DataFrame(columns, dtype=object)


def graded(size):
    levels = {A: GRADES, B: GRADES, C: ["<x>0", "<x>1"]}
    return _records(levels, size), levels


def answers(size):
    levels = {name: ["no", "yes"] for name in (A, B, C, D)}
    return _records(levels, size), levels


def captures(size):
    frame, levels = answers(size)
    return frame[(frame == "yes").any(axis=1)], levels


def ties(size):
    nodes = [f"<x>{number}" for number in range(10)]
    pairs = [(one, other) for one in nodes for other in nodes if one != other]
    chosen = np.random.default_rng(3).permutation(pairs)[: min(size // 2, 36)]
    return pd.DataFrame(chosen, columns=[A, B], dtype=object), {A: nodes, B: nodes}


@cache
def table_of(data, kind, widened=False):
    """The records of `data` as one of `KINDS`, or as "rescaled": weighted on another scale."""
    frame, levels = data(40 if kind == "sparse" else 1500)
    rng, options = np.random.default_rng(1), {}
    if kind == "wide" or widened:
        frame = frame.assign(**{name: rng.choice(["no", "yes"], len(frame)) for name in EXTRA})
    if kind in ("weighted", "rescaled"):
        frame = frame.assign(w=rng.uniform(1, 3, len(frame)) * (1 if kind == "weighted" else 1e4))
        options["weight"] = "w"
    if kind == "empty level":
        levels = levels | {name: [*levels[name], "<x>unused"] for name in (A, B)}
    if kind == "one level":
        frame = frame.assign(**{ONLY: "no"})
    if kind == "incomplete":
        frame = pd.concat([frame, frame[:30].assign(**{A: None})])
    table = mw.tabulate(frame, levels=levels, **options)
    if kind == "structural zeros":
        return table.exclude([{name: labels[-(name == A)] for name, labels in levels.items()}])
    return table


@dataclass(frozen=True)
class Family:
    """A way to fit a table, and a second model that is nested in the first or contains it.

    Attributes:
        every_variable: whether it models the further variables of a wide table.
        uses_gaps: whether it uses incomplete records.
    """

    data: Callable
    fit: Callable
    other: Callable
    every_variable: bool = False
    uses_gaps: bool = False
    widened: bool = False

    def table(self, kind):
        return table_of(self.data, kind, self.widened)


def _text(formula, table):
    """The formula in the table's names, with its one-level variable if it has one."""
    names = {letter: f"`<x>{letter}`" for letter in "ABCD"}
    return formula.format(**names) + f" + `{ONLY}`" * (ONLY in table.variables)


def model(formula, **options):
    return lambda table: mw.fit(table, _text(formula, table), **options)


def marginal(constraint):
    return lambda table: mw.fit_marginal(table, constraint)


def graph(*edges, **options):
    def fit(table):
        drawn = nx.DiGraph(edges)
        drawn.add_nodes_from({ONLY} & {*table.variables})
        return mw.fit(table, drawn, **options)

    return fit


def in_context(*labels):
    def fit(table):
        given = {ONLY} & {*table.variables}
        return mw.context_independence(table, A, B, where={C: labels}, given=given)

    return fit


def chain(table, links=None):
    return mw.fit(table, [*[*pairwise(table.variables)][:links], *zip(table.variables)])


def logit(formula, **options):
    return lambda table: mw.logit(table, _text(formula, table), **options)


def _logits(kind):
    return Family(graded, logit("{B} ~ {A} + {C}", kind=kind), logit("{B} ~ {A}", kind=kind))


def _recapture(formula):
    return lambda table: mw.recapture(table, _text(formula, table))


_INDEPENDENCE, _MUTUAL = model("{A} + {B}"), model("{A} + {B} + {C}")
_GIVEN_C, _TWO_WAY = model("{A}*{C} + {B}*{C}"), "({A} + {B} + {C})^2"
_RATIOS = partial(constraints.odds_ratios, A, B, kind="global")
_HOMOGENEITY = marginal(constraints.homogeneity(A, B))
_ONE_CLASS = partial(mw.latent_class, classes=1)

FAMILIES = {
    "hierarchical": Family(graded, model(_TWO_WAY), _GIVEN_C),
    "scores": Family(graded, model("{A} + {B} + Lin({A}):Lin({B})"), _INDEPENDENCE),
    "quasi-symmetry": Family(graded, model("{A} + {B} + Symm({A}, {B})"), model("Symm({A}, {B})")),
    "RC": Family(graded, model("{A} + {B} + RC({A}, {B})"), model("{A} + {B} + Lin({A}):Lin({B})")),
    "UNIDIFF": Family(
        graded, model("{A}*{C} + {B}*{C} + Unidiff({A}, {B}, by={C})"), model(_TWO_WAY)
    ),
    "minimum X²": Family(graded, model(_TWO_WAY, estimator="minimum-chi-squared"), _MUTUAL),
    "least squares": Family(graded, model(_TWO_WAY, estimator="gsk"), _MUTUAL),
    "homogeneity": Family(graded, _HOMOGENEITY, marginal(constraints.logits(A, B))),
    "odds ratios": Family(graded, marginal(_RATIOS()), marginal(constraints.independence(A, B))),
    "inequalities": Family(graded, marginal(constraints.stochastic_order(A, B)), _HOMOGENEITY),
    "DAG": Family(graded, graph((A, C), (B, C)), _MUTUAL),
    "chain graph": Family(
        answers, graph((A, C), (B, D), (C, D), (D, C)), model("{A} + {B} + {C} + {D}")
    ),
    "context": Family(graded, in_context("<x>0"), in_context("<x>0", "<x>1")),
    "wide": Family(graded, chain, partial(chain, links=1), True, True, widened=True),
    "latent class": Family(
        answers, partial(mw.latent_class, classes=2, starts=4), _ONE_CLASS, True, True
    ),
    "Rasch": Family(answers, mw.rasch, _ONE_CLASS, True, True),
    "p1": Family(ties, mw.p1, partial(mw.p1, reciprocity=False)),
    "recapture": Family(captures, _recapture("{A}*{B} + {C}*{D}"), _recapture("{A} + {B}"), True),
    "binary logit": Family(graded, logit("{C} ~ {A} + {B}"), logit("{C} ~ {A}")),
    **{
        f"{kind} logit": _logits(kind)
        for kind in ("baseline", "adjacent", "continuation", "cumulative")
    },
}
