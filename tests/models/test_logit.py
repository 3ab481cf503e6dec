import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm

import multiway as mw
from tests.reference import CASES, DATA, check, load, table_of

HOUSING = "Sat ~ Infl + Type + Cont"
KINDS = ["baseline", "adjacent", "continuation", "cumulative"]
SAMPLE = pd.read_csv(DATA / "cluster_sample.csv")
DESIGN = {"weight": "weight", "strata": "stratum", "cluster": "cluster"}


def values_of(fit):
    frame = fit.coefficients
    return {
        **frame.estimate,
        **frame.se.add_suffix("_se"),
        "g2": fit.g2,
        "df": fit.df,
        "loglik": fit.loglik,
    }


def check_all(case, values):
    check(case, **{name: values[name] for name in CASES[case]["values"]})


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_berkeley(link):
    fit = mw.logit(load("berkeley"), "Admit ~ Dept + Gender", event="Admitted", link=link)
    check_all(f"berkeley.{link}", values_of(fit))


@pytest.mark.parametrize("kind", ["baseline", "adjacent", "cumulative"])
def test_housing(kind):
    check_all(f"housing.{kind}_logit", values_of(mw.logit(load("housing"), HOUSING, kind=kind)))


def test_continuation_slopes_point_to_higher_levels():
    values = values_of(mw.logit(load("housing"), HOUSING, kind="continuation"))
    turned = {
        name.replace("threshold", "intercept"): -value if name.endswith("]") else value
        for name, value in values.items()
    }
    check_all("housing.continuation_logit", turned)


@pytest.mark.parametrize(
    ("term", "scores"),
    [
        ("Lin(Age)", {"Age": range(22, 63, 5)}),
        ("Lin(Age)", "labels"),
        ("Lin(Age, scores=labels)", None),
    ],
)
def test_miners(term, scores):
    fit = mw.logit(load("coal_miners"), f"Wheeze ~ {term}", scores=scores)
    check_all("miners.logit", {k.replace("Lin(Age)", "age"): v for k, v in values_of(fit).items()})
    assert fit.event == "Yes"
    assert "20-24 = 22" in str(fit)
    assert "summed over Breathlessness" in str(fit)


@pytest.mark.parametrize(
    ("options", "loglik", "name", "estimate", "se"),
    [  # R's ordinal 2022.11-16, clm
        ({"link": "probit"}, -1739.84442, "Infl[High]", 0.782914642, 0.0764262028),
        ({"link": "cloglog"}, -1742.02659, "Infl[High]", 0.915374790, 0.0925604210),
        ({"nonparallel": "Infl"}, -1739.02142, "Infl[High]_2", 1.323550795, 0.1383397080),
    ],
)
def test_cumulative_variants(options, loglik, name, estimate, se):
    values = values_of(mw.logit(load("housing"), HOUSING, kind="cumulative", **options))
    got = [values["loglik"], values[name], values[f"{name}_se"]]
    assert got == pytest.approx([loglik, estimate, se], rel=1e-6)


def test_cloglog_of_two_groups_is_a_log_ratio_of_hazards():
    fit = mw.logit(table_of([[70, 30], [40, 60]]), "B ~ A", link="cloglog")
    assert fit.coefficients.estimate["A[a2]"] == pytest.approx(np.log(np.log(0.4) / np.log(0.7)))


def sparse_table(seed, levels):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.gamma(0.5, rng.choice([1, 2, 5]), (3, 2, 2, levels)))
    counts[0, 0, 0] += counts.sum(axis=(0, 1, 2)) == 0
    return table_of(counts), rng.choice(["A + B + C", "A*B + C", "Lin(A)*B + C", "A*B + A*C"])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("kind", "levels"), [("binary", 2), ("baseline", 3), ("adjacent", 4)])
