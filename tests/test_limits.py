"""Under a cap of 2 GB, input past each main limit is refused and input within it works."""

import json
import os
import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import multiway as mw
from multiway import limits

BERKELEY = mw.datasets.path("berkeley")
COMMAND = "import sys; from multiway.app.cli.main import main; sys.exit(main())"
PRELUDE = """
import json, numpy as np, multiway as mw

def table_of(shape, mean):
    counts = np.random.default_rng(0).poisson(mean, shape).astype(float)
    return mw.Table(counts, {f"V{i}": [f"x{k}" for k in range(n)] for i, n in enumerate(shape)})

def refused(job):
    try:
        job()
    except mw.LimitError as error:
        return "past the limit" in str(error) and len(str(error).splitlines()) == 1
"""


def capped(code, *arguments):
    """Run Python with 2 GB of data. Each BLAS thread reserves memory, so there is only one."""
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )


def passes(code, *arguments):
    done = capped(PRELUDE + code, *arguments)
    assert done.returncode == 0, done.stderr


def records(variables, rows, levels=2):
    codes = np.random.default_rng(0).permuted(np.indices((rows, variables))[0] % levels, axis=0)
    return pd.DataFrame(codes).add_prefix("V")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, frame in {
        "variables": records(limits.MAX_VARIABLES + 1, 10),
        "levels": records(2, 2 * limits.MAX_LEVELS + 2, limits.MAX_LEVELS + 1),
        "cells": records(26, 100),
    }.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["table", "variables.csv"], "10,001 variables"),
        (["table", "levels.csv", "-v", "V0,V1"], "10,001 levels"),
        (["fit", "cells.csv", "saturated"], "67,108,864 cells"),
        (["fit", "cells.csv", ".^13"], "model terms"),
        (["fit", BERKELEY, "(" * 51 + "Admit" + ")" * 51], "51 nested brackets"),
    ],
    ids=["variables", "levels", "cells", "terms", "nesting"],
)
def test_a_command_past_a_limit_prints_one_line(files, monkeypatch, arguments, words):
    monkeypatch.chdir(files)
    done = capped(COMMAND, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert words in line
    assert "past the limit" in line


def test_a_command_refuses_long_model_text(run):
    """In this process, since Linux passes no argument of that length to another."""
    done = run("fit", BERKELEY, "Admit+" * 33_333 + "Sex")
    assert done.status == 2
    assert done.err == "multiway: 200,001 characters of model text are past the limit of 200,000\n"


def test_python_past_a_limit_raises(files, monkeypatch):
    monkeypatch.chdir(files)
    passes("""
berkeley = mw.datasets.berkeley()
assert refused(lambda: mw.read("variables.csv"))
assert refused(lambda: mw.read("levels.csv", ["V0", "V1"]))
assert refused(lambda: mw.read("cells.csv").counts)
billion = np.broadcast_to(1.0, (1000, 1000, 1000))
assert refused(lambda: mw.Table(billion, dict.fromkeys("ABC", range(1000))))
assert refused(lambda: mw.fit(berkeley, "Admit+" * 33_333 + "Dept"))
assert refused(lambda: mw.fit(berkeley, "(" * 10_000 + "Admit" + ")" * 10_000))
""")


def test_the_largest_array_is_analysed_and_its_costlier_results_are_refused():
    passes("""
table = table_of((32,) * 5, 3)
analysis = mw.analyze(table)
assert "G²" in str(analysis) and "V4 (32)" in str(table)
fit = analysis.best
assert json.loads(json.dumps(analysis.to_dict()))["best"]["df"] == 2**25 - 156
assert np.isclose((fit.residuals("pearson").to_numpy() ** 2).sum(), fit.x2)
assert refused(lambda: fit.residuals("adjusted"))
assert refused(fit.cells)
assert refused(lambda: str(table.flat()))
""")


def test_a_command_fits_a_file_of_the_most_cells(files):
    names = [f"V{i}" for i in range(25)]
    done = capped(COMMAND, "fit", files / "cells.csv", "mutual", "-v", ",".join(names), "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["df"] == limits.MAX_CELLS - 26


def test_the_largest_calibrated_table_has_its_p_values():
    passes("""
fit = mw.fit(table_of((16, 16, 16, 32, 32), 1), "[V0,V1][V1,V2][V0,V2][V3][V4]")
assert fit.table.size == mw.limits.MAX_CALIBRATED_CELLS
assert fit.p_method.startswith("large-sparse") and fit.p_value > 0.001
assert fit.cells()["p_value"].min() > 0.001
""")


def test_the_most_variables_levels_and_model_text_are_fitted(files, monkeypatch):
    monkeypatch.chdir(files)
    passes("""
wide = mw.read("variables.csv", [f"V{i}" for i in range(10_000)])
assert "G²" in str(mw.fit(wide, "".join(f"[V{i},V{i + 1}]" for i in range(9_999))))
long = mw.fit(table_of((10_000, 3), 50), "mutual")
assert long.df == 19_998 and np.isclose(long.residuals("adjusted").std(), 1, atol=0.05)
berkeley = mw.datasets.berkeley()
assert mw.fit(berkeley, ("Admit+" * 33_332 + "Dept").ljust(200_000)).df == 5
assert mw.fit(berkeley, "(" * 50 + "Admit + Dept" + ")" * 50).df == 5
""")


def _peak(job, size):
    tracemalloc.start()
    try:
        job(size)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "job",
    [
        lambda k: mw.fit(mw.tabulate(records(3, 10_000 * k, 5)), "two-way").g2,
        lambda k: mw.fit(mw.tabulate(records(40 * k, 100)), "mutual").g2,
        lambda k: (
            mw.fit(
                mw.Table(np.ones((100 * k, 30)), {"A": range(100 * k), "B": range(30)}), "."
            ).leverage
        ),
        lambda k: mw.fit(mw.datasets.berkeley(), "Admit+" * 3_000 * k + "Dept").g2,
    ],
    ids=["records", "variables", "levels", "model text"],
)
def test_ten_times_the_input_takes_at_most_about_ten_times_the_memory(job):
    job(1)
    assert _peak(job, 10) < 13 * _peak(job, 1)


def test_the_page_states_the_main_limits():
    page = (Path(__file__).parent.parent / "docs" / "limits.md").read_text("utf-8")
    for what, limit in {
        "Variables": limits.MAX_VARIABLES,
        "Levels of a variable": limits.MAX_LEVELS,
        "Model text": limits.MAX_MODEL_TEXT,
        "Nested brackets in a model": limits.MAX_NESTING,
    }.items():
        assert f"| {what} | {limit:,}" in page
    assert f"({limits.MAX_CELLS:,})" in page
