import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import multiway as mw
from benchmarks.studies.calibration import run
from benchmarks.studies.calibration_designs import DESIGNS
from multiway.inference.p_values import conditional
from multiway.inference.p_values.bartlett import bartlett_factor
from multiway.inference.p_values.bootstrap import bootstrap_p
from multiway.inference.p_values.calibration import fibre_of
from multiway.inference.p_values.large_sparse import conditional_shape
from multiway.inference.p_values.monte_carlo import Simulation, run_simulation
from multiway.inference.p_values.tail_bounds import fibre_bound, multinomial_bound
from multiway.solvers.fibres.direct_draws import DirectSampler
from multiway.solvers.fibres.table_statistics import Divergence, LikelihoodGain
from tests.reference import CASES, load, table_of


def even_table(shape, n, seed=0):
    shares = np.full(np.prod(shape), 1 / np.prod(shape))
    return table_of(np.random.default_rng(seed).multinomial(n, shares).reshape(shape))


def simulated_p(draw, observed, **options):
    return run_simulation(draw, observed, 1, Simulation(**options), "simulated")


def normal(rng, size):
    return rng.normal(size=size)


def test_a_simulated_p_value_has_its_error_and_counts_ties():
    p = simulated_p(normal, 1.0, samples=300_000, seed=3)
    assert abs(p.value - stats.norm.sf(1)) < 4 * p.error < 0.003
    assert (p.samples, p.seed) == (300_000, 3)
    assert simulated_p(lambda rng, size: np.full(size, 0.3), 0.1 + 0.2).value == 1


def test_a_simulation_stops_once_the_answer_is_clear():
    assert simulated_p(normal, 0.0).samples < 2_000
    assert simulated_p(normal, 2.0).samples == 9_999
    assert str(simulated_p(normal, 50.0)).startswith("p ≤ 0.0005 (simulated")


@pytest.mark.parametrize(
    ("table", "model", "method"),
    [
        (load("berkeley"), "[Dept,Gender][Dept,Admit]", "chi-squared"),
        (load("small_332"), "two-way", "exact"),
        (even_table((10, 10), 200), "mutual", "simulated given the margins, "),
        (load("rochdale"), "two-way", "simulated given the margins by a Markov chain"),
        (load("titanic"), "two-way", "upper bound"),
        (even_table((4,) * 6, 3_000), "two-way", "large-sparse"),
    ],
)
def test_the_method_suits_the_table(table, model, method):
    fit = mw.fit(table, model)
    assert fit.p_method.startswith(method)
    assert (fit.p_value == fit.asymptotic_p) == (method == "chi-squared")
    assert fit.p == mw.fit(table, model).p


def test_a_small_sparse_fit_gets_the_exact_p_value():
    wanted = CASES["small_332.exact_no_three_way"]["values"]
    fit = mw.fit(load("small_332"), "two-way")
    assert (fit.p_value, fit.test("pearson").p_value) == pytest.approx(
        (wanted["p_g2"], wanted["p_x2"])
    )


