"""How often the default tests reject at 5%, under true models and under false ones.

Run `python -m benchmarks.studies.calibration [--scale 0.1] [WORD ...]`; the words pick designs.
A simulated p-value here rests on at most 199 tables, since the level of a Monte Carlo test does
not depend on their number. All else is the default.
"""

import argparse
import zlib
from collections import Counter

import numpy as np

from benchmarks.studies.calibration_designs import DESIGNS
from multiway.solvers.fibres import direct_draws

LEVEL, HIGHEST, LOWEST = 0.05, 0.065, 0.03
WAYS = ("chi-squared", "exact", "Markov chain", "bootstrap", "simulated", "large-sparse", "bound")
WAYS += ("Rao-Scott",)


def run(design, scale=1.0):
    """The shares rejected by default and by chi-squared, the samples, and the methods used."""
    rng = np.random.default_rng(zlib.crc32(design.name.encode()))
    samples = max(round(design.samples * scale), 1)
    ours = textbook = 0
    ways = Counter()
    for seed in range(samples):
        p, asymptotic = design.test(design.draw(rng), seed)
        ours += p.value is not None and p.value <= LEVEL
        textbook += asymptotic is not None and asymptotic <= LEVEL
        way = next((way for way in WAYS if way in p.method), p.method)
        ways["no p-value" if p.value is None else way] += 1
    return ours / samples, textbook / samples, samples, ways


def verdict(design, share, samples):
    """Runs of fewer than 10,000 samples are judged within two standard errors."""
    if not design.true:
        return ""
    slack = 0 if samples >= 10_000 else 2 * np.sqrt(LEVEL * (1 - LEVEL) / samples)
    if share > HIGHEST + slack:
        return " **too high**"
    return " (low)" if share < LOWEST - slack else ""


def row(design, scale):
    ours, textbook, samples, ways = run(design, scale)
    used = [f"{way} {n / samples:.0%}" for way, n in ways.most_common() if n >= samples / 100]
    shown = f"{100 * ours:.1f}{verdict(design, ours, samples)}"
    return f"| {design.name} | {samples:,} | {100 * textbook:.1f} | {shown} | {', '.join(used)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the samples to run")
    options = parser.parse_args()
    direct_draws.COMPILED_FROM_CELLS = 0  # over so many tests, loading numba pays on any table
    print("| Design | Samples | Chi-squared % | Default % | Methods used |\n|---|--:|--:|--:|---|")
    for design in DESIGNS:
        if not options.words or any(word in design.name for word in options.words):
            print(row(design, options.scale), flush=True)


if __name__ == "__main__":
    main()
