import json
import pickle
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest

import multiway as mw
from benchmarks import wide_inputs as inputs
from multiway.analysis.synthetic import synthetic_records
from multiway.formula.parser import parse
from multiway.models.graphical.wide import fit_wide
from multiway.solvers.graphs import factorisation, junction_em
from tests.reference import table_of


@pytest.fixture(params=["array", "tree"])
def route(request, monkeypatch):
    if request.param == "tree":
        monkeypatch.setattr(factorisation, "_MOST_CELLS_IN_ONE_ARRAY", 0)


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 2, 2, 2, 3, 3], 6)
    n = [12, 30, 100, 10**4, 10**10][seed % 5]
    counts = rng.multinomial(n, rng.dirichlet(np.ones(shape.prod()))).reshape(shape)
    table = table_of(counts * (0.37 if seed % 7 == 0 else 1))
    names = table.variables
    terms = [pair for pair in combinations(names, 2) if rng.random() < 0.4]
    terms += [tuple(rng.choice(names, 3, replace=False).tolist()), *zip(names)]
    return table, mw.Model(tuple(terms))


@pytest.mark.parametrize("seed", range(30))
def test_wide_and_dense_routes_agree(seed, route):
    table, model = random_case(seed)
    dense, wide = mw.fit(table, model), fit_wide(table, model)
    assert (wide.df, wide.n_parameters) == (dense.df, dense.n_parameters)
    assert wide.fitted.counts == pytest.approx(dense.fitted.counts, rel=1e-5, abs=1e-7)
    for name in ("g2", "x2", "aic", "bic", "loglik"):
        assert getattr(wide, name) == pytest.approx(getattr(dense, name), rel=1e-6, abs=1e-6)
    for coding in ("sum", "reference"):
        got, want = wide.estimates(coding), dense.estimates(coding)
        assert list(got.names) == list(want.names)
        assert got.estimate == pytest.approx(want.estimate, abs=1e-5, nan_ok=True)
        assert got.se == pytest.approx(want.se, rel=1e-4, nan_ok=True)


