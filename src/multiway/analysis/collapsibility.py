"""Whether variables may be summed out without changing an association."""

from dataclasses import dataclass

from multiway.errors import InputError, check_alpha
from multiway.formula.chain_graph import ChainGraph
from multiway.formula.graphs import Names, Vertices, named, skeleton
from multiway.formula.model import Model
from multiway.limits import check_array
from multiway.models.fitting import fit
from multiway.results.base import Result
from multiway.results.fit import Fit
from multiway.results.search import Search, best_of
from multiway.solvers.graphs import chordal
from multiway.tables.table import Table, check_table
from multiway.tables.validation import as_names
from multiway.text import Summary, number


@dataclass(frozen=True, repr=False)
class Collapsibility(Result):
    """Whether the association of two variables survives summing over others, and why."""

    x: str
    y: str
    over: tuple[str, ...]
    collapsible: bool | None
    reason: str
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.collapsible)

    def summary(self) -> Summary:
        verdicts = {True: "leaves", False: "can change", None: "may or may not change"}
        title = (
            f"Summing over {named(self.over)} {verdicts[self.collapsible]} the association of "
            f"{self.x} and {self.y}{' as it is' if self.collapsible else ''}"
        )
        return Summary(title, [self.reason], self.notes)


def collapsibility(
    source: Model | Fit | Search | Table, x: str, y: str, *, over: Names, alpha: float = 0.05
) -> Collapsibility:
    """May `over` be summed out without changing the odds ratios of `x` and `y`?

    The odds ratios are those given the variables that remain.

    Args:
        source: a model or a fit, whose graph decides; or a table, in which the independence of
            `over` from each of the two is tested at level `alpha`.
    """
    source, over = best_of(source), as_names(over)
    if isinstance(source, Table):
        return _by_tests(source, x, y, over, alpha)
    model = source.model if isinstance(source, Fit) else source
    if isinstance(model, ChainGraph):
        cliques = (axes for part in model.components for axes in model.generators_of(part))
        model = Model(tuple(map(model.vertices.labels, cliques)))
    if not isinstance(model, Model):
        raise InputError("collapsibility takes a table, or a loglinear or graphical model or fit")
    vertices, neighbours = skeleton(model)
    (a, b), summed, _ = vertices.statement([x, y], over, ())
    for part in chordal.components(neighbours, summed):
        if {a, b} <= chordal.boundary(neighbours, part):
            reason = f"The model joins {named(vertices.labels(part))} to both {x} and {y}."
            return Collapsibility(x, y, over, False, reason)
    reason = f"In the model no path from {x} to {y} runs through {named(over)} alone."
    return Collapsibility(x, y, over, True, reason)


def _by_tests(table: Table, x: str, y: str, over: tuple[str, ...], alpha: float) -> Collapsibility:
    check_table(table)
    check_alpha(alpha)
    Vertices(table.variables).statement([x, y], over, ())
    check_array(table.shape)
    findings, p_values = [], []
    for name in (x, y):
        rest = [other for other in table.variables if other != name and other not in over]
        fitted = fit(table, [[name, *rest], [*over, *rest]])
        p_values.append(fitted.p_value if fitted.df else 1.0)
        findings.append(
            f"{name} independent of {named(over)} given {named(rest)}: "
            f"G² {number(fitted.g2)} on {number(fitted.df)} df, {fitted.p}."
        )
    holds: bool | None = any(p is not None and p > alpha for p in p_values)
    holds = None if not holds and None in p_values else holds
    notes = ("a test that does not reject is no proof, least of all in a small sample",)
    reason = " ".join(["Either independence would be enough.", *findings])
    return Collapsibility(x, y, over, holds, reason, (*table.notes, *(notes if holds else ())))
