"""Posterior draws of loglinear and logit coefficients under normal priors."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats
from multiway.errors import (
    ConvergenceError,
    InputError,
    UnsupportedError,
    check_choice,
    check_level,
    check_positive,
    check_whole,
)
from multiway.limits import check_limit
from multiway.models.bayes.checks import check_draws, check_sample
from multiway.models.loglinear import LoglinearFamily
from multiway.results.draws import Draws
from multiway.results.fit import Fit
from multiway.solvers.bayes.hamiltonian import Density, LogDensity, sample
from multiway.solvers.blas import one_blas_thread
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.text import number

MAX_CHAINS = 64
MAX_SAMPLED_PARAMETERS = 500
MAX_DESIGN_ENTRIES = 2**22
"""Cells times parameters."""

MAX_KEPT_VALUES = 2**24
"""Chains times draws times parameters."""

_WIDER = 4  # the prior of an intercept or threshold, relative to that of an effect
_UNUSABLE_R_HAT = 1.2


def posterior_draws(
    fit: Fit,
    *,
    prior_sd: float = 2.5,
    coding: str = "sum",
    samples: int = 1_000,
    chains: int = 4,
    level: float = 0.95,
    seed: int = DEFAULT_SEED,
) -> Draws:
    """Draw the coefficients of a loglinear or logit fit. All are finite, whatever the zeros.

    Args:
        prior_sd: each coefficient has a normal prior with mean 0 and this standard deviation.
            A loglinear intercept has a flat prior; those of a logit have four times this.
        coding: of a loglinear model's coefficients, "sum" or "reference".
        samples: the draws that each chain keeps.
    """
    if not isinstance(fit, Fit):
        raise InputError("posterior_draws takes what fit(...) or logit(...) returns")
    check_sample(fit.table)
    check_positive("prior_sd", prior_sd)
    check_choice("coding", coding, ("sum", "reference"))
    family = fit.family
    if hasattr(family, "likelihood"):
        likelihood: Density = family.likelihood()
        names, contrasts = list(likelihood.names), np.eye(len(likelihood.start))
        is_level = np.array([_is_intercept(name) for name in names])
        spreads = prior_sd * np.where(is_level, _WIDER, 1)
    elif isinstance(family, LoglinearFamily) and family.loglinear:
        likelihood, contrasts = _poisson_likelihood(family, coding)
        names = list(likelihood.names)
        spreads = np.where(np.isin(names, ["intercept", "constant"]), np.inf, prior_sd)
    else:
        raise UnsupportedError("posterior draws are for loglinear and logit models")
    evaluate = partial(_with_prior, likelihood.evaluate, contrasts / spreads[:, None])
    draws, divergences = sampled(
        likelihood._replace(evaluate=evaluate), chains, samples, level, seed
    )
    notes = (*fit.table_notes(), f"normal priors with SD {number(prior_sd)}; seed {seed}")
    title = f"Posterior of {fit.model}"
    return checked(Draws(title, names, draws @ contrasts.T, divergences, level, notes))


def sampled(
    density: Density, chains: int, samples: int, level: float, seed: int
) -> tuple[Floats, int]:
    """Check the user's options and run the chains."""
    check_draws(samples, seed)
    check_level(level)
    check_whole("chains", chains, 2)
    check_limit("chains", chains, MAX_CHAINS)
    check_limit("parameters to sample", len(density.start), MAX_SAMPLED_PARAMETERS)
    width = max(len(density.names), len(density.start))
    check_limit("draws times parameters", chains * samples * width, MAX_KEPT_VALUES)
    with one_blas_thread():
        return sample(density, chains, samples, np.random.default_rng(seed))


def checked(draws: Draws) -> Draws:
    """Refuse chains that plainly disagree."""
    if not draws.r_hat.max() <= _UNUSABLE_R_HAT:
        raise ConvergenceError(
            f"the chains disagree (R-hat {draws.r_hat.max():.2f}); ask for more samples, "
            "a tighter prior or a smaller model"
        )
    return draws


def _is_intercept(name: str) -> bool:
    return name.rpartition(":")[2].startswith(("intercept", "threshold")) and "[" not in name


def _with_prior(likelihood: LogDensity, scaled: Floats, points: Floats) -> tuple[Floats, Floats]:
    values, gradients = likelihood(points)
    scores = points @ scaled.T
    return values - (scores**2).sum(axis=1) / 2, gradients - scores @ scaled


def _poisson_likelihood(family: LoglinearFamily, coding: str) -> tuple[Density, Floats]:
    """Over a basis of the design, with the matrix that turns that into the coefficients."""
    cells, design = family.possible, family.design
    check_limit("parameters to sample", family.n_parameters, MAX_SAMPLED_PARAMETERS)
    check_limit(
        "cells times parameters", int(cells.sum()) * family.n_parameters, MAX_DESIGN_ENTRIES
    )
    span = design.span(cells)
    matrix = design.rows(np.flatnonzero(cells))[:, span.columns].toarray()
    counts = family.observed[cells]
    offset = np.zeros(len(counts)) if family.offset is None else family.offset[cells]
    names, contrasts = family.contrasts(coding)
    # With structural zeros the data say nothing of some coefficients; they keep their prior.
    null_space = span.null_space()
    moved = contrasts @ null_space
    _, sizes, rotation = np.linalg.svd(moved, full_matrices=False)
    free = moved @ rotation[sizes > 1e-7].T
    contrasts = np.hstack([contrasts[:, span.columns], free])
    matrix = np.hstack([matrix, np.zeros((len(matrix), free.shape[1]))])
    start = np.linalg.lstsq(matrix, np.log(counts + counts.mean() / 100) - offset)[0]
    rows = csr_array(matrix)
    evaluate = partial(_poisson, rows, rows.T, offset, counts, matrix @ start)
    return Density(names, start, evaluate), contrasts


def _poisson(
    rows: csr_array,
    columns: csr_array,
    offset: Floats,
    counts: Floats,
    start: Floats,
    points: Floats,
) -> tuple[Floats, Floats]:
    logs = np.ascontiguousarray((rows @ points.T).T)
    excess = counts - np.exp(offset + logs)
    # Measured from the logs at the start, the two sums stay small enough to keep their digits.
    return (logs - start) @ counts + excess.sum(axis=1), (columns @ excess.T).T
