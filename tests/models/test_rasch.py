import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

import multiway as mw
from multiway.models.loglinear import LoglinearFamily
from multiway.tables.storage import Listed
from tests.reference import check, load


def answers(values):
    """Persons by items, with −1 for no answer."""
    levels = {f"Q{i + 1}": ("0", "1") for i in range(values.shape[1])}
    rows = Listed(values.T.astype(np.int8), np.ones(len(values)), (2,) * len(levels))
    return mw.Table.from_storage(rows, levels)


def simulated(persons, difficulties, seed=0):
    rng = np.random.default_rng(seed)
    chances = expit(rng.normal(size=(persons, 1)) - difficulties)
    return 1 * (rng.random(chances.shape) < chances)


def test_reference_case():
    fit = mw.rasch(load("lsat7"))
    items = fit.difficulties
    check("lsat7.rasch", conditional_loglik=fit.conditional_loglik)
    check("lsat7.rasch", difficulty=items.estimate, difficulty_se=items.se)


@pytest.mark.parametrize("persons", [6, 10, 15, 25, 400])
def test_it_equals_the_quasi_symmetry_fit_with_zeros_too(persons):
    fit = mw.rasch(answers(simulated(persons, np.array([-3, -0.5, 0, 0.5, 3]), seed=persons)))
    loglinear = LoglinearFamily(fit.table, fit.family.design)
    assert fit.fitted.counts == pytest.approx(loglinear.fitted.counts, abs=1e-7)
    assert (fit.g2, fit.loglik) == pytest.approx((loglinear.g2, loglinear.loglik))
    assert (fit.df, fit.n_parameters) == (loglinear.df, loglinear.n_parameters)


def test_it_equals_the_named_quasi_symmetry_model():
    fit, named = mw.rasch(load("lsat7")), mw.fit(load("lsat7"), "quasi-symmetry")
    assert (fit.g2, fit.df, fit.bic) == pytest.approx((named.g2, named.df, named.bic))


def test_two_hundred_items():
    truth = np.linspace(-4, 4, 200)
    table = answers(simulated(1500, truth))
    fit = mw.rasch(table)
    errors = (fit.difficulties.estimate - truth) / fit.difficulties.se
    assert 0.85 < errors.std() < 1.15
    for item in ("Q1", "Q100", "Q200"):
        assert fit.fitted.margin(item).counts == pytest.approx(table.margin(item).counts)
    assert fit.fitted.margin("Q7", "Q3").n == fit.fitted.n == 1500
    assert fit.p_value is None and fit.andersen().p_value > 0.01
    assert "Andersen" in str(fit)
    json.dumps(fit.to_dict(), allow_nan=False)


def test_missing_answers_count_as_items_not_given():
    values = simulated(60, np.array([-1, 0, 0.3, 0.7]))
    values[np.random.default_rng(1).random(values.shape) < 0.2] = -1

    def deviance(free):
        easiness, total = -np.append(free, -free.sum()), 0
        for row in values:
            given = row >= 0
            peers = [p for p in product((0, 1), repeat=given.sum()) if sum(p) == row[given].sum()]
            total += logsumexp(np.array(peers) @ easiness[given]) - row[given] @ easiness[given]
        return total

    best, fit = minimize(deviance, np.zeros(3)), mw.rasch(answers(values))
    assert fit.difficulties.estimate[:3] == pytest.approx(best.x, abs=1e-4)
    assert fit.conditional_loglik == pytest.approx(-best.fun)
    assert "incomplete records used" in str(fit)
    assert fit.persons["count"].sum() == fit.n
    assert 0 < fit.p_value <= 1


