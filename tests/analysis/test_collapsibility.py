import json

import numpy as np
import pytest

import multiway as mw
from multiway.analysis.collapsibility import collapsibility
from multiway.analysis.reversals import simpson_reversals
from tests.reference import table_of


def log_odds_ratio(counts):
    return np.log(counts[0, 0] * counts[1, 1] / (counts[0, 1] * counts[1, 0]))


@pytest.mark.parametrize(
    ("model", "over"),
    [
        ("[AB][BC][CD]", "CD"),
        ("[AB][AC][BD]", "CD"),
        ("[AB][AC][CD][DB]", "CD"),
        ("[AB][AC][CD][DB]", "C"),
        ("[AB][AC][BC][D]", "C"),
    ],
)
def test_the_verdict_is_what_summing_does_to_the_fit(model, over):
    fit = mw.fit(table_of(np.random.default_rng(0).integers(1, 99, (2,) * 4)), model)
    kept = [name for name in "ABCD" if name not in over]
    before = log_odds_ratio(fit.fitted.counts).flat[0]
    after = log_odds_ratio(fit.fitted.margin(kept).counts).flat[0]
    assert bool(collapsibility(fit, "A", "B", over=list(over))) == (abs(before - after) < 1e-8)


def test_a_table_is_tested():
    assert not collapsibility(mw.datasets.berkeley(), "Admit", "Gender", over="Dept")
    counts = np.array([[30, 10], [20, 40]])[:, :, None] * np.array([[1, 3], [2, 1]])
    assert collapsibility(table_of(counts), "A", "B", over="C")


def test_berkeley_is_explained():
    (found,) = simpson_reversals(mw.datasets.berkeley())
    assert (found.x, found.y, found.given) == ("Gender", "Admit", "Dept")
    assert found.odds_ratio == pytest.approx(1.84108, abs=1e-5)
    assert found.adjusted_odds_ratio == pytest.approx(0.904697, abs=1e-6)
    assert "less common in 4 of 6 levels of Dept" in str(found)
    assert "Dept is A or B" in str(found)
    assert json.dumps(found.to_dict(), allow_nan=False)


def test_a_reversal_in_every_stratum():
    counts = np.array([[[810, 1920], [60, 710]], [[2340, 550], [360, 250]]])
    (found,) = simpson_reversals(table_of(counts))
    assert found.given == "C"
    assert found.odds_ratio < 1 < found.adjusted_odds_ratio


def test_confounding_alone_is_no_reversal():
    """A and B are independent given C, so the adjusted odds ratio flips half of the time."""
    rng = np.random.default_rng(0)
    given = np.array([[0.8, 0.5, 0.2], [0.2, 0.5, 0.8]])
    expected = 300 * given[:, None] * given
    assert sum(bool(simpson_reversals(table_of(rng.poisson(expected)))) for _ in range(200)) <= 4
