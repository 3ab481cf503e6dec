import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.linalg import null_space

import multiway as mw
from multiway.models.structured import linear_terms
from tests.oracles import design_matrix, facial_cells, seeds
from tests.reference import CASES, DATA, case_table, check, load, table_of

LINEAR = [
    name
    for name, case in CASES.items()
    if case["topic"] in ("association", "square") and "x2" in case["values"]
]
SLOPES = {
    "mental.uniform": "Lin(Mental):Lin(SES)",
    "vision.uniform": "Lin(Right):Lin(Left)",
    "vision.ordinal_quasi_symmetry": "Lin(Left)",
}


def square(counts, **options):
    labels = [f"v{i}" for i in range(len(counts))]
    return mw.Table(counts, dict.fromkeys("ABC"[: np.ndim(counts)], labels), **options)


def indicators(codes):
    return np.equal.outer(codes.ravel(), np.unique(codes)).astype(float)


def assert_is_the_fit_of(fit, matrix, allowed=None):
    """The face, df, likelihood equations and leverages that define the fit of a design."""
    counts, expected = fit.table.counts.ravel(), fit.fitted.counts.ravel()
    face = facial_cells(matrix, counts, allowed)
    assert np.array_equal(expected > 0, face)
    assert fit.df == face.sum() - np.linalg.matrix_rank(matrix[face])
    assert matrix.T @ expected == pytest.approx(matrix.T @ counts, rel=1e-8, abs=1e-7)
    assert np.log(expected[face]) @ null_space(matrix[face].T) == pytest.approx(0, abs=1e-6)
    weighted = matrix * np.sqrt(expected)[:, None]
    hat = np.einsum("ij,ji->i", weighted, np.linalg.pinv(weighted, 1e-10))
    assert fit.leverage.to_numpy() == pytest.approx(hat, abs=1e-6)


@pytest.mark.parametrize("name", LINEAR)
def test_reference_fits(name):
    case = CASES[name]
    fit = mw.fit(case_table(case), case["spec"]["model"])
    check(case, g2=fit.g2, df=fit.df, x2=fit.x2, p_value=fit.asymptotic_p)
    check(case, n_parameters=fit.n_parameters, g2_plus_2_parameters=fit.aic)
    if name in SLOPES:
        slope = fit.estimates()[SLOPES[name]]
        check(case, beta=slope.estimate, beta_se=slope.se)


@pytest.mark.parametrize("name", [name for name in LINEAR if "spec" in CASES[name]])
def test_models_by_name(name):
    fit = mw.fit(case_table(CASES[name]), name.partition(".")[2])
    check(name, g2=fit.g2, df=fit.df)


def test_conditional_symmetry_has_a_closed_form():
    table = load("vision_women")
    counts = table.counts
    above, below = np.triu(counts, 1).sum(), np.tril(counts, -1).sum()
    fit = mw.fit(table, "conditional symmetry")
    expected = np.triu(counts + counts.T, 1) * above / (above + below)
    assert np.triu(fit.fitted.counts, 1) == pytest.approx(expected)
    assert fit.estimates()["Upper(Right, Left)"].estimate == pytest.approx(np.log(above / below))
    assert fit.df == 5


def test_local_odds_ratios():
    fit = mw.fit(load("mental"), "uniform")
    assert fit.odds_ratios("Mental", "SES").estimate == pytest.approx(1.0949258114)
    assert "Every local odds ratio is 1.095" in str(fit)
    rows = mw.fit(load("mental"), "row-effects")
    logs = np.diff(np.diff(np.log(rows.fitted.counts), axis=0), axis=1)
    assert rows.odds_ratios("Mental", "SES", log=True).estimate == pytest.approx(logs.ravel())


