import itertools
import math
import os
import subprocess
import sys
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from multiway import InputError, LimitError, UnsupportedError
from multiway.inference.classical.fisher import fisher_exact
from multiway.inference.classical.homogeneity import zelen
from multiway.inference.classical.unconditional import barnard, boschloo
from multiway.inference.measures.two_by_two import odds_ratio
from multiway.solvers.exact import halves
from multiway.solvers.exact.budget import BUDGETS, Budget
from multiway.solvers.exact.fourfold import SIGNS, fourfold_cells
from multiway.solvers.exact.given_sum import GivenSum
from tests.reference import CASES, case_table, check, load, table_of

FUNGICIDE = load("fungicide")
FIRST_STRATUM = FUNGICIDE.select(Strain="1", Sex="M")


def all_tables(rows, columns):
    if len(rows) == 1:
        yield [tuple(columns)]
        return
    for start in itertools.product(*(range(min(c, rows[0]) + 1) for c in columns[:-1])):
        if 0 <= rows[0] - sum(start) <= columns[-1]:
            row = (*start, rows[0] - sum(start))
            for rest in all_tables(rows[1:], [c - x for c, x in zip(columns, row, strict=True)]):
                yield [row, *rest]


def weight(table):
    return Fraction(1, math.prod(math.factorial(x) for x in np.ravel(table).tolist()))


def same_margins(counts):
    return all_tables(np.sum(counts, 1).tolist(), np.sum(counts, 0).tolist())


def tails(weights, observed):
    """The exact p-value and mid-p-value, in rational arithmetic."""
    below, tied = sum(w for w in weights if w < observed), observed * weights.count(observed)
    return float((below + tied) / sum(weights)), float((below + tied / 2) / sum(weights))


@pytest.mark.parametrize(
    ("case", "table", "given"),
    [
        ("tea.fisher", load("tea"), ()),
        ("fungicide.fisher", FIRST_STRATUM, ()),
        ("fungicide.exact_2x2xk", FUNGICIDE, ("Strain", "Sex")),
    ],
)
def test_reference_fourfold(case, table, given):
    for name, alternative in ("value", "two-sided"), ("less", "less"), ("greater", "greater"):
        p = fisher_exact(table, given=given, alternative=alternative).p_value
        check(case, **{f"p_{name}": p})
    result = odds_ratio(table, given=given, method="exact")
    check(case, odds_ratio=result.estimate, lower=result.interval[0], upper=result.interval[1])


@pytest.mark.parametrize("case", ["job.fisher", "small_332.fisher"])
def test_reference_r_by_c(case):
    check(case, p_value=fisher_exact(case_table(CASES[case])).p_value)


@pytest.mark.parametrize(
    ("case", "table", "side"),
    [
        ("tea.unconditional", load("tea"), "greater"),
        ("fungicide.unconditional", FIRST_STRATUM, "less"),
    ],
)
def test_reference_unconditional(case, table, side):
    for test in barnard, boschloo:
        one, two = test(table, alternative=side).p_value, test(table).p_value
        check(case, **{f"{test.__name__}_one_sided": one, f"{test.__name__}_two_sided": two})


def test_unconditional_tests_agree_with_scipy():
    counts = np.array([[7, 30], [12, 14]])
    for side in "less", "greater", "two-sided":
        for ours, theirs in (barnard, stats.barnard_exact), (boschloo, stats.boschloo_exact):
            got, want = ours(table_of(counts), alternative=side), theirs(counts.T, side, n=128)
            assert (got.statistic, got.p_value) == pytest.approx((want.statistic, want.pvalue))


def test_a_modest_table_needs_no_tuning():
    result = fisher_exact(table_of([[31, 24, 18, 40, 12, 25, 9], [20, 35, 22, 28, 21, 14, 16]]))
    assert (result.p_value, result.p_method) == (pytest.approx(0.02572743, abs=5e-9), "exact")


@pytest.fixture(params=["listing", "network"])
def route(request, monkeypatch):
    if request.param == "network":
        monkeypatch.setattr(halves, "MOST_LISTED", 0)


