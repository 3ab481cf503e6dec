import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import multiway as mw
from tests.reference import check, load, table_of, table_path


def test_titanic_is_explained_in_words():
    analysis = mw.analyze(load("titanic"), response="Survived")
    assert str(analysis.best.model) == "Survived ~ Class*Gender + Class*Age"
    text = " ".join(analysis.findings)
    assert "multiplied by 72.5 for Gender=Female against Male, where Class=1st" in text
    assert "chance of 0 for Class=1st, Age=Child" in text
    assert np.isfinite(analysis.best.coefficients.estimate["intercept"])


def test_the_kind_follows_the_response():
    ordinal = mw.analyze(load("housing"), response="Sat").best
    assert (ordinal.model.kind, ordinal.n_parameters) == ("cumulative", 8)
    middle_differs = table_of([[100, 20, 100], [50, 120, 50]])
    assert mw.analyze(middle_differs, response="B").best.model.kind == "baseline"


def test_search_finds_a_pure_interaction_and_a_trend_among_noise():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (3000, 5)), columns=list("ABCDE"))
    frame["Dose"] = rng.choice([0, 1, 2, 4, 8], len(frame))
    frame["Y"] = rng.random(len(frame)) < expit((frame.A ^ frame.B) + 0.2 * frame.Dose - 1)
    analysis = mw.analyze(mw.tabulate(frame), response="Y")
    assert str(analysis.best.model) == "Y ~ A*B + Lin(Dose)"
    assert any("with each unit of Dose" in sentence for sentence in analysis.findings)


def test_nothing_explains():
    analysis = mw.analyze(table_of([[20, 20], [21, 19]]), response="B")
    assert analysis.findings[0].startswith("No variable explains")
    assert not list(analysis.figures())


def test_effect_plot_shows_the_averaged_probabilities():
    fit = mw.logit(load("berkeley"), "Admit ~ Dept*Gender", event="Admitted")
    (panel,) = mw.effect_plot(fit).to_dict()["panels"]
    assert panel["series"]["Female"][0][0] == pytest.approx(89 / 108)


def test_commands(run, tmp_path):
    berkeley, figure = table_path("berkeley"), tmp_path / "effects.svg"
    options = "--event", "Admitted", "--terms", "--predict", "--exact", "Gender[Female]", "--json"
    formulas = "Admit ~ Dept", "Admit ~ Dept + Gender"
    found = run(
        "logit", berkeley, *formulas, *options, "--reference", "Gender=Male", "--plot", figure
    ).json
    check(
        "berkeley.logit", g2=found["g2"], intercept=found["coefficients"]["intercept"]["estimate"]
    )
    assert found["comparison"]["rows"][1]["delta_df"] == 1
    assert "<svg" in figure.read_text("utf-8")
    miners = run(
        "logit", table_path("coal_miners"), "Wheeze ~ Lin(Age)", "--scores", "labels", "--json"
    )
    check("miners.logit", age=miners.json["coefficients"]["Lin(Age)"]["estimate"])
    report = tmp_path / "report.html"
    assert (
        run("analyze", table_path("housing"), "--response", "Sat", "--report", report).status == 0
    )
    assert "Probability of Sat" in report.read_text("utf-8")


def test_regress_command(run):
    wheeze = "regress", table_path("wheeze"), "Wheeze ~ Lin(Age) + Smoke", "--method"
    found = run(
        *wheeze, "random-intercept", "--repeated", "Age=Age7,Age8,Age9,Age10", "--json"
    ).json
    check("wheeze.random_intercept", sd=found["sd"]["estimate"])
    sets = table_path("infertility"), "Case ~ Lin(Spontaneous) + Lin(Induced)", "--within", "Set"
    found = run("regress", *sets, "--method", "conditional", "--json").json
    check("infertility.conditional_logit", loglik=found["loglik"])
    assert "needs --within or --repeated" in run(*wheeze, "gee").err
    assert "--zeros does not apply" in run(*wheeze, "quasi", "--zeros", "Smoke").err


def test_the_command_keeps_a_column_of_many_set_numbers(run, tmp_path):
    rng = np.random.default_rng(0)
    rows = [f"{i // 4},{rng.integers(2)},{int(i % 4 == 0)}" for i in range(4000)]
    path = tmp_path / "sets.csv"
    path.write_text("\n".join(["Set,Exposed,Case", *rows]))
    arguments = "regress", path, "Case ~ Exposed", "--method", "conditional", "--within", "Set"
    named = run(*arguments, "-v", "Exposed,Case,Set", "--json").json
    assert run(*arguments, "--json").json["coefficients"] == named["coefficients"]
