"""Solve a model, or one made from it, with `optimize`'s machinery and without a trace in the user's objects."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import cvxpy as cp
import numpy as np

from ...linalg.matrices import Array
from ...modeling.diagnostics import Code, Diagnostics
from ...modeling.model import PreparedModel
from ...modeling.objectives import computable
from ...modeling.request import Request
from ...modeling.results import leaves
from ...quiet import quietly
from .entries import Entries

# Answers are measured against ours, so we first try for this tolerance, for so many seconds. Then for the default one.
TIGHT_TOLERANCE, TIGHT_SECONDS = 1e-9, 5.0
_UNDECIDED = Code.NUMERICAL, Code.FAILED, Code.LIMIT, Code.NOT_APPLICABLE


@contextmanager
def borrowed(problem: cp.Problem) -> Iterator[None]:
    """Put the values of the problem's variables and duals back afterwards."""
    with quietly(), np.errstate(all="ignore"):
        held = [(leaf, leaf._value) for leaf in leaves(problem)]
        try:
            yield
        finally:
            for leaf, value in held:
                leaf._value = value


class ReusedModel:
    """A problem with another objective, and perhaps other constraints. It is compiled once, for all its parameters."""

    def __init__(self, problem: cp.Problem, objective: Any, constraints: Iterable[cp.Constraint] | None = None) -> None:
        self._problem = problem
        constraints = problem.constraints if constraints is None else constraints
        self.model = PreparedModel(cp.Problem(computable(objective), list(constraints)))

    def solve(self, time_limit: float | None = None) -> Diagnostics:
        """This leaves the solution in the variables, so the problem must be borrowed."""
        found = self._solve(TIGHT_TOLERANCE, TIGHT_SECONDS)
        return self._solve(None, time_limit) if found.problem in _UNDECIDED else found

    def _solve(self, tol: float | None, seconds: float | None) -> Diagnostics:
        return self.model.solve(Request("auto", tol, seconds, {}, False), time.perf_counter())

    def optimum(self) -> Array | None:
        """The entries of the problem's variables, if a solution is certified."""
        with borrowed(self._problem):
            return Entries(self._problem.variables()).current() if self.solve() else None
