"""One variable explained by the others: the terms by BIC, and their meaning in plain words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.analysis import plain_words
from multiway.analysis.analyze import Analysis
from multiway.errors import InputError, LimitError, listing
from multiway.formula.model import Factor, Model
from multiway.inference.sampling import design_effect
from multiway.models.logit import LogitFit, logit
from multiway.models.logit.predictions import comparisons
from multiway.models.logit.specification import Formula
from multiway.models.structured.scores import label_value
from multiway.progress import tracked
from multiway.results.base import plain
from multiway.results.estimate import Estimates
from multiway.tables.table import Table
from multiway.text import Grid, Summary, fixed, in_words, number

if TYPE_CHECKING:
    from multiway.plots.plot import Plot

MOST_INTERACTING = 8
"""Interactions are sought among this many predictors, the strongest."""

_MOST_SENTENCES = 4
_MOST_RATIOS = 60

Step = tuple[str, float]
Move = tuple[str, tuple[str, ...]]


@dataclass(frozen=True, repr=False, eq=False)
class ResponseAnalysis(Analysis):
    """An analysis whose `best` is a regression; `steps` are the search's changes with their BIC."""

    best: LogitFit
    steps: tuple[Step, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.table.notes, *self.best.notes]))

    def figures(self) -> Iterator["Plot"]:
        """The effect plot, if there is one that can be read."""
        from multiway.analysis.figures.response_plots import effect_plot

        try:
            if self.best.model.formula.predictors.variables:
                yield effect_plot(self.best)
        except LimitError:
            return

    def to_dict(self) -> dict[str, Any]:
        steps = [{"step": step, "bic": bic} for step, bic in self.steps]
        return super().to_dict() | plain({"steps": steps})


def explain_response(table: Table, response: str) -> Analysis:
    """Choose a logit model for `response` by BIC, and say what it means.

    An ordered response gets a cumulative model if that beats the baseline-category one.
    """
    table.axes(response)
    if not table.n:
        raise InputError(f"no record is complete on {listing(table.variables)}; choose fewer")
    complete = table.complete()
    empty = logit(complete, Formula(response, Model(())))
    kinds = [empty.model.kind]
    if empty.event is None and table.is_ordered(response):
        kinds.insert(0, "cumulative")
    searches = [_Search(complete, response, kind) for kind in kinds]
    chosen = min(searches, key=lambda search: round(search.steps[-1][1], 6))
    best = chosen.fit(chosen.model)
    if reference := best.better_reference():
        best = chosen.fit(chosen.model, reference)
    predictors = [name for name in best.table.variables if name != response]
    ratios = {name: best.odds_ratios(name) for name in predictors}
    meaning = [*_overview(best, table), *(s for v in predictors for s in _read(best, v, ratios[v]))]
    saturated = (
        "Each pattern of these predictors has its own probabilities: no fit is left to test."
    )
    verdict = plain_words.verdict(best) if best.df else saturated
    listed = [r.grid() for r in ratios.values() if _MOST_SENTENCES < len(r.names) <= _MOST_RATIOS]
    sections = (
        Summary("What it means", [f"Best model by BIC: {best.model}", *meaning, *listed]),
        Summary("Coefficients", best.details()),
        Summary("Whether it fits", [verdict]),
        Summary("Search among logit models", [search.grid() for search in searches]),
    )
    return ResponseAnalysis(table, best, (*meaning, verdict), sections, steps=tuple(chosen.steps))


