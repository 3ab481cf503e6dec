from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import multiway as mw
from tests.reference import DATA, check, load, table_of


def test_a_zero_cell_is_left_as_it_is():
    result = mw.independence(table_of([[0, 2, 3, 7], [30, 28, 27, 23]]), "A", "B")
    assert (result.statistic, result.df) == (pytest.approx(9.629630), 3)
    assert result.asymptotic_p == pytest.approx(0.021992, abs=1e-6)
    rows = np.array([row for row in product(range(13), repeat=4) if sum(row) == 12])
    reached = ((rows - 3) ** 2).sum(axis=1) >= 26
    exact = stats.multivariate_hypergeom.pmf(rows[reached], [30] * 4, 12).sum()
    assert result.p_value == pytest.approx(exact)


def test_empty_levels_add_no_df_and_are_named():
    result = mw.independence(table_of([[12, 0, 7], [0, 0, 0], [5, 0, 16]]), "A", "B")
    assert (result.statistic, result.df) == (pytest.approx(6.319892), 1)
    assert result.asymptotic_p == pytest.approx(0.011939, abs=1e-6)
    assert "A=a2, B=b2" in result.notes[-1]


@pytest.mark.parametrize(
    ("name", "power"), [("-2", "neyman"), ("-1", -1), ("-1/2", -0.5), ("2/3", 2 / 3), ("2", 2)]
)
def test_conditional_independence_by_any_power(name, power):
    result = mw.independence(load("berkeley"), "Admit", "Gender", given="Dept", statistic=power)
    check("berkeley.power_divergence", **{f"lambda_{name}": result.statistic})
    assert result.df == 6


def test_a_dense_table_gets_the_textbook_answer():
    table = load("mental")
    result, wanted = mw.independence(table), stats.chi2_contingency(table.counts)
    assert result.p_method == "chi-squared"
    assert result.p_value == result.asymptotic_p == pytest.approx(wanted.pvalue)


def test_simulation_agrees_with_enumeration():
    table = load("small_332")
    exact = mw.independence(table, "A", "B", given="C", method="exact")
    result = mw.independence(table, "A", "B", given="C", method="simulate", samples=200_000)
    assert abs(result.p_value - exact.p_value) < 4 * result.p_error < 0.005


def test_a_rare_level_among_billions_is_simulated():
    counts = [[3e9, 2e9, 0], [3e9, 2e9, 6]]
    result = mw.independence(table_of(counts))
    # The rare column gives 6, 8/3, 2/3 or 0 as a binomial does, and the rest a chi-squared.
    rare = (np.arange(7) - 3) ** 2 / 1.5
    wanted = stats.binom.pmf(range(7), 6, 0.5) @ stats.chi2.sf(result.statistic - rare, 1)
    assert abs(result.p_value - wanted) < 4 * result.p_error


def test_small_fractional_counts_have_no_p_value():
    table = table_of([[0.5, 2.25], [3.5, 1]])
    result = mw.independence(table)
    assert result.p_value is None
    assert "fractional" in result.p_method
    with pytest.raises(mw.UnsupportedError, match="whole counts"):
        mw.independence(table, method="exact")


def test_one_row_leaves_nothing_to_test():
    result = mw.independence(table_of([[1, 2, 3]]))
    assert (result.statistic, result.df, result.p_value) == (0, 0, None)


def test_structural_zeros_give_quasi_independence():
    table = load("vision_women").exclude(np.eye(4, dtype=bool))
    result, fit = mw.independence(table, statistic="lr"), mw.fit(table, "mutual")
    assert (result.statistic, result.df) == (pytest.approx(fit.g2), 5)


def test_many_given_variables_use_only_the_strata_that_occur():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(300, 3)), columns=["x", "y", "z"])
    wide = frame.assign(**{f"copy{number}": frame.z for number in range(40)})
    result = mw.independence(mw.tabulate(wide), "x", "y", given=list(wide)[2:])
    wanted = mw.independence(mw.tabulate(frame), "x", "y", given="z")
    assert (result.statistic, result.df) == (pytest.approx(wanted.statistic), 2)


