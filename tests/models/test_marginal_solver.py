"""The constrained solver on hard tables, against a general optimiser and what defines it."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import minimize

import multiway as mw
from multiway import constraints as c
from tests.reference import load, table_of

KINDS = ["local", "global", "continuation", "reverse-continuation"]


def halves(kind, cut):
    below = slice(0, cut + 1) if kind in ("global", "reverse-continuation") else slice(cut, cut + 1)
    above = slice(cut + 1, None if kind in ("global", "continuation") else cut + 2)
    return below, above


def log_odds_ratios(p, row_kind, column_kind):
    values = np.zeros((p.shape[0] - 1, p.shape[1] - 1))
    for i, j in np.ndindex(values.shape):
        (a, b), (x, y) = halves(row_kind, i), halves(column_kind, j)
        values[i, j] = np.log(p[a, x].sum() * p[b, y].sum() / (p[a, y].sum() * p[b, x].sum()))
    return values


def optimiser_g2(counts, function, kind):
    """G² by SLSQP on the probabilities, from the even table."""
    shares, seen = counts.ravel() / counts.sum(), counts.ravel() > 0
    result = minimize(
        lambda p: shares[seen] @ np.log(shares[seen] / p[seen]),
        np.full(counts.size, 1 / counts.size),
        method="SLSQP",
        bounds=[(1e-9, 1)] * counts.size,
        constraints=[
            {"type": "eq", "fun": lambda p: p.sum() - 1},
            {"type": kind, "fun": lambda p: np.ravel(function(p.reshape(counts.shape)))},
        ],
        options={"ftol": 1e-13, "maxiter": 300},
    )
    return 2 * counts.sum() * result.fun


def sparse_counts(rng, shape):
    while True:
        counts = rng.poisson(rng.gamma(1, 3, shape))
        if not counts.all() and counts.sum(axis=0).all() and counts.sum(axis=1).all():
            return counts


@pytest.mark.parametrize("seed", range(16))
def test_odds_ratio_models_agree_with_an_optimiser(seed):
    counts = sparse_counts(np.random.default_rng(seed), (3, 3 + seed % 2))
    kinds, model = (KINDS[seed // 4], KINDS[seed % 4]), ["uniform", "row", "positive"][seed % 3]
    shape = {"uniform": lambda x: np.diff(x.ravel()), "row": np.diff, "positive": np.ravel}[model]
    fit = mw.fit_marginal(
        table_of(counts), c.odds_ratios("A", "B", kind="-".join(kinds), model=model)
    )
    wanted = optimiser_g2(
        counts, lambda p: shape(log_odds_ratios(p, *kinds)), "ineq" if model == "positive" else "eq"
    )
    assert fit.g2 == pytest.approx(wanted, abs=2e-5)


@pytest.mark.parametrize("seed", range(8))
def test_homogeneity_and_order_agree_with_an_optimiser(seed):
    counts = sparse_counts(np.random.default_rng(seed), (4, 4))

    def excess(p):
        return np.cumsum(p.sum(axis=1) - p.sum(axis=0))[:-1]

    for constraint, kind in ((c.homogeneity, "eq"), (c.stochastic_order, "ineq")):
        fit = mw.fit_marginal(table_of(counts), constraint("A", "B"))
        assert fit.g2 == pytest.approx(optimiser_g2(counts, excess, kind), abs=2e-5)


def test_an_empty_cell_takes_mass():
    fit = mw.fit_marginal(table_of([[3, 10], [0, 2]]), c.homogeneity("A", "B"))
    assert fit.fitted.counts == pytest.approx(np.array([[3, 5], [5, 2]]), abs=1e-7)
    assert (fit.df, fit.g2) == (1, pytest.approx(20 * np.log(2)))


def test_a_cell_that_only_just_stays_empty_is_exactly_zero():
    counts = np.array([[5, 4, 0], [0, 5, 4], [4, 0, 5]])
    fit = mw.fit_marginal(table_of(counts), c.homogeneity("A", "B"))
    assert np.array_equal(fit.fitted.counts > 0, counts > 0)
    assert fit.g2 == pytest.approx(0, abs=1e-8)


def test_agreeing_category_adds_no_df():
    counts = [[20, 9, 1, 0], [2, 15, 12, 0], [8, 1, 12, 0], [0, 0, 0, 8]]
    fit = mw.fit_marginal(table_of(counts), c.homogeneity("A", "B"))
    assert (fit.df, fit.n_parameters) == (2, 13)


@pytest.mark.parametrize(
    "counts",
    [
        [[4, 2, 0, 0], [1, 5, 2, 0], [0, 0, 0, 0], [0, 1, 3, 6]],
        [[3, 1, 0], [0, 4, 2], [0, 0, 5]],
        np.eye(8) * 5,
        [[4e9, 2e9, 1], [1e9, 3e9, 2e9], [0, 1e9, 5e9]],
        [[0.5, 1.25, 0.1], [0.3, 0.2, 2.5]],
    ],
)
def test_local_odds_ratios_are_the_loglinear_models(counts):
    table = table_of(counts)
    for model, text in (("uniform", "Lin(A):Lin(B)"), ("row", "A:Lin(B)"), ("zero", "A")):
        fit = mw.fit_marginal(table, c.odds_ratios("A", "B", model=model))
        same = mw.fit(table, f"A + B + {text}")
        assert (fit.df, fit.n_parameters) == (same.df, same.n_parameters)
        assert fit.g2 == pytest.approx(same.g2, rel=1e-7, abs=1e-7)
        assert fit.leverage.to_numpy() == pytest.approx(same.leverage.to_numpy(), abs=1e-5)


def test_no_estimate_where_the_loglinear_one_does_not_exist():
    table = table_of([[[0, 6], [4, 9]], [[7, 3], [5, 0]]])
    fit = mw.fit_marginal(table, c.odds_ratios("A", "B", by="C", across="equal"))
    assert (fit.df, len(fit.zero_cells), len(fit.inestimable)) == (0, 2, 1)


def test_structural_zeros_give_quasi_independence():
    table = load("vision_women").exclude(np.eye(4, dtype=bool))
    fit, same = mw.fit_marginal(table, c.independence("Right", "Left")), mw.fit(table, "mutual")
    assert (fit.g2, fit.df) == (pytest.approx(same.g2), same.df)


def test_an_empty_level_changes_nothing():
    counts = load("mental").counts
    padded = np.insert(counts, [2, 4], 0, axis=0)
    for kind, model in (("global", "uniform"), ("continuation", "column"), ("local", "positive")):
        constraint = c.odds_ratios("A", "B", kind=kind, model=model)
        fit, same = (mw.fit_marginal(table_of(each), constraint) for each in (padded, counts))
        assert (fit.df, fit.aic) == (same.df, pytest.approx(same.aic))


def test_redundant_constraints_count_once():
    table = load("mental")
    zeros = [c.odds_ratios("Mental", "SES", kind=kind, model="zero") for kind in KINDS]
    fit, same = mw.fit_marginal(table, zeros, starts=1), mw.fit(table, "mutual")
    assert (fit.g2, fit.df) == (pytest.approx(same.g2), 15)


def test_a_maximum_at_a_singular_point_of_the_constraints():
    counts = np.array([[30, 4, 0, 17], [0, 28, 29, 111], [9, 18, 6, 9], [4, 35, 0, 0]])
    fit = mw.fit_marginal(table_of(counts), c.double_uniform("A", "B"))
    fitted = fit.fitted.counts
    assert np.abs(np.diff(log_odds_ratios(fitted, "local", "continuation"), axis=1)).max() < 1e-8
    assert np.abs(np.diff(log_odds_ratios(fitted, "continuation", "local"), axis=0)).max() < 1e-8
    assert fit.g2 <= mw.fit(fit.table, "mutual").g2 + 1e-4


def test_a_bidirected_chain_on_a_table_that_is_mostly_empty():
    table = load("rochdale")
    names = table.variables
    fit = mw.fit_marginal(table, c.bidirected(list(pairwise(names))))
    for gap in range(1, 7):
        joint = fit.fitted.counts.sum(axis=gap).reshape(2**gap, -1)
        product = np.outer(joint.sum(axis=1), joint.sum(axis=0)) / table.n
        assert joint == pytest.approx(product, abs=1e-7)
    assert fit.g2 < mw.fit(table, "mutual").g2


def test_strata_solved_apart_or_together_agree():
    table = table_of(np.random.default_rng(0).poisson(4, (3, 3, 40)) * (np.arange(40) != 7))
    constraint = c.odds_ratios("A", "B", kind="global", by="C")
    fit = mw.fit_marginal(table, constraint)
    singles = [table.select(C=level) for level in table.levels["C"]]
    fits = [mw.fit_marginal(t, c.odds_ratios("A", "B", kind="global")) for t in singles if t.n]
    assert (fit.g2, fit.df) == (pytest.approx(sum(f.g2 for f in fits)), sum(f.df for f in fits))
    assert fit.estimates().se[0] == pytest.approx(fits[0].estimates().se[0])


def test_one_level_variables_leave_nothing_to_constrain():
    table = table_of([[3, 4, 5]])
    for constraint in (
        c.odds_ratios("A", "B", kind="global"),
        c.independence("A", "B"),
        c.logits("A"),
    ):
        fit = mw.fit_marginal(table, constraint)
        assert (fit.g2, fit.df, fit.p_value) == (0, 0, None)
        assert "on 0 df" in str(fit)


def test_contradictory_constraints_are_named():
    first = c.linear([1, 1, 0, 0], value=0.3, name="first row")
    second = c.linear([1, 0, 1, 0], value=0.5, name="first column")
    constraints = c.homogeneity("A", "B"), first, c.independence("A", "B"), second
    named = "^'marginal homogeneity of A and B', 'first row' and 'first column' contradict"
    with pytest.raises(mw.ModelError, match=named):
        mw.fit_marginal(table_of([[3, 9], [5, 2]]), constraints)


def test_a_constraint_that_excludes_an_observed_cell():
    with pytest.raises(mw.ModelError, match="cannot hold where the table has records"):
        mw.fit_marginal(table_of([[3, 9], [5, 2]]), c.linear([1, 0, 0, 0], value=-0.1))


@pytest.mark.parametrize(
    ("kind", "counts"),
    [
        ("local", [[0, 1, 0, 2, 2, 0], [0, 1, 0, 0, 0, 0], [1, 2, 0, 0, 1, 2]]),
        ("continuation", [[3, 0, 3, 1, 0, 1, 0, 0], [0, 4, 5, 1, 5, 2, 1, 1]]),
    ],
)
def test_df_under_separation_is_that_of_the_logit_model(kind, counts):
    counts = np.reshape(counts, (3, 2, 3) if kind == "local" else (2, 4, 2))
    table = mw.Table(counts, dict(zip("ABC", map(range, counts.shape), strict=True)))
    fit = mw.fit_marginal(table, c.logits("A", by=["B", "C"], kind=kind), fixed=["B", "C"])
    logit = mw.logit(table, "A ~ B + C", kind=kind.replace("local", "adjacent"))
    assert logit.separated
    assert (fit.g2, fit.df) == pytest.approx((logit.g2, logit.df))


@pytest.mark.parametrize("n", [40, 10**9])
def test_margins_of_a_large_table_are_solved_as_the_same_matrix_would_be(n):
    rng = np.random.default_rng(n)
    counts = rng.multinomial(n, rng.dirichlet(np.full(3**7, 0.1))).reshape((3,) * 7)
    table = mw.Table(counts, dict.fromkeys("ABCDEFG", range(3)))
    codes = np.indices(counts.shape).reshape(7, -1)
    rows = [(codes[k] == level) * 1 - (codes[0] == level) for k in range(1, 7) for level in (0, 1)]
    named, spelled = (
        mw.fit_marginal(table, k) for k in (c.homogeneity(*"ABCDEFG"), c.linear(rows))
    )
    assert (named.g2, named.df) == pytest.approx((spelled.g2, spelled.df))


def test_a_narrow_branch_is_found():
    """Most starts end at independence, with G² 42.54."""
    counts = np.array([[0, 9, 0, 0], [0, 1, 8, 0], [1, 1, 0, 0], [0, 3, 2, 7]])
    table = mw.Table(counts, dict.fromkeys("AB", range(4)))
    fit = mw.fit_marginal(table, c.double_uniform("A", "B"))
    p = fit.fitted.counts
    assert fit.g2 < 36.08
    assert np.ptp(log_odds_ratios(p, "local", "continuation"), axis=1).max() < 1e-8
    assert np.ptp(log_odds_ratios(p, "continuation", "local"), axis=0).max() < 1e-8


def test_a_few_records_among_billions_share_out_a_large_fitted_count():
    counts = np.array([[[1e9, 3e9], [1, 3]], [[2, 0], [2e9, 1e9]]])
    table = mw.Table(counts, dict.fromkeys("ABC", range(2)))
    margin = np.kron(np.eye(4), [1, 1])
    fit = mw.fit_marginal(table, c.generalized_loglinear([[1, -1, -1, 1]], margin))
    assert fit.g2 == pytest.approx(mw.fit(table, "[A][B]").g2, rel=1e-10)
