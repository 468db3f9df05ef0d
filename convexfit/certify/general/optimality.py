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
from .units import Units, units


class Judgement(NamedTuple):
    """`error` is the worst relative error, `scale` what the gap is relative to, and `excess` the gap itself."""

    certificate: Certificate
    objective: float
    error: float
    scale: float
    excess: float

    @property
    def is_optimal(self) -> bool:
        return self.certificate.verdict is Verdict.OPTIMAL


def roundoff(structure: Structure) -> Array:
    """For each entry of (r, p), the share of its terms that is rounding.

    A row of k terms gets (2 + √k) ε, which is as little as float64 allows, because its terms may hold an offset.
    """
    n = structure.A.shape[1]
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
    program: ConeProgram,
    point: Point,
    tol: float,
    witness: Array | None = None,
    written: float | None = None,
    *,
    is_absolute: bool = False,
) -> Judgement:
    """`witness` is the x of an earlier answer, around which this one was solved for again.

    `written` is the objective at x as the user wrote it, which the epigraph variables in x only bound.
    With `is_absolute`, an objective that is tiny beside the data counts as 0 even if it is known not to be.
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
    natural, is_confirmed = program.derived(units), witness is not None
    r, p = abs(residuals[:n]), abs(residuals[n:] + slack)
    violation = peak(np.maximum(p - rounding[n:] - natural.noise, 0) / _row_sizes(program, is_confirmed))
    stationarity = peak(np.maximum(r - rounding[:n], 0) / (terms[:n] + natural.gradients))

    # The dual of a cone program may be ill-posed, so there only the rounding of r itself is free.
    charged_r = np.maximum(r - (EPS * terms[:n] if structure.cones else rounding[:n]), 0)
    distance = np.maximum(abs(x), natural.columns * natural.limit)
    excess = float(abs(z @ slack) + abs(z) @ p + charged_r @ distance)
    if written is not None:
        excess = max(excess, written - objective)
    if witness is not None:
        excess = max(excess, abs(objective - program.objective(witness)))
    allowance, unforgiven = _storage_cost(program, z, terms[n:])
    allowance, excess = min(allowance, excess), excess + unforgiven

    is_tight = max(violation, stationarity) <= (constants.CONVERGED if structure.cones else constants.POLISHED)
    is_settled = is_confirmed or (is_tight and not _hides_a_limit(program, p) and not _hides_a_cost(natural, terms[:n]))
    scale = _scale(program, x, objective, excess, is_confirmed, is_absolute)
    return _judgement(objective, excess, allowance, scale, violation, stationarity, tol, is_settled=is_settled)


def _storage_cost(program: ConeProgram, z: Array, terms: Array) -> tuple[float, float]:
    """Storing x costs the objective a rounding of each row's terms: the part that is forgiven, and the rest.

    It is forgiven as far as the limits explain the terms, as an offset does, and not for a point that has run off.
    """
    prices, shares = abs(z), program.structure.derived(roundoff)[len(program.c) :]
    total, usual = (
        prices @ terms,
        constants.OUTLIER_CAP * prices @ np.maximum(abs(program.b), program.derived(units).rows),
    )
    return float(prices @ (shares * terms) * min(usual / (total or 1), 1)), float(max(total - usual, 0) * EPS / 2)


def _row_sizes(program: ConeProgram, is_confirmed: bool) -> Array:
    natural = program.derived(units)
    sizes = natural.rows * natural.limit
    if is_confirmed:
        return sizes
    return np.minimum(sizes, constants.LARGEST_UNCONFIRMED * or_one(row_peaks(program.structure.A)))


def _scale(
    program: ConeProgram, x: Array, objective: float, excess: float, is_confirmed: bool, is_absolute: bool
) -> float:
    """What the gap is relative to. A constant term in the objective can only lower it."""
    natural, P = program.derived(units), program.structure.P
    per_unit = float(abs(P @ x + program.c).sum() + abs(P.diagonal()).sum())  # of the user's own, so free of offsets
    scale = min(abs(objective), abs(objective - program.d))
    if peak(x / natural.columns) <= constants.FARTHEST_ZERO:
        if scale <= constants.CLEAR_OF_ZERO * excess:
            scale = max(scale, natural.least_objective)
        if is_absolute:
            scale = max(scale, constants.TINY_OPTIMUM * min(natural.typical_objective, per_unit))
    return scale if is_confirmed else min(scale, constants.LARGEST_UNCONFIRMED * per_unit)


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
    is_broken = violations[:linear] > constants.VISIBLE_LIMIT * limits
    return bool((is_broken & (limits > constants.LEAST_VISIBLE)).any())


def _hides_a_cost(natural: Units, terms: Array) -> bool:
    """Whether multipliers that cancel are so large that their rounding could pass for the gradient."""
    return peak(terms * natural.columns) > constants.LARGEST_MULTIPLIER * natural.objective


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
    gap = 0.0 if excess <= rounding else (excess - rounding) / scale if scale > 0 else np.inf
    error = max(gap, violation, stationarity)
    if error <= tol and is_settled:
        verdict = Verdict.OPTIMAL
    else:
        verdict = Verdict.INFEASIBLE if violation > tol else Verdict.UNDETERMINED
    bound = objective - excess if stationarity <= tol and is_settled else -np.inf
    return Judgement(Certificate(verdict, gap, bound, violation, rounding), objective, error, scale, excess)
