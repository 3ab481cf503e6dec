"""The parameters of a log-multiplicative term."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multiway.results.base import Result
from multiway.results.estimate import Estimates
from multiway.text import Summary

TITLES = {
    "phi": "Intrinsic association",
    "row_scores": "Row scores",
    "column_scores": "Column scores",
    "layer_factors": "Layer factors",
    "pattern": "Pattern of association in the first layer",
}


@dataclass(frozen=True, repr=False, eq=False)
class Association(Result):
    """The normalised parameters of one `RC` or `Unidiff` term.

    Attributes:
        within: the part of the table that the term applies to; empty for the whole.
        labels: the levels of the row variable and of the column variable.
        equal: whether the two share their scores.
        estimates: "phi", "row_scores" and "column_scores", each a dimension after another; or
            "layer_factors" and "pattern".
        finite: False if the likelihood rises without end as the term grows.
    """

    title: str
    within: str
    labels: Mapping[str, Sequence[str]]
    layers: Sequence[str]
    equal: bool
    estimates: Mapping[str, Estimates]
    finite: bool

    def summary(self) -> Summary:
        return Summary(self.title, [part.grid() for part in self.estimates.values()])


def stacked(title: str, parts: Sequence[Estimates]) -> Estimates:
    """Several lists of estimates as one."""
    fields = ("estimate", "se", "lower", "upper")
    columns: dict[str, Any]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in fields}
    names = [name for part in parts for name in part.names]
    return replace(parts[0], title=title, names=names, **columns)
