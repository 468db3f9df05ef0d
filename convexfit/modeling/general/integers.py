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
from . import auxiliary
from .choosing import classify, suited
from .outcome import ADVICE, UNBOUNDED, Answer, Call, SearchResult, Task
from .runs import NOT_APPLICABLE, logged_run
from .scalings import Scaling, equilibrated
from .search import not_applicable, search

GAP_SHARE = 1e-2  # of `tol`, for the solver's search; the rest is left for the fixed program
RELAXATION_RUNS = 4  # it only shows where the variables lie
OFFSET = 1e3  # a variable this large in the relaxation is counted from there
LEFTOVER = 1e-9  # a limit that this leaves at a smaller share of its row's terms says nothing of the units
USUAL_DIGITS = 5  # numbers within so many powers of ten of 1 give the solvers no trouble
# So many times `tol`, the best point with a solver's integers may be worse or better than the one that it gave.
MOST_WORSE = 10
MOST_BETTER = 1000
SECOND_OPINION = 3  # once there is a point, another scaling gets so many seconds, and so many times what that took


def search_integers(program: ConeProgram, task: Task) -> SearchResult:
    backends = [task.named] if task.named else suited(program.structure)
    if not backends:
        advice = 'Install SCIP, which is the extra "convexfit[scip]", or another solver for it that cvxpy supports.'
        return SearchResult(Code.NO_SOLVER, f"No installed solver takes this {classify(program.structure)}. {advice}")
    brief_task = task.aside("without the integers")._replace(most_runs=RELAXATION_RUNS)
    relaxation = search(auxiliary.relaxed(program), brief_task)
    if relaxation.code == Code.INFEASIBLE:
        return relaxation
    if relaxation.code == Code.UNBOUNDED:  # then so is the program, if it is feasible
        found = search_integers(auxiliary.feasibility(program), task)
        return SearchResult(Code.UNBOUNDED, UNBOUNDED, found.solver) if found.code == Code.SOLVED else found
    for backend in backends:
        outcome = _best(_scalings(program, relaxation.point), backend, task)
        if outcome.code in (Code.SOLVED, Code.INFEASIBLE, Code.LIMIT):
            break
    return outcome._replace(solver=backend.name)


def _scalings(program: ConeProgram, near: Point | None) -> list[Scaling]:
    """The solvers' tolerances are absolute, and no check would notice a search that they misled.

    So an offset comes off, and a model with numbers far from 1 is solved both as written and rescaled.
    """
    origin = None if near is None or peak(near.x) <= OFFSET else np.round(near.x) * (abs(near.x) > OFFSET)
    plain = Scaling(program, "" if origin is None else "centred", origin)
    centred = plain.program
    if origin is not None:
        terms = abs(program.b) + abs(program.structure.A) @ abs(origin)
        centred = replace(centred, b=centred.b * (abs(centred.b) > LEFTOVER * terms))
    rescaled = replace(equilibrated(centred), given=program, origin=origin)
    if not _has_usual_numbers(centred):
        return [plain, rescaled]
    # A solver's tolerance on a cone's value is absolute, so a small quadratic objective is enlarged.
    size = abs(program.objective(near.x) - centred.d) if near else 0
    if centred.structure.P.nnz and 10.0**-USUAL_DIGITS * rescaled.objective < size < 1:
        rows, columns = (sp.eye_array(count, format="csr") for count in program.structure.A.shape)
        return [Scaling(program, "rescaled", origin, rows, columns, size)]
    return [plain]


def _has_usual_numbers(program: ConeProgram) -> bool:
    parts = program.structure.A.data, program.structure.P.data, program.b, program.c
    return all(peak(np.log10(abs(part[part != 0]))) <= USUAL_DIGITS for part in parts)


def _best(scalings: list[Scaling], backend: Backend, task: Task) -> SearchResult:
    """The best checked point in any scaling. Without one, the last scaling's outcome."""
    best = None
    for scaling in scalings:
        outcome = _attempt(scaling, backend, task)
        if outcome.point is not None and (best is None or outcome.objective < best.objective):
            end = time.perf_counter() + SECOND_OPINION * (1 + task.log.seconds)
            best, task = outcome, task._replace(deadline=min(task.deadline, end))
    return best or outcome


