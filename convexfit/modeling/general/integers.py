"""Programs with whole numbers. There is no dual to check, so the search over them is taken on trust.

The rest is not: with the integers fixed where the solver left them, what remains is solved and checked as usual.
"""

from __future__ import annotations

import time
from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ...certify.certificate import Certificate, Verdict
from ...certify.general.sizes import tiny_scale
from ...cone_program import ConeProgram, Point
from ...conic.backends import Backend
from ...linalg.matrices import Array, peak
from ..diagnostics import OUT_OF_TIME, Code
from . import related
from .choosing import classify, suited
from .frames import Frame, equilibrated
from .outcome import ADVICE, UNBOUNDED, Call, Outcome, Run, Task
from .runs import NOT_APPLICABLE, logged_run
from .search import not_applicable, search

GAP_SHARE = 1e-2  # of `tol`, for the solver's search; the rest is left for the fixed program
RELAXATION_RUNS = 4  # it only shows where the variables lie
OFFSET = 1e3  # a variable this large in the relaxation is counted from there
LEFTOVER = 1e-9  # a limit that this leaves at a smaller share of its row's terms says nothing of the units
USUAL_DIGITS = 5  # numbers within so many powers of ten of 1 give the solvers no trouble
# So many times `tol`, the best point with a solver's integers may be worse or better than the one that it gave.
OVERRATED, UNDERRATED = 10, 1000
SECOND_OPINION = 3  # once there is a point, another frame gets so many seconds, and so many times what that took


def search_integers(program: ConeProgram, task: Task) -> Outcome:
    backends = [task.named] if task.named else suited(program.structure)
    if not backends:
        advice = 'Install SCIP, which is the extra "convexfit[scip]", or another solver for it that cvxpy supports.'
        return Outcome(Code.NO_SOLVER, f"No installed solver takes this {classify(program.structure)}. {advice}")
    brief_task = task.aside("without the integers")._replace(most_runs=RELAXATION_RUNS)
    relaxation = search(related.relaxed(program), brief_task)
    if relaxation.code == Code.INFEASIBLE:
        return relaxation
    if relaxation.code == Code.UNBOUNDED:  # then so is the program, if it is feasible
        found = search_integers(related.feasibility(program), task)
        return Outcome(Code.UNBOUNDED, UNBOUNDED, found.solver) if found.code == Code.SOLVED else found
    for backend in backends:
        outcome = _best(_frames(program, relaxation.point), backend, task)
        if outcome.code in (Code.SOLVED, Code.INFEASIBLE, Code.LIMIT):
            break
    return outcome._replace(solver=backend.name)


def _frames(program: ConeProgram, near: Point | None) -> list[Frame]:
    """The solvers' tolerances are absolute, and no check would notice a search that they misled.

    So an offset comes off, and a model with numbers far from 1 is solved both as written and rescaled.
    """
    origin = None if near is None or peak(near.x) <= OFFSET else np.round(near.x) * (abs(near.x) > OFFSET)
    plain = Frame(program, "" if origin is None else "centred", origin)
    terms = abs(program.b) if origin is None else abs(program.b) + abs(program.structure.A) @ abs(origin)
    shifted = replace(plain.program, b=plain.program.b * (abs(plain.program.b) > LEFTOVER * terms))
    parts = shifted.structure.A.data, shifted.structure.P.data, shifted.b, shifted.c
    rescaled = replace(equilibrated(shifted), given=program, origin=origin)
    if not all(peak(np.log10(abs(own[own != 0]))) <= USUAL_DIGITS for own in parts):
        return [plain, rescaled]
    # A solver's tolerance on a cone's value is absolute, so a small objective is enlarged.
    size = abs(program.objective(near.x) - plain.program.d) if near else 0
    if not (shifted.structure.P.nnz and 10.0**-USUAL_DIGITS * rescaled.objective < size < 1):
        return [plain]
    rows, columns = (sp.eye_array(count, format="csr") for count in program.structure.A.shape)
    return [Frame(program, "rescaled", origin, rows, columns, size)]


