"""Split R-hat and the effective sample size of Markov chains, on normal scores of the ranks."""

import numpy as np
from scipy.special import ndtri

from multiway.arrays import Floats
from multiway.solvers.margins import ratio


def convergence(draws: Floats) -> tuple[Floats, Floats]:
    """R-hat and the bulk effective size for each quantity; `draws` is chains by draws by those."""
    from scipy.stats import rankdata

    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    size = len(halves) * half
    ranks = rankdata(halves.reshape(size, -1), axis=0).reshape(halves.shape)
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
    return r_hat, np.where(constant, size, size / np.maximum(time, 1 / np.log10(size)))
