"""Files to tables."""

import os
from collections.abc import Sequence

from multiway.io.frames import tabulate
from multiway.tables.table import Table


def read(
    path: str | os.PathLike[str],
    variables: Sequence[str] | None = None,
    *,
    count: str | None = None,
) -> Table:
    """Read a file as a table."""
    import pandas as pd

    frame = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])
    return tabulate(frame, variables, count=count)
