"""How often the classical tests reject a true hypothesis at 5%, by default and by the textbook.

Run `python -m benchmarks.studies.classical_level [SAMPLES]`.
"""

import sys
from functools import partial

import numpy as np

import multiway as mw

SIMULATED = 199  # tables behind a simulated p-value, whose level does not depend on their number


def _table(counts):
    return mw.Table(counts, {f"V{axis}": range(size) for axis, size in enumerate(counts.shape)})


def _falling(size, ratio):
    shares = ratio ** np.arange(size)
    return shares / shares.sum()


def _sample(p, n, rng):
    return rng.multinomial(n, p.ravel() / p.sum()).reshape(p.shape)


def independent(rows, columns, n, ratio=1.0, strata=None):
    p = np.outer(_falling(rows, ratio), _falling(columns, ratio))
    return partial(_sample, p if strata is None else np.tile(p, (strata, 1, 1)), n)


def common_odds_ratio(strata, n):
    p = [np.outer([1, 1], [1, odds]) * [[3, 1], [1, 1]] for odds in np.geomspace(0.3, 3, strata)]
    return partial(_sample, np.array([cells / cells.sum() for cells in p]), n)


def symmetric(size, n, ratio=1.0):
    shares = _falling(size, ratio)
    return partial(_sample, np.outer(shares, shares) + np.diag(shares) / 2, n)


def circulating(size, n, surplus=3):
    """Equal margins without symmetry."""
    return partial(_sample, 1 + 3 * np.eye(size) + surplus * np.roll(np.eye(size), 1, axis=1), n)


def exchangeable(items, n, risks):
    positives = np.indices((2,) * items).sum(axis=0)
    return partial(_sample, sum(r**positives * (1 - r) ** (items - positives) for r in risks), n)


def _stratified(test, **options):
    return partial(test, given="V0", **options)


CMH, BRESLOW_DAY, WOOLF = map(_stratified, (mw.cmh, mw.breslow_day, mw.woolf))
DESIGNS = [
    ("Cochran-Armitage", "2×5, n = 40, skewed", mw.cochran_armitage, independent(2, 5, 40, 0.3)),
    ("Cochran-Armitage", "2×4, n = 80", mw.cochran_armitage, independent(2, 4, 80)),
    ("linear-by-linear", "6×6, n = 30, skewed", mw.linear_by_linear, independent(6, 6, 30, 0.4)),
    ("linear-by-linear", "4×4, n = 300, skewed", mw.linear_by_linear, independent(4, 4, 300, 0.35)),
    ("linear-by-linear", "3×4, n = 60", mw.linear_by_linear, independent(3, 4, 60)),
    ("CMH", "20 2×2, n = 80", CMH, independent(2, 2, 80, strata=20)),
    ("CMH", "3 4×4, n = 60, skewed", CMH, independent(4, 4, 60, 0.3, 3)),
    (
        "CMH, row means",
        "3 5×4, n = 60, skewed",
        _stratified(mw.cmh, statistic="row-means"),
        independent(5, 4, 60, 0.3, 3),
    ),
    ("Breslow-Day-Tarone", "15 2×2, n = 100", BRESLOW_DAY, common_odds_ratio(15, 100)),
    ("Breslow-Day-Tarone", "4 2×2, n = 400", BRESLOW_DAY, common_odds_ratio(4, 400)),
    ("Breslow-Day-Tarone", "4 2×2, n = 200", BRESLOW_DAY, common_odds_ratio(4, 200)),
    ("Breslow-Day-Tarone", "60 2×2, n = 1,500", BRESLOW_DAY, common_odds_ratio(60, 1_500)),
    ("Woolf", "8 2×2, n = 120", WOOLF, common_odds_ratio(8, 120)),
    ("Zelen", "8 2×2, n = 120", _stratified(mw.zelen), common_odds_ratio(8, 120)),
    ("Fisher", "3×4, n = 30, skewed", mw.fisher_exact, independent(3, 4, 30, 0.5)),
    ("McNemar", "2×2, n = 70", mw.mcnemar, symmetric(2, 70)),
    ("Bowker", "6×6, n = 60, skewed", mw.mcnemar, symmetric(6, 60, 0.7)),
    ("Bowker", "6×6, n = 400", mw.mcnemar, symmetric(6, 400)),
    (
        "Stuart-Maxwell",
        "5×5, n = 30, some moves in a circle",
        mw.stuart_maxwell,
        circulating(5, 30),
    ),
    ("Stuart-Maxwell", "5×5, n = 30, most in a circle", mw.stuart_maxwell, circulating(5, 30, 15)),
    ("Bhapkar", "5×5, n = 30", mw.bhapkar, symmetric(5, 30)),
    ("Bhapkar", "3×3, n = 150", mw.bhapkar, symmetric(3, 150)),
    ("Cochran's Q", "6 items, n = 25, rare", mw.cochran_q, exchangeable(6, 25, (0.05, 0.2))),
]


def main(samples=2_000):
    print("| Test | Design | `p_value`, % | `asymptotic_p`, % |\n|---|---|--:|--:|")
    for name, design, test, draw in DESIGNS:
        rng = np.random.default_rng(0)
        rejected = np.zeros(2)
        for seed in range(samples):
            result = test(_table(draw(rng)), samples=SIMULATED, seed=seed)
            rejected += [p is not None and p <= 0.05 for p in (result.p_value, result.asymptotic_p)]
        default, textbook = (f"{100 * count / samples:.1f}" for count in rejected)
        print(
            f"| {name} | {design} | {default} | {'' if result.df is None else textbook} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