def test_a_weighted_sample_gets_the_design_based_test_of_the_fit():
    table = mw.read(
        DATA / "cluster_sample.csv", weight="weight", strata="stratum", cluster="cluster"
    )
    x, y = table.variables[:2]
    result, wanted = mw.independence(table, x, y), mw.fit(table, [[x], [y]]).test("pearson")
    assert "Rao-Scott" in result.p_method
    assert result.p_value == pytest.approx(wanted.p_value)
    assert "Rao-Scott" in mw.goodness_of_fit(table.margin(x)).p_method


PEAS = table_of([315, 108, 101, 32])


@pytest.mark.parametrize(
    "probabilities",
    [
        [9, 3, 3, 1],
        np.array([9, 3, 3, 1]) / 16,
        {"a4": 1, "a1": 9, "a2": 3, "a3": 3},
        pd.Series({"a4": 6.25, "a1": 56.25, "a2": 18.75, "a3": 18.75}),
        table_of([9, 3, 3, 1]).order(A=["a4", "a3", "a2", "a1"]),
    ],
)
def test_given_probabilities_in_any_form(probabilities):
    result = mw.goodness_of_fit(PEAS, probabilities)
    wanted = stats.chisquare(PEAS.counts, np.array([9, 3, 3, 1]) * 556 / 16)
    assert (result.statistic, result.p_value) == pytest.approx(tuple(wanted))
    assert result.df == 3


def test_few_records_get_the_exact_multinomial_test():
    shares, table = np.array([0.1, 0.2, 0.3, 0.4]), table_of([3, 1, 0, 2])
    tables = np.array([row for row in product(range(7), repeat=4) if sum(row) == 6])
    reached = ((tables - 6 * shares) ** 2 / (6 * shares)).sum(axis=1) >= 11.5 - 1e-9
    wanted = stats.multinomial.pmf(tables[reached], 6, shares).sum()
    assert mw.goodness_of_fit(table, shares).p_value == pytest.approx(wanted)
    simulated = mw.goodness_of_fit(table, shares, method="simulate", samples=50_000)
    assert abs(simulated.p_value - wanted) < 4 * simulated.p_error


def test_an_empty_level_counts_against_equal_probabilities():
    assert mw.goodness_of_fit(table_of([10, 10, 0])).statistic == pytest.approx(10)


def test_a_record_that_was_said_to_be_impossible_refutes_the_probabilities():
    assert mw.goodness_of_fit(table_of([5, 4, 1]), [0.5, 0.5, 0]).p_value == 0
    assert mw.goodness_of_fit(table_of([5, 4, 0]), [0.5, 0.5, 0]).df == 1


@pytest.mark.parametrize(
    ("probabilities", "message"),
    [
        ([0.2, 0.2, 0.2, 0.2], "sum to 0.8"),
        ([0.5, 0.5], "give 4 probabilities"),
        ([2, -1, 1, 1], "not negative"),
        ({"a1": 0.5, "a2": 0.5}, "no probability is given for A=a3"),
        ({"a9": 1}, "unknown level"),
        ("even", "must be numbers"),
    ],
)
def test_bad_probabilities_are_refused(probabilities, message):
    with pytest.raises(mw.InputError, match=message):
        mw.goodness_of_fit(PEAS, probabilities)


@pytest.mark.parametrize("statistic", ["pearson", "lr", "cressie-read"])
def test_a_small_two_way_table_is_listed_exactly(statistic):
    counts = np.array([[4, 0, 1, 2], [0, 0, 0, 0], [1, 3, 0, 2], [0, 2, 4, 1]])
    listed = mw.independence(table_of(counts), statistic=statistic)
    # A lone stratum goes through every table one by one.
    walked = mw.independence(table_of(counts[None]), given="A", statistic=statistic, method="exact")
    assert listed.p_method == "exact given the margins"
    assert listed.p_value == pytest.approx(walked.p_value, rel=1e-9)
