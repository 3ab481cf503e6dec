"""A fit in plain words: what it means, whether it fits, and where it does not."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from multiway.analysis.partitions import partition
from multiway.analysis.term_words import term_sentence
from multiway.errors import LimitError, listing
from multiway.formula.graphs import Independence, independences, named
from multiway.formula.model import Model
from multiway.limits import fits_in_array
from multiway.models.fitting import fit as fit_model
from multiway.results.fit import Fit
from multiway.results.p_value import chi_squared_tail
from multiway.results.residuals import residuals
from multiway.text import Grid, fixed, in_words, number, plural, probability

ALPHA = 0.05

_MOST_SENTENCES = 10
_MOST_STRATA = 60
_MOST_EXCEPTIONS = 3
_DENSE = 10  # records for each df; with fewer, chance alone puts many in the wrong cell
_MOST_CELLS = 8


def meaning(fit: Fit, *, checked: bool = True) -> list[str]:
    """The model's independences and associations.

    If `checked` and the model does not fit, each independence is tested, and says where it fails.
    """
    model = fit.model
    if not isinstance(model, Model):
        return [f"{model}."]
    everything = independences(model)
    statements = [
        _turned(statement, fit.table.variables) for statement in everything[:_MOST_SENTENCES]
    ]
    doubt = checked and fits_in_array(fit.table.shape) and is_rejected(fit)
    sentences = [
        f"{statement}{_reservation(fit, statement, len(statements)) if doubt else ''}."
        for statement in statements
    ]
    sentences += _more(len(everything), "independence")
    associations = list(_associations(model))
    sentences += associations[:_MOST_SENTENCES] + _more(len(associations), "association")
    factors = (factor for term in model.terms for factor in term)
    scored = dict.fromkeys(factor.variables[0] for factor in factors if factor.function == "Lin")
    if ordered := [name for name in scored if len(fit.table.levels[name]) > 2]:
        orders = "; ".join(f"{name}: {listing(fit.table.levels[name])}" for name in ordered)
        sentences.append(f"This holds only if these orders have a meaning. {orders}.")
    return sentences or ["The model leaves the distribution of the variable free."]


def is_rejected(fit: Fit) -> bool:
    """Whether the test of fit is significant."""
    return fit.p_value is not None and fit.p_value < ALPHA


def verdict(fit: Fit) -> str:
    """Whether the model fits."""
    statistic = f"G² {fixed(fit.g2)} on {number(fit.df)} df, {fit.p}"
    if fit.df == 0:
        return "The model reproduces the table exactly, which leaves nothing to test."
    if fit.p_value is None:
        return f"The fit cannot be tested: {statistic}."
    if not is_rejected(fit):
        return f"The model fits: {statistic}."
    misfit = f"The model does not fit exactly: {statistic}."
    if fit.n < _DENSE * fit.df:
        return misfit
    return f"{misfit} {fit.dissimilarity:.1%} of the records would have to change cell."


def departures(fit: Fit) -> list[str | Grid]:
    """The cells that differ from the model by more than chance, allowing for their number."""
    table = fit.table
    if fit.df == 0 or not fits_in_array(table.shape):
        return []
    try:
        p_values = fit.family.cell_p_values()
    except LimitError:
        return []
    cells = np.flatnonzero(p_values < ALPHA)
    if not len(cells):
        return ["No single cell stands out."] if is_rejected(fit) else []
    sizes = residuals(fit.family, "pearson")
    shown = cells[np.lexsort((-np.abs(sizes[cells]), p_values[cells]))[:_MOST_CELLS]]
    rows = []
    for cell in shown:
        codes = np.unravel_index(cell, table.shape)
        labels = [labels[code] for labels, code in zip(table.levels.values(), codes, strict=True)]
        counts = float(table.counts[codes]), float(fit.fitted.counts[codes])
        rows.append([*labels, *map(number, counts), probability(p_values[cell])])
    header = [*table.variables, "observed", "expected", "adjusted p"]
    which = f"; the {len(shown)} clearest" if len(shown) < len(cells) else ""
    verb = "differs" if len(cells) == 1 else "differ"
    return [
        f"{plural(len(cells), 'cell')} {verb} from it by more than chance{which}:",
        Grid([header], rows, stubs=len(table.variables)),
    ]


def _turned(statement: Independence, variables: Sequence[str]) -> Independence:
    """In the table's order, with the last variable as the subject: it is often the response."""
    sides = statement.left, statement.right, statement.given
    left, right, given = (tuple(sorted(side, key=variables.index)) for side in sides)
    if len(right) == 1 and (len(left) > 1 or variables.index(right[0]) > variables.index(left[0])):
        left, right = right, left
    return Independence(left, right, given)


def _reservation(fit: Fit, statement: Independence, n_statements: int) -> str:
    """Nothing if the statement holds; the few strata that break it; or that it is approximate."""
    sides, given = [statement.left, statement.right], statement.given
    alone = fit_model(fit.table, [(*side, *given) for side in sides])
    if alone.p_value is None or alone.p_value * n_statements >= ALPHA:
        return ""
    if given and math.prod(len(fit.table.levels[name]) for name in given) <= _MOST_STRATA:
        *strata, _ = (test for test in partition(fit.table, sides, by=given))
        odd = [t for t in strata if t.p_value is not None and t.p_value * len(strata) < ALPHA]
        rest = [test for test in strata if test not in odd]
        tail = chi_squared_tail(sum(t.statistic for t in rest), sum(t.df or 0 for t in rest))
        if 0 < len(odd) <= min(_MOST_EXCEPTIONS, len(rest)) and tail is not None and tail >= ALPHA:
            if len(given) > 1:
                return f", except where {' or '.join(f'({test.name})' for test in odd)}"
            levels = (test.name.removeprefix(f"{given[0]}=") for test in odd)
            return f", except in {given[0]} {in_words(levels)}"
    return ", but only roughly: some association is left that the model does not hold"


def _associations(model: Model) -> Iterator[str]:
    partners: dict[str, list[str]] = {}
    for first, second in (generator for generator in model.generators if len(generator) == 2):
        partners.setdefault(first, []).append(second)
    for name, others in partners.items():
        yield f"{name} is associated with {named(others)}."
    for generator in model.generators:
        if len(generator) > 2:
            *modifiers, first, second = generator
            yield f"The association of {first} and {second} varies with {named(modifiers)}."
    yield from (term_sentence(term, model) for term in model.terms)
    if len(model.variables) > 2 and not model.terms and max(map(len, model.generators)) == 2:
        yield "No association varies with a third variable."


def _more(count: int, noun: str) -> list[str]:
    rest = count - _MOST_SENTENCES
    return [f"The model has {plural(rest, f'more {noun}')}."] if rest > 0 else []
