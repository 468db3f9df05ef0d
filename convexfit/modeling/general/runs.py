"""Run one solver once on a cone program: natively where that is quicker and tells more, otherwise through cvxpy."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...cone_program import ConeProgram, Structure, row_peaks
from ...conic.backends import Backend, SolverCrash, solver_call
from ...convex.cones import Exponential, Power, Rotated, SecondOrder, Semidefinite
from ...linalg.matrices import Array, or_one, peak
from .bounds import Bounds
from .layouts import for_solver
from .restating import Restated

NOT_APPLICABLE = "not_applicable"
_FAR, _FURTHER = 1e6, 30  # a limit is far off at this distance, and at this many times any that must be reached
# A nearly infeasible problem, or one with huge solutions, is only given up at this share of the accuracy.
_RAY_ACCURACY = 1e-2
_DENSE_FILL = 0.25  # past this share of entries, PIQP's dense form is the quicker
_PIQP_ITERATIONS = 250  # its default
_PIQP_TRIAL = 2  # a run of one iteration also factorises for its starting point


class Run(NamedTuple):
    """With the status "infeasible", `z` may be a dual ray; with "unbounded", `x` may be a primal one."""

    status: str
    x: Array | None = None
    z: Array | None = None
    iterations: int | None = None
    error: str | None = None
    seconds: float = 0.0


class Call(NamedTuple):
    """What a solver is asked for. `start` is a dual point to go on from, with x = 0."""

    backend: Backend
    accuracy: float
    seconds: float
    options: Mapping[str, Any]
    verbose: bool
    start: Array | None = None

    def settings(self, structure: Structure) -> dict[str, Any]:
        return self.backend.settings(self.accuracy, self.seconds, len(structure.integers) > 0)


def run(program: ConeProgram, call: Call) -> Run:
    """Limits that are very far off spoil a solver's accuracy and draw it to far corners, so it first goes without."""
    is_far = _far_rows(program)
    if is_far.any():
        structure, start = program.structure, time.perf_counter()
        near = replace(program, structure=replace(structure, A=structure.A[~is_far]), b=program.b[~is_far])
        found = _run(near, call._replace(start=None if call.start is None else call.start[~is_far]))
        is_within = found.x is not None and (structure.A[is_far] @ found.x + program.b[is_far] >= 0).all()
        if found.status == cp.INFEASIBLE or (found.status in cp.settings.SOLUTION_PRESENT and is_within):
            z = np.zeros(len(is_far))
            z[~is_far] = 0 if found.z is None else found.z
            return found._replace(z=None if found.z is None else z)
        call = call._replace(seconds=call.seconds - (time.perf_counter() - start))
    return _run(program, call)


def _far_rows(program: ConeProgram) -> Array:
    """The inequalities whose boundary is much further from 0 than any of those that keep x from 0."""
    structure = program.structure
    distances = program.b / or_one(row_peaks(structure.A))
    is_inequality = np.zeros(len(distances), bool)
    is_inequality[structure.equalities : structure.linear] = True
    needed = peak(distances[~is_inequality | (distances < 0)])
    return is_inequality & (distances > max(_FAR, _FURTHER * needed))


def _run(program: ConeProgram, call: Call) -> Run:
    native = _native(program.structure, call)
    if native is None:
        return _through_cvxpy(program, call)
    try:
        with solver_call(call.verbose):
            return native(program, call)
    except SolverCrash as crash:
        return Run(cp.SOLVER_ERROR, error=str(crash))


def _native(structure: Structure, call: Call) -> Callable[[ConeProgram, Call], Run] | None:
    """The user's own options go through cvxpy, which knows every solver's spellings."""
    is_continuous, has_rows = not len(structure.integers), structure.A.shape[0] > 0
    has_power = any(isinstance(cone, Power) for cone in structure.cones)
    takers = {
        "CLARABEL": (_clarabel, is_continuous),
        "SCS": (_scs, is_continuous and has_rows and not has_power),
        "PIQP": (_piqp, is_continuous and not structure.cones),
        "HIGHS": (_highs, not structure.cones and not structure.P.nnz),
    }
    native, takes = takers.get(call.backend.name, (None, False))
    return native if takes and not call.options else None


def _through_cvxpy(program: ConeProgram, call: Call) -> Run:
    model = Restated(program, call.backend.name)
    found = call.backend.run(model.problem, call.accuracy, call.seconds, call.options, call.verbose)
    x, z = model.answer(found.solution)
    # That is how a first-order solver says that it met its limit of iterations, however far off it is.
    is_cut_short = call.backend.is_first_order and found.status == cp.OPTIMAL_INACCURATE
    return Run(cp.USER_LIMIT if is_cut_short else found.status, x, z, found.iterations, found.error)


