"""A primal-dual interior-point method for every built-in term and constraint.

With slacks s = (y − lower, upper − y) and their multipliers w, the optimum satisfies

    cost + Mᵀy = 0,      d + Mz − curvature·y = w₁ − w₀,      s·w = 0.

Mehrotra's predictor and corrector follow s·w = μ towards 0. Eliminating s and w leaves a weighted least-squares step
with 1/D = curvature + Σ w/s. On the pinball loss this is the Frisch-Newton method.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from ..conic.conditioning import ScaledProgram, ScaledRows
from ..conic.program import Point
from ..convex.cones import Exponential, Semidefinite
from ..linalg.matrices import Array, peak
from ..linalg.sparse import Solve
from ..regression import Regression
from .base import Clock, Failure
from .nesterov_todd import ConePath

SIGNS = np.array([[1.0], [-1.0]])  # how each slack moves with y


class InteriorPoint:
    name = "interior point"
    is_direct = False

    def supports(self, problem: Regression) -> bool:
        return not any(isinstance(cone, Exponential | Semidefinite) for cone in problem.cones)

    def solve(self, conditioned: ScaledProgram, clock: Clock) -> Point:
        at, form = conditioned.for_cold_start()
        path, goal = _Path(conditioned, form), 1e-2 if conditioned.rough else 1e-9
        for steps in range(1, 101):
            clock.check()
            if path.is_within(goal) or not path.advance():
                break
            if steps % 10 == 0 and not max(path.mu, peak(path.y), peak(path.z)) < 1e14:
                raise Failure("its iterates diverged")
        return conditioned.point(at, form, path.z, path.y)


class _Direction(NamedTuple):
    dz: Array
    dy: Array
    ds: Array
    dw: Array
    cone_dw: Array
    primal: float  # the step lengths
    dual: float


class _Path:
    """The iterate. A side with an infinite end has s = 1 and w = 0 throughout."""

    def __init__(self, conditioned: ScaledProgram, form: ScaledRows) -> None:
        self.newton, self.M, self.cost = conditioned.newton, conditioned.scaling.M, form.cost
        self.curvature, ends = np.asarray(form.box.curvature), np.array([form.box.lower, form.box.upper])
        finite = np.isfinite(ends)
        self.finite, self.absent, self.signs = finite * 1.0, ~finite * 1.0, SIGNS * finite
        self.equalities = np.flatnonzero(
            ~finite.any(axis=0) & (self.curvature < 1e-8) & ~conditioned.program.is_in_cone
        )
        self.cones = ConePath(conditioned.program.cones, form.d) if conditioned.program.cones else None
        self.is_linear = self.cones is None and not self.curvature.any()
        self.sides = max(finite.sum() + (self.cones.count if self.cones else 0), 1)
        self.z, self.d, self.v, self.unmet = np.zeros(self.M.shape[1]), form.d, form.d.copy(), 1.0
        # Start on the central path, far enough out: multipliers shrink in a few steps but grow only in many.
        program = conditioned.program
        boost = 300.0 if program.is_constraint[: len(program.origin)].any() else 1.0
        boost = max(peak(self.cost), boost) if program.cost[len(program.lengths) :].any() else boost
        boxed, half = finite.all(axis=0), (ends[1] - ends[0]) / 2
        tilt = np.where(boxed, form.d * half, 0)
        loss = abs(tilt[conditioned.program.loss])
        mu = boost * (0.3 * float(loss.mean()) if loss.any() and not self.curvature[-1] else 1.0)
        tilt /= mu + np.where(boxed, self.curvature * half**2 / 2, 0)
        far = 1 + np.hypot(1, tilt)
        shares = np.where(SIGNS * tilt < 0, (1 + 1 / (far - 1 + abs(tilt))) / far, 1 + abs(tilt) / far)
        open_ended = mu / (np.maximum(-SIGNS * form.d, 0) + 0.5)
        self.s = np.where(boxed, half * shares, np.where(finite, open_ended, 1))
        self.w = mu / self.s * finite
        self.y = np.where(finite[0], ends[0] + self.s[0], np.where(finite[1], ends[1] - self.s[1], 0))
        if self.cones:
            self.cones.s *= boost
            self.y[self.cones.rows] = -self.cones.s
        self.mu = self._gap(None)

    def _gap(self, move: _Direction | None) -> float:
        """The mean of s·w, after the move if there is one."""
        cones = self.cones
        if move is None:
            return float(np.vdot(self.s, self.w) + (cones.s @ cones.w if cones else 0)) / self.sides
        total = np.vdot(self.s + move.dual * move.ds, self.w + move.primal * move.dw)
        if cones:
            total += (cones.s - move.dual * move.dy[cones.rows]) @ (cones.w + move.primal * move.cone_dw)
        return float(total) / self.sides

    def is_within(self, goal: float) -> bool:
        """Whether the gap is this small, both for a typical row and beside the objective, which may be far smaller."""
        if self.mu > goal or self.unmet > goal:
            return False
        objective = abs(self.y) @ abs(self.v) + abs(self.y @ self.d) - 2 * self.mu * self.sides
        return self.mu < 1e-5 * goal or self.mu * self.sides < 10 * goal * objective

    def advance(self) -> bool:
        """One step; False if none can be made."""
        cones, ratio = self.cones, self.w / self.s
        resistance = ratio[0] + ratio[1] + (self.curvature + (1e-28 if self.newton.is_pivoted else 1e-14))
        resistance[self.equalities] += 1e-10
        D, coupling = 1 / resistance, None
        if cones:
            D[cones.rows], coupling = cones.weights()
        try:
            solve = self.newton.factor(D, 1e-14, 1e-11, coupling)
        except LinAlgError:
            return False
        g, e = self.cost + self.M.rmatvec(self.y), self.v if self.is_linear else self.v - self.curvature * self.y
        # The predictor aims at μ = 0. The corrector aims at a μ that reflects how far that got, and undoes its error.
        move = self._direction(solve, g, e, ratio, 0.0, 0.0, 1.0)
        mu = self.mu * (self._gap(move) / self.mu) ** 3 if self.mu else 0.0
        aim = (mu * self.finite - move.ds * move.dw) / self.s
        e, cone_aim = e + (aim[0] - aim[1]), cones.aim(mu, -move.dy[cones.rows], move.cone_dw) if cones else 0.0
        if cones:
            e[cones.rows] -= cone_aim
        move = self._direction(solve, g, e, ratio, aim, cone_aim, 0.99 if cones else 0.9995)
        if self.M.sparse is not None and not cones:  # then solves cost far less than the factorisation
            move = self._recentred(move, partial(self._direction, solve, g), e, ratio, aim, mu)
        if not (np.isfinite(move.dz).all() and move.primal + move.dual > 1e-8):
            return False
        self.z += move.primal * move.dz
        self.v += move.primal * self.M.matvec(move.dz)
        self.w += move.primal * move.dw
        self.y += move.dual * move.dy
        self.s += move.dual * move.ds
        if cones:
            cones.w += move.primal * move.cone_dw
            cones.s = -self.y[cones.rows]
        self.unmet *= 1 - min(move.primal, move.dual)
        self.mu = self._gap(None)
        return True

    def _recentred(
        self, move: _Direction, direction: Callable[..., _Direction], e: Array, ratio: Array, aim: Array, mu: float
    ) -> _Direction:
        """Lengthen a short step by pushing the products s·w that block it back towards μ (Gondzio)."""
        for _ in range(3):
            if min(move.primal, move.dual) > 0.5:
                break
            primal, dual = (min(2 * each + 0.1, 1) for each in (move.primal, move.dual))
            products = (self.s + dual * move.ds) * (self.w + primal * move.dw)
            push = np.maximum(np.clip(products, mu / 10, 10 * mu) - products, -10 * mu) * self.finite / self.s
            e, aim = e + (push[0] - push[1]), aim + push
            longer = direction(e, ratio, aim, 0.0, 0.9995)
            if longer.primal + longer.dual < 1.02 * (move.primal + move.dual):
                break
            move = longer
        return move

    def _direction(
        self, solve: Solve, g: Array, e: Array, ratio: Array, aim: Array | float, cone_aim: Array | float, share: float
    ) -> _Direction:
        """The Newton direction, with steps that go this `share` of the way to the boundary."""
        cones, (dz, dy) = self.cones, solve(g, e)
        ds, cone_dw = self.signs * dy, dy
        dw = aim - self.w - ratio * ds
        primal, dual = (-np.minimum.reduce(each, None) for each in (dw / (self.w + self.absent), ds / self.s))
        if cones:
            cone_dw = cones.change(cone_aim, -dy[cones.rows])
            primal = np.max([primal, cones.shrinkage(cones.w, cone_dw), cones.shrinkage(cones.s, -dy[cones.rows])])
        if not self.is_linear:
            primal = dual = np.max([primal, dual])
        return _Direction(dz, dy, ds, dw, cone_dw, share / max(primal, share), share / max(dual, share))
