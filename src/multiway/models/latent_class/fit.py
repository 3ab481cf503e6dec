"""`latent_class`, and what its result tells about the classes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import entr

from multiway.arrays import Floats
from multiway.errors import check_seed, check_whole, listing
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.limits import MAX_PARAMETERS, check_limit
from multiway.models.latent_class.family import LatentClassFamily
from multiway.models.latent_class.layout import Layout
from multiway.models.patterns import PatternFit, refuse_structural_zeros
from multiway.results.base import plain
from multiway.results.notes import empty_level_notes
from multiway.results.test import Test
from multiway.solvers.latent.mixture_information import pair_residuals
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table, check_table
from multiway.tables.validation import as_names
from multiway.text import Grid, in_words, plural

if TYPE_CHECKING:
    import pandas as pd

MAX_CLASSES = 100
MAX_STARTS = 10_000

_SMALL_WORK = 10_000  # patterns times items times classes


def latent_class(
    table: Table,
    classes: int,
    *,
    covariates: str | Iterable[str] = (),
    scores: Mapping[str, Sequence[float]] | None = None,
    starts: int | None = None,
    seed: int = DEFAULT_SEED,
) -> "LatentClassFit":
    """Fit a latent class model. Every variable is an item unless it is a covariate.

    Records with missing answers count through the answers that they give. Classes are numbered
    from the largest to the smallest.

    Args:
        covariates: variables that predict membership, through a multinomial logit.
        scores: for a covariate that acts linearly, a number for each of its levels.
        starts: random starting points; the best optimum is kept. By default 100 for a small
            table, and otherwise 20.
    """
    check_table(table)
    refuse_structural_zeros(table, "the latent class model")
    check_count("classes", classes, MAX_CLASSES)
    check_seed(seed)
    names = list(as_names(covariates))
    layout = Layout.checked(table, names, scores or {})
    data = layout.responses
    if starts is None:
        starts = 100 if data.codes.size * classes <= _SMALL_WORK else 20
    check_count("starts", starts, MAX_STARTS)
    size = (data.offsets[-1] - len(data.sizes) + data.covariates.shape[1]) * int(classes)
    check_limit("parameters", int(size), MAX_PARAMETERS, "use fewer classes, items or levels")
    model = f"{classes} latent {'class' if classes == 1 else 'classes'}"
    if layout.covariates:
        model += f", predicted by {in_words(table.variables[a] for a in layout.covariates)}"
    return LatentClassFit(model, LatentClassFamily(layout, int(classes), int(starts), seed))


def check_count(name: str, value: int, limit: int) -> None:
    """Refuse what is not a whole number from 1 to `limit`."""
    check_whole(name, value)
    check_limit(name, int(value), limit)


class LatentClassFit(PatternFit):
    """A fitted latent class model. `coefficients` holds the logit for membership."""

    family: LatentClassFamily

    @property
    def classes(self) -> int:
        """The number of classes."""
        return self.family.classes

    @property
    def shares(self) -> Floats:
        """The share of each class, from largest to smallest."""
        return self.family.data.group_counts @ self.family.priors / self.n

    @cached_property
    def shares_se(self) -> Floats:
        """Their standard errors, for the covariates as observed."""
        family = self.family
        return family.errors(family.logits.share_jacobian(family.data.group_counts / self.n))

    @property
    def probabilities(self) -> "pd.DataFrame":
        """The chance of each answer in each class."""
        return self._by_answer(self.profiles[0])

    @property
    def probabilities_se(self) -> "pd.DataFrame":
        """Their standard errors; NaN for a chance of 0 or 1, or one that is not identified."""
        return self._by_answer(self.profiles[1])

    @cached_property
    def profiles(self) -> tuple[Floats, Floats]:
        """`probabilities` and `probabilities_se` as arrays."""
        family = self.family
        chances = family.chances * family.interior
        chances /= np.add.reduceat(chances, family.data.offsets[:-1])[family.logits.item]
        jacobian = family.logits.chance_jacobian().reshape(chances.size, family.logits.size)
        errors = family.errors(jacobian).reshape(chances.shape)
        return chances, np.where((chances > 0) & (chances < 1), errors, np.nan)

    @property
    def posteriors(self) -> "pd.DataFrame":
        """For each pattern of answers: its `count`, the chance of each class, and its `class`."""
        import pandas as pd

        family, levels = self.family, self.table.levels
        index = pd.MultiIndex([*levels.values()], family.layout.patterns[0], names=[*levels])
        frame = pd.DataFrame(family.posteriors[1], index, self._class_names)
        frame.insert(0, "count", family.counts)
        return frame.assign(**{"class": family.posteriors[1].argmax(axis=1) + 1})

    @cached_property
    def entropy(self) -> float:
        """How cleanly records fall into classes: 1 less their mean entropy over log(classes)."""
        if self.classes == 1:
            return math.nan
        spread = self.family.counts @ entr(self.family.posteriors[1]).sum(axis=1)
        return float(1 - spread / (self.n * math.log(self.classes)))

    @property
    def bivariate_residuals(self) -> "pd.Series":
        """Pearson's X² per df for each pair of items, largest first: what the classes miss."""
        import pandas as pd

        pairs = self._pairs
        index = pd.MultiIndex.from_arrays([[p[0] for p in pairs], [p[1] for p in pairs]])
        return pd.Series([*pairs.values()], index, dtype=float, name="bivariate_residual")

    @property
    def free_parameters(self) -> int:
        """The parameters that can be identified, without the constant of `n_parameters`."""
        return self.family.rank

    @property
    def conditional_loglik(self) -> float:
        """The log-likelihood of the answers given the covariates; `loglik` if there are none."""
        return float(self.family.counts @ self.family.posteriors[0])

    @property
    def identified(self) -> bool:
        """Whether the model can determine its parameters, and does so at this estimate."""
        return bool(np.isfinite(self.family.errors(self._moving)).all())

    @property
    def starts(self) -> int:
        """The starting points that were tried."""
        return len(self.family.solution.optima)

    @property
    def starts_at_best(self) -> int:
        """How many of them reached the best optimum."""
        return self.family.solution.reached

    def bootstrap(
        self, samples: int = 199, *, seed: int = DEFAULT_SEED, executor: Executor | None = None
    ) -> Test:
        """The test of fit by G², from tables that are drawn from the fit and refitted."""
        p = self.family.bootstrap(0, simulation=Simulation(samples, seed, executor))
        return Test(f"Fit of {self.model}", self.g2, self.df, p, self.asymptotic_p)

    @cached_property
    def _moving(self) -> Floats:
        logits = self.family.logits
        chances = logits.chance_jacobian()[logits.row, logits.owner]
        return np.vstack([chances, logits.share_jacobian(self.family.data.group_counts / self.n)])

    @cached_property
    def _pairs(self) -> dict[tuple[str, str], float]:
        family = self.family
        values = pair_residuals(family.data, family.chances, family.priors) / family.design_effect()
        names = [self.table.variables[axis] for axis in family.layout.items]
        pairs = zip(*np.nonzero(np.triu(np.isfinite(values), 1)), strict=True)
        ranked = sorted(pairs, key=lambda pair: -values[pair])
        return {(names[a], names[b]): float(values[a, b]) for a, b in ranked}

    @property
    def _class_names(self) -> list[str]:
        return [f"class {k + 1}" for k in range(self.classes)]

    def _by_answer(self, values: Floats) -> "pd.DataFrame":
        import pandas as pd

        answers = self.family.layout.answer_names()
        index = pd.MultiIndex.from_tuples(answers, names=["item", "level"])
        return pd.DataFrame(values, index, self._class_names)

    def zero_notes(self) -> list[str]:
        family, data = self.family, self.family.data
        items = [self.table.variables[axis] for axis in family.layout.items]
        given = np.split(data.level_counts > 0, data.offsets[1:-1])
        notes = empty_level_notes({item: self.table.levels[item] for item in items}, given)
        if family.rank < family.nominal_parameters:
            notes.append(
                f"not identified: these items determine only {family.rank} of the "
                f"{family.nominal_parameters} parameters, so other classes fit equally well"
            )
        elif not self.identified:
            notes.append("not identified by these data: estimates without an SE are arbitrary")
        elif family.layout.covariates and self.inestimable:
            notes.append(f"no finite estimate of {listing(self.inestimable, 8)}")
        if family.on_boundary:
            notes.append(f"{plural(family.on_boundary, 'chance')} estimated as 0, with no SE")
        if self.starts > 1 and self.starts_at_best == 1:
            notes.append("only one start reached this optimum; more starts may find a better one")
        if family.has_gaps:
            notes.append("G² also tests that answers are missing completely at random")
        return notes

    def details(self) -> list[str | Grid]:
        given = " given the covariates" if self.family.layout.covariates else ""
        line = f"Log-likelihood{given} {self.conditional_loglik:,.2f}, "
        line += plural(self.free_parameters, "free parameter")
        if self.classes > 1:
            line += f", entropy {self.entropy:.3f}; "
            line += f"{self.starts_at_best} of {plural(self.starts, 'start')} reached the optimum"
        names = [("share", ""), *self.family.layout.answer_names()]
        estimates = zip(
            [self.shares, *self.profiles[0]], [self.shares_se, *self.profiles[1]], strict=True
        )
        rows = [
            [*name, *map(_with_error, *row)] for name, row in zip(names, estimates, strict=True)
        ]
        caption = "Class shares and the chance of each answer (SE)"
        parts: list[str | Grid] = [line, Grid([["", "", *self._class_names]], rows, 2, caption)]
        if given and self.classes > 1:
            parts.append(self.estimates().grid())
        if largest := [f"{a}×{b} {value:.2f}" for (a, b), value in [*self._pairs.items()][:3]]:
            parts.append(f"Largest bivariate residuals: {', '.join(largest)}")
        return parts

    def to_dict(self) -> dict[str, Any]:
        family = self.family
        names = (
            "classes shares shares_se entropy free_parameters conditional_loglik identified "
            "starts starts_at_best"
        )
        own = {name: getattr(self, name) for name in names.split()}
        own["probabilities"] = [
            {"item": item, "level": level, "estimate": chances, "se": errors}
            for (item, level), chances, errors in zip(
                family.layout.answer_names(), *self.profiles, strict=True
            )
        ]
        own["bivariate_residuals"] = [{"items": p, "value": v} for p, v in self._pairs.items()]
        return super().to_dict() | plain(own)


def _with_error(estimate: float, error: float) -> str:
    return f"{estimate:.3f} ({'  –  ' if math.isnan(error) else f'{error:.3f}'})"