def test_an_ordinary_fit_does_not_load_the_compiler():
    program = (
        "import sys, multiway as mw\n"
        "for model in '[CGA][S]', '[CGA][CS][GAS]', '[CGA][CGS][CAS]', 'two-way':\n"
        "    str(mw.fit(mw.datasets.titanic(), model))\n"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("name", ["10×10, n = 200, indep", "4×4×4, n = 128", "2^10, n = 300, mut"])
def test_the_level_holds_where_chi_squared_fails(name):
    design = next(design for design in DESIGNS if design.name.startswith(name))
    ours, textbook, samples, _ = run(design, 0.03)
    assert samples == 300
    assert 0.015 <= ours <= 0.09
    assert not 0.015 <= textbook <= 0.15


def test_a_sparse_departure_is_found_where_chi_squared_is_blind():
    rng = np.random.default_rng(0)
    fit = mw.fit(table_of(rng.poisson(0.1 * rng.gamma(1, 1, (3,) * 7))), "mutual")
    assert fit.asymptotic_p > 0.99
    assert fit.p_value < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_are_above_the_exact_p_value(seed):
    counts = np.random.default_rng(seed).poisson(0.7 + 14 * np.eye(3))
    fit = mw.fit(table_of(counts), "mutual")
    exact = mw.exact_test(fit, method="exact").p_value
    bounds = [fibre_bound(fibre_of(fit.family), fit.g2), multinomial_bound(fit.g2, 9)]
    assert bounds[0] is not None
    assert all(bound.value >= exact for bound in bounds if bound is not None)


@pytest.mark.parametrize("power", [0, 1])
def test_large_sparse_moments_match_simulation(power):
    fibre = fibre_of(mw.fit(even_table((12, 12, 12), 900), "mutual").family)
    sampler = DirectSampler(fibre)
    sampler.prepare(4_000)
    values = Divergence(fibre, power)(sampler(np.random.default_rng(0), 4_000))
    shape = conditional_shape(fibre, power)
    assert abs(values.mean() - shape.mean) < 0.08 * shape.deviation
    assert values.std() == pytest.approx(shape.deviation, rel=0.05)


def test_what_cannot_be_simulated_has_no_p_value_and_says_why(monkeypatch):
    fractional = mw.fit(table_of([[0.5, 2.25], [3.5, 1]]), "mutual")
    assert fractional.p_value is None
    assert "fractional" in fractional.p_method
    monkeypatch.setattr(conditional, "MAX_CHAIN_CELLS", 10)
    large = mw.fit(even_table((4, 4, 4), 100), "two-way")
    assert large.p_value is None
    assert "too large" in large.p_method


def test_a_nested_test_in_small_strata_is_the_exact_one():
    rng = np.random.default_rng(1)
    table = table_of(rng.poisson(np.array([[1.4, 0.7], [0.7, 1.4]])[:, :, None], (2, 2, 30)))
    smaller, larger = (mw.fit(table, model).family for model in ("[AC][BC]", "two-way"))
    p = smaller.nested_p_value(larger, 1)
    assert p.method.startswith("simulated")
    # The fall in G² is a function of the total of one corner, a sum of hypergeometric counts.
    chances, counts = np.ones(1), table.counts.astype(int)
    for stratum in np.moveaxis(counts, 2, 0)[counts.any(axis=(0, 1))]:
        sizes = stratum.sum(), stratum[0].sum(), stratum[:, 0].sum()
        chances = np.convolve(chances, stats.hypergeom.pmf(range(stratum.sum() + 1), *sizes))
    one_tail = chances[counts[0, 0].sum() :].sum()
    assert one_tail - 3 * p.error < p.value < 2.5 * one_tail + 3 * p.error


def test_a_nested_test_on_large_margins_of_a_sparse_table_uses_chi_squared():
    table = even_table((2,) * 10, 600)
    smaller, larger = (mw.fit(table, model).family for model in ("mutual", ". + A:B"))
    assert smaller.nested_p_value(larger, 1).method == "chi-squared"


def test_chi_squared_is_not_trusted_on_thousands_of_strata():
    table = even_table((2, 2, 5_000), 1_000_000)
    test = mw.independence(table, "A", "B", given="C")
    assert test.p_method.startswith("simulated")
    # Given its margins, a stratum's X² has the mean n/(n - 1).
    sizes = table.counts.sum(axis=(0, 1))
    wanted = stats.chi2.sf(test.statistic - (1 / (sizes - 1)).sum(), test.df)
    assert test.p_value == pytest.approx(wanted, abs=3 * test.p_error)


def test_bartletts_factor_matches_the_simulated_mean_of_a_fall_in_g2():
    table = even_table((6, 6, 4), 450)
    smaller, larger = (mw.fit(table, model).family for model in ("[AC][BC]", "two-way"))
    fibre = fibre_of(smaller)
    tables = DirectSampler(fibre)(np.random.default_rng(0), 3_000)
    mean = LikelihoodGain(fibre, larger.design)(tables).mean() / 25
    assert mean > 1.02
    assert bartlett_factor(fibre, fibre_of(smaller, larger), 25).value == pytest.approx(
        mean, abs=0.015
    )


def test_a_costly_nested_test_is_approximated_and_agrees_with_the_chain():
    table = even_table((4, 4, 4, 4, 3), 2_000)
    smaller, larger = (mw.fit(table, model) for model in (".^3 - A:B:C", ".^3"))
    row = mw.compare(smaller, larger)[1]
    assert row.p_method.startswith("large-sparse")
    fibre = fibre_of(smaller.family)
    gain = LikelihoodGain(fibre, larger.family.design, coarse=False)
    walked = conditional.sampled_p(fibre, gain, Simulation(399))
    assert row.p_value == pytest.approx(walked.value, abs=3 * walked.error)


def test_a_large_sparse_rc_model_is_tested_like_the_loglinear_one_next_to_it():
    scores = np.linspace(-1, 1, 14)
    table = table_of(np.random.default_rng(0).poisson(7 * np.exp(1.5 * np.outer(scores, scores))))
    curved, flat = (mw.fit(table, model) for model in ("rc", "row-plus-column"))
    assert curved.p_method.startswith("large-sparse")
    assert curved.df == flat.df
    shift = curved.asymptotic_p - flat.asymptotic_p
    assert curved.p_value == pytest.approx(flat.p_value + shift, abs=0.04)


def test_the_bootstrap_agrees_with_the_conditional_test():
    fit = mw.fit(even_table((6, 6), 50, seed=4), "mutual")
    p = bootstrap_p(fit.family, 0, None, Simulation(600))
    assert p.value == pytest.approx(mw.exact_test(fit).p_value, abs=0.07)


def test_only_department_a_differs_in_berkeley():
    p = mw.fit(load("berkeley"), "[Dept,Gender][Dept,Admit]").cell_p_values
    assert len(p[p < 0.001]) == len(p[p < 0.05]) == 4
    assert set(p[p < 0.05].index.get_level_values("Dept")) == {"A"}


def test_the_cells_of_a_two_by_two_table_are_one_test():
    fit = mw.fit(table_of([[300, 200], [265, 235]]), "mutual")
    assert fit.cell_p_values.to_numpy() == pytest.approx(fit.p_value, rel=0.1)


@pytest.mark.parametrize(("shape", "model"), [((8, 8), "mutual"), ((5, 5, 4), "two-way")])
def test_one_crowded_cell_of_a_sparse_table_stands_out_alone(shape, model):
    counts = even_table(shape, 150).counts.copy()
    counts.flat[7] += 25
    p = mw.fit(table_of(counts), model).family.cell_p_values()
    assert p.argmin() == 7
    assert p[7] < 0.01
    assert np.count_nonzero(p < 0.05) <= 2


def test_cells_are_hardly_ever_flagged_under_a_true_model():
    design = next(design for design in DESIGNS if design.name.startswith("any cell: 5×5×5"))
    ours, textbook, *_ = run(design, 0.02)
    assert ours < 0.1
    assert textbook > 0.9
