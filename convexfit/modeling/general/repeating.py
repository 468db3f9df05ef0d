"""Solve an LP or QP again for new data, starting from the active set of its last answer."""

from __future__ import annotations

import cvxpy as cp

from ...certify.general.optimality import certify
from ...cone_program import ConeProgram, Point
from ...linalg.matrices import Array
from ..backoff import Backoff
from .bounds import VariableBounds
from .candidates import cleaned
from .compiled import Compiled
from .outcome import SearchResult, Task
from .parametric import Parametric
from .polish import guessed_active, polished
from .search import solved

ACTIVE_SET = "active set"
# Learning the map from the parameters costs a compilation for each entry. It waits until the calls so far have cost
# this share of that.
BREAK_EVEN = 1 / 8


class HotStart:
    """`parametric` gives the next program without cvxpy, once it is known that the parameters allow that."""

    def __init__(self, problem: cp.Problem) -> None:
        self._problem = problem
        self.parametric: Parametric | None = None
        self._start: tuple[Array, Array, Array] | None = None  # x, z and the active rows
        self._pending: tuple[ConeProgram, Point] | None = None  # a solver's answer, not yet made into a start
        self._backoff = Backoff()
        self._calls, self._has_tried_map = 0, False

    def note(self, compiled: Compiled, outcome: SearchResult) -> None:
        """Keep what serves the next call from an answer to the program that cvxpy compiled."""
        structure = compiled.program.structure
        if outcome.point is None or structure.cones or len(structure.integers):
            return
        self.keep(compiled.program, outcome)
        self._calls += 1
        entries = sum(each.size for each in self._problem.parameters())
        if not self._has_tried_map and self._calls > max(1, BREAK_EVEN * entries):
            self._has_tried_map, self.parametric = True, Parametric.of(self._problem, compiled)

    def keep(self, program: ConeProgram, outcome: SearchResult) -> None:
        if outcome.point is not None and outcome.solver != ACTIVE_SET:
            self._pending = program, outcome.point

    def outcome(self, program: ConeProgram, task: Task) -> SearchResult | None:
        """The answer, if few rows change."""
        if self._backoff.sits_out():
            return None
        found = self._from_last(program, task)
        self._backoff.note(has_failed=found is None and self._start is not None)
        return found

    def _from_last(self, program: ConeProgram, task: Task) -> SearchResult | None:
        if self._pending:
            before, (x, z, _) = self._pending
            self._pending = None
            x = before.derived(VariableBounds).loosened(before, x)
            self._start = x, z, guessed_active(before, x, z)
        if self._start is None or program.structure.cones:
            return None
        x, z, start = self._start
        if (len(x), len(z)) != (len(program.c), len(program.b)):  # a limit has become infinite, or finite
            return None
        for pair, active in polished(program, x, z, start, task.deadline, is_patient=False):
            for point in cleaned(program, pair):
                if (judgement := certify(program, point, task.tol)).is_optimal:
                    self._start = point.x, point.z, active
                    task.log.steps.append(f"{ACTIVE_SET}, from the last answer")
                    return solved(point, judgement, task.tol, ACTIVE_SET)
        return None
