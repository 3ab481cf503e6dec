import numpy as np
import pandas as pd
import pytest

import multiway as mw
from tests.reference import DATA, check, load, table_path

MENTAL, VISION = table_path("mental"), table_path("vision_women")


def test_rank(run):
    check("mental.uniform", g2=run("rank", MENTAL, "--json").json["rows"][0]["g2"])


def test_correspondence(run, tmp_path):
    result = run("correspondence", MENTAL, "--plot", tmp_path / "map.svg", "--json").json
    check("mental.ca", inertias=result["inertias"])
    assert "<svg" in (tmp_path / "map.svg").read_text()


def test_scores(run):
    want = mw.fit(load("mental"), "uniform", scores={"Mental": [0, 1, 2, 5]}).g2
    for scores in ("Mental=0,1,2,5", "Mental=Impaired:5,Well:0,Mild:1,Moderate:2"):
        got = run("fit", MENTAL, "uniform", "--scores", scores, "--json").json["g2"]
        assert got == pytest.approx(want)


def test_covariates_from_a_list_a_file_and_a_column(run, tmp_path):
    cells = pd.read_csv(VISION).assign(band=lambda rows: abs(rows["Right"] - rows["Left"]))
    path = tmp_path / "cells.csv"
    cells[::-1].to_csv(path, index=False)
    for model in (". + band", ". + Topo(Right, Left, spec=band)"):
        want = mw.fit(load("vision_women"), model, covariates={"band": cells["band"]}).g2
        for arguments in (
            (VISION, model, "--covariates", "band=" + ",".join(map(str, cells["band"]))),
            (VISION, model, "--covariates", f"band={path}"),
            (path, model, "-v", "Right,Left", "--covariates", "band"),
        ):
            assert run("fit", *arguments, "--json").json["g2"] == pytest.approx(want)


def test_multiplicative_fits_and_their_plots(run, tmp_path):
    model = "[CF][CS] + Unidiff(Father, Son, by=Country)"
    path = tmp_path / "plot.svg"
    fit = run("fit", table_path("mobility_countries"), model, "--layer-plot", path, "--json").json
    factors = fit["associations"][0]["estimates"]["layer_factors"].values()
    check("mobility.unidiff", layer_factors=[factor["estimate"] for factor in factors])
    path.unlink()
    assert run("fit", MENTAL, "rc", "--score-plot", path, "--score-weights", "uniform").status == 0
    assert path.exists()
    assert (
        "needs the fit of a model with" in run("fit", MENTAL, "uniform", "--score-plot", path).err
    )


def test_rake(run, tmp_path):
    targets, output = tmp_path / "ses.csv", tmp_path / "raked.csv"
    targets.write_text("SES,people\n6,230\n5,230\n4,300\n3,300\n2,300\n1,300\n")
    rows = "Mental=Mild:600,Well:400,Moderate:300,Impaired:360"
    result = run(
        "rake", MENTAL, "--target", rows, "--targets", targets, "-o", output, "--se", "--json"
    )
    check("mental.raking", fitted=result.json["counts"])
    check("mental.raking", fitted=pd.read_csv(output)["count"])
    assert np.shape(result.json["se"]) == (4, 6)
    assert "would be overwritten" in run("rake", MENTAL, "-o", targets, "--targets", targets).err
    assert "disagree" in run("rake", MENTAL, "--target", "Mental=1,1,1,1", "--targets", targets).err


def test_rake_writes_record_weights(run, tmp_path):
    source, output = DATA / "cluster_sample.csv", tmp_path / "weighted.csv"
    records = pd.read_csv(source)
    totals = [100.0 * (i + 1) for i in range(records["A"].nunique())]
    target = "A=" + ",".join(map(str, totals))
    options = "-v", "A,B", "--weight", "weight", "--target", target, "--weights-to", output
    assert run("rake", source, *options).status == 0
    written = pd.read_csv(output)
    assert written.groupby("A")["raked_weight"].sum().to_list() == pytest.approx(totals)
    assert np.array_equal(written[records.columns], records)
