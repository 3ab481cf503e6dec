"""An analysis as one self-contained HTML page."""

import os
from collections.abc import Iterable, Sequence

from jinja2 import Environment, PackageLoader

from multiway import __version__
from multiway.analysis.analyze import Analysis
from multiway.errors import InputError
from multiway.files import written_whole
from multiway.plots.plot import Plot
from multiway.text import Grid, Summary

_TEMPLATES = Environment(
    loader=PackageLoader("multiway.app"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.tests["grid"] = lambda part: isinstance(part, Grid)


def page(
    title: str,
    subtitle: str,
    sections: Sequence[Summary],
    figures: Iterable[Plot],
    notes: Sequence[str] = (),
) -> str:
    """A page with no script and no link to anything: the figures follow the first section."""
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        figures=[figure.svg() for figure in figures],
        notes=notes,
        version=__version__,
    )


def write_report(
    analysis: Analysis, path: str | os.PathLike[str], *, title: str = "Analysis of a table"
) -> None:
    """Write an analysis, with its figures, as one HTML file."""
    if not isinstance(analysis, Analysis):
        raise InputError(f"expected the result of analyze(table), not {type(analysis).__name__}")
    sections = [*analysis.sections, analysis.table_section()]
    html = page(title, analysis.best.describe(), sections, analysis.figures(), analysis.notes)
    with written_whole(path) as scratch:
        scratch.write_text(html, "utf-8")
