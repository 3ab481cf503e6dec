"""`logit`: from a table and a formula to the fit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from multiway.errors import InputError, ModelError, check_choice, check_mapping
from multiway.limits import check_limit
from multiway.models.logit.factors import check_options
from multiway.models.logit.family import ResponseFamily
from multiway.models.logit.fit import LogitFit
from multiway.models.logit.patterns import Patterns
from multiway.models.logit.specification import (
    Formula,
    LogitModel,
    event_code,
    on_formula,
    read_formula,
)
from multiway.models.structured.scores import scored
from multiway.solvers.regression.response_kinds import LINKS
from multiway.tables.table import Table, check_table
from multiway.tables.validation import as_names

KINDS = ("binary", "baseline", "adjacent", "continuation", "cumulative")

MAX_RESPONSE_LEVELS = 100


def logit(
    table: Table,
    formula: str | Formula,
    *,
    kind: str | None = None,
    link: str = "logit",
    event: object = None,
    scores: Mapping[str, Any] | str | None = None,
    reference: Mapping[str, object] | None = None,
    nonparallel: bool | str | Iterable[str] = False,
) -> LogitFit:
    """Explain one variable by others, as in `logit(table, "Survived ~ Class + Gender*Age")`.

    Variables that the formula does not name are summed out. In the ordinal kinds a positive
    coefficient means higher levels.

    Args:
        kind: "binary", "baseline" (each level against the first), "adjacent", "continuation"
            or "cumulative". By default binary for two levels or an `event`, else baseline.
        link: "logit", "probit" or "cloglog"; the baseline and adjacent kinds take only "logit".
        event: the level that a binary model explains, against all others; by default yes, true
            or 1, else the last level.
        scores: for `Lin`, each variable's scores in place of 1, 2, ... "labels", for one variable
            or for all, takes the numbers in the labels, or the middle of a range such as 20-24.
        reference: for a predictor, or a baseline model's response, the level to compare with.
        nonparallel: in an ordinal model, the variables whose effects differ from one cut to the
            next; True for all.
    """
    check_table(table)
    check_choice("link", link, LINKS)
    formula = read_formula(table, formula)
    check_mapping("reference", reference, "{'Dept': 'F'}")
    response, reference = formula.response, dict(reference or {})
    patterns = Patterns(on_formula(table, formula)[0], response)
    seen = patterns.seen_levels
    kind = kind or ("binary" if event is not None or len(seen) <= 2 else "baseline")
    check_choice("kind of model", kind, KINDS)
    first = event_code(table, response, event, seen)
    if kind == "binary" and len(seen) > 2:
        if event is None:
            raise InputError(f"{response} has {len(seen)} levels, so a binary model needs event=")
        label = table.levels[response][first]
        others = {f"not {label}": [other for other in table.levels[response] if other != label]}
        options: dict[str, Any] = {"scores": scores, "reference": reference, "link": link}
        return logit(table.merge(response, others), formula, event=label, **options)
    check_limit(f"levels of {response}", len(seen), MAX_RESPONSE_LEVELS, "merge some")
    if kind != "binary":
        if event is not None:
            raise InputError(f"event= belongs to a binary model, not to a {kind} one")
        baseline = reference.pop(response, None) if kind == "baseline" else None
        first = -1 if baseline is None else event_code(table, response, baseline, seen)
    if kind in ("baseline", "adjacent") and link != "logit":
        raise InputError(f"a {kind} model has no {link} link; a cumulative or continuation one has")
    check_options([formula.predictors], scores, reference)
    order = sorted(range(len(table.levels[response])), key=lambda code: code != first)
    free = _nonparallel(formula, kind, nonparallel)
    if kind not in ("binary", "baseline") and len(seen) > 2:
        table.require_order(response)
    model = LogitModel(formula, kind, link, tuple(order), free, scores, reference)
    return LogitFit(ResponseFamily(patterns, model), table)


def logits(
    table: Table,
    texts: Sequence[str],
    *,
    scores: Mapping[str, Any] | str | None,
    reference: Mapping[str, object],
    nonparallel: Sequence[str],
    **options: Any,
) -> list[LogitFit]:
    """Fit several formulas. The last takes all options, and the others those that concern them."""
    fits = []
    for formula in (read_formula(table, text) for text in texts[:-1]):
        named = {formula.response, *formula.predictors.variables}
        own: dict[str, Any] = {
            "scores": scores,
            "reference": {name: level for name, level in reference.items() if name in named},
            "nonparallel": [name for name in nonparallel if name in named],
        }
        if isinstance(scores, Mapping):
            own["scores"] = {v: scores[v] for v in scored(formula.predictors) if v in scores}
        fits.append(logit(table, formula, **own, **options))
    options |= {"scores": scores, "reference": reference, "nonparallel": nonparallel}
    return [*fits, logit(table, texts[-1], **options)]


def _nonparallel(formula: Formula, kind: str, wanted: bool | str | Iterable[str]) -> frozenset[str]:
    if not wanted:
        return frozenset()
    if kind in ("binary", "baseline"):
        raise InputError(f"nonparallel= belongs to an ordinal model, not to a {kind} one")
    if isinstance(wanted, bool):
        return formula.predictors.variables
    names = frozenset(as_names(wanted))
    for name in names - formula.predictors.variables:
        raise ModelError(f"nonparallel= names {name}, which is no predictor")
    return names