def clustered_answers(variables, clusters=60, size=20):
    """Only the first two answers are alike within a cluster, so no one design effect serves all."""
    rng = np.random.default_rng(3)
    cluster = np.repeat(np.arange(clusters), size)
    answers = rng.integers(0, [2, 3] * (variables // 2), (len(cluster), variables))
    answers[:, :2] = answers[cluster * size, :2]
    frame = pd.DataFrame(answers).add_prefix("Q")
    return frame.assign(w=rng.uniform(1, 3, len(frame)), psu=cluster, region=cluster % 3)


@pytest.mark.parametrize(
    "model", ["[Q0,Q1][Q1,Q2,Q3][Q4,Q5]", "[Q0,Q1][Q1,Q2][Q2,Q3][Q3,Q0][Q3,Q4][Q5]"]
)
def test_wide_and_dense_design_based_errors_agree(model, route):
    table = mw.tabulate(clustered_answers(6), weight="w", cluster="psu", strata="region")
    dense = mw.fit(table, model)
    for coding in ("sum", "reference"):
        got, want = fit_wide(table, dense.model).estimates(coding), dense.estimates(coding)
        assert got.se == pytest.approx(want.se, rel=1e-5)


def test_design_based_errors_with_a_few_gaps_stay_near_those_without():
    frame = clustered_answers(28)
    questions = frame.filter(like="Q")
    gaps = questions.mask(np.random.default_rng(0).random(questions.shape) < 0.02)
    chain = list(pairwise(questions))
    whole, gapped = (
        mw.fit(mw.tabulate(records, weight="w", cluster="psu"), chain).coefficients["se"]
        for records in (frame.drop(columns="region"), gaps.join(frame[["w", "psu"]]))
    )
    assert whole["Q0[0]:Q1[0]"] > 3 * whole["Q2[0]:Q3[0]"]
    assert gapped.to_numpy() == pytest.approx(whole.to_numpy(), rel=0.15)


def test_zeros_that_no_margin_shows(route):
    """Geiger, Meek and Sturmfels's four-cycle: every margin is positive, yet half the cells go."""
    counts = np.zeros((2,) * 4)
    for cell in ("0000", "0001", "1000", "0011", "1100", "0111", "1110", "1111"):
        counts[tuple(map(int, cell))] = 1 + cell.count("1")
    table = table_of(counts)
    wide = fit_wide(table, parse("[AB][BC][CD][DA]", table.levels))
    assert wide.fitted.counts == pytest.approx(counts)
    assert wide.df == 0


@pytest.mark.parametrize("edges", [inputs.cycle(100), inputs.grid(5, 20)], ids=["cycle", "grid"])
def test_a_hundred_variables_meet_their_margins(edges):
    table, model = inputs.on_edges(edges, 2, 3000, concentration=4)
    fit = mw.fit(table, model)
    for pair in model.generators:
        assert fit.fitted.margin(pair).counts == pytest.approx(table.margin(pair).counts, abs=1e-6)
    assert fit.n_parameters == 101 + len(edges)
    assert fit.df == 2**100 - fit.n_parameters
    assert fit.p_value is None
    assert np.isfinite(fit.coefficients.to_numpy()).all()
    codes, counts = table.cells()
    assert fit.g2 == pytest.approx(2 * counts @ np.log(counts / fit.fitted.storage.at(codes)))
    assert json.dumps(pickle.loads(pickle.dumps(fit)).to_dict(), allow_nan=False)


def test_a_dense_graph_is_refused_with_its_size():
    table = inputs.as_table(np.zeros((40, 5), np.int8), [2] * 40)
    with pytest.raises(mw.LimitError, match=r"[\d,]{10,} cells in clique tables.*too densely"):
        mw.fit(table, "two-way")


@pytest.fixture(scope="module")
def both():
    table, model = inputs.on_edges([*inputs.cycle(5), (4, 5), (5, 6)], 3, 4000, concentration=5)
    return fit_wide(table, model), mw.fit(table, model)


def test_any_margin_slice_or_conditional_probability(both):
    wide, dense = both
    for change in (
        lambda t: t.margin("V6", "V1", "V3"),
        lambda t: t.select(V6="1", V0=["0", "2"]).margin("V2", "V0"),
        lambda t: t.merge("V3", {"low": ["0", "1"]}).margin("V3", "V6"),
    ):
        assert change(wide.fitted).counts == pytest.approx(change(dense.fitted).counts)
    want = dense.fitted.margin("V6", "V2").proportions("V6").counts
    assert wide.probability("V2", given="V6").counts == pytest.approx(want)
    assert wide.probability("V2", given={"V6": 1}).counts == pytest.approx(want[1])


def test_residuals_on_a_margin_allow_for_the_fitting(both):
    wide, dense = both
    for names in (("V0", "V2"), ("V1", "V6"), ("V4", "V5", "V6")):
        axes, shape = wide.table.axes(names), (3,) * len(names)
        owner = np.ravel_multi_index(np.indices((3,) * 7).reshape(7, -1)[list(axes)], shape)
        members = owner == np.arange(owner.max() + 1)[:, None]
        fitted = dense.family.expected
        variance = [m @ (fitted * m - dense.family.project(fitted * m)) for m in members]
        want = members @ (dense.family.observed - fitted) / np.sqrt(variance)
        assert wide.margin(*names).residuals("adjusted").to_numpy() == pytest.approx(want, abs=1e-5)
    chain = mw.fit(wide.table, "[V4,V5][V5,V6]")
    seen = wide.margin("V4", "V5", "V6")
    assert (seen.df, seen.p_value) == (chain.df, pytest.approx(chain.asymptotic_p))
    assert wide.margin("V0", "V1").df == 0


def test_synthetic_records_follow_the_fit(both):
    for fit in both:
        frame = synthetic_records(fit, 50_000, seed=3)
        got = pd.crosstab(frame["V1"], frame["V6"]).to_numpy()
        want = fit.fitted.margin("V1", "V6").counts * 50_000 / fit.n
        assert np.abs((got - want) / np.sqrt(want)).max() < 4
        assert frame.equals(synthetic_records(fit, 50_000, seed=3))


@pytest.mark.parametrize("edges", [[(0, 1), (1, 2), (1, 3)], inputs.cycle(4)])
def test_em_reaches_the_fixed_point_of_the_full_table(edges, route):
    whole, model = inputs.on_edges(edges, 2, 400, concentration=3)
    table = inputs.with_gaps(whole, 0.3)
    fit = fit_wide(table, model)
    codes = table.storage.listed().codes
    codes = codes[:, codes.max(axis=0) >= 0]
    cells = np.indices(table.shape).reshape(4, 1, -1)
    fits = ((codes[..., None] == cells) | (codes[..., None] < 0)).all(axis=0)
    joint = fits * fit.fitted.counts.reshape(-1) / fit.n
    assert fit.n == len(joint)
    assert fit.loglik == pytest.approx(np.log(joint.sum(axis=1)).sum())
    filled = table.with_counts((joint / joint.sum(axis=1, keepdims=True)).sum(axis=0))
    assert mw.fit(filled, model).fitted.counts == pytest.approx(fit.fitted.counts, rel=1e-3)


@pytest.mark.parametrize("size", [22, 80])
def test_scattered_gaps_do_not_empty_a_wide_table(size):
    whole, model = inputs.on_edges(inputs.cycle(size)[:-1], 2, 2000, concentration=3)
    table = inputs.with_gaps(whole, 0.3)
    fit = mw.fit(table, model)
    assert table.n < 5
    assert fit.n == 2000
    want = whole.margin("V3", "V4").counts
    assert fit.fitted.margin("V3", "V4").counts == pytest.approx(want, abs=60)
    assert "used by EM" in str(fit)
    assert "dropped" not in str(fit)
    assert json.dumps(fit.to_dict(), allow_nan=False)
    assert fit.margin("V3", "V9").residuals("adjusted").abs().max() < 4
    assert mw.mosaic(fit, variables=["V3", "V9"]).svg()


def test_variables_never_answered_together_have_no_interaction_estimate():
    table, model = inputs.on_edges(inputs.cycle(30)[:-1], 2, 400, concentration=5)
    codes = table.storage.listed().codes.copy()
    codes[:15, :200] = codes[15:, 200:] = -1
    estimates = mw.fit(inputs.as_table(codes, table.shape), model).estimates()
    assert np.isnan(estimates["V14[0]:V15[0]"].estimate)
    assert np.isfinite(estimates["V3[0]:V4[0]"].se)


def test_nested_wide_fits_are_compared_by_their_own_terms():
    table, larger = inputs.on_edges(inputs.cycle(40)[:-1], 3, 3000, concentration=5)
    row = mw.compare(mw.fit(table, larger.removing(["V7", "V8"])), mw.fit(table, larger))[1]
    local = mw.fit(table, "[V7][V8]")
    assert (row.test.statistic, row.test.df) == (pytest.approx(local.g2), 4)
    assert row.p_value == pytest.approx(local.asymptotic_p)


def test_nested_df_are_ranks_when_the_larger_model_has_zeros():
    codes = np.random.default_rng(0).integers(0, 2, (40, 500), dtype=np.int8)
    codes[1] &= codes[0]
    table = inputs.as_table(codes, [2] * 40)
    mutual = mw.fit(table, "mutual")
    assert mw.compare(mutual, mw.fit(table, mutual.model.adding(["V0", "V1"])))[1].test.df == 1


def test_a_small_fit_has_margins_and_probabilities_too():
    table = mw.datasets.berkeley()
    fit = mw.fit(table, "mutual")
    seen, alone = fit.margin("Admit", "Gender"), mw.fit(table, "Admit + Gender")
    assert (seen.g2, seen.df) == pytest.approx((alone.g2, 1))
    assert seen.residuals("adjusted").to_numpy() == pytest.approx(alone.residuals("adjusted"))
    near = mw.fit(table, "[Dept,Admit][Dept,Gender]").margin("Admit", "Gender")
    assert near.cell_p_values.to_numpy() == pytest.approx(near.p_value, abs=0.005)  # on 1 df
    shares = mw.fit(table, "saturated").probability("Admit", given={"Dept": "A"}).counts
    assert shares == pytest.approx(table.select({"Dept": "A"}).margin("Admit").proportions().counts)


def test_one_record_in_a_rare_cell_of_a_margin_is_not_flagged():
    """Its adjusted residual is 4, but such a table has one chance in eighteen."""
    fit = mw.fit(table_of(np.array([[1, 4], [9, 886]])), "mutual").margin("A", "B")
    assert fit.residuals("adjusted").iloc[0] > 4
    assert fit.cell_p_values.min() > 0.05


def test_extrapolated_em_reaches_the_maximum_behind_filter_questions(monkeypatch):
    whole, model = inputs.on_edges(inputs.cycle(12), 2, 300, concentration=3)
    codes = whole.storage.listed().codes.copy()
    codes[1:4, codes[0] == 0] = -1
    codes[np.random.default_rng(0).random(codes.shape) < 0.4] = -1
    table = inputs.as_table(codes, whole.shape)
    quick = mw.fit(table, model)
    monkeypatch.setattr(junction_em, "_PLAIN_ROUNDS", 5_000)
    assert 0 < quick.loglik - mw.fit(table, model).loglik < 1e-3
