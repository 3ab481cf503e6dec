import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import chdtri, expit

import multiway as mw
from multiway.models.recapture import tabulate_lists
from tests.reference import case_table, cases, check, load

NAMES = {"k": "M0", "k + pairs": "Mh"}
CUT = chdtri(1, 0.05)


def histories(counts, **strata):
    counts = np.asarray(counts, dtype=float)
    lists = {name: [0, 1] for name in "ABCDEFGHIJKLMNOP"[: counts.ndim - len(strata)]}
    return mw.Table(counts, strata | lists)


def by_history(**counts):
    array = np.zeros((2, 2, 2))
    for lists, count in counts.items():
        array[tuple(int(name in lists) for name in "ABC")] = count
    return histories(array)


SPARSE = by_history(A=40, B=30, C=20, AB=6)


@pytest.mark.parametrize("case", cases("recapture"))
def test_reference_cases(case):
    model = case["spec"]["model"]
    fit = mw.recapture(case_table(case), NAMES.get(model, "Mth" if "pairs" in model else model))
    full = fit.population(method="multinomial").interval
    check(case, n_hat=fit.n_hat, g2=fit.g2, df=fit.df, n_hat_se=fit.n_hat_se)
    check(case, deviance_profile_lower=fit.interval[0], deviance_profile_upper=fit.interval[1])
    check(case, multinomial_profile_lower=full[0], multinomial_profile_upper=full[1])


def test_lists_that_never_overlap():
    assert mw.recapture(SPARSE, "[A][B][C]").n_hat == pytest.approx(539.094, abs=1e-3)
    fit = mw.recapture(SPARSE, "[AC][BC]")
    assert fit.n_hat == pytest.approx(296)
    assert fit.coefficients["estimate"][["A:C", "B:C"]].tolist() == [-np.inf, -np.inf]


def test_an_infinite_estimate_is_reported_as_that():
    fit = mw.recapture(SPARSE, "[AB][C]")
    assert fit.n_hat == fit.interval[1] == math.inf
    assert fit.profile([fit.interval[0]]) == pytest.approx([CUT])
    assert fit.population(method="multinomial").interval[1] == math.inf
    assert "no finite estimate" in str(fit)
    assert fit.to_dict()["n_hat"] == "Infinity"


@pytest.mark.parametrize(
    ("table", "model"), [(load("three_lists"), "saturated"), (SPARSE, "two-way")]
)
def test_an_unidentified_estimate_is_reported_as_that(table, model):
    fit = mw.recapture(table, model)
    assert math.isnan(fit.n_hat)
    assert fit.interval == (table.n, math.inf)
    assert "not identified" in str(fit)


def test_a_list_within_another_leaves_nobody_unseen():
    fit = mw.recapture(histories([[0, 0], [30, 20]]), "independence")
    assert fit.n_hat == fit.interval[0] == 50
    assert 50 < fit.interval[1] < 60


def test_chao_is_the_closed_form():
    mice = load("deer_mice")
    times = sum(1 - np.indices(mice.shape))
    once, twice = (mice.counts[times == k].sum() for k in (1, 2))
    fit = mw.recapture(mice, "equal", heterogeneity="chao")
    assert fit.n_hat == pytest.approx(38 + 5 / 6 * once**2 / (2 * twice))


def test_moment_constraints_are_checked_and_imposed():
    repelling = by_history(A=50, B=60, C=55, AB=40, AC=45, BC=42, ABC=5)
    free, held = (mw.recapture(repelling, "Mth", constrained=c) for c in (False, True))
    assert free.moments_hold is False and "moment constraints" in str(free)
    assert held.n_hat == pytest.approx(mw.recapture(repelling, "Mt").n_hat)
    assert held.profile(held.interval) == pytest.approx([CUT, CUT])
    assert mw.recapture(load("three_lists"), "Mth").moments_hold


