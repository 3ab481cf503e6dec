import itertools
from functools import partial

import numpy as np
import pytest
from scipy import stats

from multiway import InputError, LimitError, Table, kappa
from multiway.inference.classical.fisher import fisher_exact
from multiway.inference.classical.homogeneity import breslow_day, woolf
from multiway.inference.classical.paired import bhapkar, cochran_q, mcnemar, stuart_maxwell
from multiway.inference.classical.stratified import cmh, cochran_armitage, linear_by_linear
from multiway.solvers.exact.coins import heads
from tests.reference import check, load, table_of

STRATA = [
    [[8, 3, 1], [4, 6, 2], [2, 3, 7], [1, 5, 4]],
    [[5, 2, 2], [3, 7, 1], [1, 4, 6], [2, 2, 5]],
]


def test_reference_stratified():
    berkeley = load("berkeley"), "Gender", "Admit"
    check(
        "berkeley.mantel_haenszel",
        cmh=cmh(*berkeley).statistic,
        cmh_corrected=cmh(*berkeley, correction=True).statistic,
        breslow_day=breslow_day(*berkeley, tarone=False).statistic,
        breslow_day_tarone=breslow_day(*berkeley).statistic,
        woolf=woolf(*berkeley).statistic,
    )
    assert breslow_day(*berkeley).statistic == pytest.approx(18.825501252, abs=1e-8)
    names = {"row_mean_scores": "row-means", "column_mean_scores": "column-means"}
    for name, df in zip(["correlation", *names, "general"], [1, 3, 3, 9], strict=True):
        test = cmh(load("job_satisfaction"), given="Gender", statistic=names.get(name, name))
        check("job.cmh", **{name: test.statistic})
        assert test.df == df
    trend = cochran_armitage(load("coal_miners"), "Age", "Wheeze")
    check("miners.cochran_armitage", statistic=trend.statistic, df=trend.df)


def test_reference_paired():
    vision, wheeze = load("vision_women"), load("wheeze")
    check(
        "vision.marginal_tests",
        stuart_maxwell=stuart_maxwell(vision).statistic,
        bhapkar=bhapkar(vision).statistic,
        bowker=mcnemar(vision).statistic,
    )
    q = cochran_q(wheeze, ["Age7", "Age8", "Age9", "Age10"])
    check("wheeze.cochran_q", statistic=q.statistic, df=q.df)
    check(
        "wheeze.mcnemar",
        statistic=mcnemar(wheeze, "Age9", "Age10").statistic,
        statistic_corrected=mcnemar(wheeze, "Age9", "Age10", correction=True).statistic,
        exact_p_value=mcnemar(wheeze, "Age9", "Age10", method="exact").p_value,
    )


def test_a_zero_cell_stays_zero_and_the_form_of_a_trend_test_is_named():
    table, scores = table_of([[0, 2, 3, 7], [30, 28, 27, 23]]), {"B": [0, 1, 2, 3]}
    m2, trend = linear_by_linear(table, scores=scores), cochran_armitage(table, scores=scores)
    assert (m2.statistic, m2.asymptotic_p) == pytest.approx((8.888272, 0.002870), abs=5e-7)
    assert (trend.statistic, trend.asymptotic_p) == pytest.approx((8.962963, 0.002755), abs=5e-7)
    assert m2.name.endswith("(n − 1) r²")
    assert trend.name.endswith(", n r²")


def test_a_paired_test_reads_the_whole_of_a_larger_table():
    test = mcnemar(table_of([[20, 6, 14], [5, 18, 11], [2, 3, 25]]))
    want = pytest.approx((13.662338, 3, 0.003403), abs=5e-7)
    assert (test.statistic, test.df, test.asymptotic_p) == want
    assert "Bowker's test of symmetry" in test.name


@pytest.mark.parametrize(
    ("statistic", "value", "df"),
    [
        ("correlation", 14.759791, 1),
        ("row-means", 18.077224, 3),
        ("column-means", 14.855835, 2),
        ("general", 23.639867, 6),
    ],
)
def test_stratified_statistics_keep_their_labels_and_df(statistic, value, df):
    tiny = np.zeros((3, 4, 3))
    tiny[0, 1, 1], tiny[1, 2] = 1, [3, 1, 2]
    for strata in STRATA, np.concatenate([STRATA, tiny]):
        test = cmh(table_of(strata), "B", "C", given="A", statistic=statistic)
        assert (test.statistic, test.df) == pytest.approx((value, df), abs=5e-7)


def test_equal_margins_with_a_level_that_always_agrees():
    test = stuart_maxwell(table_of([[20, 9, 1, 0], [2, 15, 12, 0], [8, 1, 12, 0], [0, 0, 0, 8]]))
    want = pytest.approx((320 / 359, 2, 0.640387), abs=5e-7)
    assert (test.statistic, test.df, test.asymptotic_p) == want


def test_general_association_is_pearsons_statistic_in_one_stratum():
    for counts in [[12, 7], [5, 16]], [[4e9, 3, 1], [7e9, 0, 5], [2, 1, 0]]:
        n, x2 = np.sum(counts), stats.chi2_contingency(counts, correction=False)
        test = cmh(table_of(np.insert(counts, 1, 0, axis=0)))
        assert (test.statistic, test.df) == pytest.approx((x2.statistic * (n - 1) / n, x2.dof))


