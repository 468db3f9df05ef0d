"""Whether a point solves a cone program.

Let p = Ax + b − s and r = Px + c − Aᵀz, with s in K and z in its dual cone. Then x is feasible once b moves by p, z is
feasible once c moves by r, and every feasible x* has an objective of at least

    f(x) − zᵀs − zᵀp − rᵀ(x − x*).

Each of the three terms is bounded by a sum of parts that are at least 0, so that no errors cancel. If p and r are only
rounding, the bound is proved for data that differ by a few ε in each entry. Otherwise the last term rests on an
estimate of x − x*, so the residuals must be very small, or else a second answer must confirm the first.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...cone_program import ConeProgram, Point, Structure, row_peaks
from ...linalg.matrices import EPS, Array, or_one, peak
from .. import constants
from ..certificate import Certificate, Verdict
from .units import units


class Judgement(NamedTuple):
    """`error` is the worst relative error, `scale` what the gap is relative to, and `excess` the gap itself."""

    certificate: Certificate
    objective: float
    error: float
    scale: float
    excess: float


def roundoff(structure: Structure) -> Array:
    """For each entry of (r, p), the share of its terms that is rounding.

    A row of k terms gets (2 + √k) ε, which is as little as float64 allows, because its terms may hold an offset.
    """
    m, n = structure.A.shape
    rows = np.minimum((2 + np.sqrt(np.diff(structure.A.indptr))) * EPS, constants.BACKWARD_ERROR)
    return np.concatenate([np.full(n, constants.BACKWARD_ERROR), rows])


def is_in_cones(structure: Structure, curved: Array, *, dual: bool = False) -> bool:
    """Whether values for the curved cones' rows lie in them, or in their duals, but for rounding in each entry."""
    for cone, rows in structure.blocks:
        own = curved[rows.start - structure.linear : rows.stop - structure.linear]
        own = cone.from_dual(own) if dual else own
        if not (cone.violations(own, abs(own)) <= constants.BACKWARD_ERROR).all():
            return False
    return True


def certify(
    program: ConeProgram, point: Point, tol: float, witness: Array | None = None, written: float | None = None
) -> Judgement:
    """`witness` is the x of an earlier answer, around which this one was solved for again.

    `written` is the objective at x as the user wrote it, which the epigraph variables in x only bound.
    """
    structure, (x, z, s) = program.structure, point
    n, first, linear = len(x), structure.equalities, structure.linear
    residuals, terms = program.residuals(np.concatenate([x, z]))
    objective = program.objective(x)
    is_in_dual_cone = z[first:linear].min(initial=0) >= 0 and is_in_cones(structure, z[linear:], dual=True)
    if not (is_in_dual_cone and is_in_cones(structure, s) and terms.sum() < np.inf):
        return Judgement(Certificate(Verdict.UNDETERMINED, np.inf, -np.inf, np.inf), objective, np.inf, 0.0, np.inf)

    rounding = structure.derived(roundoff) * terms
    if not structure.cones and _is_exact(program, point, residuals, rounding):
        excess = float(abs(z) @ abs(residuals[n:]))
        return _judgement(objective, excess, excess, abs(objective), 0.0, 0.0, tol, is_settled=True)

    slack = np.concatenate([np.zeros(first), np.maximum(-residuals[n + first : n + linear], 0), s])
    r, p = abs(residuals[:n]), abs(residuals[n:] + slack)
    beyond_r, beyond_p = np.maximum(r - rounding[:n], 0), np.maximum(p - rounding[n:], 0)
    natural = program.derived(units)
    row_sizes, column_sizes = natural.rows * natural.limit, natural.columns * natural.limit
    gradient_floors = natural.objective * natural.cost / natural.columns
    gradient_sizes = gradient_floors + terms[:n]
    least_scale = constants.ZERO_OPTIMUM * natural.objective * natural.limit * natural.cost
    reach, most_scale = np.maximum(abs(x), column_sizes), np.inf
    if witness is None:
        row_sizes = np.minimum(row_sizes, constants.LARGEST_UNCONFIRMED * or_one(row_peaks(structure.A)))
        most_scale = constants.LARGEST_UNCONFIRMED * abs(structure.P @ x + program.c).sum() + _curvature(structure)
    else:
        reach = np.minimum(reach, constants.REACH * abs(x - witness))

    violation = peak(np.maximum(beyond_p - natural.noise, 0) / row_sizes)
    stationarity = peak(beyond_r / gradient_sizes)
    excess = float(abs(z @ slack) + abs(z) @ p + beyond_r @ reach)
    if written is not None:
        excess = max(excess, written - objective)
    if witness is not None:
        excess = max(excess, abs(objective - program.objective(witness)))
    allowance = min(excess, float(abs(z) @ rounding[n:]))
    scale = min(abs(objective), abs(objective - program.d))
    if scale <= constants.CLEAR_OF_ZERO * excess:
        scale = max(scale, least_scale)
    scale = min(scale, most_scale or np.inf)

    is_tight = max(violation, stationarity) <= (constants.CONVERGED if structure.cones else constants.POLISHED)
    is_clear = not _hides_a_limit(program, p) and not _hides_a_gradient(program, x, terms[:n] * natural.columns, natural)
    is_settled = witness is not None or (is_tight and is_clear)
    return _judgement(objective, excess, allowance, scale, violation, stationarity, tol, is_settled=is_settled)


