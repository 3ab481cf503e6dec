"""Published tables, and values computed on them by other programs."""

import csv
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from multiway import Table, datasets

DATA = Path(__file__).parent / "data"
CASES = {case["id"]: case for case in json.loads((DATA / "reference.json").read_text("utf-8"))}


table_path = datasets.path


@cache
def load(name):
    """A reference table, with levels in order of first appearance, read without the library."""
    with table_path(name).open(newline="") as file:
        header, *rows = csv.reader(file)
    levels = {v: list(dict.fromkeys(row[i] for row in rows)) for i, v in enumerate(header[:-1])}
    counts = np.zeros([len(labels) for labels in levels.values()])
    for *labels, count in rows:
        counts[tuple(map(list.index, levels.values(), labels))] = float(count)
    return Table(counts, levels)


def case_table(case):
    """The case's table, after the subset and margin that its `spec` asks for."""
    spec = case.get("spec", {})
    table = load(case["table"]).select(spec.get("subset", {}))
    return table.margin(*spec["margin"]) if "margin" in spec else table


def cases(*topics):
    """Parameters for `pytest.mark.parametrize("case", ...)`."""
    return [pytest.param(case, id=id) for id, case in CASES.items() if case["topic"] in topics]


def check(case, **got):
    """Each value agrees with the case's value of that name, within the case's tolerance."""
    case = CASES[case] if isinstance(case, str) else case
    assert got
    for name, value in got.items():
        want, tolerance = case["values"][name], case["tolerance"]
        assert np.ravel(value) == pytest.approx(np.ravel(want), rel=tolerance, abs=tolerance), name


def table_of(counts, **options):
    """A table with variables A, B, ... and levels a1, a2, ..."""
    shape = np.shape(counts)
    names = [chr(ord("A") + axis) for axis in range(len(shape))]
    levels = {
        v: [f"{v.lower()}{i + 1}" for i in range(d)] for v, d in zip(names, shape, strict=True)
    }
    return Table(counts, levels, **options)