def test_sparse_tables_get_exact_or_simulated_p_values():
    strata = table_of([[[3, 0], [1, 2]], [[2, 1], [0, 4]], [[1, 1], [1, 2]]])
    assert cmh(strata, given="A").p_value == fisher_exact(strata, given="A").p_value
    assert mcnemar(table_of([[9, 6], [1, 9]])).p_value == pytest.approx(
        stats.binomtest(1, 7).pvalue
    )
    for test in breslow_day(strata, given="A"), cmh(table_of(STRATA), given="A"):
        assert test.p_method.startswith("simulated")
    assert cmh(load("berkeley"), given="Dept").p_method == "chi-squared"
    assert mcnemar(table_of([[9, 2.5], [1, 9]])).p_value is None


def check_simulation(test, table, tables, weights):
    result = test(table, method="simulate", samples=20_000)
    statistics = np.array([test(t, method="chi-squared").statistic for t in tables])
    exact = np.average(statistics >= result.statistic - 1e-9, weights=weights)
    assert result.p_value == pytest.approx(exact, abs=4 * result.p_error)


@pytest.mark.parametrize("test", [mcnemar, stuart_maxwell, bhapkar])
def test_swapping_follows_the_enumeration(test):
    splits = [*itertools.product(range(5), range(4), range(3))]
    tables = [table_of([[4, i, j], [4 - i, 2, k], [3 - j, 2 - k, 5]]) for i, j, k in splits]
    weights = stats.binom.pmf(splits, [4, 3, 2], 0.5).prod(axis=1)
    check_simulation(test, tables[splits.index((3, 3, 1))], tables, weights)


def test_shuffling_follows_the_enumeration():
    def tabulated(subjects):
        counts = np.zeros((2, 2, 2))
        np.add.at(counts, tuple(np.transpose(subjects)), 1)
        return Table(counts, {name: [0, 1] for name in "ABC"})

    subjects = [(1, 0, 0), (1, 1, 0), (1, 0, 0), (1, 0, 1), (1, 1, 0), (1, 1, 1)]
    shuffles = itertools.product(*(set(itertools.permutations(s)) for s in subjects))
    check_simulation(cochran_q, tabulated(subjects), [*map(tabulated, shuffles)], None)


def test_permuted_trend_follows_the_enumeration():
    splits = [s for s in itertools.product(range(5), repeat=3) if sum(s) == 5]
    tables = [table_of([s, 4 - np.array(s)]) for s in splits]
    weights = stats.multivariate_hypergeom.pmf(splits, [4, 4, 4], 5)
    check_simulation(cochran_armitage, tables[splits.index((0, 2, 3))], tables, weights)


def test_nothing_to_test():
    for test in mcnemar, stuart_maxwell, bhapkar, cochran_q:
        assert test(table_of([[4, 0], [0, 5]])).p_value is None
    for test in cmh, breslow_day, woolf:
        assert test(table_of([[[1, 2], [0, 0]], [[0, 3], [0, 1]]]), given="A").df == 0


def test_bad_scores_are_refused():
    table = table_of([[1, 2, 3], [3, 2, 1]])
    for scores in {"B": [1, 2]}, {"B": [1, 1, 1]}, {"C": [1]}, {"B": "abc"}, [1, 2, 3]:
        with pytest.raises(InputError, match="score"):
            linear_by_linear(table, scores=scores)


def test_equal_odds_ratios_with_huge_and_tiny_strata():
    strata = [[[9e5, 1e5], [1e5, 9e5]], [[2e5, 8e5], [7e5, 3e5]], [[1, 0], [1, 2]]]
    test = breslow_day(table_of(strata), given="A")
    assert test.p_method.startswith("simulated")
    assert test.p_value < 0.01


def test_heads_are_binomial_on_both_sides_of_a_word_of_bits():
    tosses = np.array([0, 1, 7, 64, 65, 300.0])
    drawn = heads(tosses, 20_000, np.random.default_rng(0))
    assert drawn.mean(axis=0) == pytest.approx(tosses / 2, abs=0.2)
    assert drawn.var(axis=0) == pytest.approx(tosses / 4, rel=0.05)


def test_many_strata_of_fair_size_shift_the_mean_too_far_for_chi_squared():
    strata = np.random.default_rng(0).poisson(40, (2_000, 2, 2))
    few, many = (breslow_day(table_of(strata[:k]), given="A", samples=19) for k in (10, 2_000))
    assert few.p_method == "chi-squared"
    assert many.p_method.startswith("simulated")


def test_swapping_is_distrusted_only_where_moves_may_run_in_a_circle():
    circle = table_of([[3, 9, 0], [0, 3, 2], [4, 0, 3]])
    assert bhapkar(circle).p_method.startswith("simulated with equal margins")
    assert bhapkar(circle).p_value > bhapkar(circle, method="simulate").p_value
    assert "swapping" in bhapkar(table_of([[3, 3, 3], [1, 3, 2], [0, 1, 3]])).p_method


def test_trend_scores_may_have_any_origin_and_scale():
    table = table_of([[14, 5, 2], [6, 12, 7], [1, 6, 13]])
    for scores in [1e200, 2e200, 3e200], [1e12, 1e12 + 1, 1e12 + 2]:
        assert linear_by_linear(table, scores={"A": scores}).statistic == pytest.approx(21.278709)


def test_a_square_past_the_limit_is_refused_before_it_is_built():
    table = Table(np.ones((4_097, 2)), {"A": range(4_097), "B": range(2)})
    for method in mcnemar, bhapkar, partial(kappa, weights="linear"):
        with pytest.raises(LimitError, match="merge levels"):
            method(table)