def test_a_term_for_one_level_saturates_that_level_alone():
    table = load("berkeley")
    fit = mw.fit(table, "Dept*Gender + Dept*Admit + Admit:Gender:Dept[A]")
    others = [mw.fit(table.select(Dept=dept), "mutual").g2 for dept in "BCDEF"]
    assert (fit.g2, fit.df) == (pytest.approx(sum(others)), 5)
    (a, b), (c, d) = table.select(Dept="A").counts
    term = fit.estimates("reference")["Gender[Female]:Admit[Rejected]:Dept[A]"]
    assert term.estimate == pytest.approx(np.log(a * d / (b * c)))
    assert term.se == pytest.approx(np.sqrt(1 / a + 1 / b + 1 / c + 1 / d))


def test_codings_of_row_effects():
    fit = mw.fit(load("mental"), "row-effects")
    summed, relative = (
        fit.estimates(coding).to_frame().filter(like="Lin", axis=0)["estimate"].to_numpy()
        for coding in ("sum", "reference")
    )
    assert summed.sum() == pytest.approx(0, abs=1e-12)
    assert relative == pytest.approx(summed[1:] - summed[0])


@pytest.mark.parametrize("eliminate_from", [1, 10**9])
@given(seed=seeds)
def test_sparse_square_tables_against_a_plain_design(eliminate_from, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 7)
    counts = rng.poisson(rng.choice([0.4, 1, 5]), (size, size))
    counts[0, 1] += 1
    zeros = (rng.random(counts.shape) < rng.choice([0, 0.3])) & (counts == 0)
    row, column = np.indices(counts.shape)
    pairs = indicators(np.minimum(row, column) * size + np.maximum(row, column))
    main = design_matrix(counts.shape, [(0,), (1,)])
    models = {
        "symmetry": pairs,
        "quasi-symmetry": np.c_[pairs, main],
        "ordinal-quasi-symmetry": np.c_[pairs, column.ravel()],
        "conditional-symmetry": np.c_[pairs, (row < column).ravel()],
        "quasi-uniform": np.c_[
            main, (row * column).ravel(), pairs * (row == column).reshape(-1, 1)
        ],
    }
    name = list(models)[seed % len(models)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear_terms, "_WORTH_ELIMINATING", eliminate_from)
        fit = mw.fit(square(counts, structural_zeros=zeros), name)
    assert_is_the_fit_of(fit, models[name], ~zeros.ravel())


def test_elimination_changes_no_coefficient(monkeypatch):
    plain = mw.fit(load("vision_women"), "quasi-symmetry").coefficients
    monkeypatch.setattr(linear_terms, "_WORTH_ELIMINATING", 1)
    eliminated = mw.fit(load("vision_women"), "quasi-symmetry").coefficients
    assert eliminated.to_numpy() == pytest.approx(plain.to_numpy())


def test_quasi_symmetry_past_the_limit_on_parameters():
    counts = np.random.default_rng(0).poisson(3, (120, 120))
    fit = mw.fit(square(counts), "quasi-symmetry")
    fitted = fit.fitted.counts
    assert fitted + fitted.T == pytest.approx(counts + counts.T)
    assert fitted.sum(axis=0) == pytest.approx(counts.sum(axis=0))
    assert fit.leverage.sum() == pytest.approx(np.count_nonzero(fitted) - fit.df)


def test_few_terms_beside_many_generators():
    shape = (3, 4, 3, 4, 4, 4)
    counts = np.random.default_rng(0).poisson(0.8, shape)
    fit = mw.fit(table_of(counts), "[A,B][B,C][C,D][E,F] + Lin(A):Lin(F) + C:Lin(E)")
    assert type(fit.family.design).__name__ == "JoinedDesign"
    a, _, c, _, e, f = np.indices(shape).reshape(6, -1)
    main = design_matrix(shape, [(0, 1), (1, 2), (2, 3), (4, 5)])
    matrix = np.c_[main, a * f, indicators(c) * e[:, None]]
    expected = fit.fitted.counts.ravel()
    assert matrix.T @ expected == pytest.approx(matrix.T @ counts.ravel())
    assert fit.n_parameters == np.linalg.matrix_rank(matrix)
    inverse = np.linalg.pinv(matrix.T * expected @ matrix, 1e-10)
    assert fit.leverage.to_numpy() == pytest.approx(expected * (matrix @ inverse * matrix).sum(1))


