import json
import pickle
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import linprog

import multiway as mw
from multiway.tables.storage import Listed
from tests.reference import case_table, cases, check, load, table_of


def incidence(shape, margins):
    cells = np.indices(shape).reshape(len(shape), -1)
    rows = []
    for axes in margins:
        for levels in product(*(range(shape[axis]) for axis in axes)):
            rows.append((levels == cells[list(axes)].T).all(axis=1))
    return np.array(rows, dtype=int)


def enumerated(counts, margins, zeros=None):
    """The least and most of each cell, over every table with these margins."""
    matrix = incidence(counts.shape, margins)
    last = [np.flatnonzero(row)[-1] for row in matrix]
    tables, left = np.zeros((1, 0), dtype=int), (matrix @ counts.ravel())[None].astype(int)
    for cell, column in enumerate(matrix.T):
        most = left[:, column == 1].min(axis=1) * (zeros is None or not zeros.flat[cell])
        parent, value = np.nonzero(np.arange(most.max() + 1) <= most[:, None])
        tables, left = (
            np.column_stack([tables[parent], value]),
            left[parent] - np.outer(value, column),
        )
        alive = ~left[:, np.equal(last, cell)].any(axis=1)
        tables, left = tables[alive], left[alive]
    return tables.min(axis=0), tables.max(axis=0)


def named(margins):
    return [["ABCDEF"[axis] for axis in axes] for axes in margins]


def sides(result):
    return result.lower.counts.ravel(), result.upper.counts.ravel()


@pytest.mark.parametrize("case", cases("bounds"))
def test_reference_cases(case):
    result = mw.bounds(case_table(case), case["spec"]["model"])
    check(case, lower=result.lower.counts, upper=result.upper.counts)
    assert result.sharp


@pytest.mark.parametrize(
    ("shape", "margins"),
    [
        ((3, 2, 3), [(0, 1), (0, 2), (1, 2)]),
        ((2, 2, 2, 2), [(0, 1), (1, 2), (2, 3), (0, 3)]),
        ((2, 2, 2, 2), [(0, 1), (2, 3), (1, 2)]),
        ((3, 1, 2, 2), [(0, 1), (2,), (3,)]),
        ((2, 2, 2), [(0, 1)]),
        ((2, 2, 2, 2), [(0, 1), (0, 2), (1, 2)]),
    ],
)
def test_bounds_equal_enumeration(shape, margins):
    rng = np.random.default_rng(1)
    for _ in range(5):
        counts = rng.multinomial(9, rng.dirichlet(np.full(np.prod(shape), 0.4))).reshape(shape)
        result = mw.bounds(table_of(counts), named(margins))
        assert np.array_equal(sides(result), enumerated(counts, margins))


# Under its two-way margins, the linear program lets the first cell hold one more than any table.
GAP = np.zeros((2, 2, 2, 2), dtype=int)
GAP[0, 0, 0, 1] = GAP[0, 0, 1, 0] = GAP[0, 1, 0, 0] = GAP[1, 0, 0, 0] = GAP[1, 1, 1, 1] = 1
PAIRS = list(combinations(range(4), 2))


def test_bounds_are_sharp_where_the_linear_program_is_not():
    matrix = incidence(GAP.shape, PAIRS)
    relaxed = -linprog(-np.eye(16)[0], A_eq=matrix, b_eq=matrix @ GAP.ravel()).fun
    result = mw.bounds(table_of(GAP), "two-way")
    assert np.array_equal(sides(result), enumerated(GAP, PAIRS))
    assert relaxed >= result.upper.counts.flat[0] + 1
    assert result.sharp


def test_unproved_bounds_hold_and_are_marked():
    result = mw.bounds(table_of(GAP), "two-way", time_limit=0)
    lower, upper = enumerated(GAP, PAIRS)
    frame = result.to_frame()
    assert not result.sharp
    assert (frame["lower"] <= lower).all() and (frame["upper"] >= upper).all()
    assert not frame["upper_sharp"][frame["upper"] > upper].any()
    assert "unproved" in str(result)


def test_structural_zeros_narrow_a_decomposable_release():
    counts, zeros = np.array([[0, 3, 1], [2, 0, 2], [1, 1, 0]]), np.eye(3, dtype=bool)
    result = mw.bounds(table_of(counts, structural_zeros=zeros), "[A][B]")
    assert np.array_equal(sides(result), enumerated(counts, [(0,), (1,)], zeros))


def test_margins_alone_give_the_same_bounds_in_any_order():
    table = load("hair_eye_sex")
    backwards = table.margin("Sex", "Eye").order(Eye=table.levels["Eye"][::-1])
    released = [
        table.margin("Hair", "Eye"),
        backwards,
        table.margin("Hair", "Sex"),
        table.margin("Sex"),
    ]
    result = mw.bounds(released)
    check("hair.bounds", lower=result.lower.counts, upper=result.upper.counts)
    assert "count" not in result.to_frame()


def test_counts_in_the_billions():
    table = load("sparse_333")
    small, large = (mw.bounds(table_of(table.counts * k), "two-way") for k in (1, 10**9 + 1))
    assert large.sharp
    assert np.array_equal(large.upper.counts, small.upper.counts * (10**9 + 1))


def test_margins_that_disagree_are_named():
    first = mw.Table([[1, 2], [3, 4]], {"A": ["a", "b"], "B": ["x", "y"]})
    second = mw.Table([[2, 3], [1, 4]], {"B": ["x", "y"], "C": ["u", "v"]})
    with pytest.raises(mw.InputError, match=r"\[A,B\] and \[B,C\] disagree: .* 4 and 5 for B=x"):
        mw.bounds([first, second])


def test_margins_that_no_table_has_are_named():
    def pair(a, b, counts):
        return mw.Table(counts, {a: [0, 1], b: [0, 1]})

    same, opposite = np.eye(2), 1 - np.eye(2)
    released = [
        pair("A", "B", same),
        pair("C", "D", same),
        pair("B", "C", same),
        pair("A", "C", opposite),
    ]
    with pytest.raises(mw.InputError, match=r"margins \[A,B\]\[B,C\]\[A,C\] agree in pairs"):
        mw.bounds(released)


def test_a_decomposable_release_of_a_hundred_variables():
    codes = np.zeros((100, 3), dtype=np.int8)
    codes[:, 1], codes[50:, 2] = 1, 1
    levels = {f"V{i}": ("0", "1") for i in range(100)}
    table = mw.Table.from_storage(Listed(codes, np.array([40.0, 30, 1]), (2,) * 100), levels)
    chain = [(f"V{i}", f"V{i + 1}") for i in range(99)]
    for result in mw.bounds(table, chain), mw.bounds([table.margin(*pair) for pair in chain]):
        assert result.disclosed()["lower"].tolist() == [1, 30, 40]
        assert result.cell(dict.fromkeys(levels, "0")) == (40, 40)
        assert "pins down 3 cells" in str(result)
        json.dumps(result.to_dict(), allow_nan=False)


def test_disclosed_cells_leave_out_empty_margins():
    result = pickle.loads(pickle.dumps(mw.bounds(load("titanic"), "[CGA][CS]")))
    assert [*result.disclosed(1).index] == [("1st", "Female", "Child", s) for s in ("No", "Yes")]


def test_fractional_counts_are_refused():
    with pytest.raises(mw.UnsupportedError, match="whole counts"):
        mw.bounds(table_of([[1.5, 2], [1, 1]]), "[A][B]")


def test_a_width_is_a_whole_number():
    result = mw.bounds(mw.datasets.tea(), "mutual")
    with pytest.raises(mw.InputError, match="width"):
        result.disclosed(-1)
