"""Leave an outcome in a cvxpy problem, as its own `solve` would. cvxpy has no public way to do all of this."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats
from cvxpy.reductions.solution import Solution, failure_solution

from ..linalg.matrices import Array
from ..quiet import quietly
from .diagnostics import Code, Diagnostics
from .trees import sense

# What a route gives for a model. There is a solution only on code 0.
Reply = tuple[Diagnostics, Solution | None]
_STATUSES = {Code.INFEASIBLE: cp.INFEASIBLE, Code.UNBOUNDED: cp.UNBOUNDED, Code.LIMIT: cp.USER_LIMIT}


def leaves(problem: cp.Problem) -> list[Any]:
    """The variables and the duals."""
    return [*problem.variables(), *(dual for each in problem.constraints for dual in each.dual_variables)]


def clear(problem: cp.Problem) -> None:
    for leaf in leaves(problem):
        leaf.save_value(None)
    problem._value = problem._status = problem._solution = problem._solver_stats = None


def store(problem: cp.Problem, solution: Solution, is_evaluable: bool) -> float:
    """Set the values, and give the objective: cvxpy's if it is evaluable and finite, and else the solution's own."""
    for variable in problem.variables():
        if variable.id not in solution.primal_vars:  # it occurs only in x**0, so any value will do
            solution.primal_vars[variable.id] = variable.project(np.zeros(variable.shape))
        variable.save_value(solution.primal_vars[variable.id])
    with quietly():
        for constraint in problem.constraints:
            if constraint.id in solution.dual_vars:
                constraint.save_dual_value(solution.dual_vars[constraint.id])
        value = problem.objective.value if is_evaluable else np.nan
    if np.isfinite(value) or solution.opt_val is None:
        solution.opt_val = value
    problem._value, problem._status, problem._solution = solution.opt_val, solution.status, solution
    return float(problem.value)


def store_failure(problem: cp.Problem, code: Code) -> None:
    status = _STATUSES.get(code, cp.SOLVER_ERROR)
    if code in (Code.INFEASIBLE, Code.UNBOUNDED):
        solution = failure_solution(status)
        solution.opt_val *= sense(problem)
        problem.unpack(solution)
    else:
        problem._status = status  # unpack takes no other status without values


def store_statistics(problem: cp.Problem, found: Diagnostics, iterations: int | None = None) -> None:
    problem._solver_stats = SolverStats(found.solver, found.solver_seconds, num_iters=iterations)
    problem._compilation_time = found.modeling_seconds


def copy_outcome(source: cp.Problem, target: cp.Problem) -> None:
    """For two problems with the same variables and constraints."""
    for name in ("_status", "_value", "_solution", "_solver_stats", "_compilation_time"):
        setattr(target, name, getattr(source, name, None))


class Scatter:
    """Sets a problem's values straight from a vector, of which each is an entry or minus an entry."""

    def __init__(self, problem: cp.Problem, targets: list[Any], places: Array, signs: Array) -> None:
        self._problem, self._places, self._signs = problem, places, signs
        ends = np.cumsum([np.size(leaf.value) for leaf in targets], dtype=int).tolist()
        # A scalar is picked by its place, and a vector by a slice. Only a matrix needs a shape as well.
        self._flat, self._shaped = [], []
        for leaf, start, end in zip(targets, [0, *ends], ends, strict=False):
            shape = np.shape(leaf.value)
            if len(shape) > 1:
                self._shaped.append((leaf.save_value, slice(start, end), shape))
            else:
                self._flat.append((leaf.save_value, slice(start, end) if shape else start))

    @classmethod
    def learnt(cls, problem: cp.Problem, probe: Array, others: set[int]) -> Scatter | None:
        """From a problem that holds the values of `probe`, whose entries all differ. It skips the ids `others`."""
        targets = [leaf for leaf in leaves(problem) if leaf.id not in others and leaf.value is not None]
        if not all(isinstance(leaf.value, np.ndarray | float) and np.isrealobj(leaf.value) for leaf in targets):
            return None
        values, order = np.concatenate([leaf.value for leaf in targets], axis=None), np.argsort(abs(probe))
        places = order[np.searchsorted(abs(probe), abs(values), sorter=order) % len(probe)]
        signs = values / probe[places]
        return cls(problem, targets, places, signs) if (abs(signs) == 1).all() else None

    def store(self, vector: Array, objective: float) -> None:
        values, problem = vector[self._places] * self._signs, self._problem
        for save, place in self._flat:
            save(values[place])
        for save, place, shape in self._shaped:
            save(values[place].reshape(shape))
        problem._value, problem._status = objective, cp.OPTIMAL
        problem._solution = Solution(cp.OPTIMAL, objective, {}, {}, {})
