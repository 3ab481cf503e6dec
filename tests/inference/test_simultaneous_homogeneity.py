"""Simultaneous marginal homogeneity of binary items."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import multiway as mw
from multiway import constraints as c
from tests.reference import check, load, table_path

PAIRS = [("Age7", "Age9"), ("Age8", "Age10")]


def records(answers, **more):
    """A table of the columns x0, x1, ... of `answers`."""
    columns = {f"x{i}": column for i, column in enumerate(np.asarray(answers, dtype=int).T)}
    frame = pd.DataFrame(columns | more)
    return mw.tabulate(frame, levels={name: ["0", "1"] for name in columns})


def paired(items):
    return [(f"x{i}", f"x{i + items}") for i in range(items)]


def value(table, pairs, statistic, **options):
    options = {"method": "chi-squared"} | options
    return mw.simultaneous_homogeneity(table, pairs, statistic=statistic, **options).statistic


def test_wheeze():
    table = load("wheeze")
    test = mw.simultaneous_homogeneity(table, PAIRS)
    wald, pooled = (value(table, PAIRS, name) for name in ("wald", "pooled"))
    check(
        "wheeze.simultaneous_homogeneity",
        g2=test.statistic,
        df=test.df,
        wald=wald,
        score_type=pooled,
    )
    assert test.p_method == "chi-squared"


@pytest.mark.parametrize("seed", range(6))
def test_the_dual_is_the_full_likelihood_on_sparse_tables(seed):
    rng = np.random.default_rng(seed)
    table = records(rng.random((12 + 4 * seed, 6)) < [0.2, 0.3, 0.5, 0.7, 0.6, 0.5])
    fit = mw.fit_marginal(table, [c.homogeneity(*pair) for pair in paired(3)])
    assert value(table, paired(3), "lr") == pytest.approx(fit.g2, abs=1e-6)
    assert value(table, paired(3), "score") == pytest.approx(fit.x2, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_two_samples_against_the_full_likelihood(seed):
    rng = np.random.default_rng(seed)
    group = np.arange(15 + 10 * seed) % 3 == 0
    table = records(rng.random((len(group), 4)) < 0.35 + 0.3 * group[:, None], G=group)
    items = ["x0", "x1", "x2", "x3"]
    fit = mw.fit_marginal(table, [c.independence("G", item) for item in items], fixed="G", starts=1)
    assert value(table, items, "lr", group="G") == pytest.approx(fit.g2, abs=1e-6)
    assert value(table, items, "score", group="G") == pytest.approx(fit.x2, abs=1e-5)


def test_two_sample_quadratic_forms():
    rng = np.random.default_rng(1)
    answers, group = (rng.random((90, 3)) < 0.4) * 1.0, np.arange(90) < 30
    table, items = records(answers, G=group), ["x0", "x1", "x2"]
    difference = answers[group].mean(axis=0) - answers[~group].mean(axis=0)
    apart = sum(np.cov(answers[g].T, bias=True) / g.sum() for g in (group, ~group))
    pooled = np.cov(answers.T, bias=True) * (1 / 30 + 1 / 60)
    for name, covariance in (("wald", apart), ("pooled", pooled)):
        wanted = difference @ np.linalg.solve(covariance, difference)
        assert value(table, items, name, group="G") == pytest.approx(wanted)


def test_permutations_swap_whole_vectors():
    answers = (np.random.default_rng(3).random((11, 4)) < [0.2, 0.3, 0.8, 0.6]) * 1.0
    changes = answers[:, 2:] - answers[:, :2]
    sums = np.array(list(itertools.product([1, -1], repeat=11))) @ changes
    pooled = np.einsum("ij,jk,ik->i", sums, np.linalg.inv(changes.T @ changes), sums)
    wanted, table = np.mean(pooled >= pooled[0] - 1e-9), records(answers)
    for statistic in ("pooled", "wald"):
        exact = mw.simultaneous_homogeneity(table, paired(2), statistic=statistic)
        assert (exact.p_method, exact.p_value) == ("exact", pytest.approx(wanted))
    likelihood = mw.simultaneous_homogeneity(table, paired(2), method="permutation")
    drawn = mw.simultaneous_homogeneity(table, paired(2), method="simulate", samples=2000)
    assert drawn.p_value == pytest.approx(likelihood.p_value, abs=4 * drawn.p_error)
    z = np.abs(sums) / np.sqrt((changes**2).sum(axis=0))
    top = exact.items[int(z[0].argmax())]
    assert top.p_value == pytest.approx(np.mean(z.max(axis=1) >= z[0].max() - 1e-9), abs=0.015)


def test_one_item_in_two_samples_permutes_as_the_hypergeometric():
    table = mw.Table([[3, 1], [1, 3]], {"G": ["a", "b"], "Y": ["no", "yes"]})
    test = mw.simultaneous_homogeneity(table, ["Y"], group="G", statistic="pooled")
    assert (test.statistic, test.p_value) == pytest.approx((2, 34 / 70))


def test_repeated_and_unchanging_items_add_no_df():
    rng = np.random.default_rng(0)
    before, after = rng.random((2, 400, 1)) < [[[0.4]], [[0.5]]]
    table = records(np.hstack([before, before, before, after, after, before]))
    for statistic in ("lr", "score", "wald", "pooled"):
        test = mw.simultaneous_homogeneity(table, paired(3), statistic=statistic)
        assert (test.df, test.statistic) == (
            1,
            pytest.approx(value(table, [("x0", "x3")], statistic)),
        )
    assert mw.simultaneous_homogeneity(table, [("x2", "x5")]).p_value is None


def test_all_change_one_way():
    table = records([[0, 1]] * 10)
    assert value(table, paired(1), "lr") == pytest.approx(20 * np.log(2))
    test = mw.simultaneous_homogeneity(table, paired(1), statistic="wald")
    assert (test.statistic, test.p_value) == (np.inf, pytest.approx(2 / 1024))


def test_many_items_need_no_table():
    rng = np.random.default_rng(0)
    table = records(rng.random((3000, 80)) < 0.4 + 0.1 * (np.arange(80) == 47))
    test = pickle.loads(
        pickle.dumps(mw.simultaneous_homogeneity(table, paired(40), method="chi-squared"))
    )
    assert test.df == 40
    assert [item.name for item in test.items if item.p_value < 0.05] == ["x7 → x47"]
    json.dumps(test.to_dict(), allow_nan=False)


def test_weights_are_not_counts():
    answers = np.random.default_rng(2).random((200, 4)) < [0.4, 0.4, 0.5, 0.5]
    frame = pd.DataFrame(answers * 1, columns=["x0", "x1", "x2", "x3"]).assign(w=250.5)
    test = mw.simultaneous_homogeneity(mw.tabulate(frame, weight="w"), paired(2))
    assert test.statistic == pytest.approx(value(records(answers), paired(2), "wald") * 199 / 200)
    assert test.items[0].p_method == "Holm"


@pytest.mark.parametrize(
    ("table", "pairs", "message"),
    [
        ("vision_women", [("Right", "Left")], "must be binary"),
        ("wheeze", ["Age7", "Age9"], "as a pair of variables"),
        ("wheeze", [("Age7", "Age11")], "unknown variable 'Age11'"),
    ],
)
def test_refusals(table, pairs, message):
    with pytest.raises(mw.InputError, match=message):
        mw.simultaneous_homogeneity(load(table), pairs)


def test_command(run):
    result = run("simultaneous", table_path("wheeze"), "Age7,Age9", "Age8,Age10", "--json").json
    check("wheeze.simultaneous_homogeneity", g2=result["statistic"])
    out = run("simultaneous", table_path("wheeze"), "Age7,Age8", "--group", "Smoke").out
    assert "2 items across Smoke" in out
