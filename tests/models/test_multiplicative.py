import json
import pickle

import numpy as np
import pandas as pd
import pytest

import multiway as mw
from tests.reference import CASES, DATA, case_table, check, load, table_of

UNIDIFF = "[A,C][B,C] + Unidiff(A, B, by=C)"


def mobility():
    counts = load("mobility_countries").margin("Father", "Son", "Country").counts
    return mw.Table(counts, {"A": range(5), "B": range(5), "C": ["US", "UK", "Japan"]})


@pytest.mark.parametrize("name", ["hair.rc1", "hair.rc2", "mental.rc1", "mental.rc2"])
def test_reference_scores(name):
    case = CASES[name]
    fit = mw.fit(case_table(case), case["spec"]["model"])
    check(case, g2=fit.g2, df=fit.df)
    dimensions = int(name[-1])
    for part in ("phi", "row_scores", "column_scores"):
        by_dimension = getattr(fit, part).estimate.reshape(dimensions, -1)
        check(case, **{f"{part}_{d}": values for d, values in enumerate(by_dimension, 1)})


def test_reference_unidiff():
    fit = mw.fit(mobility(), UNIDIFF)
    check("mobility.unidiff", g2=fit.g2, df=fit.df, layer_factors=fit.layer_factors.estimate)
    logs = np.log(fit.fitted.counts[..., 0])
    pattern = fit.pattern.estimate.reshape(5, 5)
    assert np.diff(np.diff(pattern, axis=0)) == pytest.approx(np.diff(np.diff(logs, axis=0)))


@pytest.mark.parametrize(
    ("model", "df"),
    [
        ("[A,C][B,C] + RC(A, B, dim=2, by=C)", 30),
        ("[A,C][B,C] + RC(A, B, equal=true, by=C) + Diag(A, B)", 37),
        ("[A,C][B,C] + RC(A, B):C", 27),
        ("[A,C][B,C] + RC(A, B):Lin(C) + RC(A, C)", 41),
        (UNIDIFF, 30),
    ],
)
def test_degrees_of_freedom(model, df):
    assert mw.fit(mobility(), model).df == df


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (". + RC(A, B, dim=2)", "uniform"),
        (". + RC(A, B, equal=true) + Diag(A, B)", "uniform"),
        ("[A,C][B,C] + RC(A, B, by=C)", "uniform"),
        (UNIDIFF, "uniform"),
    ],
)
def test_errors_are_those_of_the_delta_method(model, weights):
    """On a table that obeys the model, refitting nudged counts gives the exact derivative."""
    table = mobility() if "C]" in model else mobility().margin("A", "B")
    exact = mw.fit(table, model).fitted
    fit = mw.fit(exact, model, score_weights=weights)
    slopes = []
    for cell, count in enumerate(exact.counts.flat):
        nudged = exact.counts.copy()
        nudged.flat[cell] += 1e-4 * count
        moved = fit.family.refit(exact.with_counts(nudged)).coefficients("sum", 0.95)
        slopes.append((moved.estimate - fit.coefficients["estimate"]) / (1e-4 * count**0.5))
    assert fit.coefficients["se"].to_numpy() == pytest.approx(
        np.linalg.norm(slopes, axis=0), rel=2e-3, abs=1e-6
    )


@pytest.mark.parametrize("weights", ["marginal", "uniform"])
def test_normalised_scores_rebuild_the_fit(weights):
    table = load("mental")
    fit = mw.fit(table, ". + RC(Mental, SES, dim=2)", score_weights=weights)
    rows, columns = (s.estimate.reshape(2, -1) for s in (fit.row_scores, fit.column_scores))
    for scores, totals in ((rows, table.counts.sum(1)), (columns, table.counts.sum(0))):
        masses = totals / table.n if weights == "marginal" else np.ones(len(totals)) / len(totals)
        assert scores @ masses == pytest.approx(0, abs=1e-12)
        assert scores * masses @ scores.T == pytest.approx(np.eye(2))
    assert (rows[:, 0] < 0).all()
    linear = fit.coefficients["estimate"].to_numpy()
    logs = linear[0] + linear[1:5, None] + linear[5:11] + rows.T * fit.phi.estimate @ columns
    assert np.exp(logs) == pytest.approx(fit.fitted.counts)


