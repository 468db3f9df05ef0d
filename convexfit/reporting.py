"""Turn a judged candidate into a Fit. The Fit keeps no reference to A, which the user may change or free."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .certify.certificate import Candidate
from .certify.evidence import Evidence, Slopes
from .certify.limit import Misfit
from .convex.conjugates import Balls
from .convex.sublevel import Sublevel
from .data.block import is_counted
from .data.design import Data
from .data.unseen import unseen_labels
from .fit import MOST_SHOWN, Fit, Multipliers
from .linalg.matrices import Array, relative_distance
from .placing import PlacedConstraint
from .prices.kinks import LossKinks, has_kinks, loss_kinks
from .prices.sensitivity import Sensitivity, by_constraint, is_used_up
from .prices.table import Limit
from .regression import Regression
from .solvers.base import Log
from .spec.names import Names


def fit_of(problem: Regression, candidate: Candidate, evidence: Evidence, solver: str, log: Log) -> Fit:
    centred, spec, certificate = problem.centred(), problem.spec, evidence.certificate()
    # A streamed fit's residuals come from the user's own array, so that they stay lazy.
    data, point = (problem.data, evidence.answer) if problem.data.streamed else (centred.data, evidence.stored)
    slopes, places = evidence.slopes, [(each.view.size, each.entries) for each in problem.penalties]
    lazy: dict[str, Any] = {
        "residuals": _residuals(problem, data, point, candidate.is_precise or data is not centred.data),
        "multipliers": partial(_multipliers, _loss_slopes(problem.data, slopes), places, problem.limits, slopes),
    }
    if spec.constraints or problem.is_limited:
        sensitivity = _sensitivity(centred, candidate, evidence)
        lazy |= {"active": sensitivity.active, "constraints": sensitivity.limits}
    if problem.n > MOST_SHOWN and _has_many_effects(problem, evidence.answer):
        lazy["scales"] = centred.scales
    has_rank = problem.is_plain and spec.intercept in centred.data.design.factors
    return Fit(
        spec=spec,
        coef=evidence.answer[: problem.n].copy(),
        intercept=float(evidence.answer[-1]) if spec.intercept else 0.0,
        names=fitted_names(problem),
        classes=problem.data.classes,
        target=problem.data.columns.target,
        objective=float(evidence.objective),
        certificate=certificate,
        solver=solver,
        steps=(*log.steps, f"certificate: {certificate.verdict}"),
        seconds=log.clock.spent,
        cross_check=_cross_check(centred, log.unpolished, evidence.answer),
        rank=centred.factor.rank if has_rank else None,
        lazy=lazy,
    )


def fitted_names(problem: Regression) -> Any:
    """The columns' names, if they have any, with the labels of each categorical column that the fit cannot predict.

    A slice of a table has its indicators as plain columns, and a penalty on them determines their coefficients.
    """
    names: Any = problem.data.columns.given
    unseen = unseen_labels(problem.data)
    if unseen and problem.spec.lam and not names.is_raw and problem.survey.rows == problem.data.A.shape[0]:
        unseen = {name: labels for name, labels in unseen.items() if not is_penalised(problem, name)}
    if not unseen:
        return names
    categories = {name: replace(own, unseen=unseen.get(name, ())) for name, own in names.categories.items()}
    fitted = Names(names.features, categories)
    fitted.is_raw = names.is_raw
    return fitted


def is_penalised(problem: Regression, column: str) -> bool:
    """Whether the penalty acts on any indicator of this categorical column."""
    places = problem.data.columns.positions(column, "A")
    return any(np.isin(places, each.operator.columns).any() for each in problem.penalties)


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


def _has_many_effects(problem: Regression, point: Array) -> bool:
    """Whether a report may have to choose among the coefficients. Measuring the columns can cost a pass over A."""
    has_centre = any(each.centre is not None for each in problem.counted_terms)
    return has_centre or int(np.count_nonzero(point)) > MOST_SHOWN


def _sensitivity(centred: Regression, candidate: Candidate, evidence: Evidence) -> Sensitivity:
    within = _within(centred, evidence) if centred.is_limited else None
    return Sensitivity(
        constraints=centred.limits,
        penalties=centred.penalties,
        lam=centred.spec.lam,
        columns=centred.data.columns,
        x=evidence.stored[: centred.p],
        slopes=evidence.slopes,
        duals=candidate.dual.constraints,
        within=within,
        loss_kinks=_loss_kinks(centred, evidence, is_idle=bool(within and not within.active)),
    )


def _loss_kinks(centred: Regression, evidence: Evidence, is_idle: bool) -> LossKinks | None:
    """None if they are not known. A loss `is_idle` if it is a limit with room to spare."""
    shape, data, seen = _unlimited(centred.loss_shape), centred.data, centred.survey
    if is_idle or not has_kinks(shape) or (data.streamed and isinstance(shape, Balls)):
        return LossKinks(np.empty((0, centred.n)), *np.empty((2, 0)))
    if shape is None or data.streamed:  # streamed rows would take another pass
        return None
    function, residuals = _unlimited(centred.loss_on(data.block)), data.block.residual(evidence.stored)
    shift = sum(each.operator.centre_size(seen.lengths) for each in centred.counted_terms)
    size, root = centred.size(evidence.stored), seen.total_weight**0.5
    kinks = loss_kinks(function, data.block, residuals, evidence.slopes.loss, size / root, shift / root)
    return kinks._replace(box=None) if kinks and centred.is_limited else kinks  # whose room grows with its price


def _unlimited(function: Any) -> Any:
    return function.function if isinstance(function, Sublevel) else function


@np.errstate(all="ignore")
def _within(centred: Regression, evidence: Evidence) -> Limit:
    """The limit of a loss that is a constraint. No limit below 0 can be met, so the price of 0 is not unique."""
    misfit = Misfit(centred.statement, evidence.stored)
    label, value, limit = centred.spec.loss.written("r"), misfit.loss, misfit.set.limit
    is_active = is_used_up(misfit.blurred_loss(), limit)
    slack, price = (0.0, misfit.set.multiplier(evidence.slopes.loss)) if is_active else (limit - value, 0.0)
    return Limit(label, value, limit, slack, price, is_active, limit > 0)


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
    prices = zip(limits, by_constraint(limits, slopes.constraints), strict=True)
    return Multipliers(loss, penalties, tuple(_prices(*each) for each in prices))


def _prices(limit: PlacedConstraint, slopes: list[Any]) -> Array | None:
    if limit.range is None:
        return None
    total = np.zeros(limit.range.view.size)
    for side, ((_, multiplier),) in zip(limit.sides, slopes, strict=True):
        total[side.entries] += side.sign * multiplier
    return total