class _Search:
    """Stepwise search. Each round ranks all moves, then makes those that still lower the BIC."""

    def __init__(self, table: Table, response: str, kind: str) -> None:
        self._table, self._response, self._kind = table, response, kind
        self._effect = design_effect(table)
        self._predictors = [name for name in table.variables if name != response]
        self._numeric = [
            name
            for name in self._predictors
            if len(table.levels[name]) > 2
            and all(label_value(label, ranges=False) is not None for label in table.levels[name])
        ]
        self._scores: dict[Model, float] = {}
        self.model = Model(())
        self.steps: list[Step] = [("no predictor", self._bic(self.model))]
        self._strongest = sorted(
            self._predictors, key=lambda name: self._bic(self._after(("add", (name,))))
        )[:MOST_INTERACTING]
        while self._round():
            pass

    def fit(self, model: Model, reference: dict[str, str] | None = None) -> LogitFit:
        formula = Formula(self._response, model)
        return logit(self._table, formula, kind=self._kind, scores="labels", reference=reference)

    def _bic(self, model: Model) -> float:
        """From the likelihood, which is the same on every margin that holds the predictors."""
        if model not in self._scores:
            try:
                fit = self.fit(model)
                penalty = fit.n_parameters * math.log(max(fit.n, math.e))
                self._scores[model] = -2 * fit.loglik / self._effect + penalty
            except LimitError:
                self._scores[model] = math.inf
        return self._scores[model]

    def _round(self) -> bool:
        before = self.model
        gains = {move: self._bic(self._after(move)) for move in tracked(self._moves(), "terms")}
        for move in sorted(gains, key=gains.__getitem__):
            if gains[move] >= self._bic(before):
                break
            model = self._after(move)
            if self._bic(model) < self._bic(self.model) - 1e-6:
                self.model = model
                self.steps.append((_described(move), self._bic(model)))
        return self.model != before

    def _moves(self) -> list[Move]:
        model = self.model
        terms: list[tuple[str, ...]] = [(name,) for name in self._predictors]
        # Pairs are tried without their main effects too: one effect may reverse with the other.
        terms += combinations([name for name in self._predictors if name in self._strongest], 2)
        for generator in (g for g in model.generators if len(g) > 1):
            for name in self._strongest:
                term = tuple(v for v in self._predictors if v in (*generator, name))
                if sum(map(model.has, combinations(term, len(term) - 1))) > 1:
                    terms.append(term)
        moves: list[Move] = [("add", term) for term in dict.fromkeys(terms) if not model.has(term)]
        moves += [("drop", generator) for generator in model.generators]
        moves += [("drop", term[0].variables) for term in model.terms]
        return moves + [("line", (name,)) for name in self._numeric]

    def _after(self, move: Move) -> Model:
        verb, names = move
        lines = tuple(term for term in self.model.terms if term[0].variables[0] not in names)
        model = Model(self.model.generators, lines)
        if verb == "add":
            return model.adding(names)
        line = ((Factor("Lin", names),),) if verb == "line" else ()
        return Model(model.removing(names).generators, (*lines, *line))

    def grid(self) -> Grid:
        rows = [[step, fixed(bic)] for step, bic in self.steps]
        return Grid([["step", "BIC (of −2 log L)"]], rows, caption=f"{self._kind.title()} logit")


def _described(move: Move) -> str:
    verb, names = move
    return f"use Lin({names[0]})" if verb == "line" else f"{verb} {':'.join(names)}"


def _overview(fit: LogitFit, table: Table) -> Iterator[str]:
    response, model = fit.response, fit.model.formula.predictors
    used = [name for name in table.variables if name in model.variables]
    unused = [name for name in table.variables if name not in (*used, response)]
    if not used:
        yield f"No variable explains enough of {response} to enter the model."
        return
    yield f"{response} depends on {in_words(used)}."
    if unused:
        yield f"Given that, too little is gained from {listing(unused)}."
    for first, *others in (names for names in model.generators if len(names) > 1):
        yield f"The effect of {first} varies with {in_words(others)}."
    for note in fit.zero_notes():
        if note.startswith("separation: "):
            yield f"{note.removeprefix('separation: ')}, so some odds ratios have no finite value."


def _read(fit: LogitFit, variable: str, ratios: Estimates) -> Iterator[str]:
    """The clearest of a predictor's odds ratios, as sentences."""
    if variable in fit.family.coding.scores:
        ratios, subject = fit.odds_ratios(), f"Lin({variable})"
        own = [i for i, name in enumerate(ratios.names) if name.endswith(subject)]
        changes = [f"with each unit of {variable}"] * len(own)
    else:
        own, changes = list(range(len(ratios.names))), _changes(fit, variable)
    odds = _odds(fit)
    with np.errstate(divide="ignore", invalid="ignore"):
        clarity = (np.abs(np.log(ratios.estimate)) * ratios.estimate / ratios.se)[own]
    per_odds = len(own) // len(odds)
    for i in sorted(np.argsort(-clarity)[:_MOST_SENTENCES]):
        if not np.isnan(clarity[i]):
            row = own[i]
            value, lower, upper = (
                number(c[row], 3) for c in (ratios.estimate, ratios.lower, ratios.upper)
            )
            yield (
                f"The odds of {odds[i // per_odds]} are multiplied by {value} "
                f"{changes[i % per_odds]} (95% interval {lower} to {upper})."
            )


def _changes(fit: LogitFit, variable: str) -> list[str]:
    changes = []
    for level, base, given in comparisons(fit.family, variable).described:
        where = in_words(f"{name}={label}" for name, label in given.items()) if given else ""
        changes.append(f"for {variable}={level} against {base}{where and ', where '}{where}")
    return changes


def _odds(fit: LogitFit) -> Sequence[str]:
    if fit.model.kind == "baseline":
        base, *others = fit.outcomes
        return [f"{fit.response}={label} rather than {base}" for label in others]
    return [f"a higher {fit.response}" if fit.event is None else f"{fit.response}={fit.event}"]