def test_separate_scores_by_layer_are_separate_fits():
    table = mobility()
    fit = mw.fit(table, "[A,C][B,C] + RC(A, B):C")
    alone = [mw.fit(table.select(C=layer), "rc") for layer in table.levels["C"]]
    assert fit.g2 == pytest.approx(sum(one.g2 for one in alone))
    assert fit.phi.estimate == pytest.approx([one.phi.estimate[0] for one in alone])
    assert fit.phi.se == pytest.approx([one.phi.se[0] for one in alone])


def test_equal_scores_allow_a_negative_association():
    scores = np.array([-1.5, -0.5, 0.5, 1.5]) / np.sqrt(1.25)
    table = mw.Table(100 * np.exp(-0.4 * np.outer(scores, scores)), dict.fromkeys("AB", range(4)))
    fit = mw.fit(table, ". + RC(A, B, equal=true)", score_weights="uniform")
    assert (fit.phi.estimate[0], *fit.row_scores.estimate) == pytest.approx((-0.4, *scores))
    assert fit.df == 6


GNM = json.loads((DATA / "gnm_best_of_20.json").read_text())


@pytest.mark.parametrize("case", GNM["cases"], ids=lambda case: case["model"])
def test_never_worse_than_twenty_starts_of_gnm(case):
    counts = np.array(case["counts"])
    table = mw.Table(counts, dict(zip("ABC", map(range, counts.shape), strict=False)))
    fit = mw.fit(table, case["model"])
    assert fit.g2 <= case["g2"] + 1e-6
    assert fit.fitted.counts.sum(axis=0) == pytest.approx(counts.sum(axis=0), abs=1e-2)


def test_an_infinite_estimate_is_reported():
    fit = mw.fit(table_of([[9, 0, 0], [4, 6, 5], [3, 8, 7], [5, 4, 9]]), "rc")
    assert fit.phi.estimate[0] == np.inf
    assert np.isnan(fit.row_scores.estimate).all()
    assert fit.zero_cells == [("a1", "b2"), ("a1", "b3")]
    assert "runs to infinity" in str(fit)
    assert (
        json.loads(json.dumps(fit.to_dict(), allow_nan=False))["associations"][0]["finite"] is False
    )


def test_tiny_fitted_counts_are_not_taken_for_infinity():
    scores = np.linspace(-1, 1, 12)
    expected = 1e4 * np.exp(-8 * np.subtract.outer(scores, scores) ** 2)
    fit = mw.fit(table_of(np.random.default_rng(0).poisson(expected)), "rc")
    assert 0 < fit.fitted.counts.min() < 1e-8
    assert (fit.df, fit.associations()[0].finite) == (100, True)


def test_an_empty_pair_leaves_the_layer_factors_finite():
    table = mobility()
    counts = table.counts.copy()
    counts[0, 4] = 0
    fit = mw.fit(table.with_counts(counts), UNIDIFF)
    excluded = mw.fit(table.exclude([{"A": "0", "B": "4"}]), UNIDIFF)
    assert (fit.g2, fit.df) == (pytest.approx(excluded.g2), excluded.df)
    assert fit.layer_factors.estimate == pytest.approx(excluded.layer_factors.estimate)
    assert fit.layer_factors.se == pytest.approx(excluded.layer_factors.se)
    assert fit.pattern["A[0]:B[4]"].estimate == -np.inf


@pytest.mark.parametrize("weights", ["marginal", "uniform"])
def test_an_empty_level_changes_nothing(weights):
    counts = load("mental").counts
    whole, padded = (
        mw.fit(table_of(c), "rc", score_weights=weights)
        for c in (counts, np.insert(counts, 0, 0, axis=0))
    )
    assert (padded.g2, padded.df, padded.aic) == pytest.approx((whole.g2, whole.df, whole.aic))
    assert np.isnan(padded.row_scores.estimate[0])
    assert padded.row_scores.estimate[1:] == pytest.approx(whole.row_scores.estimate)
    assert padded.row_scores.se[1:] == pytest.approx(whole.row_scores.se)


