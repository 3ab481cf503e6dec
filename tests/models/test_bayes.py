import json
import pickle
import warnings

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import digamma, expit, gammaln, polygamma

import multiway as mw
from multiway.analysis.searches import model_probabilities
from multiway.solvers.bayes import graph_posterior
from tests.reference import cases, check, load, table_of, table_path


@pytest.mark.parametrize("case", cases("bayes"))
def test_reference_bayes_factors(case):
    table = load(case["table"])
    logs = {m: mw.bayes_factor(table, margins=m).log for m in ("uniform", "summed")}
    check(case, log_bf_uniform_margins=logs["uniform"], log_bf_summed_margins=logs["summed"])
    saturated, mutual = (
        mw.marginal_likelihood(table, model, prior=table.size) for model in ("saturated", "mutual")
    )
    check(case, log_bf_summed_margins=saturated - mutual)


def test_a_conditional_bayes_factor_multiplies_over_strata():
    table = load("berkeley")
    logs = [mw.bayes_factor(table.select(Dept=name)).log for name in table.levels["Dept"]]
    assert mw.bayes_factor(table, given="Dept").log == pytest.approx(sum(logs))


def test_posterior_of_cells_and_of_the_log_odds_ratio():
    posterior = mw.posterior(table_of([[9, 2], [3, 7]]))
    first = posterior.cells().iloc[0]
    assert first.tolist() == pytest.approx([9.5 / 23, *stats.beta(9.5, 13.5).interval(0.95)])
    parameters = np.array([9.5, 2.5, 3.5, 7.5])
    estimate = posterior.measure("log_odds_ratio", samples=100_000)
    assert estimate.se == pytest.approx(np.sqrt(polygamma(1, parameters).sum()), rel=0.01)
    logs = np.log(posterior.draws(100_000)).reshape(-1, 4) @ [1, -1, -1, 1]
    assert logs.mean() == pytest.approx(digamma(parameters) @ [1, -1, -1, 1], abs=0.01)
    risk = posterior.measure(lambda p: p[0, 0] / p[0].sum(), samples=20_000)
    assert risk.interval == pytest.approx(stats.beta(9.5, 2.5).interval(0.95), abs=0.01)


@pytest.mark.parametrize("name", ["gamma", "tau_b", "somers_d", "cramer_v", "kappa"])
def test_in_a_large_sample_credible_and_wald_intervals_agree(name):
    table = load("vision_women")
    classical = mw.kappa(table) if name == "kappa" else mw.measures(table)[name]
    assert mw.posterior(table).measure(name).interval == pytest.approx(classical.interval, abs=2e-3)


def test_fienberg_holland_smoothing_follows_its_formula():
    counts = np.array([[5, 0, 1], [0, 2, 0]])
    weight = (64 - 30) / ((counts - 8 / 6) ** 2).sum()
    assert mw.smooth(table_of(counts)).counts == pytest.approx(
        8 / (8 + weight) * (counts + weight / 6)
    )


def test_goods_smoothing_agrees_with_direct_integration():
    counts = np.array([[9, 0, 1], [0, 2, 0]])

    def density(log_k, power):
        k = np.exp(log_k)
        evidence = (gammaln(counts + k) - gammaln(k)).sum() + gammaln(6 * k) - gammaln(12 + 6 * k)
        return np.exp(evidence) / (np.pi**2 + log_k**2) * (6 * k / (12 + 6 * k)) ** power

    beyond = 6.0**-12 * (np.pi / 2 - np.arctan(16 / np.pi)) / np.pi  # there the cells are equal
    mass, mean = (integrate.quad(density, -30, 16, (p,), epsabs=0)[0] + beyond for p in (0, 1))
    assert mw.smooth(table_of(counts), method="good").counts[0, 1] == pytest.approx(
        2 * mean / mass, 1e-3
    )


