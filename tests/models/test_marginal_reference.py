"""Marginal models against values from other programs."""

import numpy as np
import pytest

import multiway as mw
from multiway import constraints as c
from tests.reference import CASES, case_table, check, load

FIRST = {"Sex": "male", "Age": "30_or_under"}


@pytest.mark.parametrize("number", range(1, 7))
@pytest.mark.parametrize("extent", ["first", "all"])
def test_cazzaro_odds_ratio_models(extent, number):
    case = CASES[f"cazzaro.{extent}.{number}"]
    spec = case["spec"]
    constraints = [
        c.odds_ratios(spec["row"], spec["col"], kind=kind, model=model, by=spec["by"])
        for kind, model in spec["constraints"].items()
    ]
    fit = mw.fit_marginal(case_table(case), *constraints)
    check(case, g2=fit.g2, df=fit.df, p_value=fit.asymptotic_p)


@pytest.mark.parametrize("extent", ["first", "all"])
def test_continuation_symmetry_is_on_the_better_branch(extent):
    table = load("waiting_room").select(FIRST if extent == "first" else {})
    by = [name for name in FIRST if name in table.variables]
    fit = mw.fit_marginal(table, c.continuation_symmetry("Time", "Comfort", by=by))
    check(f"cazzaro.{extent}.7", g2=fit.g2, df=fit.df, p_value=fit.asymptotic_p)


def test_cazzaro_models_by_name():
    table = load("waiting_room").select(FIRST)
    check("cazzaro.first.5", g2=mw.fit_marginal(table, c.double_linear("Time", "Comfort")).g2)
    check("cazzaro.first.6", g2=mw.fit_marginal(table, c.double_uniform("Time", "Comfort")).g2)


def test_marginal_homogeneity_and_its_wald_test():
    fit = mw.fit_marginal(load("vision_women"), c.homogeneity("Right", "Left"))
    check("vision.marginal_homogeneity", g2=fit.g2, df=fit.df)
    check("vision.marginal_tests", bhapkar=fit.wald_test().statistic)
    assert fit.score_test().statistic == pytest.approx(fit.x2)


def test_bidirected_graphs():
    import networkx as nx

    hair = mw.fit_marginal(load("hair_eye_sex"), c.bidirected([("Eye", "Hair"), ("Hair", "Sex")]))
    check("hair.bidirected", g2=hair.g2, df=hair.df)
    chain = mw.fit_marginal(load("lsat7"), c.bidirected(nx.path_graph(["Q1", "Q2", "Q3", "Q4"])))
    check("lsat7.bidirected_chain", g2=chain.g2, df=chain.df)


def test_overlapping_independences_are_the_bidirected_chain():
    statements = c.independence("Q1", ["Q3", "Q4"]), c.independence(["Q1", "Q2"], "Q4")
    fit = mw.fit_marginal(load("lsat7"), *statements)
    check("lsat7.bidirected_chain", g2=fit.g2, df=fit.df)


def test_simultaneous_homogeneity_on_the_full_table():
    pairs = c.homogeneity("Age7", "Age9"), c.homogeneity("Age8", "Age10")
    fit = mw.fit_marginal(load("wheeze"), *pairs)
    check("wheeze.simultaneous_homogeneity", g2=fit.g2, df=fit.df, wald=fit.wald_test().statistic)


def test_positive_local_odds_ratios():
    table = load("mental")
    fit = mw.fit_marginal(table, c.odds_ratios(*table.variables, model="positive"))
    check(
        "mental.positive_local",
        g2=fit.g2,
        active_constraints=fit.active_constraints,
        fitted=fit.fitted.counts,
    )


@pytest.mark.parametrize(
    ("case", "estimator"),
    [
        ("hair.minimum_chi_squared", "minimum-chi-squared"),
        ("hair.minimum_modified_chi_squared", "neyman"),
    ],
)
def test_minimum_chi_squared_estimators(case, estimator):
    table = load("hair_eye_sex").margin("Hair", "Eye")
    for fit in (
        mw.fit(table, "[Hair][Eye]", estimator=estimator),
        mw.fit_marginal(table, c.independence("Hair", "Eye"), estimator=estimator),
    ):
        check(case, statistic=fit.statistic, df=fit.df, fitted=fit.fitted.counts)


@pytest.mark.parametrize("estimator", ["neyman", "gsk"])
def test_least_squares_homogeneity(estimator):
    fit = mw.fit_marginal(load("vision_women"), c.homogeneity("Right", "Left"), estimator=estimator)
    case = "vision.minimum_modified_marginal_homogeneity"
    check(case, statistic=fit.statistic, df=fit.df, fitted=fit.fitted.counts)


def test_least_squares_logits():
    logits = c.logits("Admit", by=["Dept", "Gender"], event="Admitted")
    fit = mw.fit_marginal(load("berkeley"), logits, estimator="gsk")
    check("berkeley.gsk_logit", statistic=fit.statistic, df=fit.df)
    for name in ("intercept", "Dept[F]", "Gender[Female]"):
        estimate = fit.estimates()[name]
        check("berkeley.gsk_logit", **{name: estimate.estimate, f"{name}_se": estimate.se})
    counts = fit.fitted.select(Dept="A", Gender="Male").counts
    check("berkeley.gsk_logit", intercept=np.log(counts[0] / counts[1]))


def test_least_squares_loglinear_model_gives_the_same_logits():
    fit = mw.fit(load("berkeley"), "two-way", estimator="gsk")
    ratio = fit.odds_ratios("Admit", "Gender", log=True)
    values = {"Gender[Female]": -ratio.estimate, "Gender[Female]_se": ratio.se}
    check("berkeley.gsk_logit", statistic=fit.statistic, df=fit.df, **values)
