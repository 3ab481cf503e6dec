"""Text files and workbooks in the three layouts."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pytest

import multiway as mw
from multiway.io.reading import columns

COUNTS = [[1032, 11], [10, 7]]
CELLS = "Hair,Eye,count\nBlack,Brown,1032\nBlack,Blue,11\nRed,Brown,10\nRed,Blue,7\n"


def read(text, *variables, **options):
    return mw.read(io.StringIO(text), variables or None, **options)


def said(table):
    return " ".join(table.notes)


@pytest.mark.parametrize("name", mw.datasets.names())
def test_each_dataset_is_its_file(name):
    table = getattr(mw.datasets, name)()
    assert mw.read(mw.datasets.path(name)).order(dict(table.levels)) == table
    assert "Source: " in mw.datasets.description(name)


def test_totals_count_only_the_records_in_the_cells():
    text = "A,B\na,u\na,v\na,u\nb,v\nb,\n,u\nb,u\n"
    table = read(text)
    assert table.counts.tolist() == [[2, 1], [1, 1]]
    assert table.n == 5
    assert "2 of 7 records dropped" in said(table)
    assert table.margin("A").n == 6
    assert read(text, keep_missing=True).counts.tolist() == [[2, 1, 0], [1, 1, 1], [1, 0, 0]]


def test_labels_that_look_missing_are_levels():
    table = read("region,pain,n\nNA,None,10\nNA,Mild,4\nEU,None,6\nEU,Mild,9\n")
    assert table.counts.tolist() == [[10, 4], [6, 9]]
    assert "column n was read as the count" in said(table)
    assert read("A\n01\n1\nTRUE\nnull\n").levels["A"] == ("01", "1", "null", "TRUE")


@pytest.mark.parametrize(
    ("text", "levels", "ordered"),
    [
        ("A\nlow\nmedium\nhigh\nlow", "high low medium", False),
        ("A\n10\n9\n-1.5\n9", "-1.5 9 10", True),
        ("A\n10-19\n5-9\n20+\n5-9", "5-9 10-19 20+", True),
        ("A\n15/01/2024\n02/03/2024\n20/02/2024", "02/03/2024 15/01/2024 20/02/2024", False),
        ("A,n\nlow,5\nmedium,9\nhigh,2", "low medium high", True),
        ("A,n\nmedium,9\nlow,5\nhigh,2", "medium low high", False),
        ("A,n\nhigh,5\nlow,9\nmedium,2", "high low medium", False),
        ("B,A,n\nx,lo,1\ny,lo,5\nx,mid,2\ny,mid,1\nx,hi,4\ny,hi,2", "lo mid hi", True),
        ("B,A,n\nx,lo,1\ny,lo,5\nx,mid,2\nx,hi,4\ny,hi,2", "hi lo mid", False),
        ("A,x,y\nlo,30,20\nmid,14,12\nhi,4,2", "lo mid hi", True),
    ],
)
def test_level_order(text, levels, ordered):
    table = read(text)
    assert table.levels["A"] == tuple(levels.split())
    assert table.is_ordered("A") == ordered


def test_declared_levels_give_the_order_and_may_be_empty():
    table = read("A\nlow\nHigh\n9.0\nlow", levels={"a": ["low", "mid", "high"]}, missing=9)
    assert table.counts.tolist() == [2, 0, 1]
    assert table.is_ordered("A")
    assert table.incomplete == 1


def test_spellings_of_a_label_are_merged_aloud():
    table = read("Sex\nMale\n male \nMale\nMALE.\nFemale")
    assert dict(table.levels) == {"Sex": ("Female", "Male")}
    assert "'male' as 'Male'" in said(table)


def test_letter_case_of_genotypes_is_left_to_the_user():
    text = "Gene,n\nAA,30\nAa,52\naa,18"
    with pytest.raises(mw.InputError, match=r"only in letter case.*levels="):
        read(text)
    assert read(text, levels={"Gene": ["AA", "Aa", "aa"]}).counts.tolist() == [30, 52, 18]


def test_ids_and_measurements_are_named_unless_asked_for():
    rows = (f"P{i},{i * 1.37:.2f},{18 + i},{'ab'[i % 2]},{i // 2}" for i in range(50))
    text = "code,height,age,group,set_id\n" + "\n".join(rows)
    table = read(text)
    assert table.variables == ("group",)
    assert "code (an id), height (continuous)" in said(table)
    assert read(text, "set_id", "age").shape == (25, 50)


@pytest.mark.parametrize(
    "text",
    [
        CELLS.replace(",", ";").replace("1032", "1.032"),
        CELLS.replace(",", "\t").replace("1032", "1,032"),
        CELLS.replace(",", ";").replace("1032", "1 032,0"),
        CELLS.replace("1032", '"1,032"').replace(",B", ", B"),
        CELLS.replace(",", " "),
        CELLS.replace("\n", ",\r\n") + ",,,\r\n",
        CELLS.replace("count", "FREQ").replace("\n", "\r"),
        "sep=|\n" + CELLS.replace(",", "|"),
        "Hair, and eyes,\n,,\n" + CELLS + "\nSource: a survey\n",
        "# Exported: today\nDetails,Values,\n" + CELLS,
        "Survey,2024\nPlace,Here\n\n" + CELLS,
        CELLS + "Total,,1060\n",
        CELLS + ",,1060\n",
        "Hair,Eye,n\nBlack,Brown,1032\n,Blue,11\nRed,Brown,10\n,Blue,7\n",
        '"","Hair","Eye","Freq"\n"1",Black,Brown,1032\n2,Black,Blue,11\n3,Red,Brown,10\n4,Red,Blue,7',
        "Hair,Eye,n,%\nBlack,Brown,1032,97.4\nBlack,Blue,11,1.0\nRed,Brown,10,0.9\nRed,Blue,7,0.7",
        "Hair,Eye,n\nBlack,Brown,1032\nBlack,Blue,11\nBlack,All,1043\nRed,Brown,10\nRed,Blue,7\nRed,All,17",
        "Hair\\Eye,Brown,Blue\nBlack,1032,11\nRed,10,7\n",
        ",Eye,\nHair,Brown,Blue\nBlack,1032,11\nRed,10,7\n",
        "Eye,Brown,Blue\nHair,,\nBlack,1032,11\nRed,10,7\n",
        ",Eye,Brown,Blue\nHair,,,\nBlack,,1032,11\nRed,,10,7\n",
        "Title\n\n,Eye,,\nHair,Brown,Blue,Total\nBlack,1032,11,1043\nRed,10,7,17\nTotal,1042,18,1060\n",
        "Hair / Eye,Brown,Blue,\nBlack,1032,11,1043\nRed,10,7,17\n,1042,18,1060\n",
        "Hair / Eye,Brown,Blue,N\nBlack,1032,11,1043\nRed,10,7,17\n",
        "Hair / Eye,Brown,Blue,Remarks\nBlack,1032,11,\nRed,10,7,checked\n",
    ],
)  # fmt: skip
def test_one_table_as_people_save_it(text):
    assert read(text) == mw.Table(COUNTS, {"Hair": ["Black", "Red"], "Eye": ["Brown", "Blue"]})


@pytest.mark.parametrize(
    "text",
    [
        ",,Yes,No\nA,1,12,3\n,2,40,5\nB,1,6,17\n,2,8,9",
        "Dept,Year,Yes,No\nA,1,12,3\nA,2,40,5\nB,1,6,17\nB,2,8,9",
        "Dept,Year,Yes,No\nA,I,12,3\n,II,40,5\nA Total,,52,8\nB,I,6,17\n,II,8,9\nB Total,,14,26",
        ",First,,Second,\nDept,Yes,No,Yes,No\nA,12,3,40,5\nB,6,17,8,9",
        "Year,1,1,2,2\nAdmit,Yes,No,Yes,No\nDept,,,,\nA,12,3,40,5\nB,6,17,8,9",
    ],
)
def test_cross_tables_of_three_variables(text):
    table = read(text, "Dept", "Year", "Admit")
    assert table.counts.ravel().tolist() == [12, 3, 40, 5, 6, 17, 8, 9]
    assert table.variables == ("Dept", "Year", "Admit")


def test_blanks_of_a_pivot_table_are_zeros():
    assert read(",x,y,z\na,12,,3\nb,,7,–").counts.tolist() == [[12, 0, 3], [0, 7, 0]]


@pytest.mark.parametrize("names", ["# of visits,Sex", "Q1:,Q2:", "Exported:,today\nA,B"])
def test_names_are_told_from_comments(names):
    table = read(f"{names}\n1,M\n2,F\n1,F\n1,M")
    assert (",".join(table.variables), table.n) == (names.split("\n")[-1], 4)


def test_total_may_be_a_true_level():
    table = read("Knee,Ok,n\nPartial,y,9\nPartial,n,4\nTotal,y,30\nTotal,n,4")
    assert table.levels["Knee"] == ("Partial", "Total")
    assert read("A,n\nNone,9\nSome,14\nAll,6").n == 29


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n1,0,1\n2,1,1\n3,0,0\n4,1,0",
        ",x,y,z\n0,1,0,1\n1,1,1,1\n2,0,0,0\n3,0,1,0",
        "x,y,z\na,u,1\na,v,0\nb,u,1\nb,v,2",
        "name,x,y,z\nAnn,1,2,1\nBob,2,2,3\nCy,1,1,1\nDi,2,3,1",
    ],
)
def test_small_files_of_records_are_not_cross_tables(text):
    table = read(text)
    assert (table.variables, table.n) == (("x", "y", "z"), 4)


@pytest.mark.parametrize(
    ("text", "option", "n"),
    [
        ("A,n\nx,2\nx,3\ny,4", {"count": "n"}, 9),
        ("A,n\nx,2\nx,3\ny,4", {"count": False}, 3),
        ("A,B,People\na,u,12\na,v,3\nb,u,40\nb,v,7", {"count": "People"}, 62),
        ("dose,dead,alive\n1,3,17\n2,8,12\n4,15,6", {"layout": "cross"}, 61),
        ("A;n\nx;1,250\ny;30", {"decimal": "."}, 1280),
        ("a,u\na,v\nb,u\nb,u", {"header": 0}, 4),
    ],
)
def test_two_readings_name_the_option_that_decides(text, option, n):
    with pytest.raises(mw.InputError, match=f"{next(iter(option))}="):
        read(text)
    assert read(text, **option).n == n


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CELLS.replace(",11", ",-11"), "count is -11 in line 3"),
        (CELLS.replace(",11", ",inf"), "'inf' in line 3"),
        (CELLS.replace(",11", ",many"), "'many' in line 3, which is not a number"),
        (CELLS.replace(",11", ","), "count is missing in line 3"),
        (CELLS.replace(",11", ""), "line 3 has 2 field"),
        (CELLS.replace(",11", ",11,4"), "line 3 has 4 field"),
        (CELLS.replace("Red,Brown", '"Red,Brown'), "opens in line 4"),
        (CELLS.replace("Eye", "Hair"), "two columns are named 'Hair'"),
        (CELLS + "Total,,1000", "total in line 6 is 1,000, but its cells add up to 1,060"),
        ("A,B\nx,y\nx,y,z\nx,w", "line 3 has 3 field"),
        (",x,y\na,12,\nb,30,7", "missing in line 2, column 3"),
        (",x,y\na,12,4\na,30,7", "same labels"),
        ("x,y,Hair\n12,40,a\n30,7,b\n9,21,c", "could hold counts"),
        ("g,cases,total\na,10,50\nb,20,60", "total in line 2, column 3 is 50"),
        ("A,count\nx,0\ny,0", "every count is zero"),
        ("A,B\n", "no rows"),
        ("", "empty"),
    ],
)
def test_bad_files_get_a_message_that_names_the_place(text, message):
    with pytest.raises(mw.InputError, match=message):
        read(text)


def test_unknown_names_get_a_suggestion(tmp_path):
    with pytest.raises(mw.InputError, match="did you mean 'Hair'"):
        read(CELLS, "Hiar")
    (tmp_path / "cells.csv").write_text(CELLS)
    with pytest.raises(mw.InputError, match=r"did you mean .*cells\.csv"):
        mw.read(tmp_path / "cell.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    table = mw.read("Größe,n\nklein,3\nélevé,4\n".encode(encoding))
    assert dict(table.levels) == {"Größe": ("klein", "élevé")}


def test_contents_with_a_name():
    packed = gzip.compress(CELLS.encode())
    assert mw.read(packed, name="cells.csv.gz").counts.tolist() == COUNTS
    assert columns(packed, name="cells.csv.gz") == ["Hair", "Eye", "count"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "sav", "dta", "sas7bdat", "csv.gz"])
def test_damaged_files_are_refused(suffix):
    with pytest.raises(mw.InputError, match=f"noise.{suffix}"):
        mw.read(np.random.default_rng(0).bytes(3000), name=f"noise.{suffix}")


def test_a_small_file_needs_no_slow_import():
    program = (
        "import sys, multiway as mw; mw.read(mw.datasets.path('titanic'));"
        "print(*{'pandas', 'pyarrow', 'numba', 'scipy', 'narwhals'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", program]).strip()
