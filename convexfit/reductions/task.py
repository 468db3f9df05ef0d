"""What a reduction is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engines.engine import Point
from ..linalg.matrices import Array
from ..problem.block import Block
from ..problem.excerpt import Kept
from ..problem.problem import Problem, Snapshot
from ..problem.program import Program


class Result(NamedTuple):
    """The problem as seen from the answer, with the dual for that snapshot's rows."""

    snapshot: Snapshot
    point: Point


@dataclass(frozen=True)
class Task:
    solve: Callable[[Program, bool], Point]  # from cold; the flag says that a few digits will do
    polish: Callable[[Program, Array], Point]  # from the program's centre and this dual
    note: Callable[[str], None]

    def on_all_rows(self, problem: Problem, start: Array | None) -> Result:
        if problem.is_factored:
            self.note(f"replaced the {problem.survey.rows:,} rows by their triangular factor")
        elif start is None and problem.is_plain and problem.is_factorable and not problem.is_squared:
            start = least_squares(problem)
        point = self.solve(problem.around(start).program, False)
        if problem.is_squared and problem.is_plain and problem.is_factorable:
            z = point.z.copy()
            z[: problem.p] = problem.factor.least_norm(z[: problem.p], problem.n)
            point = point._replace(z=z)
        return Result(problem.around(point.z), point)


def at_zero(problem: Problem) -> Result:
    no_rows = Kept(Block(np.zeros((1, problem.n)), np.zeros(1)), np.zeros(1, int))
    snapshot = problem.around(kept=no_rows if problem.data.streamed else None)
    return Result(snapshot, Point(snapshot.z, np.zeros(len(snapshot.program.d)), True))


def least_squares(problem: Problem) -> Array:
    """A start that removes b's level and trend, whatever the loss: the least-squares fit, unless outliers rule it."""
    survey, z = problem.survey, problem.factor.inverse @ problem.factor.target
    is_wild = problem.factor.rest > 1e4 * survey.typical_target * np.sqrt(survey.total_weight)
    return np.zeros(problem.p) if is_wild or not np.isfinite(z).all() else z
