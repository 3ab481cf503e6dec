import pickle
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings

import multiway as mw
from tests.oracles import design_matrix, facial_cells, random_problem, seeds
from tests.reference import CASES, case_table, cases, check, load, table_of


def named(table, generators):
    return [[table.variables[axis] for axis in axes] for axes in generators]


def assert_margins_match(fit, rtol=1e-7):
    for generator in fit.model.generators:
        observed = fit.table.margin(*generator).counts
        np.testing.assert_allclose(fit.fitted.margin(*generator).counts, observed, rtol=rtol)


@pytest.mark.parametrize(
    "case",
    [
        case
        for case in cases("loglinear", "nonexistent_mle")
        if case.values[0].get("spec", {}).get("kind") == "loglinear"
        and "x2" in case.values[0]["values"]
    ],
)
def test_reference_fits(case):
    fit = mw.fit(case_table(case), case["spec"]["model"])
    got = {
        "g2": fit.g2,
        "x2": fit.x2,
        "df": fit.df,
        "p_value": fit.asymptotic_p,
        "fitted": fit.fitted.counts,
        "facial_cells": np.count_nonzero(fit.fitted.counts),
        "rank_on_face": np.count_nonzero(fit.fitted.counts) - fit.df,
        "rank_full": fit.n_parameters,
    }
    check(case, **{name: got[name] for name in case["values"]})
    assert np.flatnonzero(fit.fitted.counts == 0).tolist() == case.get(
        "outside_facial_set_rows", []
    )


@pytest.mark.parametrize("case", cases("structural_zeros"))
def test_reference_structural_zeros(case):
    table = load(case["table"])
    zeros = np.isin(np.arange(table.size), case["structural_zero_rows"]).reshape(table.shape)
    fit = mw.fit(table.exclude(zeros), case["model"].split()[0])
    check(case, g2=fit.g2, x2=fit.x2, df=fit.df, fitted=fit.fitted.counts)
    assert fit.residuals().isna().to_numpy().tolist() == zeros.ravel().tolist()


def test_reference_coefficients():
    frame = mw.fit(load("berkeley"), "two-way").coefficients
    for name in CASES["berkeley.coefficients"]["values"]:
        column = "se" if name.endswith("_se") else "estimate"
        check("berkeley.coefficients", **{name: frame.loc[name.removesuffix("_se"), column]})


def test_reference_residuals_and_divergences():
    fit = mw.fit(load("berkeley"), "Admit ⊥ Gender | Dept")
    kinds = ["pearson", "deviance", "adjusted", "standardized_deviance", "freeman_tukey"]
    check("berkeley.residuals", fitted=fit.fitted.counts, **{k: fit.residuals(k) for k in kinds})
    powers = {"-2": -2, "-1": -1, "-1/2": -0.5, "2/3": 2 / 3, "1": 1, "2": 2}
    divergences = {f"lambda_{name}": fit.power_divergence(power) for name, power in powers.items()}
    check("berkeley.power_divergence", **divergences)
    assert fit.residuals("adjusted")["A", "Female", "Admitted"] == pytest.approx(4.153, abs=1e-3)


def test_offset_reference_coding_and_influence_agree_with_statsmodels():
    table = load("hair_eye_sex")
    offset = np.random.default_rng(1).normal(0, 0.3, table.shape)
    fit = mw.fit(table, "[Hair,Eye][Sex]", offset=offset)
    formula = "count ~ Hair*Eye + Sex"
    peer = sm.GLM.from_formula(
        formula, table.to_frame(), family=sm.families.Poisson(), offset=offset.ravel()
    ).fit(tol=1e-12)
    ours = fit.estimates("reference").to_frame()
    names = [
        name.replace("[T.", "[").replace("Intercept", "intercept") for name in peer.params.index
    ]
    assert sorted(ours.index) == sorted(names)
    np.testing.assert_allclose(ours.loc[names, "estimate"], peer.params, atol=1e-7)
    np.testing.assert_allclose(ours.loc[names, "se"], peer.bse, rtol=1e-6)
    np.testing.assert_allclose(ours.loc[names, ["lower", "upper"]], peer.conf_int(), atol=1e-6)
    influence = peer.get_influence()
    np.testing.assert_allclose(fit.influence["leverage"], influence.hat_matrix_diag, rtol=1e-6)
    np.testing.assert_allclose(fit.influence["cooks_distance"], influence.cooks_distance[0], 1e-5)


