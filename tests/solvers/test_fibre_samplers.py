"""Enumeration against brute force, and each sampler against enumeration."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy.stats import binom, chisquare

import multiway as mw
from multiway.inference.p_values.calibration import fibre_of
from multiway.inference.p_values.conditional import chances
from multiway.solvers.fibres import direct_draws
from multiway.solvers.fibres.chain import Chain
from multiway.solvers.fibres.direct_draws import DirectSampler
from multiway.solvers.fibres.enumeration import enumerate_fibre
from multiway.solvers.fibres.lattice import kernel, whole_columns
from multiway.solvers.fibres.random_tables import random_tables
from multiway.solvers.fibres.table_statistics import Divergence, LikelihoodGain
from tests.reference import load, table_of

DRAWS = 20_000
DECOMPOSABLE = [
    ((2, 2), 300, "mutual"),
    ((3, 3), 24, "mutual"),
    ((2, 3, 2), 14, "[AC][BC]"),
    ((2, 1, 3, 2), 10, "mutual"),
    ((2, 2, 2, 2), 14, "[BD][AD][AC]"),
]


def random_fibre(shape, n, model, seed=0, **options):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(n, np.full(np.prod(shape), 1 / np.prod(shape))).reshape(shape)
    return fibre_of(mw.fit(table_of(counts), model, **options).family)


def assert_follows_the_fibre(fibre, draws):
    tables = enumerate_fibre(fibre, 10**7)
    number = {table.tobytes(): index for index, table in enumerate(tables)}
    seen = np.bincount([number[table.tobytes()] for table in draws], minlength=len(tables))
    expected = chances(fibre, tables) * len(draws)
    groups = np.where(expected > 5, np.arange(1, len(tables) + 1), 0)
    seen, expected = np.bincount(groups, seen), np.bincount(groups, expected)
    assert np.count_nonzero(expected) > 1
    assert chisquare(seen[expected > 0], expected[expected > 0]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("shape", "model"),
    [((3, 3), "mutual"), ((2, 2, 2), "[AB][BC]"), ((3, 3), "uniform"), ((2, 2, 2), "two-way")],
)
@pytest.mark.parametrize("seed", range(3))
def test_enumeration_finds_just_the_tables_of_a_brute_force_search(shape, model, seed):
    fibre = random_fibre(shape, 8, model, seed)
    cells = fibre.design.n_cells
    records = np.array(list(combinations_with_replacement(range(cells), 8)))
    tables = (records[:, :, None] == np.arange(cells)).sum(axis=1)
    matrix = fibre.design.rows(np.arange(cells)).toarray()
    same = np.abs((tables - fibre.spread(fibre.counts)) @ matrix).max(axis=1) < 1e-9
    found = enumerate_fibre(fibre, 10**6)
    assert sorted(map(tuple, found)) == sorted(map(tuple, tables[same][:, fibre.cells]))


@pytest.mark.parametrize(("shape", "n", "model"), DECOMPOSABLE)
@pytest.mark.parametrize("way", ["numpy", "cells", "records"])
def test_independent_draws_follow_the_fibre(shape, n, model, way, monkeypatch):
    monkeypatch.setattr(direct_draws, "_RECORDS_PER_DRAW", 1e9 if way == "records" else 1e-9)
    fibre = random_fibre(shape, n, model)
    sampler = DirectSampler(fibre)
    sampler.prepare(1 if way == "numpy" else 10**9)
    assert_follows_the_fibre(fibre, sampler(np.random.default_rng(1), DRAWS))


def chain_draws(fibre):
    chain = Chain(fibre)
    return np.vstack(
        list(chain.run(DRAWS, int(min(10 * chain.sweep, 300)), np.random.default_rng(1)))
    )


@pytest.mark.parametrize(
    ("shape", "n", "model", "options"),
    [
        ((3, 3, 2), 40, "two-way", {}),
        ((2, 2, 2, 2), 24, "[AB][BC][CD][AD]", {}),
        ((2, 2, 2), 4_000, "two-way", {}),
        ((4, 3), 16, "uniform", {}),
        ((3, 3), 15, "mutual", {"offset": np.log([[1, 2, 3], [3, 1, 1], [1, 1, 4]])}),
    ],
)
def test_the_chain_follows_the_fibre(shape, n, model, options):
    fibre = random_fibre(shape, n, model, **options)
    assert_follows_the_fibre(fibre, chain_draws(fibre))


def test_the_chain_moves_where_no_two_by_two_move_exists():
    table = table_of([[0, 4, 2], [1, 0, 5], [3, 3, 0]], structural_zeros=np.eye(3, dtype=bool))
    fibre = fibre_of(mw.fit(table, "mutual").family)
    assert_follows_the_fibre(fibre, chain_draws(fibre))


def test_the_chain_joins_latin_squares_that_basic_moves_leave_apart():
    square = (np.add.outer(range(3), range(3))[:, :, None] % 3 == range(3)).astype(int)
    fibre = fibre_of(mw.fit(table_of(square), "two-way").family)
    assert len(enumerate_fibre(fibre, 10**6)) == 12
    assert len(np.unique(chain_draws(fibre), axis=0)) == 12


def test_random_tables_keep_the_margins_of_each_stratum():
    rows, columns = [[3, 4, 5], [0, 0, 2]], [[6, 1, 2, 2, 1], [1, 1, 0, 0, 0]]
    tables = random_tables(rows, columns, 50, np.random.default_rng(0))
    assert (tables.sum(axis=3) == rows).all()
    assert (tables.sum(axis=2) == columns).all()


def test_random_tables_with_counts_in_the_billions_are_hypergeometric():
    n = 7 * 10**9
    tables = random_tables([3e9, 4e9], [n - 6, 6], DRAWS, np.random.default_rng(0))
    expected = binom.pmf(range(7), 6, 3 / 7)  # to nine digits
    seen = np.bincount(tables[:, 0, 1])
    assert chisquare(seen, expected / expected.sum() * DRAWS).pvalue > 1e-3


def test_centred_scores_have_the_lattice_of_whole_ones():
    scores = np.arange(4.0)
    centred = np.column_stack([np.ones(4), (scores - scores.mean()) / scores.std()])
    moves = kernel(whole_columns(centred))
    assert np.abs(moves @ centred).max() < 1e-12
    assert np.linalg.det(moves @ moves.T) == pytest.approx(20)
    assert whole_columns(np.column_stack([np.ones(4), np.log(scores + 1)])) is None


@pytest.mark.parametrize("power", [0, 1, 2 / 3, -0.5, 3])
def test_batch_statistics_equal_those_of_refitted_tables(power):
    family = mw.fit(load("small_332"), "two-way").family
    fibre = fibre_of(family)
    tables = enumerate_fibre(fibre, 10**6)[::20]
    refits = (family.refit(family.table.with_counts(fibre.spread(table))) for table in tables)
    wanted = [refit.divergence(power) for refit in refits]
    assert Divergence(fibre, power)(tables) == pytest.approx(wanted, rel=1e-6)


def test_the_batch_fit_finds_the_fall_in_g2():
    smaller, larger = (mw.fit(load("job_satisfaction"), m).family for m in ("mutual", "two-way"))
    fibre = fibre_of(smaller)
    tables = DirectSampler(fibre)(np.random.default_rng(0), 12)
    others = [smaller.table.with_counts(fibre.spread(table)) for table in tables]
    wanted = [smaller.refit(other).g2 - larger.refit(other).g2 for other in others]
    assert LikelihoodGain(fibre, larger.design)(tables) == pytest.approx(wanted, abs=0.05)


def test_a_fibre_of_one_table_has_an_empty_basis():
    fibre = fibre_of(mw.fit(table_of([[3, 1], [2, 5]]), "saturated").family)
    assert fibre.short_basis.shape == (0, 4)
