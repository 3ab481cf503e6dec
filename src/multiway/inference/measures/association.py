"""Measures of association of a two-way table."""

import math

from multiway.errors import InputError, MultiwayError
from multiway.inference.delta import delta_estimate
from multiway.inference.layout import check_cells, lay_out
from multiway.inference.measures.measure_functions import (
    FOURFOLD,
    NOMINAL,
    ORDINAL,
    Measure,
    unsigned_phi,
)
from multiway.inference.measures.polychoric import latent_correlation
from multiway.results.estimate import Estimate
from multiway.results.findings import Findings
from multiway.tables.table import Table

_TITLES = {
    "phi": "Phi",
    "cramer_v": "Cramér's V",
    "contingency_coefficient": "Contingency coefficient",
    "lambda": "Goodman-Kruskal lambda",
    "gk_tau": "Goodman-Kruskal tau",
    "uncertainty": "Uncertainty coefficient",
    "gamma": "Goodman-Kruskal gamma",
    "tau_b": "Kendall's tau-b",
    "tau_c": "Stuart's tau-c",
    "somers_d": "Somers' d",
    "yule_q": "Yule's Q",
    "log_odds_ratio": "Log odds ratio",
}
_DIRECTED = ("lambda", "gk_tau", "uncertainty", "somers_d")


def measures(
    table: Table, x: str | None = None, y: str | None = None, *, level: float = 0.95
) -> Findings[Estimate]:
    """The measures of association that suit a two-way table, by name; `y` is the response.

    Any table has "phi", "cramer_v", "contingency_coefficient", "lambda", "gk_tau" and
    "uncertainty". Ordered levels add "gamma", "tau_b", "tau_c", "somers_d" and "polychoric".
    A 2×2 table has "yule_q", "log_odds_ratio" and "tetrachoric", and its phi has a sign.
    """
    layout = lay_out(table, x, y).occupied(keep=2)
    check_cells(layout.table.size)
    table, p = layout.table, layout.counts / layout.table.n
    found: dict[str, Estimate] = {}
    omitted: dict[str, str] = {}

    def add(functions: dict[str, Measure], bounds: tuple[float, float], *notes: str) -> None:
        for name, function in functions.items():
            direction = [f"{layout.y} is the response"] if name in _DIRECTED else []
            found[name] = delta_estimate(
                f"{_TITLES[name]} of {layout}",
                table,
                function(p),
                level,
                (*layout.notes, *notes, *direction),
                undefined="all records share one row or one column",
                bounds=(-math.inf, math.inf) if name == "log_odds_ratio" else bounds,
            )

    latent = "tetrachoric" if p.shape == (2, 2) else "polychoric"
    if p.shape == (2, 2):
        add(FOURFOLD, (-1, 1))
    else:
        add({"phi": unsigned_phi}, (0, math.sqrt(min(p.shape) - 1)))
    add(NOMINAL, (0, 1))
    try:
        order = table.require_order(layout.x, layout.y)
    except InputError as error:
        omitted = dict.fromkeys([*ORDINAL, latent], str(error))
    else:
        add(ORDINAL, (-1, 1), *order)
        try:
            found[latent] = latent_correlation(layout.noting(*order), "ml", level)
        except MultiwayError as error:
            omitted[latent] = str(error)
    return Findings(f"Association of {layout}", found, omitted, layout.notes)
