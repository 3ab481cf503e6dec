"""The library's results for a view, as the page shows them."""

import re
from functools import lru_cache
from typing import Any

from multiway.analysis.comparison import Comparison, Row, compare
from multiway.analysis.display_kinds import draw
from multiway.analysis.plain_words import is_rejected, meaning, verdict
from multiway.analysis.searches.suggestions import suggest
from multiway.app.explorer.view import MAX_HISTORY, Arranged, Display, View, fitted
from multiway.errors import MultiwayError
from multiway.formula.model import Model
from multiway.plots.plot import Plot
from multiway.plots.scene_plot import ScenePlot
from multiway.results.fit import Fit
from multiway.text import fixed, number

Answer = dict[str, Any]

# The page's policy forbids inline styles, and its own style sheet sizes the figure.
_OWN_STYLE = re.compile(r'\A(<svg [^>]*?) style="[^"]*"')


def at_once(view: View) -> Answer:
    """All that needs no simulation."""
    fit, table, display = view.fit, view.data.table, view.display
    quick = display.quick_options
    figure: Answer = {}
    try:
        if quick is not None:
            figure = _inline(draw(display.kind, fit, **quick))
    except MultiwayError as error:  # the display does not suit the table, but the model stands
        figure, quick = {"problem": str(error)}, display.options
    return {
        "variables": table.variables,
        "levels": list(table.levels.values()),
        "unordered": [name for name in table.variables if not table.is_ordered(name)],
        "size": f"{number(table.size)} cells, n = {number(table.n, 6)}",
        "model": str(view.model),
        "generators": view.model.generators,
        "structured": [
            {"text": ":".join(map(str, term)), "variables": sorted(Model((), (term,)).variables)}
            for term in view.model.terms
        ],
        "statistics": _statistics(fit) | {"x2": fixed(fit.x2)},
        "meaning": meaning(fit, checked=False),
        "notes": fit.table_notes(),
        "figure": figure,
        "provisional": quick != display.options,
    }


def tested(view: View) -> Answer:
    """The p-value, and the words that depend on it."""
    fit = view.fit
    return {
        "p": fit.p.brief(),
        "method": fit.p_method,
        "fits": None if fit.p_value is None else not is_rejected(fit),
        "verdict": verdict(fit),
        "meaning": meaning(fit),
        "notes": fit.notes,
    }


def final_figure(view: View) -> Answer:
    """The figure as the library draws it by default."""
    return _inline(plot_of(view.data, view.model, view.display))


@lru_cache(16)
def plot_of(data: Arranged, model: Model, display: Display) -> Plot:
    """The display, with any simulation that it needs."""
    return draw(display.kind, fitted(data, model), **display.options)


def suggestions(view: View, criterion: str) -> Answer:
    """The most helpful changes."""
    steps = suggest(view.data.table, view.model, criterion=criterion).steps
    return {
        "steps": [
            {
                "adds": step.adds,
                "term": step.term,
                "helps": step.change < 0,
                "change": f"{step.change:+,.1f}".replace("-", "−"),
                "after": f"G² {fixed(step.g2)} on {number(step.df)} df",
            }
            for step in steps
        ]
    }


def comparison_of(view: View) -> Comparison:
    """The models tried, or else the one on show."""
    tried = view.tried or (view.model,)
    return Comparison(tuple(_last_row(view.data, tried[: end + 1]) for end in range(len(tried))))


@lru_cache(2 * MAX_HISTORY)
def _last_row(data: Arranged, models: tuple[Model, ...]) -> Row:
    """Kept, so that a longer history repeats none of the earlier tests."""
    return compare([fitted(data, model) for model in models])[-1]


def history(view: View, with_tests: bool) -> Answer:
    """A row for each model tried."""
    comparison = comparison_of(view)
    rows = []
    for row in comparison:
        shown = _statistics(row.fit) | {"point": [row.fit.df, row.fit.g2]}
        shown |= {"best": row.fit is comparison.best, "current": row.fit.model == view.model}
        if with_tests:
            shown |= {"p": row.fit.p.brief(), "versus": "", "fall": "", "nested": ""}
        if with_tests and row.test and row.versus is not None:
            fall = f"{fixed(row.test.statistic)} on {number(row.test.df)}"
            shown |= {"versus": row.versus + 1, "fall": fall, "nested": row.p.brief()}
        rows.append({"model": row.name, **shown})
    return {"rows": rows}


def _statistics(fit: Fit) -> Answer:
    return {"g2": fixed(fit.g2), "df": number(fit.df), "aic": fixed(fit.aic), "bic": fixed(fit.bic)}


def _inline(plot: Plot) -> Answer:
    """A scene goes into the page, where its cells can be pointed at; any other is an image."""
    if not isinstance(plot, ScenePlot):
        return {"image": plot.svg(), "title": plot.title}
    return {"svg": _OWN_STYLE.sub(r"\1", plot.svg())}