def test_sparse_fits_equal_their_loglinear_models(seed, kind, levels):
    table, terms = sparse_table(seed, levels)
    fit = mw.logit(table, f"D ~ {terms}", kind=kind)
    same = mw.fit(table, str(fit.loglinear_model))
    assert fit.fitted.counts == pytest.approx(same.fitted.counts, abs=1e-5)
    assert np.array_equal(fit.fitted.counts == 0, same.fitted.counts == 0)
    assert fit.df == same.df
    assert np.nan_to_num(fit.coefficients.se).max() < 50


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["continuation", "cumulative"])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_sparse_ordinal_fits_reach_the_supremum(seed, kind, link):
    table, _ = sparse_table(seed, 3)
    fit = mw.logit(table, "D ~ A*B + C", kind=kind, link=link)
    curve, counts = expit if link == "logit" else norm.cdf, table.counts

    def loss(point):
        cuts = point[:2] if kind == "continuation" else np.cumsum([point[0], np.exp(point[1])])
        effects = point[2:8].reshape(3, 2, 1) + point[8] * np.arange(2)
        first, second = (curve(cut - effects) for cut in cuts)
        second = first + (1 - first) * second if kind == "continuation" else second
        chances = np.stack([first, second - first, 1 - second], axis=-1)
        return -(counts * np.log(np.maximum(chances, 1e-300))).sum()

    assert fit.loglik == pytest.approx(
        -minimize(loss, np.zeros(9), method="L-BFGS-B", tol=1e-12).fun, abs=2e-3
    )
    assert fit.fitted.counts[fit.fitted.counts > 0].min() > 1e-12
    predicted = fit.predict()
    assert (predicted.probability * predicted.n).sum() == pytest.approx(table.n)


def test_separation_is_named_and_gives_no_huge_number():
    fit = mw.logit(load("titanic"), "Survived ~ Class*Gender + Class*Age")
    assert fit.separated
    assert (round(fit.g2, 2), fit.df) == (1.69, 1)
    assert "Survived=No has a chance of 0 for Class=1st, Age=Child; Class=2nd, Age=Child" in str(
        fit
    )
    assert "Age[Adult]" in fit.inestimable
    assert fit.coefficients.abs().max().max() < 10
    at = {"Class": ["1st", "Crew", "3rd"], "Gender": "Male", "Age": "Child"}
    survived = fit.predict(at).probability.xs("Yes", level="Survived").tolist()
    assert survived[0] == 1
    assert np.isnan(survived[1])
    assert 0 < survived[2] < 1


@pytest.mark.parametrize("scale", [1, 1e-4, 1e11])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation_at_any_scale(scale, link):
    table = table_of(np.array([[5, 0], [3, 0], [0, 4], [0, 6]]) * scale)
    fit = mw.logit(table, "B ~ Lin(A)", link=link)
    assert fit.coefficients.estimate.isna().all()
    assert (fit.g2, fit.df) == (0, 0)


def test_one_record_against_billions_is_not_separation():
    fit = mw.logit(table_of([[4e9, 1], [1e9, 1e9]]), "B ~ A")
    assert fit.coefficients.estimate["A[a2]"] == pytest.approx(np.log(4e9))
    assert fit.coefficients.se["A[a2]"] == pytest.approx(1, rel=1e-4)


def test_scores_far_from_zero_change_only_the_lower_terms():
    table, model = load("coal_miners"), "Wheeze ~ Lin(Age)*Breathlessness"
    near, far = (mw.logit(table, model, scores={"Age": shift + np.arange(9)}) for shift in (0, 1e7))
    assert far.g2 == pytest.approx(near.g2)
    a, b = near.coefficients.estimate, far.coefficients.estimate
    assert b["Lin(Age)"] == pytest.approx(a["Lin(Age)"])
    assert b["intercept"] == pytest.approx(a["intercept"] - 1e7 * a["Lin(Age)"])


def test_sum_coding_is_twice_the_loglinear_terms():
    table = load("berkeley").order("Admit", "Gender")
    ours = mw.logit(table, "Admit ~ Dept*Gender", event="Admitted").estimates("sum")
    theirs = mw.fit(table, "saturated").estimates()
    for name in "Dept[C]", "Gender[Male]:Dept[F]":
        twin = theirs[f"Admit[Admitted]:{name}"]
        assert [ours[name].estimate, ours[name].se] == pytest.approx(
            [2 * twin.estimate, 2 * twin.se]
        )


def test_odds_ratios_within_levels_are_the_sample_ones_when_saturated():
    table = load("berkeley")
    fit = mw.logit(table, "Admit ~ Dept*Gender", event="Admitted", reference={"Gender": "Female"})
    ratio = fit.odds_ratios("Gender")["Gender[Male/Female] | Dept[A]"]
    assert ratio.estimate == pytest.approx(512 * 19 / (313 * 89))
    assert ratio.se / ratio.estimate == pytest.approx(np.sqrt(1 / 512 + 1 / 19 + 1 / 313 + 1 / 89))


