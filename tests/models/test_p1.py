from collections import Counter
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import multiway as mw
from multiway.models.loglinear import LoglinearFamily
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.fibres.rewiring import exchangeable_graphs


def network(nodes, density=-1.0, seed=0):
    rng = np.random.default_rng(seed)
    sending, receiving = rng.normal(0, 0.6, (2, nodes))
    ties = rng.random((nodes, nodes)) < expit(density + sending[:, None] + receiving)
    ties |= ties.T & (rng.random((nodes, nodes)) < 0.3)
    return ties & ~np.eye(nodes, dtype=bool)


def loglinear_form(fit):
    nodes, model = len(fit.family.nodes), fit.family.model
    i, j, sends, receives = np.indices(fit.table.shape).reshape(4, -1, 1)
    every, effects = np.arange(nodes), 1 + np.arange(model.effect_count)
    columns = [
        sends * receives * model.reciprocity,
        (model.effects[i, j] == effects) * sends + (model.effects[j, i] == effects) * receives,
        (i == every) * sends + (j == every) * receives,
        (j == every) * sends + (i == every) * receives,
        i * nodes + j == np.arange(nodes**2),
    ]
    return LoglinearFamily(fit.table, SparseDesign(np.hstack(columns)))


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_its_loglinear_form_on_the_boundary_too(seed):
    nodes = 4 + seed
    options = [{}, {"reciprocity": False}, {"blocks": {n: n % 3 for n in range(nodes)}}][seed % 3]
    fit = mw.p1(network(nodes, -0.8, seed), block_effects=["same", "pairs"][seed % 2], **options)
    other = loglinear_form(fit)
    assert fit.fitted.counts == pytest.approx(other.fitted.counts, abs=1e-6)
    assert (fit.df, fit.n_parameters) == (other.df, other.n_parameters)


def test_estimates_and_errors_equal_the_loglinear_ones():
    fit = mw.p1(network(14, -0.5, 3), blocks={n: n < 6 for n in range(14)})
    other = loglinear_form(fit)
    contrasts = np.eye(other.design.n_parameters)[:3]
    contrasts[2, 2:16] -= 1 / 14
    expected = other.estimate("", "abc", contrasts, 0.95)
    ours = fit.coefficients.loc[["reciprocity", "same block", "sending[0]"]]
    assert ours["estimate"].tolist() == pytest.approx(expected.estimate)
    assert ours["se"].tolist() == pytest.approx(expected.se)


def test_nodes_with_infinite_estimates_are_named():
    ties = network(15, -0.3)
    ties[3], ties[:, 5] = False, True
    ties[3, 5] = False
    fit = mw.p1(ties, nodes=["alone"])
    assert fit.sending["3"].estimate == fit.receiving["alone"].estimate == -np.inf
    assert fit.receiving["5"].estimate == np.inf
    assert fit.sending.estimate[np.isfinite(fit.sending.estimate)].sum() == pytest.approx(
        0, abs=1e-9
    )
    assert "sending effects with −∞: 3, alone" in fit.notes


def test_reciprocity_is_infinite_where_no_tie_or_every_tie_is_returned():
    ties = np.triu(network(12, 0))
    turned = ties & (np.random.default_rng(0).random(ties.shape) < 0.5)
    assert mw.p1(ties & ~turned | turned.T).effects["reciprocity"].estimate == -np.inf
    assert mw.p1(ties | ties.T).effects["reciprocity"].estimate == np.inf


def test_every_form_of_input_gives_one_fit():
    ties = network(9, 0)
    pairs = np.argwhere(ties).tolist()
    frame = pd.DataFrame(pairs, columns=["from", "to"])
    forms = ties, pairs + pairs[:1] + [[2, 2]], frame, mw.tabulate(frame), nx.DiGraph(pairs)
    fits = [mw.p1(form) for form in forms]
    assert [fit.g2 for fit in fits] == pytest.approx([fits[0].g2] * 5)
    assert fits[1].notes[:2] == (
        "1 repeated tie counted once",
        "1 tie from a node to itself left out",
    )


def test_the_walk_is_uniform_on_graphs_with_the_same_totals():
    start = np.roll(np.eye(5, dtype=bool), 1, axis=1)
    rng, no_blocks = np.random.default_rng(0), np.zeros((5, 5), dtype=np.int8)
    seen = Counter(
        tuple(g.argmax(axis=1)) for g in exchangeable_graphs(start, no_blocks, True, 2400, rng)
    )
    assert set(seen) == {p for p in permutations(range(5)) if all(p[p[i]] != i for i in range(5))}
    assert sum((count - 100) ** 2 / 100 for count in seen.values()) < 50


def test_the_walk_keeps_every_total():
    fit = mw.p1(network(20), blocks={n: n % 3 for n in range(20)}, block_effects="pairs")
    model, ties = fit.family.model, fit.family.ties
    for graph in exchangeable_graphs(ties, model.effects, True, 10, np.random.default_rng(0)):
        assert np.array_equal(
            model.collect(graph, graph & graph.T), model.collect(ties, ties & ties.T)
        )
        assert (graph != ties).any() and not graph.trace()


def test_the_test_of_fit_finds_cliques_until_blocks_explain_them():
    group = np.arange(40) // 8
    ties = np.random.default_rng(0).random((40, 40)) < np.where(group[:, None] == group, 0.6, 0.05)
    plain, blocked = mw.p1(ties), mw.p1(ties, blocks=dict(enumerate(group)))
    assert plain.test(samples=99).p_value == 0.01
    assert blocked.test(samples=99).p_value > 0.05
    test = mw.compare(plain, blocked)[1].test
    assert (test.df, test.p_value) == (1, 0.001)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (nx.path_graph(4), {}, "undirected"),
        ([(1, 2, 3)], {}, "a sender and a receiver"),
        ([(1, 2)], {}, "three nodes"),
        ([(1, 2), (2, 3)], {"blocks": {1: "a", 2: "b"}}, "no block is given for 3"),
        ([(n, n + 1) for n in range(2001)], {}, "2,002 nodes are past the limit"),
    ],
)
def test_bad_input_is_named(given, options, message):
    with pytest.raises(mw.MultiwayError, match=message):
        mw.p1(given, **options)


def test_nodes_are_matched_as_they_read_in_any_form():
    ties = np.random.default_rng(0).random((8, 8)) < 0.4
    pairs = pd.DataFrame(np.argwhere(ties)).astype({1: float})
    adjacency = pd.DataFrame(ties, [*"abcdefgh"], [*"abcdefgh"])
    assert mw.p1(pairs).g2 == pytest.approx(mw.p1(ties).g2) == mw.p1(adjacency).g2
    for nodes in (3, "ab", [None]):
        with pytest.raises(mw.InputError, match="name"):
            mw.p1(ties, nodes=nodes)


def test_conjugate_gradients_give_the_fit_that_a_factor_does(monkeypatch):
    ties = np.random.default_rng(1).random((40, 40)) < 0.06
    factored = mw.p1(ties)
    monkeypatch.setattr("multiway.solvers.latent.dyads._MOST_FACTORED", 0)
    fit = mw.p1(ties)
    assert fit.df == factored.df
    assert fit.sending.estimate == pytest.approx(factored.sending.estimate, abs=1e-6, nan_ok=True)


def test_too_many_nodes_are_refused_before_the_ties_are_read():
    with pytest.raises(mw.LimitError, match="nodes"):
        mw.p1(np.broadcast_to(True, (10**5, 10**5)))
