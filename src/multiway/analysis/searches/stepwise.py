"""Stepwise search among the hierarchical models of a table that fits in an array."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, count
from typing import NamedTuple

from multiway.errors import InputError, LimitError
from multiway.formula.model import Model, quoted
from multiway.inference.nesting import nested_df, nested_test
from multiway.inference.sampling import design_effect
from multiway.models.fitting import fit
from multiway.progress import tracked
from multiway.results.fit import Fit
from multiway.results.p_value import chi_squared_tail
from multiway.results.search import Search
from multiway.solvers.loglinear.hypergraph import is_decomposable, terms
from multiway.solvers.loglinear.model_scores import ModelScores
from multiway.tables.table import Table, check_complete

Names = tuple[str, ...]

# Up to this size every move is tried at every step, and the search also starts from the top.
_SMALL_TABLE = 1024
_SMALL_VARIABLES = 6
_CHEAP_PARAMETERS = 128  # a walk down from so few takes a moment, however sparse the table
_GAIN = 1e-7  # a smaller gain in the score is rounding


class Move(NamedTuple):
    """Adding or removing one term."""

    adds: bool
    term: Names

    def applied(self, model: Model) -> Model:
        return model.adding(self.term) if self.adds else model.removing(self.term)

    def __str__(self) -> str:
        return f"{'+' if self.adds else '-'} {':'.join(map(quoted, self.term))}"


@dataclass(frozen=True, eq=False)
class FittedStep:
    """A step of a search, fitted when first asked."""

    change: str
    model: Model
    score: float
    table: Table

    @cached_property
    def _goodness(self) -> tuple[float, int]:
        fitted = fit(self.table, self.model)
        return fitted.g2, fitted.df

    @property
    def g2(self) -> float:
        return self._goodness[0]

    @property
    def df(self) -> int:
        return self._goodness[1]

    def __repr__(self) -> str:
        return f"{self.change}: {self.model}"


@dataclass(frozen=True)
class Space:
    """The models that hold every main effect and every forced term, and no forbidden one."""

    table: Table
    forced: tuple[Names, ...] = ()
    forbidden: tuple[Names, ...] = ()
    max_clique: int | None = None
    decomposable: bool = False

    @cached_property
    def smallest(self) -> Model:
        return self.tidy(Model((*self.forced, *((name,) for name in self.table.variables))))

    @property
    def is_small(self) -> bool:
        return self.table.size <= _SMALL_TABLE and len(self.table.variables) <= _SMALL_VARIABLES

    def uniform(self, order: int) -> Model:
        """The model with every term of this order that is allowed."""
        model = Model(tuple(combinations(self.table.variables, order)))
        for term in self.forbidden:
            model = model.removing(term)
        return self.tidy(Model((*model.generators, *self.smallest.generators)))

    def name_of(self, model: Model) -> str:
        """A short name for a model that a search may start from."""
        order, variables = max(map(len, model.generators)), len(self.table.variables)
        if sum(len(g) == order for g in model.generators) < math.comb(variables, order):
            return str(model)
        return "mutual" if order == 1 else "saturated" if order == variables else f"{order}-way"

    def tidy(self, model: Model) -> Model:
        """The same model, written in the order of the table's variables."""
        names = self.table.variables
        return Model(tuple(tuple(names[a] for a in axes) for axes in sorted(self.axes(model))))

    def axes(self, model: Model) -> list[tuple[int, ...]]:
        return [tuple(sorted(self.table.axes(generator))) for generator in model.generators]

    def moves(self, model: Model, direction: str) -> Iterator[Move]:
        """Each highest term that may go, and each term whose lower terms are all present."""
        if direction != "forward":
            yield from (Move(False, g) for g in model.generators if not self.smallest.has(g))
        if direction != "backward":
            present = set(terms(self.axes(model)))
            variables = self.table.variables
            grown = {(*t, a) for t in present if t for a in range(t[-1] + 1, len(variables))}
            for term in sorted(grown - present):
                if present.issuperset(combinations(term, len(term) - 1)):
                    yield Move(True, tuple(variables[axis] for axis in term))

    def after(self, move: Move, model: Model) -> Model | None:
        """The model after a move, or None if that leaves the space."""
        if move.adds and not self._may_add(move.term):
            return None
        moved = move.applied(model)
        return moved if self.holds(moved) else None

    def holds(self, model: Model) -> bool:
        return not self.decomposable or is_decomposable(self.axes(model))

    def _may_add(self, term: Names) -> bool:
        too_large = self.max_clique is not None and len(term) > self.max_clique
        return not too_large and not any(set(banned) <= set(term) for banned in self.forbidden)


def penalty_of(criterion: str, n: float) -> float:
    """What AIC or BIC charges for a parameter."""
    if n < 1.5:
        raise InputError(
            f"the counts sum to {n:.3g}; a search needs counts of two records or more, "
            "not proportions"
        )
    return 2.0 if criterion == "aic" else math.log(n)


class Scorer:
    """AIC or BIC of the models of one table."""

    def __init__(self, space: Space, criterion: str) -> None:
        table, zeros = space.table, space.table.structural_zeros
        check_complete(table)
        self._space = space
        self._progress = iter(tracked(count(), "Searching, models tried"))
        self._scores = ModelScores(table.sample_counts, None if zeros is None else ~zeros)
        self._penalty = penalty_of(criterion, table.n)
        self._design_effect = design_effect(table)

    def __call__(self, model: Model | None, bound: float = math.inf) -> float:
        """The score; anything from `bound` up if the penalty alone reaches that."""
        if model is None:
            return math.inf
        next(self._progress)
        generators = self._space.axes(model)
        try:
            penalty = self._penalty * self._scores.n_parameters(generators)
            if penalty >= bound:
                return penalty
            return penalty + self._scores.g2(generators) / self._design_effect
        except LimitError:
            return math.inf

    def is_far_above(self, model: Model, score: float) -> bool:
        """Whether the model is slow to fit, and its penalty alone is worse than `score`."""
        try:
            parameters = self._scores.n_parameters(self._space.axes(model))
        except LimitError:
            return True
        return parameters > _CHEAP_PARAMETERS and self._penalty * parameters >= score


