"""The files that the page offers."""

import math
from collections.abc import Sequence
from contextlib import suppress

from multiway.analysis.display_kinds import display_kind
from multiway.analysis.plain_words import departures, meaning, verdict
from multiway.app.explorer.answers import comparison_of, plot_of
from multiway.app.explorer.sources import Name, call_text
from multiway.app.explorer.view import View
from multiway.errors import MultiwayError
from multiway.io.writing import csv_text, table_rows
from multiway.tables.validation import unused_name
from multiway.text import Summary


def figure_file(view: View, format: str) -> bytes:
    """The figure on show."""
    return plot_of(view.data, view.model, view.display).render(format)


def fitted_table(view: View) -> bytes:
    """A row per cell, with its observed and expected count and its residual."""
    fit, kind = view.fit, view.display.residuals
    _, *cells = table_rows(fit.table)
    names = fit.table.variables
    added = (unused_name(name, names) for name in ("observed", "expected", f"{kind}_residual"))
    rows = (
        [*cell, expected, "" if math.isnan(residual) else residual]
        for cell, expected, residual in zip(
            cells, fit.fitted.counts.flat, fit.residuals(kind), strict=True
        )
    )
    return csv_text([[*names, *added], *rows]).encode("utf-8-sig", "replace")


def report(view: View) -> bytes:
    """The model, the figure, the history and the table on one page."""
    from multiway.app.report import page

    fit, figures = view.fit, []
    with suppress(MultiwayError):  # the page has said why this display does not suit the table
        figures.append(plot_of(view.data, view.model, view.display))
    words = [verdict(fit), *meaning(fit), *departures(fit)]
    sections = [
        Summary(f"The model {fit.model}", words),
        Summary("Models tried", comparison_of(view).summary().parts),
        Summary("The table", fit.table.summary().parts),
    ]
    return page(view.name, fit.describe(), sections, figures, fit.notes).encode(errors="replace")


def script(view: View, reading: Sequence[str]) -> bytes:
    """Python that makes the same table, fit and figure; `reading` gives the table as first read."""
    lines = ["import multiway as mw", "", *reading]
    lines += (call_text(f"table = table.{method}", *given) for method, given in view.data.steps)
    lines += ["", call_text("fit = mw.fit", Name("table"), str(view.model)), "print(fit)"]
    if len(view.tried) > 1:
        tried = "".join(f"    {str(model)!r},\n" for model in view.tried)
        lines += ["", f"tried = [\n{tried}]"]
        lines += ["print(mw.compare([mw.fit(table, model) for model in tried]))"]
    function = display_kind(view.display.kind).function
    lines += ["", call_text(f"plot = mw.{function}", Name("fit"), **view.display.options)]
    lines += [call_text("plot.save", f"{view.display.kind}.png"), ""]
    return "\n".join(lines).encode()
