"""The conic form of what only cvxpy can read: a user's constraint function, or a term with no conjugate."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .convex.cones import Cone, Nonnegative, Zero
from .convex.conic_forms import ConicFunction, ConicSet
from .convex.layouts import from_cvxpy
from .errors import ConvexFitError, SpecError
from .linalg.matrices import Array
from .problem import Membership, Operator
from .quiet import compiling, quietly
from .spec.arguments import brief
from .spec.constraints import written
from .spec.term import Term


def constraints_of(function: Callable[[Any], Any], x: Any) -> list[Any]:
    """The convex cvxpy constraints that a user's function puts on x."""
    import cvxpy as cp

    name = written(function)
    try:
        given = function(x)
    except ConvexFitError:
        raise
    except Exception as error:
        raise SpecError(f"The constraint {name} failed on a cvxpy variable of length {x.size}: {error!r}.") from error
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, cp.Expression) else [given]
    for each in found:
        if not isinstance(each, cp.constraints.constraint.Constraint):
            raise SpecError(f"The constraint {name} must return cvxpy constraints such as [x >= 0]; got {brief(each)}.")
        if not each.is_dcp():
            raise SpecError(f"The constraint {name} is not convex by cvxpy's rules: {each}. Rewrite or drop it.")
    return found


def expression_of(term: Term, v: Any, w: Array) -> Any:
    """The term's cvxpy form, without its factor, checked to be a convex scalar."""
    expression = term.expression(v, w)
    if not (getattr(expression, "size", 0) == 1 and hasattr(expression, "is_convex") and expression.is_convex()):
        raise SpecError(f"{type(term).__name__}.expression must give a convex cvxpy scalar; got {brief(expression)}.")
    return expression


def membership(function: Callable[[Any], Any], n: int, borrowed: set[int]) -> Membership | None:
    """The set that a user's function holds n coefficients to; None if it puts no limit on them.

    `borrowed` collects the ids of the function's own variables, which no other constraint may use.
    """
    import cvxpy as cp

    with quietly():
        x = cp.Variable(n)
        constraints = [_unsquared(each) for each in constraints_of(function, x)]
        if not constraints:
            return None
        G, h, cones = _conic_form(constraints, x, None, written(function), borrowed)
    return Membership(cones, Operator(np.arange(n), G, h)) if len(h) else None


def conic_function(term: Term, w: Array) -> ConicFunction:
    """The term with these weights, and with its factor."""
    import cvxpy as cp

    with quietly():
        v, t = cp.Variable(len(w)), cp.Variable()
        expression = expression_of(term, v, w)
        G, h, epigraph = _conic_form([term.scale * expression <= t], v, t, repr(term), set())
    return ConicFunction(G, h, epigraph, partial(_value, term, w), 0.0 if expression.is_nonneg() else -np.inf)


def _value(term: Term, w: Array, v: Array) -> float:
    with quietly():
        value = term.scale * term.value(v, w)
    return np.inf if np.isnan(value) else value  # outside its domain


def _unsquared(constraint: Any) -> Any:
    """Squares at most c as lengths at most √c. cvxpy's cone for a square holds 1 + c, which loses a small c."""
    import cvxpy as cp

    if not isinstance(constraint, cp.constraints.Inequality):
        return constraint
    left, limit = constraint.args
    has_known_limit = limit.is_constant() and limit.is_nonneg() and limit.value is not None
    if not (has_known_limit and left.args and left.args[0].is_affine()):
        return constraint
    if type(left).__name__ in ("Power", "PowerApprox") and left.p.value == 2:
        return cp.abs(left.args[0]) <= np.sqrt(limit.value)
    is_sum_of_squares = isinstance(left, cp.quad_over_lin) and constraint.size == 1 and left.args[1].is_constant()
    if is_sum_of_squares and left.args[1].value:
        radius = float(np.sqrt(limit.value * left.args[1].value).item())
        return cp.norm2(left.args[0].flatten("C")) <= radius if radius else left.args[0] == 0
    return constraint