def _best(frames: list[Frame], backend: Backend, task: Task) -> Outcome:
    """The best checked point in any frame. Without one, the last frame's outcome."""
    best = None
    for frame in frames:
        outcome = _attempt(frame, backend, task)
        if outcome.point is not None and (best is None or outcome.objective < best.objective):
            end = time.perf_counter() + SECOND_OPINION * (1 + task.record.seconds)
            best, task = outcome, task._replace(deadline=min(task.deadline, end))
    return best or outcome


def _run(frame: Frame, backend: Backend, task: Task) -> Run:
    seconds = task.deadline - time.perf_counter() if backend.has_clock else np.inf
    return logged_run(frame, Call(backend, GAP_SHARE * task.tol, seconds, task.options, task.verbose), task)


def _attempt(frame: Frame, backend: Backend, task: Task) -> Outcome:
    program, found = frame.given, _run(frame, backend, task)
    if found.status == cp.OPTIMAL and found.x is not None:
        objective, constant = frame.program.objective(found.x), frame.program.d
        if GAP_SHARE * abs(objective) > abs(objective - constant):  # the constant term has loosened the gap
            without = replace(program, d=program.d - constant * frame.objective)
            found = _run(replace(frame, given=without), backend, task)
    trust = "With integer variables, that rests on the solver's search"
    trust += "." if backend.has_gap else ", at its own default gap."
    point = frame.primal(found.x) if found.status == cp.OPTIMAL and found.x is not None else None
    if point is not None and (rest := _completed(program, point, task)):
        return rest._replace(info=f"Solved. The point was checked to be feasible, and is optimal. {trust}")
    if found.status == NOT_APPLICABLE:
        return not_applicable(program, found, task)
    if task.is_late:
        return Outcome(Code.LIMIT, OUT_OF_TIME)
    # Gurobi and ECOS_BB say "infeasible_inaccurate" if a limit came before any feasible point, which is no such claim.
    if found.status in (cp.INFEASIBLE, cp.settings.INFEASIBLE_OR_UNBOUNDED) and _has_no_point(frame, backend, task):
        return Outcome(Code.INFEASIBLE, f"Infeasible: the constraints conflict. {trust}")
    if found.status == cp.USER_LIMIT:
        return Outcome(Code.LIMIT, f"{backend.name} reached a limit before it had finished. {ADVICE}")
    if found.error:
        return Outcome(Code.FAILED, f"The solver failed: {found.error.rstrip('.')}. {ADVICE}")
    return Outcome(Code.NUMERICAL, f"No answer passed the check. {ADVICE}")


def _has_no_point(frame: Frame, backend: Backend, task: Task) -> bool:
    aimless = replace(frame, given=related.feasibility(frame.given))
    status = _run(aimless, backend, task.aside("for any feasible point")).status
    return status in (cp.INFEASIBLE, cp.settings.INFEASIBLE_OR_UNBOUNDED)


def _completed(program: ConeProgram, x: Array, task: Task) -> Outcome | None:
    """The best point with these integers, if it is feasible and just as good as the solver believed.

    A solver that misjudged its own point, either way, may have misjudged the others.
    """
    integers, whole = program.structure.integers, x.copy()
    whole[integers] = np.round(x[integers]) + 0.0
    rest = search(related.fixed(program, whole), task.aside("with the integers fixed"))
    if rest.point is None or rest.certificate is None:
        return None
    believed = program.objective(x)
    loss = (program.structure.P @ (x + rest.point.x) / 2 + program.c) @ (rest.point.x - x)  # with no offset in it
    scale = max(min(abs(believed), abs(believed - program.d)), tiny_scale(program))
    allowed = (OVERRATED if loss > 0 else UNDERRATED) * task.tol
    gap = rest.objective - rest.certificate.lower_bound
    rounding = abs(program.c) @ np.spacing(abs(x))
    if abs(loss) > allowed * scale + gap + rounding:
        return None
    certificate = Certificate(Verdict.UNDETERMINED, np.nan, np.nan, rest.certificate.violation)
    return rest._replace(certificate=certificate, point=Point(rest.point.x, np.zeros(len(program.b))))
