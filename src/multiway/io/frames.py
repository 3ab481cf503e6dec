"""Data frames to tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from multiway.tables.storage import MISSING, Listed
from multiway.tables.table import Table


def tabulate(
    frame: Any, variables: Sequence[str] | None = None, *, count: str | None = None
) -> Table:
    """Cross-classify the rows of a data frame."""
    import pandas as pd

    frame = pd.DataFrame(frame)
    count = count or ("count" if "count" in frame else None)
    levels, codes = {}, []
    for name in variables or [name for name in frame if name != count]:
        column, labels = pd.factorize(frame[name], sort=count is None)
        levels[name] = tuple(map(str, labels))
        codes.append(np.maximum(column, MISSING).astype(np.int16))
    frequencies = np.ones(len(frame)) if count is None else frame[count].to_numpy(float)
    shape = tuple(map(len, levels.values()))
    return Table.from_storage(Listed(np.array(codes), frequencies, shape), levels)