def _check_leaves(problem: Any, ours: set[int], name: str, borrowed: set[int]) -> None:
    theirs = {variable.id: variable for variable in problem.variables() if variable.id not in ours}
    for shared in borrowed & theirs.keys():
        raise SpecError(
            f"{name} shares the variable {theirs[shared]} with another constraint. Join them in one function."
        )
    borrowed.update(theirs)
    if problem.is_mixed_integer():
        raise SpecError(f"{name} has integer or boolean variables, so it is not convex. Make them continuous.")
    for parameter in problem.parameters():
        if parameter.value is None:
            raise SpecError(f"{name} uses the parameter {parameter}, which has no value. Set it first.")


def _conic_form(
    constraints: list[Any], v: Any, t: Any, name: str, borrowed: set[int]
) -> tuple[sp.csr_array, Array, ConicSet]:
    """G, h and a set such that the constraints say that Gv + h lies in it. Any t is the set's first helper variable."""
    import cvxpy as cp

    ours = [v] if t is None else [v, t]
    problem = cp.Problem(cp.Minimize(sum(map(cp.sum, ours))), constraints)
    _check_leaves(problem, {each.id for each in ours}, name, borrowed)
    try:
        with compiling():
            data = problem.get_problem_data(cp.CLARABEL, ignore_dpp=True)[0]
    except (cp.SolverError, ValueError) as error:
        raise SpecError(f"cvxpy cannot put {name} in conic form ({error}). Rewrite it.") from error
    # cvxpy's form is: b − Au lies in the cones, where u holds our variables and helper variables of its own.
    M, h, dims, starts = -sp.csr_array(data["A"]), data["b"], data["dims"], data["param_prob"].var_id_to_col
    if dims.p3d or getattr(dims, "pnd", None):
        raise SpecError(f"{name} needs power cones, which are not supported. Use cvxpy's default, approx=True.")
    if not np.isfinite(M.data).all() or not (h > -np.inf).all():
        raise SpecError(f"{name} holds a NaN, or an infinity that nothing meets. Use finite numbers.")
    M.eliminate_zeros()
    cones, layout = _sorted_by_cone(M, h, dims)
    M, h = sp.csc_array(layout @ M), layout @ h
    M.eliminate_zeros()
    named = np.concatenate([starts[each.id] + np.arange(each.size) for each in ours])
    helpers = np.append(named[v.size :], np.setdiff1d(np.arange(M.shape[1]), named))
    H = sp.csr_array(M[:, helpers]) if len(helpers) else None
    return sp.csr_array(M[:, named[: v.size]]), h, ConicSet(cones, H)


def _sorted_by_cone(M: sp.csr_array, h: Array, dims: Any) -> tuple[tuple[Cone, ...], sp.csr_array]:
    """Our cones, and the matrix that takes cvxpy's rows to theirs."""
    equalities, inequalities = np.arange(dims.zero), dims.zero + np.arange(dims.nonneg)
    inequalities = inequalities[np.isfinite(h[inequalities])]
    is_bound = np.diff(M.indptr)[inequalities] == 1  # kept apart, so that solvers can meet them exactly
    runs = [(Zero, equalities), (Nonnegative, inequalities[is_bound]), (Nonnegative, inequalities[~is_bound])]
    linear = [kind(np.ones(len(rows), int)) for kind, rows in runs if len(rows)]
    curved, layout = from_cvxpy(dims, np.concatenate([rows for _, rows in runs]), partial(_is_rotated, M))
    return (*linear, *curved), layout


def _is_rotated(M: sp.csr_array, heads: Array, sizes: Array) -> Array:
    """The cones whose first two rows share a variable, as u + v and u − v do."""
    found = sizes > 1
    found[found] = M[heads[found]].multiply(M[heads[found] + 1]).count_nonzero(axis=1) > 0
    return found