@pytest.mark.parametrize("method", ["fienberg-holland", "good"])
def test_smoothing_lowers_the_error_and_keeps_structural_zeros(method):
    rng = np.random.default_rng(0)
    truth = 60 * rng.dirichlet(np.full(100, 3)).reshape(10, 10)
    counts = rng.multinomial(60, truth.ravel() / 60).reshape(10, 10)
    smoothed = mw.smooth(table_of(counts), method=method)
    assert ((smoothed.counts - truth) ** 2).sum() < ((counts - truth) ** 2).sum() / 2
    titanic = load("titanic").exclude({"Class": "Crew", "Age": "Child"})
    towards_model = mw.smooth(titanic, "mutual", method=method)
    assert ((towards_model.counts == 0) == titanic.structural_zeros).all()
    assert towards_model.n == pytest.approx(2201)


@pytest.mark.parametrize(("size", "count"), [(3, 8), (4, 61), (5, 822)])
def test_all_chordal_graphs_are_listed(size, count):
    assert len(graph_posterior.all_graphs(size, lambda axes: 0.0)[0]) == count


def test_model_probabilities_follow_the_marginal_likelihoods():
    table = load("titanic")
    found = mw.model_probabilities(table, prior=4)
    logs = np.array([mw.marginal_likelihood(table, model, prior=4) for model in found.models])
    assert [*found.models.values()] == pytest.approx(np.exp(logs - np.logaddexp.reduce(logs)))
    joined = sum(share for model, share in found.models.items() if model.has(["Gender", "Age"]))
    assert found.edges["Gender", "Age"] == pytest.approx(joined)
    searched = mw.search(table, criterion="bayes", prior=4)
    assert searched.best.model == found.best
    scores = [-2 * mw.marginal_likelihood(table, step.model, prior=4) for step in searched.path]
    assert [step.score for step in searched.path] == pytest.approx(scores)


def test_sampled_edge_probabilities_agree_with_the_exact_ones(monkeypatch):
    table = load("rochdale").margin(load("rochdale").variables[:5])
    exact = mw.model_probabilities(table)
    monkeypatch.setattr(model_probabilities, "_MOST_ENUMERATED", 4)
    sampled = mw.model_probabilities(table, samples=8_000)
    assert sampled.edges == pytest.approx(exact.edges, abs=0.04)
    assert sampled.r_hat < 1.05


def test_loglinear_draws_agree_with_integration_on_a_grid():
    draws = mw.posterior_draws(mw.fit(table_of([1, 12]), "A"), prior_sd=1, samples=3000)
    effect = np.linspace(-6, 6, 4001)
    density = expit(2 * effect) * expit(-2 * effect) ** 12 * stats.norm.pdf(effect)
    want = np.interp([0.025, 0.5, 0.975], density.cumsum() / density.sum(), effect)
    got = draws["A[a1]"]
    assert [got.interval[0], got.estimate, got.interval[1]] == pytest.approx(want, abs=0.05)


def test_draws_agree_with_the_fit_of_a_large_table_and_with_arviz():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        arviz = pytest.importorskip("arviz")
    fit = mw.fit(load("berkeley"), "two-way")
    draws = mw.posterior_draws(fit)
    assert draws.converged
    assert draws.estimates.estimate == pytest.approx(fit.estimates().estimate, abs=0.02)
    assert draws.estimates.se == pytest.approx(fit.estimates().se, rel=0.1)
    sizes = arviz.ess(draws.to_arviz())
    assert draws.ess == pytest.approx([float(sizes[name]) for name in draws.names], rel=0.05)


@pytest.mark.parametrize("structural", [False, True])
def test_coefficients_without_an_estimate_have_a_posterior(structural):
    table = load("titanic").exclude([{"Class": "Crew", "Age": "Child"}] if structural else [])
    draws = mw.posterior_draws(mw.fit(table, "two-way"))
    assert draws.converged
    assert np.isfinite(draws.values).all()
    assert draws["Class[Crew]:Age[Child]"].se > 0.3


