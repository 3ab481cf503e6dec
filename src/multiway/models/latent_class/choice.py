"""How many classes: BIC, and the bootstrap likelihood-ratio test."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from multiway.errors import check_whole
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.models.latent_class.fit import (
    MAX_CLASSES,
    LatentClassFit,
    check_count,
    latent_class,
)
from multiway.progress import tracked
from multiway.results.base import Result, plain
from multiway.results.test import Test
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table
from multiway.tables.validation import as_names
from multiway.text import Grid, Summary, number

if TYPE_CHECKING:
    import pandas as pd

_LEVEL = 0.05


def choose_classes(
    table: Table,
    most: int = 5,
    *,
    covariates: str | Iterable[str] = (),
    scores: Mapping[str, Sequence[float]] | None = None,
    starts: int | None = None,
    samples: int = 99,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> "ClassChoice":
    """Fit 1 to `most` latent classes, and test each number against the one before.

    The search stops before a number of classes that the items cannot identify, and the tests stop
    at the first that does not reject at 5%. Other options are as for `latent_class`.

    Args:
        samples: tables for each bootstrap test; 0 for BIC alone.
    """
    check_count("classes", most, MAX_CLASSES)
    check_whole("samples", samples, 0)
    simulation = Simulation(samples or None, seed, executor)
    names = list(as_names(covariates))
    fits, notes = [], []
    for classes in tracked(range(1, most + 1), "Fitting classes"):
        fit = latent_class(
            table, classes, covariates=names, scores=scores, starts=starts, seed=seed
        )
        if fit.family.rank < fit.family.nominal_parameters:
            notes.append(f"these items cannot identify {classes} classes")
            break
        fits.append(fit)
    tests = []
    for smaller, larger in pairwise(fits if samples else ()):
        p = smaller.family.bootstrap(0, larger.family, simulation)
        if p.value is None:
            notes.append(f"no bootstrap test: {p.method}")
            break
        name = f"{larger.classes} classes against {smaller.classes}"
        tests.append(Test(name, max(smaller.g2 - larger.g2, 0.0), None, p))
        if p.value > _LEVEL:
            break
    return ClassChoice(tuple(fits), tuple(tests), (*fits[0].table_notes(), *notes))


@dataclass(frozen=True, repr=False)
class ClassChoice(Result):
    """Latent class models with 1, 2, ... classes.

    Attributes:
        tests: the bootstrap likelihood-ratio tests of 2 classes against 1, 3 against 2, ...
    """

    fits: tuple[LatentClassFit, ...]
    tests: tuple[Test, ...]
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> LatentClassFit:
        """The fit with the lowest BIC."""
        return min(self.fits, key=lambda fit: fit.bic)

    @property
    def by_bootstrap(self) -> int | None:
        """The most classes that the tests support at 5%; None if there are no tests."""
        rejected = sum(test.p_value is not None and test.p_value <= _LEVEL for test in self.tests)
        return 1 + rejected if self.tests else None

    def to_frame(self) -> "pd.DataFrame":
        """A row for each number of classes."""
        import pandas as pd

        return pd.DataFrame(self._rows()).set_index("classes")

    def _rows(self) -> list[dict[str, Any]]:
        names = ("classes", "loglik", "free_parameters", "g2", "aic", "bic", "entropy")
        p_values = dict(enumerate((test.p_value for test in self.tests), start=2))
        return [
            {name: getattr(fit, name) for name in (*names, "starts_at_best")}
            | {"bootstrap_p": p_values.get(fit.classes)}
            for fit in self.fits
        ]

    def summary(self) -> Summary:
        header = "classes,loglik,parameters,G²,AIC,BIC,entropy,starts at best,bootstrap p"
        p_values = dict(enumerate((test.p.brief() for test in self.tests), start=2))
        rows = [
            [
                str(row["classes"]),
                f"{row['loglik']:,.2f}",
                str(row["free_parameters"]),
                *(f"{row[name]:,.2f}" for name in ("g2", "aic", "bic")),
                number(row["entropy"], 3),
                str(row["starts_at_best"]),
                p_values.get(row["classes"], ""),
            ]
            for row in self._rows()
        ]
        verdict = f"BIC chooses {self.best.classes}"
        if self.tests:
            verdict += f"; the bootstrap tests support {self.by_bootstrap}"
        if drawn := next((test.p for test in self.tests if test.p.samples), None):
            verdict += f" ({drawn.samples:,} tables each; seed {drawn.seed})"
        grid = Grid([header.split(",")], rows, 0)
        return Summary("Number of latent classes", [grid, verdict], self.notes)

    def to_dict(self) -> dict[str, Any]:
        chosen = {"by_bic": self.best.classes, "by_bootstrap": self.by_bootstrap}
        return plain({"models": self._rows(), **chosen, "tests": self.tests, "notes": self.notes})
