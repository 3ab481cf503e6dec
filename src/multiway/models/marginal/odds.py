"""Constraints on generalized odds ratios."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from multiway.arrays import Floats
from multiway.errors import InputError, ModelError, check_choice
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
    stacked,
)
from multiway.models.marginal.covariates import Covariates, covariates
from multiway.solvers.constraints.restrictions import Contrasts
from multiway.solvers.constraints.splits import split_kinds
from multiway.tables.validation import as_names

MODELS = {
    "zero": "are zero",
    "uniform": "are uniform",
    "row": "vary by row only",
    "column": "vary by column only",
    "free": "are free",
    "positive": "are not negative",
    "negative": "are not positive",
}
_WITHOUT_PARAMETERS = ("zero", "positive", "negative")


@dataclass(frozen=True, repr=False)
class OddsRatios(Constraint):
    """See `odds_ratios`."""

    row: str
    col: str
    kind: str
    model: str
    by: tuple[str, ...]
    across: str = "separate"
    scores: Scores | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.by, self.row, self.col)

    @property
    def separate(self) -> tuple[str, ...]:
        return self.by if self.across == "separate" else ()

    def __str__(self) -> str:
        text = f"{self.kind} log odds ratios of {self.row} × {self.col} {MODELS[self.model]}"
        if self.across == "separate":
            return text + at_each_level(self.by)
        if self.across == "equal":
            return f"{text}, and equal across {' × '.join(self.by)}"
        return f"{text}, and follow {self.across} across {' × '.join(self.by)}"

    def on(self, scope: Scope) -> Part:
        pair, kinds = (self.row, self.col), split_kinds(self.kind)
        # Local ratios that are all zero, or that are free along a variable, ignore its order.
        nominal = {"zero": pair, "free": pair, "row": pair[:1], "column": pair[1:]}
        ordinal = [
            name
            for name, kind in zip(pair, kinds, strict=True)
            if kind != "local" or name not in nominal.get(self.model, ())
        ]
        notes = scope.table.require_order(*ordinal)
        strata, (rows, columns) = scope.strata(self.by), map(scope.logits, pair, kinds)
        quantities = scope.crossed(strata, rows, columns)
        down, along = _cut_names(rows), _cut_names(columns)
        cuts = [f"{first}:{second}" for first, second in product(down, along)]
        names = in_strata([f"{self.kind} {cut}" for cut in cuts], strata)
        if self.model in _WITHOUT_PARAMETERS:
            signed = bounded(quantities, 1.0 if self.model == "positive" else -1.0)
            restriction = quantities if self.model == "zero" else signed
            return Part(restriction, quantities, names, notes=notes)

        varies = self.model in ("row", "free"), self.model in ("column", "free")
        factors = [
            np.eye(len(side.names)) if free else _spacing(scope, side, kind)
            for side, kind, free in zip((rows, columns), kinds, varies, strict=True)
        ]
        within = {"row": down, "column": along, "free": cuts}.get(self.model, [":".join(pair)])
        if self.across == "separate":
            between = Covariates(np.eye(len(strata.names)), strata.names)
        else:
            between = covariates(scope, self.by, self.across, self.scores)
        joint = " | " if self.across == "separate" else " × "
        terms = [
            f"{self.kind} {term}{joint if covariate else ''}{covariate}"
            for covariate, term in product(between.names, within)
        ]
        design = np.kron(between.matrix, np.kron(*factors))
        return Part.linear_model(quantities, names, design, terms, [*notes, *between.notes])


@dataclass(frozen=True, repr=False)
class ContinuationSymmetry(Constraint):
    """See `continuation_symmetry`."""

    row: str
    col: str
    by: tuple[str, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.by, self.row, self.col)

    @property
    def separate(self) -> tuple[str, ...]:
        return self.by

    @property
    def scales(self) -> list[tuple[str, str]]:
        return [(self.row, self.col)]

    @property
    def branching(self) -> bool:
        return True

    def __str__(self) -> str:
        return (
            f"continuation odds-ratio symmetry of {self.row} × {self.col}{at_each_level(self.by)}"
        )

    def on(self, scope: Scope) -> Part:
        notes = scope.table.require_order(self.row, self.col)
        _, places, _, paired = common_scale(scope.table.margin(self.row, self.col))
        if not np.array_equal(places[0], places[1]):
            raise ModelError(f"{self.row} and {self.col} need the same levels in the same order")
        strata, blocks, names = scope.strata(self.by), [], []
        for first, second in ((self.row, self.col), (self.col, self.row)):
            sides = scope.logits(first, "continuation"), scope.logits(second, "local")
            blocks.append(scope.crossed(strata, *sides))
            cuts = product(*map(_cut_names, sides))
            names += in_strata([f"continuation-local {a}:{b}" for a, b in cuts], strata)
        quantities, identity = stacked(blocks), sparse.eye_array(blocks[0].size, format="csr")
        differences = sparse.hstack([identity, -identity], format="csr") @ quantities.contrasts
        restriction = Contrasts(differences, quantities.sums, log=True)
        return Part(restriction, quantities, names, notes=[*notes, *paired])


def odds_ratios(
    row: str,
    col: str,
    *,
    kind: str = "local",
    model: str = "uniform",
    by: Names = (),
    across: str = "separate",
    scores: Scores | None = None,
) -> Constraint:
    """Constrain the log odds ratios of two variables, summed over all that are not in `by`.

    Args:
        kind: "local", "global", "continuation" or "reverse-continuation", or one for each side,
            as in "local-continuation", which is local in `row`.
        model: "zero", "uniform", "row" (they vary by row only), "column", "free", or the
            inequalities "positive" and "negative".
        by: the variables that define strata.
        across: how the parameters of `model` differ between strata: "separate", "equal", or a
            model in the `by` variables such as "Sex + Lin(Age)".
        scores: for `Lin`, each variable's scores in place of 1, 2, ..., or "labels".
    """
    split_kinds(kind)
    check_choice("odds-ratio model", model, MODELS)
    as_names([row, col, across])
    if across != "separate" and not as_names(by):
        raise InputError(f"across={across!r} needs strata; name them with by=")
    if across != "separate" and model in _WITHOUT_PARAMETERS:
        raise InputError(
            f"model={model!r} has no parameters to compare across strata; add a second "
            "constraint with model='free'"
        )
    if scores and across in ("separate", "equal"):
        raise InputError("scores= is for covariates, as in across='Lin(Age)'")
    return OddsRatios(row, col, kind, model, as_names(by), across, scores)


def double_uniform(row: str, col: str, *, by: Names = ()) -> list[Constraint]:
    """Cazzaro's double uniform dependence.

    Local-continuation odds ratios vary by row only, and continuation-local ones by column only.
    """
    return _double(row, col, by, "row", "column")


def double_linear(row: str, col: str, *, by: Names = ()) -> list[Constraint]:
    """Cazzaro's double linear continuation-logit regression.

    Local-continuation odds ratios vary by column only, and continuation-local ones by row only.
    """
    return _double(row, col, by, "column", "row")


def continuation_symmetry(row: str, col: str, *, by: Names = ()) -> Constraint:
    """Cazzaro's continuation odds-ratio symmetry.

    The local-continuation odds ratio at (j, i) equals the continuation-local one at (i, j).
    """
    as_names([row, col])
    return ContinuationSymmetry(row, col, as_names(by))


def _double(row: str, col: str, by: Names, first: str, second: str) -> list[Constraint]:
    by = as_names(by)
    return [
        odds_ratios(row, col, kind="local-continuation", model=first, by=by),
        odds_ratios(row, col, kind="continuation-local", model=second, by=by),
    ]


def _cut_names(side: Side) -> list[str]:
    return [f"{side.variables[0]}[{name}]" for name in side.names]


def _spacing(scope: Scope, side: Side, kind: str) -> Floats:
    """One column: a local ratio that steps over an empty level spans two steps."""
    steps = np.diff(np.flatnonzero(scope.live[side.variables[0]]))
    return (steps if kind == "local" else np.ones(len(steps)))[:, None] * 1.0
