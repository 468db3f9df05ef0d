"""A cvxpy problem compiled once for one solver, and then solved in any units."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.chain import Chain
from cvxpy.reductions.cone_format import format_cone_prog
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC
from cvxpy.reductions.solvers.solver_inverse_data import SolverInverseData
from cvxpy.settings import PARAM_PROB, SOLUTION_PRESENT
from cvxpy.utilities.psd_utils import TriangleKind

from ...conic.backends import Backend, Run
from ...conic.cones import Cones, Exponential, SecondOrder, Semidefinite
from ...errors import DataError
from ...spec.arguments import Array
from .program import Power, Program
from .units import Units


class Answer(NamedTuple):
    """A run, with the primal point, dual point and unbounded ray that it gave, in the units of `Compiled.program`."""

    run: Run
    x: Array | None = None
    z: Array | None = None
    ray: Array | None = None


class Compiled:
    """`program` is the problem's conic form in `units`. Bounds that the solver takes on their own are its last rows."""

    def __init__(self, backend: Backend, solver: Any, form: Any, undo: Callable[[Solution], Solution]) -> None:
        self.backend, self._solver, self._form, self._undo = backend, solver, form, undo
        self._starts: dict[bool, dict[str, Any]] = {False: {}, True: {}}
        n = form.x.size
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
        self._given = Program(curvature, np.ravel(c), float(np.sum(d)), A, b, dims.zero, cones, integers)
        if not all(np.isfinite(part).all() for part in (curvature.data, c, d, A.data, b)):
            raise DataError("The model's data must be finite, apart from the limit of an inequality; got inf or NaN.")
        self.units = Units(self._given)
        self.program = self.units.program
        # A solver of cone programs is given its equalities negated, and a QP solver is not.
        self._signs = np.where(np.arange(self._rows) < dims.zero * (not form.formatted), -1.0, 1.0)

    @classmethod
    def of(cls, problem: cp.Problem, backend: Backend) -> Compiled:
        data, chain, inverse = problem.get_problem_data(backend.name)
        earlier = Chain(reductions=chain.reductions[:-1])
        return cls(backend, chain.solver, data[PARAM_PROB], lambda solution: earlier.invert(solution, inverse[:-1]))

    def for_clarabel(self) -> Compiled:
        """A QP's compiled form needs only another layout of its rows, which is much quicker than compiling again."""
        solver = SOLVER_MAP_CONIC["CLARABEL"]
        return Compiled(Backend("CLARABEL"), solver, format_cone_prog(self._form, solver.EXP_CONE_ORDER), self._undo)

    def solve(self, accuracy: float, seconds: float | None, *, scaled: bool, aimless: bool = False) -> Answer:
        """One run of the solver: in `units` or as written, and if `aimless` for any feasible point."""
        program, columns = self.program if scaled else self._given, self.units.columns
        if aimless:
            program = replace(program, P=program.P * 0, c=program.c * 0)
        form, rows = copy.copy(self._form), self._rows
        A = program.A[:rows] if rows < len(program.b) else program.A
        arrays = program.P, program.c, program.d, A, program.b[:rows]
        form.apply_parameters = lambda quad_obj=False: arrays if quad_obj else arrays[1:]
        for side in ("lower_bounds", "upper_bounds"):
            if scaled and getattr(form, side) is not None:
                setattr(form, side, getattr(form, side) / columns)
        data, inverse = self._solver.apply(form)
        link = _LastLink(self._solver, {} if aimless else self._starts[scaled])
        run = self.backend.run_compiled(form, data, link, SolverInverseData(inverse, self._solver), accuracy, seconds)
        if run.solution is None:
            return Answer(run)
        x = z = ray = None
        if run.status in SOLUTION_PRESENT:
            [point] = run.solution.primal_vars.values()
            point = np.ravel(point)[: len(columns)]  # SCIP and CPLEX append variables of their own
            x = point / (1 if scaled else columns)
            x[program.integers] = np.round(x[program.integers]) + 0.0
        elif self.backend.name == "CLARABEL":
            ray = np.array(link.raw.x) / (1 if scaled else columns)
        duals: list[Any] = [(run.solution.dual_vars or {}).get(constraint.id) for constraint in form.constraints]
        if all(dual is not None for dual in duals):
            z = np.zeros(len(program.b))
            z[self._order] = self._signs * np.concatenate([np.zeros(0), *(np.ravel(dual, "F") for dual in duals)])
            z = self._with_bounds(z if scaled else self.units.dual(z), x)
        return Answer(run, x, z, ray)

    def _with_bounds(self, z: Array, x: Array | None) -> Array:
        """A bound's dual is what the rows leave of the gradient."""
        program, (low, high) = self.program, self._bounded
        if len(z) > self._rows:
            rest = (0 if x is None else program.P @ x + program.c) - program.A.T @ z
            entries = abs(program.A[self._rows :]).sum(axis=1)
            z[self._rows :] = np.maximum(np.concatenate([rest[low], -rest[high]]), 0) / entries
        return z

    def solution(self, answer: Answer) -> Solution:
        """The answer in terms of the problem's own variables and constraints."""
        duals, x = {}, answer.x * self.units.columns
        if answer.z is not None:
            z, start = self.units.given_dual(answer.z)[self._order] * self._signs, 0
            for constraint in self._form.constraints:
                part = z[start : (start := start + constraint.size)]
                duals[constraint.id] = part.item() if constraint.size == 1 else part
        found = Solution(cp.OPTIMAL, self._given.objective(x), {self._form.x.id: x}, duals, answer.run.solution.attr)
        return self._undo(found)


class _LastLink:
    """The end of cvxpy's chain alone, so that a run's solution stays in conic terms. It keeps the `raw` result."""

    def __init__(self, solver: Any, start: dict[str, Any]) -> None:
        self._solver, self._start = solver, start
        self.raw: Any = None

    def solve_via_data(self, form: Any, data: Any, warm: bool, verbose: bool, options: dict[str, Any]) -> Any:
        name = self._solver.name()
        if name == "SCS":
            options["acceleration_interval"] = 2  # saves about as many iterations as the extra digit costs
            if name in self._start:  # go on from the last point, with the step size that it had settled on
                options["scale"] = self._start[name]["info"]["scale"]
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
