"""Data frames to tables."""

from typing import Any

from multiway.io.assembly import assemble
from multiway.io.frame_sources import frame_source, is_a
from multiway.io.options import Count, LevelLists, Missing, Names, Options, Scales
from multiway.tables.table import Table


def tabulate(
    frame: Any,
    variables: Names = None,
    *,
    count: Count = None,
    weight: str | None = None,
    levels: LevelLists = None,
    missing: Missing = None,
    keep_missing: bool = False,
    strata: str | None = None,
    cluster: str | None = None,
    fpc: str | None = None,
    replicates: Names = None,
    replicate_method: str | None = None,
    replicate_scale: Scales = None,
    fay: float | None = None,
) -> Table:
    """Cross-classify the rows of a data frame.

    Args:
        frame: a pandas, Polars or Arrow frame, a dict of columns, the result of `pandas.crosstab`
            or an xarray array of counts. A lazy Polars, DuckDB, Dask or Spark frame is counted by
            its own engine.
        variables: the columns to tabulate; by default all but ids and continuous columns.
        count: the column of frequencies, or False if every row is one record. By default a numeric
            column named count, freq, frequency or n, if the other columns never repeat.
        weight: the column of sampling weights.
        levels: the levels of some variables, in order: `{"Pain": ["low", "high"]}`.
        missing: labels that mean no answer: a list, or a list for each variable named.
        keep_missing: whether having no answer is a level of its own.
        strata: the column of the survey's strata.
        cluster: the column of its clusters, whose ids may repeat across strata.
        fpc: for a finite-population correction, the column of the stratum's number of clusters
            (or records) in the population, or of the fraction of them that was sampled.
        replicates: the columns of replicate weights, or a pattern such as `"repw*"`.
        replicate_method: how they were made: `"jackknife"`, `"jk2"`, `"brr"`, `"fay"`,
            `"bootstrap"` or `"sdr"`.
        replicate_scale: instead of a method, what multiplies the sum of squared deviations; or a
            factor for each replicate, as in a stratified jackknife.
        fay: the coefficient of Fay's method.
    """
    options = Options.among(locals())
    if not is_a(frame, "pandas", "DataFrame", "Series"):
        from multiway.io.engines import lazy_frame, tabulate_in_engine

        if (lazy := lazy_frame(frame)) is not None:
            return tabulate_in_engine(lazy, options)
    return assemble(frame_source(frame, options), options)
