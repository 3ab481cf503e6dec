"""Design-based fits"""

import numpy as np

import multiway as mw
from benchmarks.cluster_samples import cluster_sample
from benchmarks.harness import Row, has_r, timed, timed_in_r

_SETUP = """
library(survey)
d <- as.data.frame(x); names(d) <- c("stratum", "cluster", LETTERS[1:8], "weight")
for (name in LETTERS[1:8]) d[[name]] <- factor(d[[name]])
"""
_FIT = """
design <- svydesign(~cluster, strata = ~stratum, weights = ~weight, data = d)
svyloglin(~ (A + B + C + D + E + F + G + H)^2, design)
"""


def rows():
    rng = np.random.default_rng(1)
    frame = cluster_sample(rng, (2,) * 8, strata=20, clusters=50, size=1000)

    def ours():
        table = mw.tabulate(frame, weight="weight", strata="stratum", cluster="cluster")
        fit = mw.fit(table, "two-way")
        return fit.coefficients["se"].to_numpy()[1:], fit.p_value

    seconds, (errors, _) = timed(ours)
    row = Row("All two-way terms; a million records of 8 variables in 1,000 clusters", seconds)
    row.note = "with tabulation, standard errors and the test of fit"
    if has_r("survey"):
        row.peer, row.target = "R `svyloglin`", 10
        row.peer_seconds, theirs = timed_in_r(_FIT, "as.vector(SE(result))", _SETUP, x=frame)
        row.agrees = theirs and bool(np.allclose(errors, theirs, rtol=1e-4))
    yield row
