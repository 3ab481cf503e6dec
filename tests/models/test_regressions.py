import json
import pickle
import sys
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid
from scipy.special import comb, expit, logsumexp, xlogy
from scipy.stats import norm

import multiway as mw
from multiway.solvers.exact.noncentral import ConditionalSum
from tests.reference import CASES, check, load, table_of

WHEEZE = {"repeated": {"Age": ["Age7", "Age8", "Age9", "Age10"]}, "scores": {"Age": [-2, -1, 0, 1]}}
NAMES = {
    "Lin(Age)": "age",
    "Smoke[1]": "Smoke",
    "Lin(Induced)": "Induced",
    "Lin(Spontaneous)": "Spontaneous",
}


def check_case(case, fit, **more):
    frame = fit.coefficients.rename(NAMES)
    values = {**frame.estimate, **frame.se.add_suffix("_se"), **vars(fit), **more}
    check(case, **{name: values[name] for name in CASES[case]["values"]})
    assert json.dumps(pickle.loads(pickle.dumps(fit)).to_dict(), allow_nan=False)
    assert "estimate" in str(fit)


def test_conditional_logit_reference():
    formula = "Case ~ Lin(Spontaneous) + Lin(Induced)"
    fit = mw.conditional_logit(load("infertility"), formula, within="Set", scores="labels")
    check_case("infertility.conditional_logit", fit)


@pytest.mark.parametrize("correlation", ["exchangeable", "independence"])
def test_gee_reference(correlation):
    fit = mw.gee(load("wheeze"), "Wheeze ~ Lin(Age) + Smoke", correlation=correlation, **WHEEZE)
    check_case(f"wheeze.gee_{correlation}", fit)


def test_random_intercept_reference():
    fit = mw.random_intercept(load("wheeze"), "Wheeze ~ Lin(Age) + Smoke", **WHEEZE)
    check_case("wheeze.random_intercept", fit, sd=fit.sd.estimate)


def test_count_references():
    table, formula = load("phd_articles"), "Articles ~ Gender + Marital"
    check_case("phd.quasi_poisson", mw.quasi_likelihood(table, formula))
    check_case("phd.zero_inflated", mw.zero_inflated(table, formula))


@pytest.mark.parametrize("scale", [1, 40, 10**6])
def test_one_binary_exposure_gives_the_conditional_odds_ratio(scale):
    counts = np.array([[[3, 1], [2, 5]], [[4, 4], [1, 3]], [[0, 2], [0, 1]]]) * scale
    fit = mw.conditional_logit(table_of(counts), "C ~ B", within="A").odds_ratios()["B[b2]"]
    estimate, se, *_ = ConditionalSum(counts[:2].astype(float)).estimate(0.95, False)
    assert [np.log(fit.estimate), fit.se / fit.estimate] == pytest.approx([estimate, se], rel=1e-6)


def test_conditional_likelihood_is_the_sum_over_choices_of_cases():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.integers(0, (8, 4, 2, 2), (50, 4)), columns=["Set", "X", "Z", "Y"])
    table = mw.tabulate(frame, list(frame))
    fit = mw.conditional_logit(table, "Y ~ Lin(X) + Z", within="Set", scores="labels")
    slopes = fit.coefficients.estimate
    frame["logit"] = frame.X * slopes["Lin(X)"] + frame.Z * slopes["Z[1]"]
    parts = [
        rows.logit @ rows.Y - logsumexp([sum(c) for c in combinations(rows.logit, rows.Y.sum())])
        for _, rows in frame.groupby("Set")
    ]
    assert fit.loglik == pytest.approx(sum(parts))


def test_matched_separation_spares_the_other_coefficient():
    # The case alone has X in two pairs; Z differs in 3 + 1 others; W is the same within each.
    cases = [(1, 0), (1, 1), (0, 1), (0, 1), (0, 1), (0, 0)]
    controls = [(0, 1), (0, 0), (0, 0), (0, 0), (0, 0), (0, 1)]
    rows = [
        (s, *x, s % 2, y) for y, side in enumerate([controls, cases]) for s, x in enumerate(side)
    ]
    table = mw.tabulate(pd.DataFrame(rows, columns=list("SXZWY")), list("SXZWY"))
    fit = mw.conditional_logit(table, "Y ~ .", within="S")
    assert fit.coefficients.estimate.tolist() == pytest.approx(
        [np.nan, np.log(3), np.nan], nan_ok=True
    )
    assert "separation" in str(fit)
    alone = mw.conditional_logit(table, "Y ~ X", within="S")
    assert alone.coefficients.estimate.isna().all()
    assert alone.exact("X[1]")["test"].p_value == pytest.approx(0.5)


