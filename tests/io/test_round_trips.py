"""Whatever is written is read back, in one piece or in many."""

import csv
import io
from collections import Counter
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import multiway as mw
from multiway.io import delimited, frame_sources, tally
from multiway.io.arrow import coded_array
from multiway.io.writing import write_csv

LABELS = ["NA", "None", "01", "TRUE", "élevé", "柏", "a,b", 'say "x"', "x;y", "two\nlines", "3-5"]
LONG = [f"the same start {middle} and the same end" for middle in ("A", "B", "AB")]
levels = st.lists(st.sampled_from(LABELS), min_size=2, max_size=4, unique=True)
styles = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "title": st.sampled_from([[], [["A report"]], [["A report"], []]]),
    }
)


def saved(rows, encoding, title, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([*title, *rows])
    return text.getvalue().encode(encoding)


def cells_of(table):
    cells = zip(product(*table.levels.values()), table.counts.flat, strict=True)
    return {cell: count for cell, count in cells if count}


@settings(max_examples=150)
@given(levels, levels, styles, st.integers(0, 99))
def test_the_three_layouts_give_one_table(down, across, style, seed):
    counts = np.random.default_rng(seed).integers(2, 30, (len(down), len(across)))
    expected = dict(zip(product(down, across), counts.flat, strict=True))
    records = [["A", "B"], *Counter(expected).elements()]
    cells = [["A", "B", "count"], *([*cell, count] for cell, count in expected.items())]
    cross = [["", *across], *([label, *row] for label, row in zip(down, counts, strict=True))]
    sums = [["", *across, "Total"], *([*row, sum(row[1:])] for row in cross[1:])]
    sums.append(["Total", *counts.sum(axis=0), counts.sum()])
    for rows in (records, cells, cross, sums):
        assert cells_of(mw.read(saved(rows, **style))) == expected


@settings(max_examples=400)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["", "a", "b", "1", "20", "-", "n", "Total", '"', "1,5"]), max_size=5
        ),
        max_size=7,
    )
)
def test_any_text_gives_a_table_or_a_message(rows):
    with suppress(mw.MultiwayError):
        table = mw.read("\n".join(map(",".join, rows)).encode())
        assert table.n + table.incomplete > 0
        assert str(table)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "_HEAD", 512)
    monkeypatch.setattr(delimited, "_CHUNK", 2048)
    monkeypatch.setattr(frame_sources, "_BATCH_ROWS", 700)
    monkeypatch.setattr(tally, "_ROWS_LEFT_APART", 10)
    monkeypatch.setattr(tally, "_VALUES_BEFORE_POOLING", 4000)
    monkeypatch.setattr(tally, "MAX_LEVELS", 500)


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(4000),
            "A": rng.choice(np.array([*LABELS, None]), 4000),
            "B": np.sort(rng.integers(5, size=4000))[::-1],
            "w": rng.uniform(0.5, 3, 4000).round(4),
        }
    )


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_reading_in_pieces_loses_nothing(survey, small_pieces, style):
    expected = survey.groupby(["A", "B"]).w.sum()
    text = f"A report\n\n{survey.to_csv(index=False, **style)}\nSource: a survey\n"
    for table in (mw.read(text.encode(), weight="w"), mw.tabulate(survey, weight="w")):
        assert cells_of(table) == pytest.approx({(a, str(b)): w for (a, b), w in expected.items()})
        assert table.incomplete == survey.A.isna().sum()
        assert len(table.storage.listed().frequencies) < 1000


@pytest.mark.parametrize("odd", ["", "\n", '"x\ny",u\n'])
def test_equal_lines_are_parsed_once_and_counted_each(small_pieces, odd):
    text = "A,B\n" + ('x,u\n"y, z",v\nx,v\nx,u\n' * 300 + odd) * 4
    table = mw.read(text.encode())
    assert table.select(A=["x", "y, z"]).counts.tolist() == [[2400, 1200], [0, 1200]]
    assert table.n == 4800 + 4 * ('"' in odd)


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "table.csv").touch(0o600)
    write_csv(mw.datasets.tea(), path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_fault_deep_in_a_long_file_is_placed(small_pieces):
    lines = ["A,B,w", *["x,y,1.5", "z,y,2"] * 3000]
    for fault, message in (("x,y", "line 3001 has 2"), ("x,y,-1", "-1 in line 3001")):
        lines[3000] = fault
        with pytest.raises(mw.InputError, match=message):
            mw.read("\n".join(lines).encode(), weight="w")


def test_written_labels_are_no_formulas(tmp_path):
    labels = ["=1+1", "+x", "-2", "@cell", "'=quoted", "it's"]
    table = mw.Table([5, 1, 2.5, 3, 0, 4], {"=A": labels})
    write_csv(table, tmp_path / "table.csv")
    written = [
        row[0] for row in csv.reader(io.StringIO((tmp_path / "table.csv").read_text("utf-8-sig")))
    ]
    assert written == ["'=A", "'=1+1", "'+x", "-2", "'@cell", "''=quoted", "it's"]
    assert mw.read(tmp_path / "table.csv") == table


@given(st.lists(st.none() | st.text("aé\0", max_size=30) | st.sampled_from(LONG), max_size=150))
def test_compiled_coding_of_strings_gives_them_back(texts):
    array = pa.array(["skipped", *texts], pa.large_string())[1:]
    codes, values = coded_array("A", array, compile_loops=True)
    assert [None if code < 0 else values[code] for code in codes] == texts
    assert len(set(values)) == len(values)
