"""Maximum likelihood on a junction tree from records with gaps, missing at random."""

from itertools import count, islice

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import ConvergenceError
from multiway.progress import tracked
from multiway.solvers.graphs.factorisation import Factorisation
from multiway.solvers.graphs.junction import Product
from multiway.solvers.graphs.junction_gaps import Propagation

_MAX_ROUNDS = 5_000

# The rise in the log-likelihood, and the expected records in a cell, that count as none.
_NO_RISE = 1e-6
_NO_RECORDS = 1e-4


def fit_with_gaps(
    plan: Factorisation, codes: Integers, amounts: Floats, start: Product
) -> tuple[Product, int, Floats]:
    """EM from `start`: the fit, its rank, and each record's log probability."""
    tree, total = plan.tree, amounts.sum()
    propagation = Propagation(tree)
    product, before, last_rise = start, -np.inf, np.inf
    enough = _NO_RISE * min(1, total / len(amounts))
    for _ in tracked(islice(count(), _MAX_ROUNDS), "Filling the gaps"):
        logs, counts = propagation.run(product, codes, amounts)
        loglik = float(amounts @ logs)
        rise = loglik - before
        # The rises shrink geometrically, so the last two tell how much is still to come.
        shrinking = rise < last_rise < np.inf
        if rise <= enough + 1e-13 * abs(loglik) or (
            shrinking and rise**2 < enough * (last_rise - rise)
        ):
            break
        product, before, last_rise = plan.improve(product, counts), loglik, rise
    else:
        raise ConvergenceError(
            f"EM did not converge in {_MAX_ROUNDS:,} rounds: too few records answer the "
            "variables of some term together"
        )
    # EM only approaches a zero. Rebuilding the margins makes the cliques agree again.
    floor = _NO_RECORDS * amounts[amounts > 0].min()
    conditionals = Product.of_margins(tree, counts).conditionals
    kept = [table * (held > floor) for table, held in zip(conditionals, counts, strict=True)]
    settled = Product.of_factors(tree, zip(tree.cliques, kept, strict=True))
    product, rank = plan.solve([table * total for table in settled.margins])
    return product, rank, propagation.run(product, codes, amounts)[0]
