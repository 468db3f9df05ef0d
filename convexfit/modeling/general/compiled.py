"""A cvxpy problem compiled once for one solver, and then solved in any units."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.chain import Chain
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.solver_inverse_data import SolverInverseData
from cvxpy.settings import PARAM_PROB, SOLUTION_PRESENT
from cvxpy.utilities.psd_utils import TriangleKind

from ...engines.backends import Backend, Run
from ...errors import DataError
from ...problem.cones import Cones, Exponential, SecondOrder, Semidefinite
from ...quiet import quietly
from ...spec.arguments import Array
from .program import Power, Program, Units


class Answer(NamedTuple):
    """A run, with the primal point, dual point and unbounded ray that it gave, in the program's own units."""

    run: Run
    x: Array | None = None
    z: Array | None = None
    ray: Array | None = None


class Compiled:
    """`program` is the problem's conic form. Bounds that the solver takes apart from the rows are its last rows."""

    def __init__(self, problem: cp.Problem, backend: Backend) -> None:
        self.backend = backend
        with quietly():
            data, chain, inverse = problem.get_problem_data(backend.name)
        self._solver, self._form = chain.solver, data[PARAM_PROB]
        self._earlier, self._inverse = Chain(reductions=chain.reductions[:-1]), inverse[:-1]
        self._starts: dict[bool, dict[str, Any]] = {False: {}, True: {}}
        form, n = self._form, self._form.x.size
        *P, c, d, A, b = form.apply_parameters(quad_obj=form.has_quad_obj)
        A, b = (sp.csc_array(A), np.array(b, float)) if form.constr_size else (sp.csc_array((0, n)), np.zeros(0))
        self._rows, dims = len(b), form.cone_dims
        # An infinite limit breaks some solvers, so its row becomes 0 ≤ 1.
        if (idle := (b == np.inf) & np.isin(np.arange(len(b)), range(dims.zero, dims.zero + dims.nonneg))).any():
            A, b = sp.csc_array(sp.diags_array(1.0 - idle) @ A), np.where(idle, 1.0, b)
        limits = [np.full(n, np.inf) if own is None else own for own in (form.lower_bounds, form.upper_bounds)]
        self._bounded = [np.flatnonzero(np.isfinite(limit)) for limit in limits]
        if any(map(len, self._bounded)):
            (low, high), eye = self._bounded, sp.eye_array(n, format="csr")
            A = sp.vstack([A, eye[low], -eye[high]], format="csc")
            b = np.concatenate([b, -limits[0][low], limits[1][high]])
        integers = np.array([place[0] for place in (*form.x.boolean_idx, *form.x.integer_idx)], int)
        cones, self._order = _cones(dims, self._solver, self._rows)
        curvature = sp.csc_array(P[0]) if P else sp.csc_array((n, n))
        self.program = Program(curvature, np.ravel(c), float(np.sum(d)), A, b, dims.zero, cones, integers)
        if not all(np.isfinite(part).all() for part in (curvature.data, c, d, A.data, b)):
            raise DataError("The model's data must be finite, apart from the limit of an inequality; got inf or NaN.")
        # A solver of cone programs is given its equalities negated, and a QP solver is not.
        self._signs = np.where(np.arange(self._rows) < dims.zero * (not form.formatted), -1.0, 1.0)

    def solve(self, accuracy: float, seconds: float | None, *, scaled: bool, aimless: bool = False) -> Answer:
        """One run of the solver: as written or in `program.units`, and if `aimless` for any feasible point."""
        program = self.program.scaled if scaled else self.program
        units = self.program.units if scaled else Units(np.ones(len(program.b)), np.ones(len(program.c)), 1.0)
        if aimless:
            program = replace(program, P=program.P * 0, c=program.c * 0)
        form, rows = copy.copy(self._form), self._rows
        arrays = (
            program.P,
            program.c,
            program.d,
            program.A[:rows] if rows < len(program.b) else program.A,
            program.b[:rows],
        )
        form.apply_parameters = lambda quad_obj=False: arrays if quad_obj else arrays[1:]
        for side in ("lower_bounds", "upper_bounds"):
            if getattr(form, side) is not None:
                setattr(form, side, getattr(form, side) / units.columns)
        data, inverse = self._solver.apply(form)
        link = _LastLink(self._solver, accuracy, {} if aimless else self._starts[scaled])
        run = self.backend.run_compiled(form, data, link, SolverInverseData(inverse, self._solver), accuracy, seconds)
        if run.solution is None:
            return Answer(run)
        x = z = ray = None
        if run.status in SOLUTION_PRESENT:
            [point] = run.solution.primal_vars.values()
            x = np.ravel(point) * units.columns
            x[program.integers] = np.round(x[program.integers]) + 0.0
        elif self.backend.name == "CLARABEL":
            ray = np.array(link.raw.x) * units.columns
        duals = [(run.solution.dual_vars or {}).get(constraint.id) for constraint in form.constraints]
        if all(dual is not None for dual in duals):
            z = np.zeros(len(program.b))
            z[self._order] = self._signs * np.concatenate([np.zeros(0), *(np.ravel(dual, "F") for dual in duals)])
            z = self._with_bounds(z * units.rows / units.objective, x)
        return Answer(run, x, z, ray)

    def _with_bounds(self, z: Array, x: Array | None) -> Array:
        """A bound's dual is what the rows leave of the gradient."""
        program, (low, high) = self.program, self._bounded
        if len(z) > self._rows:
            rest = (0 if x is None else program.P @ x + program.c) - program.A.T @ z
            z[self._rows :] = np.maximum(np.concatenate([rest[low], -rest[high]]), 0)
        return z

    def solution(self, answer: Answer) -> Solution:
        """The answer in terms of the problem's own variables and constraints."""
        duals = {}
        if answer.z is not None:
            constraints = self._form.constraints
            parts = np.split(answer.z[self._order] * self._signs, np.cumsum([each.size for each in constraints]))
            duals = {
                each.id: part.item() if each.size == 1 else part for each, part in zip(constraints, parts, strict=False)
            }
        assert answer.x is not None
        point = {self._form.x.id: answer.x}
        found = Solution(cp.OPTIMAL, self.program.objective(answer.x), point, duals, answer.run.solution.attr)
        return self._earlier.invert(found, self._inverse)


