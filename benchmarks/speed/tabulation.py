"""Tabulating records from frames and files"""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import multiway as mw
from benchmarks.harness import Row, timed

RECORDS = 20_000_000
SIZES = {"A": 2, "B": 3, "C": 4, "D": 5, "E": 6, "F": 8}
WORDS = ["agree", "disagree", "neutral", "never", "often", "rarely", "sometimes", "strongly agree"]

_READ_ALONE = """
import sys, time, multiway
start = time.perf_counter()
n = multiway.read(sys.argv[1]).n
seconds = time.perf_counter() - start
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(n, seconds, peak)
"""


def categoricals(records):
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(size, size=records, dtype=np.int8) for name, size in SIZES.items()}
    return pd.DataFrame({v: pd.Categorical.from_codes(codes[v], WORDS[: SIZES[v]]) for v in SIZES})


def as_integers(frame):
    return pd.DataFrame({name: frame[name].cat.codes.astype(np.int64) for name in frame})


def as_strings(frame):
    return pa.table(frame).cast(pa.schema(dict.fromkeys(frame, pa.large_string())))


def against_pandas(kind, frame):
    seconds, table = timed(lambda: mw.tabulate(frame))
    peer, counts = timed(lambda: frame.groupby(list(frame), observed=True).size(), warm_up=False)
    agrees = np.array_equal(table.counts.ravel(), counts)
    return Row(f"20 million rows of 6 pandas {kind}", seconds, "pandas groupby", peer, 4, agrees)


def against_duckdb(workload, path, target):
    query = f"select count(*) from '{path}' group by A, B, C, D, E, F order by A, B, C, D, E, F"
    seconds, table = timed(lambda: mw.read(path))
    peer, counts = timed(lambda: duckdb.sql(query).fetchall())
    agrees = np.array_equal(table.counts.ravel(), np.ravel(counts))
    return Row(workload, seconds, "DuckDB", peer, target, agrees)


def larger_than_memory(path, folder):
    """Ten copies of the file as one folder, read by a process whose peak memory Linux reports."""
    folder.mkdir()
    for copy in range(10):
        (folder / f"part{copy}.parquet").hardlink_to(path)
    output = subprocess.check_output([sys.executable, "-c", _READ_ALONE, folder])
    n, seconds, kilobytes = map(float, output.split())
    note = f"peak memory {kilobytes / 1024:,.0f} MB; target under 2 GB"
    agrees = n == 10 * RECORDS and kilobytes < 2 * 1024**2
    return Row("200 million rows from a Parquet folder", seconds, agrees=agrees, note=note)


def rows():
    frame = categoricals(RECORDS)
    yield against_pandas("categoricals", frame)
    yield against_pandas("integer columns", as_integers(frame))
    yield against_pandas("string columns", as_strings(frame).to_pandas(ignore_metadata=True))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "records.parquet")
        pq.write_table(pa.table(as_integers(frame)), path)
        yield against_duckdb("20 million rows of integers from Parquet", path, 1)
        pq.write_table(pa.table(frame), path, store_schema=False)
        yield against_duckdb("20 million rows of strings from Parquet", path, 1)
        if sys.platform == "linux":
            yield larger_than_memory(path, Path(scratch, "folder"))
        path = Path(scratch, "records.csv")
        frame[:1_000_000].to_csv(path, index=False)
        yield against_duckdb("A million rows from CSV", path, None)
