import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import multiway as mw
from tests.oracles import random_problem, seeds
from tests.reference import check, load, table_of


def test_margins_slices_and_proportions():
    table = load("berkeley")
    assert table.margin("Admit", "Gender").counts.tolist() == [[1198, 557], [1493, 1278]]
    assert table.select(Dept="A").counts.tolist() == [[512, 313], [89, 19]]
    assert table.select(Dept=["F", "A"]).levels["Dept"] == ("A", "F")
    admitted = 100 * table.proportions("Dept", "Gender").counts[..., 0]
    pooled = table.merge("Dept", {"AF": ["A", "F"]}).select(Dept="AF").proportions(given="Gender")
    check("berkeley.simpson", A_female=admitted[0, 1], pooled_male=100 * pooled.counts[0, 0])


def test_a_table_never_changes():
    counts = np.ones((2, 2))
    table = table_of(counts)
    counts[0, 0] = 5
    assert table.n == 4
    with pytest.raises(ValueError, match="read-only"):
        table.counts[0, 0] = 5
    with pytest.raises(TypeError):
        table.levels["A"] = ()


@given(seeds)
def test_dense_and_listed_storage_agree(seed):
    dense = table_of(random_problem(seed)[0])
    listed = dense.with_counts(dense.storage.listed())
    labels = dense.levels["A"]
    for operation in (
        lambda t: t.margin(t.variables[:0:-1]),
        lambda t: t.select(A=labels[-1]),
        lambda t: t.merge("A", {"first": labels[:2]}),
        lambda t: t.order("B", A=labels[::-1]),
        lambda t: pickle.loads(pickle.dumps(t)),
    ):
        assert operation(dense) == operation(listed)
    assert mw.tabulate(dense.to_frame(), count="count") == dense == mw.tabulate(dense.to_xarray())


def test_incomplete_records_count_wherever_they_can():
    frame = pd.DataFrame({"x": [*"aaabb", None, "b"], "y": [*"uvuv", None, "u", "u"]})
    table = mw.tabulate(frame)
    assert (table.n, table.incomplete, table.counts.tolist()) == (5, 2, [[2, 1], [1, 1]])
    assert "2 of 7 records dropped" in str(table)
    assert table.margin("x").counts.tolist() == [3, 3]
    assert table.complete().margin("x").counts.tolist() == [3, 2]
    assert table.select(x="b").incomplete == 1
    assert table.merge("y", {"uv": ["u", "v"]}).incomplete == 2
    assert mw.fit(table, "mutual").fitted.margin("x").counts == pytest.approx([3, 2])


def test_structural_zeros_follow_every_operation():
    table = mw.Table(
        load("titanic").counts,
        load("titanic").levels,
        structural_zeros=[{"Class": "Crew", "Age": "Child"}],
    )
    assert table.structural_zeros.sum() == 4
    assert table.margin("Age", "Class").structural_zeros.tolist() == [[0, 0, 0, 1], [0, 0, 0, 0]]
    assert table.margin("Class").structural_zeros is None
    assert table.merge("Class", {"low": ["3rd", "Crew"]}).structural_zeros is None
    assert str(table.flat("Class", "Age")).splitlines()[-1].split() == ["Crew", "–", "885"]


def test_only_an_order_that_is_known_is_used():
    table = mw.tabulate(pd.DataFrame({"pain": ["low", "high", "medium"] * 4}))
    with pytest.raises(mw.InputError, match="no known order"):
        table.require_order("pain")
    ordered = table.order(pain=["low", "medium", "high"])
    assert ordered.require_order("pain") == ["order of pain: low < medium < high"]
    assert not table.is_ordered("pain")


def test_labels_stay_text():
    table = mw.Table([1, 2], {"<b>": ["<script>", "\x1b[31m"]})
    assert "<script>" not in table._repr_html_()
    assert "\x1b" not in str(table)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: table_of([[1, -2], [3, 4]]), "A=a1, B=b2 is -2"),
        (lambda: table_of([[1, 2], [np.inf, 4]]), "A=a2, B=b1 is inf"),
        (lambda: table_of([np.nan, 1]), "A=a1 is nan"),
        (lambda: table_of(["x", "1"]), "numbers"),
        (lambda: mw.Table([1, 2], {"A": ["x", "y", "z"]}), "shape"),
        (lambda: mw.Table([1, 2], {"A": ["x", "x"]}), "twice"),
        (lambda: table_of([1, 2], structural_zeros=[("a1",)]), "structural zero but has a count"),
        (lambda: load("titanic").margin("Clas"), "did you mean 'Class'"),
        (lambda: load("titanic").select(Class="crew"), "did you mean 'Crew'"),
        (lambda: load("titanic").order(Class=["1st"]), "leaves out '2nd'"),
        (lambda: load("titanic").merge("Class", {"Crew": ["1st"]}), "already has"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(mw.InputError, match=message):
        make()


def test_selecting_the_only_level_leaves_out_records_with_no_answer():
    table = mw.tabulate({"A": ["x", "x", None, "x", None, "x"], "B": list("abaabb")})
    assert table.select(A="x").counts.tolist() == [2, 2]
    assert table.select(A=["x"]).margin("B").n == 4
