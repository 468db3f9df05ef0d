"""A primal-dual interior-point method for programs without cones: L1, quantile, Huber, L∞ and linear constraints.

With slacks s = (y − lower, upper − y) and their multipliers w, the optimum satisfies

    cost + Mᵀy = 0,      d + Mz − curvature·y = w₁ − w₀,      s·w = 0.

Mehrotra's predictor and corrector follow s·w = μ towards 0. Eliminating s and w leaves a weighted least-squares step
with 1/D = curvature + Σ w/s. On the pinball loss this is the Frisch-Newton method.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import LinAlgError

from ..linalg.matrices import Array, peak
from ..linalg.newton import Newton
from .conditioning import Frame, Standard
from .engine import Clock, Failure, Point, Unsuited

SIGNS = np.array([[1.0], [-1.0]])  # how each slack moves with y


class InteriorPoint:
    name = "interior point"

    def solve(self, frame: Frame, clock: Clock) -> Point:
        if frame.program.cones:
            raise Unsuited("it takes no cones")
        at, form = frame.for_engine()
        return frame.point(at, form, *_follow(frame.newton, form, 1e-3 if frame.rough else 1e-7, clock))


def _start(form: Standard, ends: Array, finite: Array) -> tuple[Array, Array, Array]:
    """A dual inside its box, with slacks and multipliers whose products are about equal."""
    w = np.maximum(-SIGNS * form.d, 0) + 0.5
    margin = np.where(finite.all(axis=0), np.minimum((ends[1] - ends[0]) / 2, 1), 1 / (w * finite).max(axis=0))
    margin[~finite.any(axis=0)] = 0
    y = np.clip(0, ends[0] + margin, ends[1] - margin)
    s = np.where(finite, SIGNS * (y - ends), 1)
    return y, s, np.where(s > 2, 2 / s, w / np.clip(4 * s, 1e-8, 1) ** finite.all(axis=0)) * finite


def _follow(newton: Newton, form: Standard, goal: float, clock: Clock) -> tuple[Array, Array]:
    M, curvature = newton.M, np.asarray(form.box.curvature)
    ends = np.array([form.box.lower, form.box.upper])
    finite = np.isfinite(ends)
    sides, signs, is_linear = max(finite.sum(), 1), SIGNS * finite, not curvature.any()
    equality = ~finite.any(axis=0) & (curvature < 1e-8)
    y, s, w = _start(form, ends, finite)
    z, v, unmet = np.zeros(M.shape[1]), form.d.copy(), 1.0
    for _ in range(100):
        clock.check()
        mu = float(np.vdot(s, w)) / sides
        if mu < goal and unmet < goal:
            break
        if not (mu < 1e12 and peak(y) < 1e12 and peak(z) < 1e14):
            raise Failure("its iterates diverged")
        ratio = w / s
        resistance = ratio[0] + ratio[1] + (curvature + 1e-14)
        resistance[equality] += max(1e-3 * min(mu, 1), 1e-10)
        try:
            solve = newton.factor(1 / resistance, 1e-14, 1e-11)
        except LinAlgError:
            break
        g, e = form.cost + M.back(y), v if is_linear else v - curvature * y
        # The predictor aims at μ = 0.
        ds = signs * solve(g, e)[1]
        growth = ds / s
        primal, dual = _longest(-1 - growth, finite), _longest(growth)
        dw = -w - ratio * ds
        if not is_linear:
            primal = dual = min(primal, dual)
        reached = float(np.vdot(s + dual * ds, w + primal * dw)) / sides
        # The corrector aims at a μ that reflects how far the predictor got, and undoes its second-order error.
        aim = (mu * (reached / mu) ** 3 * finite - ds * dw) / s if mu else 0 * s
        dz, dy = solve(g, e + (aim[0] - aim[1]))
        ds = signs * dy
        dw = aim - w - ratio * ds
        primal, dual = (
            min(0.9995 * each, 1) for each in (_longest(dw / (w + ~finite), None, 2), _longest(ds / s, None, 2))
        )
        if not is_linear:
            primal = dual = min(primal, dual)
        if not np.isfinite(dz).all() or max(primal, dual) < 1e-8:
            break
        z += primal * dz
        v += primal * M.times(dz)
        w += primal * dw
        y += dual * dy
        s += dual * ds
        unmet *= 1 - min(primal, dual)
    return z, y


def _longest(change: Array, among: Array | None = None, most: float = 1) -> float:
    """The longest step, up to `most`, that keeps positive quantities so, given their relative change."""
    worst = -float((change if among is None else change * among).min())
    return most if worst * most <= 1 else 1 / worst