def test_an_excluded_diagonal_is_a_free_one():
    table = mobility().margin("A", "B")
    free = mw.fit(table, ". + RC(A, B, equal=true) + Diag(A, B)", score_weights="uniform")
    without = mw.fit(
        table.exclude(np.eye(5, dtype=bool)), ". + RC(A, B, equal=true)", score_weights="uniform"
    )
    assert (without.g2, without.df) == (pytest.approx(free.g2), free.df)
    assert without.phi.se == pytest.approx(free.phi.se)


@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1e9])
def test_the_scale_of_the_counts_does_not_move_the_scores(scale):
    fit = mw.fit(table_of(load("mental").counts * scale), ". + RC(A, B, dim=2)")
    check("mental.rc2", g2=fit.g2 / scale, df=fit.df, row_scores_2=fit.row_scores.estimate[4:])


def test_exact_independence_has_no_scores():
    fit = mw.fit(table_of(np.outer([10, 20, 30, 15], [4, 5, 6])), "rc")
    assert (fit.g2, fit.df) == (pytest.approx(0, abs=1e-8), 2)
    assert fit.phi.estimate[0] == pytest.approx(0, abs=1e-5)
    assert np.isnan(fit.row_scores.estimate).all()


def test_two_rows_have_fixed_scores():
    fit = mw.fit(table_of([[10, 20, 30], [25, 20, 9]]), "rc", score_weights="uniform")
    assert (*fit.row_scores.estimate, *fit.row_scores.se) == pytest.approx((-1, 1, 0, 0))


def test_an_offset_is_kept_out_of_the_scores():
    table = load("mental")
    exposure = np.random.default_rng(0).uniform(1, 3, table.shape)
    exact = mw.fit(table, "rc")
    exposed = table.with_counts(exact.fitted.counts * exposure)
    fit = mw.fit(exposed, "rc", offset=np.log(exposure), score_weights="uniform")
    assert fit.phi.estimate == pytest.approx(
        mw.fit(table, "rc", score_weights="uniform").phi.estimate
    )


def test_sampling_weights():
    table = mw.tabulate(
        pd.read_csv(DATA / "cluster_sample.csv").eval("B = 10 * B + C"),
        ["A", "B"],
        weight="weight",
        strata="stratum",
        cluster="cluster",
    )
    fit, naive = mw.fit(table, "rc"), mw.fit(mw.Table(table.sample_counts, table.levels), "rc")
    assert fit.phi.estimate == pytest.approx(naive.phi.estimate)
    assert fit.phi.se != pytest.approx(naive.phi.se, rel=0.02)
    assert fit.df > 0
    assert 0 < fit.p_value != naive.p_value


def test_it_is_a_fit_like_any_other():
    table = load("mental")
    fit = pickle.loads(pickle.dumps(mw.fit(table, "rc")))
    assert fit.leverage.sum() == pytest.approx(fit.n_parameters)
    logs = np.diff(np.diff(np.log(fit.fitted.counts), axis=0)).ravel()
    assert fit.odds_ratios("Mental", "SES", log=True).estimate == pytest.approx(logs)
    test = mw.compare(mw.fit(table, "uniform"), fit)[1].test
    assert (test.statistic, test.df) == (pytest.approx(9.8951235502 - 3.5705624512), 6)
    assert mw.compare(mw.fit(table, "row-plus-column"), fit)[1].test is None
    assert "<svg" in mw.mosaic(fit).svg()
    with pytest.raises(mw.UnsupportedError, match="no layer factors"):
        _ = fit.layer_factors


def test_too_many_parameters_are_refused():
    with pytest.raises(mw.LimitError, match="log-multiplicative"):
        mw.fit(table_of(np.ones((60, 60, 2))), UNIDIFF)


def test_too_many_cells_for_a_product_are_refused():
    table = mw.Table(np.ones((101,) * 3), dict.fromkeys("ABC", range(101)))
    with pytest.raises(mw.LimitError, match="cells times terms in a log-multiplicative"):
        mw.fit(table, ". + RC(A, B)")
