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

from ...cone_program import ConeProgram, Point, Structure
from ...linalg.matrices import EPS, Array, peak
from ..certificate import Certificate, Verdict
from ..constants import BACKWARD_ERROR, LARGEST_MULTIPLIER, OUTLIER_CAP, STORAGE_CAP
from . import constants, sizes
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


def is_in_cones(structure: Structure, curved: Array, *, dual: bool = False) -> bool:
    """Whether values for the curved cones' rows lie in them, or in their duals, but for rounding in each entry."""
    for cone, rows in structure.blocks:
        own = curved[rows.start - structure.linear : rows.stop - structure.linear]
        own = cone.from_dual(own) if dual else own
        if not (cone.violations(own, abs(own)) <= BACKWARD_ERROR).all():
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

    rounding = structure.derived(sizes.roundoff) * terms
    scale = min(abs(objective), abs(objective - program.d))  # a constant term can only lower it
    is_coarse = abs(z) @ rounding[n:] > tol * scale  # float64 cannot tell what the slacks are worth
    is_blurred = EPS * (abs(x) @ terms[:n]) > constants.BLURRED * scale
    if not (structure.cones or is_coarse or is_blurred) and _is_exact(program, point, residuals, rounding):
        excess = float(abs(z) @ abs(residuals[n:]))
        certificate = Certificate(Verdict.OPTIMAL, excess / (scale or 1), objective - excess)
        return Judgement(certificate, objective, certificate.gap, scale, excess)

    natural = program.derived(units)
    if is_coarse:
        residuals[n:] = -program.slacks(x)
    slack = np.concatenate([np.zeros(first), np.maximum(-residuals[n + first : n + linear], 0), s])
    r, p = abs(residuals[:n]), abs(residuals[n:] + slack)
    violations = np.maximum(p - rounding[n:] - natural.noise, 0) / sizes.row_sizes(program, s, tol)
    stationarity = peak(np.maximum(r - rounding[:n], 0) / (terms[:n] + natural.gradients))
    is_feasible = peak(violations[:linear]) <= constants.POLISHED and not _hides_a_limit(program, p)
    is_tight = max(peak(violations), stationarity) <= (constants.CONVERGED if structure.cones else constants.POLISHED)
    is_settled = is_feasible and (is_tight or witness is not None) and not _hides_a_cost(natural, terms[:n], scale)
    explained = sizes.reach(program, z, terms[n:])
    if peak(x / natural.columns) > constants.RUN_OFF * explained:
        is_settled &= not is_blurred and sizes.hidden_violation(program, x) <= constants.RUN_OFF_VIOLATION * tol

    # The dual of a cone program may be ill-posed, so there only the rounding of r itself is free.
    charged_r = np.maximum(r - (EPS * terms[:n] if structure.cones else rounding[:n]), 0)
    estimated = float(abs(z) @ p + charged_r @ sizes.distances(program, x, r))
    excess = abs(float(z @ slack)) + estimated
    if written is not None:
        excess = max(excess, written - objective)
    if witness is not None and not is_tight:
        excess = max(excess, abs(objective - program.objective(witness)))
    forgiven, unforgiven = sizes.storage_cost(program, point, terms[n:], explained)
    forgiven = min(forgiven, excess, STORAGE_CAP * max(scale, natural.typical_objective * (scale <= excess)))
    excess += unforgiven

    least_scale = sizes.zero_scale(program, point, tol) * (scale <= constants.CLEAR_OF_ZERO * excess)
    if sizes.is_near(program, x):
        scale = max(scale, least_scale, sizes.tiny_scale(program) * is_absolute)
    # Rounding takes the blame only once the program has been solved again with the offset taken off.
    allowance = forgiven if excess > tol * scale and witness is not None else 0.0
    gap = _share(excess - allowance, scale)
    error = max(gap, peak(violations), stationarity)
    if structure.cones:
        # One huge term in the objective must not hide what goes on in the cones, such as a logarithm that runs off.
        at_stake = OUTLIER_CAP * max(sizes.curved_worth(program, point), sizes.tiny_scale(program), least_scale)
        typical, unsettled = max(at_stake, natural.typical_objective), abs(float(z[linear:] @ s))
        error = max(error, _share(estimated - forgiven, at_stake), _share(unsettled - forgiven, typical))
        scale = min(scale, typical)

    error, scale = float(error), float(scale)
    if error <= tol and is_settled:
        verdict = Verdict.OPTIMAL
    else:
        verdict = Verdict.UNDETERMINED if is_feasible and peak(violations) <= tol else Verdict.INFEASIBLE
    bound = objective - excess if stationarity <= tol and is_settled else -np.inf
    return Judgement(Certificate(verdict, gap, bound, peak(violations), allowance), objective, error, scale, excess)


def _share(part: float, whole: float) -> float:
    return 0.0 if part <= 0 else part / whole if whole > 0 else np.inf


def _is_exact(program: ConeProgram, point: Point, residuals: Array, rounding: Array) -> bool:
    """Whether the optimality conditions of an LP or QP hold but for rounding, and that rounding hides nothing."""
    structure, n = program.structure, len(point.x)
    errors = abs(residuals)
    inequalities = slice(n + structure.equalities, None)
    errors[inequalities] *= (residuals[inequalities] > 0) | (point.z[structure.equalities :] > 0)
    if not (errors <= rounding).all() or _hides_a_limit(program, errors[n:]):
        return False
    gradient = peak(program.c) + peak(structure.P.data) * peak(point.x)
    return peak(rounding[:n]) <= LARGEST_MULTIPLIER * BACKWARD_ERROR * gradient


def _hides_a_limit(program: ConeProgram, violations: Array) -> bool:
    """Whether a linear row is violated by as much as its limit, which a huge point would pass off as rounding."""
    linear = program.structure.linear
    limits = abs(program.b[:linear])
    is_broken = violations[:linear] > constants.VISIBLE_LIMIT * limits
    return bool((is_broken & (limits > constants.LEAST_VISIBLE)).any())


def _hides_a_cost(natural: Units, terms: Array, scale: float) -> bool:
    """Whether multipliers that cancel are so large that their rounding could pass for the gradient."""
    return peak(terms * natural.columns) > LARGEST_MULTIPLIER * max(natural.objective, scale)
