"""Telling which of the three layouts some rows of text are in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from multiway.errors import InputError, check_choice
from multiway.io import cross_tables, sheets, typed_tables
from multiway.io.numerals import Numerals
from multiway.io.options import Options, as_list
from multiway.io.roles import is_count_name
from multiway.io.sheets import Heading, Row
from multiway.io.source import Batch, Request, Source
from multiway.io.spelling import folded

LAYOUTS = ("records", "cells", "cross")
_ROWS_SAMPLED = 300

Rest = Callable[[Heading, Request, Callable[[Sequence[Row]], Batch]], Iterator[Iterable[Batch]]]
"""Reads the rest of a long file, given what turns its last rows into a batch."""


@dataclass(frozen=True)
class Format:
    """How a file is written, as far as the user says; `read` describes each field."""

    layout: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.layout is not None:
            check_choice("layout", self.layout, LAYOUTS)
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, ".,")
        for name, value in (("separator", self.separator), ("encoding", self.encoding)):
            if not isinstance(value, str | None):
                raise InputError(f"{name} must be text, not {value!r}")


def cross_table(
    rows: Sequence[Row], form: Format, options: Options, noun: str
) -> cross_tables.CrossTable | None:
    """The rows as a cross-table, if they are one."""
    column_options = (options.count, options.weight, options.strata, options.cluster)
    if form.layout != "cross" and (
        form.layout or form.header == 0 or column_options != (None,) * 4
    ):
        return None
    if form.header == 0:
        rows = typed_tables.with_numbered_labels(rows)
    header = sheets.find_header(rows, form.header, noun)
    if form.layout is None and cross_tables.repeats_rows(rows[: header + _ROWS_SAMPLED], header):
        return None
    long = form.layout is None and len(rows) > header + 2 * _ROWS_SAMPLED
    if long and cross_table(rows[: header + _ROWS_SAMPLED], form, options, noun) is None:
        return None
    rows = rows[: max(sheets.footer_start(rows), header + 1)]
    table = cross_tables.locate(typed_tables.plain_grid(rows, header, noun), header)
    if table is None:
        if form.layout == "cross":
            raise InputError("found no cross-table: labels on the left, then columns of counts")
        return None
    headings = {folded(table.top[-1].at(position)) for position in table.columns}
    names_a_column = any(folded(str(name)) in headings for name in as_list(options.variables))
    return (
        table
        if form.layout or (not names_a_column and cross_tables.is_cross_table(table))
        else None
    )


def rows_source(
    rows: Sequence[Row],
    form: Format,
    options: Options,
    numerals: Numerals,
    noun: str,
    rest: Rest | None = None,
) -> Source:
    """The data in some rows: all of a file, or its first if `rest` reads the others."""
    if rest is None and (table := cross_table(rows, form, options, noun)):
        source = cross_tables.cross_source(table, numerals, noun)
        source.notes += sheets.skipped_note(rows[sheets.footer_start(rows) :], noun, "below")
        return source
    start = sheets.find_header(rows, form.header or None, noun)
    notes = sheets.skipped_note(rows[:start], noun, "above")
    if form.header == 0:
        body = rows[start:]
        heading = Heading.of(False, body, noun)
    else:
        body = rows[start + 1 :]
        if form.header is None:
            sheets.check_has_names(rows[start], body[:_ROWS_SAMPLED], noun)
        heading = Heading.of(rows[start], body, noun)
        described = sheets.describing_rows(body)
        notes += sheets.skipped_note(body[:described], noun, "above")
        body = body[described:]
    # Totals of counts stay for now, to be checked against their cells.
    counted = options.count or (
        options.count is None and any(map(is_count_name, heading.positions))
    )

    def parts(request: Request) -> Iterator[Iterable[Batch]]:
        def last_batch(last: Sequence[Row]) -> Batch:
            end = sheets.footer_start(last, drop_total=not counted)
            notes.extend(sheets.skipped_note(last[end:], noun, "below"))
            return heading.batch(last[:end], request.columns)

        if rest is None:
            yield [last_batch(body)]
        else:
            yield [heading.batch(body, request.columns)]
            yield from rest(heading, request, last_batch)

    return Source(list(heading.positions), parts, numerals=numerals, notes=notes)
