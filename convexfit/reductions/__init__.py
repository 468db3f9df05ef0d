"""Ways to solve a large problem as a few small programs. Each wraps any engine.

A tall squared loss needs no loop: `Problem.around` already writes it with the triangular factor's rows.
"""

from __future__ import annotations

from ..linalg.matrices import Array
from ..problem import Problem
from ..spec.conjugates import Box, Diamond
from . import band, worst_rows
from .task import Result, Task, at_zero


def reduce(problem: Problem, task: Task, start: Array | None, near: Array | None, whole: bool = False) -> Result:
    """Solve the problem with the fewest rows that will do, or with all of them if `whole` and they are in memory.

    `start` is an earlier attempt's point. `near` is only a guess, of use in choosing rows.
    """
    shape, rows, fixed = problem.loss_shape, problem.survey.rows, problem.fixed_program
    if not problem.survey.squares[-1] and shape is not None and not fixed.breach(fixed.d).any():
        task.note("b is 0, so the coefficients are 0")
        return at_zero(problem)
    if not problem.is_squared and (problem.data.streamed or (problem.is_tall and not whole)):
        if isinstance(shape, Diamond) and (problem.data.streamed or rows > 6 * worst_rows.batch(problem)):
            return worst_rows.solve(problem, near if start is None else start, task)
        if isinstance(shape, Box) and (problem.data.streamed or rows > 2 * band.size(problem)):
            return band.solve(problem, near if start is None else start, task)
    return task.on_all_rows(problem, start)
