"""Run one solver once on a cone program: natively where that is quicker and tells more, otherwise through cvxpy."""

from __future__ import annotations

import time
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...cone_program import ConeProgram, row_peaks
from ...conic.backends import SolverCrash, solver_call
from ...linalg.matrices import Array, or_one, peak
from . import native
from .outcome import Answer, Call, Task
from .restating import Restated
from .scalings import Scaling

NOT_APPLICABLE = "not_applicable"
_FAR = 1e6  # a limit is far off at this distance from 0,
_FURTHER = 30  # and at this many times any that must be reached


def logged_run(scaling: Scaling, call: Call, task: Task) -> Answer:
    start = time.perf_counter()
    found = run(scaling.program, call)
    found = found._replace(seconds=time.perf_counter() - start)
    task.log.seconds += found.seconds
    parts = [f"{call.backend.name} at {call.accuracy:.0e}", scaling.name, task.purpose]
    task.log.steps.append(f"{', '.join(filter(None, parts))}: {found.status}")
    return found


def run(program: ConeProgram, call: Call) -> Answer:
    """Limits that are very far off spoil a solver's accuracy and draw it to far corners, so it first goes without."""
    is_far = _far_rows(program)
    if is_far.any():
        structure, start = program.structure, time.perf_counter()
        near = replace(program, structure=replace(structure, A=structure.A[~is_far]), b=program.b[~is_far])
        found = _run(near, call._replace(start=None if call.start is None else call.start[~is_far]))
        is_within = found.x is not None and (structure.A[is_far] @ found.x + program.b[is_far] >= 0).all()
        if found.status == cp.INFEASIBLE or (found.status in cp.settings.SOLUTION_PRESENT and is_within):
            if found.z is None:
                return found
            z = np.zeros(len(is_far))
            z[~is_far] = found.z
            return found._replace(z=z)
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


def _run(program: ConeProgram, call: Call) -> Answer:
    interface = native.interface(program.structure, call)
    if interface is None:
        return _through_cvxpy(program, call)
    try:
        with solver_call(call.verbose):
            return interface(program, call)
    except SolverCrash as crash:
        return Answer(cp.SOLVER_ERROR, error=str(crash))


def _through_cvxpy(program: ConeProgram, call: Call) -> Answer:
    model = Restated(program, call.backend.name)
    found = call.backend.run(model.problem, call.accuracy, call.seconds, call.options, call.verbose)
    x, z = model.answer(found.solution)
    # That is how a first-order solver says that it met its limit of iterations, however far off it is.
    is_cut_short = call.backend.is_first_order and found.status == cp.OPTIMAL_INACCURATE
    return Answer(cp.USER_LIMIT if is_cut_short else found.status, x, z, found.iterations, found.error)
