"""How often the tests of a true logit model reject at 5% when the patterns are sparse."""

import sys

import numpy as np
import pandas as pd

import multiway as mw

# Records, each predictor's levels, the response's levels, and the kind of model.
DESIGNS = [
    (60, (2, 3, 3), 3, "cumulative"),
    (420, (2,) * 7, 3, "cumulative"),
    (150, (2,) * 10, 3, "cumulative"),
    (150, (2,) * 14, 2, "binary"),
]


def sample(rng, size, levels, outcomes):
    """All predictors but the first have an effect, on a logistic scale."""
    codes = rng.integers(0, levels, (size, len(levels)))
    latent = (codes[:, 1:] / np.subtract(levels[1:], 1) - 0.5).sum(axis=1) * 0.7
    cuts = np.linspace(-2, 2, outcomes + 1)[1:-1]
    response = np.searchsorted(cuts, latent + rng.logistic(size=size))
    return mw.tabulate(pd.DataFrame(codes).add_prefix("X").assign(Y=response))


def main(samples):
    print(
        "| Records | Predictors | Kind | Fit | One term | Proportional odds |\n" + "|---" * 6 + "|"
    )
    for size, levels, outcomes, kind in DESIGNS:
        rng, p_values = np.random.default_rng(0), []
        for _ in range(samples):
            table = sample(rng, size, levels, outcomes)
            fit, less = (mw.logit(table, f, kind=kind) for f in ("Y ~ .", "Y ~ . - X0"))
            odds = fit.proportional_odds_test().p_value if outcomes > 2 else None
            p_values.append([fit.p_value, mw.compare(less, fit)[1].p_value, odds])
        values = np.array(p_values, dtype=float).T
        rates = ["none" if np.isnan(p).all() else f"{np.mean(p <= 0.05):.1%}" for p in values]
        print(f"| {size} | {len(levels)} | {kind} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