@pytest.mark.parametrize("kind", KINDS)
def test_saturated_predictions_are_the_shares_with_binomial_errors(kind):
    options = {} if kind == "baseline" else {"nonparallel": True}
    fit = mw.logit(load("housing"), "Sat ~ Infl*Cont", kind=kind, **options)
    frame = fit.predict()
    assert frame.probability.to_numpy() == pytest.approx(frame.observed)
    assert frame.se.to_numpy() == pytest.approx(
        np.sqrt(frame.observed * (1 - frame.observed) / frame.n)
    )
    weights = frame.n.groupby(["Cont", "Sat"]).transform("sum") / fit.n
    effects = fit.effects("Infl")
    mean = (frame.observed * weights).groupby(["Infl", "Sat"]).sum()
    variance = ((frame.se * weights) ** 2).groupby(["Infl", "Sat"]).sum()
    assert effects.probability.to_numpy() == pytest.approx(mean[effects.index])
    assert effects.se.to_numpy() ** 2 == pytest.approx(variance[effects.index])


def test_proportional_odds_is_pearsons_test_when_the_alternative_is_saturated():
    fit = mw.logit(load("housing"), "Sat ~ Type", kind="cumulative")
    test = fit.proportional_odds_test()
    assert (test.statistic, test.df) == (pytest.approx(fit.x2), 3)
    sparse = mw.logit(table_of([[5, 1, 2], [2, 3, 4], [1, 0, 6]]), "B ~ A", kind="cumulative")
    assert sparse.proportional_odds_test().p_method.startswith("simulated")


def test_compare_refits_on_the_union_and_counts_df_on_the_face():
    table = load("titanic")
    texts = "Class", "Class + Gender*Age", "Class*Age + Gender*Age"
    first, second, third = mw.compare([mw.logit(table, f"Survived ~ {text}") for text in texts])
    assert first.fit.g2 == pytest.approx(mw.fit(table, "[CGA][CS]").g2)
    assert (second.test.df, third.test.df) == (3, 2)
    a, b = mw.compare(mw.logit(table, "Survived ~ Class"), mw.fit(table, "[CGA][CS]")).fits
    assert a.bic == pytest.approx(b.bic)


def test_compare_finds_nesting_across_kinds_and_scores():
    table = load("housing")
    linear = mw.logit(table, "Sat ~ Lin(Infl)", kind="adjacent")
    rows = mw.compare(linear, mw.logit(table, "Sat ~ Infl + Cont"), mw.logit(table, "Sat ~ Type"))
    assert rows[1].test.df == 5
    assert rows[2].test is None


def test_term_tests_are_nested_tests():
    table = load("berkeley")
    test = mw.logit(table, "Admit ~ Dept + Gender").term_tests()["Gender"]
    assert test.statistic == pytest.approx(
        mw.fit(table, "[GD][AD]").g2 - mw.fit(table, "two-way").g2
    )


def test_residuals_and_exact_test_are_those_of_the_loglinear_model():
    table = load("housing")
    fit = mw.logit(table, HOUSING)
    same = mw.fit(table, fit.loglinear_model)
    assert fit.residuals("adjusted").to_numpy() == pytest.approx(
        same.residuals("adjusted"), abs=1e-5
    )
    cumulative = mw.logit(table, HOUSING, kind="cumulative")
    assert cumulative.leverage.sum() == pytest.approx(table.size - cumulative.df)


@pytest.mark.parametrize(
    ("formula", "options", "name", "estimate", "se"),
    [  # R's survey 4.1: svyglm and svyolr
        ("C ~ A + B", {}, "B[2]", -0.3320143241, 0.276850787),
        ("C ~ A + B", {}, "intercept", -0.0485840770, 0.369025526),
        ("C ~ A + B", {"link": "probit"}, "A[3]", -0.0512241243, 0.166999923),
        ("A ~ B + C", {"kind": "cumulative"}, "B[2]", -0.0768993474, 0.218735668),
        ("A ~ B + C", {"kind": "cumulative"}, "threshold_2", 0.6962362293, 0.248684695),
    ],
)
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_surveys_agree_with_r(formula, options, name, estimate, se, scale):
    table = mw.tabulate(SAMPLE.assign(weight=SAMPLE.weight * scale), **DESIGN)
    got = mw.logit(table, formula, **options).estimates()[name]
    assert [got.estimate, got.se] == pytest.approx([estimate, se], rel=1e-5)


