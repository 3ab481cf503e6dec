"""A model as a value."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    import networkx as nx

    from multiway.formula.graphs import Independence, Names

Member = TypeVar("Member", bound=Hashable)

PLAIN_NAME = r"[^\W\d][\w.]*"
"""A name that needs no backquotes."""

Option = str | float | tuple[str | float, ...]


class Factor(NamedTuple):
    """One factor of a structured term.

    `function` is a name such as "Lin", with its variables and options; or "" for a variable
    itself, restricted to one `level` if that is given.
    """

    function: str
    variables: tuple[str, ...]
    options: tuple[tuple[str, Option], ...] = ()
    level: str | None = None

    @property
    def is_variable(self) -> bool:
        """Whether this is a whole variable and nothing more."""
        return not self.function and self.level is None

    @property
    def involved(self) -> tuple[str, ...]:
        """The variables, with those of a `by=` option."""
        by = dict(self.options).get("by", ())
        return (*self.variables, *map(str, by if isinstance(by, tuple) else (by,)))

    def __str__(self) -> str:
        names = [quoted(variable) for variable in self.variables]
        if not self.function:
            return names[0] if self.level is None else f"{names[0]}[{quoted(self.level)}]"
        options = [f"{key}={_option_text(value)}" for key, value in self.options]
        return f"{self.function}({', '.join(names + options)})"


Term = tuple[Factor, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Hierarchical generators plus structured terms. It prints as text that parses to itself.

    Attributes:
        generators: the highest-order terms; each implies all of its subsets.
        terms: products of factors, which imply nothing.
    """

    generators: tuple[tuple[str, ...], ...]
    terms: tuple[Term, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "generators", tuple(maximal(map(tuple, self.generators))))

    @cached_property
    def variables(self) -> frozenset[str]:
        """Every variable that the model names."""
        factors = (factor.involved for term in self.terms for factor in term)
        return frozenset().union(*self.generators, *factors)

    def has(self, variables: Iterable[str]) -> bool:
        """Whether the generators imply the interaction of these variables."""
        wanted = set(variables)
        return any(wanted.issubset(generator) for generator in self.generators)

    def adding(self, variables: Iterable[str]) -> "Model":
        """The model with this interaction."""
        return Model((*self.generators, tuple(variables)), self.terms)

    def removing(self, variables: Iterable[str]) -> "Model":
        """The model without this interaction, and so without any that contains it."""
        return Model(tuple(without(self.generators, set(variables))), self.terms)

    # `graphs` builds models, so these methods import it when they are called.

    def graph(self) -> "nx.Graph":
        """The independence graph: an edge joins any two variables that share a term."""
        from multiway.formula import graphs

        return graphs.graph(self)

    def is_graphical(self) -> bool:
        """Whether the generators are exactly the cliques of the graph."""
        from multiway.formula import graphs

        return graphs.is_graphical(self)

    def is_decomposable(self) -> bool:
        """Whether the model is graphical and its graph has no chordless cycle of four or more."""
        from multiway.formula import graphs

        return graphs.is_decomposable(self)

    def independences(self) -> "list[Independence]":
        """A few statements, which print in words, from which all the graph's others follow."""
        from multiway.formula import graphs

        return graphs.independences(self)

    def implies(self, a: "Names", b: "Names", given: "Names" = ()) -> bool:
        """Whether the graph makes `a` independent of `b` given `given`; each may be a list."""
        from multiway.formula import graphs

        return graphs.implies(self, a, b, given)

    @cached_property
    def _key(self) -> Hashable:
        return frozenset(map(frozenset, self.generators)), frozenset(map(frozenset, self.terms))

    def __eq__(self, other: object) -> bool:
        return self._key == other._key if isinstance(other, Model) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        generators = "".join(f"[{','.join(map(quoted, names))}]" for names in self.generators)
        terms = (":".join(map(str, term)) for term in self.terms)
        return " + ".join(filter(None, (generators, *terms)))

    def __repr__(self) -> str:
        return f"Model({str(self)!r})"


def maximal(groups: Iterable[tuple[Member, ...]]) -> list[tuple[Member, ...]]:
    """The non-empty groups that no other contains, in their first order."""
    first: dict[frozenset[Member], tuple[Member, ...]] = {}
    for group in groups:
        if group:
            first.setdefault(frozenset(group), group)
    sizes = sorted(set(map(len, first)), reverse=True)
    longer: dict[Member, list[frozenset[Member]]] = defaultdict(list)
    for size in sizes if len(sizes) > 1 else ():
        kept = []
        for members in [members for members in first if len(members) == size]:
            if any(members < other for other in longer[first[members][0]]):
                del first[members]
            else:
                kept.append(members)
        for members in kept:
            for member in members:
                longer[member].append(members)
    return list(first.values())


def without(groups: Iterable[tuple[Member, ...]], term: set[Member]) -> list[tuple[Member, ...]]:
    """Replace each group that contains `term` by its largest subsets that do not."""
    kept = []
    for group in groups:
        if term.issubset(group):
            kept += [tuple(m for m in group if m != out) for out in reversed(group) if out in term]
        else:
            kept.append(group)
    return kept


def quoted(name: str) -> str:
    """A name as model text spells it: in backquotes if need be, with a backquote doubled."""
    return name if re.fullmatch(PLAIN_NAME, name) else f"`{name.replace('`', '``')}`"


def _option_text(value: Option) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_option_text, value))}]"
    return quoted(value) if isinstance(value, str) else repr(value).removesuffix(".0")
