"""A model as its writer meant it, in terms that cvxpy reads the same way."""

from __future__ import annotations

import cvxpy as cp

from .quadratics import with_squares
from .screening import refuse_broadcasts
from .trees import nodes


def as_meant(problem: cp.Problem) -> cp.Problem:
    """The problem with its variables and its constraints' ids unchanged. Raises if a line is ambiguous."""
    everything = list(nodes([problem.objective, *problem.constraints]))
    refuse_broadcasts(everything)
    return with_squares(problem, everything)
