"""A reversible walk among the directed graphs that share degrees and other totals."""

from collections.abc import Iterator

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.jit import compiled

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
            noise = rng.random((steps_between_graphs(len(edges)) if len(edges) else 0, 2))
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
        first, second = int(noise[step, 0] * len(edges)), noise[step, 1] * 1.25
        a, b = edges[first, 0], edges[first, 1]
        if second < 1:  # two ties trade receivers
            other = int(second * len(edges))
            c, d = edges[other, 0], edges[other, 1]
            if a == d or c == b or graph[a, d] or graph[c, b]:
                continue
            moves[0], moves[1], count = (a, b, d), (c, d, b), 2
            made = 1 * graph[d, a] + 1 * graph[b, c] - 1 * graph[b, a] - 1 * graph[d, c]
            if keep_mutual and made == -2:  # two mutual dyads trade partners
                moves[2], moves[3], count = (b, a, c), (d, c, a), 4
            elif keep_mutual and made:
                continue
        else:  # a cycle of three unreturned ties turns round
            c = min(int((second - 1) * 4 * len(graph)), len(graph) - 1)
            if not (graph[b, c] and graph[c, a]) or graph[b, a] or graph[c, b] or graph[a, c]:
                continue
            moves[0], moves[1], moves[2], count = (a, b, c), (b, c, a), (c, a, b), 3
        balanced = True
        for i in range(2 * count):
            effect, change = effects[moves[i // 2, 0], moves[i // 2, 1 + i % 2]], 0
            for j in range(count if effect else 0):
                change += effects[moves[j, 0], moves[j, 2]] == effect
                change -= effects[moves[j, 0], moves[j, 1]] == effect
            balanced &= change == 0
        for i in range(count if balanced else 0):
            sender, old, new = moves[i, 0], moves[i, 1], moves[i, 2]
            graph[sender, old], graph[sender, new] = False, True
            slots[sender, new] = slots[sender, old]
            edges[slots[sender, new], 1] = new