def test_survey_tests_are_design_based():
    table = mw.tabulate(SAMPLE, **DESIGN)
    # regTermTest's corrected statistic is 0.46322 on 2 df, which is an F of 0.2316.
    assert "F = 0.2316 on" in mw.logit(table, "C ~ A + B").term_tests()["A"].p_method
    ordinal = mw.logit(table, "A ~ B + C", kind="cumulative")
    assert ordinal.p_method.startswith("Rao-Scott")
    assert ordinal.proportional_odds_test().p_method.startswith("Rao-Scott")


def test_thirty_predictors():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (4000, 30))
    y = rng.random(len(x)) < expit(x[:, 0] - x[:, 1])
    table = mw.tabulate(pd.DataFrame(x).add_prefix("X").assign(Y=y))
    fit = mw.logit(table, "Y ~ .")
    full = np.column_stack([np.ones(len(x)), x])
    chances = expit(full @ fit.coefficients.estimate.to_numpy())
    assert full.T @ (y - chances) == pytest.approx(0, abs=1e-6)
    information = full.T * (chances * (1 - chances)) @ full
    assert fit.coefficients.se.to_numpy() ** 2 == pytest.approx(
        np.linalg.inv(information).diagonal()
    )
    test = mw.compare(mw.logit(table, "Y ~ X0 + X1"), fit)[1].test
    assert (test.df, test.p_method) == (28, "chi-squared")
    assert fit.p_value is None
    assert fit.effects("X0").probability.sum() == pytest.approx(2)


def test_empty_levels_gaps_and_structural_zeros():
    counts = np.array([[9, 0, 3, 4], [0, 0, 0, 0], [2, 0, 6, 7], [5, 0, 5, 1]])
    padded = mw.logit(table_of(counts), "B ~ A", kind="cumulative")
    plain = mw.logit(table_of(counts[[0, 2, 3]][:, [0, 2, 3]]), "B ~ A", kind="cumulative")
    assert (padded.g2, padded.df) == (pytest.approx(plain.g2), plain.df)
    assert "A=a2, B=b2" in str(padded)
    gapped = table_of(counts[:, [0, 2, 1, 3]])
    adjacent = mw.logit(gapped, "B ~ A", kind="adjacent")
    assert adjacent.g2 == pytest.approx(mw.fit(gapped, str(adjacent.loglinear_model)).g2)
    barred = table_of([[0, 3, 4], [2, 6, 7], [5, 5, 1]], structural_zeros=[("a1", "b1")])
    fit, same = mw.logit(barred, "B ~ 1"), mw.logit(barred, "B ~ Lin(A)", kind="adjacent")
    assert same.g2 == pytest.approx(mw.fit(barred, "A + B + Lin(A):Lin(B)").g2)
    assert not same.separated
    assert fit.n_parameters == 2
    frame = pd.DataFrame({"X": list("aabbab"), "Z": [1, None, 2, 1, 2, 2], "Y": [0, 1, 0, 1, 1, 1]})
    assert [mw.logit(mw.tabulate(frame), text).n for text in ("Y ~ X", "Y ~ Z")] == [6, 5]


def test_an_event_is_set_against_all_other_levels():
    fit = mw.logit(load("housing"), "Sat ~ 1", event="Medium")
    assert expit(fit.coefficients.estimate["intercept"]) == pytest.approx(446 / 1681)


@pytest.mark.parametrize("kind", KINDS)
def test_likelihood_peaks_at_the_coefficients(kind):
    fit = mw.logit(
        load("housing"), "Sat ~ Lin(Infl) + Cont", kind=kind, scores={"Infl": [101, 102, 103]}
    )
    density = fit.family.likelihood()
    values, gradients = density.evaluate(
        np.array([fit.coefficients.estimate[density.names], density.start])
    )
    assert values[0] == pytest.approx(fit.loglik)
    assert gradients[0] == pytest.approx(0, abs=1e-4)
    assert values[1] == pytest.approx(mw.logit(load("housing"), "Sat ~ 1").loglik)


