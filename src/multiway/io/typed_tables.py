"""Ways of typing a cross-table, each rewritten as a plain grid of labels and counts."""

import re
from collections.abc import Sequence
from itertools import pairwise

from multiway.errors import InputError
from multiway.io.numerals import any_number
from multiway.io.roles import is_id_name
from multiway.io.sheets import Row

_WITH_SHARE = re.compile(r"(\d[\d,.' ]*?) ?\( ?[\d.,]+ ?%\)")
_RULE = re.compile(r"(:?[-=]{2,}:?)+")


def plain_grid(rows: Sequence[Row], header: int, noun: str) -> list[Row]:
    """Without ruled lines or the shares of `12 (40%)`, and with sections as outer labels."""
    body = [row for row in rows[header + 1 :] if not _RULE.fullmatch("".join(row.cells))]
    body = [_without_shares(row) if "%)" in "".join(row.cells) else row for row in body]
    heads = [*rows[: header + 1]]
    sections = _sections([row for row in body if any(row.cells)])
    if not sections or is_id_name(rows[header].cells[0]):
        return heads + body
    if len({tuple(row.cells[0] for row in section[1:]) for section in sections}) > 1:
        first, second = (section[0].number for section in sections[:2])
        raise InputError(
            f"{noun}s {first} and {second} head separate tables, which may count the same people; "
            "keep one of them, or give layout='records' (--layout)"
        )
    return [
        *(Row(row.number, ["", *row.cells]) for row in heads),
        *(Row(row.number, [s[0].cells[0], *row.cells]) for s in sections for row in s[1:]),
    ]


def with_numbered_labels(rows: Sequence[Row]) -> list[Row]:
    """Bare counts, under and beside labels from 1."""
    filled = [row for row in rows if any(row.cells)]
    width = max((row.filled[-1] + 1 for row in filled), default=0)
    top = Row(0, ["", *map(str, range(1, width + 1))])
    return [top, *(Row(r.number, [str(label), *r.cells]) for label, r in enumerate(filled, 1))]


def _without_shares(row: Row) -> Row:
    matches = map(_WITH_SHARE.fullmatch, row.cells)
    return Row(row.number, [m[1] if m else c for m, c in zip(matches, row.cells, strict=True)])


def _sections(body: Sequence[Row]) -> list[Sequence[Row]]:
    """Runs of labelled counts that each follow a lone heading, if the body is nothing else."""
    if not body or body[0].filled != [0]:
        return []
    starts = [index for index, row in enumerate(body) if row.filled == [0]]
    sections = [body[start:end] for start, end in pairwise([*starts, len(body)])]
    headings = {body[start].cells[0] for start in starts}
    for heading, *rows in sections:
        labels = {row.cells[0] for row in rows}
        counts = all(any_number(row.at(place)) is not None for row in rows for place in (1, 2))
        named = any_number(heading.cells[0]) is None and headings.isdisjoint(labels)
        if not (counts and named and len(labels) == len(rows) > 1):
            return []
    return sections if len(headings) == len(sections) > 1 else []
