"""Frames, Parquet, workbooks and the files of statistical packages."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlwt

import multiway as mw
from multiway.io.records import read_frame, record_codes

GRADES = ["low", "medium", "high", "extreme"]


@pytest.fixture
def records():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "grade": pd.Categorical(rng.choice(GRADES[:3], 200), GRADES, ordered=True),
            "text": rng.choice(np.array(["b", "a", None]), 200),
            "whole": rng.integers(-130, -127, 200),
            "gapped": pd.array(rng.choice(np.array([2, 10, None]), 200), "Int64"),
            "short": rng.choice([0.1, 2, np.nan], 200).astype(np.float32),
            "flag": rng.random(200) < 0.5,
            "day": pd.to_datetime(rng.choice(["2024-01-15", "2023-12-01"], 200)),
        }
    )


def test_pandas_columns_of_every_type(records):
    table = mw.tabulate(records)
    assert dict(table.levels) == {
        "grade": tuple(GRADES),
        "text": ("a", "b"),
        "whole": ("-130", "-129", "-128"),
        "gapped": ("2", "10"),
        "short": ("0.1", "2"),
        "flag": ("False", "True"),
        "day": ("2023-12-01", "2024-01-15"),
    }
    assert table.n == len(records.dropna())
    expected = pd.crosstab(records.text, records.gapped)
    assert table.margin("text", "gapped").counts.tolist() == expected.to_numpy().tolist()


def test_other_frames_and_parquet_agree_with_pandas(records, tmp_path):
    expected = mw.tabulate(records)
    records.to_parquet(tmp_path / "records.parquet", row_group_size=70)
    polars = pl.from_pandas(records).with_columns(pl.col("grade").cast(str).cast(pl.Enum(GRADES)))
    assert mw.read(tmp_path / "records.parquet") == expected
    assert mw.tabulate(pa.table(records)) == expected
    assert mw.tabulate(polars) == expected
    assert mw.tabulate(polars.lazy(), ["grade", "day"]) == expected.margin("grade", "day")


def test_a_partitioned_folder(records, tmp_path):
    pq.write_to_dataset(pa.table(records), tmp_path, partition_cols=["text"])
    (tmp_path / "_SUCCESS").touch()
    table = mw.read(tmp_path, ["text", "grade"])
    assert table == mw.tabulate(records, ["text", "grade"])
    assert table.incomplete == records.text.isna().sum()


def test_counts_in_pandas_and_xarray_shapes(records):
    names = ["text", "whole"]
    expected = mw.tabulate(records, names)
    assert mw.tabulate(pd.crosstab(records.text, records.whole)) == expected
    assert mw.tabulate(records.groupby(names).size()) == expected
    assert mw.tabulate(records[names].value_counts()) == expected
    assert mw.tabulate(records[names].to_dict("list")) == expected
    titanic = mw.datasets.titanic()
    assert mw.tabulate(titanic.to_xarray()) == mw.tabulate(titanic.to_frame()) == titanic


def test_an_unordered_categorical_keeps_its_levels_but_gives_no_order():
    table = mw.tabulate(pd.DataFrame({"A": pd.Categorical(["z", "x"], ["z", "y", "x"])}))
    assert table.counts.tolist() == [1, 0, 1]
    assert not table.is_ordered("A")


def test_a_wide_frame_is_listed():
    codes = np.random.default_rng(0).integers(3, size=(50, 500))
    table = mw.tabulate(pd.DataFrame(codes).add_prefix("q"))
    assert np.array_equal(table.storage.listed().codes, codes.T)


@pytest.mark.parametrize("thing", [None, "file.csv", np.ones((2, 2)), pd.DataFrame()])
def test_what_is_no_frame_is_refused(thing):
    with pytest.raises(mw.InputError):
        mw.tabulate(thing)


def test_a_workbook_with_notes_before_the_data(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Data")
    day = datetime.datetime(2024, 1, 15)
    rows = [["Code", "Ok", "Day", "n"], ["01", True, day, 1.125], [], [2, False, day, "2,5"]]
    for row in [[], *rows]:
        sheet.append([None, *row])
    book.save(tmp_path / "book.xlsx")
    table = mw.read(tmp_path / "book.xlsx")
    assert [*table.levels.values()] == [("01", "2"), ("TRUE", "FALSE"), ("2024-01-15",)]
    assert table.n == 3.625
    assert mw.read(tmp_path / "book.xlsx", sheet=2) == table
    with pytest.raises(mw.InputError, match="did you mean 'Data'"):
        mw.read(tmp_path / "book.xlsx", sheet="dta")


LABELS = {3: "high", 1: "low", 2: "medium"}


def test_spss_labels_and_missing_codes(tmp_path):
    frame = pd.DataFrame({"pain": [1, 3, 3, 9, 8, np.nan], "age": [30, 99, 30, 41, 41, 41]})
    pyreadstat.write_sav(
        frame,
        tmp_path / "survey.sav",
        variable_value_labels={"pain": LABELS | {9: "refused"}, "age": {99: "unknown"}},
        missing_ranges={"pain": [{"lo": 8, "hi": 9}]},
    )
    table = mw.read(tmp_path / "survey.sav", missing={"age": "unknown"})
    assert dict(table.levels) == {"pain": ("low", "medium", "high"), "age": ("30", "41")}
    assert table.margin("pain").counts.tolist() == [1, 0, 2]
    assert table.is_ordered("pain")
    contents = (tmp_path / "survey.sav").read_bytes()
    assert mw.read(contents, missing=99) == table


def test_stata_labels_and_extended_missing_values(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"pain": [1, 3, "a", 3], "w": [1.5, 2, 1, 3]}),
        tmp_path / "survey.dta",
        variable_value_labels={"pain": LABELS | {"a": "refused"}},
        missing_user_values={"pain": ["a"]},
    )
    table = mw.read(tmp_path / "survey.dta", weight="w")
    assert dict(table.levels) == {"pain": ("low", "medium", "high")}
    assert (table.counts.tolist(), table.n, table.incomplete) == ([1.5, 0, 5], 3, 1)


def test_a_sas_transport_file(tmp_path):
    frame = pd.DataFrame({"SEX": ["F", "M", "", "F"], "DOSE": [1, 2, 2, np.nan]})
    pyreadstat.write_xport(frame, tmp_path / "trial.xpt")
    assert mw.read(tmp_path / "trial.xpt") == mw.tabulate(frame)


def test_an_spss_portable_file(tmp_path):
    frame = pd.DataFrame({"SEX": ["F", "M", "", "F"], "DOSE": [1, 2, 2, np.nan]})
    pyreadstat.write_por(frame, tmp_path / "trial.por")
    table = mw.read(tmp_path / "trial.por")
    assert (table.counts.tolist(), table.incomplete) == ([[1, 0], [0, 1]], 2)


SHEET = [
    ["Students", "", ""],
    ["", "", ""],
    ["Hair \\ Eye", "Brün", "Blue"],
    ["Black", 68, 20.5],
    ["01", 7, 94],
]


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, cells in enumerate(SHEET):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


def write_ods(path):
    pd.DataFrame(SHEET, dtype=object).to_excel(path, header=False, index=False, engine="odf")


@pytest.mark.parametrize(("name", "write"), [("old.xls", write_xls), ("open.ods", write_ods)])
def test_other_workbooks(name, write, tmp_path):
    write(str(tmp_path / name))
    expected = mw.Table([[68, 20.5], [7, 94]], {"Hair": ["Black", "01"], "Eye": ["Brün", "Blue"]})
    assert mw.read(tmp_path / name) == mw.read((tmp_path / name).read_bytes()) == expected


def test_rows_are_kept_and_coded_one_by_one():
    frame = read_frame(b"Sex;w\nmale ;1,5\n;2\nF;3\n", numbers=["w"])
    assert frame.w.tolist() == [1.5, 2, 3]
    assert record_codes(frame, {"Sex": ["F", "Male"]}).tolist() == [[1, -1, 0]]


def test_columns_are_given_by_name(records):
    with pytest.raises(mw.InputError, match="name of a column, not a Series"):
        mw.tabulate(records, weight=records.whole)


def test_parquet_names_with_full_stops(tmp_path):
    frame = pd.DataFrame({"a": ["x", "y"], "a.b": ["u", "v"], " c ": [1, 2]})
    frame.to_parquet(tmp_path / "dotted.parquet")
    assert mw.read(tmp_path / "dotted.parquet") == mw.tabulate(frame)
    assert mw.read(tmp_path / "dotted.parquet", ["a"]) == mw.tabulate(pl.from_pandas(frame)["a"])