class _LastLink:
    """The end of cvxpy's chain alone, so that a run's solution stays in conic terms. It keeps the `raw` result."""

    def __init__(self, solver: Any, accuracy: float, start: dict[str, Any]) -> None:
        self._solver, self._accuracy, self._start = solver, accuracy, start
        self.raw: Any = None

    def solve_via_data(self, form: Any, data: Any, warm: bool, verbose: bool, options: dict[str, Any]) -> Any:
        name = self._solver.name()
        if name == "HIGHS" and form.is_mixed_integer():
            options |= {"mip_rel_gap": self._accuracy, "mip_abs_gap": 0.0}
        # SCS goes on from its last point when asked for more accuracy.
        self.raw = self._solver.solve_via_data(data, name == "SCS", verbose, options, self._start)
        return self.raw

    def invert(self, raw: Any, inverse: Any) -> Solution:
        return self._solver.invert(raw, inverse)


def _cones(dims: Any, solver: Any, count: int) -> tuple[tuple[Cones, ...], Array]:
    """The curved cones in this solver's layout, and the row that each entry of its reported dual belongs to."""
    alphas = [[alpha, 1 - alpha, 0] for alpha in dims.p3d] + [[*alpha, 0] for alpha in dims.pnd]
    sizes = [dims.soc, [k * (k + 1) // 2 for k in dims.psd], [3] * dims.exp, [len(each) for each in alphas]]
    order = np.arange(count)
    _, soc, psd, exp, power = np.split(np.arange(count), np.cumsum([dims.zero + dims.nonneg, *map(sum, sizes[:3])]))
    if dims.psd and solver.PSD_TRIANGLE_KIND == TriangleKind.UPPER:
        pairs = zip(psd[0] + np.cumsum(sizes[1]) - sizes[1], map(np.triu_indices, dims.psd), strict=True)
        psd = np.concatenate([start + j * (j + 1) // 2 + i for start, (i, j) in pairs])
    if dims.exp:
        order[exp] = exp.reshape(-1, 3)[:, solver.EXP_CONE_ORDER].ravel()
        exp = order[exp]
    kinds = zip((SecondOrder, Semidefinite, Exponential), (soc, psd, exp), sizes, strict=False)
    cones: list[Cones] = [kind(rows, np.array(own)) for kind, rows, own in kinds if own]
    if alphas:
        cones.append(Power(power, np.array(sizes[3]), np.concatenate(alphas)))
    return tuple(cones), order
