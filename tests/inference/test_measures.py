import json
import pickle

import numpy as np
import pytest
from scipy import stats

from multiway import InputError, Table, UnsupportedError, logit
from multiway.inference.measures import measure_functions as functions
from multiway.inference.measures.agreement import kappa
from multiway.inference.measures.association import measures
from multiway.inference.measures.odds_ratio_tables import odds_ratios
from multiway.inference.measures.polychoric import polychoric, tetrachoric
from multiway.inference.measures.two_by_two import odds_ratio, risk_difference, risk_ratio
from tests.reference import CASES, case_table, check, load, table_of

NAMED = [c for c in CASES.values() if c.get("spec", {}).get("kind") == "measure"]
GENERAL = {**functions.NOMINAL, **functions.ORDINAL, "kappa": functions.kappa}
FOURFOLD = {**functions.FOURFOLD, **functions.EFFECTS}
EFFECTS = [odds_ratio, risk_ratio, risk_difference]


@pytest.mark.parametrize("case", NAMED, ids=lambda case: case["id"])
def test_reference_measures(case):
    name, table = case["spec"]["name"], case_table(case)
    if name.startswith("kappa"):
        result = kappa(table, weights=name.partition("_")[2] or None)
    else:
        result = measures(table)[name]
    check(case, estimate=result.estimate, se=result.se)


def test_reference_odds_ratios():
    wald = odds_ratio(load("berkeley"), "Gender", "Admit", method="wald")
    pooled = odds_ratio(load("berkeley"), given="Dept")
    (lower, upper), (pooled_lower, pooled_upper) = wald.interval, pooled.interval
    check("berkeley.odds_ratio", estimate=wald.estimate, lower=lower, upper=upper)
    check("berkeley.mantel_haenszel", odds_ratio=pooled.estimate, lower=pooled_lower)
    check("berkeley.mantel_haenszel", upper=pooled_upper)


def test_reference_latent_correlations():
    result = tetrachoric(load("berkeley"), "Gender", "Admit")
    check("berkeley.tetrachoric", estimate=result.estimate, se=result.se)
    result, two_step = polychoric(load("mental")), polychoric(load("mental"), method="two-step")
    check("mental.polychoric", estimate=result.estimate, se=result.se, two_step=two_step.estimate)
    assert two_step.se == pytest.approx(result.se, rel=0.03)


@pytest.mark.parametrize("name", [*GENERAL, *FOURFOLD])
def test_gradients_and_batches(name):
    rng, measure = np.random.default_rng(1), (GENERAL | FOURFOLD)[name]
    size = 4 if name in GENERAL else 2
    p = rng.dirichlet(np.ones(size**2), (2, 3)).reshape(2, 3, size, size)
    step = 1e-6 * (rng.dirichlet(np.ones(size**2)).reshape(size, size) - p)
    value, gradient = measure(p)
    change = (measure(p + step).value - measure(p - step).value) / 2
    assert (gradient * step).sum(axis=(-2, -1)) == pytest.approx(change, rel=1e-4, abs=1e-13)
    assert value[1, 2] == pytest.approx(measure(p[1, 2]).value)


def test_empty_levels_and_scale_change_no_measure():
    counts = np.array([[12, 3, 7], [5, 9, 16], [1, 4, 8]])
    padded = np.insert(np.insert(counts, 1, 0, axis=0), 3, 0, axis=1)
    plain, large = measures(table_of(counts)), measures(table_of(padded * 10**10))
    for name, result in plain.items():
        assert large[name].estimate == pytest.approx(result.estimate)
        assert large[name].se * 1e5 == pytest.approx(result.se)


def test_undefined_measures_say_why():
    found = measures(table_of([[3, 0], [7, 0]]))
    for name in ("gamma", "tau_b", "cramer_v", "lambda", "gk_tau", "uncertainty", "tetrachoric"):
        assert np.isnan(found[name].estimate)
        assert "undefined, as" in found[name].notes[-1]
    assert "undefined, as" in kappa(table_of([[5, 0], [0, 0]])).notes[-1]
    assert "undefined, as" in odds_ratio(table_of([[3, 0], [7, 0]])).notes[-1]
    assert json.dumps(pickle.loads(pickle.dumps(found)).to_dict(), allow_nan=False)


