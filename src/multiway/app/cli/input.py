"""The FILE argument and the reading options that every command shares."""

import csv
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from multiway.app.cli.output import InputPath


def split_names(text: str) -> list[str]:
    """`a, b, "c,d"` as three names."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


class Names(click.ParamType):
    """A list of names, separated by commas."""

    name = "A,B,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return split_names(value) if isinstance(value, str) else value


def table_input(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command FILE and the reading options; it receives the `Table` as `table`."""

    @click.argument("file", type=InputPath(), is_eager=True)
    @click.option("--variables", "-v", type=Names(), help="The columns to tabulate.")
    @wraps(command)
    def reading(file: Path, variables: list[str] | None, **options: Any) -> Any:
        from multiway.io.reading import read

        return command(table=read(file, variables), **options)

    return reading
