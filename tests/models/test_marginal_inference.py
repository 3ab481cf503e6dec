"""Standard errors, tests and intervals of marginal models, and their command."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import multiway as mw
from multiway import constraints as c
from tests.reference import DATA, check, load, table_of, table_path

GLOBAL = c.odds_ratios("A", "B", kind="global")
COUNTS = np.array([[42.0, 25, 13], [21, 40, 22], [11, 24, 47]])


def numerical_se(counts, estimate):
    """The delta-method error, by refitting with each count moved."""
    steps = 1e-3 * np.eye(counts.size).reshape(-1, *counts.shape)
    slope = np.array([estimate(counts + s) - estimate(counts - s) for s in steps]) / 2e-3
    return np.sqrt(counts.ravel() @ slope**2)


def test_errors_are_the_delta_method():
    def estimate(counts):
        return mw.fit_marginal(table_of(counts), GLOBAL).estimates().estimate[0]

    fit = mw.fit_marginal(table_of(COUNTS), GLOBAL)
    wanted = numerical_se(fit.fitted.counts, estimate)
    assert fit.estimates().se == pytest.approx([wanted], rel=1e-4)
    assert fit.quantities().se == pytest.approx([wanted] * 4, rel=1e-4)


def test_sandwich_errors_under_a_wrong_working_model():
    counts = np.random.default_rng(0).gamma(2, 30, (2, 2, 3))
    free = c.odds_ratios("A", "B", model="free")

    def fitted(counts, **options):
        return mw.fit_marginal(table_of(counts), free, model="[A,C][B,C]", **options)

    wanted = numerical_se(counts, lambda moved: fitted(moved).estimates().estimate[0])
    assert fitted(counts, sandwich=True).estimates().se[0] == pytest.approx(wanted, rel=1e-4)
    assert fitted(counts).estimates().se[0] != pytest.approx(wanted, rel=1e-2)


def test_constraints_within_a_working_model():
    table = load("waiting_room")
    uniform = c.odds_ratios("Time", "Comfort", by=["Sex", "Age"])
    fit = mw.fit_marginal(table, uniform, model="two-way")
    same = mw.fit(table, ".^2 - Time:Comfort + Lin(Time):Lin(Comfort)")
    assert (fit.g2, fit.df) == (pytest.approx(same.g2), same.df)
    assert fit.leverage.to_numpy() == pytest.approx(same.leverage.to_numpy(), abs=1e-7)


def test_wald_and_score_tests_within_a_working_model():
    table = load("berkeley")
    fit = mw.fit_marginal(table, c.independence("Admit", "Gender", given="Dept"), model="two-way")
    ratio = mw.fit(table, "two-way").odds_ratios("Admit", "Gender", log=True)
    assert fit.wald_test().statistic == pytest.approx((ratio.estimate[0] / ratio.se[0]) ** 2)
    counts = table.margin("Dept", "Admit", "Gender").counts
    n, rows, columns = counts.sum(axis=(1, 2)), counts.sum(axis=2), counts.sum(axis=1)
    excess = (counts[:, 0, 0] - rows[:, 0] * columns[:, 0] / n).sum()
    cochran = excess**2 / (rows.prod(axis=1) * columns.prod(axis=1) / n**3).sum()
    assert (fit.score_test().statistic, fit.score_test().df) == (pytest.approx(cochran), 1)


def test_odds_ratios_linear_in_a_covariate():
    table, years = load("coal_miners"), 2000.0 + np.arange(9)
    options = {"by": "Age", "across": "Lin(Age)", "scores": {"Age": years}}
    fit = mw.fit_marginal(table, c.odds_ratios("Breathlessness", "Wheeze", **options))
    same = mw.fit(table, ".^2 + Lin(Age):Lin(Breathlessness):Lin(Wheeze)")
    ratios = same.odds_ratios("Breathlessness", "Wheeze", log=True)
    assert (fit.g2, fit.df) == (pytest.approx(same.g2), 7)
    assert fit.quantities().se == pytest.approx(ratios.se)
    assert fit.estimates().estimate[1] == pytest.approx(np.diff(ratios.estimate)[0])


def test_cumulative_logits_are_proportional_odds():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    rows, columns = np.repeat(np.indices((3, 3)).reshape(2, -1), COUNTS.ravel().astype(int), axis=1)
    model = OrderedModel(columns, np.eye(3)[rows, 1:], distr="logit")
    wanted = model.fit(method="newton", disp=False).params[:2]
    fit = mw.fit_marginal(table_of(COUNTS), c.logits("B", by="A"), fixed="A")
    assert fit.estimates().estimate[2:] == pytest.approx(wanted, abs=1e-5)


def test_repeated_logits_without_an_effect_are_homogeneity():
    table, ages = load("wheeze"), ["Age7", "Age8", "Age9", "Age10"]
    fit = mw.fit_marginal(table, c.logits(*ages, by="Smoke", model="Smoke"))
    same = mw.fit_marginal(table, c.homogeneity(*ages, by="Smoke"))
    assert (fit.g2, fit.df) == (pytest.approx(same.g2), 6)
    share, logit = same.quantities()["P(Age7 = 1) | Smoke[0]"], fit.estimates()["intercept"]
    assert logit.estimate == pytest.approx(np.log(share.estimate / (1 - share.estimate)))
    assert logit.se == pytest.approx(share.se / (share.estimate * (1 - share.estimate)))


def test_a_level_that_one_variable_lacks():
    frame = pd.DataFrame({"A": [1, 1, 2, 3, 3, 2], "B": [1, 2, 1, 1, 2, 2]})
    fit = mw.fit_marginal(mw.tabulate(frame), c.homogeneity("A", "B"))
    same = mw.fit_marginal(table_of([[1, 1, 0]] * 3), c.homogeneity("A", "B"))
    assert (fit.g2, fit.fitted.shape) == (pytest.approx(same.g2), (3, 3))


def test_levels_are_matched_by_label():
    table = load("vision_women").order(Left=["3", "1", "4", "2"])
    check(
        "vision.marginal_homogeneity", g2=mw.fit_marginal(table, c.homogeneity("Right", "Left")).g2
    )


def test_other_variables_follow_the_margin():
    table = load("hair_eye_sex")
    fit = mw.fit_marginal(table, c.independence("Eye", "Sex"))
    eye, sex = table.axes(["Eye", "Sex"])

    def cross_products(p):
        margin = p.sum(axis=0) if eye < sex else p.sum(axis=0).T
        return (margin - np.outer(margin.sum(axis=1), margin.sum(axis=0)))[1:, 1:]

    same = mw.fit_marginal(table, c.function(cross_products), starts=1)
    assert fit.fitted.counts == pytest.approx(same.fitted.counts)
    assert (fit.df, fit.n_parameters) == (same.df, same.n_parameters)
    assert fit.residuals("adjusted").to_numpy() == pytest.approx(
        same.residuals("adjusted").to_numpy()
    )
    change = np.arange(table.size) % 5.0
    assert fit.family.project(change) == pytest.approx(same.family.project(change))


def test_incomplete_records_count_where_they_can():
    frame = pd.DataFrame({"A": [*"uuvvuv"], "B": [*"uvvuvv"], "C": [*"xyxy", None, None]})
    fit = mw.fit_marginal(mw.tabulate(frame), c.homogeneity("A", "B"))
    assert (fit.n, fit.table.variables) == (6, ("A", "B"))


def test_general_forms_match_the_named_constraint():
    table = load("vision_women")
    sums = np.vstack([np.kron(np.eye(4), np.ones(4)), np.kron(np.ones(4), np.eye(4))])
    design = np.vstack([np.eye(4)] * 2)
    for constraint in (
        c.generalized_loglinear(np.eye(8), sums, design),
        c.linear(sums, design),
        c.function(lambda p: p.sum(axis=0) - p.sum(axis=1)),
        c.function(lambda p: [float(abs(x)) for x in p.sum(axis=0)] - p.sum(axis=1)),
    ):
        fit = mw.fit_marginal(table, constraint, starts=1)
        check("vision.marginal_homogeneity", g2=fit.g2, df=fit.df)


def test_product_multinomial_mean_scores():
    means = np.kron(np.eye(3), [1, 2, 3])
    constraint = c.linear(means, np.vander([0, 1, 2], 2))
    fit = mw.fit_marginal(table_of(COUNTS), constraint, fixed="A", estimator="gsk")
    shares = COUNTS / COUNTS.sum(axis=1, keepdims=True)
    observed = shares @ [1, 2, 3]
    errors = np.sqrt((shares @ [1, 4, 9] - observed**2) / COUNTS.sum(axis=1))
    wanted, covariance = np.polyfit([0, 1, 2], observed, 1, w=1 / errors, cov="unscaled")
    assert fit.estimates().estimate == pytest.approx(wanted)
    assert fit.estimates().se == pytest.approx(np.sqrt(covariance.diagonal()))
    likeliest = mw.fit_marginal(table_of(COUNTS), constraint, fixed="A")
    assert (likeliest.df, likeliest.fitted.counts.sum(axis=1)) == (1, pytest.approx([80, 83, 82]))


@pytest.mark.parametrize("events", [0, 3])
def test_score_interval_of_a_proportion_is_wilsons(events):
    found = mw.fit_marginal(table_of([events, 20 - events])).interval(
        lambda p: p[0], method="score"
    )
    wanted = stats.binomtest(events, 20).proportion_ci(method="wilson")
    assert found.interval == pytest.approx(tuple(wanted), abs=1e-7)


@pytest.mark.parametrize("counts", [[[9, 3], [4, 8]], [[5, 0], [2, 6]]])
def test_profile_limits_raise_g2_to_the_critical_value(counts):
    table = table_of(counts)
    found = mw.fit_marginal(table, c.odds_ratios("A", "B")).interval("local A:B")
    by_function = mw.fit_marginal(table).interval(lambda p: p[0, 0] * p[1, 1] / p[0, 1] / p[1, 0])
    assert np.log(by_function.interval) == pytest.approx(found.interval, rel=1e-6)
    assert np.isfinite(found.interval).tolist() == [True, np.all(counts)]
    for limit in filter(np.isfinite, found.interval):
        held = mw.fit(table, "mutual", offset=[[limit, 0], [0, 0]])
        assert held.g2 == pytest.approx(stats.chi2.isf(0.05, 1), abs=1e-6)


def test_one_inequality_halves_the_tail():
    table = table_of([[60, 40], [45, 55]])
    tail = mw.fit(table, "mutual").asymptotic_p
    right, wrong = (
        mw.fit_marginal(table, c.odds_ratios("A", "B", model=model)).order_tests()
        for model in ("positive", "negative")
    )
    assert [test.p_value for test in right] == pytest.approx([tail / 2, 1])
    assert [test.p_value for test in wrong] == pytest.approx([1, tail / 2])


def test_chi_bar_weights_of_a_simple_order():
    """Three equal samples in order have the weights 1/3, 1/2 and 1/6."""
    table = table_of([[110, 90], [85, 115], [95, 105]])
    fit = mw.fit_marginal(table, c.stochastic_order("B", across="A"))
    null, unrestricted = fit.order_tests()
    for test, weights in ((null, [1 / 2, 1 / 6]), (unrestricted, [1 / 2, 1 / 3])):
        wanted = stats.chi2.sf(test.statistic, [1, 2]) @ weights
        assert test.p_value == pytest.approx(wanted, abs=4 * test.p_error)


def test_equalities_and_inequalities_together():
    table = table_of(COUNTS[::-1])
    fit = mw.fit_marginal(table, GLOBAL, c.odds_ratios("A", "B", kind="global", model="positive"))
    assert (fit.g2, fit.df) == (pytest.approx(mw.fit(table, "mutual").g2), 4)
    assert fit.asymptotic_p == pytest.approx(stats.chi2.sf(fit.g2, [3, 4]).mean(), rel=1e-6)


def test_sparse_tables_are_simulated_unless_the_margins_are_full():
    fit = mw.fit_marginal(table_of([[3, 1], [4, 2]]), c.homogeneity("A", "B"))
    assert fit.p_method.startswith("simulated")
    table = table_of(np.random.default_rng(0).poisson(0.8, (3,) * 7))
    assert mw.fit_marginal(table, c.homogeneity(*"ABCDEFG")).p_method == "chi-squared"


def test_weighted_tables_match_the_loglinear_fit():
    table = mw.read(
        DATA / "cluster_sample.csv", weight="weight", strata="stratum", cluster="cluster"
    )
    pair = table.variables[:2]
    table = table.margin(*pair).order(**{name: table.levels[name] for name in pair})
    fit = mw.fit_marginal(table, c.odds_ratios(*pair))
    same = mw.fit(table, "{0} + {1} + Lin({0}):Lin({1})".format(*pair))
    assert fit.quantities().se == pytest.approx(same.odds_ratios(*pair, log=True).se)
    independent = mw.fit_marginal(table, c.independence(*pair))
    # The loglinear fit takes its design effects at the observed counts, and this at the fitted.
    assert independent.p_value == pytest.approx(mw.fit(table, "mutual").p_value, abs=0.01)
    assert "Rao-Scott" in independent.wald_test().p_method


def test_compare_finds_the_nesting():
    table = load("vision_women")
    rows = mw.compare(
        mw.fit(table, "symmetry"), mw.fit_marginal(table, c.homogeneity("Right", "Left"))
    )
    assert (rows[1].versus, rows[1].test.df) == (0, 3)


def test_results_pickle_and_become_json():
    fit = pickle.loads(pickle.dumps(mw.fit_marginal(table_of(COUNTS), GLOBAL)))
    assert len(json.loads(json.dumps(fit.to_dict(), allow_nan=False))["quantities"]) == 4


@pytest.mark.parametrize(
    ("constraint", "options", "message"),
    [
        (lambda: c.homogeneity("A"), {}, "two or more"),
        (lambda: c.homogeneity("A", "Z"), {}, "unknown variable 'Z'"),
        (lambda: c.odds_ratios("A", "A"), {}, "twice|repeat"),
        (lambda: c.odds_ratios("A", "B", kind="globl"), {}, "did you mean 'global'"),
        (lambda: c.odds_ratios("A", "B", across="equal"), {}, "needs strata"),
        (lambda: c.linear([1, 2, 3]), {}, "3 columns, and the table has 4 cells"),
        (lambda: c.function(lambda p: p[5]), {}, "array of shape"),
        (lambda: c.function(lambda p: np.log(-p[0, 0])), {}, "finite"),
        (lambda: c.bidirected([("A", "B", "C")]), {}, "two different variables"),
        (lambda: "[A][B]", {}, "expected constraints"),
        (lambda: c.independence("A", "B"), {"estimator": "gsk"}, "a count that it needs is zero"),
        (lambda: c.independence("A", "B"), {"starts": 0}, "whole number from 1"),
    ],
)
def test_refusals(constraint, options, message):
    with pytest.raises(mw.MultiwayError, match=message):
        mw.fit_marginal(table_of([[3, 0], [2, 5]]), constraint(), **options)


def test_unordered_levels_and_huge_problems_are_refused():
    frame = pd.DataFrame({"A": ["low", "high", "mid"], "B": ["x", "y", "x"]})
    with pytest.raises(mw.InputError, match="no known order"):
        mw.fit_marginal(mw.tabulate(frame), GLOBAL)
    with pytest.raises(mw.LimitError, match="constrained quantities"):
        mw.fit_marginal(table_of(np.ones((65, 65))), GLOBAL)
    with pytest.raises(mw.LimitError, match="quantities times cells"):
        mw.fit_marginal(table_of(np.ones((14,) * 5)), c.homogeneity(*"ABCDE"))


def test_command(run):
    vision, room = table_path("vision_women"), table_path("waiting_room")
    result = run("marginal", vision, "--homogeneity", "Right,Left", "--tests", "--json").json
    check("vision.marginal_homogeneity", g2=result["g2"], df=result["df"])
    ratios = ["--odds-ratios", "Time,Comfort,local-continuation,row", "--by", "Sex,Age"]
    check("cazzaro.all.3", g2=run("marginal", room, *ratios, "--json").json["g2"])
    graph = ["--bidirected", "Eye:Hair,Hair:Sex", "--json"]
    check("hair.bidirected", g2=run("marginal", table_path("hair_eye_sex"), *graph).json["g2"])
    out = run("marginal", vision, "--logits", "Right,Left", "--profile", "Occasion[Left]").out
    assert "profile likelihood" in out
    assert "give a constraint" in run("marginal", vision).err
    assert "--kind goes with" in run("marginal", vision, "--homogeneity", "A,B", "--kind", "x").err
