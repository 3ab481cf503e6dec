"""One model's estimate of the population."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtri

from multiway.arrays import Floats
from multiway.errors import InputError, check_choice, check_level, listing
from multiway.models.recapture.families import CaptureFamily, ListFamily
from multiway.results.base import plain
from multiway.results.estimate import Estimate, Estimates
from multiway.results.fit import Fit
from multiway.solvers.loglinear.unseen import (
    FEWEST,
    MOST,
    Deviance,
    crossing,
    least_deviance,
    multinomial_deviance,
)
from multiway.text import Grid, Summary, number

PROFILES = ("deviance", "multinomial")


class RecaptureFit(Fit):
    """A fitted capture-recapture model. `n` is the number seen.

    Attributes:
        level: that of `interval`.
    """

    family: CaptureFamily

    def __init__(self, model: Any, family: CaptureFamily, level: float = 0.95) -> None:
        super().__init__(model, family)
        self.level = level

    @property
    def unseen(self) -> float:
        """The estimated number never caught."""
        counts = self.family.unseen[0]
        return math.inf if np.isinf(counts).any() else float(counts.sum())

    @property
    def n_hat(self) -> float:
        """The population size: infinite if the model has no finite one, NaN if not identified."""
        return self.n + self.unseen

    @property
    def n_hat_se(self) -> float:
        """Its large-sample standard error; NaN unless `n_hat` is finite and above `n`."""
        counts, covariance = self.family.unseen
        some = counts != 0
        return math.sqrt(covariance[np.ix_(some, some)].sum()) if some.any() else math.nan

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The profile-likelihood interval for the population size."""
        return self.population(level=self.level).interval

    @property
    def moments_hold(self) -> bool | None:
        """Whether the effects of the number of captures are log-convex, as any real variation in
        catchability makes them; None for a model without heterogeneity."""
        return self.family.moments_hold if isinstance(self.family, ListFamily) else None

    @cached_property
    def strata(self) -> Estimates:
        """Each stratum's population, with Chao's log-normal interval."""
        histories, (counts, covariance) = self.family.histories, self.family.unseen
        names = [histories.stratum_name(cell) or "all" for cell in histories.unseen.tolist()]
        errors, seen = np.sqrt(covariance.diagonal()), histories.seen
        factor = np.exp(np.sqrt(chdtri(1, 1 - self.level) * np.log1p((errors / counts) ** 2)))
        columns = seen + counts, errors, seen + counts / factor, seen + counts * factor
        return Estimates("Population by stratum", names, *columns, self.level, "log-normal")

    def population(self, *, level: float = 0.95, method: str = "deviance") -> Estimate:
        """The population size with a profile-likelihood interval.

        Args:
            method: "deviance" keeps the sizes at which G² of the completed table is within the
                chi-squared point of its least value; "multinomial" profiles the full likelihood.
        """
        check_level(level)
        check_choice("profile", method, PROFILES)
        deviance: Deviance = self.family.deviance
        least, centre = self.g2, self.unseen
        if method == "multinomial":
            deviance = multinomial_deviance(deviance, self.n)
            centre, least = least_deviance(deviance, self.unseen, self.n)
        cut = least + float(chdtri(1, 1 - level))
        limits = self.limit(cut, -1, deviance, centre), self.limit(cut, 1, deviance, centre)
        name = f"Population size under {self.model}"
        return Estimate(name, self.n_hat, self.n_hat_se, limits, level, f"{method} profile")

    def limit(
        self, cut: float, side: int, deviance: Deviance | None = None, centre: float | None = None
    ) -> float:
        """The population size, below (−1) or above (1) the estimate, at which G² reaches `cut`."""
        deviance = deviance or self.family.deviance
        centre = self.unseen if centre is None else centre
        if not math.isfinite(centre):
            if side > 0:
                return math.inf
            # A size that is not identified may still be bounded, by the moment constraints.
            known = float(np.nansum(self.family.unseen[0]))
            centre = known + FEWEST * self.n if math.isnan(centre) else float(self.n)
            while deviance(centre) > cut and centre < MOST * self.n:
                centre *= 8
        stride = 2 * self.n_hat_se / centre if centre else math.nan
        stride = stride if stride < 1 else 1.0
        return self.n + crossing(deviance, cut, centre, side * stride, self.n)

    def profile(self, sizes: Floats) -> Floats:
        """For each population size, the rise in G² of the completed table above its least value."""
        sizes = np.atleast_1d(sizes)
        if sizes.dtype.kind not in "iuf" or not (np.isfinite(sizes) & (sizes >= self.n)).all():
            raise InputError(f"sizes must be numbers from the {number(self.n, 6)} seen up")
        unseen = np.maximum(sizes - self.n, FEWEST * min(self.n, 1e3))
        return np.array([max(self.family.deviance(count) - self.g2, 0) for count in unseen])

    def zero_notes(self) -> list[str]:
        histories, counts = self.family.histories, self.family.unseen[0]
        notes = super().zero_notes()
        reasons = {
            "no finite estimate{}: the fit keeps improving as the population grows, because the "
            "lists overlap too little for this model": np.isinf(counts),
            "the population is not identified{}: every size fits equally well under this model": (
                np.isnan(counts)
            ),
            "the model finds nobody unseen{}": counts == 0,
        }
        for reason, strata in reasons.items():
            names = [histories.stratum_name(cell) for cell in histories.unseen[strata].tolist()]
            if names:
                notes.append(reason.format(f" for {listing(names, 6, '; ')}" if names[0] else ""))
        if self.moments_hold is False:
            notes.append(
                "the fit breaks the moment constraints, so no variation in catchability explains "
                "it; constrained=True (--constrained) imposes them"
            )
        if isinstance(self.family, ListFamily) and self.family.terms.heterogeneity == "chao":
            notes.append("Chao's estimate is a lower bound, and the interval is for that bound")
        return notes

    def details(self) -> list[str | Grid]:
        return [self.strata.grid()] if self.family.histories.strata else []

    def summary(self) -> Summary:
        common = super().summary()
        line = f"{describe_size(self.n_hat, self.n_hat_se)}, of whom {number(self.n, 6)} were seen"
        limits = (
            f"{100 * self.level:g}% profile-likelihood interval {describe_range(self.interval)}"
        )
        return Summary(common.title, [line, limits, *common.parts], common.notes)

    def to_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("n_hat", "n_hat_se", "interval", "level")}
        own |= {"moments_hold": self.moments_hold, "strata": self.strata}
        return plain(own) | super().to_dict()


def describe_size(size: float, error: float) -> str:
    """An estimate of the population in words."""
    if not math.isfinite(size):
        return "Population: " + ("not identified" if math.isnan(size) else "no finite estimate")
    return f"Population {size:,.1f}" + ("" if math.isnan(error) else f" (SE {error:,.1f})")


def describe_range(limits: tuple[float, float]) -> str:
    """`677.3 to 770.2`."""
    return " to ".join("∞" if math.isinf(limit) else f"{limit:,.1f}" for limit in limits)
