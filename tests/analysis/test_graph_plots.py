import networkx as nx
import numpy as np
import pytest

import multiway as mw
from benchmarks import wide_inputs as inputs
from multiway.analysis.figures import graph_plots
from multiway.analysis.searches.stability import edge_stability
from tests.reference import table_path


def test_two_hundred_labels_do_not_overlap():
    found = mw.search(inputs.random_dag(200, 3000))
    data = graph_plots.graph_plot(found).to_dict()
    boxes = np.array([[node[k] for k in ("x", "y", "width", "height")] for node in data["nodes"]])
    apart = np.abs(boxes[:, None, :2] - boxes[:, :2]) >= (boxes[:, None, 2:] + boxes[:, 2:]) / 2
    assert (~apart.any(axis=2)).sum() == len(boxes) == 200
    assert max(data["size"]) < 20
    assert len(data["edges"]) == found.best.model.graph().number_of_edges()


def test_a_long_chain_fits_a_page():
    assert max(graph_plots.graph_plot(nx.path_graph(200)).size) < 20


def test_edges_are_weighted_by_evidence():
    plot = graph_plots.graph_plot(mw.fit(mw.datasets.berkeley(), "two-way"))
    edges = {frozenset((e["tail"], e["head"])): e for e in plot.to_dict()["edges"]}
    weak, strong = edges[frozenset(("Admit", "Gender"))], edges[frozenset(("Dept", "Gender"))]
    assert weak["strength"] < strong["strength"]
    assert (weak["dashed"], strong["dashed"]) == (True, False)
    assert "<svg" in plot.svg()


def test_arrows_run_from_left_to_right_and_labels_stay_text():
    plot = graph_plots.graph_plot(nx.DiGraph([("$\\bad{$", "<b>"), ("<b>", "C")]))
    assert np.diff([node["x"] for node in plot.to_dict()["nodes"]]).min() > 0
    assert "<b>" not in plot.svg()


def test_contexts_with_one_graph_share_a_panel():
    fit = mw.fit(mw.datasets.berkeley(), "Admit*Dept + Gender*Dept + Admit:Gender:Dept[A]")
    panels = graph_plots.split_graph_plot(fit).to_dict()["panels"]
    assert [(len(p["contexts"]), len(p["edges"])) for p in panels] == [(1, 1), (5, 0)]


@pytest.mark.parametrize("options", [{}, {"criterion": "test"}, {"decomposable": True}])
def test_any_search_has_its_pictures(options):
    found = mw.search(mw.datasets.hair_eye_sex(), **options)
    path, fits = graph_plots.search_path_plot(found), graph_plots.fit_df_plot(found)
    assert len(path.to_dict()["scores"]) == len(found.path)
    assert fits.to_dict()["df"][-1] == found.best.df
    assert path.svg()
    assert fits.svg()


def test_many_edges_are_shown_on_the_graph():
    stability = edge_stability(inputs.random_dag(50, 1000), samples=3)
    assert len(graph_plots.stability_plot(stability).to_dict()["edges"]) == len(stability.shares)


def test_the_graph_command_answers_questions(run, tmp_path):
    questions = ["--implies", "Admit _||_ Gender | Dept", "--implies", "Admit _||_ Gender"]
    questions += ["--collapse", "Admit,Gender", "--over", "Dept", "--simpson", "--evidence"]
    files = ["--plot", tmp_path / "g.svg", "--synthetic", tmp_path / "s.csv", "--records", 50]
    got = run("graph", table_path("berkeley"), "[AD][GD]", *questions, *files, "--json").json
    assert got["graph"]["kind"] == "decomposable"
    assert [answer["implied"] for answer in got["graph"]["answers"]] == [True, False]
    assert got["collapsibility"]["collapsible"] is False
    assert got["simpson"]["reversals"][0]["given"] == "Dept"
    assert mw.read(tmp_path / "s.csv").n == 50
    assert (tmp_path / "g.svg").stat().st_size


def test_the_graph_command_fits_arrows(run):
    arguments = ["--arrow", "Gender,Dept,Admit", "--margin", "Admit,Gender"]
    result = run("graph", table_path("berkeley"), *arguments)
    assert "G² 21.74 on 6 df" in result.out
    assert "Admit is independent of Gender given Dept" in result.out
    assert "cycle" in run("graph", table_path("berkeley"), "--arrow", "Admit,Dept,Gender,Admit").err


def test_the_search_command_draws(run, tmp_path):
    flags = ("plot", "path-plot", "df-plot", "stability-plot")
    files = [part for flag in flags for part in (f"--{flag}", tmp_path / f"{flag}.svg")]
    got = run("search", table_path("berkeley"), "--stability", 3, *files, "--json").json
    assert got["stability"]["samples"] == 3
    assert len(list(tmp_path.iterdir())) == 4