@pytest.mark.usefixtures("route")
def test_fisher_matches_enumeration():
    rng = np.random.default_rng(0)
    tables = [[[9, 0, 0], [0, 8, 0], [0, 0, 7]], [[2, 2, 2], [2, 2, 2]], [[60, 1, 0], [0, 2, 70]]]
    tables += [[[300, 2], [1, 200]], [[5, 5], [5, 5]], [[2, 3], [3, 2]]]
    for shape, n in [((2, 2), 30), ((2, 5), 22), ((3, 3), 20), ((4, 3), 14), ((5, 5), 8)] * 6:
        p = rng.dirichlet(np.full(math.prod(shape), 0.7))
        tables.append(rng.multinomial(n, p).reshape(shape))
    for counts in tables:
        want = tails([*map(weight, same_margins(counts))], weight(counts))
        got = [fisher_exact(table_of(counts), mid_p=mid).p_value for mid in (False, True)]
        assert got == pytest.approx(want, rel=1e-9, abs=0), counts


def test_fourfold_tails_keep_their_digits():
    counts = [[5200, 4100], [4000, 5300]]
    want = stats.fisher_exact(counts).pvalue
    assert want < 1e-60
    assert fisher_exact(table_of(counts)).p_value == pytest.approx(want, rel=1e-8, abs=0)
    assert fisher_exact(table_of([[9e6, 1e6], [1e6, 9e6]])).p_value == 0


def test_counts_in_the_billions():
    counts = np.array([[1e9, 1.0001e9], [1.0002e9, 1e9]])
    want = stats.chi2_contingency(counts).pvalue
    assert fisher_exact(table_of(counts)).p_value == pytest.approx(want, rel=1e-3)
    # Rare events among billions follow the multinomial distribution.
    shares, rare = np.array([2, 4, 3]) / 9, [3, 9, 1]
    splits = [(i, j, 13 - i - j) for i in range(14) for j in range(14 - i)]
    chances = stats.multinomial(13, shares).pmf(splits)
    want = chances[chances <= 1.000001 * stats.multinomial(13, shares).pmf(rare)].sum()
    assert fisher_exact(table_of([rare, 9e11 * shares])).p_value == pytest.approx(want, rel=1e-7)


def test_past_the_budget_it_simulates_and_says_so(monkeypatch):
    monkeypatch.setattr(halves, "MOST_LISTED", 0)
    table = table_of([[6, 9, 2, 6], [4, 6, 3, 3], [5, 4, 3, 5], [3, 1, 4, 3]])
    exact = fisher_exact(table).p_value
    for budget in Budget(50, 10**6, 10**9), Budget(10**6, 200, 10**9):
        monkeypatch.setitem(BUDGETS, "auto", budget)
        result = fisher_exact(table, samples=20_000)
        assert result.p_method.startswith("simulated")
        assert "seed 0" in str(result)
        assert result.p_value == pytest.approx(exact, abs=4 * result.p_error)
        assert fisher_exact(table, method="exact").p_value == pytest.approx(exact)
    monkeypatch.setitem(BUDGETS, "exact", budget)
    with pytest.raises(LimitError, match="simulate"):
        fisher_exact(table, method="exact")


def test_small_and_hopeless_tables_need_no_compiled_code():
    program = """
import sys, numpy as np, multiway as mw
def table(x): return mw.Table(x, {f"V{axis}": range(size) for axis, size in enumerate(x.shape)})
rng = np.random.default_rng(0)
assert mw.fisher_exact(table(rng.poisson(7, (3, 4)))).p_method == "exact"
assert mw.zelen(table(rng.poisson(9, (2, 2, 5))), "V0", "V1").p_method == "exact"
try:
    mw.fisher_exact(table(rng.poisson(20, (12, 15))), method="exact")
except mw.LimitError:
    print("numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_network_of_many_layers_reserves_under_two_gigabytes():
    program = """
