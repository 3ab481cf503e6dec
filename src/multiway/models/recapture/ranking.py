"""Every hierarchical model of the lists, and an interval that allows for choosing among them."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from multiway.arrays import Axes, Floats, Integers, Mask
from multiway.errors import check_whole
from multiway.formula.model import Model
from multiway.limits import check_limit
from multiway.models.recapture.families import ListFamily
from multiway.models.recapture.fit import RecaptureFit, describe_range, describe_size
from multiway.models.recapture.histories import Histories
from multiway.models.recapture.terms import Terms
from multiway.progress import tracked
from multiway.results.base import Result, plain
from multiway.solvers.loglinear.list_models import (
    MAX_LISTS,
    fit_models,
    hierarchical_models,
    limit_over_models,
)
from multiway.text import Grid, Summary, fixed, in_words, number, plural

if TYPE_CHECKING:
    import pandas as pd

_MOST_PRINTED = 10


class RecaptureRanking(Result):
    """Hierarchical models from best to worst. Index it for the fit of any one.

    Attributes:
        columns: `n_hat`, `n_hat_se`, `g2`, `df`, `aic` and `bic`, each with an entry per model.
    """

    def __init__(
        self, histories: Histories, order: int | None, criterion: str, level: float
    ) -> None:
        lists = len(histories.lists)
        check_limit(
            "lists", lists, MAX_LISTS, "to use more, give one model in place of ranking all"
        )
        if order is not None:
            check_whole("order", order)
        self.order = min(order or (2 if lists == MAX_LISTS else lists), lists - 1)
        self.histories, self.criterion, self.level = histories, criterion, level
        models = hierarchical_models(lists, self.order)
        fits = np.array([fit_models(models, *stratum) for stratum in self._strata])
        g2, df, parameters, unseen, _ = fits.sum(axis=0).T
        unseen[np.isinf(fits[:, :, 3]).any(axis=0)] = np.inf
        variance = np.where(fits[:, :, 3] == 0, 0, fits[:, :, 4]).sum(axis=0)
        seen = histories.table.n
        columns = {
            "n_hat": seen + unseen,
            "n_hat_se": np.sqrt(np.where(unseen > 0, variance, np.nan)),
            "g2": g2,
            "df": df.astype(int),
            "aic": g2 + 2 * parameters,
            "bic": g2 + math.log(seen) * parameters,
        }
        ranks = np.argsort(columns[criterion].round(6), kind="stable")
        self._models: Mask = models[ranks]
        self.columns: dict[str, Floats] = {name: values[ranks] for name, values in columns.items()}

    @cached_property
    def _strata(self) -> list[tuple[Floats, Mask, Mask]]:
        """For each stratum: counts, observable cells and those that AIC charges for, by bits."""
        histories = self.histories
        counts = histories.table.counts.reshape(-1)
        bits = 2 ** np.arange(len(histories.lists)) @ histories.caught
        charged = histories.allowed.copy()
        for caught in histories.caught:
            charged &= np.where(caught, counts[caught].any(), counts[~caught].any())
        strata = []
        for corner in histories.unseen:
            cells = np.flatnonzero(histories.stratum == histories.stratum[corner])
            cells = cells[np.argsort(bits[cells])]
            strata.append((counts[cells], histories.allowed[cells], charged[cells]))
        return strata

    def __len__(self) -> int:
        return len(self._models)

    def __getitem__(self, place: int) -> RecaptureFit:
        generators = sorted(np.flatnonzero(self._generators([place])).tolist(), key=self._lists_in)
        model = Model(tuple(map(self._names_in, generators)))
        terms = Terms(tuple(map(self._lists_in, generators)))
        return RecaptureFit(
            describe(model, terms, self.histories), ListFamily(self.histories, terms), self.level
        )

    def models(self, places: Any = slice(None)) -> list[str]:
        """The models at some places in the ranking, as text."""
        terms = sorted(range(self._models.shape[1]), key=self._lists_in)
        texts = np.array([str(Model((self._names_in(term),))) for term in terms], dtype=object)
        return ["".join(texts[row]) for row in self._generators(places)[:, terms]]

    def _generators(self, places: Any) -> Mask:
        held, terms = self._models[places], np.arange(self._models.shape[1])
        highest = held.copy()
        for bit in range(len(self.histories.lists)):
            highest &= ~held[:, terms | 1 << bit] | (terms >> bit & 1 == 1)
        return highest

    def _lists_in(self, term: int) -> Axes:
        return tuple(axis for bit, axis in enumerate(self.histories.lists) if term >> bit & 1)

    def _names_in(self, term: int) -> tuple[str, ...]:
        return tuple(self.histories.table.variables[axis] for axis in self._lists_in(term))

    @cached_property
    def _best_place(self) -> int:
        return int(np.isfinite(self.columns["n_hat"]).argmax())

    @cached_property
    def best(self) -> RecaptureFit:
        """The first model with a finite estimate."""
        return self[self._best_place]

    @property
    def n_hat(self) -> float:
        """The best model's population size."""
        return float(self.columns["n_hat"][self._best_place])

    @property
    def n_hat_se(self) -> float:
        """Its standard error, as if the model had been known."""
        return float(self.columns["n_hat_se"][self._best_place])

    @cached_property
    def plausible(self) -> Integers:
        """The places of the models that `interval` covers: those near the least AIC."""
        return np.flatnonzero(self._cuts > self.columns["g2"])

    @cached_property
    def _cuts(self) -> Floats:
        """For each model, the G² up to which a population size stays in the interval."""
        aic, rise = self.columns["aic"], chdtri(1, 1 - self.level)
        room = rise - (aic - aic.min())
        room[self._best_place] = rise
        return self.columns["g2"] + room

    @cached_property
    def interval(self) -> tuple[float, float]:
        """An interval that allows for the selection, by profiling over the model too.

        It keeps each size at which some model's AIC for the completed table is within the
        chi-squared point of the least AIC, and it contains the best model's own interval.
        """
        return self._limit(-1), self._limit(1)

    def _limit(self, side: int) -> float:
        places, seen = self.plausible, self.histories.table.n
        unseen = self.columns["n_hat"] - seen
        if side > 0 and not np.isfinite(unseen[places]).all():
            return math.inf
        if self.histories.strata:
            return self._limit_in_strata(side)
        farthest = side * (side * unseen[places]).max()
        if side < 0 and not farthest > 0:  # some model finds nobody unseen, or fits every size
            return seen
        counts, allowed, _ = self._strata[0]
        models, cuts = self._models[places], self._cuts[places]
        return seen + limit_over_models(models, counts, allowed, cuts, farthest, side / 4)

    def _limit_in_strata(self, side: int) -> float:
        seen, limit = self.histories.table.n, self.best.limit(self._cuts[self._best_place], side)
        for place in tracked(self.plausible.tolist(), "Profiling models"):
            if seen < limit < math.inf:
                fit, cut = self[place], self._cuts[place]
                if not side * (limit - fit.n_hat) > 0 or fit.family.deviance(limit - seen) < cut:
                    limit = side * max(side * limit, side * fit.limit(cut, side))
        return limit

    def to_frame(self) -> "pd.DataFrame":
        """A row per model, best first."""
        import pandas as pd

        return pd.DataFrame({"model": self.models(), **self.columns})

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out of the ranking, and the models without an estimate."""
        notes, sizes = list(self.histories.table.notes), self.columns["n_hat"]
        if self.order < len(self.histories.lists) - 1:
            notes.append(f"only models with terms of up to {plural(self.order, 'list')} are ranked")
        if self.histories.strata:
            notes.append("each stratum has parameters of its own")
        if not np.isfinite(sizes).all():
            near = int((~np.isfinite(sizes[self.plausible])).sum())
            notes.append(
                f"no finite estimate under {plural(int(np.isinf(sizes).sum()), 'model')} and none "
                f"identified under {int(np.isnan(sizes).sum()):,}; {near:,} of these fit well"
            )
        return tuple(notes)

    def summary(self) -> Summary:
        shown = slice(_MOST_PRINTED)
        values = zip(self.models(shown), *(c[shown] for c in self.columns.values()), strict=True)
        rows = [
            [
                model,
                "not identified" if math.isnan(size) else _tenths(size),
                _tenths(error),
                fixed(g2),
                number(df),
                *map(fixed, criteria),
            ]
            for model, size, error, g2, df, *criteria in values
        ]
        percent, sizes = f"{100 * self.level:g}%", self.columns["n_hat"][self.plausible]
        sizes = sizes[~np.isnan(sizes)]
        parts: list[str | Grid] = [
            f"{describe_size(self.n_hat, self.n_hat_se)} under {self.best.model}, "
            f"of whom {number(self.histories.table.n, 6)} were seen",
            f"{percent} interval {describe_range(self.interval)}, allowing for the choice of "
            f"model; {describe_range(self.best.interval)} if this one is right",
            Grid([["model", "population", "SE", "G²", "df", "AIC", "BIC"]], rows),
        ]
        if len(sizes) > 1:
            extremes = describe_range((sizes.min(), sizes.max()))
            parts.append(f"The {len(self.plausible):,} models that fit well give {extremes}")
        title = (
            f"{plural(len(self), 'capture-recapture model')}, ranked by {self.criterion.upper()}"
        )
        return Summary(title, parts, self.notes)

    def to_dict(self) -> dict[str, Any]:
        names = ("n_hat", "n_hat_se", "interval", "level", "criterion", "best", "notes")
        models = {"model": self.models(), **self.columns}
        return plain({name: getattr(self, name) for name in names} | {"models": models})


def describe(model: Model | str, terms: Terms, histories: Histories) -> Model | str:
    """What a fit prints as its model."""
    parts = []
    if terms.heterogeneity:
        parts.append(
            {"darroch": "Darroch's heterogeneity", "chao": "Chao's bound"}[terms.heterogeneity]
        )
    if terms.constrained:
        parts.append("within the moment constraints")
    if histories.strata and terms.separate:
        parts.append(f"by {in_words(histories.table.variables[a] for a in histories.strata)}")
    return ", ".join([str(model), *parts]) if parts else model


def _tenths(value: float) -> str:
    return f"{value:,.1f}" if math.isfinite(value) else number(value)
