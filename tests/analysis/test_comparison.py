import json
import pickle

import numpy as np
import pytest

import multiway as mw
from tests.reference import CASES, check, load, table_of


def test_nested_models_are_tested():
    table = load("hair_eye_sex")
    row = mw.compare(mw.fit(table, "mutual"), mw.fit(table, "[HE][S]"))[1]
    check("hair.nested", delta_g2=row.test.statistic, delta_df=row.test.df)
    assert row.versus == 0
    assert row.p_value < 0.05


def test_df_is_the_difference_of_ranks_on_the_smaller_face():
    table = load("titanic")
    smaller, larger = mw.fit(table, "[CGA][CS][GAS]"), mw.fit(table, "[CGA][CAS][GAS]")
    assert smaller.df - larger.df == 4
    assert mw.compare(smaller, larger)[1].test.df == 2
    assert mw.compare(larger, smaller)[1].test.df == 2


def test_models_that_are_not_nested_get_no_test_even_if_they_fit_alike():
    table = table_of(np.full((2, 2, 2), 10))
    comparison = mw.compare(mw.fit(table, "[AB][C]"), mw.fit(table, "[AC][BC]"))
    assert (comparison[1].test, comparison[1].p_value) == (None, None)
    assert "not nested" in comparison[1].p_method


def test_different_offsets_are_not_nested():
    table = load("berkeley")
    offset = np.random.default_rng(0).normal(size=table.shape)
    with_offset = mw.fit(table, "mutual", offset=offset)
    assert mw.compare(with_offset, mw.fit(table, "two-way"))[1].test is None
    assert mw.compare(with_offset, mw.fit(table, "two-way", offset=offset))[1].test.df == 11


def test_fits_of_different_tables_are_refused():
    table = load("berkeley")
    with pytest.raises(mw.InputError, match="name every variable"):
        mw.compare(mw.fit(table, "Dept + Admit"), mw.fit(table, "mutual"))
    with pytest.raises(mw.InputError, match="counts differ"):
        mw.compare(mw.fit(table.proportions(), "mutual"), mw.fit(table, "mutual"))


def test_a_comparison_prints_pickles_and_names_its_best():
    table = load("berkeley")
    fits = {name: mw.fit(table, name) for name in ("mutual", "[DG][DA]", "saturated")}
    comparison = mw.compare(fits)
    assert comparison.best is fits["[DG][DA]"]
    assert "Lowest BIC: 2, [DG][DA]" in str(comparison)
    assert json.dumps(pickle.loads(pickle.dumps(comparison)).to_dict(), allow_nan=False)
    assert comparison.to_frame()["delta_df"].tolist()[1:] == [10, 6]


def test_partition_by_stratum():
    male, female, total = mw.partition(load("hair_eye_sex"), by="Sex")
    for case, test in ("hair.male", male), ("hair.female", female), ("hair.given_sex", total):
        check(case, g2=test.statistic, df=test.df, p_value=test.asymptotic_p)


def test_sequential_partition_adds_up():
    first, second, total = mw.partition(load("hair_eye_sex"))
    check("hair.margin", g2=first.statistic, df=first.df)
    check("hair.joint", g2=second.statistic, df=second.df)
    assert first.statistic + second.statistic == pytest.approx(total.statistic)


def test_sequential_partition_adds_up_with_structural_zeros():
    table = load("hair_eye_sex")
    zeros = np.zeros(table.shape, dtype=bool)
    zeros[0, 1, 0] = zeros[2, 3, 1] = True
    *parts, total = mw.partition(
        mw.Table(table.counts * ~zeros, table.levels, structural_zeros=zeros)
    )
    assert sum(part.statistic for part in parts) == pytest.approx(total.statistic)
    assert [part.df for part in parts] == [9, total.df - 9]


def test_tests_by_order_and_by_term():
    table = load("berkeley")
    g2 = {
        name: CASES[f"berkeley.{name}"]["values"]["g2"] for name in ("conditional", "no_three_way")
    }
    by_order, by_term = mw.k_way_tests(table), mw.partial_associations(table)
    assert by_order["3-way terms"].statistic == pytest.approx(g2["no_three_way"])
    assert by_order["2-way terms"].df + 5 == by_order["2-way and higher terms"].df == 16
    partial = by_term["Gender:Admit"]
    assert (partial.statistic, partial.df) == (
        pytest.approx(g2["conditional"] - g2["no_three_way"]),
        1,
    )
    assert len(by_term) == 4
