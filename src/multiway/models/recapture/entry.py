"""`recapture`: from lists and a model in any spelling to an estimate."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from multiway.errors import InputError, ModelError, check_choice, check_level
from multiway.formula.model import Model
from multiway.formula.parser import parse
from multiway.models.fitting import as_model
from multiway.models.recapture.families import BehaviourFamily, ListFamily
from multiway.models.recapture.fit import RecaptureFit
from multiway.models.recapture.histories import Histories, tabulate_lists
from multiway.models.recapture.ranking import RecaptureRanking, describe
from multiway.models.recapture.terms import HETEROGENEITY, Terms
from multiway.tables.table import Table
from multiway.tables.validation import as_names

# The names of Otis and others, and their plain equivalents: a model and its heterogeneity.
_NAMED = {
    "m0": ("equal", None),
    "mt": ("independence", None),
    "mh": ("equal", "darroch"),
    "mth": ("independence", "darroch"),
    "mb": ("behaviour", None),
    "equal": ("equal", None),
    "behaviour": ("behaviour", None),
    "behavior": ("behaviour", None),
    "darroch": ("independence", "darroch"),
    "chao": ("independence", "chao"),
}


def recapture(
    table: Table | Mapping[str, Iterable[Hashable]],
    model: Any = None,
    *,
    heterogeneity: str | None = None,
    constrained: bool = False,
    by: str | Iterable[str] = (),
    level: float = 0.95,
    order: int | None = None,
    criterion: str = "bic",
) -> RecaptureFit | RecaptureRanking:
    """Estimate the size of a closed population. Without a model, rank all hierarchical ones.

    Args:
        table: capture histories coded 1/0, yes/no or true/false; or each list's ids, by its name.
        model: the dependence of the lists, such as `"[A,B][C]"` or `"independence"`; `"equal"`
            catchability; or `"behaviour"`, a response to first capture on occasions in the
            order of the variables. `"M0"`, `"Mt"`, `"Mh"`, `"Mth"` and `"Mb"` work too. A list
            that the model does not name is independent of the others.
        heterogeneity: let catchability vary among individuals: "darroch", or "chao" for a lower
            bound.
        constrained: impose the moment constraints on that heterogeneity.
        by: variables that form strata. Each has parameters of its own, unless the model names
            these variables and so says what they change.
        order: when ranking, the most lists in a term; by default no limit, but 2 for six lists.
        criterion: when ranking, "bic" or "aic".
    """
    check_level(level)
    check_choice("criterion", criterion, ("bic", "aic"))
    data = tabulate_lists(table) if isinstance(table, Mapping) else table
    histories = Histories.checked(data, list(as_names(by)))
    if model is None and heterogeneity is None and not constrained:
        return RecaptureRanking(histories, order, criterion, level)
    if order is not None:
        raise InputError("order limits the models that are ranked; leave it out with a model")
    model = "independence" if model is None else model
    name = None
    if isinstance(model, str) and model.strip() not in data.variables:
        name, implied = _NAMED.get(model.strip().lower(), (None, None))
        model, heterogeneity = name or model, heterogeneity or implied
    if heterogeneity is not None:
        check_choice("heterogeneity", heterogeneity, HETEROGENEITY)
    elif constrained:
        raise InputError("the moment constraints apply to heterogeneity, and the model has none")
    if name == "behaviour":
        if heterogeneity:
            raise ModelError("a behavioural response cannot be told apart from heterogeneity")
        return RecaptureFit("Behavioural response", BehaviourFamily(histories), level)
    shown, terms = (
        ("Equal catchability", Terms(())) if name == "equal" else _parsed(model, histories)
    )
    terms = replace(terms, heterogeneity=heterogeneity, constrained=constrained)
    return RecaptureFit(describe(shown, terms, histories), ListFamily(histories, terms), level)


def _parsed(given: Any, histories: Histories) -> tuple[Model, Terms]:
    """Names and dots stand for the lists alone, unless the text also names a stratum."""
    table = histories.table
    lists = {table.variables[a]: table.levels[table.variables[a]] for a in histories.lists}
    try:
        model = parse(given, lists) if isinstance(given, str) else as_model(given, table)
    except ModelError:
        model = as_model(given, table)
    if model.terms:
        raise ModelError("a capture-recapture model takes interactions, and no structured terms")
    model = Model((*model.generators, *((name,) for name in lists)))
    generators = tuple(map(table.axes, model.generators))
    return model, Terms(generators, separate=model.variables == set(lists))
