"""Rows for what only cvxpy can read: a user's constraint function, or a term with no conjugate."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..errors import ConvexFitError, SpecError
from ..linalg.matrices import Array
from ..quiet import quietly
from ..spec.arguments import brief
from ..spec.constraints import written
from ..spec.term import Term
from .cones import Exponential, Semidefinite
from .rotated import Rotated, boosted
from .rows import AT_LEAST_ZERO, ZERO, Affine, Rows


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


def add_function(rows: Rows, function: Callable[[Any], Any], coefficients: Affine) -> None:
    _add(rows, coefficients, lambda x, t: list(map(_unsquared, constraints_of(function, x))), written(function))


def _unsquared(constraint: Any) -> Any:
    """Squares at most c as lengths at most √c. cvxpy's cone for a square holds 1 + c, which loses a small c."""
    import cvxpy as cp
    from cvxpy.atoms.elementwise.power import Power

    if not isinstance(constraint, cp.constraints.Inequality):
        return constraint
    left, limit = constraint.args
    if not (
        left.args and limit.is_constant() and limit.is_nonneg() and limit.value is not None and left.args[0].is_affine()
    ):
        return constraint
    if isinstance(left, Power) and left.p.value == 2:
        return cp.abs(left.args[0]) <= np.sqrt(limit.value)
    if (
        isinstance(left, cp.quad_over_lin)
        and constraint.size == 1
        and left.args[1].is_constant()
        and left.args[1].value
    ):
        radius = float(np.sqrt(limit.value * left.args[1].value).item())
        return cp.norm2(left.args[0].flatten("C")) <= radius if radius else left.args[0] == 0
    return constraint


def add_ceiling(rows: Rows, term: Term, vector: Affine, w: Array, factor: float, sign: int = 1) -> Array:
    """A new variable that is at least factor · term(sign · vector)."""
    ceiling = rows.variables(1)
    _add(rows, vector, lambda v, t: [factor * expression_of(term, sign * v, w) <= t], repr(term), ceiling)
    return ceiling


def _check_leaves(rows: Rows, problem: Any, ours: set[int], name: str) -> None:
    theirs = {variable.id: variable for variable in problem.variables() if variable.id not in ours}
    for shared in rows.borrowed & theirs.keys():
        raise SpecError(
            f"{name} shares the variable {theirs[shared]} with another constraint. Join them in one function."
        )
    rows.borrowed |= theirs.keys()
    if problem.is_mixed_integer():
        raise SpecError(f"{name} has integer or boolean variables, so it is not convex. Make them continuous.")
    for parameter in problem.parameters():
        if parameter.value is None:
            raise SpecError(f"{name} uses the parameter {parameter}, which has no value. Set it first.")


def _add(
    rows: Rows, vector: Affine, write: Callable[[Any, Any], list[Any]], name: str, top: Array | None = None
) -> None:
    import cvxpy as cp

    with quietly():
        v, t = cp.Variable(len(vector.offset)), cp.Variable()
        problem = cp.Problem(cp.Minimize(cp.sum(v) + t), write(v, t))
        if not problem.constraints:
            return
        _check_leaves(rows, problem, {v.id, t.id}, name)
        try:
            data = problem.get_problem_data(cp.SCS, ignore_dpp=True)[0]
        except (cp.SolverError, ValueError) as error:
            raise SpecError(f"cvxpy cannot put {name} in conic form ({error}). Rewrite it.") from error
    # cvxpy's form is: b − A u lies in the cones, where u holds v, t and helper variables of its own.
    G, h, dims, starts = -sp.csc_array(data["A"]), data["b"], data["dims"], data["param_prob"].var_id_to_col
    if dims.p3d or getattr(dims, "pnd", None):
        raise SpecError(f"{name} needs power cones, which are not supported. Use cvxpy's default, approx=True.")
    if not np.isfinite(G.data).all() or not (h > -np.inf).all():
        raise SpecError(f"{name} holds a NaN, or an infinity that nothing meets. Use finite numbers.")
    seen = starts[v.id] + np.arange(v.size)
    own = np.setdiff1d(np.arange(G.shape[1]), [*seen, starts[t.id]])
    inner = G[:, seen] @ vector.matrix(rows.width)
    parts = [(np.arange(rows.width), sp.csr_array(inner))]
    parts += [] if top is None else [(top, sp.csr_array(G[:, [starts[t.id]]]))]
    parts += [(rows.variables(len(own)), sp.csr_array(G[:, own]))] * bool(len(own))
    whole = Affine(parts, h + G[:, seen] @ vector.offset)
    whole = Affine([(np.arange(rows.width), whole.matrix(rows.width))], whole.offset)
    place = dims.zero + dims.nonneg
    rows.add(whole.take(np.arange(dims.zero)), ZERO)
    inequalities = dims.zero + np.flatnonzero(np.isfinite(h[dims.zero : place]))
    single = np.diff(whole.parts[0][1].indptr)[inequalities] == 1  # kept apart, so that they are met exactly
    for chosen in (inequalities[single], inequalities[~single]):
        rows.add(whole.take(chosen), AT_LEAST_ZERO)
    if dims.soc:
        sizes, chosen = np.array(dims.soc), slice(place, place := place + sum(dims.soc))
        M, offset, boosts = boosted(whole.parts[0][1][chosen], whole.offset[chosen], sizes, rows.boosts.get(rows.count))
        added = rows.add(Affine([(np.arange(rows.width), M)], offset), ZERO)
        rows.cones.append(Rotated(np.arange(added.start, added.stop), sizes, boosts))
    orders = np.array(dims.psd, int)
    for kind, sizes in (Semidefinite, orders * (orders + 1) // 2), (Exponential, np.full(dims.exp, 3)):
        if len(sizes):
            added = rows.add(whole.take(np.arange(place, place := place + sum(sizes))), ZERO)
            rows.cones.append(kind(np.arange(added.start, added.stop), sizes))