def _upper(P: sp.csr_array) -> sp.csc_matrix:
    """The upper triangle of a symmetric matrix."""
    return sp.csc_matrix(sp.triu(P, format="csc") if P.nnz else P.shape)


def _sizes(structure: Structure, *kinds: type) -> list[int]:
    return [size for cone in structure.cones if type(cone) in kinds for size in cone.sizes.tolist()]


def _orders(structure: Structure) -> list[int]:
    return [int((2 * size) ** 0.5) for size in _sizes(structure, Semidefinite)]


def _clarabel(program: ConeProgram, call: Call) -> Run:
    import clarabel

    structure = program.structure
    cones = [
        clarabel.ZeroConeT(structure.equalities),
        clarabel.NonnegativeConeT(structure.linear - structure.equalities),
    ]
    cones += map(clarabel.SecondOrderConeT, _sizes(structure, SecondOrder, Rotated))
    cones += map(clarabel.PSDTriangleConeT, _orders(structure))
    cones += [clarabel.ExponentialConeT() for _ in _sizes(structure, Exponential)]
    for cone in structure.cones:
        for alphas in np.split(cone.alphas, cone.starts[1:]) if isinstance(cone, Power) else ():
            # It panics unless the exponents add up to 1 in its own order of summation.
            exponents = [*alphas[:-2], 1 - sum(alphas[:-2].tolist())]
            cones.append(clarabel.PowerConeT(alphas[0]) if len(alphas) == 3 else clarabel.GenPowerConeT(exponents, 1))
    settings = clarabel.DefaultSettings()
    rays = dict.fromkeys(("tol_infeas_abs", "tol_infeas_rel"), call.accuracy * _RAY_ACCURACY)
    for name, value in (call.settings(structure) | rays | {"verbose": call.verbose}).items():
        setattr(settings, name, value)
    layout = for_solver(structure, triangles_by_columns=True)
    A = sp.csc_matrix(-(layout @ structure.A))
    raw = clarabel.DefaultSolver(_upper(structure.P), program.c, A, layout @ program.b, cones, settings).solve()
    statuses = {
        "Solved": cp.OPTIMAL,
        "PrimalInfeasible": cp.INFEASIBLE,
        "AlmostPrimalInfeasible": cp.INFEASIBLE,
        "DualInfeasible": cp.UNBOUNDED,
        "AlmostDualInfeasible": cp.UNBOUNDED,
        "MaxIterations": cp.USER_LIMIT,
        "MaxTime": cp.USER_LIMIT,
    }
    # When it stalls, its last point is still worth a look.
    status = statuses.get(str(raw.status), cp.OPTIMAL_INACCURATE)
    return Run(status, np.array(raw.x), np.array(raw.z) @ layout, raw.iterations)


def _scs(program: ConeProgram, call: Call) -> Run:
    import scs

    structure, layout = program.structure, for_solver(program.structure)
    data = {"A": sp.csc_matrix(-(layout @ structure.A)), "b": layout @ program.b, "c": program.c}
    data |= {"P": _upper(structure.P)} if structure.P.nnz else {}
    cones = {
        "z": structure.equalities,
        "l": structure.linear - structure.equalities,
        "q": _sizes(structure, SecondOrder, Rotated),
        "s": _orders(structure),
        "ep": len(_sizes(structure, Exponential)),
    }
    solver = scs.SCS(
        data, cones, verbose=call.verbose, eps_infeas=call.accuracy * _RAY_ACCURACY, **call.settings(structure)
    )
    if call.start is None:
        raw = solver.solve(warm_start=False)
    else:
        y = layout @ call.start / ((layout * layout) @ np.ones(len(call.start)))  # the rows of `layout` are orthogonal
        raw = solver.solve(warm_start=True, x=np.zeros(len(program.c)), y=y, s=data["b"])
    code = raw["info"]["status_val"]
    if code == scs.SIGINT:
        raise KeyboardInterrupt
    statuses = {
        scs.SOLVED: cp.OPTIMAL,
        scs.SOLVED_INACCURATE: cp.USER_LIMIT,
        scs.INFEASIBLE: cp.INFEASIBLE,
        scs.INFEASIBLE_INACCURATE: cp.INFEASIBLE,
        scs.UNBOUNDED: cp.UNBOUNDED,
        scs.UNBOUNDED_INACCURATE: cp.UNBOUNDED,
    }
    return Run(statuses.get(code, cp.SOLVER_ERROR), raw["x"], raw["y"] @ layout, raw["info"]["iter"])