def _run(scaling: Scaling, backend: Backend, task: Task) -> Answer:
    seconds = task.deadline - time.perf_counter() if backend.has_clock else np.inf
    return logged_run(scaling, Call(backend, GAP_SHARE * task.tol, seconds, task.options, task.verbose), task)


def _attempt(scaling: Scaling, backend: Backend, task: Task) -> SearchResult:
    program, found = scaling.given, _run(scaling, backend, task)
    if found.status == cp.OPTIMAL and found.x is not None:
        objective, constant = scaling.program.objective(found.x), scaling.program.d
        if GAP_SHARE * abs(objective) > abs(objective - constant):  # the constant term has loosened the gap
            without = replace(program, d=program.d - constant * scaling.objective)
            found = _run(replace(scaling, given=without), backend, task)
    trust = "With integer variables, that rests on the solver's search"
    trust += "." if backend.has_gap else ", at its own default gap."
    point = scaling.primal(found.x) if found.status == cp.OPTIMAL and found.x is not None else None
    if point is not None and (rest := _completed(program, point, task)):
        return rest._replace(info=f"Solved. The point was checked to be feasible, and is optimal. {trust}")
    if found.status == NOT_APPLICABLE:
        return not_applicable(program, found, task)
    if task.is_late:
        return SearchResult(Code.LIMIT, OUT_OF_TIME)
    # Gurobi and ECOS_BB say "infeasible_inaccurate" if a limit came before any feasible point, which is no such claim.
    if found.status in (cp.INFEASIBLE, cp.settings.INFEASIBLE_OR_UNBOUNDED) and _has_no_point(scaling, backend, task):
        return SearchResult(Code.INFEASIBLE, f"Infeasible: the constraints conflict. {trust}")
    if found.status == cp.USER_LIMIT:
        return SearchResult(Code.LIMIT, f"{backend.name} reached a limit before it had finished. {ADVICE}")
    if found.error:
        return SearchResult(Code.FAILED, f"The solver failed: {found.error.rstrip('.')}. {ADVICE}")
    return SearchResult(Code.NUMERICAL, f"No answer passed the check. {ADVICE}")


def _has_no_point(scaling: Scaling, backend: Backend, task: Task) -> bool:
    feasibility = replace(scaling, given=auxiliary.feasibility(scaling.given))
    status = _run(feasibility, backend, task.aside("for any feasible point")).status
    return status in (cp.INFEASIBLE, cp.settings.INFEASIBLE_OR_UNBOUNDED)


def _completed(program: ConeProgram, x: Array, task: Task) -> SearchResult | None:
    """The best point with these integers, if it is feasible and just as good as the solver believed.

    A solver that misjudged its own point, either way, may have misjudged the others.
    """
    integers, whole = program.structure.integers, x.copy()
    whole[integers] = np.round(x[integers]) + 0.0
    rest = search(auxiliary.fixed(program, whole), task.aside("with the integers fixed"))
    if rest.point is None or rest.certificate is None:
        return None
    believed = program.objective(x)
    loss = (program.structure.P @ (x + rest.point.x) / 2 + program.c) @ (rest.point.x - x)  # with no offset in it
    scale = max(min(abs(believed), abs(believed - program.d)), tiny_scale(program))
    allowed = (MOST_WORSE if loss > 0 else MOST_BETTER) * task.tol
    gap = rest.objective - rest.certificate.lower_bound
    rounding = abs(program.c) @ np.spacing(abs(x))
    if abs(loss) > allowed * scale + gap + rounding:
        return None
    certificate = Certificate(Verdict.UNDETERMINED, np.nan, np.nan, rest.certificate.violation)
    return rest._replace(certificate=certificate, point=Point(rest.point.x, np.zeros(len(program.b))))
