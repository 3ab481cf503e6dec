"""How much an exact test may hold and do."""

from typing import NamedTuple

from multiway.limits import check_limit


class Budget(NamedTuple):
    """How much a calculation may hold and do.

    Attributes:
        arcs: arcs in the graph, of 12 bytes each.
        entries: partial paths in one layer, of 16 bytes each.
        steps: elementary steps, of about a nanosecond each, in building the graph and in using it.
    """

    arcs: int
    entries: int
    steps: int

    def check(self, what: str, size: float) -> None:
        """Refuse more `what` than the budget allows."""
        check_limit(f"{what} of the exact test", int(size), getattr(self, what), "simulate instead")


BUDGETS = {
    "auto": Budget(arcs=30_000_000, entries=10_000_000, steps=4 * 10**9),
    "exact": Budget(arcs=40_000_000, entries=16_000_000, steps=10**12),
}