import resource, multiway as mw
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
counts = [[*range(20, 44)], [1, 0, 2] * 8]
print(mw.fisher_exact(mw.Table(counts, {"A": range(2), "B": range(24)})).p_method)
"""
    single = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    assert subprocess.check_output([sys.executable, "-c", program], env=single) == b"exact\n"


def test_a_far_tail_of_a_large_table_is_bounded():
    result = fisher_exact(table_of(20 + 100 * np.eye(9)))
    assert result.p_method == "upper bound"
    assert result.statistic <= result.p_value < 1e-50


def test_simulated_mid_p():
    table = table_of([[3, 1, 1], [1, 3, 1]])
    simulated = fisher_exact(table, mid_p=True, method="simulate", samples=20_000)
    exact = fisher_exact(table, mid_p=True).p_value
    assert simulated.p_value == pytest.approx(exact, abs=4 * simulated.p_error)


@pytest.mark.parametrize("counts", [[[0, 9], [5, 2]], [[8, 0], [1, 5]], [[120, 45], [60, 88]]])
def test_conditional_odds_ratio_agrees_with_scipy(counts):
    got, want = odds_ratio(table_of(counts), method="exact"), stats.contingency.odds_ratio(counts)
    assert (got.estimate, *got.interval) == pytest.approx(
        (want.statistic, *want.confidence_interval())
    )


def test_many_matched_pairs_give_the_sign_test():
    pairs = np.array([[[1, 0], [0, 1]]] * 900 + [[[0, 1], [1, 0]]] * 300 + [[[1, 0], [1, 0]]] * 9)
    table, signs = table_of(pairs), stats.binomtest(900, 1200)
    assert fisher_exact(table, given="A").p_value == pytest.approx(signs.pvalue, rel=1e-8, abs=0)
    result, limits = odds_ratio(table, given="A", method="exact"), np.array(signs.proportion_ci())
    assert (result.estimate, *result.interval) == pytest.approx((3, *limits / (1 - limits)))


def same_sum(strata):
    every = itertools.product(*(list(same_margins(stratum)) for stratum in strata))
    return [t for t in every if sum(s[0][0] for s in t) == strata[:, 0, 0].sum()]


@pytest.mark.usefixtures("route")
def test_zelen_matches_enumeration():
    rng = np.random.default_rng(3)
    tables = [np.array([[[40, 1], [0, 45]], [[2, 50], [38, 0]]])]
    for strata in tables + [rng.poisson(2, (size, 2, 2)) for size in (2, 3, 4, 4, 5)]:
        want, _ = tails([*map(weight, same_sum(strata))], weight(strata))
        assert zelen(table_of(strata), "B", "C").p_value == pytest.approx(want, rel=1e-8, abs=0)
    simulated = zelen(table_of(strata), "B", "C", method="simulate", samples=20_000)
    assert simulated.p_value == pytest.approx(want, abs=4 * simulated.p_error)


def test_draws_given_the_sum_follow_the_enumeration():
    strata = np.array([[[3, 1], [2, 4]], [[1, 2], [2, 1]], [[2, 2], [1, 3]], [[1, 2], [2, 1]]])
    moves = GivenSum(fourfold_cells(strata * 1.0)).moves(np.random.default_rng(0), 20_000)
    drawn = strata + moves[..., None, None] * SIGNS
    seen = Counter(map(tuple, drawn.reshape(len(drawn), -1).astype(int).tolist()))
    chances = {tuple(np.ravel(t).tolist()): float(weight(t)) for t in same_sum(strata)}
    assert set(seen) <= set(chances)
    expected = len(drawn) * np.array([*chances.values()]) / sum(chances.values())
    assert stats.chisquare([seen[t] for t in chances], expected).pvalue > 0.001


def test_degenerate_tables_and_refusals():
    assert fisher_exact(table_of([[3, 4, 5], [0, 0, 0]])).p_value == 1
    padded = fisher_exact(table_of([[3, 0, 1], [0, 0, 0], [1, 0, 3]]), alternative="greater")
    check("tea.fisher", p_greater=padded.p_value)
    for test in fisher_exact, barnard, boschloo:
        with pytest.raises(UnsupportedError, match="whole counts"):
            test(table_of([[1.5, 2], [3, 4]]))
    with pytest.raises(InputError, match="one-sided"):
        fisher_exact(load("mental"), alternative="less")
    with pytest.raises(LimitError, match="Fisher"):
        barnard(table_of([[1e9, 2], [3, 4]]))
    with pytest.raises(UnsupportedError, match="structural zeros"):
        fisher_exact(table_of([[0, 2], [3, 4]], structural_zeros=[("a1", "b1")]))


def test_importance_sampling_reaches_tiny_p_values():
    table = table_of([[60, 12, 9, 4], [20, 45, 14, 10], [3, 11, 38, 22]])
    exact, simulated = fisher_exact(table), fisher_exact(table, method="simulate")
    assert exact.p_value < 1e-20
    assert simulated.p_error < 0.1 * exact.p_value
    assert simulated.p_value == pytest.approx(exact.p_value, abs=4 * simulated.p_error)
