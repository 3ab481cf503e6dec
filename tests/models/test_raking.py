import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import multiway as mw
from multiway.inference.sampling import covariance
from tests.oracles import random_problem, seeds
from tests.reference import DATA, check, load, table_of

MENTAL = {"Mental": [400, 600, 300, 360], "SES": [300, 300, 300, 300, 230, 230]}


def test_reference():
    raked = pickle.loads(pickle.dumps(mw.rake(load("mental"), MENTAL)))
    check("mental.raking", fitted=raked.counts)
    assert raked.counts == pytest.approx(load("mental").counts * raked.factors.counts)


def test_totals_must_agree():
    seed = table_of([[1, 2], [3, 4]])
    with pytest.raises(mw.InputError, match=r"\[A\] and \[B\] disagree: they give 10 and 12"):
        mw.rake(seed, {"A": [5, 5], "B": [6, 6]})
    raked = mw.rake(seed, {"A": [5, 5], "B": [5, 5]})
    assert raked.counts.ravel() == pytest.approx([2.247449, 2.752551, 2.752551, 2.247449], abs=1e-6)


def test_targets_in_every_spelling():
    table = load("hair_eye_sex")
    goal = table.with_counts(table.counts[::-1] + 1)
    pair, sex = goal.margin("Eye", "Hair"), goal.margin("Sex")
    labelled = dict(zip(sex.levels["Sex"][::-1], sex.counts[::-1], strict=True))
    for targets in (
        [pair.order(Eye=sorted(pair.levels["Eye"])), sex],
        {("Eye", "Hair"): pair.counts, "Sex": labelled},
        {("Hair", "Eye"): pair, "Sex": pd.Series(labelled)},
    ):
        raked = mw.rake(table, targets)
        assert raked.margin("Eye", "Hair").counts == pytest.approx(pair.counts)
        assert raked.margin("Sex").counts == pytest.approx(sex.counts)


@given(seed=seeds)
def test_any_margins_that_some_table_has_are_met(seed):
    counts, generators = random_problem(seed, most_axes=4)
    table = table_of(counts)
    changes = np.random.default_rng(seed).choice([0, 0.3, 1, 4], counts.shape)
    changes.flat[counts.argmax()] = 1
    goal = table.with_counts(counts * changes)
    targets = [goal.margin([table.variables[axis] for axis in axes]) for axes in generators]
    raked = mw.rake(table, targets)
    for target in targets:
        assert raked.margin(target.variables).counts == pytest.approx(target.counts, rel=1e-7)
    assert not raked.counts[counts == 0].any()


def test_targets_that_empty_a_cell():
    raked = mw.rake(table_of([[3, 2], [0, 4]]), {"A": [1, 1], "B": [1, 1]})
    assert raked.counts == pytest.approx(np.eye(2))
    assert "no weight for 2 records" in str(raked)


@pytest.mark.parametrize(
    ("counts", "targets", "message"),
    [
        ([[1, 1], [0, 0]], {"A": [1, 1]}, "A=a2 is out of reach"),
        ([[1, 1], [0, 1]], {"A": [1, 1], "B": [2, 0]}, "A=a2 .* whose target is zero"),
        ([[1, 1], [0, 1]], {"A": [1, 3], "B": [2, 2]}, "A=a2; B=b1 cannot be met .* 75%"),
        (
            [[1, 1], [1, 1]],
            {("A", "B"): [1, 2, 3, 4], "B": [5, 5]},
            "disagree: they give 4 and 5 for B=b1",
        ),
        ([[1, 1], [1, 1]], {"A": [1, -1]}, "negative"),
        ([[1, 1], [1, 1]], {"A": [1, 2, 3]}, "must have 2 values"),
        ([[1, 1], [1, 1]], {"A": {"a1": 1, "a3": 2}}, "a3"),
        ([[1, 1], [1, 1]], {"C": [1, 2]}, "unknown variable"),
        ([[1, 1], [1, 1]], {}, "at least one target"),
        ([[1, 1], [1, 1]], [[1, 2], [2, 1]], "a mapping from variables"),
    ],
)
def test_bad_targets(counts, targets, message):
    with pytest.raises(mw.InputError, match=message):
        mw.rake(table_of(counts), targets)


def test_margins_that_agree_in_pairs_can_still_clash():
    same, opposite = np.eye(2) * 8 + 1, 9 - np.eye(2) * 8
    targets = {("A", "B"): same, ("B", "C"): same, ("A", "C"): opposite}
    with pytest.raises(mw.InputError, match="cannot be met together"):
        mw.rake(table_of(np.ones((2, 2, 2))), targets)


def cluster_sample():
    frame = pd.read_csv(DATA / "cluster_sample.csv")
    return frame, mw.tabulate(frame, [*"ABC"], weight="weight", strata="stratum", cluster="cluster")


@pytest.mark.parametrize("table", [load("berkeley"), cluster_sample()[1]])
def test_errors_are_those_of_the_delta_method(table):
    targets = {
        name: np.full(size, 1 / size)
        for name, size in zip(table.variables[:2], table.shape, strict=False)
    }
    raked, counts = mw.rake(table, targets), table.sample_counts
    gradient = [
        (
            mw.rake(table.with_counts(counts + 1e-3 * unit.reshape(table.shape)), targets).counts
            - raked.counts
        ).ravel()
        / 1e-3
        for unit in np.eye(table.size)
    ]
    variances = covariance(table, np.array(gradient)).diagonal()
    assert raked.se.counts.ravel() == pytest.approx(np.sqrt(variances), rel=2e-3)


def test_record_weights_meet_the_targets():
    frame, table = cluster_sample()
    targets = {
        name: np.full(size, 900 / size) for name, size in zip("AB", table.shape, strict=False)
    }
    raked = mw.rake(table, targets)
    frame["raked"] = raked.weights(frame, weight="weight")
    assert mw.tabulate(frame, [*"ABC"], weight="raked").counts == pytest.approx(raked.counts)
    with pytest.raises(mw.InputError, match="sampling weights"):
        raked.weights(frame)


def test_only_gaps_in_the_targets_variables_cost_a_weight():
    frame = pd.DataFrame({"A": ["x", "x", "y", None, "y"], "B": ["u", None, "v", "u", "u"]})
    weights = mw.rake(mw.tabulate(frame), {"A": {"x": 10, "y": 30}}).weights(frame)
    assert weights == pytest.approx([5, 5, 15, np.nan, 15], nan_ok=True)


def test_the_targets_are_not_taken_for_a_sample_size():
    small, large = (
        mw.rake(load("mental"), {name: np.multiply(totals, k) for name, totals in MENTAL.items()})
        for k in (1, 10_000)
    )
    assert (large.n, large.total) == (1660, pytest.approx(16_600_000))
    assert mw.fit(large, "mutual").p_value == pytest.approx(mw.fit(small, "mutual").p_value)


def test_a_table_too_wide_for_an_array():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 70))).add_prefix("q")
    raked = mw.rake(mw.tabulate(frame), {"q0": [30, 70], "q9": [60, 40]})
    assert raked.margin("q9").counts == pytest.approx([60, 40])


def test_targets_on_too_many_combinations_are_refused():
    codes = np.arange(300)
    table = mw.tabulate(pd.DataFrame(dict.fromkeys("ABC", codes)), ["A", "B", "C"])
    with pytest.raises(mw.LimitError, match="27,000,000 combinations"):
        mw.rake(table, dict.fromkeys("ABC", np.ones(300)))
