"""Where a table comes from, and the Python lines that give it again."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from multiway import datasets
from multiway.tables.table import Table

_MOST_CELLS_SPELLED = 10_000
_WIDTH = 100

FORM_OPTIONS = ("layout", "sheet", "header", "separator", "decimal", "encoding")


def call_text(start: str, *arguments: object, **options: object) -> str:
    """A call such as `x = f(1, b=2)`. Every value goes through `repr`, so text stays text."""
    parts = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in options.items())]
    line = f"{start}({', '.join(parts)})"
    return (
        line
        if len(line) <= _WIDTH
        else "".join([f"{start}(\n", *map("    {},\n".format, parts), ")"])
    )


class Name(str):
    """Python code among the arguments of `call_text`; never a user's text."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False)
class Source:
    """A table as it was first read.

    Attributes:
        name: what the page calls it.
        table: None for a file that has not been read yet.
    """

    name: str
    table: Table | None

    def lines(self, reading: Mapping[str, Any]) -> list[str]:
        """Python that leaves the table in `table`."""
        return ["# `table` is the table that was given to the explorer."]

    def describe(self) -> dict[str, Any]:
        """What the page shows of it."""
        return {"name": self.name, "about": "", "file": False}


class TableSource(Source):
    """A table from Python. Its lines spell it out, unless it holds more than its counts."""

    table: Table

    def lines(self, reading: Mapping[str, Any]) -> list[str]:
        table = self.table
        if table.size > _MOST_CELLS_SPELLED or table.weighted or table.incomplete:
            return super().lines(reading)
        whole = (table.counts % 1 == 0).all() and table.counts.max() < 2**53
        counts = table.counts.astype(int if whole else float).tolist()
        zeros = table.structural_zeros
        options = {} if zeros is None else {"structural_zeros": _cells(table, zeros)}
        levels = {str(name): [*map(str, labels)] for name, labels in table.levels.items()}
        return [call_text("table = mw.Table", counts, levels, **options)]


def _cells(table: Table, chosen: Any) -> list[tuple[str, ...]]:
    labels = table.levels.values()
    return [
        tuple(str(names[code]) for names, code in zip(labels, cell, strict=True))
        for cell in zip(*chosen.nonzero(), strict=True)
    ]


class SampleSource(Source):
    """One of `datasets`."""

    def lines(self, reading: Mapping[str, Any]) -> list[str]:
        return [f"table = mw.datasets.{self.name}()"]

    def describe(self) -> dict[str, Any]:
        return {
            "name": sample_title(self.name),
            "about": datasets.description(self.name),
            "file": False,
        }


def sample_title(name: str) -> str:
    """`hair_eye_sex` as a menu shows it."""
    spellings = {"api": "API", "ms": "MS", "phd": "PhD", "lsat7": "LSAT 7", "winnipeg": "Winnipeg"}
    title = " ".join(spellings.get(word, word) for word in name.split("_"))
    return title[0].upper() + title[1:]


@dataclass(frozen=True, eq=False)
class FileSource(Source):
    """An upload, typed text, or the file that the command line named.

    Attributes:
        content: only the command line can make this a path.
        options: those of `read` that the page's own are laid over.
    """

    content: bytes | str | Path = b""
    options: Mapping[str, Any] = field(default_factory=dict)

    def read(self, reading: Mapping[str, Any]) -> Table:
        """The table, with the page's choice of columns."""
        from multiway.io.reading import read

        return read(self._opened(), name=self.name, **self._options(reading))

    def columns(self, reading: Mapping[str, Any]) -> list[str]:
        """The columns to choose from."""
        from multiway.io.reading import columns

        form = {k: v for k, v in self._options(reading).items() if k in FORM_OPTIONS}
        return columns(self._opened(), name=self.name, **form)

    def lines(self, reading: Mapping[str, Any]) -> list[str]:
        options = self._options(reading)
        if isinstance(self.content, str):
            rows = "".join(f"    {row!r}\n" for row in self.content.splitlines(keepends=True))
            reader = call_text("table = mw.read", Name("StringIO(text)"), **options)
            return ["from io import StringIO", "", f"text = (\n{rows})", reader]
        if isinstance(self.content, Path):
            return [call_text("table = mw.read", str(self.content), **options)]
        advice = "# Run this in the folder of the file, or give its path."
        return [advice, call_text("table = mw.read", self.name, **options)]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "about": "", "file": True, "options": self._options({})}

    def _options(self, reading: Mapping[str, Any]) -> dict[str, Any]:
        options = {**self.options, **reading}
        # False says something only of `count`: that every row is one record.
        return {
            k: v for k, v in options.items() if v or (k in ("count", "header", "fay") and v == 0)
        }

    def _opened(self) -> io.StringIO | bytes | Path:
        return io.StringIO(self.content) if isinstance(self.content, str) else self.content
