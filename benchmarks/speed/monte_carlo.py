"""Simulated p-values"""

import numpy as np

import multiway as mw
from benchmarks.harness import Row, peak_bytes, timed, timed_in_r

SAMPLES = 1_000_000
TABLES = {
    "3×5, n = 700": [[49, 54, 56, 38, 45], [45, 48, 44, 47, 51], [33, 36, 40, 50, 64]],
    "4×4, n = 200": [[17, 20, 7, 13], [11, 12, 15, 9], [11, 6, 15, 14], [7, 13, 12, 18]],
    "5×5, n = 100": [
        [6, 9, 2, 6, 1],
        [4, 6, 3, 3, 0],
        [5, 4, 3, 5, 3],
        [3, 1, 4, 3, 4],
        [4, 2, 5, 10, 4],
    ],
    "2×15, n = 4,749": [
        [1088, 126, 342, 516, 594, 578, 528, 378, 272, 160, 68, 40, 22, 4, 2],
        [5, 1, 2, 2, 5, 4, 4, 3, 2, 1, 0, 1, 0, 0, 1],
    ],
    "3×3, n = 30,000": [[3300, 3400, 3290], [3350, 3260, 3400], [3340, 3330, 3330]],
}


def rows():
    for name, counts in TABLES.items():
        counts = np.array(counts)
        table = mw.Table(counts, {"A": range(len(counts)), "B": range(counts.shape[1])})

        def test(table=table):
            return mw.independence(table, "A", "B", method="simulate", samples=SAMPLES)

        seconds, result = timed(test, budget=0.5)
        call = f"chisq.test(counts, simulate.p.value = TRUE, B = {SAMPLES})"
        peer_seconds, peer_p = timed_in_r(call, "result$p.value", counts=counts)
        yield Row(
            f"A million Monte Carlo tables; {name}",
            seconds,
            "R chisq.test",
            peer_seconds,
            target=2,
            agrees=None if peer_p is None else abs(result.p_value - peer_p) < 6 * result.p_error,
            note=f"{peak_bytes(test) / 1e6:.0f} MB at most",
        )