def test_exposures_add_when_a_variable_is_summed_out():
    table = load("berkeley")
    exposure = np.random.default_rng(2).uniform(1, 3, table.shape)
    summed = mw.fit(table, "Dept + Admit", offset=np.log(exposure))
    direct = mw.fit(table.margin("Dept", "Admit"), "mutual", offset=np.log(exposure.sum(axis=1)))
    assert summed.g2 == pytest.approx(direct.g2)
    assert any("summed over Gender" in note for note in summed.notes)


def test_criteria_follow_their_definitions():
    fit = mw.fit(load("titanic"), "[CGA][CS][GAS]")
    observed, expected = fit.table.counts, fit.fitted.counts
    assert (fit.df, fit.n_parameters) == (7, 23)
    assert fit.aic == pytest.approx(fit.g2 + 46)
    assert fit.bic == pytest.approx(fit.g2 + 23 * np.log(2201))
    seen = observed > 0
    assert fit.loglik == pytest.approx((observed[seen] * np.log(expected[seen] / 2201)).sum())
    assert fit.dissimilarity == pytest.approx(np.abs(observed - expected).sum() / 4402)
    assert "4 cells fitted as zero: Class=Crew, Age=Child" in str(fit)
    assert pickle.loads(pickle.dumps(fit)).to_dict() == fit.to_dict()


def test_sampling_schemes_change_only_the_errors_of_fixed_terms():
    table = table_of([[30, 10], [20, 40]])
    poisson = mw.fit(table, "A*B").estimates("reference")
    multinomial = mw.fit(table, "A*B", sampling="multinomial").estimates("reference")
    by_rows = mw.fit(table, "A*B", fixed="A").estimates("reference")
    assert poisson["intercept"].se ** 2 == pytest.approx(1 / 30)
    assert multinomial["intercept"].se ** 2 == pytest.approx(1 / 30 - 1 / 100)
    assert by_rows["intercept"].se ** 2 == pytest.approx(1 / 30 - 1 / 40)
    assert by_rows["A[a2]:B[b2]"].se == pytest.approx(poisson["A[a2]:B[b2]"].se)


def test_a_model_without_the_fixed_margin_is_refused():
    with pytest.raises(mw.ModelError, match=r"\[Dept,Gender\]"):
        mw.fit(load("berkeley"), "[Dept,Admit][Gender,Admit]", fixed=["Dept", "Gender"])


def test_fitted_odds_ratios():
    table = load("berkeley")
    common = mw.fit(table, "two-way").odds_ratios("Gender", "Admit", log=True)
    want = CASES["berkeley.coefficients"]["values"]
    assert common.estimate == pytest.approx([4 * want["Gender[Male]:Admit[Admitted]"]])
    assert common.se == pytest.approx([4 * want["Gender[Male]:Admit[Admitted]_se"]])
    each = mw.fit(table, "saturated").odds_ratios("Gender", "Admit")
    first = each["Gender[Male/Female]:Admit[Admitted/Rejected] | Dept[A]"]
    assert first.estimate == pytest.approx(512 * 19 / (313 * 89))


def test_empty_levels_add_no_df():
    fit = mw.fit(table_of([[12, 0, 7], [0, 0, 0], [5, 0, 16]]), "mutual")
    assert (fit.x2, fit.df, fit.n_parameters) == (pytest.approx(6.319892), 1, 3)
    assert fit.test("pearson").asymptotic_p == pytest.approx(0.011939, abs=1e-6)
    assert any("A=a2, B=b2" in note for note in fit.notes)
    assert not fit.inestimable


