"""From a model with structured terms to its fit."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats
from multiway.errors import ModelError, check_choice, listing
from multiway.formula.model import Model, Term
from multiway.limits import check_array
from multiway.models.structured.linear_terms import (
    StructuredFamily,
    StructuredFit,
    check_entries,
    spans,
)
from multiway.models.structured.scores import scores_by_variable
from multiway.models.structured.terms import MULTIPLICATIVE, TermReader, check_factor
from multiway.results.fit import Fit
from multiway.solvers.margins import spread_shape
from multiway.tables.table import Table, check_complete


def fit_structured(
    table: Table,
    model: Model,
    *,
    fixed: Axes | None,
    offset: Floats | None,
    notes: Iterable[str],
    covariates: Mapping[str, Any],
    scores: Mapping[str, Any] | str,
    weights: str,
) -> Fit:
    """Fit a model that has structured terms to the table of its variables."""
    check_choice("score weights", weights, ("marginal", "uniform"))
    for term in model.terms:
        for factor in term:
            check_factor(factor)
    check_array(table.shape)
    check_entries(table.size, len(model.terms))
    check_complete(table)

    scores = scores_by_variable(scores, model)
    reader = TermReader(table, model, covariates, scores)
    products = [term for term in model.terms if _is_multiplicative(term)]
    columns = [reader.term(term) for term in model.terms if term not in products]
    associations = []
    if products:
        from multiway.models.structured.association_terms import read_associations

        associations = [
            one for term in products for one in read_associations(reader, term, weights)
        ]
    if unused := [str(name) for name in scores if name not in reader.scored]:
        raise ModelError(f"scores are given for {listing(unused)}, but no Lin term takes them")

    generators = [table.axes(generator) for generator in model.generators]
    links = [*generators, *(_involved(table, term) for term in model.terms)]
    linear = StructuredFamily(table, generators, columns, links, offset=offset, fixed=fixed)
    _check_fixed(linear, model)
    term_notes = [*reader.notes, *_bare_notes(model)]
    if not products:
        return StructuredFit(model, linear, notes, term_notes)

    from multiway.models.structured.multiplicative import MultiplicativeFamily, MultiplicativeFit

    return MultiplicativeFit(model, MultiplicativeFamily(linear, associations), notes, term_notes)


def _is_multiplicative(term: Term) -> bool:
    return any(factor.function in MULTIPLICATIVE and factor.variables for factor in term)


def _involved(table: Table, term: Term) -> Axes:
    """The axes of a term; a cell covariate may concern them all."""
    groups = (factor.involved or table.variables for factor in term)
    return table.axes(set().union(*groups))


def _check_fixed(family: StructuredFamily, model: Model) -> None:
    table = family.table
    names = [table.variables[axis] for axis in family.fixed or ()]
    if not names or model.has(names):
        return
    arbitrary = np.random.default_rng(0).normal(size=spread_shape(table.shape, table.axes(names)))
    cells = np.ones(table.size, dtype=bool) if family.allowed is None else family.allowed
    if not spans(family.design.span(cells), np.broadcast_to(arbitrary, table.shape).reshape(-1)):
        raise ModelError(
            f"sampling fixed the margin [{','.join(names)}], so the model must contain that term"
        )


def _bare_notes(model: Model) -> list[str]:
    """Point out an association term without main effects, which is seldom what was meant."""
    factors = [factor for term in model.terms for factor in term]
    own = {name for f in factors if f.function in ("Symm", "Topo") for name in f.variables}
    own |= {
        term[0].variables[0] for term in model.terms if len(term) == len(term[0].variables) == 1
    }
    bare = sorted(model.variables - own.union(*model.generators))
    if not bare:
        return []
    return [f"a structured term implies no other, so there is no main effect of {listing(bare)}"]
