"""Values as labels, and which spellings mean the same label."""

import datetime
import re
import unicodedata
from typing import Any

import numpy as np

from multiway.io.writing import unguarded

PADDING = " \t\r\n\v\f\0\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"

_TOTAL = re.compile(
    r"(?:(?:grand|sub|row|column|col)[ -]?)?(?:totals?|sums?)|all|both sexes|overall|σ|gesamt"
    r"|insgesamt|summe"
    r"|gesamtergebnis|total général|total general|totale|totaal|totalt|suma|summa|razem|ensemble"
    r"|итого|всего|合计|总计|合計|総計|합계"
)
# In genetics A is not a, nor AA Aa. The letters left out are common short answers.
_GENOTYPE = re.compile(r"[a-eg-lo-xz]|(?:([a-z])[/|]?\1)+")


def label_of(value: Any) -> str | None:
    """A value as text without spaces around it; None if it is empty or null."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return unguarded(unicodedata.normalize("NFC", value).strip(PADDING)) or None
    if value is None or type(value).__name__ == "NAType" or value != value:
        return None
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)


def folded(label: str) -> str:
    """A label without what typing changes: letter case and width, spacing, a final full stop."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def loosely(label: str) -> str:
    """For matching a label to one that the user names: `folded`, and `9.0` as `9`."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", folded(label))


def case_may_matter(label: str) -> bool:
    """Whether a label looks like a genotype, whose letter case has a meaning."""
    return bool(_GENOTYPE.fullmatch(label.casefold()))


def is_total(label: str | None) -> bool:
    """Whether a label is one that heads totals."""
    return label is not None and bool(_TOTAL.fullmatch(folded(label).rstrip(":")))


def may_be_total(label: str | None) -> bool:
    """Whether a label only has a total's word in it, as do `All ages` and `Total hip`."""
    return label is not None and any(map(_TOTAL.fullmatch, re.findall(r"\w+", folded(label))))


def natural_key(label: str) -> tuple[list[str], str]:
    """Sorts alphabetically, with `a2` before `a10`."""
    pieces = re.split(r"(\d+)", label.casefold())
    return [piece.zfill(30) if piece.isdecimal() else piece for piece in pieces], label
