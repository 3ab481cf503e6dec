import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, factorial

import multiway as mw
from multiway.inference.p_values.tail_bounds import mixture_bound
from multiway.models.latent_class import choose_classes
from multiway.solvers.latent.mixture import gain_from_more_classes
from tests.reference import case_table, cases, check, load, table_of

MIXED = np.array([[[30, 12, 4], [8, 7, 6]], [[9, 6, 8], [3, 11, 26]]])


def records(size, items=4, seed=0, gaps=0.0):
    """Two classes, the second likelier as `x` rises."""
    rng = np.random.default_rng(seed)
    x = rng.integers(3, size=size)
    second = rng.random(size) < expit(x - 1.5)
    values = 1.0 * (rng.random((size, items)) < np.where(second, 0.8, 0.25)[:, None])
    values[rng.random(values.shape) < gaps] = np.nan
    return pd.DataFrame(values).add_prefix("q").astype("Int8").assign(x=x)


@pytest.mark.parametrize("case", cases("latent_class"))
def test_reference_cases(case):
    fit = mw.latent_class(case_table(case), case["spec"]["classes"])
    check(case, loglik=fit.loglik, g2=fit.g2)
    if "class_shares_descending" in case["values"]:
        check(case, class_shares_descending=fit.shares)


@pytest.mark.parametrize("first_code", [None, 0, 1])
def test_parameters_and_bic_do_not_depend_on_the_coding(first_code):
    table = table_of(MIXED)
    if first_code is not None:
        rows = np.repeat(np.argwhere(MIXED) + first_code, MIXED.ravel(), axis=0)
        table = mw.tabulate(pd.DataFrame(rows, columns=[*"ABC"]))
    one, two = (mw.latent_class(table, classes) for classes in (1, 2))
    assert (one.loglik, two.loglik) == pytest.approx((-321.5777, -293.0273), abs=1e-4)
    assert (one.free_parameters, two.free_parameters, two.df) == (4, 9, 2)
    assert (one.bic, two.bic) == pytest.approx((81.838, 49.074), abs=1e-3)


def test_covariates_and_gaps_against_direct_maximisation():
    frame = records(400, gaps=0.15)
    values, x = frame.iloc[:, :4].to_numpy(float, na_value=np.nan), frame["x"].to_numpy()

    def loss(point):
        chances, second = point[:8].reshape(2, 1, 4), expit(point[8] + point[9] * x)
        given = np.nanprod(values * chances + (1 - values) * (1 - chances), axis=2)
        return -np.log((1 - second) * given[0] + second * given[1]).sum()

    start, bounds = [0.25] * 4 + [0.8] * 4 + [0, 0], [(0.01, 0.99)] * 8 + [(-9, 9)] * 2
    best = minimize(loss, start, bounds=bounds, tol=1e-14)
    hessian = approx_fprime(best.x, lambda point: approx_fprime(point, loss, 1e-5), 1e-5)
    fit = mw.latent_class(mw.tabulate(frame), 2, scores={"x": [0, 1, 2]})
    for ours, membership, theirs in (
        (fit.probabilities, "estimate", best.x),
        (fit.probabilities_se, "se", np.linalg.inv(hessian).diagonal() ** 0.5),
    ):
        found = [*ours.xs("1", level="level").to_numpy().T.flat, *fit.coefficients[membership]]
        assert found == pytest.approx(theirs, rel=2e-3)
    assert fit.conditional_loglik == pytest.approx(-best.fun)
    assert fit.n == 400 - frame.iloc[:, :4].isna().all(axis=1).sum()
    assert fit.fitted.counts.sum() == pytest.approx(fit.table.n)


def test_a_categorical_covariate_fits_each_groups_posterior_share():
    fit = mw.latent_class(mw.tabulate(records(500)), 2, covariates="x")
    posteriors = fit.posteriors
    shares = (posteriors["count"] * posteriors["class 2"]).groupby("x").sum()
    shares /= posteriors["count"].groupby("x").sum()
    base, *steps = fit.coefficients["estimate"]
    assert expit(base + np.array([0, *steps])) == pytest.approx(shares.to_numpy(), abs=1e-6)
    assert fit.df == 3 * 15 - 11


def test_a_class_that_a_group_lacks_has_no_finite_coefficient():
    counts = np.zeros((2, 2, 2, 2))
    counts[0] = 200 * np.einsum("i,j,k", *[[0.9, 0.1]] * 3)
    counts[1] = counts[0] + 100 * np.einsum("i,j,k", *[[0.1, 0.9]] * 3)
    counts[0, 1, 1, 1] = 0
    fit = mw.latent_class(table_of(counts), 2, covariates="A")
    assert fit.inestimable == ("class 2: intercept", "class 2: A[a2]")
    assert np.isfinite(fit.probabilities_se.to_numpy()).all()


def test_classes_come_in_one_order_whatever_the_seed():
    first, *others = (mw.latent_class(load("wheeze"), 2, seed=seed) for seed in range(4))
    for other in others:
        assert other.probabilities.to_numpy() == pytest.approx(first.probabilities, abs=1e-5)
    assert first.starts_at_best > first.starts / 2


def test_goodmans_unidentified_model():
    table = load("lsat7").margin("Q1", "Q2", "Q3", "Q4")
    fit = mw.latent_class(table, 3, starts=10)
    assert (fit.free_parameters, fit.df, fit.identified) == (13, 2, False)
    assert fit.probabilities_se.isna().all(axis=None)
    assert mw.latent_class(table, 2).identified


def test_a_class_too_many_for_the_data_is_not_identified():
    independent = 500 * np.einsum("i,j,k", [0.3, 0.7], [0.5, 0.5], [0.8, 0.2])
    assert not mw.latent_class(table_of(independent), 2).identified