def test_a_sample_on_the_boundary_gets_no_interval_of_zero_width():
    found = measures(table_of([[4, 0], [3, 7]]))
    for name in ("gamma", "tetrachoric"):
        assert found[name].estimate == pytest.approx(1)
        assert np.isnan(found[name].interval).all()


@pytest.mark.parametrize("rho", [-0.95, 0.3, 0.99])
def test_polychoric_recovers_the_correlation_of_exact_probabilities(rho):
    cuts = np.stack(np.meshgrid([-9, -1, 0, 2, 9], [-9, -0.5, 0.3, 9], indexing="ij"), axis=-1)
    corners = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(cuts)
    counts = np.round(1e9 * np.diff(np.diff(corners, axis=0), axis=1).clip(0))
    assert polychoric(table_of(counts)).estimate == pytest.approx(rho, abs=1e-5)


def test_polychoric_bears_an_outlier_far_from_the_diagonal():
    counts = np.diag([10**5] * 5)
    counts[0, 4] = 1
    assert 0.99 < polychoric(table_of(counts)).estimate < 1
    assert tetrachoric(table_of([[4e9, 1], [2, 3e9]])).estimate == 1


@pytest.mark.parametrize("counts", [[[7, 27], [1, 33]], [[40, 12], [18, 30]], [[2, 1], [3, 9]]])
def test_intervals_agree_with_their_definitions(counts):
    from scipy.optimize import minimize_scalar

    (a, b), (c, d) = counts
    n, first, second = a + b + c + d, a + b, c + d
    links = {
        odds_ratio: lambda t, p: t * p / (1 - p + t * p),
        risk_ratio: lambda t, p: t * p,
        risk_difference: lambda t, p: t + p,
    }
    for effect, link in links.items():
        for limit in effect(table_of(counts)).interval:

            def fitted(p, limit=limit, link=link):
                return np.array([link(limit, p), 1 - link(limit, p), p, 1 - p])

            grid = np.linspace(0, 1, 10001)
            inside = grid[(fitted(grid) > 0).all(axis=0)]
            best = minimize_scalar(
                lambda p: -np.log(fitted(p)) @ [a, b, c, d],
                bounds=inside[[0, -1]],
                options={"xatol": 1e-12},
            )
            expected = fitted(best.x) * [first, first, second, second]
            x2 = ((np.ravel(counts) - expected) ** 2 / expected).sum()
            assert x2 * (n - 1) / n == pytest.approx(stats.chi2.isf(0.05, 1), rel=1e-5)
    ratio, difference = risk_ratio(table_of(counts)), risk_difference(table_of(counts))
    assert (ratio.se / ratio.estimate) ** 2 == pytest.approx(b / a / first + d / c / second)
    assert difference.se**2 == pytest.approx(a * b / first**3 + c * d / second**3)


def test_zero_cells_keep_their_score_intervals():
    table = table_of([[0, 10], [4, 6]])
    for effect in odds_ratio, risk_ratio:
        result = effect(table)
        assert result.estimate == result.interval[0] == 0
        assert 0.5 < result.interval[1] < 1
        assert effect(table, exposed="a2").interval == pytest.approx(
            (1 / result.interval[1], np.inf)
        )
    # With no events the limit is Wilson's for the first risk.
    z2 = stats.chi2.isf(0.05, 1) * 30 / 29
    limits = risk_difference(table_of([[0, 10], [0, 20]])).interval
    assert limits == pytest.approx((-z2 / (20 + z2), z2 / (10 + z2)))


@pytest.mark.parametrize("effect", EFFECTS)
def test_score_and_wald_intervals_meet_in_the_billions(effect):
    table = table_of([[3e9, 2e9], [1e9, 7e9]])
    score, wald = effect(table), effect(table, method="wald")
    assert score.interval == pytest.approx(wald.interval, abs=1e-3 * wald.se)


@pytest.mark.parametrize("effect", EFFECTS)
def test_pooled_errors_match_simulation(effect):
    rng = np.random.default_rng(2)
    sizes, risks = rng.integers(2, 9, (60, 2)), np.array([0.5, 0.3])
    results = []
    for _ in range(300):
        events = rng.binomial(sizes, risks)
        result = effect(table_of(np.stack([events, sizes - events], axis=-1)), given="A")
        results.append((result.estimate, result.se))
    estimates, errors = np.transpose(results)
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.12)


