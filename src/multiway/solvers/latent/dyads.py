"""Maximum likelihood for independent dyads: sending, receiving, reciprocity and block effects.

Values on dyads are held as three square arrays: for no tie, for a tie from row to column alone,
and for ties both ways. The first and last are symmetric. The parameters are the sending effects,
the receiving effects, reciprocity, and then the block effects.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.newton import maximise

NONE, ONE, BOTH = range(3)

_VANISHING = 1e-6
_MOST_FACTORED = 500


@dataclass(frozen=True, eq=False)
class DyadModel:
    """`effects` numbers the block effect of each tie from 1, with 0 for none."""

    effects: Integers
    reciprocity: bool

    @cached_property
    def effect_count(self) -> int:
        """The number of block effects."""
        return int(self.effects.max())

    def collect(self, ties: Floats | Mask, mutual: Floats | Mask) -> Floats:
        """The sufficient statistics, from values for each tie and for each mutual dyad."""
        return np.concatenate(
            [
                ties.sum(axis=1),
                ties.sum(axis=0),
                [mutual.sum() / 2 * self.reciprocity],
                self.by_effect(ties),
            ]
        )

    def by_effect(self, ties: Floats | Mask) -> Floats:
        """The total of each block effect's ties."""
        if not self.effect_count:
            return np.zeros(0)
        return np.bincount(self.effects.reshape(-1), ties.reshape(-1))[1:].astype(float)

    def chances(self, parameters: Floats, face: Mask) -> tuple[Floats, float]:
        """The chances of the states in `face`, and the sum of the dyads' log normalisers."""
        nodes = len(self.effects)
        sending, receiving, rest = np.split(np.exp(parameters), [nodes, 2 * nodes])
        odds = np.outer(sending, receiving)
        if self.effect_count:
            odds *= np.append(1, rest[1:])[self.effects]
        states = face.astype(float)
        states[ONE] *= odds
        states[BOTH] *= odds * odds.T * rest[0]
        totals = states[NONE] + states[ONE] + states[ONE].T + states[BOTH]
        np.fill_diagonal(totals, 1)
        states /= totals
        return states, float(np.log(totals).sum() / 2)

    def information(self, chances: Floats) -> Floats:
        """The covariance of the sufficient statistics."""
        nodes, mutual = len(self.effects), chances[BOTH]
        ties, misses = chances[ONE] + mutual, chances[NONE] + chances[ONE].T
        own = ties * misses
        returned = mutual * chances[NONE] - chances[ONE] * chances[ONE].T
        with_mutual = mutual * misses
        matrix = np.zeros(2 * [2 * nodes + 1 + self.effect_count])
        out, into = slice(nodes), slice(nodes, 2 * nodes)
        matrix[out, out] = returned + np.diag(own.sum(axis=1))
        matrix[into, into] = returned + np.diag(own.sum(axis=0))
        matrix[out, into] = own + np.diag(returned.sum(axis=1))
        matrix[into, out] = matrix[out, into].T
        rows = [self.collect(with_mutual, mutual * (misses + chances[ONE])) * self.reciprocity]
        for effect in range(1, self.effect_count + 1):
            cells = self.effects == effect
            rows.append(self.collect(own * cells + returned * cells.T, 2 * with_mutual * cells))
        matrix[2 * nodes :] = rows
        matrix[:, 2 * nodes :] = np.transpose(rows)
        return matrix

    def span(self, face: Mask) -> Cholesky:
        """The factored information with equal chances on `face`, which shows what it determines."""
        return Cholesky(self.information(self.chances(np.zeros(self.size), face)[0]))

    @property
    def size(self) -> int:
        """The number of parameters."""
        return 2 * len(self.effects) + 1 + self.effect_count


