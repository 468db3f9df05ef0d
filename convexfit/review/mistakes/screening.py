"""Ways to tell whether a point is a problem's optimum that are far cheaper than solving the problem."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ...data.block import Block
from ...linalg.matrices import Array, norm
from ...regression import Regression
from ...spec.term import Term
from ...spec.terms import Norm2
from ..specs.boxes import RESIDUAL_ERROR, SAFE_MARGIN, least_objective, least_penalty
from .objectives import MANY_COLUMNS, other_power

# The shares by which a point is shrunk and stretched, first those that most often beat it.
STRETCHES = np.outer([0.03, 0.1, 0.01, 0.3, 0.003, 1, 0.001], [-1, 1]).ravel()


class RayScreen:
    """Tries multiples of a point. It keeps the sums and the penalties, which many of the problems share."""

    def __init__(self) -> None:
        self._sums: dict[bytes, tuple[float, float, float]] = {}
        self._penalties: dict[tuple[object, ...], dict[float, float]] = {}

    def rejects(self, problem: Regression, z: Array, half: Array, accuracy: float) -> bool:
        """Whether a multiple of z beats every point within ±half of z, by more than the relative `accuracy`.

        For a loss that depends only on ‖r‖, three sums over the rows give it at every multiple.
        """
        if not problem.is_squared or problem.limits:
            return False
        if (key := z.tobytes()) not in self._sums:
            self._sums[key] = problem.data.fold(partial(_products, z))
        rr, rp, pp = self._sums[key]
        spec, error = problem.spec, RESIDUAL_ERROR * problem.size(z)

        def loss(length: float) -> float:
            return spec.loss.scale * spec.loss.value(np.array([length]), np.ones(1))

        shortest = max(np.sqrt(rr) - half @ problem.survey.lengths - error, 0)
        to_beat = (loss(shortest) + least_penalty(problem, z, half)) * (1 - accuracy - SAFE_MARGIN)
        # The residual at (1 + s) z is r − s p, where p holds the predictions at z.
        squares = rr - 2 * STRETCHES * rp + STRETCHES**2 * pp + RESIDUAL_ERROR * (rr + STRETCHES**2 * pp)
        penalties = self._penalties.setdefault((key, spec.penalty, spec.intercept, spec.standardize), {})
        for s, square in zip(STRETCHES, squares, strict=True):
            if s not in penalties:
                penalties[s] = problem.penalty((1 + s) * z)
            if loss(np.sqrt(square) + error) + spec.lam * penalties[s] < to_beat:
                return True
        return False


def _products(z: Array, block: Block) -> tuple[float, float, float]:
    r = block.residual(z)
    p, w = block.b - r, block.weights
    return float((w * r) @ r), float((w * r) @ p), float((w * p) @ p)


def is_beaten_by(other: Array, problem: Regression, z: Array, half: Array, accuracy: float = 0.0) -> bool:
    """Whether a feasible point beats every point within ±half of z, by more than the relative `accuracy`."""
    least = least_objective(problem, z, half)
    return least > 0 and problem.objective(other[: problem.p]) < least * (1 - accuracy - SAFE_MARGIN)


def has_costly_norm(problem: Regression) -> bool:
    terms = problem.spec.loss, *(problem.spec.penalty or ())
    return problem.n > MANY_COLUMNS and any(type(term) is Norm2 for term in terms)


def with_norms_squared(problem: Regression, z: Array, half: Array) -> Regression | None:
    """A problem that has z as an optimum exactly if this one does. None if a norm's kink at 0 leaves that open.

    Each ‖v‖ is replaced by ‖v‖² / (2‖v at z‖), which has the same gradient at z.
    """
    spec = problem.spec

    def squared(term: Term, value: float) -> Term:
        return other_power(term) * (term.scale / (2 * value)) if type(term) is Norm2 else term

    loss = problem.with_lam(0.0).objective(z)
    error = spec.loss.scale * (norm(half * problem.survey.lengths) + SAFE_MARGIN * problem.size(z))
    values = [(each.term, each.value(z[: problem.n])) for each in problem.penalties if each.term.scale]
    if (type(spec.loss) is Norm2 and not loss > error) or not all(0 < value < np.inf for _, value in values):
        return None
    penalty = sum(squared(*pair) for pair in values) or None
    return Regression(replace(spec, loss=squared(spec.loss, loss), penalty=penalty), problem.data)
