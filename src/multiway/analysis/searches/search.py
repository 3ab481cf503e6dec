"""`search`: one entry point for the model searches of small and of wide tables."""

from typing import Any

from multiway.analysis.searches.stepwise import Names, Space, stepwise
from multiway.errors import (
    ModelError,
    UnsupportedError,
    check_alpha,
    check_choice,
    check_positive,
    check_whole,
)
from multiway.formula.model import Model
from multiway.models.fitting import as_model
from multiway.models.graphical.product import is_wide
from multiway.results.search import Search
from multiway.tables.table import Table, check_table

CRITERIA = ("bic", "aic", "test", "bayes")
DIRECTIONS = ("both", "forward", "backward")

MOST_VARIABLES_BY_TERMS = 12
"""With more variables than this, the default is to search the decomposable models."""


def search(
    table: Table,
    *,
    criterion: str = "bic",
    direction: str = "both",
    start: Any = None,
    forced: Any = (),
    forbidden: Any = (),
    response: str | None = None,
    decomposable: bool | None = None,
    max_clique: int | None = None,
    alpha: float = 0.05,
    prior: float = 1.0,
) -> Search:
    """Find a good hierarchical model by adding and removing terms. Every main effect stays.

    Args:
        criterion: "bic" or "aic"; "test" to keep the terms that are significant at `alpha`; or
            "bayes" for the marginal likelihood of decomposable models, with a hyper-Dirichlet
            prior worth `prior` records.
        direction: "both", "forward" from independence, or "backward" from the saturated model.
        start: the model to start from, in any spelling.
        forced: terms that must stay, as model text or as tuples of variables.
        forbidden: terms that may not enter, alone or within a higher term.
        response: a variable to explain: the others' joint margin is forced.
        decomposable: whether to search the decomposable models only, which reaches thousands of
            variables. By default, for a table of more than 12 variables or too many cells.
        max_clique: the most variables in a term that the search adds.
    """
    check_table(table)
    check_choice("criterion", criterion, CRITERIA)
    check_choice("direction", direction, DIRECTIONS)
    check_alpha(alpha)
    check_positive("prior", prior)
    if max_clique is not None:
        check_whole("max_clique", max_clique)
    forced, forbidden = _terms(forced, table), _terms(forbidden, table)
    if response is not None:
        table.axes([response])
        forced += (tuple(name for name in table.variables if name != response),)
    for term in forbidden:
        if len(term) < 2 or Model(forced).has(term):
            raise ModelError(f"{':'.join(term)} cannot be forbidden: it is forced or a main effect")

    by_terms = criterion == "test" or start is not None or table.structural_zeros is not None
    if decomposable is None:
        many = len(table.variables) > MOST_VARIABLES_BY_TERMS and not by_terms and not response
        decomposable = many or is_wide(table)
    edges: dict[str, Any] = {"direction": direction, "forced": forced, "forbidden": forbidden}
    if criterion == "bayes":
        from multiway.analysis.searches.model_probabilities import search_by_evidence

        if start is not None:
            raise UnsupportedError("the search by marginal likelihood takes no start model")
        return search_by_evidence(table, prior, max_clique=max_clique, **edges)
    if decomposable and not by_terms:
        from multiway.analysis.searches.decomposable_search import search_decomposable

        return search_decomposable(table, criterion=criterion, max_clique=max_clique, **edges)
    if is_wide(table):
        raise UnsupportedError(
            "a table this wide is searched among decomposable models, by BIC or AIC and with "
            "no start model; or choose fewer variables"
        )
    space = Space(table, forced, forbidden, max_clique, decomposable)
    return stepwise(space, criterion, direction, _start(start, space), alpha)


def _terms(terms: Any, table: Table) -> tuple[Names, ...]:
    if not terms:
        return ()
    if isinstance(terms, list | tuple):
        spellings = [term if isinstance(term, str) else [term] for term in terms]
    else:
        spellings = [terms]
    models = [as_model(spelling, table) for spelling in spellings]
    if any(model.terms for model in models):
        raise ModelError("a search takes hierarchical terms only")
    return tuple(generator for model in models for generator in model.generators)


def _start(start: Any, space: Space) -> Model | None:
    if start is None:
        return None
    model = space.tidy(Model((*_terms(start, space.table), *space.smallest.generators)))
    if any(model.has(term) for term in space.forbidden) or not space.holds(model):
        raise ModelError(f"the start {model} has a forbidden term or is not decomposable")
    return model
