"""Minimise a quadratic model of the loss, plus squares, and either kinks or linear constraints.

Kinks and constraints are *limits*: rows v = Mz + offset, each with a multiplier u between `lower` and `upper`. At the
optimum, u is at its upper end where v > 0 and at its lower end where v < 0. The other rows are active. DAQP finds them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import daqp
import numpy as np
from scipy.linalg import lapack

from ...certify.certificate import Dual
from ...convex.conjugates import Box
from ...linalg.matrices import Array, norm, or_one, peak
from ...linalg.precise import Pair
from ...problem import Penalty
from ...regression import Regression, is_parabola
from ..base import Failure
from ..polyhedral import DenseRows, indicator
from .rows import DEGENERATE, LU

MOST_LIMITS = 500  # rows in one term or constraint, which are made dense
# A Cholesky pivot under this share of its diagonal entry makes the Hessian singular for one step of refinement.
LEAST_PIVOT = 1e-8
EQUALITY = 5  # DAQP's code
NONE = np.zeros(0)


class Face(NamedTuple):
    """A model's minimum, with the limits' multipliers, the active ones, and the factors of the system that they set."""

    z: Array
    multipliers: Array
    active: Array
    system: LU


class Terms:
    """A problem's penalties, with λ, and its constraints. Raises Failure if they have another form."""

    def __init__(self, problem: Regression) -> None:
        self.problem, self.lam, self.p = problem, problem.spec.lam, problem.p
        self.squares: list[tuple[Array, Array]] = []  # a matrix, and the curvature of each of its rows
        self.runs: list[slice] = []  # the rows of M that each limit has
        self.limits: list[Any] = [indicator(each) for each in problem.constraints]
        if None in self.limits:
            raise Failure("a constraint is not linear")
        if any(each.operator.linear.shape[0] > MOST_LIMITS for each in (*problem.counted_penalties, *self.limits)):
            raise Failure("an operator has too many rows")
        for penalty in problem.counted_penalties:
            box, operator = penalty.function, penalty.operator
            if operator.has_offset:
                raise Failure("a penalty has a centre of its own")
            if not isinstance(box, Box) or not (box.is_parabola or (box.is_linear and not problem.constraints)):
                raise Failure("a penalty has another form")
            if box.is_parabola:
                self.squares.append((operator.written_out(self.p), self.lam / np.asarray(box.curvature)))
            else:
                self.limits.append(Penalty(box.times(self.lam), operator))
        self.curvature = sum((L.T * curvatures) @ L for L, curvatures in self.squares)
        if self.limits:
            self.M, self.offset, self.lower, self.upper, self.runs = DenseRows.of(self.limits, self.p)

    def penalty(self, z: Array) -> float:
        return self.lam * self.problem.penalty(z) if self.problem.penalties else 0.0

    def minimise(self, hessian: Array, pull: Array) -> Face:
        """The loss's model is ½ zᵀ hessian z − pullᵀz."""
        p, hessian = self.p, hessian + self.curvature
        root, failed = lapack.dpotrf(hessian)
        if failed or not (root.diagonal() ** 2 / hessian.diagonal()).min() > LEAST_PIVOT:
            raise Failure("the Hessian is ill-conditioned")
        if not self.limits:
            system = LU(hessian)
            return Face(system.solve(pull), NONE, NONE, system)
        active, multipliers = self._active_set(lapack.dtrtri(root)[0], pull)
        matrix = np.zeros((p + len(active),) * 2)
        matrix[:p, :p], matrix[p:, :p] = hessian, self.M[active]
        matrix[:p, p:] = matrix[p:, :p].T
        system = LU(matrix)
        found = system.solve(np.concatenate([pull - multipliers @ self.M, -self.offset[active]]))
        multipliers[active] = found[p:]
        return Face(found[:p], multipliers, active, system)

    def _active_set(self, inverse_root: Array, pull: Array) -> tuple[Array, Array]:
        """The active limits, and the multipliers of the others.

        DAQP's tolerances are absolute. So it gets variables with the Hessian I, and rows and a pull of unit length.
        """
        rows, target = self.M @ inverse_root, pull @ inverse_root
        lengths, size = or_one(np.sqrt((rows * rows).sum(axis=1))), norm(target) or 1.0
        rows, target = rows / lengths[:, None], target / size
        if self.problem.constraints:
            least, is_equality = -self.offset / (lengths * size), self.upper > 0
            limits = np.where(is_equality, least, np.inf), least, is_equality * np.intc(EQUALITY)
            prices = _multipliers(np.eye(self.p), -target, rows, *limits)
            return (is_equality | (prices != 0)).nonzero()[0], np.zeros(len(rows))
        if len(rows) > self.p:
            raise Failure("the kinks depend on each other")
        # Kinks make a dual with nothing but bounds. A multiplier that none of them holds marks an active row.
        limits = self.upper * lengths / size, self.lower * lengths / size, np.zeros(len(rows), np.intc)
        held = _multipliers(rows @ rows.T, -(rows @ target), np.zeros((0, len(rows))), *limits)
        return (held == 0).nonzero()[0], np.where(held > 0, self.upper, self.lower) * (held != 0)

    def refined(self, face: Face, pull: Pair) -> tuple[Array, Array, Array]:
        """The point after a step of refinement, that step, and the multipliers. `pull` is minus the loss's gradient."""
        z, multipliers, active, system = face
        others = sum((curvatures * (L @ z)) @ L for L, curvatures in self.squares)
        if not self.limits:
            step = system.solve((pull[0] - others) + pull[1])
            return z + step, step, multipliers
        left = (pull[0] - (others + multipliers @ self.M)) + pull[1]
        found = system.solve(np.concatenate([left, -(self.M @ z + self.offset)[active]]))
        step, multipliers = found[: self.p], multipliers.copy()
        multipliers[active] += found[self.p :]
        return self._on_limits(z + step, face), step, multipliers

    def _on_limits(self, z: Array, face: Face) -> Array:
        """z with exact zeros and bounds. Every limit that is not active must clearly lie on its multiplier's side."""
        is_active = np.zeros(len(self.M), bool)
        is_active[face.active] = True
        for limit, run in zip(self.limits, self.runs, strict=True):
            if (operator := limit.operator).is_diagonal:
                own = is_active[run]
                z[operator.columns[own]] = operator.zeros[own]
        lengths = self.problem.factor.lengths
        v, sizes = self.M @ z + self.offset, abs(self.M) @ (peak(z * lengths) / lengths)
        is_clear = np.where(face.multipliers == self.upper, v, -v) > DEGENERATE * sizes
        if not (is_active | is_clear).all():
            raise Failure("a limit is nearly active")
        return z

    def dual(self, z: Array, step: Array, multipliers: Array, loss: Any) -> Dual:
        """At z + step, a sum that is not rounded."""
        limits = (multipliers[run] for run in self.runs)
        squares = (curvatures * (L @ z + L @ step) for L, curvatures in self.squares)
        penalties = [
            next(squares if is_parabola(each.function) else limits) if len(each.entries) and self.lam else NONE
            for each in self.problem.penalties
        ]
        return Dual(loss, penalties, list(limits))


def _multipliers(hessian: Array, cost: Array, rows: Array, *limits: Array) -> Array:
    """Of a quadratic program: above 0 at an upper limit, and below 0 at a lower one."""
    *_, status, info = daqp.solve(hessian, cost, rows, *limits, primal_tol=DEGENERATE / 1000)
    if status != 1:
        raise Failure(f"DAQP ended with the status {status}")
    return info["lam"]
