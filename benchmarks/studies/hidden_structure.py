"""Coverage of the population intervals, and the level of the p1 and Andersen tests.

python -m benchmarks.studies.hidden_structure [REPEATS]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import multiway as mw

# The population's size, the lists' effects, and the log odds ratio of the first two.
POPULATIONS = [
    (200, [-0.5, -1, -1], 0.0),
    (500, [-1, -1, -1.5], 0.7),
    (1000, [-2, -2, -2.5, -3], 1.0),
    (300, [-1, -2, -2, -3, -3], 0.5),
]


def covers(interval, size):
    return interval[0] <= size <= interval[1]


def population_coverage(size, effects, dependence, rng):
    caught = np.indices((2,) * len(effects))
    odds = np.exp(np.tensordot(effects, caught, 1) + dependence * caught[0] * caught[1])
    counts = rng.multinomial(size, odds.ravel() / odds.sum()).reshape(odds.shape)
    table = mw.Table(
        counts * caught.any(axis=0), {name: [0, 1] for name in "ABCDE"[: len(effects)]}
    )
    true, ranking = mw.recapture(table, "[A,B]" if dependence else "Mt"), mw.recapture(table)
    full = true.population(method="multinomial")
    return [covers(found.interval, size) for found in (true, full, ranking.best, ranking)]


def p1_rejects(nodes, rng):
    sending, receiving = rng.normal(0, 0.6, (2, nodes))
    one = np.exp(sending[:, None] + receiving - 2.5)
    odds = np.array([np.ones_like(one), one, one.T, one * one.T * np.exp(2)]).cumsum(axis=0)
    state = np.triu((rng.random(one.shape) * odds[-1] > odds).sum(axis=0), 1)
    return mw.p1((state % 2 == 1) | (state >= 2).T).test(samples=99).p_value <= 0.05


def andersen_rejects(persons, items, rng):
    chances = expit(rng.normal(size=(persons, 1)) - np.linspace(-2, 2, items))
    frame = pd.DataFrame(rng.random(chances.shape) < chances).add_prefix("q")
    return mw.rasch(mw.tabulate(frame)).andersen().p_value <= 0.05


def main(repeats=400):
    rng = np.random.default_rng(0)
    print(f"Coverage of 95% intervals in {repeats} samples")
    print("lists      N  true model  multinomial  chosen model  allowing for the choice")
    for size, effects, dependence in POPULATIONS:
        runs = [population_coverage(size, effects, dependence, rng) for _ in range(repeats)]
        shares = "".join(f"{share:13.3f}" for share in np.mean(runs, axis=0))
        print(f"{len(effects):5} {size:6}{shares}", flush=True)
    print("Rejections at 5% of a true model")
    print(f"p1, 25 nodes: {np.mean([p1_rejects(25, rng) for _ in range(repeats)]):.3f}")
    for persons, items in (500, 10), (200, 20):
        level = np.mean([andersen_rejects(persons, items, rng) for _ in range(repeats)])
        print(f"Andersen, {persons} persons, {items} items: {level:.3f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