def _curvature(structure: Structure) -> float:
    return float(constants.LARGEST_UNCONFIRMED * abs(structure.P.diagonal()).sum())


def _is_exact(program: ConeProgram, point: Point, residuals: Array, rounding: Array) -> bool:
    """Whether the optimality conditions of an LP or QP hold but for rounding, and that rounding hides nothing."""
    structure, n = program.structure, len(point.x)
    errors = abs(residuals)
    inequalities = slice(n + structure.equalities, None)
    errors[inequalities] *= (residuals[inequalities] > 0) | (point.z[structure.equalities :] > 0)
    if not (errors <= rounding).all() or _hides_a_limit(program, errors[n:]):
        return False
    gradient = peak(program.c) + peak(structure.P.data) * peak(point.x)
    return peak(rounding[:n]) <= constants.LARGEST_MULTIPLIER * constants.BACKWARD_ERROR * gradient


def _hides_a_limit(program: ConeProgram, violations: Array) -> bool:
    """Whether a linear row is violated by as much as its limit, which a huge point would pass off as rounding."""
    linear = program.structure.linear
    limits = abs(program.b[:linear])
    return bool(((violations[:linear] > constants.VISIBLE_LIMIT * limits) & (limits > constants.POLISHED**0.5)).any())


def _hides_a_gradient(program: ConeProgram, x: Array, terms: Array, natural) -> bool:
    gradient = peak((abs(program.c) + abs(program.structure.P) @ abs(x)) * natural.columns)
    return peak(terms) > constants.LARGEST_MULTIPLIER * max(gradient, natural.objective)


def _judgement(
    objective: float,
    excess: float,
    allowance: float,
    scale: float,
    violation: float,
    stationarity: float,
    tol: float,
    *,
    is_settled: bool,
) -> Judgement:
    """`allowance` is the part of `excess` that rounding explains. It is used only where it decides."""
    rounding = allowance if excess > tol * scale else 0.0
    gap = (excess - rounding) / scale if excess > rounding else 0.0
    error = max(gap, violation, stationarity)
    if error <= tol and is_settled:
        verdict = Verdict.OPTIMAL
    else:
        verdict = Verdict.INFEASIBLE if violation > tol else Verdict.UNDETERMINED
    bound = objective - excess if stationarity <= tol and is_settled else -np.inf
    return Judgement(Certificate(verdict, gap, bound, violation, rounding), objective, error, scale, excess)