def test_risks_are_of_yes_among_the_exposed():
    table = Table([[90, 10], [70, 30]], {"Smokes": ["no", "yes"], "Ill": ["no", "yes"]})
    assert risk_ratio(table).estimate == pytest.approx(3)
    assert risk_difference(table, event="no").estimate == pytest.approx(-0.2)
    with pytest.raises(InputError, match="level of Ill"):
        risk_ratio(table, event="maybe")


@pytest.mark.parametrize(
    ("rows", "columns", "risk"),
    [
        (["no", "yes"], ["no", "yes"], 3),
        (["control", "treated"], [0, 1], 3),
        ([1, 2], [False, True], 3),
        ([0, 1], ["alive", "dead"], 3),
        (["treated", "control"], ["yes", "no"], 9 / 7),
        (["treated", "control"], ["cured", "ill"], 9 / 7),
    ],
)
def test_the_default_comparison_keeps_the_odds_ratio_of_the_table(rows, columns, risk):
    table = Table([[90, 10], [70, 30]], {"X": rows, "Y": columns})
    assert risk_ratio(table).estimate == pytest.approx(risk)
    assert odds_ratio(table).estimate == pytest.approx(27 / 7)
    if risk == 3:
        slope = logit(table, "Y ~ X").coefficients.estimate.iloc[1]
        assert np.exp(slope) == pytest.approx(27 / 7)


def test_yes_is_the_event_and_the_exposure_wherever_it_stands():
    table = Table([[30, 70], [10, 90]], {"Smokes": ["yes", "no"], "Ill": ["yes", "no"]})
    for effect in EFFECTS:
        assert effect(table.order(Ill=["no", "yes"])) == effect(table)


def test_tables_of_odds_ratios():
    counts = np.array([[12, 3, 7], [5, 9, 16], [1, 4, 8]])
    first = {
        "local": 12 * 9 / (3 * 5),
        "global": 12 * 37 / (10 * 6),
        "continuation": 12 * 37 / (10 * 6),
        "local-global": 12 * 25 / (10 * 5),
    }
    for kind, value in first.items():
        assert odds_ratios(table_of(counts), kind=kind).array[0, 0, 0] == pytest.approx(value)
    last = odds_ratios(table_of(counts), kind="global")["a1 to a2 | a3; b1 to b2 | b3"]
    assert last.interval == pytest.approx(odds_ratio(table_of([[29, 23], [5, 8]])).interval)
    layers = odds_ratios(load("berkeley"), by="Dept", method="wald")
    alone = odds_ratio(load("berkeley").select(Dept="C"), method="wald")
    assert (layers["C"].se, *layers["C"].interval) == pytest.approx((alone.se, *alone.interval))


def test_kappa_pairs_levels_by_label():
    full = Table([[9, 2, 0], [1, 7, 0], [2, 3, 0]], {"A": [*"xyz"], "B": [*"xyz"]})
    short = Table([[2, 9], [7, 1], [3, 2]], {"A": [*"xyz"], "B": [*"yx"]})
    for weights in None, "linear", np.eye(3):
        one, other = kappa(full, weights=weights), kappa(short, weights=weights)
        assert (one.estimate, one.se) == pytest.approx((other.estimate, other.se))


def test_refusals():
    with pytest.raises(InputError, match="two levels of B, which has 3"):
        odds_ratio(table_of([[1, 2, 3], [4, 5, 6]]))
    with pytest.raises(InputError, match="name the row and column"):
        measures(load("berkeley"))
    with pytest.raises(UnsupportedError, match="whole counts"):
        odds_ratio(table_of([[1.5, 2], [3, 4]]), method="exact")
    with pytest.raises(InputError, match="weights must be 2×2"):
        kappa(table_of([[1, 2], [3, 4]]), weights=[[0, 1], [1, 0]])


def test_a_very_precise_estimate_prints_enough_digits():
    shown = str(odds_ratio(table_of([[1e12, 1e12], [1e12, 1e12]])))
    assert "0.9999961 to 1.000004" in shown