class DyadFit:
    """The extended estimate.

    Attributes:
        face: the states with a positive chance.
        signs: for each parameter, −1 or 1 where a degree or total sends it to that infinity.
        parameters: only their estimable functions have a meaning.
    """

    def __init__(self, model: DyadModel, observed: Floats) -> None:
        self.model, self._observed = model, observed
        self._totals = model.collect(observed[ONE] + observed[BOTH], observed[BOTH])
        self.face: Mask = np.repeat(~np.eye(len(model.effects), dtype=bool)[None], 3, axis=0)
        self.signs = np.zeros(model.size)
        while self._drop_forced_states():
            pass
        self.parameters = self._first_guess()
        # States that some subtler direction sends to zero keep falling after the rest has settled.
        while True:
            span = model.span(self.face)
            self.free, self.null_space = np.sort(span.independent), span.null_space()
            del span
            self.parameters, self.chances = maximise(
                self._evaluate, self._direction, self.parameters, tolerance=_VANISHING / 100
            )
            suspects = self.face & (observed == 0) & (self.chances < _VANISHING)
            if not suspects.any():
                break
            step = self._direction(self.parameters, self.chances)[0]
            falling = suspects & (self._evaluate(self.parameters + step)[1] < 0.9 * self.chances)
            if not falling.any():
                break
            self.face &= ~falling
            self.parameters = self._first_guess()

    def covariance(self) -> Floats:
        """A generalised inverse of the information."""
        inverse, free = np.zeros(2 * [self.model.size]), np.ix_(self.free, self.free)
        if len(self.free):
            inverse[free] = Cholesky(self.model.information(self.chances)[free], 1e-15).inverse()
        return inverse

    def _evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        chances, normaliser = self.model.chances(parameters, self.face)
        return float(self._totals @ parameters - normaliser), chances

    def _direction(self, parameters: Floats, chances: Floats) -> tuple[Floats, float]:
        model, free = self.model, self.free
        score = self._totals - model.collect(chances[ONE] + chances[BOTH], chances[BOTH])
        step = np.zeros(len(score))
        if len(free):
            step[free] = _solve(model.information(chances)[np.ix_(free, free)], score[free])
        return step, float(score @ step)

    def _first_guess(self) -> Floats:
        nodes = len(self.model.effects)
        degrees = self._totals[: 2 * nodes] + 0.5
        logits = np.log(degrees / (nodes - degrees))
        guess = np.zeros(self.model.size)
        guess[: 2 * nodes] = logits - np.log(degrees.mean() / (nodes - degrees.mean())) / 2
        return guess

    def _drop_forced_states(self) -> bool:
        """Where a total is as low or as high as it can be, only the states that give it remain."""
        model, face, seen = self.model, self.face, self._observed > 0
        undecided = (face[ONE] | face[BOTH]) & (face[NONE] | face[ONE].T)
        may_return = face[BOTH] & (face[NONE] | face[ONE] | face[ONE].T)
        ties = model.collect(undecided & (seen[ONE] | seen[BOTH]), may_return & seen[BOTH])
        others = seen[NONE] | seen[ONE].T
        misses = model.collect(undecided & others, may_return & (others | seen[ONE]))
        signs = np.sign(ties) - np.sign(misses)
        self.signs = np.where(self.signs == 0, signs, self.signs)
        sending, receiving, rest = np.split(signs, [len(others), 2 * len(others)])
        for sign in (-1, 1):
            forced = (sending == sign)[:, None] | (receiving == sign)
            forced = undecided & (forced | np.append(False, rest[1:] == sign)[model.effects])
            returns = may_return & (rest[0] == sign)
            face[BOTH if sign < 0 else NONE] &= ~(forced | forced.T | returns)
            face[ONE] &= ~(forced if sign < 0 else forced.T | returns)
        return bool(signs.any())


def _solve(information: Floats, score: Floats) -> Floats:
    """In a large network the diagonal dominates, and a few conjugate gradients beat a factor."""
    if len(score) > _MOST_FACTORED and information.diagonal().min() > 0:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import cg

        scaling = diags_array(1 / information.diagonal())
        step, unfinished = cg(information, score, rtol=1e-9, maxiter=60, M=scaling)
        if not unfinished:
            return np.asarray(step)
    return Cholesky(information, 1e-15).solve(score)
