"""Turn a judged candidate into a Fit. The Fit keeps nothing of A, which the user may change or free."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .certify.certificate import Candidate
from .certify.evidence import Evidence, Slopes
from .certify.limit import Misfit
from .convex.cones import Nonnegative, Zero
from .data.block import is_counted
from .data.design import Data
from .fit import Fit, Multipliers
from .linalg.matrices import Array, relative_distance
from .placing import PlacedConstraint
from .problem import Budget, Constraint
from .regression import Regression
from .solvers.base import Log
from .spec.columns import Columns

# A budget counts as used up within this share of its limit.
USED_UP = 1e-9


def fit_of(problem: Regression, candidate: Candidate, evidence: Evidence, solver: str, log: Log) -> Fit:
    centred, spec, certificate = problem.centred(), problem.spec, evidence.certificate()
    # A streamed fit's residuals come from the user's own array, so that they stay lazy.
    data, point = (problem.data, evidence.answer) if problem.data.streamed else (centred.data, evidence.stored)
    slopes, places = evidence.slopes, [(each.view.size, each.entries) for each in problem.penalties]
    limit = _limit_if_reached(centred, evidence.stored)
    lazy = {
        "residuals": _residuals(problem, data, point, candidate.is_precise or data is not centred.data),
        "multipliers": partial(_multipliers, _loss_slopes(problem.data, slopes), places, problem.limits, slopes),
        "active": partial(_described, problem.limits, slopes, evidence.stored, problem.data.columns, limit),
    }
    has_rank = problem.is_plain and spec.intercept in centred.data.design.factors
    return Fit(
        spec=spec,
        coef=evidence.answer[: problem.n].copy(),
        intercept=float(evidence.answer[-1]) if spec.intercept else 0.0,
        names=problem.data.columns.given,
        classes=problem.data.classes,
        objective=float(evidence.objective),
        certificate=certificate,
        solver=solver,
        steps=(*log.steps, f"certificate: {certificate.verdict}"),
        seconds=log.clock.spent,
        cross_check=_cross_check(centred, log.unpolished, evidence.answer),
        rank=centred.factor.rank if has_rank else None,
        lazy=lazy,
    )


def _residuals(problem: Regression, data: Data, point: Array, exact: bool) -> Any:
    """The residuals, or a function that computes them."""
    if not problem.is_likelihood:
        return data.design.residuals(data, point, exact)
    if not data.streamed and len(data.block.b) == len(data.b):
        return partial(_from_links, problem.spec.loss, data.block.untargeted.residual(point, exact), data.b.copy())
    negated = data.design.residuals(Data(data.design, 0.0 * data.b), point, exact)
    return partial(_from_links, problem.spec.loss, negated, data.b if data.streamed else data.b.copy())


def _from_links(loss: Any, negated: Any, b: Any) -> Any:
    return loss.residuals(-(negated() if callable(negated) else negated), b)


def _cross_check(centred: Regression, own: Array | None, answer: Array) -> float | None:
    if own is None:
        return None
    if centred.is_plain and centred.is_factorable:
        own = centred.factor.least_norm(own, centred.n)
    return relative_distance(own if centred.offsets is None else centred.offsets.to_user(own), answer)


def _binding(part: Constraint, slopes: list[tuple[Any, Array]], point: Array) -> Array:
    """For each row of a constraint, whether the point meets it with equality but for rounding."""
    if isinstance(part, Budget):
        return np.array([sum(each.value(point) for each in part.penalties) >= part.limit - USED_UP * abs(part.limit)])
    ((operator, multiplier),), kinds = slopes, {type(cone) for cone in part.set.cones}
    if part.set.H is not None or not kinds <= {Zero, Nonnegative}:
        return multiplier != 0
    return (multiplier != 0) | (operator.at(point) == 0) | (kinds == {Zero})


def _by_limit(limits: list[PlacedConstraint], values: Any) -> list[list[Any]]:
    """Values that come one for each part, in a list for each of the spec's constraints."""
    rest = iter(values)
    return [[next(rest) for _ in limit.parts] for limit in limits]


def _limit_if_reached(centred: Regression, point: Array) -> tuple[str, ...]:
    """A loss that is a constraint, if the point meets it with equality."""
    if not centred.is_limited:
        return ()
    misfit = Misfit(centred.statement, point)
    with np.errstate(all="ignore"):
        is_reached = not misfit.set.limit or misfit.blurred_loss() >= (1 - USED_UP) * misfit.set.limit
    return (centred.spec.loss.written("r"),) if is_reached else ()


def _described(
    limits: list[PlacedConstraint], slopes: Slopes, point: Array, columns: Columns, first: tuple[str, ...]
) -> tuple[str, ...]:
    parts = zip((part for limit in limits for part in limit.parts), slopes.constraints, strict=True)
    masks = _by_limit(limits, (_binding(part, own, point) for part, own in parts))
    return first + tuple(
        word for limit, own in zip(limits, masks, strict=True) for word in limit.describe(own, columns)
    )


def _loss_slopes(data: Data, slopes: Slopes) -> Array | None:
    """For every row, also those of weight 0."""
    if data.streamed:
        return None
    if len(slopes.loss) >= len(data.b):
        return slopes.loss
    loss = np.zeros(len(data.b))
    loss[is_counted(data.w)] = slopes.loss
    return loss


def _multipliers(
    loss: Array | None, places: list[tuple[int, Array]], limits: list[PlacedConstraint], slopes: Slopes
) -> Multipliers:
    """`places` holds the size of each penalty's view, and the entries that count."""
    penalties = tuple(np.zeros(size) for size, _ in places)
    for total, (_, entries), slope in zip(penalties, places, slopes.penalties, strict=False):  # none if λ = 0
        total[entries] = slope
    prices = zip(limits, _by_limit(limits, slopes.constraints), strict=True)
    return Multipliers(loss, penalties, tuple(_prices(*each) for each in prices))


def _prices(limit: PlacedConstraint, slopes: list[Any]) -> Array | None:
    if limit.range is None:
        return None
    total = np.zeros(limit.range.view.size)
    for side, ((_, multiplier),) in zip(limit.sides, slopes, strict=True):
        total[side.entries] += side.sign * multiplier
    return total
