"""Judge what `optimize` left in a problem, with plain cvxpy."""

import cvxpy as cp
import numpy as np

import convexfit as cf

TIGHT = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def agrees_with_cvxpy(problem, reference=None, **options):
    """Solve with `optimize`, assert that status, optimum, point and duals are right, and return the diagnostics."""
    found = cf.optimize(problem, **options)
    status, optimum = problem.status, problem.value
    if found.problem == 0:
        assert all(np.max(constraint.residual) < 1e-6 for constraint in problem.constraints)
        assert all(variable.value.shape == variable.shape for variable in problem.variables())
        if reference is None and not problem.is_mixed_integer():
            _assert_duals(problem)
    reference = reference or problem
    reference.solve(**({"solver": "HIGHS"} if reference.is_mixed_integer() else TIGHT))
    assert status == reference.status.removesuffix("_inaccurate"), found
    assert optimum == reference.value or abs(optimum - reference.value) < 2e-6 * (1 + abs(optimum)), found
    return found


def _assert_duals(problem):
    """The duals are right when they lie in the dual cones and the answer minimises their Lagrangian."""
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    lagrangian, optimum = sign * problem.objective.expr, sign * problem.value
    assert min(row.dual_slack for row in cf.check(problem)) > -1e-7 if problem.constraints else True
    for constraint in problem.constraints:
        if isinstance(constraint, cp.SOC):
            pairs = zip(constraint.dual_value, constraint.args, strict=True)
            lagrangian -= sum(cp.sum(cp.multiply(np.reshape(y, arg.shape), arg)) for y, arg in pairs)
        else:
            y = constraint.dual_value
            assert np.shape(y) == constraint.shape or constraint.size == 1
            y = y if isinstance(constraint, cp.constraints.Equality) else np.maximum(y, 0)
            lagrangian += cp.sum(cp.multiply(y, constraint.expr)) * (-1 if isinstance(constraint, cp.NonNeg) else 1)
    near = [cp.abs(variable - variable.value) <= 1 for variable in problem.variables()]
    least = cp.Problem(cp.Minimize(lagrangian), near).solve(**TIGHT)
    assert abs(least - optimum) < 2e-5 * (1 + abs(optimum))
