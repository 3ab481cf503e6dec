"""A reversible walk among the directed graphs that share degrees and other totals."""

from collections.abc import Iterator

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.jit import compiled, inner

_STEPS_PER_TIE = 10
_FEWEST_STEPS, _MOST_STEPS = 1_000, 200_000


def steps_between_graphs(ties: int) -> int:
    """The proposals that separate two of the graphs drawn."""
    return min(max(_STEPS_PER_TIE * ties, _FEWEST_STEPS), _MOST_STEPS)


def exchangeable_graphs(
    ties: Mask, effects: Integers, keep_mutual: bool, samples: int, rng: np.random.Generator
) -> Iterator[Mask]:
    """Graphs that are exchangeable with `ties` if it is uniform given the totals.

    The data take a random place in one run of the walk (Besag and Clifford), so a test is valid
    however slowly the walk mixes. Each graph is overwritten by the next.
    """
    before = int(rng.integers(samples + 1))
    for length in (before, samples - before):
        graph, edges = ties.copy(), np.argwhere(ties)
        slots = np.zeros(ties.shape, dtype=np.int32)
        slots[ties] = np.arange(len(edges))
        for _ in range(length):
            noise = rng.random((steps_between_graphs(len(edges)) if len(edges) else 0, 3))
            _walk(graph, edges, slots, effects, keep_mutual, noise)
            yield graph


@compiled
def transitive_triples(graph: Mask) -> int:
    """The triples with ties a → b, b → c and a → c."""
    total = 0
    for a in range(len(graph)):
        for b in range(len(graph)):
            if graph[a, b]:
                first, second = graph[a].view(np.uint8), graph[b].view(np.uint8)
                for c in range(len(graph)):
                    total += first[c] & second[c]
    return total


@inner
def _place(moves: Integers, count: int, more: tuple[tuple[int, int, int], ...]) -> int:
    """Add moves entry by entry: assigning whole rows takes seconds to compile."""
    for move in more:
        moves[count, 0], moves[count, 1], moves[count, 2] = move
        count += 1
    return count


@compiled
def _walk(
    graph: Mask,
    edges: Integers,
    slots: Integers,
    effects: Integers,
    keep_mutual: bool,
    noise: Floats,
) -> None:
    moves = np.zeros((4, 3), dtype=np.int64)  # each a tie's sender, old receiver and new receiver
    for step in range(len(noise)):
        first, second = int(noise[step, 0] * len(edges)), int(noise[step, 1] * len(edges))
        a, b, c, d = edges[first, 0], edges[first, 1], edges[second, 0], edges[second, 1]
        kind = noise[step, 2] * 4
        if kind < 1:  # three ties pass their receivers round
            third = int(kind * len(edges))
            e, f = edges[third, 0], edges[third, 1]
            count = _place(moves, 0, ((a, b, d), (c, d, f), (e, f, b)))
        elif kind < 1.5:  # a cycle of three ties turns round
            c = int(noise[step, 1] * len(graph))
            if not (graph[b, c] and graph[c, a]):
                continue
            count = _place(moves, 0, ((a, b, c), (b, c, a), (c, a, b)))
        else:  # two ties trade receivers, or two mutual pairs trade partners
            count = _place(moves, 0, ((a, b, d), (c, d, b)))
            if keep_mutual and graph[b, a] and graph[d, c] and not (graph[d, a] or graph[b, c]):
                count = _place(moves, count, ((b, a, c), (d, c, a)))
        valid = True
        for i in range(count):
            valid &= moves[i, 0] != moves[i, 2] and not graph[moves[i, 0], moves[i, 2]]
        for i in range(2 * count if valid else 0):
            effect, change = effects[moves[i // 2, 0], moves[i // 2, 1 + i % 2]], 0
            for j in range(count if effect else 0):
                change += effects[moves[j, 0], moves[j, 2]] == effect
                change -= effects[moves[j, 0], moves[j, 1]] == effect
            valid &= change == 0
        if not valid:
            continue
        mutual = 0
        for i in range(count):
            sender, old, new = moves[i, 0], moves[i, 1], moves[i, 2]
            graph[sender, old], graph[sender, new] = False, True
            mutual += 1 * graph[new, sender] - 1 * graph[old, sender]
        for i in range(count):
            sender, old, new = moves[i, 0], moves[i, 1], moves[i, 2]
            if keep_mutual and mutual:
                graph[sender, old], graph[sender, new] = True, False
            else:
                slots[sender, new] = slots[sender, old]
                edges[slots[sender, new], 1] = new