def _piqp(program: ConeProgram, call: Call) -> Run:
    import piqp

    bounds, start = program.derived(Bounds), time.perf_counter()
    k, limits = bounds.equalities, -program.b[bounds.rows]
    P, A = program.structure.P, bounds.matrix
    is_dense = P.nnz + A.nnz > _DENSE_FILL * (P.shape[0] + A.shape[0]) * P.shape[0]
    solver = piqp.DenseSolver() if is_dense else piqp.SparseSolver()
    for name, value in (call.settings(program.structure) | {"verbose": call.verbose}).items():
        setattr(solver.settings, name, value)
    P, equalities, others = (own.toarray("F") if is_dense else sp.csc_matrix(own) for own in (P, A[:k], A[k:]))
    solver.setup(P, program.c, equalities, limits[:k], others, limits[k:], None, bounds.lower, bounds.upper)
    if call.seconds < np.inf:  # it has no clock, so time one iteration and allow as many as fit
        solver.settings.max_iter, trial = 1, time.perf_counter()
        solver.solve()
        now = time.perf_counter()
        affordable = _PIQP_TRIAL * (start + call.seconds - now) / (now - trial)
        solver.settings.max_iter = int(min(max(affordable, 1), _PIQP_ITERATIONS))
    statuses = {
        piqp.PIQP_SOLVED: cp.OPTIMAL,
        piqp.PIQP_PRIMAL_INFEASIBLE: cp.INFEASIBLE,
        piqp.PIQP_DUAL_INFEASIBLE: cp.UNBOUNDED,
        piqp.PIQP_MAX_ITER_REACHED: cp.USER_LIMIT,
    }
    status, raw = statuses.get(solver.solve(), cp.OPTIMAL_INACCURATE), solver.result
    z = bounds.dual(np.concatenate([-raw.y, raw.z_l]), raw.z_bl, raw.z_bu)
    return Run(status, np.array(raw.x), z, raw.info.iter)


def _highs(program: ConeProgram, call: Call) -> Run:
    import highspy

    structure, bounds, n = program.structure, program.derived(Bounds), len(program.c)
    A, lower = bounds.matrix, -program.b[bounds.rows]
    upper = np.where(bounds.rows < structure.equalities, lower, np.inf)
    is_integer = np.bincount(structure.integers, minlength=n).astype(np.int32)
    solver: Any = highspy.Highs()
    for name, value in ({"output_flag": call.verbose} | call.settings(structure)).items():
        solver.setOptionValue(name, value)
    shape = n, len(lower), A.nnz, int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize)
    vectors = program.c, bounds.lower, bounds.upper, lower, upper
    if (
        solver.passModel(*shape, program.d, *vectors, A.indptr, A.indices, A.data, is_integer)
        == highspy.HighsStatus.kError
    ):
        return Run(cp.SOLVER_ERROR, error="HIGHS refused the size of the model's numbers")
    solver.run()
    codes = highspy.HighsModelStatus
    statuses = {
        codes.kOptimal: cp.OPTIMAL,
        codes.kInfeasible: cp.INFEASIBLE,
        codes.kUnbounded: cp.UNBOUNDED,
        codes.kUnboundedOrInfeasible: cp.settings.INFEASIBLE_OR_UNBOUNDED,
        codes.kTimeLimit: cp.USER_LIMIT,
        codes.kIterationLimit: cp.USER_LIMIT,
    }
    status = statuses.get(solver.getModelStatus(), cp.OPTIMAL_INACCURATE)
    raw, iterations = solver.getSolution(), solver.getInfo().simplex_iteration_count
    x, of_rows, of_columns = np.array(raw.col_value), np.array(raw.row_dual), np.array(raw.col_dual)
    if status == cp.INFEASIBLE and not is_integer.any() and (ray := solver.getDualRay())[1]:
        of_rows, of_columns = ray[2], -ray[2] @ A
    elif status in cp.settings.INF_OR_UNB or not raw.value_valid:
        return Run(status, iterations=iterations)
    elif not raw.dual_valid:
        return Run(status, x, iterations=iterations)
    return Run(status, x, bounds.dual(of_rows, np.maximum(of_columns, 0), np.maximum(-of_columns, 0)), iterations)
