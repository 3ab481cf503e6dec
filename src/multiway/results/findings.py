"""Several tests and estimates of one table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from multiway.errors import InputError, listing, unknown_name
from multiway.results.base import Result, plain
from multiway.results.estimate import Estimate
from multiway.results.test import Test, Tests
from multiway.text import Grid, Summary, number

Finding = TypeVar("Finding", bound=Test | Estimate)


@dataclass(frozen=True, repr=False)
class Findings(Result, Mapping[str, Finding]):
    """Tests or estimates by name.

    Attributes:
        omitted: what could not be computed, each with the reason.
    """

    title: str
    found: Mapping[str, Finding]
    omitted: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Finding:
        if name not in self.found:
            raise InputError(self.omitted.get(name) or unknown_name("name", name, self.found))
        return self.found[name]

    def __contains__(self, name: object) -> bool:
        return name in self.found

    def __iter__(self) -> Iterator[str]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)

    def get(self, name: str, default: Any = None) -> Any:
        """The finding of this name, or `default`."""
        return self.found.get(name, default)

    def summary(self) -> Summary:
        tests = [replace(item, name=k) for k, item in self.items() if isinstance(item, Test)]
        estimates = {k: item for k, item in self.items() if isinstance(item, Estimate)}
        grids = [Tests(self.title, tuple(tests)).grid()] if tests else []
        if estimates:
            percent = f"{100 * next(iter(estimates.values())).level:g}%"
            header = ["", "interval by", "estimate", "SE", f"lower {percent}", f"upper {percent}"]
            rows = [
                [name, item.method, *map(number, (item.estimate, item.se, *item.interval))]
                for name, item in estimates.items()
            ]
            grids.append(Grid([header], rows, stubs=2))
        return Summary(self.title, grids, self._gathered_notes())

    def to_dict(self) -> dict[str, Any]:
        extras = {"omitted": dict(self.omitted), "notes": self._gathered_notes()}
        return {name: plain(item) for name, item in self.items()} | extras

    def _gathered_notes(self) -> list[str]:
        """Each note once, after the names that it concerns."""
        names: dict[str, list[str]] = {}
        for name, item in self.items():
            for note in item.notes:
                names.setdefault(note, []).append(name)
            if isinstance(item, Test) and item.p_error is not None:
                error = f"simulated with seed {item.p.seed} and error {item.p_error:.2g}"
                names.setdefault(error, []).append(name)
        for name, reason in self.omitted.items():
            names.setdefault(f"left out, as {reason}", []).append(name)
        return [
            *self.notes,
            *(f"{listing(of, 4)}: {note}" for note, of in names.items() if note not in self.notes),
        ]
