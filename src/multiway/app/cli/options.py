"""Options that many commands take."""

from collections.abc import Callable
from typing import Any

import click

from multiway.app.cli.output import FigurePath

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

level_option = click.option(
    "--level", default=0.95, show_default=True, help="The level of the intervals."
)


def seed_option(chance: str) -> Decorator:
    """`--seed`, where `chance` says what is random."""
    purpose = f"The seed of {chance}."
    return click.option(
        "--seed", default=0, show_default=True, type=click.IntRange(0), help=purpose
    )


def plot_option(shown: str, name: str = "--plot") -> Decorator:
    """An option that names the file for a figure of `shown`."""
    return click.option(name, type=FigurePath(), help=f"Draw {shown} to a PNG, SVG or PDF file.")
