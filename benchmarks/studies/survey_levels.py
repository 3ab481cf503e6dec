"""How often design-based tests reject a true model at 5%, in stratified cluster samples."""

import sys

import numpy as np

import multiway as mw
from benchmarks.cluster_samples import cluster_sample

_UNEQUAL = {"size": 1, "spread": 0, "unequal": 1}

DESIGNS = {
    "2×2, 40 clusters of 25": ((2, 2), {}),
    "3×4, 40 clusters of 25": ((3, 4), {}),
    "3×4, 16 clusters of 60": ((3, 4), {"clusters": 4, "size": 60}),
    "3×3×2, 80 clusters of 20, strong clustering": ((3, 3, 2), {"clusters": 20, "spread": 1}),
    "4×4×4, 40 clusters of 5, sparse": ((4, 4, 4), {"size": 5, "skew": 0.3}),
    "2^6, 40 clusters of 5, sparse": ((2,) * 6, {"size": 5, "skew": 0.5}),
    "6×6, 200 records, very unequal weights": ((6, 6), {"clusters": 50, **_UNEQUAL}),
    "6×6, 6,000 records, very unequal weights": ((6, 6), {"clusters": 1500, **_UNEQUAL}),
}


def rejections(shape, options, rng):
    frame = cluster_sample(rng, shape, **options)
    table = mw.tabulate(frame, weight="weight", strata="stratum", cluster="cluster")
    fit = mw.fit(table, "mutual")
    nested = mw.compare(fit, mw.fit(table, ". + A:B"))[1]
    p_values = fit.asymptotic_p, fit.p_value, nested.p_value, fit.cell_p_values.min()
    return [p is not None and p < 0.05 for p in p_values]


def main(samples=2000):
    print("| Design | Uncorrected G² | Test of fit | Test of one term | Any cell flagged |")
    print("|---|--:|--:|--:|--:|")
    for name, (shape, options) in DESIGNS.items():
        rng = np.random.default_rng(1)
        rates = np.mean([rejections(shape, options, rng) for _ in range(samples)], axis=0)
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
