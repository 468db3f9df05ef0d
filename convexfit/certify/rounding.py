"""What storing an answer in float64 can cost: in the objective, and in meeting the constraints."""

from __future__ import annotations

import numpy as np

from ..linalg.matrices import EPS, Array, or_one, peak
from ..problem import excerpt
from ..problem.placed import Limit
from ..problem.problem import Problem, Snapshot
from ..problem.program import Program
from ..problem.scales import natural_lengths
from ..problem.survey import moments

ROUNDINGS = 4 * EPS


def allowance(snapshot: Snapshot, y: Array) -> float:
    """How much the objective can rise when an optimum near this point is rounded."""
    problem, program = snapshot.problem, snapshot.program
    z, k = modest(problem, program.z), len(program.origin)
    if problem.loss_shape is None:  # it may not be 0 at 0, so take its slope from the dual
        return float(abs(y) @ program.times(ROUNDINGS * z, absolute=True))
    shift = ROUNDINGS * (program.times(z, absolute=True, rows=k) + abs(program.origin))
    steepest = np.maximum(program.upper[:k], -program.lower[:k])
    curved = program.curvature[:k] > 0
    slopes = np.where(curved, np.minimum(shift / or_one(2 * program.curvature[:k]), steepest), steepest)
    hard = program.hard[:k]
    # Constraints are charged at their multipliers, but never far beyond what the same rounding does to the loss.
    priced = min(abs(y[:k][hard]) @ shift[hard], 100 * ROUNDINGS * problem.size(z) * snapshot.dual_length(y))
    return loss_allowance(problem, z, ROUNDINGS) + float(slopes[~hard] @ shift[~hard] + priced)


def loss_allowance(problem: Problem, z: Array, share: float) -> float:
    """The loss of residuals that are this share of the terms they are made of, with the costlier sign."""
    loss, point, one = problem.spec.loss, z[: problem.p], np.ones(1)
    signed = share if loss.value(one, one) >= loss.value(-one, one) else -share
    return excerpt.total(problem.data, loss, lambda block: signed * block.size(point))


def modest(problem: Problem, z: Array) -> Array:
    """z, scaled down if it has huge coefficients that cancel to no purpose and would buy a huge allowance."""
    fair, size = 1e3 * np.sqrt(problem.survey.squares[-1]), problem.size(z)
    if size <= fair:
        return z
    if problem.spec.intercept:  # cancelling the columns' means is to a purpose
        deviations, lengths = moments(problem.data)[1] * np.sqrt(problem.survey.total_weight), problem.survey.lengths
        if abs(z[: problem.n]) @ np.where(deviations > 0, deviations, lengths[:-1]) <= fair:
            return z
    if problem.is_factorable:  # and so is any cancellation that the predictions need
        factor = problem.factor
        if factor.rank == problem.p:
            return z
        shortest, fitted = (problem.size(factor.inverse @ each) for each in (factor.R @ z[: problem.p], factor.target))
        fair = max(fair, min(shortest, 100 * fitted))
        if problem.is_plain and problem.is_squared:  # the promised solution is the shortest in the user's units
            fair = max(fair, problem.size(factor.least_norm(factor.inverse @ factor.target, problem.n)))
    return z if size <= 10 * fair else z * fair / size


def overshoot(snapshot: Snapshot, y: Array) -> float:
    """What the point gains, at the dual's prices, by breaking linear constraints."""
    program, k = snapshot.program, snapshot.problem.constraint_rows.count
    return float(np.maximum(y[:k] * program.d[:k], 0) @ ~program.conic[:k])


def row_violations(program: Program, count: int) -> Array:
    """How far each of the first `count` rows is from holding, relative to the terms that make it up."""
    # A row whose terms are all near 0 is measured against the rounding of the other coefficients.
    sizes, n, p = abs(program.z), program.n, len(program.lengths)
    lengths = program.lengths[:n] if program.lengths.all() else natural_lengths(program)[:n]
    reach = peak(sizes[:p] * program.lengths) / or_one(lengths) * (lengths > 0)
    sizes[:n] += 1e-5 * np.minimum(reach, peak(sizes[:n]))
    scale = program.times(sizes, absolute=True, rows=count) + abs(program.origin[:count])
    for tile in program.pinning:  # but a bound is met exactly
        if tile.rows.start < count and not program.conic[tile.rows.start]:
            scale[tile.rows] = abs(tile.times(program.z)) + abs(program.origin[tile.rows])
    for cones in program.cones:
        if cones.rows[0] < count:
            scale[cones.rows] = cones.each(cones.lengths(scale[cones.rows]))
    return program.breach(program.d[:count]) / or_one(scale)


def violations(problem: Problem, program: Program) -> list[float]:
    """For each constraint, its worst relative violation at the program's point."""
    if not problem.limits:
        return []
    rows = row_violations(program, problem.constraint_rows.count)
    return [
        _excess(limit, program.z[: problem.n]) if _is_capped(limit) else float(rows[limit.rows].max(initial=0))
        for limit in problem.limits
    ]


def _is_capped(limit: Limit) -> bool:
    return bool(limit.terms and getattr(limit.constraint, "limit", 0))


def _excess(limit: Limit, x: Array) -> float:
    cap = getattr(limit.constraint, "limit", 0.0)
    used = sum(each.value(x) for each in limit.terms)
    if used <= cap:
        return 0.0
    return max(used - cap - sum(each.blur(x, ROUNDINGS) for each in limit.terms), 0.0) / cap
