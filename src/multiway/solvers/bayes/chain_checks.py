"""Split R-hat and the effective sample size of Markov chains, on normal scores of the ranks."""

import numpy as np
from scipy.special import ndtri

from multiway.arrays import Floats
from multiway.solvers.margins import ratio

_AT_ONCE = 2**18


def _ranks(values: Floats) -> Floats:
    """Mean ranks. Importing `scipy.stats` for them would take longer than most sampling."""
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (ties.cumsum() - (ties - 1) / 2)[places]


def convergence(draws: Floats) -> tuple[Floats, Floats]:
    """R-hat and the bulk effective size for each quantity; `draws` is chains by draws by those."""
    parts = np.array_split(draws, min(draws.size // _AT_ONCE + 1, draws.shape[2]), axis=2)
    r_hat, sizes = np.hstack([*map(_convergence, parts)])
    return r_hat, sizes


def _convergence(draws: Floats) -> tuple[Floats, Floats]:
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    size = len(halves) * half
    ranks = np.apply_along_axis(_ranks, 0, halves.reshape(size, -1)).reshape(halves.shape)
    scores = ndtri((ranks - 3 / 8) / (size + 1 / 4))

    centred = scores - scores.mean(axis=1, keepdims=True)
    spectrum = np.abs(np.fft.rfft(centred, 2 * half, axis=1)) ** 2
    autocovariance = np.fft.irfft(spectrum, axis=1)[:, :half].mean(axis=0) / half
    within = autocovariance[0] * half / (half - 1)
    overall = autocovariance[0] + scores.mean(axis=1).var(axis=0, ddof=1)
    constant = overall < 1e-20
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.where(constant, 1, np.sqrt(overall / within))

    # Geyer's sequence: sums of neighbouring autocorrelations, while they are positive and fall.
    correlation = 1 - ratio(within - autocovariance, overall)
    correlation[0] = 1
    pairs = correlation[0 : half - 1 : 2] + correlation[1:half:2]
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=0).sum(axis=0) - 1
    # Half of the pair that ends the sequence steadies the estimate for chains that alternate.
    last = np.take_along_axis(correlation, 2 * (pairs <= 0).argmax(axis=0)[None], axis=0)[0]
    time += np.maximum(last, 0) * (pairs <= 0).any(axis=0)
    return r_hat, np.where(constant, size, size / np.maximum(time, 1 / np.log10(size)))