def test_symmetry_of_three_variables():
    counts = np.random.default_rng(1).poisson(6, (3, 3, 3))
    orders = [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]
    fit = mw.fit(square(counts), "symmetry")
    assert fit.fitted.counts == pytest.approx(sum(map(counts.transpose, orders)) / 6)
    assert (fit.df, mw.fit(square(counts), "quasi-symmetry").df) == (17, 13)


@pytest.mark.parametrize(
    "model",
    ["symmetry", "quasi-independence", "conditional-symmetry", ". + RC(Right, Left, equal=true)"],
)
def test_levels_are_matched_by_label(model):
    table = load("vision_women")
    shuffled = table.order(Left=["3", "1", "4", "2"])
    assert mw.fit(shuffled, model).g2 == pytest.approx(mw.fit(table, model).g2)


def test_scores():
    table = load("mental")
    text = ". + Lin(Mental):Lin(SES)"
    given = mw.fit(table, text, scores={"Mental": [0, 1, 2, 5]})
    cells = np.outer([0, 1, 2, 5], np.arange(1, 7))
    assert_is_the_fit_of(given, np.c_[design_matrix((4, 6), [(0,), (1,)]), cells.ravel()])
    labelled = {"Impaired": 5, "Well": 0, "Mild": 1, "Moderate": 2}
    for same in (
        mw.fit(table, text, scores={"Mental": labelled}),
        mw.fit(table, ". + Lin(Mental, scores=[0, 1, 2, 5]):Lin(SES)"),
        mw.fit(table, ". + x", covariates={"x": cells}),
    ):
        assert same.g2 == pytest.approx(given.g2)
    assert "Impaired = 5" in str(given)


@pytest.mark.parametrize(("start", "step"), [(2001, 1), (1e9, 1), (0, 1e-9), (0, 1e9)])
def test_the_origin_and_unit_of_scores_do_not_matter(start, step):
    scores = {"Mental": start + step * np.arange(4), "SES": start + step * np.arange(6)}
    fit = mw.fit(load("mental"), "uniform", scores=scores)
    slope = fit.estimates()["Lin(Mental):Lin(SES)"]
    check("mental.uniform", g2=fit.g2, df=fit.df, beta=slope.estimate * step**2)


def test_covariates_and_topologies_are_matched_by_label():
    table = load("vision_women")
    distance = np.abs(np.subtract.outer(range(4), range(4)))
    series = pd.Series(distance.ravel(), mw.fit(table, "mutual").residuals().index)
    fit = mw.fit(table, ". + Topo(Right, Left, spec=band)", covariates={"band": distance})
    assert_is_the_fit_of(fit, np.c_[design_matrix((4, 4), [(0,), (1,)]), indicators(distance)])
    as_table = mw.Table(distance, table.levels).order(Left=["2", "4", "1", "3"])
    for band in (series[::-1].swaplevel(), series.unstack(), as_table, distance.astype(str)):
        same = mw.fit(table, ". + Topo(Right, Left, spec=band)", covariates={"band": band})
        assert same.g2 == pytest.approx(fit.g2)


def test_a_common_diagonal():
    fit = mw.fit(load("vision_women"), ". + Diag(Right, Left, common=true)")
    assert_is_the_fit_of(fit, np.c_[design_matrix((4, 4), [(0,), (1,)]), np.eye(4).ravel()])


def test_a_fixed_margin_must_be_in_the_model():
    table = load("vision_women")
    with pytest.raises(mw.ModelError, match=r"fixed the margin \[Right\]"):
        mw.fit(table, "symmetry", fixed="Right")
    check("vision.quasi_symmetry", g2=mw.fit(table, "Symm(Right, Left) + Left", fixed="Right").g2)


