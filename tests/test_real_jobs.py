"""What the four jobs of `examples/` need: a quick search, the test of UNIDIFF, legible output."""

import numpy as np
import pandas as pd
import pytest

import multiway as mw
from multiway.solvers.loglinear import model_scores

MARGINS = "C*F + C*S"
UNIDIFF = f"{MARGINS} + Unidiff(F, S, by=C)"


def table_of(counts):
    names = "ABCDEF"[: counts.ndim]
    return mw.Table(
        counts, {name: range(size) for name, size in zip(names, counts.shape, strict=True)}
    )


def mobility(seed, strength=1.0, size=6000):
    """A weighted sample with the same association in three countries."""
    rng = np.random.default_rng(seed)
    chances = np.exp(strength * np.eye(3)).ravel()
    father, son = np.divmod(rng.choice(9, size, p=chances / chances.sum()), 3)
    people = {"F": father, "S": son, "C": rng.integers(3, size=size)}
    return mw.tabulate(pd.DataFrame(people | {"w": rng.lognormal(0, 0.5, size)}), weight="w")


def test_the_weighted_test_of_unidiff_has_uniform_p_values():
    p = []
    for table in map(mobility, range(60)):
        p.append(mw.compare(mw.fit(table, "two-way"), mw.fit(table, UNIDIFF))[1].p_value)
    assert np.abs(np.sort(p) - np.linspace(0, 1, 60)).max() < 0.175  # Kolmogorov's 5% point


def test_layer_factors_of_no_association_are_not_taken_as_regular():
    table = mobility(0, strength=0)
    smaller, larger = mw.fit(table, "two-way"), mw.fit(table, UNIDIFF)
    assert not smaller.family.is_regular_within(larger.family)


def test_a_sparse_search_fits_no_model_whose_penalty_alone_is_hopeless(monkeypatch):
    sizes, fit_hierarchical = [], model_scores.fit_hierarchical

    def counting(*arguments):
        solution = fit_hierarchical(*arguments)
        sizes.append(solution.n_parameters)
        return solution

    monkeypatch.setattr(model_scores, "fit_hierarchical", counting)
    counts = np.random.default_rng(0).poisson(0.6, (3,) * 6)
    best = mw.search(table_of(counts)).best
    assert best.model == mw.fit(best.table, "mutual").model
    assert max(sizes) * np.log(best.n) < best.bic


def test_a_sparse_search_finds_a_term_with_no_lower_ones():
    a, b, c, d, _, _ = np.indices((2, 2, 2, 2, 5, 5))
    counts = np.random.default_rng(0).poisson(np.where((a + b + c + d) % 2, 1.5, 0.3))
    assert mw.search(table_of(counts)).best.model.has(("A", "B", "C", "D"))


def test_a_comparison_names_a_long_model_by_its_order():
    table = mw.datasets.rochdale()
    assert mw.compare(mw.fit(table, "two-way")).grid().rows[0][1] == "all 2-way terms"


def test_the_closed_form_of_leverage_is_the_hat_diagonal():
    counts = np.random.default_rng(0).poisson(0.3, (12, 12, 12))
    family = mw.fit(table_of(counts), "[A,B][B,C]").family
    assert family.leverage() == pytest.approx(family.information.leverage(), abs=1e-8)


def test_lists_of_ids_read_as_histories_point_to_the_option(tmp_path, run):
    path = tmp_path / "lists.csv"
    pd.DataFrame({"A": [f"p{i}" for i in range(99)], "B": [f"p{2 * i}" for i in range(99)]}).to_csv(
        path, index=False
    )
    assert "--ids" in run("recapture", path).err
    assert run("recapture", path, "--ids").status == 0
