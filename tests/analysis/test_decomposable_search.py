import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import multiway as mw
from benchmarks import wide_inputs as inputs
from multiway.analysis.edges import edge_evidence
from multiway.analysis.searches.stability import edge_stability
from multiway.formula.graphs import model_of
from multiway.solvers.graphs.bit_counting import BitCounter
from multiway.tables.storage import Listed
from tests.reference import DATA


def edge_set(model):
    return set(map(frozenset, model.graph().edges))


def frame_of(table):
    codes = table.storage.listed().codes
    return pd.DataFrame(codes.T, columns=table.variables).astype("Int64").mask(codes.T < 0)


@pytest.mark.parametrize("amounts", ["ones", "few", "continuous"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_bit_counts_equal_plain_counts(amounts, gaps):
    rng = np.random.default_rng(0)
    shape = (2, 3, 1, 4, 33, 5, 7)
    codes = np.array([rng.integers(0, size, 1501) for size in shape], dtype=np.int8)
    codes[1::2][rng.random((3, 1501)) < gaps] = -1
    weights = {"ones": np.ones(1501), "few": rng.integers(0, 3, 1501) * 1e9}.get(
        amounts, rng.random(1501)
    )
    sets = [tuple(rng.permutation(7)[: rng.integers(1, 5)].tolist()) for _ in range(80)]
    plain = Listed(codes, weights, shape).margins(sets)
    for got, want in zip(BitCounter(codes, weights, shape).margins(sets), plain, strict=True):
        assert got == pytest.approx(want)


@pytest.mark.parametrize("seed", range(4))
def test_each_step_is_the_best_legal_one(seed):
    table = inputs.random_dag(6, 1500 * (seed + 1), seed, levels=(2, 3))
    found = mw.search(table, decomposable=True)
    for step, after in zip(found.path, [*found.path[1:], None], strict=True):
        fit = mw.fit(table, step.model)
        assert (step.g2, step.score, step.df) == pytest.approx((fit.g2, fit.bic, fit.df))
        scores = []
        for pair in combinations(table.variables, 2):
            graph = step.model.graph()
            (graph.remove_edge if graph.has_edge(*pair) else graph.add_edge)(*pair)
            if nx.is_chordal(graph):
                scores.append(mw.fit(table, model_of(graph)).bic)
        assert min(step.score, *scores) == pytest.approx((after or step).score)


def test_a_wide_search_ends_where_no_edge_would_help():
    table = inputs.random_dag(30, 20_000, seed=2, levels=(2, 3))
    found = mw.search(table)
    assert any(step.change.startswith("-") for step in found.path)
    assert found.path[-1].score == pytest.approx(found.best.bic)
    graph = found.best.model.graph()
    for a, b in combinations(table.variables, 2):
        given, joined = [*nx.common_neighbors(graph, a, b)], graph.has_edge(a, b)
        changed = graph.copy()
        (changed.remove_edge if joined else changed.add_edge)(a, b)
        if (given or joined) and nx.is_chordal(changed):
            margin = table.margin(*given, a, b)
            without = mw.fit(margin, [[*given, a], [*given, b]]).bic
            assert (without > margin.size * np.log(table.n)) == joined


@pytest.fixture(scope="module")
def known():
    """A ladder of triangles in which each variable copies a parent more often than not."""
    rng = np.random.default_rng(1)
    codes = rng.integers(0, 2, (60, 6000), dtype=np.int8)
    edges = {(0, 1)}
    for node in range(1, 60):
        parents = [node - 1] if node % 3 or node < 2 else [node - 1, node - 2]
        for parent in parents:
            codes[node] = np.where(rng.random(6000) < 0.4, codes[parent], codes[node])
            edges.add((parent, node))
    return inputs.as_table(codes, [2] * 60), {frozenset((f"V{a}", f"V{b}")) for a, b in edges}


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_known_graph_is_recovered(known, gaps):
    table, truth = known
    found = mw.search(inputs.with_gaps(table, gaps))
    edges = edge_set(found.best.model)
    assert truth <= edges
    assert len(edges - truth) <= 1
    assert found.best.n == 6000
    assert json.dumps(pickle.loads(pickle.dumps(found)).to_dict(), allow_nan=False)


def test_forced_and_forbidden_edges_and_the_clique_limit(known):
    table, _ = known
    cycle = ["V0:V20", "V20:V40", "V40:V50", "V50:V0"]
    model = mw.search(table, forced=cycle, forbidden=["V4:V5", "V7:V8:V9"]).best.model
    assert model.is_decomposable()
    assert all(model.has(term.split(":")) for term in cycle)
    assert not model.has(["V4", "V5"])
    assert not model.has(["V7", "V8", "V9"])
    for most in (1, 2):
        assert max(map(len, mw.search(table, max_clique=most).best.model.generators)) == most


def test_a_forced_cycle_takes_the_chord_that_is_allowed(known):
    cycle = ["V0:V20", "V20:V40", "V40:V50", "V50:V0"]
    for chord in ("V0:V40", "V20:V50"):
        model = mw.search(known[0], forced=cycle, forbidden=chord).best.model
        assert model.is_decomposable()
        assert not model.has(chord.split(":"))
    with pytest.raises(mw.ModelError, match="forbidden"):
        mw.search(known[0], forced=cycle, forbidden=["V0:V40", "V20:V50"])


def test_proportions_are_refused(known):
    rows = known[0].storage.listed()
    with pytest.raises(mw.InputError, match="not proportions"):
        mw.search(inputs.as_table(rows.codes, rows.shape, rows.frequencies / 1e4))


def test_directions():
    table = mw.datasets.rochdale()
    for direction, sign in (("forward", "+"), ("backward", "-")):
        found = mw.search(table, decomposable=True, direction=direction)
        assert {step.change[0] for step in found.path[1:]} == {sign}
        assert found.path[-1].score == pytest.approx(found.best.bic)


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_a_lazy_frame_gives_the_same_search_without_its_records(known, gaps, monkeypatch):
    table = inputs.with_gaps(known[0].margin(known[0].variables[:27]), gaps)
    lazy = mw.tabulate(pl.from_pandas(frame_of(table)).lazy())
    assert lazy.storage.lazy
    monkeypatch.setattr("multiway.tables.lazy.MAX_FETCHED_VALUES", 0)
    got, want = mw.search(lazy), mw.search(table)
    assert got.best.model == want.best.model
    assert got.best.fitted.margin("V1", "V5").counts == pytest.approx(
        want.best.fitted.margin("V1", "V5").counts, rel=0.02 if gaps else 1e-9
    )
    assert gaps or got.best.bic == pytest.approx(want.best.bic)
    assert str(got)
    assert got.to_dict()
    assert edge_evidence(got).edges
    assert got.best.margin("V1", "V5").p_value > 0.01


def test_rescaling_sampling_weights_changes_nothing(known):
    frame = frame_of(known[0]).iloc[:2000, :30]
    weights = np.random.default_rng(0).uniform(1, 4, 2000)
    first, second = (
        mw.search(mw.tabulate(frame.assign(w=weights * scale), weight="w")) for scale in (1, 250)
    )
    assert first.best.model == second.best.model
    assert first.best.bic == pytest.approx(second.best.bic)
    assert first.path[-1].score == pytest.approx(first.best.bic)
    assert first.best.n == 2000
    assert first.best.fitted.total == pytest.approx(weights.sum())


def test_a_cluster_sample_is_fitted_by_its_design():
    table = mw.read(
        DATA / "cluster_sample.csv", weight="weight", strata="stratum", cluster="cluster"
    )
    a, b, c = table.variables[:3]
    directed, plain = mw.fit(table, nx.DiGraph([(a, b), (b, c)])), mw.fit(table, [(a, b), (b, c)])
    assert (directed.g2, directed.bic) == pytest.approx((plain.g2, plain.bic))
    assert directed.p_value == pytest.approx(plain.p_value, rel=1e-3)
    assert directed.fitted.counts == pytest.approx(plain.fitted.counts)
    found = mw.search(table, decomposable=True)
    assert found.path[-1].score == pytest.approx(found.best.bic)


def test_a_survey_is_resampled_by_clusters():
    """Copies of a record in its own cluster add no information."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (300, 3)), columns=[*"ABC"]).assign(w=1, id=range(300))
    frame["B"] = frame["B"].where(rng.random(300) < 0.5, frame["A"])
    table = mw.tabulate(pd.concat([frame] * 30), weight="w", cluster="id")
    shares = edge_stability(table, samples=20, decomposable=True).shares
    assert shares["A", "B"] == 1
    assert sum(shares.values()) < 1.8


def test_evidence_is_the_rise_in_g2_without_the_edge(known):
    for fit in (mw.search(known[0]).best, mw.fit(mw.datasets.titanic(), "two-way")):
        for edge in edge_evidence(fit).edges[::5]:
            without = mw.fit(fit.table, fit.model.removing(edge[:2]))
            assert edge.g2 == pytest.approx(without.g2 - fit.g2, abs=1e-5)


def test_true_edges_are_stable_on_any_number_of_workers(known):
    table, truth = known[0].margin(known[0].variables[:16]), known[1]
    stability = edge_stability(table, samples=8)
    for pair, share in stability.shares.items():
        assert (share > 0.8) == (frozenset(pair) in truth)
    with ThreadPoolExecutor(2) as pool:
        assert edge_stability(table, samples=8, executor=pool).to_dict() == stability.to_dict()


@pytest.mark.parametrize("decomposable", [True, False])
def test_proportions_and_tables_without_a_complete_record_are_not_searched(decomposable):
    with pytest.raises(mw.InputError, match="not proportions"):
        mw.search(mw.datasets.berkeley().proportions(), decomposable=decomposable)
    gaps = mw.tabulate(pd.DataFrame({"A": ["a", "b", None, None], "B": [None, None, "x", "y"]}))
    with pytest.raises(mw.InputError, match="no record is complete"):
        mw.search(gaps, decomposable=decomposable)