def stepwise(
    space: Space, criterion: str, direction: str, start: Model | None, alpha: float
) -> Search:
    """Walk from each start until no move helps, and keep the best walk."""
    if criterion == "test":
        first = start or (_largest(space) if direction == "backward" else space.smallest)
        path = _walk_by_tests(space, first, direction, alpha)
    else:
        scorer = Scorer(space, criterion)
        starts = [start] if start else _starts(space, scorer, direction)
        path = _walk(space, scorer, starts[0], direction)
        for first in starts[1:]:
            if scorer.is_far_above(first, path[-1].score):
                break
            walk = _walk(space, scorer, first, direction)
            path = min(path, walk, key=lambda steps: round(steps[-1].score, 6))
    return Search(fit(space.table, path[-1].model), tuple(path), criterion)


def _largest(space: Space) -> Model:
    variables = len(space.table.variables)
    return space.uniform(min(space.max_clique or variables, variables))


def _starts(space: Space, scorer: Scorer, direction: str) -> list[Model]:
    """From below, a walk misses terms that only help together; from above, it does not."""
    if direction != "both":
        return [space.smallest if direction == "forward" else _largest(space)]
    starts = [space.smallest]
    variables = len(space.table.variables)
    for order in range(2, min(space.max_clique or variables, variables) + 1):
        model = space.uniform(order)
        if not space.is_small:
            last = scorer(starts[-1])
            if space.table.size > _SMALL_TABLE or scorer(model, last) >= last:
                break
        starts.append(model)
    return [model for model in dict.fromkeys(starts) if space.holds(model)] or starts[:1]


def _walk(space: Space, scorer: Scorer, model: Model, direction: str) -> list[FittedStep]:
    """Take the best move while one helps.

    On a large table a move is tried again only when its last gain leads the field; all are tried
    before the walk stops.
    """
    path = [FittedStep(f"start: {space.name_of(model)}", model, scorer(model), space.table)]
    gains: dict[Move, float] = {}
    while True:
        score, best, best_gain = path[-1].score, None, _GAIN
        moves = sorted(space.moves(model, direction), key=lambda m: -gains.get(m, math.inf))
        for move in moves:
            if best and not space.is_small and gains.get(move, math.inf) <= best_gain:
                break
            gains[move] = score - scorer(space.after(move, model), score)
            if gains[move] > best_gain + _GAIN:
                best, best_gain = move, gains[move]
        if best is None and direction != "backward":
            best = _leap(space, scorer, model, score)
        if best is None:
            break
        model = space.tidy(best.applied(model))
        gains[Move(not best.adds, best.term)] = -best_gain
        path.append(FittedStep(str(best), model, scorer(model), space.table))
    return path


def _leap(space: Space, scorer: Scorer, model: Model, score: float) -> Move | None:
    """A term that helps although some of its lower terms alone do not.

    On a large table only three-way terms are tried, and only those that their own margin needs.
    """
    scores, variables = {}, space.table.variables
    for order in range(3, len(variables) + 1) if space.is_small else [3]:
        for term in combinations(variables, order):
            if model.has(term):
                continue
            if space.is_small or scorer(Model((term,))) < scorer(Model((term,)).removing(term)):
                scores[Move(True, term)] = scorer(space.after(Move(True, term), model), score)
    best = min(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] < score - _GAIN else None


def _walk_by_tests(space: Space, model: Model, direction: str, alpha: float) -> list[FittedStep]:
    """Moves are ranked by the textbook p-value, and accepted by the calibrated one."""
    current = fit(space.table, model)
    path = [FittedStep(f"start: {space.name_of(model)}", model, math.nan, space.table)]
    for _ in tracked(count(), "Searching"):
        visited = {step.model for step in path}
        ways = ("backward", "forward") if direction == "both" else (direction,)
        tried = (_tested_move(space, current, way, visited, alpha) for way in ways)
        taken = next(filter(None, tried), None)
        if taken is None:
            break
        move, current, p_value = taken
        path.append(FittedStep(str(move), current.model, p_value, space.table))
    return path


def _tested_move(
    space: Space, current: Fit, way: str, visited: set[Model], alpha: float
) -> tuple[Move, Fit, float] | None:
    def nested(move: Move, other: Fit) -> tuple[Fit, Fit]:
        return (current, other) if move.adds else (other, current)

    def evidence(candidate: tuple[Move, Fit]) -> tuple[float, float]:
        smaller, larger = nested(*candidate)
        fall = smaller.g2 - larger.g2
        tail = chi_squared_tail(fall, nested_df(smaller.family, larger.family))
        return -1 if tail is None else -tail, fall

    models = ((move, space.after(move, current.model)) for move in space.moves(current.model, way))
    candidates = ((m, fit(space.table, space.tidy(x))) for m, x in models if x and x not in visited)
    chosen = (max if way == "forward" else min)(candidates, key=evidence, default=None)
    if chosen is None:
        return None
    test = nested_test(*nested(*chosen))
    p_value = 1.0 if test.df == 0 else test.p_value
    if p_value is None or (p_value <= alpha) != (way == "forward"):
        return None
    return *chosen, p_value
