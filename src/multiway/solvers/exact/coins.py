"""Tosses of fair coins, by which the answers within pairs are swapped."""

import numpy as np

from multiway.arrays import Floats

_BITS = 64


def heads(tosses: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Draws by groups: how many of each group's tosses come up heads."""
    counts = tosses.astype(np.int64)
    drawn, few = np.empty((len(counts), size)), counts <= _BITS
    # Counting the bits of a random word is many times quicker than a binomial draw.
    words = rng.integers(2**_BITS, size=(np.count_nonzero(few), size), dtype=np.uint64)
    drawn[few] = np.bitwise_count(words >> (_BITS - counts[few, None]).astype(np.uint64))
    drawn[~few] = rng.binomial(counts[~few, None], 0.5, (len(counts) - len(words), size))
    return drawn.T
