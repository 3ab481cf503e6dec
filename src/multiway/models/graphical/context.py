"""Independences that hold at some levels of other variables only, and their split graphs."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

from multiway.errors import InputError, ModelError
from multiway.formula.graphs import Names, Vertices
from multiway.formula.model import Factor, Model, Term, maximal
from multiway.limits import check_limit
from multiway.models.fitting import as_model, fit
from multiway.results.fit import Fit
from multiway.tables.table import Table, check_table
from multiway.tables.validation import as_names, level_code

if TYPE_CHECKING:
    import networkx as nx

MAX_CONTEXTS = 4_096
"""Combinations of levels that get a graph of their own."""


def context_independence(
    table: Table, x: str, y: str, *, where: Mapping[str, object], given: Names = ()
) -> Fit:
    """Fit `x` independent of `y` at some levels of other variables, and free at the rest.

    Args:
        where: the context, such as `{"Dept": ["B", "C"]}`; every entry must hold.
        given: further variables, at all of whose levels the independence holds.
    """
    check_table(table)
    if not isinstance(where, Mapping) or not where:
        raise InputError("where= gives the context as variables with levels, as in {'Dept': 'A'}")
    others = [*where, *as_names(given)]
    table.axes([x, y])
    Vertices(table.variables).statement(x, y, others)
    names = [name for name in table.variables if name in (x, y, *others)]
    terms = []
    for variable, wanted in where.items():
        inside = _labels(table, variable, wanted)
        rest = [name for name in names if name != variable]
        outside = (label for label in table.levels[variable] if label not in inside)
        terms += [_at_level(rest, variable, label) for label in outside]
    generators = tuple(tuple(name for name in names if name != out) for out in (y, x))
    return fit(table, Model(generators, tuple(terms)))


def fit_split(
    table: Table, models: Mapping[object, Any], *, by: str, otherwise: Any = "saturated"
) -> Fit:
    """Fit a hierarchical model of its own at each level of `by`.

    Args:
        models: for a level or a tuple of levels, a model of the other variables in any spelling.
        otherwise: the model of the levels that are not listed.
    """
    check_table(table)
    table.axes([by])
    if not isinstance(models, Mapping):
        raise InputError(f"give a model by level of {by}, as in {{'A': 'mutual'}}")
    rest = table.margin([name for name in table.variables if name != by])
    chosen: dict[str, Model] = {}
    for levels, model in models.items():
        for label in _labels(table, by, levels):
            if label in chosen:
                raise ModelError(f"{by}={label} is given two models")
            chosen[label] = as_model(model, rest)
    for label in table.levels[by]:
        chosen.setdefault(label, as_model(otherwise, rest))
    if any(model.terms for model in chosen.values()):
        raise ModelError("the model of each level must be hierarchical")

    shared = [rest.variables]
    for model in chosen.values():
        meets = (tuple(v for v in a if v in b) for a in shared for b in model.generators)
        shared = maximal(meets)
    common = Model(((by,), *((*names, by) for names in shared)))
    terms = (
        _at_level(names, by, label)
        for label in table.levels[by]
        for names in chosen[label].generators
        if not common.has(names)
    )
    return fit(table, Model(common.generators, tuple(terms)))


def split_graph(fit: Fit) -> "dict[tuple[tuple[str, str], ...], nx.Graph]":
    """The independence graph of the other variables in each context of a fit.

    A context is a tuple of (variable, level) pairs, over the variables that the model's terms
    restrict to one level, as `Dept` in `Admit:Gender:Dept[A]`.
    """
    model = getattr(fit, "model", None)
    terms = model.terms if isinstance(model, Model) else ()
    splitting = {f.variables[0] for term in terms for f in term if f.level is not None}
    if not isinstance(model, Model) or not splitting:
        raise ModelError("a split graph needs a fit with a term at one level, such as A:B:C[yes]")
    levels = {name: labels for name, labels in fit.table.levels.items() if name in splitting}
    check_limit("contexts", math.prod(map(len, levels.values())), MAX_CONTEXTS)
    nodes = [(name,) for name in fit.table.variables]
    graphs = {}
    for labels in product(*levels.values()):
        context = dict(zip(levels, labels, strict=True))
        active = (
            t
            for t in terms
            if all(f.level in (None, context.get(f.variables[0])) for f in t if f.variables)
        )
        graph = Model((*nodes, *model.generators), tuple(active)).graph()
        graph.remove_nodes_from(context)
        graphs[tuple(context.items())] = graph
    return graphs


def _labels(table: Table, variable: str, wanted: object) -> list[str]:
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    labels = table.levels[variable]
    asked = wanted if several and isinstance(wanted, Iterable) else [wanted]
    return [labels[level_code(table.levels, variable, label)] for label in asked]


def _at_level(names: Iterable[str], variable: str, label: str) -> Term:
    return (*(Factor("", (name,)) for name in names), Factor("", (variable,), level=label))
