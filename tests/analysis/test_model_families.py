import numpy as np
import pandas as pd
import pytest

import multiway as mw
from multiway.analysis.figures.association_plots import correspondence_plot, layer_plot, score_plot
from multiway.analysis.searches.model_families import usual_models
from tests.reference import CASES, check, load, table_of
from tests.scenes import names_on_map


@pytest.mark.parametrize(("table", "prefix"), [("mental", "mental"), ("vision_women", "vision")])
def test_the_published_comparisons(table, prefix):
    ranking = mw.rank_models(load(table), criterion="aic")
    aic = {row.name.replace("-", "_"): row.fit.aic for row in ranking}
    assert list(aic.values()) == sorted(aic.values())
    for name, case in CASES.items():
        if name.startswith(prefix) and "aic_minus_best" in case["values"]:
            check(case, aic_minus_best=aic[name.partition(".")[2]] - ranking.best.aic)


def test_a_layered_table():
    check("mobility.unidiff", g2=mw.rank_models(load("mobility_countries")).best.g2)
    names = [row.name for row in mw.rank_models(load("berkeley"), by="Dept")]
    assert sorted(names) == ["conditional independence", "constant association", "saturated"]


@pytest.mark.parametrize("shape", [(2, 4), (3, 3), (4, 4), (3, 5), (3, 3, 3), (3, 3, 2), (2, 3, 4)])
def test_no_model_repeats_another(shape):
    counts = np.random.default_rng(0).poisson(400, shape)
    table = mw.Table(counts, dict(zip("ABC", map(range, shape), strict=False)))
    g2 = [round(fit.g2, 6) for fit in mw.rank_models(table).fits]
    assert len(set(g2)) == len(g2) > 2


def test_unordered_levels_get_no_ordinal_model():
    records = pd.DataFrame(np.random.default_rng(0).choice([*"wxyz"], (200, 2)), columns=["A", "B"])
    expected = ["independence", "quasi-independence", "symmetry", "quasi-symmetry"]
    assert list(usual_models(mw.tabulate(records))) == expected
    other = mw.tabulate(records.assign(B=records["B"].str.upper() + "b"))
    assert usual_models(other) == usual_models(table_of(np.ones((2, 2)))) == {}
    with pytest.raises(mw.InputError, match="Give an order"):
        mw.rank_models(other)


def test_scores_reach_the_models_that_use_them():
    scores = {"SES": [0, 0, 1, 2, 4, 6]}
    fits = {row.name: row.fit for row in mw.rank_models(load("mental"), scores=scores)}
    assert fits["uniform"].g2 == pytest.approx(mw.fit(load("mental"), "uniform", scores=scores).g2)
    check("mental.column_effects", g2=fits["column-effects"].g2)


def test_the_map_holds_principal_coordinates():
    result = mw.correspondence(load("mental"))
    plot = correspondence_plot(result, dimensions=(1, 3))
    well = result.coordinates().loc["Mental", "Well"].to_numpy()
    assert plot.to_dict()["points"]["Mental"]["Well"] == pytest.approx(well[[0, 2]])
    assert "Impaired" in [name.text for name in names_on_map(plot).texts]
    with pytest.raises(mw.InputError, match="from 1 to 3"):
        correspondence_plot(result, dimensions=(1, 4))
    assert "<svg" in correspondence_plot(mw.correspondence(table_of([[3, 1], [2, 5]]))).svg()


def test_score_and_layer_plots():
    fit = mw.fit(load("mobility_countries"), "[CF][CS] + RC(Father, Son, dim=2, by=Country)")
    assert len(names_on_map(score_plot(fit)).texts) == 10
    second = score_plot(fit, dimensions=[2]).to_dict()["estimates"]
    name = "Son[Farm], dimension 2"
    assert second[name]["upper"] == fit.column_scores[name].interval[1]
    assert layer_plot(fit).to_dict()["estimates"] == fit.phi.to_dict()
    with pytest.raises(mw.UnsupportedError, match="an RC term"):
        score_plot(mw.fit(load("mental"), "uniform"))
