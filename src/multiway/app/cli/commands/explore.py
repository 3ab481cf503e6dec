"""`multiway explore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import ReadingOption, table_input

if TYPE_CHECKING:
    from multiway.tables.table import Table


class _FileOptional(click.Command):
    """A command under `table_input` that also runs without a FILE."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params[0].required = False

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.params["file"] is not None:
            return super().invoke(ctx)
        for option in self.params:
            if isinstance(option, ReadingOption) and ctx.params[str(option.name)]:
                raise click.UsageError(f"{option.opts[0]} needs a FILE")
        return _serve(None, *(ctx.params[name] for name in ("model", "port", "no_browser")))


@click.command("explore", cls=_FileOptional)
@table_input
@click.option("--model", metavar="TEXT", help="The model to start from.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(table: "Table", model: str | None, port: int, no_browser: bool) -> None:
    """Fit models by eye, in a page that only this computer can open."""
    from multiway.app.explorer.sources import FileSource, TableSource

    path, options = click.get_current_context().meta["reading"]
    if isinstance(path, Path) and (path.is_file() or path.is_dir()):
        _serve(FileSource(path.name, table, path, options), model, port, no_browser)
    else:  # a pipe can be read only once
        _serve(TableSource("Standard input", table), model, port, no_browser)


def _serve(source: Any, model: str | None, port: int, no_browser: bool) -> None:
    from multiway.app.explorer import Explorer

    Explorer(source, model, port).show(browser=not no_browser, wait=True)