def test_the_posterior_covers_a_simulated_population():
    rng = np.random.default_rng(1)
    caught = rng.random((3000, 5)) < expit(rng.normal(0, 1, (3000, 1)) + np.linspace(-2, 0, 5))
    draws = mw.population_draws({f"L{j}": np.flatnonzero(caught[:, j]).tolist() for j in range(5)})
    assert draws.converged
    assert draws["N"].interval[0] < 3000 < draws["N"].interval[1] < 3400
    assert draws["sd"].interval[0] < 1 < draws["sd"].interval[1]


def test_without_heterogeneity_the_population_is_that_of_independence():
    draws = mw.population_draws(load("three_lists"), heterogeneity_sd=0.01)
    fit = mw.recapture(load("three_lists"), "independence")
    assert draws["N"].estimate == pytest.approx(fit.n_hat, rel=0.01)
    assert draws["N"].se == pytest.approx(fit.n_hat_se, rel=0.15)


def test_results_print_pickle_and_become_json():
    tea = load("tea")
    fit = mw.fit(tea, "mutual")
    results = (
        mw.posterior(tea),
        mw.bayes_factor(tea),
        mw.model_probabilities(tea),
        mw.posterior_draws(fit),
    )
    for result in results:
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
        assert json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("method", ["posterior", "smooth", "bayes_factor", "model_probabilities"])
def test_sampling_weights_are_refused(method):
    table = mw.tabulate(load("tea").to_frame().rename(columns={"count": "w"}), weight="w")
    with pytest.raises(mw.UnsupportedError, match="sampling weights"):
        getattr(mw, method)(table)


def test_the_command_line(run):
    tea = table_path("tea")
    check(
        "tea.bayes_factor", log_bf_uniform_margins=run("bayes", "factor", tea, "--json").json["log"]
    )
    assert run("bayes", "measure", tea, "odds_ratio", "--json").json["estimate"] > 1
    assert run("bayes", "smooth", tea, "--json").json["n"] == pytest.approx(8)
    assert len(run("bayes", "models", tea, "--json").json["models"]) == 2
    assert "evidence" in run("search", tea, "--criterion", "bayes").out


def test_logit_draws_agree_with_the_fit_and_are_finite_under_separation(run):
    fit = mw.logit(load("berkeley"), "Admit ~ Dept + Gender")
    draws = mw.posterior_draws(fit, prior_sd=100, samples=500)
    want = fit.coefficients.loc[list(draws.names)]
    assert draws.estimates.estimate == pytest.approx(want["estimate"].to_numpy(), abs=0.03)
    assert draws.estimates.se == pytest.approx(want["se"].to_numpy(), rel=0.12)
    arguments = "bayes", "draws", table_path("titanic"), "Survived ~ Class*Age", "--samples", 300
    medians = [row["estimate"] for row in run(*arguments, "--json").json["estimates"].values()]
    assert np.abs(medians).max() < 10


@pytest.mark.parametrize("measure", ["risk_ratio", "risk_difference", "odds_ratio"])
def test_a_posterior_compares_the_levels_that_the_classical_measure_does(measure):
    table = mw.Table([[900, 100], [600, 400]], {"Exposed": ["no", "yes"], "Ill": ["no", "yes"]})
    found = mw.posterior(table).measure(measure, samples=1_000)
    assert found.estimate == pytest.approx(getattr(mw, measure)(table).estimate, rel=0.02)


def test_limits_are_refused_before_any_sampling():
    fit = mw.fit(load("berkeley"), "two-way")
    for call in (
        lambda: mw.posterior_draws(fit, samples=10**6),
        lambda: mw.posterior_draws(fit, chains=65),
        lambda: mw.posterior(fit.table).draws(10**7),
        lambda: mw.model_probabilities(fit.table, samples=10**9),
    ):
        with pytest.raises(mw.LimitError):
            call()
