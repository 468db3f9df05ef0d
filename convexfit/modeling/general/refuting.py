"""Look for a checked proof that a program has no optimum."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from ...cone_program import ConeProgram
from ...linalg.matrices import Array
from ..diagnostics import Code
from . import auxiliary, ray_repair
from .outcome import UNBOUNDED, Search, SearchResult, Task

Question = Callable[[ConeProgram], ConeProgram]

_INFEASIBLE = "Infeasible: the constraints conflict. A combination of them that is a contradiction was checked."
# A question that is only a guess, or only serves to name fewer constraints, is not worth a long search. It gets:
_OPTIONAL_TOL = 1e-3
_OPTIONAL_RUNS = 2
_OPTIONAL_SECONDS = 0.2  # and half of what the solvers have taken so far
_NARROW = 1e-6  # a conflict by a smaller share of its limits may come from data rounded to six digits
_CONCLUSIVE = Code.SOLVED, Code.INFEASIBLE
_PURPOSES: dict[Question, str] = {
    auxiliary.linear_part: "for a point that meets the linear rows",
    auxiliary.feasibility: "for any feasible point",
    auxiliary.least_violation: "for the least violation",
    auxiliary.itself: "for the duals",
    auxiliary.recession: "for a direction of descent",
}


class Refuter:
    """Where a solver's own ray will not do, it has `solve` answer a question about the program, each at most once."""

    def __init__(self, program: ConeProgram, task: Task, solve: Search) -> None:
        self._program, self._task, self._solve = program, task, solve
        self._answers: dict[Question, SearchResult] = {}
        self._hurried: set[Question] = set()

    def _answer(self, question: Question, is_optional: bool = False) -> SearchResult:
        """An optional question gets a short time and a few runs."""
        if question is auxiliary.linear_part and not self._program.structure.cones:
            question = auxiliary.feasibility
        if not self._task.may_ask or (question is auxiliary.linear_part and not self._program.structure.linear):
            return SearchResult(Code.NUMERICAL, "")
        known = self._answers.get(question)
        was_cut_short = known is not None and question in self._hurried and known.code not in _CONCLUSIVE
        if known is None or (was_cut_short and not is_optional):
            self._hurried.discard(question)
            task = self._task.aside(_PURPOSES[question])._replace(may_ask=False)
            if is_optional:
                self._hurried.add(question)
                end = time.perf_counter() + _OPTIONAL_SECONDS + task.log.seconds / 2
                task = task._replace(tol=_OPTIONAL_TOL, most_runs=_OPTIONAL_RUNS, deadline=min(task.deadline, end))
            self._answers[question] = self._solve(question(self._program), task)
        return self._answers[question]

    def _conflict_in(self, question: Question, is_optional: bool = False) -> SearchResult | None:
        if (ray := self._answer(question, is_optional).ray) is None:
            return None
        return self._proved(np.pad(ray, (0, len(self._program.b) - len(ray))))

    def _proved(self, ray: Array) -> SearchResult:
        share = -(self._program.b @ ray) / (abs(self._program.b) @ abs(ray))
        hint = f" They miss by only {share:.0e} of their limits: if the data are rounded, loosen one."
        return SearchResult(Code.INFEASIBLE, _INFEASIBLE + hint if share < _NARROW else _INFEASIBLE, ray=ray)

    def dual(self) -> Array:
        """For a solver that gives none. Polish finds those of an LP or QP."""
        point = self._answer(auxiliary.itself).point if self._program.structure.cones else None
        return np.zeros(len(self._program.b)) if point is None else point.z

    def conflict_near(self, ray: Array | None) -> SearchResult | None:
        checked = None if ray is None else ray_repair.conflict(self._program, ray)
        return None if checked is None else self._proved(checked)

    def quick_conflict(self) -> SearchResult | None:
        return self._conflict_in(auxiliary.linear_part, is_optional=True)

    def infeasible(self, ray: Array | None = None) -> SearchResult | None:
        """The simplex method's ray names the fewest constraints, and an interior-point method's the most."""
        found = self.conflict_near(ray)
        if fewest := self._conflict_in(auxiliary.linear_part, is_optional=found is not None):
            return fewest
        found = found or self._conflict_in(auxiliary.feasibility)
        if not self._program.structure.cones or (not found and self._answer(auxiliary.feasibility).code == Code.SOLVED):
            return found
        least = self._answer(auxiliary.least_violation, is_optional=True)
        if (z := least.point.z if least.point else least.guess) is None:
            return found
        return self.conflict_near(np.delete(z, self._program.structure.equalities)) or found

    def unbounded(self, ray: Array | None = None) -> SearchResult | None:
        program = self._program
        if not program.c.any():
            return None
        if ray is None or not ray_repair.has_descent(program, ray):
            point = self._answer(auxiliary.recession).point
            if point is None or not ray_repair.has_descent(program, point.x):
                return None
        is_feasible = self._answer(auxiliary.feasibility).code == Code.SOLVED
        return SearchResult(Code.UNBOUNDED, UNBOUNDED) if is_feasible else None