def test_constrained_chao_is_the_constrained_maximum():
    mice = load("deer_mice")
    times, counts = sum(1 - np.indices(mice.shape)).ravel()[:-1], mice.counts.ravel()[:-1]
    design = np.column_stack([times**0, times, *(np.maximum(times - m, 0) for m in range(2, 6))])
    best = minimize(
        lambda b: np.exp(design @ b).sum() - counts @ design @ b,
        np.zeros(6),
        jac=lambda b: (np.exp(design @ b) - counts) @ design,
        bounds=[(None, None)] * 2 + [(0, None)] * 4,
        tol=1e-15,
    )
    fit = mw.recapture(mice, "M0", heterogeneity="chao", constrained=True)
    assert fit.n_hat == pytest.approx(38 + np.exp(best.x[0]), rel=1e-5)


def test_behavioural_response_recovers_its_own_table():
    caught = np.indices((2,) * 4).reshape(4, -1)
    marked = caught.cumsum(axis=0) - caught > 0
    chance = np.where(marked, 0.6, 0.3)
    counts = 1000 * np.where(caught, chance, 1 - chance).prod(axis=0) * caught.any(axis=0)
    fit = mw.recapture(histories(counts.reshape((2,) * 4)), "behaviour")
    never = 0.7**4
    zippin = 1000 * (1 - never) * never / ((1 - never) ** 2 - (4 * 0.3) ** 2 * 0.7**3)
    assert (fit.n_hat, fit.n_hat_se**2, fit.g2, fit.df) == pytest.approx((1000, zippin, 0, 12))
    assert fit.coefficients["estimate"].tolist() == pytest.approx([0.3, 0.6])
    assert fit.family.deviance(fit.unseen) == pytest.approx(0, abs=1e-8)


def test_first_captures_that_rise_give_no_finite_estimate():
    fit = mw.recapture(by_history(A=5, B=9, C=20, ABC=3), "Mb")
    assert fit.n_hat == fit.interval[1] == math.inf
    assert fit.profile([fit.interval[0]]) == pytest.approx([CUT])


STRATA = histories([[[0, 30], [25, 20]], [[0, 50], [10, 8]], [[0, 0], [0, 0]]], S=["x", "y", "z"])


def test_strata_add_up_and_share_the_interval():
    fit = mw.recapture(STRATA, "independence", by="S")
    parts = [mw.recapture(STRATA.select(S=s), "independence") for s in "xy"]
    assert fit.strata.estimate == pytest.approx([part.n_hat for part in parts])
    assert fit.n_hat_se == pytest.approx(math.hypot(*(part.n_hat_se for part in parts)))
    for limit in fit.interval:
        split = minimize(
            lambda x, unseen=limit - fit.n: sum(
                part.family.deviance(unseen * share)
                for part, share in zip(parts, expit([x[0], -x[0]]), strict=True)
            ),
            [0.0],
        )
        assert split.fun == pytest.approx(CUT, abs=1e-5)
    assert mw.recapture(STRATA, by="S").interval == pytest.approx(fit.interval)


def test_the_upper_limit_puts_the_surplus_in_the_stratum_where_it_costs_least():
    table = histories([[[0, 9], [0, 7]], [[0, 0], [1, 1]]], S=["x", "y"])
    fit = mw.recapture(table, "Mt", by="S")
    parts = [mw.recapture(table.select(S=s), "Mt").family for s in "xy"]
    unseen, shares = fit.interval[1] - fit.n, expit(np.linspace(-12, 12, 49))
    least = min(parts[0].deviance(unseen * s) + parts[1].deviance(unseen * (1 - s)) for s in shares)
    assert least == pytest.approx(CUT, abs=0.01)


def test_heterogeneity_that_the_interactions_absorb_constrains_nothing():
    table = histories(np.reshape([0, 5, 7, 9, 2, 30, 1, 1], (2, 2, 2)))
    held = mw.recapture(table, "two-way", heterogeneity="darroch", constrained=True)
    assert held.interval == pytest.approx(mw.recapture(table, "two-way").interval, rel=1e-5)
    assert mw.recapture(table, "two-way", heterogeneity="darroch").moments_hold


def test_an_unidentified_size_within_the_constraints_has_a_near_lower_limit():
    counts = np.reshape([0, 24, 0, 2, 8, 15, 0, 0, 5, 5, 2, 5, 3, 10, 61, 16], (2,) * 4)
    fit = mw.recapture(histories(counts), "two-way", heterogeneity="chao", constrained=True)
    assert fit.interval[0] == fit.n


