"""Ways to tell whether a point is a problem's optimum that are far cheaper than solving the problem."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..data.block import Block
from ..fit import Fit
from ..linalg.matrices import Array, norm
from ..regression import Regression
from ..spec.term import Term
from ..spec.terms import Norm2
from .boxes import BLUR, least_loss, least_penalty
from .readings import MANY_COLUMNS, other_power

# The shares by which a point is shrunk and stretched, first those that most often beat it.
STRETCHES = np.outer([0.03, 0.1, 0.01, 0.3, 0.003, 1, 0.001], [-1, 1]).ravel()


class Screen:
    """Rejects a point when another does better by more than the relative `accuracy`, even allowing for ±half."""

    def __init__(self, rival: Fit | None) -> None:
        """`rival` meets the constraints of every problem that will be screened."""
        self._rival = rival
        self._sums: dict[bytes, tuple[float, float, float]] = {}
        self._losses: dict[tuple[object, ...], float] = {}
        self._stretched: dict[tuple[object, ...], dict[float, float]] = {}  # penalties, which many rivals share

    def loses_to_rival(self, problem: Regression, z: Array, half: Array, accuracy: float) -> bool:
        if self._rival is None or problem.loss_shape is None:
            return False
        rival = np.append(self._rival.coef, self._rival.intercept)[: len(z)]
        reached = problem.objective(rival)
        half = half + BLUR * abs(z)
        return reached < (self._loss(problem, z, half) + least_penalty(problem, z, half)) * (1 - accuracy - 1e-9)

    def _loss(self, problem: Regression, z: Array, half: Array) -> float:
        if (key := (problem.spec.loss, z.tobytes(), half.tobytes())) not in self._losses:
            self._losses[key] = least_loss(problem, z, half)
        return self._losses[key]

    def loses_on_its_ray(self, problem: Regression, z: Array, half: Array, accuracy: float) -> bool:
        """For a loss that depends only on ‖r‖, three sums over the rows give it at every multiple of z."""
        if not problem.is_squared or problem.limits:
            return False
        if (key := z.tobytes()) not in self._sums:
            self._sums[key] = problem.data.fold(partial(_products, z))
        rr, rp, pp = self._sums[key]
        lam, blur = problem.spec.lam, BLUR * problem.size(z)

        def loss(length: float) -> float:
            return problem.spec.loss.scale * problem.spec.loss.value(np.array([length]), np.ones(1))

        least = loss(max(np.sqrt(rr) - half @ problem.survey.lengths - blur, 0))
        least += least_penalty(problem, z, half)
        # The residual at (1 + s) z is r − s p, where p holds the predictions at z.
        squares = rr - 2 * STRETCHES * rp + STRETCHES**2 * pp + BLUR * (rr + STRETCHES**2 * pp)
        spec = problem.spec
        penalties = self._stretched.setdefault((key, spec.penalty, spec.intercept, spec.standardize), {})
        for s, square in zip(STRETCHES, squares, strict=True):
            if s not in penalties:
                penalties[s] = problem.penalty((1 + s) * z)
            if loss(np.sqrt(square) + blur) + lam * penalties[s] < least * (1 - accuracy - 1e-9):
                return True
        return False


def _products(z: Array, block: Block) -> tuple[float, float, float]:
    r = block.residual(z)
    p, w = block.b - r, block.weights
    return float((w * r) @ r), float((w * r) @ p), float((w * p) @ p)


def needs_stand_in(problem: Regression) -> bool:
    terms = problem.spec.loss, *(problem.spec.penalty or ())
    return problem.n > MANY_COLUMNS and any(type(term) is Norm2 for term in terms)


def stand_in(problem: Regression, z: Array, half: Array) -> Regression | None:
    """A problem that has z as an optimum exactly if this one does. None if a norm's kink at 0 leaves that open.

    A large problem has each ‖v‖ replaced by ‖v‖² / (2‖v at z‖), which has the same gradient at z.
    """
    spec, x = problem.spec, z[: problem.n]
    if not needs_stand_in(problem):
        return problem

    def squared(term: Term, value: float) -> Term:
        return other_power(term) * (term.scale / (2 * value)) if type(term) is Norm2 else term

    loss = problem.with_lam(0.0).objective(z)
    blur = spec.loss.scale * (norm(half * problem.survey.lengths) + 1e-9 * problem.size(z))
    values = [(each.term, each.value(x)) for each in problem.penalties if each.term.scale]
    if (type(spec.loss) is Norm2 and not loss > blur) or not all(0 < value < np.inf for _, value in values):
        return None
    penalty = sum(squared(*pair) for pair in values) or None
    return Regression(replace(spec, loss=squared(spec.loss, loss), penalty=penalty), problem.data)
