from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest

import multiway as mw
from multiway.formula.chain_graph import ChainGraph
from multiway.formula.graphs import model_of
from multiway.formula.parser import parse


def model(text):
    return mw.Model(tuple(map(tuple, text.split())))


def random_graphs(count, nodes=7):
    for seed in range(count):
        graph = nx.gnp_random_graph(nodes, 0.15 + 0.1 * (seed % 7), seed=seed)
        yield nx.relabel_nodes(graph, str)


def statements(nodes):
    for a, b in combinations(nodes, 2):
        rest = [node for node in nodes if node not in (a, b)]
        for size in range(len(rest) + 1):
            yield from ((a, b, given) for given in combinations(rest, size))


@pytest.mark.parametrize(
    ("text", "graphical", "decomposable"),
    [
        ("AB BC", True, True),
        ("A B", True, True),
        ("AB BC AC", False, False),
        ("AB BC CD DA", True, False),
        ("ABC BCD ABD", False, False),
    ],
)
def test_kinds_of_model(text, graphical, decomposable):
    assert (model(text).is_graphical(), model(text).is_decomposable()) == (graphical, decomposable)


def test_cliques_and_chordality_agree_with_networkx():
    for graph in random_graphs(60):
        found = model_of(graph)
        assert found == mw.Model(tuple(map(tuple, nx.find_cliques(graph))))
        assert found.is_graphical()
        assert found.is_decomposable() == nx.is_chordal(graph)
        assert nx.utils.graphs_equal(found.graph(), graph)


def test_independences_hold_and_are_few():
    for graph in random_graphs(60):
        found = model_of(graph)
        listed = found.independences()
        assert all(found.implies(s.left, s.right, s.given) for s in listed)
        covered = [set(map(frozenset, product(s.left, s.right))) for s in listed]
        assert set().union(*covered) == set(map(frozenset, nx.non_edges(graph)))
        for i, own in enumerate(covered):
            assert own - set().union(*covered[:i], *covered[i + 1 :])


def test_statements_print_in_words_and_parse_back():
    levels = mw.datasets.berkeley().levels
    found = parse("[Admit,Dept][Gender,Dept]", levels)
    (statement,) = found.independences()
    assert str(statement) == "Admit is independent of Gender given Dept"
    assert parse(statement.symbols, levels) == found
    assert found.implies("Admit", "Gender", "Dept")
    assert not found.implies("Admit", "Gender")


def test_structured_terms_join_their_variables():
    levels = dict.fromkeys("ABCD", ("1", "2", "3"))
    found = parse("A + B + C + D + Unidiff(A, B, by=C)", levels)
    assert set(map(frozenset, found.graph().edges)) == set(map(frozenset, ["AB", "AC", "BC"]))
    assert not found.is_graphical()
    assert not found.is_decomposable()


@pytest.mark.parametrize(
    ("sides", "message"),
    [(("A", "Z"), "unknown variable"), (("A", "B", "A"), "twice"), (([], "B"), "each side")],
)
def test_bad_statements(sides, message):
    with pytest.raises(mw.ModelError, match=message):
        model("AB").implies(*sides)


def test_separation_in_a_dag_is_d_separation():
    for graph in random_graphs(14, 6):
        dag = nx.DiGraph(map(sorted, graph.edges))
        dag.add_nodes_from(graph)
        chain = ChainGraph(dag)
        for a, b, given in statements(list(dag)):
            assert chain.implies(a, b, given) == nx.is_d_separator(dag, a, b, set(given))


def test_equivalent_chain_graphs_are_those_with_the_same_separations():
    by_separations = {}
    edges = ["AB", "BC", "CD", "DA", "DE"]
    for kinds in product(range(3), repeat=len(edges)):
        choices = ([[e], [e[::-1]], [e, e[::-1]]][k] for e, k in zip(edges, kinds, strict=True))
        try:
            chain = ChainGraph(nx.DiGraph([tuple(arc) for arcs in choices for arc in arcs]))
        except mw.ModelError:
            continue
        assert all(chain.implies(s.left, s.right, s.given) for s in chain.independences())
        key = tuple(chain.implies(*statement) for statement in statements("ABCDE"))
        by_separations.setdefault(key, []).append(chain)
    classes = list(by_separations.values())
    assert len(classes) > 10
    assert all(first.is_equivalent(other) for first, *rest in classes for other in rest)
    assert not any(a[0].is_equivalent(b[0]) for a, b in combinations(classes, 2))


def test_a_dag_without_colliders_is_equivalent_to_its_skeleton():
    assert ChainGraph(nx.DiGraph(["AB", "BC"])).is_equivalent(model("AB BC"))
    assert not ChainGraph(nx.DiGraph(["AB", "CB"])).is_equivalent(nx.Graph(["AB", "BC"]))


def test_blocks_direct_the_edges():
    chain = ChainGraph(nx.Graph(["AC", "BD", "CD"]), [["A", "B"], ["C", "D"]])
    assert str(chain) == "C – D; A → C; B → D"
    assert chain == ChainGraph(chain.graph())
    assert np.array_equal([chain.implies("A", "B", g) for g in ([], ["C", "D"])], [True, False])


@pytest.mark.parametrize(
    ("graph", "blocks", "message"),
    [
        (nx.DiGraph(["AB", "BC", "CA"]), None, "cycle"),
        (nx.DiGraph(["AB", "BC", "CB", "CA", "AC"]), None, "cycle"),
        (nx.DiGraph(["BA"]), ["A", "B"], "against"),
        (nx.Graph(["AB"]), ["A"], "no block holds B"),
        (nx.Graph(["AB"]), [["A", "B"], "B"], "two blocks"),
        (nx.DiGraph(["AA"]), None, "itself"),
        (nx.DiGraph(), None, "no nodes"),
    ],
)
def test_bad_graphs(graph, blocks, message):
    with pytest.raises(mw.ModelError, match=message):
        ChainGraph(graph, blocks)
