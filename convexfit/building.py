"""The plain cvxpy problem that a careful person would write for a spec."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from .cvxpy_forms import constraints_of, expression_of
from .data.inputs import prepare
from .errors import SpecError, suggestion
from .placing import PlacedConstraint, PlacedTerm, Side
from .regression import Regression
from .spec.constraints import Range
from .spec.losses import TargetLoss, Within
from .spec.model import Spec, checked
from .spec.terms import SumSquares

if TYPE_CHECKING:
    import cvxpy as cp

FORMS = ("qp", "socp", "sdp")


def build(spec: Spec, A: Any, b: Any, *, weights: Any = None, form: str | None = None) -> cp.Problem:
    """The spec as an unsolved `cvxpy.Problem`. Its variables are named `coef` and, if there is one, `intercept`.

    `form` rewrites a squared loss as a "qp" (as by default), an "socp" or an "sdp". All have the same solution. Where
    the whole objective is a sum of squares, the last two minimise its root, which solvers handle at any scale.
    """
    return plain_problem(Regression(spec, prepare(A, b, weights, checked(spec))), form)


def plain_problem(problem: Regression, form: str | None = None) -> cp.Problem:
    import cvxpy as cp

    spec, block = problem.spec, problem.data.block
    if form is not None and (form := str(form).lower()) not in FORMS:
        raise SpecError(f"There is no form {form!r}. {suggestion(form, FORMS)}")
    if form is not None and not isinstance(spec.loss, SumSquares):
        raise SpecError(f"form={form!r} rewrites a squared loss, but the loss is {spec.loss!r}. Leave `form` out.")
    x, c = cp.Variable(problem.n, name="coef"), cp.Variable(name="intercept")
    constraints = [each for limit in problem.limits for each in _constraints(limit, x)]
    penalties = [each for each in problem.penalties if spec.lam]
    if form in ("socp", "sdp"):
        objective = _conic_objective(problem, penalties, x, c, form, constraints)
    else:
        predicted = block.A @ x + c if spec.intercept else block.A @ x
        if isinstance(spec.loss, TargetLoss):
            loss = spec.loss.expression_at(predicted, block.b, block.weights)
        elif isinstance(spec.loss, Within):
            loss = cp.Constant(0)
            constraints.append(_within(problem, spec.loss, block.b - predicted))
        else:
            loss = expression_of(spec.loss, block.b - predicted, block.weights)
        objective = sum((spec.lam * _expression(each, x) for each in penalties), _times(spec.loss.scale, loss))
    built = cp.Problem(cp.Minimize(objective), constraints)
    if form == "qp" and not built.is_qp():
        raise SpecError(f"The penalty or constraints need cones, so this is no QP: {spec}. Use form='socp'.")
    return built


def _within(problem: Regression, loss: Within, residuals: cp.Expression) -> cp.Constraint:
    """A limit of 0 is an equality, since a cone with no interior troubles solvers."""
    if not loss.limit:
        return residuals == 0
    return _times(loss.term.scale, expression_of(loss.term, residuals, problem.data.block.weights)) <= loss.limit


def _times(factor: float, expression: cp.Expression) -> cp.Expression:
    return expression if factor == 1 else factor * expression


def _seen(penalty: PlacedTerm, x: cp.Variable) -> cp.Expression:
    import cvxpy as cp

    away = x if penalty.centre is None else x - penalty.centre
    return penalty.view.of(away if penalty.stretch is None else cp.multiply(penalty.stretch, away))


def _expression(penalty: PlacedTerm, x: cp.Variable) -> cp.Expression:
    return _times(penalty.term.scale, expression_of(penalty.term, _seen(penalty, x), penalty.weights))


def _constraints(limit: PlacedConstraint, x: cp.Variable) -> list[Any]:
    constraint: Any = limit.source
    if limit.range is not None:
        return _between(limit.range, limit.sides, x)
    if limit.terms:
        return [sum(_expression(each, x) for each in limit.terms) <= constraint.limit]
    return constraints_of(constraint, x)


def _between(limits: Range, sides: tuple[Side, ...], x: cp.Variable) -> list[Any]:
    v, relations = limits.view.of(x), {"equal": operator.eq, "lower": operator.ge, "upper": operator.le}
    return [
        relations[name](v[entries], (limits.upper if name == "upper" else limits.lower)[entries])
        for name, entries in sides
    ]


def _conic_objective(
    problem: Regression, penalties: list[PlacedTerm], x: cp.Variable, c: cp.Variable, form: str, constraints: list[Any]
) -> cp.Expression:
    """The objective with all its squares in one cone, which this adds to `constraints`.

    The loss's rows are the triangular factor's, so that the cone has about n entries rather than m.
    """
    import cvxpy as cp

    spec, factor, t = problem.spec, problem.factor, cp.Variable(name="ceiling")
    R, target = np.vstack([factor.R, np.zeros(problem.p)]), np.append(*problem.projection)
    parts, others = [np.sqrt(spec.loss.scale) * (target - R @ (cp.hstack([x, c]) if spec.intercept else x))], []
    for each in penalties:
        if isinstance(each.term, SumSquares):
            parts.append(cp.multiply(np.sqrt(spec.lam * each.term.scale * each.weights), _seen(each, x)))
        else:
            others.append(spec.lam * _expression(each, x))
    # The cone says ‖r‖² ≤ t·unit. Solvers fail if its entries differ in size as much as r and ‖r‖² can.
    r, unit = cp.hstack(parts), (float(np.sqrt(spec.loss.scale) * problem.survey.target_length) or 1.0) if others else t
    if form == "socp":
        constraints.append(cp.SOC(t + unit, cp.hstack([2 * r, t - unit])) if others else cp.SOC(t, r))
    else:
        column = r.reshape((r.size, 1), "C")
        constraints.append(cp.bmat([[unit * np.eye(r.size), column], [column.T, t.reshape((1, 1), "C")]]) >> 0)
    return sum(others, unit * t) if others else t
