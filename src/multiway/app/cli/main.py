"""The entry point: finds the command, and turns errors into one line and an exit status."""

import atexit
import gc
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from multiway import __version__
from multiway.app.cli import commands
from multiway.errors import MultiwayError, unknown_name
from multiway.progress import progress_bars
from multiway.text import printable

_BAD_INPUT = 2
_INTERRUPTED = 130


class _Commands(click.Group):
    """The modules of `commands`, each imported only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(m.name.replace("_", "-") for m in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            raise click.UsageError(unknown_name("command", cmd_name, self.list_commands(ctx)))
        return import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="multiway")
def cli() -> None:
    """Multi-way contingency tables. Start with: multiway analyze FILE"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    # Arrow's own allocator reserves 1 GB, which counts in full against a cap such as `ulimit -v`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if arguments is None:  # a process of our own, in which collecting would slow imports and exit
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with progress_bars():
            return cli.main(arguments, "multiway", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.ClickException as error:
        return _fail(error.format_message(), _BAD_INPUT)
    except MultiwayError as error:
        return _fail(str(error), _BAD_INPUT)
    except MemoryError:
        return _fail("not enough memory; choose fewer variables or a smaller model", _BAD_INPUT)
    except (click.Abort, KeyboardInterrupt):
        return _fail("interrupted", _INTERRUPTED)


def _fail(message: str, status: int) -> int:
    print(f"multiway: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
    return status
