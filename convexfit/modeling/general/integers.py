"""Programs with whole numbers. There is no dual to check, so the search over them is taken on trust.

The rest is not: with the integers fixed where the solver left them, what remains is solved and checked as usual.
"""

from __future__ import annotations

import time
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...certify.certificate import Certificate, Verdict
from ...certify.general.units import units
from ...cone_program import ConeProgram, Point
from ...conic.backends import Backend
from ...linalg.matrices import Array
from ..diagnostics import OUT_OF_TIME, Code
from . import related
from .choosing import classify, suited
from .frames import Frame, equilibrated
from .outcome import ADVICE, UNBOUNDED, Outcome, Task
from .runs import NOT_APPLICABLE, Call, Run
from .search import logged_run, not_applicable, search

GAP_SHARE = 1e-2  # of `tol`, for the solver's search; the rest is left for the fixed program


def search_integers(program: ConeProgram, task: Task) -> Outcome:
    backends = [task.named] if task.named else suited(program.structure)
    kind = classify(program.structure)
    advice = 'Install SCIP, which is the extra "convexfit[scip]", or another solver for it that cvxpy supports.'
    outcome = Outcome(Code.NO_SOLVER, f"No installed solver takes this {kind}. {advice}")
    for backend in backends:
        # The solvers' tolerances are absolute and no check would notice a search that they misled, so rescale at once.
        for frame in (equilibrated(program), Frame(program)):
            outcome = _attempt(frame, backend, task)._replace(solver=backend.name)
            if outcome.code in (Code.SOLVED, Code.INFEASIBLE, Code.UNBOUNDED, Code.LIMIT):
                return outcome
    return outcome


def _run(frame: Frame, backend: Backend, task: Task) -> Run:
    seconds = task.deadline - time.perf_counter()
    return logged_run(frame, Call(backend, GAP_SHARE * task.tol, seconds, task.options, task.verbose), task)


def _attempt(frame: Frame, backend: Backend, task: Task) -> Outcome:
    program, found = frame.given, _run(frame, backend, task)
    if found.status == cp.OPTIMAL and found.x is not None:
        objective = frame.program.objective(found.x)
        if GAP_SHARE * abs(objective) > abs(objective - frame.program.d):  # the constant term has loosened the gap
            found = _run(replace(frame, given=replace(program, d=0.0)), backend, task)
    trust = "With integer variables, that rests on the solver's search"
    trust += "." if backend.has_gap else ", at its own default gap."
    if found.status == NOT_APPLICABLE:
        return not_applicable(program, found, task)
    if task.is_late and found.status != cp.OPTIMAL:
        return Outcome(Code.LIMIT, OUT_OF_TIME)
    # Gurobi and ECOS_BB say "infeasible_inaccurate" if a limit came before any feasible point.
    if found.status in cp.settings.INF_OR_UNB and found.status != cp.INFEASIBLE_INACCURATE:
        anywhere = _run(equilibrated(related.feasibility(program)), backend, task.aside("for any feasible point"))
        if anywhere.status in (cp.INFEASIBLE, cp.settings.INFEASIBLE_OR_UNBOUNDED):
            return Outcome(Code.INFEASIBLE, f"Infeasible: the constraints conflict. {trust}")
        if anywhere.status == cp.OPTIMAL and _relaxation(program, task).code == Code.UNBOUNDED:
            return Outcome(Code.UNBOUNDED, UNBOUNDED)
    if (
        found.status == cp.OPTIMAL
        and found.x is not None
        and (rest := _completed(program, frame.primal(found.x), task))
    ):
        return rest._replace(info=f"Solved. The point was checked to be feasible, and is optimal. {trust}")
    if found.status == cp.USER_LIMIT:
        return Outcome(Code.LIMIT, f"{backend.name} reached a limit before it had finished. {ADVICE}")
    if found.error:
        return Outcome(Code.FAILED, f"The solver failed: {found.error.rstrip('.')}. {ADVICE}")
    return Outcome(Code.NUMERICAL, f"No answer passed the check. {ADVICE}")


def _relaxation(program: ConeProgram, task: Task) -> Outcome:
    return search(related.relaxed(program), task.aside("without the integers"))


def _completed(program: ConeProgram, x: Array, task: Task) -> Outcome | None:
    """The best point with these integers, if it is feasible and as good as the solver believed."""
    integers, natural = program.structure.integers, program.derived(units)
    believed, x = program.objective(x), x.copy()
    x[integers] = np.round(x[integers]) + 0.0
    rest = search(related.fixed(program, x), task.aside("with the integers fixed"))
    scale = max(abs(believed), natural.least_objective)
    if rest.point is None or rest.certificate is None or rest.objective > believed + task.tol * scale:
        return None
    certificate = Certificate(Verdict.UNDETERMINED, np.nan, np.nan, rest.certificate.violation)
    return rest._replace(certificate=certificate, point=Point(rest.point.x, np.zeros(len(program.b))))
