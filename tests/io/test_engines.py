"""Lazy frames give the tables that pandas gives, and hand over only counts."""

import pickle
import shutil
from itertools import combinations

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import multiway as mw
from multiway.io import engines
from multiway.tables import lazy, lazy_margins

ROWS = 1500
DESIGN = {"weight": "w", "strata": "stratum", "cluster": "psu"}


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **settings) as workers,
        Client(workers) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    sql = pytest.importorskip("pyspark.sql", reason="pyspark is not installed")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(params=["polars", "duckdb", "dask", "spark"])
def scan(request, tmp_path):
    """Makes a lazy frame of a pandas frame, by way of a Parquet file."""

    def scan(frame):
        path = str(tmp_path / "records.parquet")
        frame.to_parquet(path, row_group_size=ROWS // 2)
        if request.param == "spark":
            return request.getfixturevalue("spark").read.parquet(path)
        if request.param == "dask":
            request.getfixturevalue("cluster")
            return dd.read_parquet(path, split_row_groups=True)
        return pl.scan_parquet(path) if request.param == "polars" else duckdb.read_parquet(path)

    return scan


@pytest.fixture
def fetched(monkeypatch):
    """The number of rows that each query brings back."""
    sizes, collected = [], lazy.collected

    def spy(query):
        result = collected(query)
        sizes.append(len(result))
        return result

    for module in (lazy, lazy_margins, engines):
        monkeypatch.setattr(module, "collected", spy)
    return sizes


def survey(wide=0):
    rng = np.random.default_rng(0)
    columns = {
        "id": np.arange(ROWS),
        "pet": rng.choice(np.array(["cat", "dog ", "dog", "NA", "", None]), ROWS),
        "a.b score": rng.choice([1.0, 2.0, 10.0, np.nan], ROWS),
        "member": rng.random(ROWS) < 0.4,
        "w": rng.uniform(0.5, 4, ROWS),
        "stratum": rng.choice(["north", "south"], ROWS),
        "psu": rng.integers(2, size=ROWS),
    }
    return pd.DataFrame(columns | {f"q{i}": rng.integers(15, size=ROWS) for i in range(wide)})


def by_cluster(table):
    rows = table.storage.listed().complete()
    cells = rows.cell_numbers() * 4 + rows.survey.clusters
    sums = (rows.frequencies, rows.survey.weights, rows.survey.squares)
    return np.array([np.bincount(cells, amounts) for amounts in sums])


def test_engines_agree_with_nulls_and_weights(scan, fetched):
    frame = survey()
    table, expected = mw.tabulate(scan(frame), **DESIGN), mw.tabulate(frame, **DESIGN)
    assert table == expected
    assert table.variables == ("pet", "a.b score", "member")
    assert table.incomplete == expected.incomplete > 0
    assert table.margin("member").n == ROWS
    assert by_cluster(table) == pytest.approx(by_cluster(expected))
    assert max(fetched) <= 6 * 4 * 2 * 4


def test_a_null_weight_is_refused_not_skipped(scan):
    frame = survey()
    frame.loc[7, "w"] = np.nan
    with pytest.raises(mw.InputError, match="weight w is missing in 1 of the rows"):
        mw.tabulate(scan(frame), ["pet"], weight="w")


def test_a_wide_table_fetches_only_margins(scan, fetched):
    frame = survey(wide=6)
    table, expected = mw.tabulate(scan(frame), **DESIGN), mw.tabulate(frame, **DESIGN)
    assert table.storage.lazy
    assert table.levels == expected.levels
    assert (table.n, table.incomplete) == (expected.n, expected.incomplete)
    assert table.total == pytest.approx(expected.total)

    sets = [*combinations(range(3), 2), (4, 0)]
    before = len(fetched)
    for axes, counts in zip(sets, table.storage.margins(sets), strict=True):
        assert counts == pytest.approx(expected.storage.margin(axes).dense())
    assert len(fetched) <= before + 1
    before = len(fetched)
    assert table.storage.margins([(0, 1), (2,)])[1] == pytest.approx(table.margin("member").counts)
    assert len(fetched) == before + 2

    def derived(table):
        kept = table.select({"a.b score": ["1", "10"]}).merge("pet", {"furry": ["cat", "dog"]})
        return kept.margin("pet", "member")

    assert derived(table) == derived(expected)
    assert by_cluster(derived(table)) == pytest.approx(by_cluster(derived(expected)))
    assert max(fetched) < ROWS / 8


@pytest.mark.parametrize("engine", [pl.scan_parquet, duckdb.read_parquet, dd.read_parquet])
def test_all_pairs_are_counted_in_the_engine(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_margins, "_SETS_THAT_REPAY_NUMBA", 10)
    frame = survey(wide=7).drop(columns="id").astype({"stratum": "category"})
    frame.to_parquet(path := str(tmp_path / "records.parquet"))
    table, expected = (
        mw.tabulate(records, weight="w").select(q0=[1, 2, 3, 4]).merge("q1", {"low": [0, 1]})
        for records in (engine(path), frame)
    )
    sets = [*combinations(range(len(table.shape)), 2), (3,), (5, 0, 1)]
    for got, want in zip(table.storage.margins(sets), expected.storage.margins(sets), strict=True):
        assert got == pytest.approx(want)


def test_the_spectrum_counts_the_patterns():
    frame = survey(wide=7).drop(columns=["id", "w"])
    frame = pd.concat([frame, frame[:100], frame[:10]])
    counts, patterns = mw.tabulate(pl.from_pandas(frame).lazy()).storage.count_spectrum()
    assert (counts.tolist(), patterns.tolist()) == ([1, 2, 3], [ROWS - 100, 90, 10])


def test_a_wide_table_pickles_or_says_why_not():
    frame = survey(wide=7).drop(columns="w")
    table = mw.tabulate(pl.from_pandas(frame).lazy())
    assert pickle.loads(pickle.dumps(table)) == mw.tabulate(frame)
    with pytest.raises(mw.UnsupportedError, match="take a margin"):
        pickle.dumps(mw.tabulate(duckdb.from_arrow(pa.table(frame))))


def test_a_lazy_list_of_cells_keeps_its_order():
    assert mw.tabulate(pl.scan_csv(mw.datasets.path("housing"))) == mw.datasets.housing()


def test_repeated_cells_need_count_to_be_named():
    frame = pl.LazyFrame({"A": ["x", "x", "y"], "n": [2, 3, 4]})
    with pytest.raises(mw.InputError, match="count='n'"):
        mw.tabulate(frame)
    assert mw.tabulate(frame, count="n").counts.tolist() == [5, 4]


def test_bootstrap_streams_do_not_depend_on_the_cluster(cluster):
    from multiway.solvers.parallel import replicate

    draw = np.random.Generator.random
    assert len(cluster.nthreads()) == 2
    assert replicate(draw, 6, executor=cluster.get_executor()) == replicate(draw, 6)


def test_an_engine_codes_values_of_any_type(scan):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 8, (300, 9))).add_prefix("q")
    frame["dose"] = rng.choice([0.1, 0.3, np.nan], 300).astype(np.float32)
    frame["ill"] = pd.array(rng.choice([True, False, None], 300), "boolean")
    frame["day"] = rng.choice(pd.date_range("2020-01-01", periods=3).date, 300)
    frame["text"] = rng.choice(["it's", 'a "b"', "q0"], 300)
    names = ["dose", "ill", "day", "text"]
    table = mw.tabulate(scan(frame))
    assert table.storage.lazy
    assert table.margin(names) == mw.tabulate(frame).margin(names)