def test_bivariate_residuals_and_entropy():
    fit = mw.latent_class(load("lsat7"), 2)
    observed, expected = (t.margin("Q1", "Q4").counts for t in (fit.table, fit.fitted))
    assert fit.bivariate_residuals.index[0] == ("Q1", "Q4")
    assert fit.bivariate_residuals.iloc[0] == pytest.approx(
        ((observed - expected) ** 2 / expected).sum()
    )
    chances = fit.posteriors[["class 1", "class 2"]].to_numpy()
    bits = -fit.posteriors["count"] @ (chances * np.log2(chances)).sum(axis=1)
    assert fit.entropy == pytest.approx(1 - bits / 1000)


def test_empty_levels_and_constant_items_change_nothing():
    padded = np.insert(MIXED, 1, 0, axis=2)[..., None]
    fit, plain = (mw.latent_class(table_of(counts), 2) for counts in (padded, MIXED))
    assert (fit.g2, fit.df, fit.bic) == pytest.approx((plain.g2, plain.df, plain.bic))
    assert fit.shares_se == pytest.approx(plain.shares_se, rel=1e-4)
    assert "C=c2" in fit.notes[0]


@pytest.mark.parametrize("factor", [1e-3, 1e9])
def test_the_scale_of_the_counts_leaves_the_estimates(factor):
    fit, plain = (mw.latent_class(table_of(MIXED * k), 2) for k in (factor, 1))
    assert fit.probabilities.to_numpy() == pytest.approx(plain.probabilities, abs=1e-5)
    assert fit.shares_se == pytest.approx(plain.shares_se / math.sqrt(factor), rel=1e-3)


def test_two_hundred_items():
    frame = records(300, items=200, gaps=0.02).drop(columns="x")
    fit = mw.latent_class(mw.tabulate(frame), 2, starts=3)
    assert fit.probabilities.xs("1", level="level").mean().tolist() == pytest.approx(
        [0.25, 0.8], abs=0.01
    )
    assert fit.entropy > 0.999 and fit.p_value is None
    assert "2 latent classes" in str(fit)
    json.dumps(fit.to_dict(), allow_nan=False)


def test_the_number_of_classes():
    choice = choose_classes(
        mw.tabulate(records(600, items=5).drop(columns="x")), 3, starts=5, samples=19
    )
    assert choice.best.classes == choice.by_bootstrap == 2
    assert choice.tests[0].p_method == "upper bound" and choice.tests[0].p_value < 1e-4
    assert choice.tests[1].p.samples == 19 and choice.to_frame()["bootstrap_p"][3] > 0.05
    assert len(choose_classes(table_of(MIXED), samples=0).fits) == 2


def test_the_bound_on_the_gain_covers_the_sum_of_greatest_likelihoods():
    """Two classes fit any 2×2 table exactly, so the greatest likelihood is the saturated one."""
    records, gain = 12, 100
    tables = np.array([t for t in np.ndindex((records + 1,) * 4) if sum(t) == records])
    greatest = factorial(records) * ((tables / records) ** tables / factorial(tables)).prod(axis=1)
    bound = mixture_bound(gain, 2, (2, 2), np.array([records]))
    assert bound.value >= greatest.sum() * math.exp(-gain / 2)
    assert mixture_bound(20, 2, (2, 2), np.array([records])) is None


@pytest.mark.parametrize("options", [{}, {"scores": {"x": [0, 1, 2]}}, {"covariates": "x"}])
def test_the_short_search_for_more_classes_finds_a_real_gain(options):
    table = mw.tabulate(records(300, gaps=0.05))
    one, two = (mw.latent_class(table, classes, starts=5, **options) for classes in (1, 2))
    gain = gain_from_more_classes(one.family.data, one.family.solution.point, 2, 0)
    assert gain == pytest.approx(one.g2 - two.g2, abs=0.1)


def test_compare_never_uses_chi_squared_between_numbers_of_classes():
    fits = [mw.latent_class(table_of(MIXED), classes, starts=3) for classes in (1, 2)]
    assert mw.compare(fits)[1].p_method.startswith("simulated")


def test_compare_refuses_a_fit_that_left_out_the_incomplete_records():
    table = mw.tabulate(records(100, gaps=0.1).drop(columns="x"))
    with pytest.raises(mw.InputError, match="different records"):
        mw.compare(mw.fit(table, "mutual"), mw.latent_class(table, 2, starts=1))


def test_weights_give_design_based_errors_and_tests():
    frame = records(400).drop(columns="x")
    plain = mw.latent_class(mw.tabulate(frame), 2)
    copies = pd.concat([frame.assign(family=np.arange(400))] * 3, ignore_index=True)
    fits = [
        mw.latent_class(mw.tabulate(copies.assign(w=weight), weight="w", cluster="family"), 2)
        for weight in (1.0, 250.5)
    ]
    for fit in fits:  # three copies of each record hold no more than one
        assert fit.shares == pytest.approx(plain.shares, abs=1e-5)
        assert fit.shares_se == pytest.approx(plain.shares_se, rel=0.15)
        assert fit.p_value == pytest.approx(plain.asymptotic_p, abs=0.1)
        assert fit.p_value == pytest.approx(fits[0].p_value, rel=1e-3)
    assert fits[0].bivariate_residuals.iloc[0] == pytest.approx(
        plain.bivariate_residuals.iloc[0], rel=0.1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 0}, "classes must be a whole number"),
        ({"classes": 101}, "past the limit"),
        ({"classes": 2, "covariates": [*"ABC"]}, "leaves no item"),
        ({"classes": 2, "scores": {"C": [1, 2]}}, "a number for each of its levels"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(mw.MultiwayError, match=message):
        mw.latent_class(table_of(MIXED), **options)