def test_items_that_everyone_or_no_one_passes_are_named():
    frame = pd.DataFrame(simulated(80, np.zeros(3)), columns=[*"abc"])
    plain, fit = (mw.rasch(mw.tabulate(f)) for f in (frame, frame.assign(easy="yes", hard=False)))
    assert fit.difficulties.estimate == pytest.approx(
        [*plain.difficulties.estimate, -np.inf, np.inf]
    )
    assert (fit.g2, fit.df, fit.aic) == pytest.approx((plain.g2, plain.df, plain.aic))
    assert "everyone passes easy" in str(fit) and "no one passes hard" in str(fit)


def test_abilities_solve_their_equations():
    fit = mw.rasch(load("lsat7"))
    scores, difficulty = fit.abilities, fit.difficulties.estimate
    chances = expit(scores["ability"].to_numpy()[:, None] - difficulty)
    assert chances.sum(axis=1) == pytest.approx(range(6))
    assert scores["se"][1:5].tolist() == pytest.approx(
        (chances * (1 - chances)).sum(1)[1:5] ** -0.5
    )

    def weighted(ability, score):
        chance = expit(ability - difficulty)
        return score * ability + np.log1p(-chance).sum() + np.log(chance @ (1 - chance)) / 2

    for score, warm in scores["warm"].items():
        assert weighted(warm - 1e-4, score) < weighted(warm, score) > weighted(warm + 1e-4, score)


def test_andersens_test_is_the_gain_from_separate_fits():
    table = load("lsat7")
    fit, low = mw.rasch(table), sum(np.indices(table.shape)) <= 2
    parts = [mw.rasch(mw.Table(table.counts * part, table.levels)) for part in (low, ~low)]
    test = fit.andersen([2])
    gain = sum(part.conditional_loglik for part in parts) - fit.conditional_loglik
    assert (test.statistic, test.df) == pytest.approx((2 * gain, 4))
    assert fit.andersen([2], samples=299).p_value == pytest.approx(test.p_value, abs=0.06)


def test_moment_constraints():
    assert mw.rasch(load("lsat7")).moments().satisfied
    scores = sum(np.indices((2,) * 4))
    bunched = mw.Table(np.where(scores == 2, 30, 3), {name: [0, 1] for name in "abcd"})
    result = mw.rasch(bunched).moments(samples=49)
    independence = mw.fit(bunched, "mutual").g2  # the nearest mixture has a single ability
    assert not result.satisfied and result.p_value == 0.02
    assert result.statistic == pytest.approx(independence, rel=1e-3)


def test_it_is_nested_between_independence_and_a_larger_model():
    table = load("lsat7")
    assert mw.compare(mw.fit(table, "mutual"), mw.rasch(table))[1].test.df == 4


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (load("hair_eye_sex"), "the item Hair must be coded"),
        (answers(np.array([[1, 0], [1, 1]])), "no two items"),
        (answers(np.array([[1], [0]])), "at least two items"),
    ],
)
def test_bad_input_is_named(table, message):
    with pytest.raises(mw.InputError, match=message):
        mw.rasch(table)


@pytest.mark.parametrize("items", [4, 10])
def test_an_empty_level_stays_in_the_table_and_changes_nothing(items):
    rng = np.random.default_rng(0)
    passes = rng.normal(size=(3_000, 1)) > rng.logistic(size=(3_000, items))
    frame = pd.DataFrame(1 * passes).add_prefix("q")
    table = mw.tabulate(frame, levels=dict.fromkeys(frame, (1, "unsure", 0)))
    fit, plain = mw.rasch(table), mw.rasch(mw.tabulate(frame, levels=dict.fromkeys(frame, (1, 0))))
    assert fit.table == table
    for name in ("g2", "x2", "df", "bic", "loglik", "p_value"):
        assert getattr(fit, name) == pytest.approx(getattr(plain, name))
    assert fit.fitted.margin("q1", "q0").counts[::2, ::2] == pytest.approx(
        plain.fitted.margin("q1", "q0").counts
    )
    assert fit.family.simulate(rng).margin("q0").counts[1] == 0
    assert mw.compare(mw.fit(table, "mutual"), fit)[1].test.df == items - 1
