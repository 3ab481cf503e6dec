"""`rasch`, and what its result tells about items and persons."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import InputError, LimitError, UnsupportedError, listing
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.models.patterns import PatternFit, refuse_structural_zeros
from multiway.models.rasch.checks import MomentCheck, andersen_test, moment_check
from multiway.models.rasch.family import RaschFamily
from multiway.results.base import plain
from multiway.results.estimate import Estimates
from multiway.results.test import Test
from multiway.solvers.latent.conditional_items import Answers, abilities
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.binary import binary_labels
from multiway.tables.table import Table, check_table
from multiway.text import Grid, number

if TYPE_CHECKING:
    import pandas as pd

_MOST_SCORES_PRINTED = 31


def rasch(table: Table) -> "RaschFit":
    """Fit the Rasch model by conditional maximum likelihood. Every variable is an item.

    Items are coded 1/0, yes/no or true/false. A missing answer counts as an item not given.
    """
    check_table(table)
    refuse_structural_zeros(table, "the Rasch model")
    if table.weighted:
        raise UnsupportedError(
            "the Rasch model takes no sampling weights: its likelihood is conditional on each "
            "person's score, so it holds however persons were sampled; read the data without them"
        )
    if len(table.variables) < 2:
        raise InputError("the Rasch model needs at least two items")
    family = RaschFamily(table)
    if not family.items.rank:
        raise InputError(
            "no two items can be placed on one scale: wherever a person passes one item and "
            "fails another, nobody does the reverse"
        )
    return RaschFit(f"Rasch model of {len(table.variables)} items", family)


class RaschFit(PatternFit):
    """A fitted Rasch model: logit P(pass) = ability − difficulty."""

    family: RaschFamily

    @cached_property
    def difficulties(self) -> Estimates:
        """Item difficulties. The finite ones sum to zero, and form the scale for persons."""
        return self.estimates()

    @property
    def conditional_loglik(self) -> float:
        """The log-likelihood of the answers, given each person's score."""
        return self.family.items.loglik

    @property
    def abilities(self) -> "pd.DataFrame":
        """For each score on the whole scale: `count`, `ability`, `se`, `warm` and `warm_se`.

        `ability` is the maximum-likelihood estimate, infinite for none or all right; `warm` is
        Warm's weighted estimate, which is finite and less biased.
        """
        import pandas as pd

        return pd.DataFrame(self.by_score).set_index("score")

    @property
    def persons(self) -> "pd.DataFrame":
        """The same for each pattern of answers, gaps included, with the items as the index."""
        import pandas as pd

        names, codes = self.table.variables, self.family.answers.values
        labels = [*map(binary_labels, self.table.levels.values())]
        return pd.DataFrame(self.by_pattern, pd.MultiIndex(labels, codes, names=names))

    def andersen(
        self,
        cuts: Sequence[float] | None = None,
        *,
        samples: int | None = None,
        seed: int = DEFAULT_SEED,
        executor: Executor | None = None,
    ) -> Test:
        """Andersen's test that the difficulties are the same for low and high scorers.

        Args:
            cuts: the highest score of each group but the last; by default the median.
            samples: simulate this many tables. By default only sparse groups are simulated.
        """
        return andersen_test(self.family, cuts, Simulation(samples, seed, executor))

    def moments(
        self,
        *,
        samples: int | None = None,
        seed: int = DEFAULT_SEED,
        executor: Executor | None = None,
    ) -> MomentCheck:
        """Whether some distribution of ability gives these scores (Cressie and Holland)."""
        return moment_check(self.family, Simulation(samples, seed, executor))

    @cached_property
    def by_score(self) -> dict[str, Floats]:
        """The columns of `abilities`, as arrays."""
        answers = self._on_scale
        scores = np.arange(len(answers.values) + 1.0)
        counts = answers.score_counts[answers.booklets[0].all(axis=1)].sum(axis=0)
        sets = np.ones((len(scores), len(answers.values)), dtype=bool)
        return {"score": scores.astype(int), "count": counts} | self._person_estimates(sets, scores)

    @cached_property
    def by_pattern(self) -> dict[str, Any]:
        """The columns of `persons`, as arrays."""
        answers = self._on_scale
        sets, booklet = answers.booklets
        keys = booklet * (len(answers.values) + 1) + answers.scores
        _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
        estimates = self._person_estimates(
            sets[booklet[first]], answers.scores[first].astype(float)
        )
        columns: dict[str, Any] = {"score": answers.scores, "count": answers.counts}
        columns |= {name: values[pair] for name, values in estimates.items()}
        return columns

    @cached_property
    def _on_scale(self) -> Answers:
        return Answers(self.family.answers.values[self.family.scale], self.family.counts)

    def _person_estimates(self, sets: Mask, scores: Floats) -> dict[str, Floats]:
        easiness = self.family.items.easiness[self.family.scale]
        columns = (c for warm in (False, True) for c in abilities(easiness, sets, scores, warm))
        return dict(zip(("ability", "se", "warm", "warm_se"), columns, strict=True))

    @cached_property
    def _andersen(self) -> Test | str:
        try:
            return self.andersen()
        except (UnsupportedError, LimitError) as reason:
            return f"Not tested by score groups: {reason}"

    def zero_notes(self) -> list[str]:
        values, difficulty = self.family.answers.values, self.difficulties.estimate
        passed, failed = (values == 1).any(axis=1), (values == 0).any(axis=1)
        both = passed & failed
        kinds = {
            "everyone passes": passed & ~failed,
            "no one passes": failed & ~passed,
            "no one answers": ~passed & ~failed,
            "no one who passes an item of the scale fails": both & (difficulty == -np.inf),
            "no one who fails an item of the scale passes": both & (difficulty == np.inf),
            "no chain of answers links the scale to": both & np.isnan(difficulty),
        }
        names = np.array(self.table.variables)
        return [
            f"{kind} {listing(names[items].tolist(), 30)}: no finite difficulty, so left out of "
            "the scale and the scores"
            for kind, items in kinds.items()
            if items.any()
        ]

    def details(self) -> list[str | Grid]:
        test = self._andersen
        if isinstance(test, Test):
            test = f"{test.name}: LR {test.statistic:,.2f} on {test.df} df, {test.p}"
        parts: list[str | Grid] = [
            f"Conditional log-likelihood {self.conditional_loglik:,.2f}",
            test,
            self.difficulties.grid(),
        ]
        if len(self.by_score["score"]) <= _MOST_SCORES_PRINTED:
            rows = [[*map(number, row)] for row in zip(*self.by_score.values(), strict=True)]
            header = ["score", "count", "ability", "SE", "Warm's", "SE"]
            parts.append(Grid([header], rows, 0, "Abilities by score"))
        return parts

    def to_dict(self) -> dict[str, Any]:
        own = {
            "conditional_loglik": self.conditional_loglik,
            "difficulties": self.difficulties,
            "abilities": self.by_score,
            "andersen": self._andersen if isinstance(self._andersen, Test) else None,
        }
        return super().to_dict() | plain(own)
