"""Weights, strata, clusters and replicate weights on the way in."""

import numpy as np
import pandas as pd
import pytest

import multiway as mw


@pytest.fixture
def sample():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"A": rng.choice(["x", "y"], 48), "w": rng.uniform(1, 9, 48)})
    frame["stratum"], frame["psu"] = np.arange(48) // 24, np.arange(48) % 3
    for replicate in range(4):
        frame[f"rep{replicate}"] = frame.w * (np.arange(48) % 4 != replicate) * 4 / 3
    return frame


def test_weights_are_not_counts():
    cells = {"A": list("aabb"), "B": list("uvuv"), "n": [30, 20, 20, 30], "w": [250.5] * 4}
    table = mw.tabulate(cells, weight="w")
    assert (table.n, table.total) == (100, 25050)
    assert table.storage.listed().survey.squares.sum() == pytest.approx(100 * 250.5**2)


def test_cluster_ids_are_nested_in_strata(sample):
    table = mw.tabulate(sample, ["A"], weight="w", strata="stratum", cluster="psu")
    survey = table.storage.listed().survey
    assert survey.stratum_sizes.tolist() == [3, 3]
    totals = sample.groupby(["stratum", "psu"]).w.sum().to_numpy()
    assert np.bincount(survey.clusters, survey.weights) == pytest.approx(totals)


def test_clusters_alone_mean_equal_weights():
    table = mw.read(mw.datasets.path("api_clusters"), cluster="District")
    assert table.weighted
    assert (table.variables, table.n, table.total) == (("Type", "MetTarget"), 183, 183)
    assert table.storage.listed().survey.stratum_sizes.tolist() == [15]


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"replicate_method": "jackknife"}, 3 / 4),
        ({"replicate_method": "BRR"}, 1 / 4),
        ({"replicate_method": "Fay", "fay": 0.5}, 1),
        ({"replicate_method": "bootstrap"}, 1 / 3),
        ({"replicate_scale": 0.05}, 0.05),
    ],
)
def test_replicate_weights(sample, options, scale):
    table = mw.tabulate(sample, ["A"], weight="w", replicates="rep*", **options)
    survey = table.storage.listed().survey
    assert survey.replicate_scale == pytest.approx(scale)
    assert survey.replicates.sum(axis=0) == pytest.approx(sample.filter(like="rep").sum().values)


@pytest.mark.parametrize(
    ("column", "value", "options", "message"),
    [
        ("w", np.nan, {}, "weight w is missing in row 5"),
        ("w", -2, {}, "weight w is -2 in row 5"),
        ("stratum", 7, {"strata": "stratum", "cluster": "psu"}, "one cluster lies in stratum '7'"),
        ("psu", np.nan, {"cluster": "psu"}, "psu is missing in row 5"),
        ("w", 1, {"replicates": "rep*"}, "replicate_method="),
        ("w", 1, {"replicates": "rep*", "replicate_method": "fay"}, "fay=0.5"),
        ("w", 9999, {"replicates": "rep*", "replicate_scale": 1}, "same scale"),
        ("w", 1, {"replicates": "rep*", "replicate_scale": [1, 2]}, "2 factors for 4 replicates"),
        ("w", 1, {"replicates": "rep*", "replicate_scale": "x"}, "positive number"),
        ("w", 1, {"strata": "stratum", "fpc": "psu"}, "psu varies within stratum"),
        ("w", 1, {"fpc": "A"}, "not a population size"),
    ],
)
def test_a_faulty_design_is_named(sample, column, value, options, message):
    sample.loc[5, column] = value
    with pytest.raises(mw.InputError, match=message):
        mw.tabulate(sample, ["A"], weight="w", **options)
