"""A cone program written back as a cvxpy problem, so that any of cvxpy's solvers can take it."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...cone_program import ConeProgram
from ...conic import cones as conic
from ...convex.cones import Cone, Exponential, Power, SecondOrder
from ...convex.layouts import for_solver
from ...linalg.matrices import Array
from .bounds import VariableBounds

# These take a quadratic objective as it is. For any other, cvxpy would factorise all of P as a dense matrix.
_QUADRATIC = {"CLARABEL", "COPT", "CPLEX", "DAQP", "GUROBI", "HIGHS", "OSQP", "PIQP", "PROXQP", "SCS", "XPRESS"}


class Restated:
    def __init__(self, program: ConeProgram, solver: str) -> None:
        structure, n = program.structure, len(program.c)
        self._layout = for_solver(structure.linear, structure.cones)
        A, b = self._layout @ structure.A, self._layout @ program.b
        self._x = cp.Variable(n, **_integer_attributes(program))
        # Each constraint with its rows, and the sign that makes its dual the program's.
        self._groups: list[tuple[Any, slice, int]] = []
        if (rows := slice(0, structure.equalities)).stop:
            self._groups.append((A[rows] @ self._x + b[rows] == 0, rows, -1))
        if (rows := slice(structure.equalities, structure.linear)).stop > rows.start:
            self._groups.append((A[rows] @ self._x + b[rows] >= 0, rows, 1))
        domains = [] if len(b) else [cp.Constant(0) <= 1]  # SCS takes no problem without constraints
        for cone, rows in structure.blocks:
            slack = cp.Variable(cone.count)
            domains += _constrained(cone, slack)
            self._groups.append((A[rows] @ self._x + b[rows] - slack == 0, rows, -1))
        objective = program.c @ self._x + program.d + _curvature(structure.P, self._x, solver)
        self.problem = cp.Problem(cp.Minimize(objective), [each for each, *_ in self._groups] + domains)

    def answer(self, solution: Any) -> tuple[Array | None, Array | None]:
        """The primal and the dual point, or ray, as far as the solver gave them."""
        if solution is None:
            return None, None
        x, duals = solution.primal_vars.get(self._x.id), solution.dual_vars or {}
        x = None if x is None else np.array(x, float).ravel()
        if any(duals.get(constraint.id) is None for constraint, *_ in self._groups):
            return x, None
        z = np.zeros(self._layout.shape[0])
        for constraint, rows, sign in self._groups:
            z[rows] = sign * np.ravel(duals[constraint.id])
        return x, z @ self._layout


def _integer_attributes(program: ConeProgram) -> dict[str, Any]:
    """The attributes that mark the integers, and those of them between 0 and 1 as booleans."""
    integers = program.structure.integers
    if not len(integers):
        return {}
    bounds = program.derived(VariableBounds)
    is_boolean = (bounds.lower[integers] >= 0) & (bounds.upper[integers] <= 1)
    marked = {"boolean": integers[is_boolean], "integer": integers[~is_boolean]}
    return {name: (places,) for name, places in marked.items() if len(places)}


def _curvature(P: sp.csr_array, x: Any, solver: str) -> Any:
    """½ xᵀPx."""
    if not P.nnz:
        return 0
    if solver in _QUADRATIC:
        return cp.quad_form(x, cp.psd_wrap(P / 2))
    counts, found = np.diff(P.indptr), 0
    if len(alone := np.flatnonzero(counts == 1)):
        found += cp.sum_squares(cp.multiply(np.sqrt(P.diagonal()[alone] / 2), x[alone]))
    if len(coupled := np.flatnonzero(counts > 1)):
        found += cp.quad_form(x[coupled], cp.psd_wrap(P[coupled][:, coupled] / 2))
    return found


def _constrained(cone: Cone, v: Any) -> list[Any]:
    if isinstance(cone, Power):
        return _power_cones(cone, v)
    kinds = {SecondOrder: conic.SecondOrder, Exponential: conic.Exponential}
    kind = next((own for each, own in kinds.items() if isinstance(cone, each)), conic.Semidefinite)
    return kind(np.arange(cone.count), cone.sizes).constrain(v)


def _power_cones(cone: Power, v: Any) -> list[Any]:
    found, starts = [], cone.starts[cone.sizes == 3]
    if len(starts):
        found.append(cp.PowCone3D(v[starts], v[starts + 1], v[starts + 2], cone.alphas[starts]))
    for start, last in zip(cone.starts[cone.sizes != 3], cone.lasts[cone.sizes != 3], strict=True):
        found.append(cp.PowConeND(v[start:last], v[last], cone.alphas[start:last]))
    return found
