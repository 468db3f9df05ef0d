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

from ...cone_program import ConeProgram, Point
from ...linalg.matrices import EPS, Array
from ..certificate import Certificate, Verdict
from ..constants import OUTLIER_CAP, STORAGE_CAP
from . import constants, sizes
from .residuals import Residuals
from .units import units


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
    objective = program.objective(point.x)
    size = min(abs(objective), abs(objective - program.d))  # a constant term can only lower it
    residuals = Residuals(program, point, size, tol)
    if not (residuals.is_finite and residuals.is_in_cones):
        return Judgement(Certificate(Verdict.UNDETERMINED, np.inf, -np.inf, np.inf), objective, np.inf, 0.0, np.inf)
    if (exact := residuals.exact_gap()) is not None:
        certificate = Certificate(Verdict.OPTIMAL, _share(exact, size), objective - exact)
        return Judgement(certificate, objective, certificate.gap, size, exact)

    estimated = _estimated_part(program, point, residuals)
    excess = abs(float(point.z @ residuals.slack)) + estimated
    if written is not None:
        excess = max(excess, written - objective)
    if witness is not None and not residuals.is_tight:
        excess = max(excess, abs(objective - program.objective(witness)))
    forgiven, added = sizes.storage_cost(program, point, residuals.p_terms, residuals.reach)
    forgiven = min(forgiven, excess, STORAGE_CAP * _most_rounded(program, size, excess))
    excess += added

    zero_scale = sizes.zero_scale(program, point, tol) if size <= constants.CLEAR_OF_ZERO * excess else 0.0
    least_scale = max(zero_scale, sizes.tiny_scale(program)) if is_absolute else zero_scale
    scale = max(size, least_scale) if sizes.is_near(program, point.x) else size
    # Rounding takes the blame only once the program has been solved again with the offset taken off.
    rounding = forgiven if excess > tol * scale and witness is not None else 0.0
    gap = _share(excess - rounding, scale)
    error = max(gap, residuals.violation, residuals.stationarity)
    if program.structure.cones:
        in_cones, cones_scale = _error_in_cones(program, point, estimated, forgiven, zero_scale)
        error, scale = max(error, in_cones), min(scale, cones_scale)

    is_settled = residuals.is_feasible and residuals.is_of_sound_size and (residuals.is_tight or witness is not None)
    if is_settled and error <= tol:
        verdict = Verdict.OPTIMAL
    else:
        verdict = Verdict.UNDETERMINED if residuals.is_feasible else Verdict.INFEASIBLE
    bound = objective - excess if is_settled and residuals.stationarity <= tol else -np.inf
    certificate = Certificate(verdict, gap, bound, residuals.violation, rounding)
    return Judgement(certificate, objective, float(error), float(scale), excess)


def _estimated_part(program: ConeProgram, point: Point, residuals: Residuals) -> float:
    """|z|ᵀ|p| + |r|ᵀ|x − x*|. The dual of a cone program may be ill-posed, so there less of r counts as rounding."""
    free = EPS * residuals.r_terms if program.structure.cones else residuals.r_rounding
    distances = sizes.distances(program, point.x, residuals.r)
    return float(abs(point.z) @ residuals.p + np.maximum(residuals.r - free, 0) @ distances)


def _most_rounded(program: ConeProgram, size: float, excess: float) -> float:
    """What rounding is capped at a share of: the objective or, if that may be 0, its natural size."""
    return size if size > excess else max(size, program.derived(units).typical_objective)


def _error_in_cones(
    program: ConeProgram, point: Point, estimated: float, forgiven: float, zero_scale: float
) -> tuple[float, float]:
    """The gap beside what is at stake in the curved cones, and that scale.

    One huge term in the objective must not hide what goes on there, such as a logarithm that runs off.
    """
    at_stake = OUTLIER_CAP * max(sizes.curved_worth(program, point), sizes.tiny_scale(program), zero_scale)
    scale = max(at_stake, program.derived(units).typical_objective)
    complementarity = abs(float(point.z[program.structure.linear :] @ point.s))
    return max(_share(estimated - forgiven, at_stake), _share(complementarity - forgiven, scale)), scale


def _share(part: float, whole: float) -> float:
    return 0.0 if part <= 0 else part / whole if whole > 0 else np.inf