def test_an_estimate_that_does_not_exist_is_named():
    table = table_of([[[0, 6], [4, 9]], [[7, 3], [5, 0]]])
    fit = mw.fit(table, "[AB][AC][BC]")
    assert (fit.g2, fit.df, fit.p_value) == (0, 0, None)
    assert fit.fitted == table
    assert fit.zero_cells == [("a1", "b1", "c1"), ("a2", "b2", "c2")]
    assert {"A[a1]:B[b1]", "A[a1]:C[c1]", "B[b1]:C[c1]"} <= set(fit.inestimable)
    assert "cannot be estimated" in str(fit)


@settings(max_examples=150)
@given(seeds)
def test_face_df_and_likelihood_equations_on_sparse_tables(seed):
    counts, generators = random_problem(seed)
    zeros = (counts == 0) & (np.random.default_rng(seed).random(counts.shape) < 0.2 * (seed % 2))
    table = table_of(counts, structural_zeros=zeros)
    fit = mw.fit(table, named(table, generators))
    matrix = design_matrix(counts.shape, generators)
    face = facial_cells(matrix, counts.ravel(), ~zeros.ravel())
    expected = fit.fitted.counts.ravel()
    assert ((expected > 0) == face).all()
    assert fit.df == face.sum() - np.linalg.matrix_rank(matrix[face])
    assert_margins_match(fit)
    logs = np.log(expected[face])
    np.testing.assert_allclose(
        matrix[face] @ np.linalg.lstsq(matrix[face], logs)[0], logs, atol=1e-7
    )
    assert fit.leverage.sum() == pytest.approx(face.sum() - fit.df)


@given(seeds)
def test_order_of_variables_and_levels_does_not_matter(seed):
    counts, generators = random_problem(seed)
    rng = np.random.default_rng(seed)
    table = table_of(counts)
    shuffled = table.order(
        *map(str, rng.permutation(table.variables)),
        {name: rng.permutation(labels) for name, labels in table.levels.items()},
    )
    first, second = (mw.fit(t, named(table, generators)) for t in (table, shuffled))
    assert (first.df, first.n_parameters) == (second.df, second.n_parameters)
    assert first.g2 == pytest.approx(second.g2, abs=1e-7)
    restored = second.fitted.order(*table.variables, table.levels)
    np.testing.assert_allclose(restored.counts, first.fitted.counts, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "order", "strength", "n"),
    [
        ((2,) * 12, 2, 1.5, 1e5),
        ((2,) * 12, 3, 0.1, 400),
        ((4,) * 7, 2, 0.2, 2e4),
        ((7, 2, 40, 3, 5), 2, 1.0, 3e3),
        ((3,) * 5, 2, 4.0, 1e11),
        ((30, 30, 30), 2, 2.0, 1e6),
    ],
)
def test_the_optimum_is_reached_on_large_and_strongly_associated_tables(shape, order, strength, n):
    rng = np.random.default_rng(3)
    logs = np.zeros(shape)
    for pair in combinations(range(len(shape)), 2):
        logs = logs + rng.normal(0, strength, [d if a in pair else 1 for a, d in enumerate(shape)])
    counts = rng.poisson(n * np.exp(logs) / np.exp(logs).sum())
    assert_margins_match(mw.fit(table_of(counts), f".^{order}"), rtol=1e-6)


def test_huge_counts_keep_the_digits_of_a_small_statistic():
    counts = 10**12 * np.ones((2, 2)) + 10**6 * np.array([[1, -1], [-1, 1]])
    assert mw.fit(table_of(counts), "mutual").g2 == pytest.approx(4, rel=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": [1, 2]}, "shape"),
        ({"offset": [[0, np.inf], [0, 0]]}, "finite"),
        ({"sampling": "binomial"}, "multinomial"),
        ({"sampling": "poisson", "fixed": "A"}, "go together"),
        ({"fixed": "Z"}, "unknown variable 'Z'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(mw.InputError, match=message):
        mw.fit(table_of([[1, 2], [3, 4]]), "mutual", **options)


def test_an_empty_table_is_refused():
    with pytest.raises(mw.InputError, match="empty"):
        mw.fit(table_of(np.zeros((2, 2))), "mutual")
