"""One RC or UNIDIFF fit against the best of 20 gnm starts, on random tables.

python -m benchmarks.studies.association_starts [TABLES [SEED]]
"""

import sys
from collections import Counter

import numpy as np

import multiway as mw
from benchmarks.harness import timed_in_r
from benchmarks.speed.association import FRAME

MODELS = {
    "RC(1)": (". + RC(A, B)", "n ~ A + B + Mult(A, B)"),
    "RC(2)": (". + RC(A, B, dim=2)", "n ~ A + B + instances(Mult(A, B), 2)"),
    "RC(1), equal scores": (". + RC(A, B, equal=true)", "n ~ A + B + MultHomog(A, B)"),
    "UNIDIFF": ("[A,C][B,C] + Unidiff(A, B, by=C)", "n ~ A * C + B * C + Mult(C, A:B)"),
}

# A start that fails gives no deviance; one that stops short of convergence still counts.
_BEST_OF_20 = """
Sys.sleep(1)
min(sapply(1:20, function(start) tryCatch(
  min(deviance(gnm({formula}, family = poisson, data = d, verbose = FALSE)), 1e300),
  error = function(error) 1e300)))
"""


def random_tables(count, seed):
    """Weak to strong association, with 1.5 to 50 records a cell and no empty level."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        kind = list(MODELS)[number % len(MODELS)]
        shape = rng.integers(3, 6, 3) if kind == "UNIDIFF" else rng.integers(4, 11, 2)
        shape = tuple(shape[[0, 0]] if "equal" in kind else shape)
        counts = np.zeros(shape)
        while not (counts.sum(0).all() and counts.sum(1).all()):
            logs = rng.normal(0, rng.choice([0.1, 0.5, 1]), shape)
            logs += sum(np.ix_(*(rng.normal(0, 0.5, size) for size in shape)))
            pattern = np.outer(*(rng.normal(size=size) for size in shape[:2]))
            layers = rng.uniform(0.3, 1.5, shape[2:]) * rng.choice([0, 0.4, 0.8])
            shares = np.exp(logs + np.multiply.outer(pattern, layers))
            n = int(shares.size * rng.choice([1.5, 3, 8, 50]))
            counts = rng.multinomial(n, shares.ravel() / shares.sum()).reshape(shape)
        yield kind, mw.Table(counts, dict(zip("ABC", map(range, shape), strict=False)))


def main(count=100, seed=2):
    tally = Counter()
    for number, (kind, table) in enumerate(random_tables(count, seed)):
        model, formula = MODELS[kind]
        fit = mw.fit(table, model)
        _, best = timed_in_r(
            _BEST_OF_20.format(formula=formula), "result", FRAME, counts=table.counts
        )
        gap = best - fit.g2
        outcome = "worse" if gap < -1e-6 else "better" if gap > 1e-3 else "equal"
        tally["gnm found nothing" if best > 1e299 else outcome] += 1
        tally["with empty cells"] += not table.counts.all()
        tally["with an infinite estimate"] += not fit.associations()[0].finite
        print(
            f"{number:3} {kind:20} {table.shape!s:10} ours {fit.g2:.7f}, gnm {best:.10g}",
            flush=True,
        )
    print(*(f"{name}: {tally[name]}" for name in sorted({"worse", *tally})), sep="\n")
    return tally["worse"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
