"""Run the timings of some topics, or all, and print them as Markdown tables."""

import pkgutil
import sys
from importlib import import_module

import numpy as np

from benchmarks import speed

HEADER = """\
| Workload | multiway, s | Peer | Peer, s | Speed-up | Target | Notes |
|---|--:|---|--:|--:|--:|---|"""


def markdown(row):
    notes = [row.note]
    if row.quoted:
        notes.append("peer's time is a stated baseline")
    if row.agrees is False:
        notes.append("**answers differ**")
    missed = row.target and row.speed_up and row.speed_up < row.target
    cells = [
        row.workload,
        f"{row.seconds:.3g}",
        row.peer,
        "" if row.peer_seconds is None else f"{row.peer_seconds:.3g}",
        "" if row.speed_up is None else f"{row.speed_up:,.{0 if row.speed_up >= 10 else 1}f}×",
        "" if row.target is None else f"{row.target:g}×{' **missed**' if missed else ''}",
        "; ".join(filter(None, notes)),
    ]
    return f"| {' | '.join(cells)} |"


def _seconds(value):
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def plain_table(columns, rows):
    """The lines for a topic that has `COLUMNS` of its own: rows of text and seconds."""
    yield f"| {' | '.join(columns)} |"
    yield "|" + "".join("--:|" if column.endswith(", s") else "---|" for column in columns)
    for row in rows:
        cells = (_seconds(cell) if isinstance(cell, float) else cell or "" for cell in row)
        yield f"| {' | '.join(cells)} |"


def main(topics):
    differing = 0
    for topic in topics or [module.name for module in pkgutil.iter_modules(speed.__path__)]:
        module = import_module(f"{speed.__name__}.{topic}")
        print(f"\n### {module.__doc__.strip()}\n")
        if hasattr(module, "COLUMNS"):
            for line in plain_table(module.COLUMNS, module.rows()):
                print(line, flush=True)
            continue
        print(HEADER, flush=True)
        for row in module.rows():
            print(markdown(row), flush=True)
            differing += row.agrees is False
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
