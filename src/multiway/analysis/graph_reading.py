"""Everything that a model's graph says, as one result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from multiway.analysis.edges import pairs_of
from multiway.errors import InputError, ModelError
from multiway.formula.chain_graph import ChainGraph
from multiway.formula.graphs import Independence
from multiway.formula.model import Model
from multiway.formula.parser import parse
from multiway.results.base import Result
from multiway.results.fit import Fit
from multiway.results.search import Search, best_of
from multiway.tables.validation import as_names
from multiway.text import Grid, Summary, plural

_MOST_STATEMENTS_PRINTED = 30


@dataclass(frozen=True, repr=False)
class GraphReading(Result):
    """A model's kind, edges and independences, and the answers to questions put to it.

    Attributes:
        kind: "decomposable", "graphical", "not graphical", "directed acyclic" or "chain graph".
        answers: each statement asked about, and whether the graph implies it.
    """

    model: str
    kind: str
    edges: Sequence[tuple[str, str]]
    independences: Sequence[Independence]
    answers: Sequence[tuple[Independence, bool]] = ()

    def summary(self) -> Summary:
        shown = self.independences[:_MOST_STATEMENTS_PRINTED]
        parts: list[str | Grid] = [
            f"{self.kind.capitalize()}, with {plural(len(self.edges), 'edge')}."
        ]
        parts += [f"{statement}." for statement in shown] or ["The graph implies no independence."]
        if rest := len(self.independences) - len(shown):
            parts.append(f"… and {plural(rest, 'more statement')}.")
        for statement, holds in self.answers:
            parts.append(f"Does it imply {statement.symbols}? {'Yes' if holds else 'No'}.")
        return Summary("What the graph says", parts)

    def to_dict(self) -> dict[str, Any]:
        answers = [statement.to_dict() | {"implied": holds} for statement, holds in self.answers]
        return super().to_dict() | {"answers": answers}


def _statement_of(text: str, variables: Iterable[str]) -> Independence:
    """The independence that a text such as `A ⊥ B | C` states."""
    model = parse(text, dict.fromkeys(variables, ()))
    if len(model.generators) != 2 or model.terms:
        raise ModelError(f"expected one independence, such as 'A _||_ B | C', not {text!r}")
    first, second = model.generators
    given = tuple(name for name in first if name in second)
    left, right = (tuple(name for name in side if name not in given) for side in (first, second))
    return Independence(left, right, given)


def read_graph(
    source: Model | ChainGraph | Fit | Search, questions: str | Iterable[str] = ()
) -> GraphReading:
    """Say what kind of graph a model has, and which independences it implies.

    Args:
        questions: statements such as `"A _||_ B | C"`, each answered with yes or no.
    """
    source = best_of(source)
    model = source.model if isinstance(source, Fit) else source
    if isinstance(model, ChainGraph):
        kind = "chain graph" if any(model.lines) else "directed acyclic"
    elif isinstance(model, Model):
        graphical = "graphical" if model.is_graphical() else "not graphical"
        kind = "decomposable" if model.is_decomposable() else graphical
    else:
        raise InputError("only a loglinear or a directed model has an independence graph")
    variables = source.table.variables if isinstance(source, Fit) else sorted(model.variables)
    asked = (_statement_of(text, variables) for text in as_names(questions))
    answers = [(one, model.implies(one.left, one.right, one.given)) for one in asked]
    return GraphReading(str(model), kind, pairs_of(model), model.independences(), answers)
