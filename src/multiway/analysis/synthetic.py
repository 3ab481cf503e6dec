"""Records drawn from a fitted model."""

from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Integers
from multiway.errors import InputError, check_seed, check_whole
from multiway.limits import check_limit
from multiway.models.graphical.product import ProductFamily
from multiway.results.fit import Fit
from multiway.results.search import Search, best_of
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.storage import code_type

if TYPE_CHECKING:
    import pandas as pd

MAX_SYNTHETIC_VALUES = 2**30
"""Records times variables."""

MAX_SYNTHETIC_RECORDS = 2**25

_RECORDS_AT_A_TIME = 2**20


def synthetic_records(
    fit: Fit | Search, records: int | None = None, *, seed: int = DEFAULT_SEED
) -> "pd.DataFrame":
    """Independent records from a fit, as categorical columns; by default as many as it used.

    They reproduce the model's margins, small cells included: this is no privacy guarantee.
    """
    import pandas as pd

    fit = best_of(fit)
    if not isinstance(fit, Fit):
        raise InputError(f"expected a Fit, not {type(fit).__name__}")
    records = round(fit.n) if records is None else records
    check_whole("records", records, 0)
    check_seed(seed)
    table, rng = fit.table, np.random.default_rng(seed)
    check_limit("records", records, MAX_SYNTHETIC_RECORDS, "ask for fewer")
    check_limit("values", records * len(table.shape), MAX_SYNTHETIC_VALUES, "ask for fewer records")
    codes = np.empty((len(table.shape), records), dtype=code_type(table.shape))
    for start in range(0, records, _RECORDS_AT_A_TIME):
        some = codes[:, start : start + _RECORDS_AT_A_TIME]
        some[:] = _drawn(fit, some.shape[1], rng)
    columns = {
        name: pd.Categorical.from_codes(column, labels, table.is_ordered(name) and len(labels) > 2)
        for (name, labels), column in zip(table.levels.items(), codes, strict=True)
    }
    return pd.DataFrame(columns, copy=False)


def _drawn(fit: Fit, records: int, rng: np.random.Generator) -> Integers | tuple[Integers, ...]:
    """The codes of some records, by variable."""
    if isinstance(fit.family, ProductFamily):
        return fit.family.records(records, rng)
    expected = fit.fitted.counts.reshape(-1)
    cells = rng.choice(len(expected), records, p=expected / expected.sum())
    return np.unravel_index(cells, fit.table.shape)
