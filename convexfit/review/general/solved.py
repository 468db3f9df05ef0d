"""Solve a model, or one made from it, with `optimize`'s machinery and without a trace in the user's objects."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import cvxpy as cp
import numpy as np

from ...modeling.diagnostics import Code, Diagnostics
from ...modeling.model import PreparedModel
from ...modeling.objectives import computable
from ...modeling.request import Request
from ...modeling.results import leaves
from ...quiet import quietly

# Answers are measured against ours, so ours is as accurate as can be certified. None is `optimize`'s default.
TOLERANCES = 1e-9, None
# The tighter tolerance is given up after this many seconds.
PATIENCE = 5.0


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


class Solved:
    """A model that is compiled once, and solved for its parameters' current values."""

    def __init__(self, objective: Any, constraints: Iterable[cp.Constraint]) -> None:
        self.model = PreparedModel(cp.Problem(computable(objective), list(constraints)))

    def __call__(self, time_limit: float | None = None) -> Diagnostics:
        for tol in TOLERANCES:
            found = self.model.solve(
                Request("auto", tol, PATIENCE if tol else time_limit, {}, False), time.perf_counter()
            )
            if found.problem not in (Code.NUMERICAL, Code.FAILED, Code.LIMIT, Code.NOT_APPLICABLE):
                break
        return found
