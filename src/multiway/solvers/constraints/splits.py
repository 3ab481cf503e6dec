"""The ways to cut ordered levels in two, which define logits and generalized odds ratios."""

import numpy as np

from multiway.arrays import Floats
from multiway.errors import check_choice

KINDS = ("local", "global", "continuation", "reverse-continuation")


def splits(kind: str, size: int) -> tuple[Floats, Floats]:
    """Indicators, cuts by levels, of what lies below and above each cut.

    Cut j sets j against j + 1 (local), up to j against the rest (global), j against all above it
    (continuation), or up to j against j + 1 (reverse-continuation). A logit is log(above/below).
    """
    offset = np.arange(size) - np.arange(size - 1)[:, None]
    below = offset <= 0 if kind in ("global", "reverse-continuation") else offset == 0
    above = offset >= 1 if kind in ("global", "continuation") else offset == 1
    return below.astype(float), above.astype(float)


def split_kinds(kind: str) -> tuple[str, str]:
    """The kinds of logit for rows and columns: "local-global" is local in the rows."""
    pairs = {name: (name, name) for name in KINDS}
    pairs |= {f"{row}-{column}": (row, column) for row in KINDS for column in KINDS}
    check_choice("kind of odds ratio", kind, pairs)
    return pairs[kind]