@pytest.mark.parametrize("counts", [[[3, 1], [1, 3]], [[7, 0], [2, 5]], [[120, 80], [95, 130]]])
def test_exact_inference_in_a_fourfold_table_is_fishers(counts):
    table = table_of(counts)
    found, odds = mw.logit(table, "B ~ A").exact("A[a2]"), mw.odds_ratio(table, method="exact")
    assert found["test"].p_value == pytest.approx(mw.fisher_exact(table).p_value)
    ours = found["odds_ratio"]
    assert [ours.estimate, *ours.interval] == pytest.approx(
        [odds.estimate, *odds.interval], rel=1e-6
    )


def test_exact_inference_agrees_with_enumeration():
    counts = np.array([[[3, 0], [2, 1]], [[2, 1], [1, 3]], [[1, 2], [0, 3]]])
    scores = [-0.5, 0, 1.5]
    fit = mw.logit(table_of(counts), "C ~ Lin(A) + B", scores={"A": scores})
    x = np.array([(1, a, b) for a, b in product(scores, (0, 1))])
    trials, observed = counts.sum(axis=2).ravel(), counts[..., 1].ravel() @ x
    events = np.array(list(product(*map(range, trials + 1))))
    totals, ways = events @ x, comb(trials, events).prod(axis=1)
    for column, name in (1, "Lin(A)"), (2, "B[b2]"):
        alike = np.delete(totals == observed, column, 1).all(axis=1)
        law = pd.Series(ways[alike]).groupby(totals[alike, column]).sum()
        found = fit.exact(name)
        assert found["test"].p_value == pytest.approx(
            law[law <= law[observed[column]]].sum() / law.sum()
        )
        tilted = law * np.exp(found["coefficient"].interval[0] * law.index)
        assert tilted[law.index >= observed[column]].sum() / tilted.sum() == pytest.approx(0.025)


def clustered(sd, clusters=60, size=6, seed=0):
    rng = np.random.default_rng(seed)
    shape = (clusters, 2)
    events = rng.binomial(
        size, expit(rng.normal(0, sd, (clusters, 1)) + np.array([-0.5, 0.5])), shape
    )
    return table_of(np.stack([size - events, events], axis=-1))


@pytest.mark.parametrize(("sd", "size"), [(1, 6), (5, 3), (0.7, 5000)])
def test_quadrature_reaches_the_integral(sd, size):
    table = clustered(sd, size=size)
    fit = mw.random_intercept(table, "C ~ B", cluster="A")
    grid = np.linspace(-8, 8, 8001)

    def loglik(intercept, slope, sd):
        chances = expit(intercept + slope * np.arange(2) + sd * grid[:, None])
        logs = table.counts[..., 1] @ np.log(chances.T) + table.counts[..., 0] @ np.log1p(
            -chances.T.clip(0, 1 - 1e-16)
        )
        top = logs.max(axis=1)
        return (top + np.log(trapezoid(np.exp(logs - top[:, None]) * norm.pdf(grid), grid))).sum()

    best = np.append(fit.coefficients.estimate, fit.sd.estimate)
    assert fit.loglik == pytest.approx(loglik(*best), abs=1e-3)
    for step in np.diag([*fit.coefficients.se, fit.sd.se]) / 20:
        assert max(loglik(*best + step), loglik(*best - step)) < loglik(*best)


def test_huge_clusters_give_the_spread_of_their_own_logits():
    table = clustered(1, clusters=20, size=10**9)
    logits = np.log(table.counts[:, 0, 1] / table.counts[:, 0, 0])
    fit = mw.random_intercept(table, "C ~ B", cluster="A")
    assert fit.sd.estimate == pytest.approx(logits.std(), rel=1e-3)


def test_clusters_that_are_too_alike_give_the_ordinary_logit():
    table = table_of(np.tile([[4, 2], [2, 3]], (9, 1, 1)))
    fit = mw.random_intercept(table, "C ~ B", cluster="A")
    assert (fit.sd.estimate, fit.test.p_value) == (0, 1)
    assert fit.coefficients.to_numpy() == pytest.approx(
        mw.logit(table, "C ~ B").coefficients.to_numpy(), abs=1e-5
    )


@pytest.mark.parametrize("method", [mw.random_intercept, mw.gee, mw.quasi_likelihood])
def test_a_separated_level_leaves_the_other_estimates_alone(method):
    table = clustered(1, clusters=20)
    wider = table_of(np.concatenate([table.counts, np.tile([3, 0], (20, 1, 1))], axis=1))
    plain, fit = (method(t, "C ~ B", cluster="A") for t in (table, wider))
    assert fit.coefficients.to_numpy()[:2] == pytest.approx(plain.coefficients.to_numpy(), rel=1e-4)
    assert fit.coefficients.loc["B[b3]"].isna().all()
    assert "certain for B=b3" in str(fit)


