"""Figures of correspondence analyses and of log-multiplicative fits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.errors import InputError, UnsupportedError, check_choice
from multiway.limits import check_limit
from multiway.models.correspondence import Correspondence
from multiway.models.structured.multiplicative import MultiplicativeFit
from multiway.plots.forest import estimates_plot
from multiway.plots.plot import Plot
from multiway.plots.scores import MAX_POINTS, Cloud, paint_map
from multiway.results.association import Association, stacked
from multiway.results.estimate import Estimates
from multiway.results.fit import Fit
from multiway.text import in_words, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def correspondence_plot(
    result: Correspondence,
    *,
    dimensions: Sequence[int] | None = None,
    kind: str = "symmetric",
    ax: "Axes | None" = None,
) -> Plot:
    """The map of a correspondence analysis.

    Args:
        dimensions: the two to draw, numbered from 1; by default the first two.
        kind: "symmetric" puts all points in principal coordinates; "rows" or "columns" only
            those, so that each lies at the weighted mean of the other side's points.
    """
    if not isinstance(result, Correspondence):
        raise InputError("correspondence_plot draws the result of correspondence(table)")
    check_choice("kind of map", kind, ("symmetric", "rows", "columns"))
    shown = _chosen(dimensions, len(result.inertias))
    clouds = {}
    for place, points in enumerate(result.points):
        principal = kind in ("symmetric", "columns" if place else "rows")
        places = points.standard * result.scale("principal" if principal else "standard")
        clouds[points.variable] = Cloud(points.labels, places[:, shown])
    axes = [f"Dimension {d + 1} ({result.shares[d]:.1%} of inertia)" for d in shown]
    return _map(clouds, axes, result.title, ax)


def score_plot(
    fit: Fit,
    *,
    dimensions: Sequence[int] | None = None,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> Plot:
    """The scores of a fit's `RC` terms, with intervals.

    Args:
        dimensions: one, for a list of intervals, or two, for a map; numbered from 1.
    """
    terms = _associations(fit, "row_scores", level, "an RC term")
    shown = _chosen(
        dimensions, min(len(term.estimates["phi"].names) // len(term.layers) for term in terms)
    )
    title = f"Scores of {terms[0].title}" if len(terms) == 1 else "Scores"
    sides = [
        (" in ".join(filter(None, [variable, term.within])), labels, term.estimates[part])
        for term in terms
        for (variable, labels), part in zip(
            term.labels.items(), ("row_scores", "column_scores")[: 2 - term.equal], strict=False
        )
    ]
    if len(shown) == 1:
        parts = [_rows(scores, shown[0], len(labels)) for _, labels, scores in sides]
        return estimates_plot(stacked(title, parts), label="Score", ax=ax)
    clouds = {
        name: Cloud(
            labels,
            *(v.reshape(-1, len(labels))[shown].T for v in (s.estimate, s.upper - s.estimate)),
        )
        for name, labels, s in sides
    }
    axes = [f"Dimension {d + 1}" for d in shown]
    if len(terms) == len(terms[0].layers) == 1:
        phi = terms[0].estimates["phi"].estimate
        axes = [f"{axis} (φ = {number(phi[d], 3)})" for axis, d in zip(axes, shown, strict=True)]
    return _map(clouds, axes, f"{title}, with {100 * level:g}% intervals", ax)


def layer_plot(fit: Fit, *, level: float = 0.95, ax: "Axes | None" = None) -> Plot:
    """The strength of association in each layer, with intervals.

    It shows the layer factors of `Unidiff`, or else the intrinsic association of `RC`.
    """
    terms = fit.associations() if isinstance(fit, MultiplicativeFit) else []
    factors = any("layer_factors" in term.estimates for term in terms)
    part = "layer_factors" if factors else "phi"
    terms = _associations(fit, part, level, "Unidiff or RC")
    parts = [term.estimates[part] for term in terms]
    label = "Strength relative to the first layer" if factors else "φ"
    estimates = stacked(parts[0].title, parts)
    if factors and len(terms) == 1:
        estimates = replace(estimates, title=f"Association of {in_words(terms[0].labels)}")
    return estimates_plot(estimates, reference=float(factors), label=label, ax=ax)


def _associations(fit: Fit, part: str, level: float, needed: str) -> list[Association]:
    terms = fit.associations(level=level) if isinstance(fit, MultiplicativeFit) else []
    terms = [term for term in terms if part in term.estimates]
    if not terms:
        raise UnsupportedError(f"this plot needs the fit of a model with {needed}")
    if all(np.isnan(term.estimates[part].estimate).all() for term in terms):
        raise UnsupportedError(f"{terms[0].title} has no finite, unique estimate to draw")
    return terms


def _chosen(dimensions: Sequence[int] | None, available: int) -> list[int]:
    if not available:
        raise UnsupportedError("there is no association to draw")
    if dimensions is None:
        return list(range(min(available, 2)))
    chosen = np.ravel(dimensions).tolist()
    if len(chosen) not in (1, 2) or any(d not in range(1, available + 1) for d in chosen):
        raise InputError(f"dimensions must be one or two of the numbers from 1 to {available}")
    return [int(dimension) - 1 for dimension in chosen]


def _rows(scores: Estimates, dimension: int, size: int) -> Estimates:
    part = slice(dimension * size, (dimension + 1) * size)
    fields = ("names", "estimate", "se", "lower", "upper")
    return replace(scores, **{name: getattr(scores, name)[part] for name in fields})


def _map(clouds: Mapping[str, Cloud], axes: Sequence[str], title: str, ax: "Axes | None") -> Plot:
    count = sum(len(cloud.labels) for cloud in clouds.values())
    check_limit("points on a map", count, MAX_POINTS, "merge levels")
    data: dict[str, Any] = {
        name: dict(zip(cloud.labels, cloud.places, strict=True)) for name, cloud in clouds.items()
    }
    scale = min(max(count / 20, 1) ** 0.3, 1.6)  # many points need room for their names
    size = (7 * scale, 5.2 * scale if len(axes) == 2 else 1.6 + 0.9 * min(len(clouds), 20))
    painter = partial(paint_map, clouds=clouds, axis_labels=axes, title=title)
    return Plot(painter, ax=ax, size=size, title=title, data={"axes": axes, "points": data})
