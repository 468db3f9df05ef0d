"""Which constraints somebody else's answer breaks, and by how much."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..cvxpy_forms import constraints_of
from ..data.design import Data, Design
from ..errors import InfeasibleError, SolveError
from ..linalg.matrices import Array, or_one
from ..placing import PlacedConstraint
from ..quiet import quietly
from ..regression import Regression
from ..solving import solve_problem
from ..spec.columns import Columns
from ..spec.constraints import AtMost, Constraint, Range, written
from ..spec.model import Spec
from ..spec.terms import NormInf
from .boxes import least_value
from .judgement import Breach


class Leeway(NamedTuple):
    """How far each coefficient may be from a feasible one. A limit of 0 has no scale of its own, so it gets more."""

    usual: Array
    at_zero: Array
    share: float  # of a limit, by which a term may pass it


def breaches(problem: Regression, x: Array, leeway: Leeway) -> tuple[Breach, ...]:
    """The constraints that x breaks by more than the leeway explains, the worst first."""
    found = [breach for limit in problem.limits for breach in _of_limit(limit, x, leeway, problem.data.columns)]
    return tuple(sorted(found, key=lambda breach: -breach.amount))


def worst_excess(limits: Range, x: Array, sizes: Array) -> float:
    """Of any row over its limits, as a share of its terms at coefficients of these sizes."""
    seen = limits.view.of(x)
    excess = np.maximum(limits.lower - seen, seen - limits.upper)
    return float(np.max(excess / or_one(limits.view.reach(np.maximum(sizes, abs(x)))), initial=0))


def _of_limit(limit: PlacedConstraint, x: Array, leeway: Leeway, columns: Columns) -> Iterator[Breach]:
    constraint = limit.source
    if limit.range is not None:
        yield from _of_range(limit.range, x, leeway, columns)
    elif isinstance(constraint, AtMost):
        step = leeway.usual if constraint.limit else leeway.at_zero
        excess = sum(each.value(x) for each in limit.terms) - constraint.limit
        if excess > leeway.share * abs(constraint.limit) and (
            sum(least_value(each, x, step) for each in limit.terms)
            > constraint.limit + leeway.share * abs(constraint.limit)
            or _distance(constraint, x, leeway.at_zero, columns) > 0
        ):
            yield Breach(written(constraint), excess)
    elif not _plainly_holds(constraint, x) and (distance := _distance(constraint, x, leeway.at_zero, columns)):
        yield Breach(written(constraint), distance)


def _of_range(limits: Range, x: Array, leeway: Leeway, columns: Columns) -> Iterator[Breach]:
    seen, (usual, at_zero) = limits.view.of(x), (limits.view.reach(step) for step in (leeway.usual, leeway.at_zero))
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
        nearest = solve_problem(Regression(Spec(NormInf(), constraints=[constraint]), data), tol=1e-3)
    except InfeasibleError:
        return np.inf
    except SolveError as error:  # a rough answer will do, if it is on one side of a step for sure
        nearest = error.fit
        if nearest is None or not (
            nearest.certificate.lower_bound > 1 or (nearest.objective <= 1 and nearest.certificate.violation < 1e-9)
        ):
            raise
    return float(abs(nearest.coef - x).max()) if nearest.certificate.lower_bound > 1 else 0.0
