"""The models that are usually tried on an ordinal, a square or a layered table."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from multiway.analysis.comparison import Comparison, compare
from multiway.errors import ConvergenceError, InputError, LimitError, check_choice, listing
from multiway.formula.model import quoted
from multiway.formula.names import NAMED
from multiway.models.fitting import fit
from multiway.progress import tracked
from multiway.results.fit import Fit
from multiway.tables.table import Table, check_table
from multiway.text import Summary

_MOST_VARIABLES = 8
_MOST_CELLS_UNASKED = 2**16
_MOST_SCORED_LEVELS = 60  # past this, a search for RC scores would outlast all the other fits


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Comparison):
    """A comparison whose rows are sorted by `criterion`, the best first."""

    criterion: str = "bic"

    @property
    def best(self) -> Fit:
        """The first fit."""
        return self.rows[0].fit

    def summary(self) -> Summary:
        whole, first = super().summary(), self.rows[0]
        verdict = f"Lowest {self.criterion.upper()}: {first.name}, {first.fit.model}"
        return Summary(whole.title, [self.grid(), verdict], whole.notes)


def rank_models(
    table: Table,
    *,
    by: str | None = None,
    criterion: str = "bic",
    scores: Mapping[str, Any] | None = None,
) -> Comparison:
    """Fit the usual models for an ordinal, square or layered table, and list the best first.

    Args:
        by: in a three-way table, the variable whose levels are the layers. It is not needed
            if the other two, and only they, have the same labels.
        criterion: "bic" or "aic".
        scores: each variable's scores in place of 1, 2, ...
    """
    check_table(table)
    check_choice("criterion", criterion, ("bic", "aic"))
    scores = scores or {}
    table.axes(scores)
    models = _Family(table, scores, fewest_levels=2).models(by)
    if not models:
        raise InputError(
            f"the usual models are for 2 to {_MOST_VARIABLES} variables that have the same labels, "
            f"or one of which has three or more ordered levels; {listing(table.variables)} "
            "are not such. Give an order with table.order, levels= or --levels, or use search"
        )
    fits, notes = {}, []
    for name, text in tracked(models.items(), "Fitting"):
        used = {v: values for v, values in scores.items() if f"Lin({quoted(v)})" in text}
        try:
            fits[name] = fit(table, text, scores=used)
        except (ConvergenceError, LimitError) as error:
            if not fits:
                raise
            notes.append(f"{name} is left out: {error}")
    for one in fits.values():
        notes += getattr(one, "term_notes", ())
    ranked = sorted(fits.items(), key=lambda item: round(getattr(item[1], criterion), 7))
    return Ranking(compare(dict(ranked)).rows, tuple(dict.fromkeys(notes)), criterion)


def usual_models(table: Table) -> dict[str, str]:
    """The text of each usual model by its name; none if the table is neither ordinal nor square.

    Two yes-or-no variables do not make a square table: their labels may agree by chance. A very
    large table gets none either, since its models would outlast the rest of an analysis.
    """
    if max(table.shape) > _MOST_SCORED_LEVELS or table.size > _MOST_CELLS_UNASKED:
        return {}
    return _Family(table, {}, fewest_levels=3).models(None)


class _Family:
    """Chooses models, leaving out those that the table's size would make repeat another."""

    def __init__(self, table: Table, scored: Mapping[str, Any], fewest_levels: int) -> None:
        self._table, self._fewest_levels = table, fewest_levels
        self._sizes = dict(zip(table.variables, table.shape, strict=True))
        self._ordered = {name for name in table.variables if table.is_ordered(name)} | {*scored}
        self._ordinal = {name for name in self._ordered if self._sizes[name] > 2}

    def models(self, by: str | None) -> dict[str, str]:
        variables = self._table.variables
        if by is not None:
            self._table.axes(by)
            if len(variables) != 3:
                raise InputError(f"by= is for a table of three variables, not {len(variables)}")
        if not 2 <= len(variables) <= _MOST_VARIABLES or min(self._sizes.values()) < 2:
            return {}
        if len(variables) == 3 and by is None:
            pairs = [pair for pair in combinations(variables, 2) if self._is_square(*pair)]
            by = ({*variables} - {*pairs[0]}).pop() if len(pairs) == 1 else None
        if by is not None:
            return self._layered(by, *(name for name in variables if name != by))
        models = self._two_way(*variables) if len(variables) == 2 else self._many_way()
        if self._is_square(*variables):
            models |= self._square()
        return {"independence": "."} | models if models else {}

    def _is_square(self, *variables: str) -> bool:
        label_sets = {frozenset(self._table.levels[name]) for name in variables}
        return len(label_sets) == 1 and len(label_sets.pop()) >= self._fewest_levels

    def _named(self, wanted: Mapping[str, bool]) -> dict[str, str]:
        return {name: NAMED[name](self._table.variables) for name, keep in wanted.items() if keep}

    def _two_way(self, row: str, column: str) -> dict[str, str]:
        if not self._ordinal:
            return {}
        smaller, larger = sorted(self._sizes.values())
        models = self._named(
            {
                "uniform": len(self._ordered) == 2,
                "row-effects": column in self._ordinal and smaller > 2,
                "column-effects": row in self._ordinal and smaller > 2,
                "row-plus-column": len(self._ordinal) == 2,
            }
        )
        for dim in range(1, min(3, smaller - 1) if larger <= _MOST_SCORED_LEVELS else 0):
            models[f"RC({dim})"] = f". + RC({quoted(row)}, {quoted(column)}, dim={dim})"
        return models | ({"saturated": ".^2"} if smaller == 2 else {})

    def _many_way(self) -> dict[str, str]:
        if not self._ordinal:
            return {}
        factors = (self._scored(name) for name in self._table.variables)
        pairs = " + ".join(map(":".join, combinations(factors, 2)))
        return {"linear trends": f". + {pairs}", "two-way": ".^2"}

    def _square(self) -> dict[str, str]:
        variables = self._table.variables
        size, pair = self._sizes[variables[0]], len(variables) == 2
        ordinal = len(self._ordinal) == len(variables)
        return self._named(
            {
                "quasi-independence": size > 2 or not pair,
                "quasi-uniform": ordinal and (size > 3 or not pair),
                "symmetry": True,
                "conditional-symmetry": ordinal and pair and self._table.is_ordered(variables[0]),
                "ordinal-quasi-symmetry": ordinal,
                "quasi-symmetry": size != 3 or not pair,
            }
        )

    def _layered(self, layer: str, row: str, column: str) -> dict[str, str]:
        a, b, c = map(quoted, (row, column, layer))
        terms = {"constant association": f"{a}:{b}"}
        if max(self._sizes[row], self._sizes[column]) > 2:
            terms["UNIDIFF"] = f"Unidiff({a}, {b}, by={c})"
        if self._ordinal & {row, column}:
            trend = f"{self._scored(row)}:{self._scored(column)}"
            terms |= {"constant trend": trend, "trend by layer": f"{trend}:{c}"}
        if self._is_square(row, column) and self._sizes[row] > 2:
            terms["quasi-independence by layer"] = f"Diag({a}, {b}):{c}"
            terms["constant quasi-symmetry"] = f"Symm({a}, {b})"
            if self._sizes[row] > 3:
                terms["quasi-symmetry by layer"] = f"Symm({a}, {b}):{c}"
        base = f"{a}:{c} + {b}:{c}"
        models = {name: f"{base} + {term}" for name, term in terms.items()}
        return {"conditional independence": base, **models, "saturated": ".^3"}

    def _scored(self, name: str) -> str:
        return f"Lin({quoted(name)})" if name in self._ordinal else quoted(name)
