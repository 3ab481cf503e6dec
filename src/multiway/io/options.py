"""The options that `read` and `tabulate` share, checked and matched to the columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from typing import Any, Literal, TypeAlias

from multiway.errors import InputError, unknown_name
from multiway.io.spelling import folded, label_of
from multiway.tables.validation import check_distinct

Names: TypeAlias = str | Iterable[str] | None
Count: TypeAlias = str | Literal[False] | None
LevelLists: TypeAlias = Mapping[str, Iterable[object]] | None
Scales: TypeAlias = float | Sequence[float] | None
Missing: TypeAlias = object | Iterable[object] | Mapping[str, object]


@dataclass(frozen=True)
class Options:
    """What the user asked for; `tabulate` describes each field."""

    variables: Names = None
    count: Count = None
    weight: str | None = None
    levels: LevelLists = None
    missing: Missing = None
    keep_missing: bool = False
    strata: str | None = None
    cluster: str | None = None
    fpc: str | None = None
    replicates: Names = None
    replicate_method: str | None = None
    replicate_scale: Scales = None
    fay: float | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """The options among a function's arguments."""
        given = {option.name: arguments[option.name] for option in fields(cls)}
        variables = given.pop("variables")
        return cls(None if variables is None else as_list(variables), **given)


@dataclass(frozen=True)
class Plan:
    """The part that each column plays, under the source's own names.

    Attributes:
        variables: the columns asked for, each with its name in the table; None for all.
        others: the columns that have no other part.
        may_count: whether a column may be taken as the count by its name.
        missing: by column, the labels that mean no answer; under None, those of every column.
    """

    options: Options
    variables: dict[str, str] | None
    count: str | None
    weight: str | None
    strata: str | None
    cluster: str | None
    fpc: str | None
    replicates: list[str]
    levels: dict[str, list[str]]
    missing: dict[str | None, set[str]]
    may_count: bool
    others: list[str] = field(default_factory=list)

    @property
    def design(self) -> list[str]:
        """The columns of strata, clusters and population sizes."""
        return [name for name in (self.strata, self.cluster, self.fpc) if name is not None]

    @property
    def weights(self) -> list[str]:
        """The column of weights, then those of replicate weights."""
        return [] if self.weight is None else [self.weight, *self.replicates]

    @property
    def numbers(self) -> list[str]:
        """The columns that are added up."""
        return self.weights if self.count is None else [self.count, *self.weights]

    def missing_in(self, name: str) -> set[str]:
        """The labels that mean no answer in a column."""
        return self.missing.get(name, set()) | self.missing.get(None, set())

    def insists_on(self, name: str) -> bool:
        """Whether the user named this column as a variable."""
        return name in (self.variables or ()) or name in self.levels


def as_list(given: Any) -> list[Any]:
    """A single value, several values or None, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def make_plan(options: Options, names: Sequence[str], count: str | None = None) -> Plan:
    """Match the options to the columns; `count` is the count column if the layout gives one."""
    check_distinct("column", names)
    known = set(names)

    def column(name: object) -> str:
        if isinstance(name, Iterable) and not isinstance(name, str):
            raise InputError(f"expected the name of a column, not a {type(name).__name__}")
        wanted = label_of(name) or ""
        alike = [wanted] if wanted in known else [n for n in names if folded(n) == folded(wanted)]
        if len(alike) != 1:
            raise InputError(unknown_name("column", name, names))
        return alike[0]

    def optional(name: object) -> str | None:
        return None if name is None or name is False else column(name)

    asked = as_list(options.variables)
    if options.variables is not None and not asked:
        raise InputError("variables is empty; name at least one column, or leave it out for all")
    check_distinct("variable", [column(name) for name in asked])
    if not isinstance(options.levels, Mapping | None):
        raise InputError("levels must map variables to their levels, as in {'Sex': ['F', 'M']}")
    missing = options.missing if isinstance(options.missing, Mapping) else {None: options.missing}
    plan = Plan(
        options,
        {column(name): str(name) for name in asked} or None,
        count or optional(options.count),
        optional(options.weight),
        optional(options.strata),
        optional(options.cluster),
        optional(options.fpc),
        [column(name) for given in as_list(options.replicates) for name in _expand(given, names)],
        {column(name): _levels(name, labels) for name, labels in (options.levels or {}).items()},
        {optional(name): {label_of(v) or "" for v in as_list(m)} for name, m in missing.items()},
        may_count=options.count is None and count is None,
    )
    if plan.weight is None and plan.replicates:
        raise InputError("replicate weights need the full-sample weight too; give weight=")
    for name in plan.variables or ():
        if name in plan.numbers:
            raise InputError(f"{name} cannot be both a variable and a count or weight")
    check_distinct("column", [*plan.numbers, *plan.design])
    taken = {*plan.numbers, *plan.design, *(plan.variables or ())}
    return replace(plan, others=[name for name in names if name not in taken])


def _expand(pattern: object, names: Sequence[str]) -> list[object]:
    """The columns that match a pattern such as `repw*`, or else the text itself."""
    if pattern in names:
        return [pattern]
    return [name for name in names if fnmatchcase(name.lower(), str(pattern).lower())] or [pattern]


def _levels(name: str, given: object) -> list[str]:
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise InputError(f"the levels of {name} must be a list, not {given!r}")
    labels = [label_of(value) or "" for value in given]
    if not labels or not all(labels):
        raise InputError(f"the levels of {name} must be labels that are not empty")
    check_distinct(f"{name} level", labels)
    return labels
