import networkx as nx
import numpy as np
import pytest

import multiway as mw
from benchmarks import wide_inputs as inputs
from multiway.models.graphical.context import context_independence, fit_split, split_graph
from tests.reference import table_of


def sample(shape, seed=0, mean=20):
    return table_of(np.random.default_rng(seed).poisson(mean, shape) + 1)


def test_a_dag_without_colliders_fits_as_its_undirected_graph():
    table = mw.datasets.berkeley()
    edges = [("Gender", "Dept"), ("Dept", "Admit")]
    directed, undirected = mw.fit(table, nx.DiGraph(edges)), mw.fit(table, nx.Graph(edges))
    assert directed.g2 == pytest.approx(21.7355, abs=1e-4)
    assert (directed.df, directed.bic) == (undirected.df, pytest.approx(undirected.bic))
    assert directed.p_value == pytest.approx(undirected.p_value)
    want = undirected.residuals("adjusted").to_numpy()
    assert directed.residuals("adjusted").to_numpy() == pytest.approx(want)
    name = next(name for name in undirected.coefficients.index if "Admit" in name and ":" in name)
    want = undirected.coefficients.loc[name].tolist()
    assert directed.coefficients.loc[name].tolist() == pytest.approx(want)


def test_a_collider_is_marginal_independence():
    table = sample((2, 3, 4))
    fit, margin = mw.fit(table, nx.DiGraph(["AC", "BC"])), mw.fit(table, "[A][B]")
    assert (fit.g2, fit.df) == (pytest.approx(margin.g2), margin.df)
    assert fit.leverage.sum() == pytest.approx(fit.n_parameters)
    assert fit.margin("A", "B").p_value == pytest.approx(margin.asymptotic_p)


def test_a_chain_graph_adds_the_statistics_of_its_blocks():
    table = sample((2, 3, 2, 3))
    fit = mw.fit(table, nx.Graph(["AC", "BD", "CD"]), blocks=[["A", "B"], ["C", "D"]])
    parts = mw.fit(table, "[A][B]"), mw.fit(table, "[AB][AC][CD][BD]")
    assert fit.g2 == pytest.approx(sum(part.g2 for part in parts))
    assert fit.df == sum(part.df for part in parts)
    assert mw.compare(fit, mw.fit(table, "saturated"))[1].test.df == fit.df


@pytest.mark.parametrize("edges", [["AC", "BC", "CD"], ["AC", "BD", "CD", "DC"]])
def test_parents_that_never_occur_together_keep_their_probability(edges):
    counts = sample((2, 2, 2, 2)).counts.copy()
    counts[1, 1] = 0
    table = table_of(counts)
    fit = mw.fit(table, nx.DiGraph(edges))
    independent = mw.fit(table, "[A][B]")
    assert fit.fitted.margin("A", "B").counts == pytest.approx(independent.fitted.counts)
    rest = "[ABC][CD]" if len(edges) == 3 else "[AB][AC][CD][BD]"
    assert fit.g2 == pytest.approx(independent.g2 + mw.fit(table, rest).g2)


def test_a_wide_dag_with_gaps_recovers_its_conditional_tables():
    edges = [(v - step, v) for v in range(2, 60, 2) for step in (1, 2)]
    whole, _ = inputs.on_edges(edges, 2, 3000, concentration=3)
    dag = nx.DiGraph([(f"V{a}", f"V{b}") for a, b in edges])
    want = whole.margin("V8", "V9", "V10").proportions("V8", "V9").counts
    for table, error in ((whole, 1e-9), (inputs.with_gaps(whole, 0.1), 0.06)):
        fit = mw.fit(table, dag)
        assert fit.n == 3000
        assert fit.probability("V10", given=["V8", "V9"]).counts == pytest.approx(want, abs=error)


def test_wide_dags_are_compared_by_the_arrows_added():
    table, _ = inputs.on_edges(inputs.cycle(40)[:-1], 2, 3000, concentration=5)
    arrows = [(f"V{v}", f"V{v + 1}") for v in range(39)]
    fits = (mw.fit(table, nx.DiGraph(edges)) for edges in (arrows, [*arrows, ("V0", "V20")]))
    test, local = mw.compare(*fits)[1].test, mw.fit(table, "V0 _||_ V20 | V19")
    assert (test.statistic, test.df) == (pytest.approx(local.g2), local.df)


def test_independence_in_some_contexts_adds_their_tests():
    table = mw.datasets.berkeley()
    fit = context_independence(table, "Admit", "Gender", where={"Dept": list("BCDEF")})
    want = sum(mw.fit(table.select(Dept=dept), "mutual").g2 for dept in "BCDEF")
    assert (fit.g2, fit.df) == (pytest.approx(want), 5)
    graphs = split_graph(fit)
    assert [graphs[(("Dept", dept),)].number_of_edges() for dept in "ABCDEF"] == [1, 0, 0, 0, 0, 0]
    split = fit_split(table, {"A": "saturated"}, by="Dept", otherwise="mutual")
    assert (split.g2, split.df) == (pytest.approx(fit.g2), 5)


def test_a_context_of_two_variables():
    table = sample((3, 2, 2, 3, 2))
    fit = context_independence(table, "A", "B", where={"C": "c1", "D": ["d1", "d3"]}, given="E")
    part = mw.fit(table.select(C="c1", D=["d1", "d3"]), "A _||_ B | D, E")
    assert (fit.g2, fit.df) == (pytest.approx(part.g2), part.df)


def test_a_split_model_fits_each_level_alone():
    table = sample((2, 3, 2, 3))
    models = {"d1": "[AB][BC]", "d2": "[AC][B]", "d3": "two-way"}
    fit = fit_split(table, models, by="D")
    parts = [mw.fit(table.select(D=level), model) for level, model in models.items()]
    assert fit.g2 == pytest.approx(sum(part.g2 for part in parts))
    assert fit.df == sum(part.df for part in parts)
    with pytest.raises(mw.ModelError, match="two models"):
        fit_split(table, {"d1": "mutual", ("d1", "d2"): "saturated"}, by="D")
