"""`fit`: from a table and a model in any spelling to the family that solves it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats
from multiway.errors import (
    InputError,
    ModelError,
    UnsupportedError,
    check_choice,
    check_mapping,
)
from multiway.formula.chain_graph import ChainGraph
from multiway.formula.model import Model
from multiway.formula.parser import parse
from multiway.models.graphical.product import is_wide
from multiway.models.graphical.wide import fit_wide
from multiway.models.hierarchical import HierarchicalFamily, HierarchicalFit
from multiway.results.fit import Fit
from multiway.results.notes import summed_out_notes
from multiway.solvers.margins import margin
from multiway.tables.table import Table, check_complete, check_table
from multiway.tables.validation import as_names

SAMPLING_SCHEMES = ("poisson", "multinomial", "product-multinomial")


def fit(
    table: Table,
    model: Any,
    *,
    sampling: str | None = None,
    fixed: str | Iterable[str] = (),
    offset: Any = None,
    scores: Mapping[str, Sequence[float] | str] | str | None = None,
    covariates: Mapping[str, Any] | None = None,
    score_weights: str = "marginal",
    blocks: Sequence[Sequence[str]] | None = None,
    estimator: str = "ml",
) -> Fit:
    """Fit a loglinear, association or graphical model. Variables it does not name are summed out.

    Args:
        model: text in the model language, a `Model`, a list of generators such as
            `[("Hair", "Eye"), ("Sex",)]`, or a networkx graph.
        sampling: "poisson" (the default), "multinomial" or "product-multinomial". It changes
            the standard errors of the terms that it fixes, and no fitted count.
        fixed: the variables whose joint margin the sampling fixed; the model must contain it.
        offset: an array in the table's shape that is added to log(expected), such as the
            logarithm of an exposure.
        scores: for `Lin`, each variable's scores in place of 1, 2, ..., or "labels".
        covariates: arrays or tables of cell values, by the names that the model text uses.
        score_weights: how the scores of `RC` are normalised: "marginal" or "uniform".
        blocks: for a chain graph, the blocks of variables from explanatory to response.
        estimator: "ml", or for a loglinear model "minimum-chi-squared", "neyman" or "gsk".
    """
    if estimator != "ml":
        from multiway.models.marginal.estimators import with_estimator

        likeliest = fit(
            table,
            model,
            sampling=sampling,
            fixed=fixed,
            offset=offset,
            scores=scores,
            covariates=covariates,
            score_weights=score_weights,
            blocks=blocks,
        )
        return with_estimator(likeliest, estimator)
    check_table(table)
    if not (isinstance(scores, str) and scores == "labels"):
        check_mapping("scores", scores, "{'Dose': [0, 5, 20]}")
    check_mapping("covariates", covariates, "{'distance': array}")
    fixed = list(as_names(fixed))
    table.axes(fixed)
    if isinstance(model, ChainGraph) or (_is_graph(model) and (model.is_directed() or blocks)):
        from multiway.models.graphical.directed import fit_directed

        _refuse_options(
            "a directed graph", fixed=fixed or None, offset=offset, scores=scores or None
        )
        check_sampling(sampling or "multinomial", has_fixed_margin=False)
        return fit_directed(table, model, blocks=blocks)
    _refuse_options("a model that is not a graph", blocks=blocks)

    model = as_model(model, table, covariates or ())
    used, notes = _on_variables(table, model, covariates or {})
    fixed_axes = _fixed_axes(used, model, sampling, fixed)
    flat_offset = None if offset is None else _offset_on(used, table, offset)
    if model.terms:
        from multiway.models.structured.entry import fit_structured

        return fit_structured(
            used,
            model,
            fixed=fixed_axes,
            offset=flat_offset,
            notes=notes,
            covariates=covariates or {},
            scores=scores or {},
            weights=score_weights,
        )
    _refuse_options("a model without structured terms", scores=scores or None)
    if is_wide(used):
        _refuse_options("a wide table", fixed=fixed or None, offset=offset)
        return fit_wide(used, model, notes=notes)
    check_complete(used)
    generators = [used.axes(generator) for generator in model.generators]
    family = HierarchicalFamily(used, generators, offset=flat_offset, fixed=fixed_axes)
    return HierarchicalFit(model, family, notes)


def as_model(model: Any, table: Table, covariates: Iterable[str] = ()) -> Model:
    """A model in any spelling as a `Model` whose variables the table has."""
    if isinstance(model, str):
        return parse(model, table.levels, set(covariates))
    if _is_graph(model):
        from multiway.formula.graphs import model_of

        model = model_of(model)
    elif isinstance(model, list | tuple) and model:
        generators = (sorted(table.axes(generator)) for generator in model)
        model = Model(tuple(tuple(table.variables[axis] for axis in axes) for axes in generators))
    if not isinstance(model, Model) or not model.variables:
        raise ModelError(
            f"a model is text such as '[A,B][C]', generators or a graph, not {model!r}"
        )
    table.axes(model.variables)
    return model


def check_sampling(sampling: str, has_fixed_margin: bool) -> None:
    """Refuse an unknown sampling scheme, or one that does not go with `fixed`."""
    check_choice("sampling scheme", sampling, SAMPLING_SCHEMES)
    if has_fixed_margin != (sampling == "product-multinomial"):
        raise InputError("a fixed margin and product-multinomial sampling go together")


def _is_graph(model: Any) -> bool:
    return hasattr(model, "is_directed")


def _refuse_options(kind: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise UnsupportedError(f"{name}= does not apply to {kind}")


def _on_variables(
    table: Table, model: Model, covariates: Mapping[str, Any]
) -> tuple[Table, list[str]]:
    """The margin on the model's variables. A cell covariate may concern any, so it keeps all."""
    factors = [factor for term in model.terms for factor in term]
    notes = summed_out_notes(table.variables, model.variables)
    if not notes or any(factor.function in covariates for factor in factors):
        return table, []
    return table.margin([name for name in table.variables if name in model.variables]), notes


def _fixed_axes(table: Table, model: Model, sampling: str | None, fixed: list[str]) -> Axes | None:
    sampling = sampling or ("product-multinomial" if fixed else "poisson")
    check_sampling(sampling, bool(fixed))
    if fixed and not (set(fixed) <= set(table.variables) if model.terms else model.has(fixed)):
        raise ModelError(
            f"sampling fixed the margin [{','.join(fixed)}], so the model must contain that term"
        )
    return None if sampling == "poisson" else table.axes(fixed)


def _offset_on(used: Table, table: Table, offset: Any) -> Floats:
    """The flat offset; where variables are summed out, so are the exposures."""
    if isinstance(offset, Table):
        if set(offset.variables) != set(table.variables):
            raise InputError("an offset given as a table must have the same variables")
        offset = offset.margin(*table.variables).order(table.levels).counts
    try:
        values = np.array(offset, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the offset must be an array of numbers: {error}") from error
    if values.shape not in (table.shape, (table.size,)):
        raise InputError(f"the offset has shape {values.shape}, the table {table.shape}")
    values = values.reshape(table.shape)
    zeros = table.structural_zeros
    possible = np.ones(table.shape, dtype=bool) if zeros is None else ~zeros
    if not np.isfinite(values[possible]).all():
        raise InputError(
            "the offset must be finite; make a cell with no exposure a structural zero"
        )
    if used is table:
        return np.where(possible, values, 0.0).reshape(-1)
    highest = values[possible].max()
    exposures = np.exp(values - highest, np.zeros(table.shape), where=possible)
    summed = margin(exposures, table.axes(used.variables)).reshape(-1)
    return highest + np.log(np.where(summed > 0, summed, 1.0))
