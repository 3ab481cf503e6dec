"""The FILE argument and the reading options that every command shares."""

import csv
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from multiway.app.cli.output import InputPath


def split_names(text: str) -> list[str]:
    """`a, b, "c,d"` as three names."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


class Names(click.ParamType):  # type: ignore[type-arg]
    """A list of names, separated by commas."""

    name = "A,B,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return split_names(value) if isinstance(value, str) else value


def by_variable(option: str, texts: Sequence[str]) -> dict[str | None, list[str]]:
    """`Pain=low,high` by its variable; a list without one goes under None."""
    lists: dict[str | None, list[str]] = {}
    for text in texts:
        name, equals, labels = text.partition("=")
        if not equals and option != "--missing":
            raise click.UsageError(f"{option} takes VARIABLE=first,second,..., not {text!r}")
        lists.setdefault(name.strip() if equals else None, []).extend(
            split_names(labels if equals else text)
        )
    return lists


class ReadingOption(click.Option):
    """An option of `read`, under a name that a command's own options cannot clash with."""

    prefix = "read_"

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Remove the reading options from a command's, and give them under their own names."""
        names = [name for name in options if name.startswith(cls.prefix)]
        return {name.removeprefix(cls.prefix): options.pop(name) for name in names}


def _option(flag: str, *short: str, **settings: Any) -> Callable[..., Any]:
    name = ReadingOption.prefix + flag.removeprefix("--").replace("-", "_")
    return click.option(flag, *short, name, cls=ReadingOption, **settings)


_OPTIONS = (
    _option("--variables", "-v", type=Names(), help="The columns to tabulate."),
    _option("--count", metavar="COLUMN", help="The column of frequencies."),
    _option("--no-count", is_flag=True, help="Every row is one record."),
    _option("--levels", multiple=True, metavar="A=x,y,...", help="A variable's levels, in order."),
    _option("--missing", multiple=True, metavar="[A=]x,y,...", help="Labels that mean no answer."),
    _option("--keep-missing", is_flag=True, help="Make no answer a level."),
    _option("--weight", metavar="COLUMN", help="The column of sampling weights."),
    _option("--strata", metavar="COLUMN", help="The survey's strata."),
    _option("--cluster", metavar="COLUMN", help="The survey's clusters."),
    _option("--fpc", metavar="COLUMN", help="The stratum's population size or sampled fraction."),
    _option("--replicates", type=Names(), help="Columns of replicate weights, or 'rep*'."),
    _option("--replicate-method", metavar="NAME", help="jackknife, jk2, brr, fay, bootstrap, sdr."),
    _option("--replicate-scale", type=Names(), metavar="X,...", help="Or one factor, or one each."),
    _option("--fay", type=float, help="The coefficient of Fay's method."),
    _option("--layout", metavar="NAME", help="records, cells or cross, where it is not plain."),
    _option("--sheet", metavar="NAME", help="A workbook's sheet, by name or number."),
    _option("--header", type=int, metavar="LINE", help="The line of column names; 0 for none."),
    _option("--separator", metavar="CHAR", help="What separates the fields."),
    _option("--decimal", metavar="CHAR", help="The decimal mark, . or ,"),
    _option("--encoding", metavar="NAME", help="The text's encoding."),
)


def _read(file: Path, no_count: bool, **options: Any) -> Any:
    from multiway.io.reading import read

    if no_count:
        if options["count"] is not None:
            raise click.UsageError("give --count or --no-count, not both")
        options["count"] = False
    for name in ("levels", "missing"):
        options[name] = by_variable(f"--{name}", options[name])
    source = sys.stdin.buffer.read() if str(file) == "-" else file
    click.get_current_context().meta["reading"] = (source, options)
    return read(source, **options)


def input_rows(numbers: Sequence[str] = ()) -> Any:
    """The rows of the running command's FILE, as a pandas frame with `numbers` parsed."""
    from multiway.io.records import read_frame

    source, options = click.get_current_context().meta["reading"]
    form = {name: options[name] for name in ("sheet", "header", "separator", "decimal", "encoding")}
    return read_frame(source, numbers=numbers, **form)


def with_column(table: Any, name: str | None) -> Any:
    """The table, read again with a column that the command needs if it was left out as an id."""
    from multiway.io.reading import read

    if name is None or name in table.variables:
        return table
    source, options = click.get_current_context().meta["reading"]
    return read(source, **options | {"variables": [*table.variables, name]})


def table_input(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command FILE and the reading options; it receives the `Table` as `table`."""

    @wraps(command)
    def reading(file: Path, **options: Any) -> Any:
        given = ReadingOption.taken_from(options)
        return command(table=_read(file, **given), **options)

    # Click lists the option added last first, and the command's own options belong on top.
    own = reading.__dict__.pop("__click_params__", [])
    for option in reversed(_OPTIONS):
        option(reading)
    reading.__dict__["__click_params__"] += own
    return click.argument("file", type=InputPath(), is_eager=True)(reading)
