"""Judge a solver's claim about a conic program: optimal, infeasible or unbounded.

Each residual is set against the terms that it is the sum of, so the user's units do not matter. Where those terms all
vanish, as in x ≥ 0 at x = 0, a floor stands in. The data caps the floor, so a huge wrong answer cannot raise it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...spec.arguments import Array
from .program import Program

# The floor, as a share of the typical entry.
_FLOOR = 0.1
# An objective that cancels to less than this share of its terms is held to the accuracy of that share.
_CANCELLED = 1e-3
# A certificate of infeasibility or unboundedness must beat its own residual by this factor.
_MARGIN = 1e3
_ROUNDING = 64 * np.finfo(float).eps


class Errors(NamedTuple):
    """Relative errors of a primal and dual pair. `scale` is what the gap is relative to; `bound` is the dual's value."""

    violation: float
    stationarity: float
    gap: float
    bound: float
    scale: float

    @property
    def worst(self) -> float:
        return float(np.nan_to_num(np.max(self[:3]), nan=np.inf))


def _floor(answer: Array, data: Array) -> float:
    """A size below which entries of the answer count as 0. In these units the data's entries are near 1."""
    least = abs(data[data != 0]).min(initial=1.0)
    return _FLOOR * min(max(abs(answer).max(initial=0), least), 1.0)


def _share(errors: Array, sizes: Array) -> float:
    return float(np.max(errors / np.maximum(sizes, np.finfo(float).tiny), initial=0))


def _violation(program: Program, x: Array) -> tuple[float, Array, Array]:
    """In scaled units: the relative violation, the slack, and its distance from the cone."""
    s = program.A @ x + program.b
    far = program.outside(s)
    sizes = program.magnitudes @ abs(x) + abs(program.b) + _floor(x, program.b)
    return _share(far, program.by_cone(sizes)), s, far


def violation(program: Program, x: Array) -> float:
    return _violation(program.scaled, x / program.units.columns)[0]


def errors(program: Program, x: Array, z: Array) -> Errors:
    rows, columns, factor = program.units
    scaled, x, z = program.scaled, x / columns, z * factor / rows
    broken, s, far = _violation(scaled, x)
    curve = scaled.P @ x
    costs = np.concatenate([scaled.c, scaled.P.diagonal()])
    residual, floor = curve + scaled.c - scaled.A.T @ z, _floor(z, costs)
    sizes = abs(scaled.P) @ abs(x) + abs(scaled.c) + scaled.magnitudes.T @ abs(z) + floor
    astray = scaled.outside(z, dual=True)
    stationarity = max(_share(abs(residual), sizes), _share(astray, scaled.by_cone(abs(z) + floor)))
    # primal − dual = zᵀs + xᵀresidual. The two may not cancel, and what lies outside a cone is charged at its price.
    primal, dual = x @ (curve / 2 + scaled.c), -x @ curve / 2 - scaled.b @ z
    gap = max(abs(z @ s), abs(x @ residual), abs(primal - dual), abs(z) @ far, astray @ abs(s))
    terms = abs(scaled.c) @ abs(x) + x @ curve + floor * _floor(x, scaled.b)
    scale = max(min(abs(primal), abs(primal + scaled.d)), _CANCELLED * terms)
    return Errors(broken, stationarity, float(gap / scale), float(dual + scaled.d) / factor, float(scale) / factor)


def proves_infeasible(program: Program, z: Array, tol: float) -> bool:
    """Farkas: z in the dual cone with Aᵀz = 0 and bᵀz < 0, since any feasible x would give zᵀ(Ax + b) ≥ 0."""
    scaled, z = program.scaled, z / program.units.rows
    if not 0 < (size := abs(z).max(initial=0)) < np.inf:
        return False
    z = z / size
    residual = max(abs(scaled.A.T @ z).max(initial=0), scaled.outside(z, dual=True).max())
    return _decisive(residual, scaled.b, z, tol)


def proves_descent(program: Program, ray: Array, tol: float) -> bool:
    """A ray with A·ray in the cone, P·ray = 0 and cᵀray < 0: from any feasible point, the objective falls for ever."""
    scaled, ray = program.scaled, ray / program.units.columns
    if not 0 < (size := abs(ray).max(initial=0)) < np.inf:
        return False
    ray = ray / size
    bend = abs(scaled.P @ ray).max() / max(abs(scaled.P.data).max(initial=0), np.finfo(float).tiny)
    return _decisive(max(scaled.outside(scaled.A @ ray).max(initial=0), bend), scaled.c, ray, tol)


def _decisive(residual: float, data: Array, direction: Array, tol: float) -> bool:
    """Whether dataᵀdirection is negative by far more than the residual and rounding could explain."""
    terms = abs(data) @ abs(direction)
    return bool(residual <= tol and -data @ direction > (_MARGIN * residual + _ROUNDING) * terms)
