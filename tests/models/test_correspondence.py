import pickle

import numpy as np
import pandas as pd
import pytest

import multiway as mw
from multiway.models.correspondence import level_order
from tests.reference import check, load, table_of


@pytest.mark.parametrize(
    ("case", "table"),
    [("hair.ca", load("hair_eye_sex").margin("Hair", "Eye")), ("mental.ca", load("mental"))],
)
def test_simple_reference(case, table):
    result = pickle.loads(pickle.dumps(mw.correspondence(table)))
    check(case, inertias=result.inertias, total_inertia=result.total_inertia)
    check(case, row_coordinates_1=result.row_coordinates[1])
    check(case, column_coordinates_1=result.column_coordinates[1])


def test_multiple_reference():
    result = mw.correspondence(load("titanic"))
    check("titanic.mca", indicator=result.indicator_inertias, burt=result.burt_inertias)
    check("titanic.mca", adjusted=result.inertias, adjusted_total=result.total_inertia)
    assert np.array_equal(
        result.burt.loc["Class", "Age"].round(), load("titanic").margin("Class", "Age").counts
    )


def test_multiple_coordinates_are_those_of_the_burt_table():
    result = mw.correspondence(load("titanic"))
    simple = mw.correspondence(table_of(result.burt.to_numpy()))
    assert result.coordinates("standard").to_numpy() == pytest.approx(
        simple.row_coordinates.to_numpy()[:, :3], abs=1e-7
    )


def test_an_empty_row_is_named_and_has_no_coordinates():
    result = mw.correspondence(table_of([[10, 4, 2], [0, 0, 0], [3, 9, 5], [1, 4, 12]]))
    assert result.inertias == pytest.approx([0.336849, 0.082438], abs=1e-6)
    assert result.total_inertia == pytest.approx(0.419287, abs=1e-6)
    assert list(result.row_coordinates.index) == ["a1", "a3", "a4"]
    assert "A=a2" in result.notes[0]


def test_distances_are_chi_squared_distances():
    table = load("mental")
    result = mw.correspondence(table)
    profiles = table.proportions("Mental").counts
    distance = ((profiles[0] - profiles[3]) ** 2 / table.counts.sum(0)).sum() * table.n
    places = result.coordinates().loc["Mental"].to_numpy()
    assert ((places[0] - places[3]) ** 2).sum() == pytest.approx(distance)
    assert result.contributions.loc["SES"].sum().to_numpy() == pytest.approx(1)
    assert result.quality.sum(axis=1).to_numpy() == pytest.approx(1)


def test_stacked_variables():
    table = load("hair_eye_sex")
    result = mw.correspondence(table, columns="Eye")
    assert result.total_inertia == pytest.approx(mw.fit(table, "[Hair,Sex][Eye]").x2 / table.n)
    assert result.row_coordinates.index[0] == "Black:Male"


@pytest.mark.parametrize("shape", [(3, 4), (1, 4), (2, 3, 2)])
def test_independence_has_no_dimension(shape):
    table = table_of(np.full(shape, 5))
    result = mw.correspondence(table)
    assert (len(result.inertias), result.total_inertia) == (0, 0)
    assert "exactly independent" in str(result)
    assert level_order(table) == table.levels


def test_a_table_too_wide_for_an_array():
    rng = np.random.default_rng(0)
    answers = rng.normal(size=(300, 1)) + rng.normal(size=(300, 70)) > 0
    result = mw.correspondence(mw.tabulate(pd.DataFrame(answers).add_prefix("q")))
    largest = np.linalg.eigvalsh(np.corrcoef(answers.T))[-1]
    assert result.indicator_inertias[0] == pytest.approx(largest / 70)


def test_level_order():
    order = level_order(load("hair_eye_sex").margin("Hair", "Eye"))
    assert order["Eye"] == ("Brown", "Hazel", "Green", "Blue")


def test_one_variable_is_refused():
    with pytest.raises(mw.InputError, match="two variables"):
        mw.correspondence(table_of([1, 2]))
