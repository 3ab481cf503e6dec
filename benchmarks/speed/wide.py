"""Wide tables: the decomposable search, and fits on a junction tree."""

import numpy as np

import multiway as mw
from benchmarks import wide_inputs as inputs
from benchmarks.harness import Row, peak_bytes, timed

CHORDALYSIS_SECONDS = {100: 1.8, 500: 14.9}


def searched(table):
    """The search, its time, and whether its own score is the BIC of a fresh fit."""
    seconds, found = timed(lambda: mw.search(table), warm_up=False)
    fresh = mw.fit(table, found.best.model)
    return seconds, found, bool(np.isclose(found.path[-1].score, fresh.bic, rtol=1e-10))


def rows():
    mw.search(inputs.with_gaps(inputs.random_dag(60, 2000), 0.05))  # compiles the kernels
    for variables, peer_seconds in CHORDALYSIS_SECONDS.items():
        table = inputs.random_dag(variables, 100_000)
        seconds, found, agrees = searched(table)
        forward = mw.search(table, direction="forward").best.bic
        yield Row(
            f"Decomposable BIC search, {variables} variables, n = 100,000",
            seconds,
            "Chordalysis",
            peer_seconds,
            target=10,
            agrees=agrees,
            quoted=True,
            note=f"BIC {forward - found.best.bic:,.0f} below that of forward selection alone",
        )

    table = inputs.random_dag(2000, 100_000)
    seconds, _ = timed(lambda: mw.search(table), warm_up=False)
    held = table.storage.listed().codes.nbytes + peak_bytes(lambda: mw.search(table))
    yield Row("The same, 2,000 variables", seconds, note=f"{held / 1e9:.2f} GB with the records")

    table = inputs.with_gaps(inputs.random_dag(200, 20_000), 0.05)
    seconds, _ = timed(lambda: mw.search(table), warm_up=False)
    yield Row("Search and EM fit, 200 variables, n = 20,000, 5% of answers missing", seconds)

    for name, edges in ("100-variable cycle", inputs.cycle(100)), ("5×20 grid", inputs.grid(5, 20)):
        table, model = inputs.on_edges(edges, 3, 10_000)
        seconds, fit = timed(lambda table=table, model=model: mw.fit(table, model))
        agrees = all(
            np.allclose(fit.fitted.margin(pair).counts, table.margin(pair).counts, atol=1e-4)
            for pair in model.generators
        )
        yield Row(f"Fit of a {name}, 3 levels, n = 10,000", seconds, agrees=agrees)
