"""Greedy search among chordal graphs, one edge at a time.

Adding or removing the edge a – b changes a decomposable score by an amount that depends only on
a, b and their common neighbours. A step therefore changes the gains only of the pairs that join
one of its ends to a neighbour of the other.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from multiway.arrays import Axes
from multiway.limits import MAX_CELLS
from multiway.solvers.graphs import chordal
from multiway.solvers.graphs.edge_scores import MAX_EDGE_CELLS, EdgeScorer

Pair = tuple[int, int]

_GAIN = 1e-7  # a smaller gain is rounding
_PAIRS_PER_LOOK = 256


class Move(NamedTuple):
    """An edge added or removed. `gain` is what the move gains, and `g2` the edge's own G²."""

    adds: bool
    pair: Pair
    given: Axes
    gain: float
    g2: float


class EdgeSearch:
    """A chordal graph and the queue of the moves that would improve it.

    Args:
        neighbours: the graph to start from; it is changed in place.
        forced: edges that stay.
        forbidden: sets of variables that no clique may contain.
    """

    def __init__(
        self,
        scorer: EdgeScorer,
        neighbours: chordal.Neighbours,
        forced: Iterable[Pair] = (),
        forbidden: Sequence[Axes] = (),
        max_clique: int | None = None,
    ) -> None:
        self.neighbours = neighbours
        self._scorer = scorer
        self._fixed = {*forced, *(axes for axes in forbidden if len(axes) == 2)}
        self._forbidden = [set(axes) for axes in forbidden if len(axes) > 2]
        self._max_clique = max_clique or len(neighbours)
        # There are no more cliques than variables, so the model found can always be fitted.
        self._most_cells = min(MAX_EDGE_CELLS, MAX_CELLS // len(neighbours))
        self._component = np.zeros(len(neighbours), dtype=int)
        for part in chordal.components(neighbours, range(len(neighbours))):
            self._component[list(part)] = min(part)

    def run(self, add: bool, remove: bool) -> Iterator[Move]:
        """Make the best move for as long as one gains."""
        self._allowed = {True: add and self._max_clique > 1, False: remove}
        self._queue: list[tuple[float, Pair, Move]] = []
        self._latest: dict[Pair, Move] = {}
        self._blocked: dict[Pair, set[int]] = {}
        self._blocked_removals: set[Pair] = set()
        self._undone: set[tuple[bool, Pair, Axes]] = set()
        self._pairs, self._pair_scores = np.zeros((0, 2), dtype=int), np.zeros((2, 0))
        if self._allowed[True]:
            self._pairs, self._pair_scores = self._scorer.pairs()
        self._next_pair = 0
        graph = self.neighbours
        near = (set().union(own, *(graph[other] for other in own)) for own in graph)
        self._consider((a, b) for a, others in enumerate(near) for b in others if a < b)
        while move := self._best():
            self._make(move)
            yield move

    def _best(self) -> Move | None:
        bridge = self._best_bridge()
        while self._queue and (bridge is None or -self._queue[0][0] > bridge.gain + _GAIN):
            _, pair, move = heapq.heappop(self._queue)
            if self._latest.get(pair) is move and self._is_legal(pair, set(move.given)):
                return move
        return bridge

    def _best_bridge(self) -> Move | None:
        """The best edge between two components; these have no separator and never change."""
        while len(ahead := self._pairs[self._next_pair : self._next_pair + _PAIRS_PER_LOOK]):
            apart = self._component[ahead[:, 0]] != self._component[ahead[:, 1]]
            first = int(apart.argmax())
            if not apart[first]:
                self._next_pair += len(ahead)
                continue
            self._next_pair += first
            a, b = ahead[first].tolist()
            if (a, b) not in self._fixed and (True, (a, b), ()) not in self._undone:
                return Move(True, (a, b), (), *self._pair_scores[:, self._next_pair].tolist())
            self._next_pair += 1
        return None

    def _make(self, move: Move) -> None:
        graph, (a, b) = self.neighbours, move.pair
        graph[a] ^= {b}
        graph[b] ^= {a}
        # With gaps in the data, gains need not add up along a round trip, which could repeat.
        if not move.adds:
            self._undone.add((True, move.pair, move.given))
        changed = {_pair(end, c) for end, other in ((a, b), (b, a)) for c in graph[other] - {end}}
        self._latest.pop(move.pair, None)
        if move.adds:
            if not move.given:
                self._component[self._component == self._component[b]] = self._component[a]
            # The new edge may complete the common neighbours of two of its own.
            changed.update(
                pair
                for c in move.given
                for d in move.given
                if (pair := (c, d)) in self._blocked_removals
            )
        else:
            if not move.given:
                for end in (a, b):
                    part = chordal.reachable(graph, [end], set(range(len(graph))))
                    self._component[list(part)] = min(part)
                self._next_pair = 0
            changed.update(pair for pair, given in self._blocked.items() if given <= {*move.given})
        self._consider(changed)

    def _consider(self, pairs: Iterable[Pair]) -> None:
        """Score the legal moves on these pairs afresh."""
        graph, shape = self.neighbours, self._scorer.shape
        sets = []
        for pair in pairs:
            a, b = pair
            self._latest.pop(pair, None)
            self._blocked.pop(pair, None)
            self._blocked_removals.discard(pair)
            adds, given = b not in graph[a], graph[a] & graph[b]
            if not self._allowed[adds] or pair in self._fixed:
                continue
            if adds and (not given or len(given) + 2 > self._max_clique):
                continue
            if adds and any(term <= {a, b, *given} for term in self._forbidden):
                continue
            axes = (*sorted(given), a, b)
            limit = self._most_cells if adds else MAX_EDGE_CELLS
            if math.prod(shape[v] for v in axes) <= limit and self._is_legal(pair, given):
                sets.append(axes)
        for axes, (gain, g2) in zip(sets, self._scorer(sets), strict=True):
            pair = axes[-2], axes[-1]
            adds = pair[1] not in graph[pair[0]]
            move = Move(adds, pair, axes[:-2], gain if adds else -gain, g2)
            if move.gain > (_GAIN if adds else -_GAIN) and move[:3] not in self._undone:
                self._latest[pair] = move
                heapq.heappush(self._queue, (-round(move.gain, 8), pair, move))

    def _is_legal(self, pair: Pair, given: set[int]) -> bool:
        """Whether the graph stays chordal. If not, the pair waits for a step that may free it."""
        graph = self.neighbours
        a, b = pair if len(graph[pair[0]]) <= len(graph[pair[1]]) else pair[::-1]
        if b in graph[a]:
            if not (legal := chordal.is_complete(graph, given)):
                self._blocked_removals.add(pair)
            return legal
        # The common neighbours must separate the ends. In a chordal graph, every vertex of a
        # shortest path around them is joined to all of them, so the walk stays near.
        seen, waiting = {a, *given}, [a]
        while waiting:
            found = graph[waiting.pop()] - seen
            if b in found:
                self._blocked[pair] = given
                return False
            seen |= found
            waiting += (vertex for vertex in found if given <= graph[vertex])
        return True


def _pair(a: int, b: int) -> Pair:
    return (a, b) if a < b else (b, a)
