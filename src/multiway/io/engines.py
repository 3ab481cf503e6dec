"""Counting in a lazy frame's own engine, so that only counts come back."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from multiway.errors import InputError
from multiway.io import roles
from multiway.io.arrow import coded_array
from multiway.io.assembly import answered, assemble, finished, table_of
from multiway.io.frame_sources import frame_source
from multiway.io.levels import Variable, make_variable
from multiway.io.options import Options, Plan, make_plan
from multiway.io.sampling import make_survey, replicate_scale
from multiway.io.source import Declared, Source, column_names
from multiway.io.tally import Tally, bad_amount
from multiway.limits import MAX_LEVELS, MAX_VARIABLES, check_limit, fits_in_array
from multiway.tables.lazy import LazyStorage, Units
from multiway.tables.queries import (
    MARGINS_PER_QUERY,
    Coding,
    Sums,
    collected,
    column,
    engine_name,
    floats,
)
from multiway.tables.storage import MISSING
from multiway.tables.table import Table

Schema = Mapping[str, Any]

_MOST_CELLS_FETCHED = 100_000


def lazy_frame(frame: Any) -> Any:
    """The frame as a narwhals lazy frame, or None if it is not lazy."""
    wrapped = nw.from_native(frame, pass_through=True)
    return wrapped if isinstance(wrapped, nw.LazyFrame) else None


def tabulate_in_engine(frame: Any, options: Options) -> Table:
    """A table by one group-by; or, if it is too wide for an array, one that stays lazy."""
    names = column_names(frame.columns)
    schema = dict(zip(names, frame.collect_schema().values(), strict=True))
    plan = make_plan(options, [name for name in names if not schema[name].is_nested()])
    replicate_scale(plan)
    frame = _renamed(frame, [*map(engine_name, names)])
    check_limit("variables", len(plan.variables or plan.others), MAX_VARIABLES)
    notes: list[str] = []
    plan = _with_named_count(frame, schema, plan, notes)
    rows = _checked_rows(frame, schema, plan)
    if plan.count and rows <= _MOST_CELLS_FETCHED and not _repeats(frame, plan, plan.count):
        # Such rows are the counts themselves, and their order gives that of the levels.
        return assemble(frame_source(collected(frame).rename_columns(names), options), options)
    distinct = _distinct_values(frame, [*(plan.variables or plan.others)])
    reasons = _too_varied(distinct, rows, plan)
    kept = [name for name in distinct if name not in reasons]
    source = Source(names, lambda request: iter(()), _declared(schema), notes=notes)
    if not fits_in_array(tuple(distinct[name] for name in kept)) or plan.variables is None:
        uses = _value_counts(frame, schema, kept)
        for name in kept:
            present = {value: used for value, used in uses[name].items() if value is not None}
            declared = source.declared.get(name)
            if why := roles.why_not_a_variable(
                name, [*present], sum(present.values()), plan, declared
            ):
                reasons[name] = why
        kept = [name for name in kept if name not in reasons]
        if not fits_in_array(tuple(max(len(uses[name].keys() - {None}), 1) for name in kept)):
            uses = {name: uses[name] for name in kept}
            return _lazy_table(frame, schema, rows, uses, source, plan, reasons)
    return table_of(_tally(frame, [*kept, *plan.design], plan), source, plan, reasons)


def _renamed(frame: Any, names: Sequence[str]) -> Any:
    changes = {old: new for old, new in zip(frame.columns, names, strict=True) if old != new}
    if changes and frame.implementation.is_spark_like():
        return nw.from_native(frame.to_native().toDF(*names))
    return frame.rename(changes) if changes else frame


def _declared(schema: Schema) -> dict[str, Declared]:
    return {
        name: Declared({value: value for value in kind.categories}, ordered=True)
        for name, kind in schema.items()
        if isinstance(kind, nw.Enum)
    }


def _with_named_count(frame: Any, schema: Schema, plan: Plan, notes: list[str]) -> Plan:
    numeric = [name for name in roles.count_candidates(plan) if schema[name].is_numeric()]
    if (name := roles.only_candidate(numeric)) is None:
        return plan
    if _repeats(frame, plan, name):
        raise roles.two_readings(name, roles.REPEATS)
    notes.append(roles.count_note(name))
    return replace(plan, count=name, others=[other for other in plan.others if other != name])


def _repeats(frame: Any, plan: Plan, count: str) -> bool:
    """Whether two rows agree in all the columns that could label cells."""
    keys = [
        n
        for n in dict.fromkeys([*(plan.variables or ()), *plan.others, *plan.design])
        if n != count
    ]
    if not keys:
        return True
    groups = _keyed(frame, keys).group_by(*_key_names(keys)).agg(nw.len().alias("rows"))
    return bool(floats(collected(groups.select(nw.col("rows").max())), "rows")[0] > 1)


def _checked_rows(frame: Any, schema: Schema, plan: Plan) -> int:
    """The number of rows, after a check of the counts and weights."""
    measures = {}
    for place, name in enumerate(plan.numbers):
        if not schema[name].is_numeric():
            raise InputError(f"{name} holds {schema[name]} values, not numbers")
        amount = column(name).cast(nw.Float64)
        absent = amount.is_null() | amount.fill_null(0).is_nan()
        measures[f"absent{place}"] = absent.cast(nw.Int64).sum()
        measures[f"low{place}"], measures[f"high{place}"] = amount.min(), amount.max()
    (found,) = collected(frame.select(rows=nw.len(), **measures)).to_pylist()
    if not found["rows"]:
        raise InputError("the table is empty: there are no rows of data")
    for place, name in enumerate(plan.numbers):
        absent, low, high = (found[f"{kind}{place}"] for kind in ("absent", "low", "high"))
        if absent:
            raise bad_amount(name, plan, math.nan, f"{int(absent):,} of the rows")
        if math.isinf(high) or math.isinf(low) or (low < 0 and name not in plan.replicates):
            raise bad_amount(name, plan, high if math.isinf(high) else low, "some rows")
    return int(found["rows"])


def _distinct_values(frame: Any, names: Sequence[str]) -> dict[str, int]:
    distinct: dict[str, int] = {}
    for batch in _batched(names):
        (found,) = collected(_keyed(frame, batch).select(nw.all().n_unique())).to_pylist()
        distinct |= {
            name: int(found[key]) for name, key in zip(batch, _key_names(batch), strict=True)
        }
    return distinct


def _batched(names: Sequence[str]) -> list[Sequence[str]]:
    return [names[at : at + MARGINS_PER_QUERY] for at in range(0, len(names), MARGINS_PER_QUERY)]


def _too_varied(distinct: Mapping[str, int], rows: int, plan: Plan) -> dict[str, str]:
    """The columns that are no variables, by their number of values alone."""
    reasons = {}
    for name, values in distinct.items():
        if plan.insists_on(name):
            check_limit(f"levels of {name}", values - 1, MAX_LEVELS, "group its values first")
        elif roles.is_crowded(values - 1, rows):  # one of the values may be null
            reasons[name] = "too many values"
    return reasons


def _key_names(names: Sequence[str]) -> list[str]:
    return [f"k{place}" for place in range(len(names))]


def _keyed(frame: Any, names: Sequence[str], **terms: Any) -> Any:
    """Columns under plain names, which every engine takes and which cannot clash."""
    return frame.select(**dict(zip(_key_names(names), map(column, names), strict=True)), **terms)


def _value_counts(frame: Any, schema: Schema, names: Sequence[str]) -> dict[str, dict[Any, float]]:
    """The rows that hold each value of each column; columns of one type share their queries."""
    by_type = defaultdict(list)
    for name in names:
        by_type[name if schema[name] == nw.Unknown else str(schema[name])].append(name)
    uses: dict[str, dict[Any, float]] = {name: defaultdict(float) for name in names}
    for batch in (batch for alike in by_type.values() for batch in _batched(alike)):
        narrow = _keyed(frame, batch)
        queries = [
            narrow.group_by(key).agg(rows=nw.len()).select("rows", value=key, of=nw.lit(place))
            for place, key in enumerate(_key_names(batch))
        ]
        for row in collected(nw.concat(queries)).to_pylist():
            value = row["value"] if row["value"] == row["value"] else None
            uses[batch[row["of"]]][value] += row["rows"]
    return uses


def _tally(frame: Any, names: Sequence[str], plan: Plan) -> Tally:
    names = list(dict.fromkeys(names))
    sums = Sums(plan.count, plan.weights)
    terms = sums.terms()
    keyed = _keyed(frame, names, **terms)
    totals = (nw.len().alias("rows"), nw.col(*terms).sum())
    result = collected(
        keyed.group_by(*_key_names(names)).agg(*totals) if names else keyed.select(*totals)
    )
    return Tally(
        {n: coded_array(n, result[key]) for n, key in zip(names, _key_names(names), strict=True)},
        len(result),
        rows=floats(result, "rows"),
        counts=None if plan.count is None else floats(result, "records"),
        weights=sums.weight_sums(result),
    )


def _lazy_table(
    frame: Any,
    schema: Schema,
    rows: int,
    uses: Mapping[str, Mapping[Any, float]],
    source: Source,
    plan: Plan,
    reasons: dict[str, str],
) -> Table:
    variables: dict[str, Variable] = {}
    codings = {}
    for name, counts in uses.items():
        values = [value for value in counts if value is not None]
        used = [*(counts[value] for value in values), counts.get(None, 0)]
        shown = list(map(np.float32, values)) if schema[name] == nw.Float32 else values
        variable = variables[name] = make_variable(
            name, shown, used, plan, source.declared.get(name)
        )
        codings[name] = Coding(
            name,
            dict(zip(values, variable.codes, strict=False)),
            variable.codes[-1],
            len(variable.labels),
            gaps=any(n and code == MISSING for n, code in zip(used, variable.codes, strict=True)),
            as_text=isinstance(schema[name], nw.Categorical | nw.Enum),
        )
    variables = answered(variables, reasons, plan, source.notes)
    storage = LazyStorage(
        frame.to_native(),
        rows,
        tuple(codings[name] for name in variables),
        Sums(plan.count, plan.weights),
        _units(frame, plan) if plan.weights or plan.design else None,
    )
    return finished(storage, variables, plan, source.notes)


def _units(frame: Any, plan: Plan) -> Units:
    tally = _tally(frame, plan.design, plan)
    tally = tally.take(tally.frequencies > 0)
    survey = make_survey(tally, plan)
    assert survey is not None
    columns = ([values[code] for code in codes] for codes, values in tally.columns.values())
    entries = {key: entry for entry, key in enumerate(zip(*columns, strict=True))}
    return Units(plan.design, entries, survey)
