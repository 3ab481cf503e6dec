import json
import pickle

import numpy as np
import pytest

import multiway as mw
from tests.reference import DATA, check, load, table_path

TIES = np.argwhere(np.random.default_rng(0).random((8, 8)) < 0.4)


@pytest.fixture
def write(tmp_path):
    def write(name, *lines):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


def test_latent_class(run, tmp_path):
    plot = tmp_path / "classes.svg"
    found = run(
        "latent-class", table_path("wheeze"), "-k", 2, "--posteriors", "--plot", plot, "--json"
    ).json
    check("wheeze.latent2", loglik=found["loglik"], class_shares_descending=found["shares"])
    assert len(found["posteriors"]["cells"]) == 32
    assert plot.stat().st_size


def test_latent_class_compares_numbers_by_default(run):
    found = run("latent-class", table_path("lsat7"), "--most", 2, "--samples", 19, "--json").json
    assert found["by_bic"] == found["by_bootstrap"] == found["best"]["classes"] == 2


def test_latent_class_with_gaps_and_a_scored_covariate(run, write):
    rng = np.random.default_rng(0)
    rows = [
        f"{x},{','.join(rng.choice(['y', 'n', ''], 4, p=[0.1 + x / 4, 0.85 - x / 4, 0.05]))}"
        for x in [0, 1, 3] * 40
    ]
    file = write("gaps.csv", "x,a,b,c,d", *rows)
    result = run(
        "latent-class", file, "-k", 2, "--scores", "x=0,1,3", "--starts", 2, "--posteriors"
    )
    assert "class 2: x" in result.out and "incomplete records used" in result.out


def test_rasch(run, tmp_path):
    options = "--cut", 2, "--moments", "--persons", "--plot", tmp_path / "map.svg", "--json"
    found = run("rasch", table_path("lsat7"), *options).json
    check("lsat7.rasch", difficulty=[item["estimate"] for item in found["difficulties"].values()])
    assert found["moments"]["satisfied"] and found["andersen"]["name"].endswith("after 2")


def test_recapture(run, tmp_path):
    file, plot = table_path("three_lists"), tmp_path / "size.svg"
    found = run("recapture", file, "[A,B][C]", "--plot", plot, "--json").json
    check("lists.AB", n_hat=found["n_hat"], deviance_profile_upper=found["interval"][1])
    assert "allowing for the choice" in run("recapture", file, "--plot", plot).out


def test_recapture_from_ids(run, write):
    file = write("ids.csv", "Clinic,Police", "a,c", "b,d", "c,e", "d,f", ",g")
    assert run("recapture", file, "Mt", "--ids", "--json").json["n_hat"] == pytest.approx(10)
    assert "does not apply" in run("recapture", file, "--ids", "--weight", "w").err


def test_p1(run, write, tmp_path):
    ties = write("ties.csv", "from,to", *(f"{a},{b}" for a, b in TIES))
    nodes = write("nodes.csv", "node,team", *(f"{n},{n % 2}" for n in range(9)))
    options = "--nodes", nodes, "--blocks", "team", "--plot", tmp_path / "nodes.svg", "--json"
    found = run("p1", ties, *options).json
    assert found["g2"] == pytest.approx(mw.p1(TIES, blocks={n: n % 2 for n in range(9)}).g2)
    assert found["sending"]["8"]["estimate"] == "-Infinity"


def test_p1_reads_names_that_look_like_ids(run, write):
    ties = write(
        "ring.csv", "source_id,target_id", *(f"p{n},p{(7 * n + 1) % 120}" for n in range(120))
    )
    assert len(run("p1", ties, "--json").json["sending"]) == 120


def test_bounds(run, tmp_path):
    options = "two-way", "--plot", tmp_path / "bounds.svg", "--json"
    found = run("bounds", table_path("titanic"), *options).json
    check("titanic.bounds_two_way", lower=found["lower"], upper=found["upper"])


def test_bounds_from_the_margins_alone(run, write):
    rows, columns = write("r.csv", "A,n", "x,9", "y,1"), write("c.csv", "B,n", "u,8", "v,2")
    assert run("bounds", rows, "--with", columns, "--json").json["lower"] == [[7, 1], [0, 0]]
    assert "disagree" in run("bounds", rows, "--with", write("d.csv", "B,n", "u,8", "v,3")).err
    assert run("bounds", rows).status == 2


@pytest.mark.parametrize(
    "call", [mw.rasch, mw.recapture, mw.p1, lambda table: mw.bounds(table, "mutual")]
)
def test_methods_without_a_weighted_form_say_so(call):
    table = mw.read(
        DATA / "cluster_sample.csv", weight="weight", strata="stratum", cluster="cluster"
    )
    with pytest.raises(mw.UnsupportedError, match="sampling weights"):
        call(table)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mw.latent_class(load("wheeze"), 2, starts=2),
        lambda: mw.rasch(load("lsat7").margin("Q1", "Q2", "Q3")),
        lambda: mw.recapture(load("three_lists"), "Mth"),
        lambda: mw.recapture(load("three_lists"), "Mb"),
    ],
)
def test_each_keeps_what_a_fit_promises(make):
    fit = pickle.loads(pickle.dumps(make()))
    assert np.nansum(fit.residuals() ** 2) == pytest.approx(fit.x2)
    assert fit.leverage.sum() == pytest.approx(fit.n_parameters)
    assert 0 <= fit.p_value <= 1
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["df"] == fit.df
    assert "<p>" in fit._repr_html_() and "<svg" in mw.mosaic(fit).svg()


@pytest.mark.parametrize(
    ("command", "arguments", "option"),
    [
        *(("bayes measure", ["gamma"], option) for option in ("--prior", "--level", "--seed")),
        ("bayes factor", [], "--prior"),
        ("bayes models", [], "--samples"),
        ("bayes draws", ["mutual"], "--prior-sd"),
        ("bounds", ["mutual"], "--width"),
        ("search", [], "--prior"),
    ],
)
def test_a_negative_option_is_named(run, command, arguments, option):
    refused = run(*command.split(), table_path("mental"), *arguments, option, -1)
    assert refused.status == 2 and option[2:].replace("-", "_") in refused.err