def test_quasi_binomial_scales_by_pearsons_statistic():
    formula = "Admit ~ Dept + Gender"
    fit, plain = mw.quasi_likelihood(load("berkeley"), formula), mw.logit(load("berkeley"), formula)
    assert fit.dispersion == pytest.approx(plain.x2 / plain.df)
    assert fit.coefficients.se.to_numpy() == pytest.approx(
        plain.coefficients.se * fit.dispersion**0.5
    )


def test_repeated_answers_with_gaps_equal_their_long_form():
    rng = np.random.default_rng(2)
    answers = (rng.random((80, 3)) < expit(rng.normal(0, 1.5, (80, 1)))).astype(float)
    answers[rng.random(answers.shape) < 0.15] = np.nan
    wide = pd.DataFrame(answers, columns=["T1", "T2", "T3"])
    long = wide.reset_index().melt("index", var_name="T", value_name="Y")
    for method in mw.random_intercept, mw.gee:
        a = method(mw.tabulate(wide), "Y ~ T", repeated={"T": list(wide)})
        b = method(mw.tabulate(long, list(long)), "Y ~ T", cluster="index")
        assert a.n == b.n
        assert a.coefficients.to_numpy() == pytest.approx(b.coefficients.to_numpy(), abs=1e-4)


def test_poisson_gee_of_single_records_has_the_sandwich_of_a_mean():
    values = np.array([0, 1, 1, 2, 5, 3, 0, 7])
    table = mw.tabulate(pd.DataFrame({"Id": range(8), "Y": values}), ["Id", "Y"])
    got = mw.gee(table, "Y ~ 1", cluster="Id").estimates()["intercept"]
    assert [got.estimate, got.se] == pytest.approx(
        [np.log(values.mean()), values.std() / values.mean() / 8**0.5]
    )


def test_zero_inflation_by_group_and_at_its_boundary():
    counts = np.array([[40, 10, 14, 9, 5], [2, 12, 14, 9, 3]])
    table = mw.Table(counts, {"G": ["a", "b"], "Y": range(5)})
    fit = mw.zero_inflated(table, "Y ~ G", zeros="G")
    first = mw.zero_inflated(table.select(G=["a"]), "Y ~ 1").coefficients
    assert fit.coefficients.loc[first.index].to_numpy() == pytest.approx(first.to_numpy(), rel=1e-4)
    assert np.isnan(fit.coefficients.estimate["zero_G[b]"])
    none = mw.zero_inflated(table.select(G=["b"]), "Y ~ 1")
    mean = counts[1] @ np.arange(5) / 40
    assert none.coefficients.estimate.tolist() == pytest.approx([np.log(mean), np.nan], nan_ok=True)
    assert none.loglik == pytest.approx(
        counts[1] @ (xlogy(range(5), mean) - mean - np.log([1, 1, 2, 6, 24]))
    )


def test_missing_statsmodels_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "statsmodels.discrete.count_model", None)
    with pytest.raises(mw.UnsupportedError, match=r"pip install 'multiway\[regression\]'"):
        mw.zero_inflated(load("phd_articles"), "Articles ~ Gender")


def test_refusals():
    weighted = mw.tabulate(
        pd.DataFrame({"X": [0, 1, 0, 1], "Y": [0, 0, 1, 1], "w": 2.5}), weight="w"
    )
    pure = table_of([[[2, 0], [1, 0]], [[0, 2], [0, 3]]])
    for call, message in [
        (lambda: mw.quasi_likelihood(weighted, "Y ~ X"), "sampling weights"),
        (lambda: mw.logit(weighted, "Y ~ X").exact("X[1]"), "sampling weights"),
        (lambda: mw.gee(pure, "C ~ B"), "needs cluster="),
        (lambda: mw.random_intercept(pure, "C ~ B", cluster="A"), "no cluster has both"),
        (lambda: mw.conditional_logit(pure, "C ~ B", within="A"), "no level of A has both"),
        (lambda: mw.zero_inflated(load("housing"), "Sat ~ Infl"), "must be a count"),
        (lambda: mw.logit(table_of(np.full((9, 2), 10**5)), "B ~ Lin(A)").exact("Lin(A)"), "limit"),
    ]:
        with pytest.raises(mw.MultiwayError, match=message):
            call()
