from itertools import combinations

import numpy as np
import pytest

import multiway as mw
from tests.reference import load, table_of


def all_models(variables):
    """Every hierarchical model with all main effects."""
    models = {mw.Model(tuple((name,) for name in variables))}
    for order in range(2, len(variables) + 1):
        for term in combinations(variables, order):
            models |= {model.adding(term) for model in models}
    return models


@pytest.mark.parametrize("name", ["berkeley", "titanic", "hair_eye_sex", "housing", "waiting_room"])
@pytest.mark.parametrize("criterion", ["bic", "aic"])
def test_search_finds_the_best_of_all_models(name, criterion):
    table = load(name)
    lowest = min(getattr(mw.fit(table, model), criterion) for model in all_models(table.variables))
    found = mw.search(table, criterion=criterion)
    assert getattr(found.best, criterion) == pytest.approx(lowest)
    assert found.path[-1].score == pytest.approx(lowest)
    assert found.path[-1].g2 == pytest.approx(found.best.g2)


def test_a_three_way_term_without_two_way_terms_is_found_in_a_large_table():
    codes = np.indices((2,) * 11)
    counts = np.random.default_rng(0).poisson(np.where(codes[:3].sum(axis=0) % 2, 3, 1))
    assert mw.search(table_of(counts)).best.model.has("ABC")


def test_structural_zeros_are_scored_as_fit_scores_them():
    found = mw.search(load("titanic").exclude({"Class": "Crew", "Age": "Child"}))
    assert found.path[-1].score == pytest.approx(found.best.bic)


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_search_by_tests(direction):
    table = load("bartlett")
    found = mw.search(table, criterion="test", direction=direction)
    for generator in found.best.model.generators:
        reduced = mw.fit(table, found.best.model.removing(generator))
        assert mw.compare(reduced, found.best)[1].p_value < 0.05
    assert found.best.p_value > 0.05


def test_forced_and_forbidden_terms_and_a_response():
    table = load("titanic")
    model = mw.search(table, response="Survived", forbidden="Class:Survived").best.model
    assert model.has(["Class", "Gender", "Age"])
    assert not model.has(["Class", "Survived"])
    assert mw.search(load("berkeley"), forced="Admit:Gender").best.model.has(["Admit", "Gender"])
    assert max(map(len, mw.search(table, max_clique=2).best.model.generators)) == 2
    with pytest.raises(mw.ModelError, match="cannot be forbidden"):
        mw.search(table, forced="[CGA]", forbidden=[("Class", "Age")])