def test_weights_give_design_based_errors():
    frame = pd.read_csv(DATA / "cluster_sample.csv")
    design = {"weight": "weight", "strata": "stratum", "cluster": "cluster"}
    table = mw.tabulate(frame, ["A", "B"], **design)
    rescaled = mw.tabulate(frame.assign(weight=frame["weight"] * 7), ["A", "B"], **design)
    slope, same, naive = (
        mw.fit(t, "uniform").estimates()["Lin(A):Lin(B)"]
        for t in (table, rescaled, mw.Table(table.sample_counts, table.levels))
    )
    assert (same.estimate, same.se) == pytest.approx((slope.estimate, slope.se))
    assert naive.estimate == pytest.approx(slope.estimate)
    assert naive.se != pytest.approx(slope.se, rel=0.02)


def test_fits_pickle_and_compare():
    table = load("vision_women")
    fits = [pickle.loads(pickle.dumps(mw.fit(table, m))) for m in ("symmetry", "quasi-symmetry")]
    test = mw.compare(*fits)[1].test
    assert (test.statistic, test.df) == (pytest.approx(19.249187451 - 7.2707618338), 3)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("symmetry", {}, "same labels, but only Mental has 'Well'"),
        (". + Lim(SES)", {}, "did you mean 'Lin'"),
        (". + Lin(Mental, SES)", {}, "must have 1 variable"),
        (". + Symm(Mental)", {}, "2 or more variables"),
        (". + RC(Mental, SES, dims=2)", {}, "did you mean 'dim'"),
        (". + RC(Mental, SES, dim=4)", {}, "from 1 to 3"),
        (". + RC(Mental, SES, dim=1.5)", {}, "whole number"),
        (". + RC(Mental, SES, equal=maybe)", {}, "true or false"),
        (". + RC(Mental, SES, by=SES)", {}, "twice"),
        (". + RC(Mental, SES, by=Age)", {}, "unknown variable 'Age'"),
        (". + RC(Mental, SES):RC(SES, Mental)", {}, "cannot be multiplied"),
        (". + Unidiff(Mental, SES)", {}, "needs by="),
        (". + Topo(Mental, SES)", {}, "needs spec="),
        (". + Topo(Mental, SES, spec=x)", {}, "no covariate is named 'x'"),
        (". + x", {"covariates": {"x": np.ones((6, 4))}}, "4 × 6 values"),
        (". + x", {"covariates": {"x": np.full((4, 6), np.nan)}}, "finite"),
        ("uniform", {"scores": {"SES": [1, 2]}}, "must have 6 values"),
        ("uniform", {"scores": {"SES": list("abcdef")}}, "must be numbers"),
        ("uniform", {"scores": {"Mental": {"Well": 1}}}, "lack a value for Mental=Mild"),
        ("row-effects", {"scores": {"Mental": [1, 2, 3, 4]}}, "no Lin term takes them"),
        ("rc", {"score_weights": "equal"}, "unknown score weights"),
    ],
)
def test_bad_terms(model, options, message):
    with pytest.raises(mw.InputError, match=message):
        mw.fit(load("mental"), model, **options)


def test_scores_need_an_order_or_labels():
    records = pd.DataFrame({"A": ["low", "high", "mid", "low"], "B": [1, 3, 2, 2]})
    table = mw.tabulate(records)
    with pytest.raises(mw.InputError, match="no known order"):
        mw.fit(table, "uniform")
    assert mw.fit(table, "uniform", scores={"A": {"low": 1, "mid": 2, "high": 3}}).n == 4


def test_two_way_names_refuse_other_tables():
    with pytest.raises(mw.ModelError, match="for two variables, and the table has 3"):
        mw.fit(load("berkeley"), "row-effects")
