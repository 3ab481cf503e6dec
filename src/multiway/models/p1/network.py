"""A directed network, from the forms in which users hold one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from multiway.arrays import Integers, Mask
from multiway.errors import InputError, UnsupportedError, listing
from multiway.io.spelling import label_of
from multiway.limits import check_limit
from multiway.tables.table import Table
from multiway.tables.validation import check_distinct
from multiway.text import plural

MAX_NODES = 2_000
MAX_BLOCK_EFFECTS = 100


@dataclass(frozen=True, eq=False)
class Network:
    """Named nodes, and `ties` from row to column."""

    nodes: tuple[str, ...]
    ties: Mask
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Any, more_nodes: Iterable[object] = ()) -> "Network":
        """From a digraph, pairs, a frame of two columns, an adjacency matrix or a two-way table."""
        if (table := _as_table(given)) is not None:
            nodes, ends, notes = _from_table(table)
            names = nodes
        else:
            nodes, names = _from_pairs(given)
            ends, notes = np.arange(len(names)).reshape(-1, 2).T, []
        every = dict.fromkeys([*nodes, *map(_name, more_nodes), *names])
        check_limit("nodes", len(every), MAX_NODES)
        places = {node: place for place, node in enumerate(every)}
        ties = np.zeros((len(places), len(places)), dtype=bool)
        ties[tuple(np.array([places[name] for name in names], dtype=int)[ends])] = True
        if repeats := ends.shape[1] - int(ties.sum()):
            notes.append(f"{plural(repeats, 'repeated tie')} counted once")
        if loops := int(ties.trace()):
            notes.append(f"{plural(loops, 'tie')} from a node to itself left out")
        np.fill_diagonal(ties, False)
        if len(places) < 3 or not ties.any():
            raise InputError("the p1 model needs at least three nodes and one tie between two")
        return cls(tuple(places), ties, tuple(notes))

    def block_effects(self, blocks: Mapping[Any, Any], kind: str) -> tuple[Integers, list[str]]:
        """Each tie's effect, from 1 with 0 for none, and the effects' names."""
        members = {_name(node): name for node, block in blocks.items() if (name := label_of(block))}
        if lacking := [node for node in self.nodes if node not in members]:
            raise InputError(f"no block is given for {listing(lacking, 6)}")
        labels, codes = np.unique([members[node] for node in self.nodes], return_inverse=True)
        if kind == "same":
            return (codes[:, None] == codes).astype(np.int8), ["same block"]
        others = len(labels) - 1
        check_limit(
            "block effects", others**2, MAX_BLOCK_EFFECTS, "use one effect of the same block"
        )
        numbers = np.zeros((len(labels), len(labels)), dtype=np.int8)
        numbers[1:, 1:] = 1 + np.arange(others**2).reshape(others, others)
        return numbers[np.ix_(codes, codes)], [f"{a} → {b}" for a in labels[1:] for b in labels[1:]]


def _as_table(given: Any) -> Table | None:
    """A table as it is, and an adjacency array or frame as a table."""
    names: Sequence[object] = [*getattr(given, "columns", ())]
    if isinstance(given, np.ndarray) and given.ndim == 2 and len(given) == given.shape[1] > 2:
        names = range(len(given))
    elif len(names) < 3 or names != [*getattr(given, "index", ())]:
        return given if isinstance(given, Table) else None
    check_limit("nodes", len(names), MAX_NODES)
    return Table(np.asarray(given), dict.fromkeys(("from", "to"), names))


def _from_pairs(given: Any) -> tuple[list[str], list[str]]:
    """The nodes that a graph lists, and each tie's sender and receiver in turn."""
    nodes, ends = list[str](), list[str]()
    if hasattr(given, "is_directed"):
        if not given.is_directed():
            raise InputError("the p1 model is for a directed network, and this graph is undirected")
        nodes, given = [*map(_name, given)], iter(given.edges())
        check_distinct("node", nodes)
    if hasattr(given, "columns"):
        if len(given.columns) != 2:
            raise InputError(
                "a frame of ties has two columns, the sender and the receiver, or else the same "
                "nodes as its rows and its columns"
            )
        given = zip(*(given[column].to_list() for column in given.columns), strict=True)
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"expected a directed graph or pairs of nodes, not {type(given).__name__}")
    for pair in given:
        is_pair = isinstance(pair, Iterable) and not isinstance(pair, str)
        match [*map(label_of, pair)] if is_pair else None:
            case [str(sender), str(receiver)]:
                ends += sender, receiver
            case _:
                raise InputError(f"a tie is a sender and a receiver, not {pair!r}")
    return nodes, ends


def _from_table(table: Table) -> tuple[list[str], Integers, list[str]]:
    """The levels of both variables, each tie's two places among them, and notes."""
    if table.weighted or table.structural_zeros is not None:
        raise UnsupportedError(
            "the p1 model has no valid form with sampling weights or structural zeros: it needs "
            "every dyad of one whole network"
        )
    if len(table.variables) != 2:
        raise InputError(
            f"ties need two variables, sender and receiver, not {listing(table.variables)}; "
            "choose them with variables= or --variables"
        )
    senders, receivers = table.levels.values()
    codes, counts = table.cells()
    notes = list(table.notes)
    if (counts != 1).any():
        notes.append(f"{plural(int((counts != 1).sum()), 'repeated or valued tie')} counted once")
    return [*senders, *receivers], codes + np.array([[0], [len(senders)]]), notes


def _name(node: object) -> str:
    """The node's label, so that 7 in one column and 7.0 in another are one node."""
    if (label := label_of(node)) is None:
        raise InputError(f"a node needs a name, not {node!r}")
    return label
