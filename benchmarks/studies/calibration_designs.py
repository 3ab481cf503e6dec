"""The designs of the calibration study. A further family needs only another line in `DESIGNS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

import multiway as mw
from multiway.inference.p_values import calibration
from multiway.inference.p_values.bootstrap import bootstrap_p
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.residuals import residuals

TABLES = 199
SLOW = 2_000  # samples where a chain or refitting is needed


@dataclass(frozen=True)
class Design:
    """`test(table, seed)` gives the default `PValue` and the textbook p-value."""

    name: str
    probabilities: np.ndarray
    n: int
    test: Callable
    samples: int = 10_000
    true: bool = True
    structural_zeros: np.ndarray | None = None

    def draw(self, rng):
        shares = self.probabilities / self.probabilities.sum()
        counts = rng.multinomial(self.n, shares.reshape(-1)).reshape(shares.shape)
        levels = {chr(ord("A") + axis): range(size) for axis, size in enumerate(shares.shape)}
        return mw.Table(counts, levels, structural_zeros=self.structural_zeros)


def even(*shape):
    return np.ones(shape)


def skewed(*shape, ratio=8):
    """Independent variables whose commonest level is `ratio` times their rarest."""
    return reduce(np.multiply.outer, (np.geomspace(1, ratio, size) for size in shape))


def associated(shares, strength, *terms):
    """`shares` times a linear-by-linear interaction on each tuple of axes."""
    scores = np.meshgrid(*(np.linspace(-1, 1, size) for size in shares.shape), indexing="ij")
    products = (np.prod([scores[axis] for axis in term], axis=0) for term in terms)
    return shares * np.exp(strength * sum(products))


def rough(*shape, spread):
    """Independent log-normal departures, a cell at a time."""
    return np.exp(np.random.default_rng(0).normal(0, spread, shape))


_PARSED = {}


def fitted(model, table):
    """`model` is text, parsed only once, or a function from a table to a fit."""
    if callable(model):
        return model(table).family
    result = mw.fit(table, _PARSED.get((model, table.shape), model))
    _PARSED[model, table.shape] = result.model
    return result.family


def fit(model, table, seed):
    family = fitted(model, table)
    if family.df == 0:
        return PValue.chi_squared(0, 0), None
    p = calibration.fit_p_value(family, 0, Simulation(seed=seed, most=TABLES))
    return p, chi_squared_tail(family.g2, family.df)


def bootstrapped(model, table, seed):
    """The bootstrap of other families, tried on a model that is quick to refit."""
    family = fitted(model, table)
    p = bootstrap_p(family, 0, None, Simulation(19, seed))
    return p, chi_squared_tail(family.g2, family.df)


def nested(smaller, larger, table, seed):
    small, large = (fitted(model, table) for model in (smaller, larger))
    df = large.design.span(small.face).rank - small.span.rank
    p = calibration.nested_p_value(small, large, df, Simulation(seed=seed, most=TABLES))
    return p, chi_squared_tail(small.g2 - large.g2, df)


def any_cell(model, table, seed):
    """Whether any cell is flagged; the textbook flags an adjusted residual beyond 2."""
    family = fitted(model, table)
    p = calibration.cell_p_values(family, Simulation(seed=seed, most=TABLES))
    flagged = np.abs(residuals(family, "adjusted")).max() > 2
    return PValue(float(np.nanmin(p)), "most unusual cell"), 0.0 if flagged else 1.0


def by_test(function, *arguments, **options):
    """A public function that gives a `Test` and takes `samples` and `seed`."""

    def test(table, seed):
        result = function(table, *arguments, samples=TABLES, seed=seed, **options)
        return result.p, result.asymptotic_p

    return test


def of(model):
    return partial(fit, model)


def _pearson(**options):
    return by_test(mw.independence, "A", "B", **options)


_MUTUAL, _TWO_WAY, _GIVEN_C = of("mutual"), of("two-way"), of("[A,C][B,C]")
_RING = [(axis, (axis + 1) % 8) for axis in range(8)]
_DIAGONAL = np.eye(6, dtype=bool)
_SHARES = np.geomspace(1, 50, 12)

DESIGNS = [
    Design("4×4×4, n = 128, A ⊥ B given C", even(4, 4, 4), 128, _GIVEN_C),
    Design("10×10, n = 200, independence", even(10, 10), 200, _MUTUAL),
    Design("3^5, n = 500, two-way terms", even(*[3] * 5), 500, _TWO_WAY, SLOW),
    Design("2^10, n = 2,000, mutual", even(*[2] * 10), 2_000, _MUTUAL),
    Design("2^10, n = 300, mutual", even(*[2] * 10), 300, _MUTUAL),
    Design("2×2, n = 44, independence", even(2, 2), 44, _MUTUAL),
    Design("2×2, n = 100, independence", even(2, 2), 100, _MUTUAL),
    Design("2×2 skewed, n = 1,000, independence", skewed(2, 2), 1_000, _MUTUAL),
    Design("2×5, n = 90, independence", even(2, 5), 90, _MUTUAL),
    Design("3×3, n = 20, independence", even(3, 3), 20, _MUTUAL),
    Design("3×3, n = 75, independence", even(3, 3), 75, _MUTUAL),
    Design("4×4 skewed, n = 100, independence", skewed(4, 4), 100, _MUTUAL),
    Design("4×4 skewed, n = 1,200, independence", skewed(4, 4), 1_200, _MUTUAL),
    Design("10×10, n = 2,200, independence", even(10, 10), 2_200, _MUTUAL),
    Design("10×10 skewed, n = 60, independence", skewed(10, 10), 60, _MUTUAL),
    Design("30×30 skewed, n = 500, independence", skewed(30, 30), 500, _MUTUAL),
    Design("4×4×4 skewed, n = 200, A ⊥ B given C", skewed(4, 4, 4), 200, _GIVEN_C),
    Design("2×2×30, n = 180, A ⊥ B given C", even(2, 2, 30), 180, _GIVEN_C),
    Design("4×4×4, n = 1,200, A ⊥ B given C", even(4, 4, 4), 1_200, _GIVEN_C),
    Design("2^8 skewed, n = 665, mutual", skewed(*[2] * 8, ratio=4), 665, _MUTUAL),
    Design("3×3×3, n = 600, two-way terms", even(3, 3, 3), 600, _TWO_WAY),
    Design("2×2×2, n = 160, two-way terms", even(2, 2, 2), 160, _TWO_WAY),
    Design("3×3×3, n = 60, two-way terms", even(3, 3, 3), 60, _TWO_WAY, SLOW),
    Design("4×4×4 skewed, n = 200, two-way terms", skewed(4, 4, 4), 200, _TWO_WAY, SLOW),
    Design(
        "2^8 associated, n = 665, two-way terms",
        associated(skewed(*[2] * 8, ratio=3), 0.4, *_RING),
        665,
        _TWO_WAY,
        SLOW,
    ),
    Design("2^10, n = 300, two-way terms", even(*[2] * 10), 300, _TWO_WAY),
    Design("4^5 skewed, n = 4,000, two-way terms", skewed(*[4] * 5, ratio=4), 4_000, _TWO_WAY),
    Design("10^4 skewed, n = 12,000, mutual", skewed(*[10] * 4, ratio=4), 12_000, _MUTUAL),
    Design(
        "6×6 without diagonal, n = 60, quasi-independence",
        skewed(6, 6, ratio=3) * ~_DIAGONAL,
        60,
        _MUTUAL,
        SLOW,
        structural_zeros=_DIAGONAL,
    ),
    Design("X²: 2×2, n = 50", even(2, 2), 50, _pearson()),
    Design("X²: 3×4, n = 70", even(3, 4), 70, _pearson()),
    Design("X²: 6×6 skewed, n = 80", skewed(6, 6), 80, _pearson()),
    Design("X²: 3×3×10 skewed, n = 150, given C", skewed(3, 3, 10), 150, _pearson(given="C")),
    Design("X²: 2×2×1000, n = 80,000, given C", even(2, 2, 1000), 80_000, _pearson(given="C"), 500),
    Design("Freeman-Tukey: 5×5, n = 100", even(5, 5), 100, _pearson(statistic="freeman-tukey")),
    Design("X²: 12 given probabilities, n = 40", _SHARES, 40, by_test(mw.goodness_of_fit, _SHARES)),
    Design(
        "nested: 2^6, n = 100, adding A:B to mutual",
        even(*[2] * 6),
        100,
        partial(nested, "mutual", ". + A:B"),
    ),
    Design(
        "nested: 2×2×40, n = 160, adding A:B given C",
        even(2, 2, 40),
        160,
        partial(nested, "[A,C][B,C]", "two-way"),
        SLOW,
    ),
    Design(
        "nested: 3^4, n = 150, two-way against three-way",
        even(3, 3, 3, 3),
        150,
        partial(nested, "two-way", ".^3"),
        SLOW,
    ),
    Design(
        "nested: 3^4 skewed, n = 800, mutual against two-way",
        skewed(3, 3, 3, 3, ratio=4),
        800,
        partial(nested, "mutual", "two-way"),
    ),
    Design(
        "nested: 4^4×3, n = 2,000, adding A:B:C to the other three-way terms",
        even(4, 4, 4, 4, 3),
        2_000,
        partial(nested, ".^3 - A:B:C", ".^3"),
        SLOW,
    ),
    Design(
        "nested: 8×8×12 skewed, n = 5,000, mutual against two-way",
        skewed(8, 8, 12, ratio=6),
        5_000,
        partial(nested, "mutual", "two-way"),
        SLOW,
    ),
    Design(
        "bootstrap of 19 tables: 8×8 skewed, n = 80, independence",
        skewed(8, 8, ratio=4),
        80,
        partial(bootstrapped, "mutual"),
        SLOW,
    ),
    Design("any cell: 4×4, n = 400", even(4, 4), 400, partial(any_cell, "mutual")),
    Design("any cell: 5×5×5 skewed, n = 250", skewed(5, 5, 5), 250, partial(any_cell, "mutual")),
    Design(
        "any cell: 3^3, n = 200, two-way", even(3, 3, 3), 200, partial(any_cell, "two-way"), SLOW
    ),
    Design(
        "power: 10×10, n = 200, A:B left out",
        associated(even(10, 10), 1.2, (0, 1)),
        200,
        _MUTUAL,
        500,
        False,
    ),
    Design(
        "power: 3^5, n = 500, A:B:C left out",
        associated(even(*[3] * 5), 0.6, (0, 1, 2)),
        500,
        _TWO_WAY,
        500,
        False,
    ),
    Design(
        "power: 4×4×4, n = 100, rough cells", rough(4, 4, 4, spread=0.8), 100, _TWO_WAY, 500, False
    ),
    Design(
        "power: 2^10, n = 300, rough cells", rough(*[2] * 10, spread=0.5), 300, _MUTUAL, 500, False
    ),
]
