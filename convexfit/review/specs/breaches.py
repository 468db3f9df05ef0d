"""Which constraints somebody else's answer breaks, and by how much."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...certify.constants import feasibility_tolerance
from ...certify.limit import Misfit
from ...cvxpy_forms import constraints_of
from ...data.design import Data, Design
from ...errors import InfeasibleError, SolveError
from ...linalg.matrices import Array
from ...placing import PlacedConstraint
from ...quiet import quietly
from ...regression import Regression
from ...solving import solve_problem
from ...spec.columns import Columns
from ...spec.constraints import AtMost, Constraint, Range, written
from ...spec.model import Spec
from ...spec.terms import NormInf
from ..judgement import Breach
from .boxes import least_value

# The distance to a constraint is only reported, and compared with 1. So this relative gap will do.
ROUGH_TOLERANCE = 1e-3


class Allowance(NamedTuple):
    """How far each coefficient may be from a feasible one. A limit of 0 has no scale of its own, so it gets more."""

    usual: Array
    at_zero: Array
    share: float  # of a limit, by which a term may pass it


def broken_constraints(problem: Regression, x: Array, allowance: Allowance) -> tuple[Breach, ...]:
    """The constraints that x breaks by more than the allowance explains, the worst first."""
    found = [breach for limit in problem.limits for breach in _of_limit(limit, x, allowance, problem.data.columns)]
    return tuple(sorted(found, key=lambda breach: -breach.amount))


def missed_limit(problem: Regression, z: Array, half: Array, at_zeros: Array, share: float) -> tuple[Breach, ...]:
    """The same for a limit on the residuals. Coefficients may also be off by `at_zeros`, where the optimum has a 0."""
    statement = problem.centred().statement
    offsets = statement.offsets
    misfit = Misfit(statement, z if offsets is None else offsets.from_user(z))
    allowance = misfit.reach(half) + misfit.excused(np.append(at_zeros, 0.0)[: problem.p], share)
    if offsets:  # in the user's own columns, a coefficient's rounding also moves the predictions by its offset
        allowance += half[:-1] @ abs(offsets.columns)
    if misfit.violation(allowance) > share:
        return (Breach(problem.spec.loss.written("r"), misfit.loss - misfit.set.limit),)
    return ()


def _of_limit(limit: PlacedConstraint, x: Array, allowance: Allowance, columns: Columns) -> Iterator[Breach]:
    constraint = limit.source
    if limit.range is not None:
        yield from _of_range(limit.range, x, allowance, columns)
    elif isinstance(constraint, AtMost):
        excess = sum(each.value(x) for each in limit.terms) - constraint.limit
        allowed = allowance.share * abs(constraint.limit)
        if excess > allowed:
            step = allowance.usual if constraint.limit else allowance.at_zero
            least = sum(least_value(each, x, step) for each in limit.terms)
            if least > constraint.limit + allowed or _distance(constraint, x, allowance.at_zero, columns) > 0:
                yield Breach(written(constraint), excess)
    elif not _plainly_holds(constraint, x) and (distance := _distance(constraint, x, allowance.at_zero, columns)):
        yield Breach(written(constraint), distance)


def _of_range(limits: Range, x: Array, allowance: Allowance, columns: Columns) -> Iterator[Breach]:
    seen = limits.view.of(x)
    usual, at_zero = limits.view.reach(allowance.usual), limits.view.reach(allowance.at_zero)
    for side, limit, excess in (
        ("lower", limits.lower, limits.lower - seen),
        ("upper", limits.upper, seen - limits.upper),
    ):
        for j in np.flatnonzero(excess > np.where(limit == 0, at_zero, usual)).tolist():
            is_equation = limits.lower[j] == limits.upper[j]
            yield Breach(limits.describe(j, "lower" if is_equation else side, columns), float(excess[j]))


def _plainly_holds(function: Constraint, x: Array) -> bool:
    """Whether putting x into the function shows that it holds. With helper variables it cannot."""
    import cvxpy as cp

    with quietly():
        variable = cp.Variable(len(x), value=x)
        return all(
            isinstance(each, cp.constraints.Inequality | cp.constraints.Equality)
            and all(used is variable for used in each.variables())
            and each.expr.domain == []
            and not np.any(each.violation())
            for each in constraints_of(function, variable)  # type: ignore[arg-type]
        )


def _distance(constraint: Constraint, x: Array, step: Array, columns: Columns) -> float:
    """The largest move of a coefficient to the nearest point that meets the constraint; 0 if all are within a step."""
    data = Data(Design(sp.diags_array(1 / step, format="csr"), None, columns), x / step)
    try:
        nearest = solve_problem(Regression(Spec(NormInf(), constraints=[constraint]), data), tol=ROUGH_TOLERANCE)
    except InfeasibleError:
        return np.inf
    except SolveError as error:  # a rough answer will do, if it is on one side of a step for sure
        if (nearest := error.fit) is None:
            raise
        is_within = nearest.objective <= 1 and nearest.certificate.violation < feasibility_tolerance(ROUGH_TOLERANCE)
        if not (is_within or nearest.certificate.lower_bound > 1):
            raise
    return float(abs(nearest.coef - x).max()) if nearest.certificate.lower_bound > 1 else 0.0
