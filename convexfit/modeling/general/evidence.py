"""Judge a solver's claim about a conic program: optimal, infeasible or unbounded.

The program is in `Units` that bring its numbers near 1. Each residual is set against the terms that it is the sum of.
Where those all vanish, as in x ≥ 0 at x = 0, a floor stands in. The data caps the floor, so that a huge wrong answer
cannot raise it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...linalg.matrices import EPS, Array, peak
from .program import Program

# An objective that cancels to less than this share of its terms is held to the accuracy of that share.
_CANCELLED = 1e-3
# A certificate of infeasibility or unboundedness must beat its own residual by this factor.
_MARGIN = 1e3
_ROUNDING = 64 * EPS


class Errors(NamedTuple):
    """Relative errors of a primal and dual pair. The gap is relative to `scale`, and `bound` is the dual's value."""

    violation: float
    stationarity: float
    gap: float
    bound: float
    scale: float

    @property
    def worst(self) -> float:
        return float(np.nan_to_num(np.max(self[:3]), nan=np.inf))


def _floor(answer: Array, data: Array) -> float:
    """The size of a typical entry: the answer's largest, but no more than the data's, which is 1 in these units."""
    least = abs(data[data != 0]).min(initial=1.0)
    return min(max(peak(answer), least), 1.0)


def _share(errors: Array, sizes: Array) -> float:
    return float(np.max(errors / np.maximum(sizes, np.finfo(float).tiny), initial=0))


def _violation(program: Program, x: Array) -> tuple[float, Array, Array]:
    """The relative violation, the slack, and its distance from the cone."""
    s = program.A @ x + program.b
    far = program.outside(s)
    sizes = program.magnitudes @ abs(x) + abs(program.b) + _floor(x, program.b)
    return _share(far, program.by_cone(sizes)), s, far


def violation(program: Program, x: Array) -> float:
    return _violation(program, x)[0]


def errors(program: Program, x: Array, z: Array) -> Errors:
    broken, s, far = _violation(program, x)
    curve = program.P @ x
    costs = np.concatenate([program.c, program.P.diagonal()])
    residual, floor = curve + program.c - program.A.T @ z, _floor(z, costs)
    sizes = abs(program.P) @ abs(x) + abs(program.c) + program.magnitudes.T @ abs(z) + floor
    astray = program.outside(z, dual=True)
    stationarity = max(_share(abs(residual), sizes), _share(astray, program.by_cone(abs(z) + floor)))
    # primal − dual = zᵀs + xᵀresidual. The two may not cancel, and what lies outside a cone is charged at its price.
    primal, dual = x @ (curve / 2 + program.c), -x @ curve / 2 - program.b @ z
    gap = max(abs(z @ s), abs(x @ residual), abs(primal - dual), abs(z) @ far, astray @ abs(s))
    size = min(abs(primal), abs(primal + program.d))
    # An optimum of 0 has no relative error. Once it is known not to be 0, the floor counts for much less.
    least = floor * _floor(x, program.b) * (1 if size <= 10 * gap else _CANCELLED)
    scale = max(size, _CANCELLED * (abs(program.c) @ abs(x) + x @ curve + least))
    return Errors(broken, stationarity, float(gap / scale), float(dual + program.d), float(scale))


def proves_infeasible(program: Program, z: Array, tol: float) -> bool:
    """Farkas: z in the dual cone with Aᵀz = 0 and bᵀz < 0, since any feasible x would give zᵀ(Ax + b) ≥ 0."""

    def residuals(z: Array) -> tuple[Array, Array]:
        errors = abs(program.A.T @ z), program.outside(z, dual=True)
        return np.concatenate(errors), np.concatenate([program.magnitudes.T @ abs(z), program.by_cone(abs(z))])

    return _decisive(z, program.b, residuals, tol)


def proves_descent(program: Program, ray: Array, tol: float) -> bool:
    """A ray with A·ray in the cone, P·ray = 0 and cᵀray < 0: from any feasible point, the objective falls for ever."""
    curvature = program.P / (peak(program.P.data) or 1)

    def residuals(ray: Array) -> tuple[Array, Array]:
        errors = program.outside(program.A @ ray), abs(curvature @ ray)
        sizes = program.by_cone(program.magnitudes @ abs(ray)), abs(curvature) @ abs(ray)
        return np.concatenate(errors), np.concatenate(sizes)

    return _decisive(ray, program.c, residuals, tol)


def _decisive(direction: Array, data: Array, residuals: Callable[[Array], tuple[Array, Array]], tol: float) -> bool:
    """Whether dataᵀdirection is negative by far more than the residuals and rounding could explain.

    Each residual must also be small beside its own terms, once the direction's noise is set to 0. A model whose
    solutions are merely huge gives a direction that fades out instead, and fails wherever it is cut.
    """
    if not 0 < (size := peak(direction)) < np.inf:
        return False
    for noise in (0, *10.0 ** np.arange(-12, -1)):
        cut = np.where(abs(direction) > noise * size, direction / size, 0)
        errors, sizes = residuals(cut)
        worst, terms = errors.max(initial=0), abs(data) @ abs(cut)
        small = worst <= tol and _share(errors, sizes) <= 1 / _MARGIN
        if small and -data @ cut > (_MARGIN * worst + _ROUNDING) * terms:
            return True
    return False