def test_a_fit_pickles_and_becomes_json():
    fit = mw.logit(load("titanic"), "Survived ~ Class*Age")
    assert json.dumps(pickle.loads(pickle.dumps(fit)).to_dict(), allow_nan=False) == json.dumps(
        fit.to_dict()
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Infl + Type", {}, "written like"),
        ("Satt ~ Infl", {}, "did you mean 'Sat'"),
        ("Sat ~ Infl + Typ", {}, "character 14"),
        ("Sat ~ Infl + Sat", {}, "cannot also be a predictor"),
        ("Sat ~ Infl", {"kind": "binary"}, "needs event="),
        ("Sat ~ Infl", {"link": "probit"}, "has no probit link"),
        ("Sat ~ Infl", {"scores": {"Infl": [1, 2, 3]}}, "no Lin"),
        ("Sat ~ Lin(Infl)", {"scores": "labels"}, "'Low' is no number"),
        ("Sat ~ Infl", {"kind": "cumulative", "nonparallel": "Type"}, "no predictor"),
        ("Sat ~ RC(Infl, Type)", {}, "not linear"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(mw.MultiwayError, match=message):
        mw.logit(load("housing"), formula, **options)


def test_refusals_that_depend_on_the_data():
    unordered = mw.tabulate(pd.DataFrame({"X": list("ababab"), "Y": ["lo", "mid", "hi"] * 2}))
    with pytest.raises(mw.InputError, match="no known order"):
        mw.logit(unordered, "Y ~ X", kind="cumulative")
    with pytest.raises(mw.InputError, match="always 'b1'"):
        mw.logit(table_of([[3, 0], [4, 0]]), "B ~ A")
    with pytest.raises(mw.ModelError, match="curves meet"):
        mw.logit(table_of([[3, 0, 4], [4, 2, 3]]), "B ~ A", kind="cumulative", nonparallel=True)


@pytest.mark.parametrize("seed", range(8))
def test_counts_of_very_different_sizes_meet_the_likelihood_equations(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(5, (3, 3, 2, 3)) * 10.0 ** rng.integers(0, 8, (3, 3, 2, 3))
    fitted = mw.logit(table_of(counts), "D ~ .^2").fitted.counts
    for axis in range(3):
        assert fitted.sum(axis) == pytest.approx(counts.sum(axis), rel=1e-6, abs=1e-4)


def test_a_chance_too_small_for_floating_point_keeps_its_logarithm():
    counts = np.array([[1, 5e8, 1e9, 3], [1e9, 5e8, 1, 2]])
    table = mw.Table(counts, {"Y": ["yes", "no"], "X": [0, 1, 2, 12]})
    fit = mw.logit(table, "Y ~ Lin(X)", link="cloglog", scores="labels")
    x = np.array([[1, 1, 1, 1], [0, 1, 2, 12]])
    hazards = np.exp(fit.coefficients.estimate.to_numpy() @ x)
    assert hazards[-1] > 1_000
    shares = -np.expm1(-hazards)
    score = x @ (counts[0] * hazards * np.exp(-hazards) / shares - counts[1] * hazards)
    assert score == pytest.approx(0, abs=1)
    loglik = counts[0] @ np.log(shares) - counts[1] @ hazards
    saturated = (counts * np.log(counts / counts.sum(axis=0))).sum()
    assert (fit.loglik, fit.g2) == pytest.approx((loglik, 2 * (saturated - loglik)))


def test_scores_from_labels_serve_the_equivalent_loglinear_model_too():
    miners = mw.datasets.coal_miners().margin("Age", "Wheeze")
    fit = mw.logit(miners, "Wheeze ~ Lin(Age)", scores="labels")
    same = mw.fit(miners, fit.loglinear_model, scores="labels")
    assert (same.g2, same.df) == pytest.approx((fit.g2, fit.df))
    trend = mw.constraints.logits("Wheeze", by="Age", model="Lin(Age)", scores="labels")
    slopes = mw.fit_marginal(miners, trend).coefficients.to_numpy()
    assert slopes == pytest.approx(fit.coefficients.to_numpy())


def test_too_many_patterns_and_levels_are_refused_before_any_fit():
    records = np.arange(81_000)
    frame = pd.DataFrame({"Y": records % 100, "A": records // 300, "B": records % 300})
    with pytest.raises(mw.LimitError, match="8,100,000 cells of the patterns"):
        mw.logit(mw.tabulate(frame, ["Y", "A", "B"]), "Y ~ Lin(A) + Lin(B)", kind="cumulative")


def test_marginal_logits_have_the_same_coefficients():
    model, housing = "Type + Lin(Infl) + Type:Lin(Infl) + Cont", mw.datasets.housing()
    scores = {"Infl": [2001, 2002, 2005]}
    fit = mw.logit(housing, f"Sat ~ {model}", kind="cumulative", scores=scores)
    slopes = fit.coefficients.estimate[2:]
    logits = mw.constraints.logits("Sat", by=["Infl", "Type", "Cont"], model=model, scores=scores)
    marginal = mw.fit_marginal(housing, logits).coefficients.estimate[2:]
    assert marginal.to_dict() == pytest.approx(slopes.to_dict(), rel=1e-5)
