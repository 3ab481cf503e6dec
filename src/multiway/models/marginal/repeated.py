"""Constraints that compare the distributions of responses: homogeneity, order and logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import InputError, ModelError, check_choice, listing
from multiway.formula.model import quoted
from multiway.inference.square import common_scale
from multiway.models.marginal.constraint import (
    Constraint,
    Names,
    Part,
    Scope,
    Scores,
    Side,
    at_each_level,
    bounded,
    in_strata,
    kron,
    stacked,
)
from multiway.models.marginal.covariates import covariates
from multiway.models.marginal.odds import odds_ratios
from multiway.solvers.constraints.restrictions import Contrasts, dense, identity
from multiway.solvers.constraints.splits import KINDS, splits
from multiway.tables.binary import default_event
from multiway.tables.validation import as_names, level_code
from multiway.text import in_words

LOGIT_KINDS = (*KINDS, "cumulative", "baseline")


@dataclass(frozen=True)
class Shares:
    """Sums of probabilities as shares of their strata; NaN in an empty one."""

    parts: Contrasts
    strata: Integers
    homes: Integers

    def values(self, p: Floats) -> Floats:
        totals = np.bincount(self.strata, p)[self.homes]
        return self.parts.values(p) / np.where(totals > 0, totals, np.nan)

    def jacobian(self, p: Floats) -> Floats:
        totals = np.bincount(self.strata, p)[self.homes, None]
        slopes = -self.values(p)[:, None] * (self.homes[:, None] == self.strata)
        slopes += dense(self.parts.halved or self.parts.contrasts @ self.parts.sums)
        slopes /= np.where(totals, totals, 1)
        return slopes


@dataclass(frozen=True, repr=False)
class Margins(Constraint):
    """See `homogeneity` and `stochastic_order`."""

    groups: tuple[tuple[str, ...], ...]
    by: tuple[str, ...]
    ordered: bool = False

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.by, *dict.fromkeys(name for group in self.groups for name in group))

    @property
    def separate(self) -> tuple[str, ...]:
        return self.by

    @property
    def scales(self) -> list[tuple[str, ...]]:
        return [tuple(dict.fromkeys(scale)) for scale in zip(*self.groups, strict=True)]

    def __str__(self) -> str:
        names = [" × ".join(group) for group in self.groups]
        if self.ordered:
            return f"stochastic order {' ≤ '.join(names)}{at_each_level(self.by)}"
        return f"marginal homogeneity of {in_words(names)}{at_each_level(self.by)}"

    def on(self, scope: Scope) -> Part:
        aligned = [_aligned(scope, scale, self.ordered) for scale in self.scales]
        strata, blocks, names = scope.strata(self.by), [], []
        for group in self.groups:
            pairs = zip(group, aligned, strict=True)
            sides = [self._side(scope, name, codes[name]) for name, (codes, _) in pairs]
            blocks.append([strata, *sides])
            cells = product(*(side.names for side in sides))
            names += in_strata([f"P({', '.join(cell)})" for cell in cells], strata)
            scope.check_size(len(names))
        parts, size = scope.margins(blocks), len(names) // len(blocks)
        steps = kron([np.diff(np.eye(len(blocks)), axis=0), identity(size)])
        differences = Contrasts(steps @ parts.contrasts, parts.sums, log=False)
        homes = np.arange(len(strata.names)).repeat(size // len(strata.names))
        shares = Shares(parts, scope.numbers(self.by), np.tile(homes, len(blocks)))
        notes = [note for _, found in aligned for note in found]
        return Part(
            bounded(differences) if self.ordered else differences, shares, names, notes=notes
        )

    def _side(self, scope: Scope, name: str, codes: Sequence[int]) -> Side:
        labels = scope.table.levels[name]
        scope.check_size(len(codes))
        sums = identity(len(labels))[list(codes)]
        if self.ordered:
            names = [f"{name} > {labels[code]}" for code in codes[:-1]]
            return Side((name,), splits("global", len(codes))[1], sums, names)
        names = [f"{name} = {labels[code]}" for code in codes]
        return Side((name,), identity(len(codes)), sums, names)


@dataclass(frozen=True, repr=False)
class Logits(Constraint):
    """See `logits`."""

    responses: tuple[str, ...]
    kind: str
    by: tuple[str, ...]
    model: str
    parallel: bool
    occasion: str
    event: object
    scores: Scores | None

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.by, *self.responses)

    @property
    def scales(self) -> list[tuple[str, ...]]:
        return [self.responses]

    def __str__(self) -> str:
        kind = "cumulative" if self.kind == "global" else self.kind
        rule = "are equal" if self.model == "equal" else f"follow {self.model}"
        slopes = "" if self.parallel else ", with effects for each cut"
        return f"{kind} logits of {in_words(self.responses)} {rule}{slopes}"

    def on(self, scope: Scope) -> Part:
        codes, notes = _aligned(scope, self.responses, self.kind != "baseline")
        first = self.responses[0]
        labels = [scope.table.levels[first][code] for code in codes[first]]
        if len(labels) == 2:
            event = default_event(labels) if self.event is None else str(self.event)
            if level_code(scope.table.levels, first, event) == codes[first][0]:
                codes = {name: order[::-1] for name, order in codes.items()}
            notes = [*(n for n in notes if not n.startswith("order")), f"logits of {event}"]
        elif self.event is not None:
            raise InputError(f"event= is for two levels, and {first} has {listing(labels)}")

        strata = scope.strata(self.by)
        sides = [scope.logits(name, self.kind, codes[name]) for name in self.responses]
        cuts = sides[0].names
        scope.check_size(len(sides) * len(cuts) * len(strata.names))
        quantities = stacked([scope.crossed(strata, side) for side in sides])
        names = [
            name
            for response, side in zip(self.responses, sides, strict=True)
            for name in in_strata([f"logit {response}[{cut}]" for cut in side.names], strata)
        ]
        occasions = {self.occasion: self.responses} if len(sides) > 1 else {}
        between = covariates(scope, self.by, self.model, self.scores, occasions)
        columns = len(between.names)  # the quantities have the occasion first, the strata last
        matrix = between.matrix.reshape(-1, len(sides), columns).swapaxes(0, 1).reshape(-1, columns)
        suffixes = [f"[{cut}]" for cut in cuts] if len(cuts) != 1 else [""]
        terms = [f"intercept{suffix}" for suffix in suffixes]
        if self.parallel:
            slopes, terms = np.ones((len(cuts), 1)), [*terms, *between.names[1:]]
        else:
            slopes = np.eye(len(cuts))
            terms += [f"{name} {cut}".strip() for name in between.names[1:] for cut in suffixes]
        design = np.hstack(
            [np.kron(matrix[:, :1], np.eye(len(cuts))), np.kron(matrix[:, 1:], slopes)]
        )
        return Part.linear_model(quantities, names, design, terms, [*notes, *between.notes])


def homogeneity(*variables: Names, by: Names = ()) -> Constraint:
    """Marginal homogeneity: two or more variables have the same distribution.

    Levels are matched by label, or by position if no label is shared. Groups of variables, as in
    `homogeneity(("A1", "B1"), ("A2", "B2"))`, have the same joint distribution.

    Args:
        by: the variables at each level of which it holds.
    """
    groups = tuple(map(as_names, variables))
    if len(groups) == 1:
        groups = tuple((name,) for name in groups[0])
    if len(set(groups)) < max(len(groups), 2) or len({*map(len, groups)}) > 1 or not groups[0]:
        raise InputError("homogeneity needs two or more different variables, or groups of one size")
    return Margins(groups, as_names(by))


def stochastic_order(*variables: str, across: str | None = None, by: Names = ()) -> Constraint:
    """Stochastic ordering: each variable is at least as high as the one before it.

    Args:
        across: with one variable, the groups from each of which to the next it rises.
        by: the variables at each level of which it holds.
    """
    names = as_names(variables)
    if across is not None and len(names) == 1:
        return odds_ratios(across, names[0], kind="local-global", model="positive", by=by)
    if across is not None or len(set(names)) < max(len(names), 2):
        raise InputError("stochastic_order needs different variables, or one variable and across=")
    return Margins(tuple((name,) for name in names), as_names(by), ordered=True)


def logits(
    *responses: str,
    kind: str = "cumulative",
    by: Names = (),
    model: str | None = None,
    parallel: bool | None = None,
    occasion: str = "Occasion",
    event: object = None,
    scores: Scores | None = None,
) -> Constraint:
    """A regression for the marginal logits of a response, or of its repeated measures.

    A positive coefficient means higher categories.

    Args:
        kind: "cumulative" (or "global"), "local", "continuation", "reverse-continuation", or
            "baseline" against the first level.
        by: the explanatory variables.
        model: text in the `by` variables and the `occasion`, such as "Smoke + Lin(Occasion)";
            "equal" for intercepts alone. By default all main effects.
        parallel: whether each effect is the same for all logits, as in proportional odds. By
            default it is, except for baseline logits.
        occasion: the name in `model` of the variable whose levels are the responses.
        event: for two levels, the one modelled: by default yes, true or 1, else the last.
        scores: for `Lin`, each variable's scores in place of 1, 2, ..., or "labels".
    """
    check_choice("kind of logit", kind, LOGIT_KINDS)
    names, by, (occasion,) = as_names(responses), as_names(by), as_names([occasion])
    if not names:
        raise InputError("logits needs a response")
    if len(names) > 1 and occasion in by:
        raise InputError(f"{occasion} is already a variable; choose another name with occasion=")
    if model is None:
        model = " + ".join(map(quoted, [*by, *[occasion] * (len(names) > 1)])) or "equal"
    if not isinstance(model, str):
        raise ModelError(f"the model for logits is text such as 'A + B', not {model!r}")
    parallel = kind != "baseline" if parallel is None else parallel
    kind = "global" if kind == "cumulative" else kind
    return Logits(names, kind, by, model, parallel, occasion, event, scores)


def _aligned(
    scope: Scope, variables: Sequence[str], ordinal: bool
) -> tuple[dict[str, list[int]], list[str]]:
    """Each variable's codes for the live levels of their common scale, in order, and notes."""
    table = scope.table
    places: list[Integers] = [np.arange(len(table.levels[variables[0]]))]
    notes: list[str] = []
    if len(variables) > 1:
        _, places, ordered, notes = common_scale(table.margin(*variables))
        if ordinal and not ordered:
            table.require_order(*variables)
            raise InputError(f"the levels of {in_words(variables)} have no common order")
    codes = {
        name: [code for code in np.argsort(place).tolist() if scope.live[name][code]]
        for name, place in zip(variables, places, strict=True)
    }
    if ordinal:
        leading = variables[int(np.argmax([(np.diff(place) > 0).all() for place in places]))]
        notes += table.require_order(leading)
    return codes, notes
