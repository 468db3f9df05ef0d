"""The KKT conditions at an answer, one by one, to show where it fails. No verdict rests on them.

With the Lagrangian L and the dual function g, the duality gap is f(x) − L(x, y) plus L(x, y) − g(y). The first part
measures complementary slackness, and the second stationarity, with no need for a gradient.
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD, SOC

from ...certify.certificate import Verdict
from ...linalg.matrices import Array, norm, peak
from ..judgement import Judgement
from ..reviews import Condition
from ..rounding import Interval, Rounding
from .duals import ADDED, Duals
from .solving import borrowed
from .written import ENTRYWISE, EQUALITIES, outside, value_of

NAMES = "primal feasibility", "dual feasibility", "complementary slackness", "stationarity"


def conditions(duals: Duals, found: Judgement, wrong: Array | None, rounding: Rounding) -> list[Condition]:
    """At the best point that the answer may stand for. The multipliers are ours, unless `wrong` ones were claimed."""
    judge = duals.judge
    is_feasible = None if found.verdict == Verdict.UNDETERMINED else found.verdict != Verdict.INFEASIBLE
    primal = Condition(NAMES[0], is_feasible, found.violation)
    if judge.problem.is_mixed_integer():
        return [primal]
    if found.point is None or not judge.is_evaluable:
        return [primal, *(Condition(name, None) for name in NAMES[1:])]
    interval = Interval.around(duals.ours) if wrong is None else duals.origins(wrong, rounding)[0]
    least = judge.reference.objective if wrong is None else duals.dual_function(interval, has_cones=False)
    claimed = zip(*(duals.multipliers.parts(each) for each in (interval.centre, interval.half)), strict=True)
    outsides, slackness = [0.0], 0.0
    with borrowed(judge.problem):
        lagrangian = judge.written.objective(found.point)
        for (constraint, y), (_, half) in claimed:
            products, errors = _products(constraint, y, half)
            lagrangian += float(products.sum() - errors.sum())
            if not isinstance(constraint, EQUALITIES):
                slackness += float(np.maximum(abs(products) - errors, 0).sum())
                outsides.append(0.0 if wrong is None else _outside(constraint, y, half))
    dual = Condition(NAMES[1], max(outsides) <= 0, max(outsides))
    # An optimal point meets both beside any optimal dual, though rounding errors may split its gap in any way.
    allowed = np.inf if found.verdict == Verdict.OPTIMAL and wrong is None else judge.reference.allowed / 2
    parts = zip(NAMES[2:], (slackness, lagrangian - least), strict=True)
    return [primal, dual, *(_part_of_gap(name, part, allowed, judge.reference.scale) for name, part in parts)]


def _part_of_gap(name: str, part: float, allowed: float, scale: float) -> Condition:
    if np.isnan(part):
        return Condition(name, None)
    return Condition(name, bool(part <= allowed), float(part / scale) if part > 0 and scale else 0.0)


def _products(constraint: Any, y: list[Array], half: list[Array]) -> tuple[Array, Array]:
    """What each row adds to the Lagrangian, and by how much the multipliers' rounding may change that."""
    is_entrywise = isinstance(constraint, ENTRYWISE)
    sides = [value_of(each) for each in ([constraint.expr] if is_entrywise else constraint.args)]
    sign = 1 if isinstance(constraint, ADDED) else -1
    products = np.concatenate([sign * (own.conj() * side).real for own, side in zip(y, sides, strict=True)], axis=None)
    errors = np.concatenate([abs(own * side) for own, side in zip(half, sides, strict=True)], axis=None)
    return (products, errors) if is_entrywise else (products.sum(keepdims=True), errors.sum(keepdims=True))


def _outside(constraint: Any, y: list[Array], half: list[Array]) -> float:
    """How far the multipliers are outside the dual cone beyond their rounding, relative to their size."""
    size = peak(abs(np.concatenate(y, axis=None))) or 1.0
    if isinstance(constraint, ENTRYWISE):
        return float(np.max(-y[0] - half[0])) / size
    cone = constraint if isinstance(constraint, PSD | SOC) else constraint._dual_cone(*map(cp.Constant, y))
    parts = y if cone is constraint else [value_of(each) for each in cone.args]
    return (outside(cone, parts) - 2 * norm(abs(np.concatenate(half, axis=None)))) / size