def test_a_model_that_names_the_strata_shares_the_rest():
    fit = mw.recapture(STRATA, "[S,A][B]", by="S")
    assert fit.df == 1
    assert fit.fitted.margin("B").counts == pytest.approx(STRATA.margin("B").counts)


@pytest.mark.parametrize("seed", range(4))
def test_the_ranking_agrees_with_single_fits_on_sparse_lists(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(6, 16) * (rng.random(16) < 0.4 + 0.15 * seed) * (np.arange(16) > 0)
    ranking = mw.recapture(histories(counts.reshape(2, 2, 2, 2)))
    assert len(ranking) == 113
    for place in range(0, 113, 2):
        fit = ranking[place]
        for name, column in ranking.columns.items():
            assert column[place] == pytest.approx(getattr(fit, name), 1e-6, 1e-6, nan_ok=True)


def test_the_interval_allowing_for_selection_is_the_union_of_penalised_profiles():
    ranking = mw.recapture(load("three_lists"))
    least = ranking.columns["aic"].min()
    fits = [ranking[place] for place in range(len(ranking))]
    near = [
        (f, f.g2 + CUT - (f.aic - least) * (f is not fits[0])) for f in fits if f.aic < least + CUT
    ]
    ends = [[fit.limit(cut, side) for fit, cut in near] for side in (-1, 1)]
    assert ranking.interval == pytest.approx((min(ends[0]), max(ends[1])))
    assert str(ranking.best.model) == ranking.to_frame()["model"][0] == "[A,B][A,C]"


def test_five_lists_have_6893_models():
    counts = np.random.default_rng(0).poisson(20, 32) * (np.arange(32) > 0)
    assert len(set(mw.recapture(histories(counts.reshape((2,) * 5))).models())) == 6893


def test_the_interval_covers_the_population():
    rng, chances = np.random.default_rng(0), np.multiply.outer([0.6, 0.4], [0.7, 0.3]).ravel()
    covered = 0
    for _ in range(300):
        counts = rng.multinomial(300, chances) * [0, 1, 1, 1]
        fit = mw.recapture(histories(counts.reshape(2, 2)), "Mt")
        covered += fit.profile([300])[0] <= CUT
    assert 0.92 <= covered / 300 <= 0.98


def test_counts_in_the_billions():
    table = load("three_lists")
    huge = mw.Table(table.counts * 1e9, table.levels)
    fit, ranking = mw.recapture(huge, "two-way"), mw.recapture(huge)
    assert fit.n_hat == pytest.approx(934.40909091e9)
    assert np.diff(fit.interval) == pytest.approx(2 * CUT**0.5 * fit.n_hat_se, rel=1e-3)
    assert ranking.interval == pytest.approx(fit.interval, rel=1e-8)


def test_codings_and_ids_give_one_answer():
    words = mw.Table([[2, 2], [3, 0]], {"A": ["Yes", "NO"], "B": ["true", "False"]})
    ids = {"A": [1, 2, 3, 4, 4], "B": ["3", 4.0, 5, 6, 7, None, math.nan]}
    assert mw.recapture(words, "Mt").n_hat == pytest.approx(10)
    assert mw.recapture(ids, "Mt").n_hat == pytest.approx(10)
    assert tabulate_lists(ids).notes == ("1 repeated id in A ignored",)
    assert mw.recapture(mw.Table([[3, 2]], {"A": [1], "B": [0, 1]}), "Mt").n_hat == 5


def test_models_can_be_compared():
    table = load("three_lists")
    rows = mw.compare([mw.recapture(table, model) for model in ("M0", "Mt", "[AB][C]")])
    assert [row.test.df for row in rows[1:]] == [2, 1]
    assert rows[2].test.statistic == pytest.approx(31.22733405 - 12.007708567)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (histories([[4, 3], [2, 1]]), {}, "4 are recorded as caught on no list"),
        (STRATA, {}, "name it with by="),
        (histories([0, 3]), {}, "at least two lists"),
        (SPARSE, {"model": "Mt", "constrained": True}, "has none"),
        (SPARSE, {"model": "[A,D]"}, "D"),
        (histories(np.arange(128).reshape((2,) * 7)), {}, "give one model"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(mw.MultiwayError, match=message):
        mw.recapture(table, **options)
