"""The check of a candidate, for one fit or a batch.

Theorem. Let the tangents' slopes cancel to within BACKWARD_ERROR of their terms, entry by entry. Then there is a
problem whose matrices differ from the user's by at most that share of each entry, and which has the same residuals at
the candidate, in which no feasible point has an objective below the candidate's less the sum of the gaps.
"""

from __future__ import annotations

from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from ..linalg import precise
from ..linalg.matrices import CACHED_ENTRIES
from ..linalg.runs import absolute_dot
from ..problem import Penalty, Problem
from .certificate import Candidate
from .constants import LARGEST_MULTIPLIER
from .evidence import Evidence, Slopes
from .feasibility import forced_length, violation
from .limit import Misfit, is_limited
from .loss import loss_tangent
from .moments import SquaredLoss
from .multipliers import are_moderate
from .scale import likelihood_of, scale_of
from .screening import screened
from .tangents import Tangents


def certify(problem: Problem, candidate: Candidate, tol: float) -> Evidence:
    """Measure a candidate on the user's rows.

    A batch has a row of `candidate.point` and a λ for each fit, and only linear constraints. Its fits may share their
    rows, as a path's do, or have their own.
    """
    with np.errstate(all="ignore"):
        if candidate.correction is not None:  # so that the point is the rounded sum
            point, correction = precise.add((candidate.point, 0.0), (candidate.correction, 0.0))
            candidate = candidate._replace(point=point, correction=correction)
        problem, candidate = screened(problem, candidate)
        if squares := SquaredLoss.of(problem, candidate):
            evidence = _measure(problem, candidate, tol, squares)
            if evidence.is_optimal.all():
                return evidence
        # On large data a shortcut comes first. It underestimates magnitudes, so it can only lose a proof.
        if _has_shortcut(problem, candidate):
            evidence = _measure(problem, candidate, tol, is_thorough=False)
            if np.isfinite(evidence.gap).all():
                return evidence
        return _measure(problem, candidate, tol)


def _has_shortcut(problem: Problem, candidate: Candidate) -> bool:
    """For sparse data it is likely to succeed only if a penalty on every coefficient balances the gradient."""
    data = problem.data
    if data.streamed or data.A.ndim > 2 or data.A.size <= CACHED_ENTRIES:
        return False
    operators = (each.operator for each in problem.penalties)
    is_covered = any(each.is_diagonal and len(each.columns) == data.A.shape[1] for each in operators)
    return not data.sparse or bool(is_covered and candidate.point.ndim == 1 and problem.lam and not problem.constraints)


def _measure(
    problem: Problem, candidate: Candidate, tol: float, squares: SquaredLoss | None = None, is_thorough: bool = True
) -> Evidence:
    point, dual, offsets, lengths = candidate.point, candidate.dual, problem.offsets, problem.lengths[..., :-1]
    # The point is for the data without offsets. The user gets `answer`, whose rounded intercept makes it `stored`.
    answer = point if offsets is None else offsets.to_user(point)
    stored = point if offsets is None else offsets.from_user(answer)

    # The loss, from its sums or in one pass over the rows.
    loss = squares.tangent(point, stored) if squares else loss_tangent(problem, candidate, stored, is_thorough)
    tangents = Tangents(point, candidate.correction, candidate.is_precise, -loss.gradient, loss.magnitude, loss.gap)
    prediction_size = absolute_dot(point, lengths) / np.sqrt(problem.total_weight)
    blur, is_likelihood = tangents.unit_roundoff * prediction_size, likelihood_of(problem) is not None
    tangents.error = loss.error + (loss.curvature * blur**2 / 2 if is_likelihood else problem.uniform_loss(blur))

    # The penalties.
    is_penalised = bool(np.count_nonzero(problem.lam))
    slopes: list[Any] = list(zip(problem.penalties, dual.penalties, strict=True)) if is_penalised else []
    for i, (penalty, own) in sorted(enumerate(slopes), key=lambda each: _turn(each[1])):
        slopes[i] = tangents.add_penalty(penalty, own, problem.lam)
    values = [tangents.value(penalty) for penalty in problem.penalties]
    stored_values = (
        values if candidate.correction is None else [tangents.stored_value(each) for each in problem.penalties]
    )

    # The constraints.
    objective_magnitude = tangents.magnitude.copy() if problem.constraints else tangents.magnitude
    multipliers = [tangents.add_constraint(*each) for each in zip(problem.constraints, dual.constraints, strict=True)]
    violations = [violation(tangents, *each) for each in zip(problem.constraints, candidate.helpers, strict=True)]

    if squares:
        squares.take_up(tangents)

    def objective(loss: Any, penalties: list[Any]) -> Any:
        return loss + problem.lam * sum(penalties) if is_penalised else loss

    is_bound = loss.is_balanced & tangents.is_balanced
    if multipliers:
        dual_length = np.sqrt(loss.squared_length)
        is_bound &= are_moderate(list(chain(*multipliers)), objective_magnitude, lengths, dual_length)
    objective_size = objective(abs(loss.value), [abs(each) for each in values])

    def forced() -> Any:
        by_centres = sum(each.operator.centre_size(lengths) for each in problem.penalties if is_penalised)
        return by_centres + forced_length(problem.constraints, candidate.helpers, lengths)

    if is_limited(problem):  # then the loss is one more constraint, and its dual a multiplier
        misfit = Misfit(problem, stored, candidate.is_precise)
        is_bound &= abs(loss.slope) @ misfit.centred_terms <= LARGEST_MULTIPLIER * objective_size
        tangents.error += tangents.unit_roundoff * (abs(loss.slope) @ misfit.terms)
        violations.append(misfit.violation())
        scale, meets_limit = misfit.scale(objective_size), misfit.is_met(tol)
    else:
        kink_error = tangents.kink_error if candidate.is_precise else 0.0
        scale, meets_limit = scale_of(problem, point, prediction_size, objective_size, forced, kink_error), True
    return Evidence(
        answer=answer,
        stored=stored,
        loss=loss.stored_value,
        penalty=sum(stored_values),
        objective=objective(loss.stored_value, stored_values),
        unrounded=objective(loss.value, values),
        gap=np.where(is_bound & ~np.isnan(tangents.gap), tangents.gap, np.inf),
        error=tangents.error,
        violation=reduce(np.maximum, violations) if violations else 0.0,
        scale=scale,
        tol=tol,
        slopes=Slopes(loss.slope, slopes, multipliers),
        meets_limit=meets_limit,
    )


def _turn(pair: tuple[Penalty, Any]) -> tuple[bool, bool]:
    """Given duals come first. Of those that balance the rest, a parabola's comes last, since it has no limits."""
    penalty, dual = pair
    return dual is None, dual is None and getattr(penalty.function, "is_parabola", False)
