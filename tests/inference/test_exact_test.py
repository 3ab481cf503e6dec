import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import multiway as mw
from tests.reference import CASES, check, load, table_of

SMALL = CASES["small_332.exact_no_three_way"]
ORDERINGS = {"pearson": "p_x2", "lr": "p_g2", "probability": "p_probability"}
needs_4ti2 = pytest.mark.skipif(not shutil.which("4ti2-markov"), reason="needs 4ti2")


@pytest.fixture
def small():
    return mw.fit(load("small_332"), "two-way")


@pytest.mark.parametrize("statistic", ORDERINGS)
def test_enumeration_gives_the_reference_values(small, statistic):
    result = mw.exact_test(small, statistic=statistic)
    check(SMALL, **{ORDERINGS[statistic]: result.p_value})
    assert result.p_method == f"exact given the margins, {SMALL['values']['n_tables']} tables"


@pytest.mark.parametrize("method", ["simulate", pytest.param("4ti2", marks=needs_4ti2)])
@pytest.mark.parametrize("statistic", ORDERINGS)
def test_chains_agree_with_enumeration(small, statistic, method):
    result = mw.exact_test(small, statistic=statistic, method=method, samples=40_000)
    assert "Markov chain" in result.p_method
    assert result.p_error < 0.004
    assert abs(result.p_value - SMALL["values"][ORDERINGS[statistic]]) < 4 * result.p_error


@needs_4ti2
def test_the_markov_basis_has_the_reference_size(small):
    notes = mw.exact_test(small, method="4ti2").notes
    assert f"the Markov basis from 4ti2 has {SMALL['values']['markov_basis_size']} moves" in notes


def test_without_4ti2_only_that_method_is_refused(small, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(mw.UnsupportedError, match="not on the PATH"):
        mw.exact_test(small, method="4ti2")
    assert 0.1 < mw.exact_test(small, method="chain").p_value < 0.17


def test_ordering_by_probability_is_fishers_test():
    tea = mw.exact_test(mw.fit(load("tea"), "mutual"), statistic="probability")
    check("tea.fisher", p_value=tea.p_value)
    jobs = mw.fit(load("job_satisfaction"), "[Income][Satisfaction]")
    result = mw.exact_test(jobs, statistic="probability")
    assert "chain" not in result.p_method
    assert abs(result.p_value - CASES["job.fisher"]["values"]["p_value"]) < 4 * result.p_error


def test_structural_zeros_stay_empty():
    # The only other table with these margins and an empty diagonal is the transpose.
    table = table_of([[0, 1, 0], [0, 0, 1], [1, 0, 0]], structural_zeros=np.eye(3, dtype=bool))
    assert mw.exact_test(mw.fit(table, "mutual")).p_method.endswith(" 2 tables")


def test_a_model_without_df_has_one_table():
    result = mw.exact_test(mw.fit(load("haberman_222"), "two-way"))
    assert (result.df, result.p_value) == (0, 1)


def test_a_chain_that_mixes_slowly_keeps_its_level(monkeypatch):
    monkeypatch.setattr("multiway.inference.p_values.chain_p.MAX_PROPOSALS", 1)
    rng = np.random.default_rng(0)
    fits = (mw.fit(table_of(rng.poisson(3, (4, 4))), "mutual") for _ in range(150))
    tests = [mw.exact_test(f, method="chain", samples=19, seed=s) for s, f in enumerate(fits)]
    assert sum(test.p_value <= 0.1 for test in tests) <= 24
    assert all("valid but may be much too large" in test.notes[-1] for test in tests)


@pytest.mark.parametrize("model", ["two-way", "mutual"])
def test_the_seed_decides_the_result_and_the_executor_does_not(model):
    fit = mw.fit(load("job_satisfaction"), model)
    options = {"method": "simulate", "samples": 12_000}
    first = mw.exact_test(fit, **options)
    with ThreadPoolExecutor(2) as executor:
        assert mw.exact_test(fit, executor=executor, **options) == first
    assert mw.exact_test(fit, seed=1, **options).p_value != first.p_value
    assert pickle.loads(pickle.dumps(first)).to_dict()["p_samples"] == 12_000


def test_refusals(small):
    with pytest.raises(mw.UnsupportedError, match="whole counts"):
        mw.exact_test(mw.fit(table_of([[1.5, 2], [3, 4]]), "mutual"))
    with pytest.raises(mw.LimitError, match="method='simulate'"):
        mw.exact_test(mw.fit(load("hair_eye_sex"), "mutual"), method="exact")
    with pytest.raises(mw.InputError, match="result of fit"):
        mw.exact_test(small.table)
    for options in {"samples": 0}, {"samples": 2.5}, {"seed": -1}, {"method": "guess"}:
        with pytest.raises(mw.InputError):
            mw.exact_test(small, **options)
