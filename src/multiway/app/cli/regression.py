"""The options that the regression commands share."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from multiway.app.cli.terms import values_by_variable


def _references(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    parts = [text.partition("=") for text in texts]
    if not all(equals for _, equals, _ in parts):
        raise click.UsageError("--reference takes VARIABLE=level")
    return {name.strip(): label.strip() for name, _, label in parts}


def _scores(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> Any:
    return "labels" if list(texts) == ["labels"] else values_by_variable("--scores", texts)


def coding_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command receives `event`, `scores` and `reference`."""
    event = click.option("--event", metavar="LEVEL", help="The level that a binary model explains.")
    scores = click.option(
        "--scores",
        multiple=True,
        metavar="A=1,2,5",
        callback=_scores,
        help="Scores for Lin; 'labels' or A=labels takes the numbers in the labels.",
    )
    reference = click.option(
        "--reference",
        multiple=True,
        metavar="A=LEVEL",
        callback=_references,
        help="The level that a variable's others are compared with.",
    )
    return event(scores(reference(command)))
