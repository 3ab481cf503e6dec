"""The effect plot of a regression."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from multiway.errors import InputError
from multiway.formula.model import maximal
from multiway.limits import check_limit
from multiway.models.logit import LogitFit
from multiway.plots.effects import EffectPanel, paint_effects, room_for_effects
from multiway.plots.plot import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS = 36
MAX_SERIES = 16

_MOST_TERMS_SHOWN = 12


def effect_plot(
    fit: LogitFit, *variables: str, level: float = 0.95, ax: "Axes | None" = None
) -> Plot:
    """Predicted probabilities with their intervals, averaged over the other predictors.

    Args:
        variables: the predictors to show together, the first along the axis. By default each
            highest-order term has its panels, as far as twelve panels go.
    """
    if not isinstance(fit, LogitFit):
        raise InputError(f"effect_plot needs the result of logit, not a {type(fit).__name__}")
    effects: list[EffectPanel] = []
    for names in [variables] if variables else _terms(fit):
        more = list(_panels(fit, names, level))
        if effects and len(effects) + len(more) > _MOST_TERMS_SHOWN:
            break
        effects += more
    if not effects:
        raise InputError("the model has no predictor whose effect could be drawn")
    advice = "name fewer predictors"
    check_limit("panels", len(effects), MAX_PANELS, advice)
    check_limit("lines in a panel", max(len(e.series) for e in effects), MAX_SERIES, advice)
    outcome = fit.response if fit.event is None else f"{fit.response} = {fit.event}"
    quantity = f"Probability of {outcome}"
    data = [{"title": e.title, e.variable: e.labels, "series": e.series} for e in effects]
    painter = partial(paint_effects, effects=effects, quantity=quantity)
    size = room_for_effects(effects)
    return Plot(painter, ax=ax, size=size, title=quantity, data={"panels": data})


def _terms(fit: LogitFit) -> list[list[str]]:
    """Each term's variables: a numeric one first, or else that with the most levels."""
    coding, levels = fit.family.coding, fit.table.levels
    terms = maximal(tuple({v: 0 for f in term for v in f.variables}) for term in coding.terms)
    return [sorted(t, key=lambda v: (v not in coding.scores, -len(levels[v]))) for t in terms]


def _panels(fit: LogitFit, names: Sequence[str], level: float) -> Iterator[EffectPanel]:
    frame = fit.effects(*names, level=level)[["probability", "lower", "upper"]]
    along, *others = names
    if fit.event is None:
        lines = fit.response
    else:
        frame = frame[frame.index.get_level_values(fit.response) == fit.event]
        lines = others.pop(0) if others else fit.response
    labels = list(frame.index.unique(along))
    scores = fit.family.coding.scores.get(along)
    if scores is not None:
        scores = scores[[fit.table.levels[along].index(label) for label in labels]]
    parts = (
        frame.groupby([frame.index.get_level_values(name) for name in others], sort=False)
        if others
        else [((), frame)]
    )
    for key, part in parts:
        title = ", ".join(f"{name} = {label}" for name, label in zip(others, key, strict=True))
        members = part.index.get_level_values(lines)
        series = {label: part[members == label].to_numpy().T for label in members.unique()}
        whole = along if lines not in names else f"{along} and {lines}"
        yield EffectPanel(title or whole, along, labels, scores, lines, series)
