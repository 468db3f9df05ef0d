"""Clarabel, SCS, PIQP and HiGHS through their own interfaces, which are quicker than cvxpy's and give rays."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...cone_program import ConeProgram, Structure
from ...convex.cones import Exponential, Power, Rotated, SecondOrder, Semidefinite
from ...convex.layouts import for_solver
from .bounds import VariableBounds
from .outcome import Answer, Call

# A nearly infeasible problem, or one with huge solutions, is only given up at this share of the accuracy.
_RAY_ACCURACY = 1e-2
_DENSE_FILL = 0.25  # past this share of entries, PIQP's dense form is the quicker


def interface(structure: Structure, call: Call) -> Callable[[ConeProgram, Call], Answer] | None:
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


def _upper(P: sp.csr_array) -> sp.csc_matrix:
    """The upper triangle of a symmetric matrix."""
    return sp.csc_matrix(sp.triu(P, format="csc") if P.nnz else P.shape)


def _sizes(structure: Structure, *kinds: type) -> list[int]:
    return [size for cone in structure.cones if type(cone) in kinds for size in cone.sizes.tolist()]


def _orders(structure: Structure) -> list[int]:
    return [int((2 * size) ** 0.5) for size in _sizes(structure, Semidefinite)]


def _clarabel(program: ConeProgram, call: Call) -> Answer:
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
    layout = for_solver(structure.linear, structure.cones, triangles_by_columns=True)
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
    return Answer(status, np.array(raw.x), np.array(raw.z) @ layout, raw.iterations)


def _scs(program: ConeProgram, call: Call) -> Answer:
    import scs

    structure = program.structure
    layout = for_solver(structure.linear, structure.cones)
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
    return Answer(statuses.get(code, cp.SOLVER_ERROR), raw["x"], raw["y"] @ layout, raw["info"]["iter"])


def _piqp(program: ConeProgram, call: Call) -> Answer:
    import piqp

    bounds, start = program.derived(VariableBounds), time.perf_counter()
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
        affordable = call.backend.affordable_iterations(start + call.seconds - now, now - trial)
        if affordable < 1:
            return Answer(cp.USER_LIMIT)
        solver.settings.max_iter = affordable
    statuses = {
        piqp.PIQP_SOLVED: cp.OPTIMAL,
        piqp.PIQP_PRIMAL_INFEASIBLE: cp.INFEASIBLE,
        piqp.PIQP_DUAL_INFEASIBLE: cp.UNBOUNDED,
        piqp.PIQP_MAX_ITER_REACHED: cp.USER_LIMIT,
    }
    status, raw = statuses.get(solver.solve(), cp.OPTIMAL_INACCURATE), solver.result
    z = bounds.dual(np.concatenate([-raw.y, raw.z_l]), raw.z_bl, raw.z_bu)
    return Answer(status, np.array(raw.x), z, raw.info.iter)


class _Highs:
    """One HiGHS instance for a structure. Given new vectors, the simplex method goes on from its last basis."""

    def __init__(self, structure: Structure) -> None:
        import highspy

        self.solver: Any = highspy.Highs()
        self._is_loaded = False

    def load(self, program: ConeProgram) -> bool:
        """Whether HiGHS took the numbers."""
        import highspy

        structure, bounds, solver = program.structure, program.derived(VariableBounds), self.solver
        A, lower = bounds.matrix, -program.b[bounds.rows]
        (m, n), upper = A.shape, np.where(bounds.rows < structure.equalities, lower, np.inf)
        if self._is_loaded:
            columns, rows = np.arange(n, dtype=np.int32), np.arange(m, dtype=np.int32)
            statuses = [
                solver.changeColsCost(n, columns, program.c),
                solver.changeColsBounds(n, columns, bounds.lower, bounds.upper),
                solver.changeRowsBounds(m, rows, lower, upper),
            ]
        else:
            layout = n, m, A.nnz, int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize)
            vectors = program.c, bounds.lower, bounds.upper, lower, upper
            is_integer = np.bincount(structure.integers, minlength=n).astype(np.int32)
            statuses = [solver.passModel(*layout, program.d, *vectors, A.indptr, A.indices, A.data, is_integer)]
        self._is_loaded = highspy.HighsStatus.kError not in statuses
        return self._is_loaded


def _highs(program: ConeProgram, call: Call) -> Answer:
    import highspy

    structure, bounds = program.structure, program.derived(VariableBounds)
    instance = _Highs(structure) if len(structure.integers) else structure.derived(_Highs)
    solver, settings = instance.solver, call.settings(structure)
    settings["time_limit"] = settings.get("time_limit", np.inf) + solver.getRunTime()  # its clock never goes back
    for name, value in ({"output_flag": call.verbose} | settings).items():
        solver.setOptionValue(name, value)
    if not instance.load(program):
        return Answer(cp.SOLVER_ERROR, error="HIGHS refused the size of the model's numbers")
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
    if status == cp.INFEASIBLE and not len(structure.integers) and (ray := solver.getDualRay())[1]:
        of_rows, of_columns = ray[2], -ray[2] @ bounds.matrix
    elif status in cp.settings.INF_OR_UNB or not raw.value_valid:
        return Answer(status, iterations=iterations)
    elif not raw.dual_valid:
        return Answer(status, x, iterations=iterations)
    return Answer(status, x, bounds.dual(of_rows, np.maximum(of_columns, 0), np.maximum(-of_columns, 0)), iterations)
