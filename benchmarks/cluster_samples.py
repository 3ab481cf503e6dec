"""Simulated stratified cluster samples with unequal weights."""

import numpy as np
import pandas as pd


def cluster_sample(rng, shape, strata=4, clusters=10, size=25, spread=0.5, skew=0.0, unequal=0.4):
    """Records whose variables are independent in the population but alike within a cluster.

    Each cluster has its own shares of each variable, drawn independently of the other variables'.
    """
    cluster = np.repeat(np.arange(strata * clusters), size)
    frame = pd.DataFrame({"stratum": cluster // clusters, "cluster": cluster})
    for axis, levels in enumerate(shape):
        leanings = rng.normal(0, spread, (strata * clusters, levels)) - skew * np.arange(levels)
        draws = leanings[cluster] + rng.gumbel(size=(len(cluster), levels))
        frame[chr(ord("A") + axis)] = draws.argmax(axis=1) + 1
    factors = rng.lognormal(0, unequal, len(frame))
    frame["weight"] = (100 * (1 + frame["stratum"]) * factors).round(1)
    return frame
