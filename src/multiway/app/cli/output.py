"""How commands print results and name the files that they write."""

import json
from pathlib import Path
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def show(result: Any, as_json: bool) -> None:
    """Print a result's summary, or its `to_dict()`."""
    click.echo(json.dumps(result.to_dict(), allow_nan=False) if as_json else str(result))


class OutputPath(click.Path):
    """A file to write: its folder must exist, and it may not be a file that the command reads."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(str(super().convert(value, param, ctx)))
        if not path.parent.is_dir():
            self.fail(f"there is no folder {path.parent}", param, ctx)
        inputs = [] if ctx is None else ctx.meta.get("inputs", [])
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            self.fail(f"{path} is the input and would be overwritten", param, ctx)
        return path


class FigurePath(OutputPath):
    """A figure to write. A format that cannot be written is refused before any work is done."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from multiway.plots.plot import format_of

        path = super().convert(value, param, ctx)
        format_of(path)
        return path


class InputPath(click.Path):
    """A file to read. Declare it with `is_eager=True`, so that `OutputPath` can protect it."""

    def __init__(self) -> None:
        super().__init__(path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(str(super().convert(value, param, ctx)))
        if ctx is not None:
            ctx.meta.setdefault("inputs", []).append(path)
        return path
