"""Look for a checked proof that a program has no optimum."""

from __future__ import annotations

import time
from collections.abc import Callable

import cvxpy as cp
import numpy as np

from ...cone_program import ConeProgram, Point
from ...linalg.matrices import Array
from ..diagnostics import Code
from . import rays, related
from .choosing import suited
from .frames import Frame
from .outcome import UNBOUNDED, Call, Outcome, Source, Task
from .runs import logged_run
from .schedule import BEFORE_POLISH

Question = Callable[[ConeProgram], ConeProgram]

_INFEASIBLE = "Infeasible: the constraints conflict. A combination of them that is a contradiction was checked."
_UNATTAINED = (
    "The model has no optimum: its best value, or one of its constraints, is only approached as the variables grow "
    "without limit, as in logistic regression on separated classes. Bound the variables, or add a penalty on them."
)
# A question that is only a guess, or only serves to name fewer constraints, is not worth a long search.
_ROUGH, _FEW_RUNS, _OPTIONAL_SECONDS = 1e-3, 2, 0.2
_NARROW = 1e-6  # a conflict by a smaller share of its limits may come from data rounded to six digits
_HALFWAY = -0.5  # between the two values, −1 and 0, that the optimum of `related.escape` can have
_CONCLUSIVE = Code.SOLVED, Code.INFEASIBLE
_PURPOSES: dict[Question, str] = {
    related.linear_part: "for a point that meets the linear rows",
    related.feasibility: "for any feasible point",
    related.least_violation: "for the least violation",
    related.itself: "for the duals",
    related.recession: "for a direction of descent",
}


class Refuter:
    """Where a solver's own ray will not do, it has `solve` answer a question about the program, each at most once."""

    def __init__(self, program: ConeProgram, task: Task, solve: Callable[[ConeProgram, Task], Outcome]) -> None:
        self._program, self._task, self._solve = program, task, solve
        self._answers: dict[Question, Outcome] = {}
        self._hurried: set[Question] = set()

    def _answer(self, question: Question, is_optional: bool = False) -> Outcome:
        """An optional question gets a short time and a few runs."""
        if question is related.linear_part and not self._program.structure.cones:
            question = related.feasibility
        if not self._task.may_ask or (question is related.linear_part and not self._program.structure.linear):
            return Outcome(Code.NUMERICAL, "")
        known = self._answers.get(question)
        if known is None or (question in self._hurried and not is_optional and known.code not in _CONCLUSIVE):
            self._hurried.discard(question)
            task = self._task.aside(_PURPOSES[question])._replace(may_ask=False)
            if is_optional:
                self._hurried.add(question)
                end = time.perf_counter() + _OPTIONAL_SECONDS + task.record.seconds / 2
                task = task._replace(tol=_ROUGH, most_runs=_FEW_RUNS, deadline=min(task.deadline, end))
            self._answers[question] = self._solve(question(self._program), task)
        return self._answers[question]

    def _conflict_in(self, question: Question, is_optional: bool = False) -> Outcome | None:
        if (ray := self._answer(question, is_optional).ray) is None:
            return None
        return self._proved(np.pad(ray, (0, len(self._program.b) - len(ray))))

    def _proved(self, ray: Array) -> Outcome:
        share = -(self._program.b @ ray) / (abs(self._program.b) @ abs(ray))
        hint = f" They miss by only {share:.0e} of their limits: if the data are rounded, loosen one."
        return Outcome(Code.INFEASIBLE, _INFEASIBLE + hint if share < _NARROW else _INFEASIBLE, ray=ray)

    def dual(self) -> Array:
        """For a solver that gives none. Polish finds those of an LP or QP."""
        point = self._answer(related.itself).point if self._program.structure.cones else None
        return np.zeros(len(self._program.b)) if point is None else point.z

    def conflict_near(self, ray: Array | None) -> Outcome | None:
        checked = None if ray is None else rays.conflict(self._program, ray)
        return None if checked is None else self._proved(checked)

    def quick_conflict(self) -> Outcome | None:
        return self._conflict_in(related.linear_part, is_optional=True)

    def infeasible(self, ray: Array | None = None) -> Outcome | None:
        """The simplex method's ray names the fewest constraints, and an interior-point method's the most."""
        found = self.conflict_near(ray)
        if fewest := self._conflict_in(related.linear_part, is_optional=found is not None):
            return fewest
        found = found or self._conflict_in(related.feasibility)
        if not self._program.structure.cones or (not found and self._answer(related.feasibility).code == Code.SOLVED):
            return found
        least = self._answer(related.least_violation, is_optional=True)
        if (z := least.point.z if least.point else least.guess) is None:
            return found
        return self.conflict_near(np.delete(z, self._program.structure.equalities)) or found

    def unbounded(self, ray: Array | None = None) -> Outcome | None:
        program = self._program
        if not program.c.any():
            return None
        if ray is None or not rays.has_descent(program, ray):
            point = self._answer(related.recession).point
            if point is None or not rays.has_descent(program, point.x):
                return None
        is_feasible = self._answer(related.feasibility).code == Code.SOLVED
        return Outcome(Code.UNBOUNDED, UNBOUNDED) if is_feasible else None

    def unattained(self, point: Point, gap: float, source: Source | None) -> Outcome | None:
        """A refusal, if this all but optimal point is only one on a way to infinity."""
        if source is None or not self._program.structure.cones:
            return None
        if (escape := related.escape(self._program, point, gap, source.auxiliary_columns)) is None:
            return None
        # A plain optimum of 0 changes nothing, so it needs no check.
        task = self._task.aside("for a way to infinity")._replace(may_ask=False)
        call = Call(suited(escape.structure)[0], BEFORE_POLISH, task.deadline - time.perf_counter(), {}, task.verbose)
        glance = logged_run(Frame(escape), call, task)
        if glance.status == cp.OPTIMAL and glance.x is not None and escape.objective(glance.x) > _HALFWAY:
            return None
        return Outcome(Code.NUMERICAL, _UNATTAINED) if self._solve(escape, task).objective < _HALFWAY else None
