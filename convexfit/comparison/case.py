"""What a comparison needs of a problem, be it a spec with data or a cvxpy model."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from ..conic.backends import SolverCrash, solver_call
from ..errors import InfeasibleError, NoOptimumError
from ..linalg.matrices import Array
from ..review.judgement import Judge
from .rows import Row


class Size(NamedTuple):
    """`rows` are those of A, or a model's scalar constraints. `nonzeros` are those of A, or of a model's constants."""

    variables: int
    rows: int
    nonzeros: int


class Case(Protocol):
    """A point is a vector, as the judge takes it."""

    size: Size

    def posed(self, form: str | None) -> AbstractContextManager[Any]:
        """The cvxpy problem, with nothing compiled or solved yet."""

    def point(self, posed: Any, values: Mapping[int, Any]) -> Array | None:
        """From a back end's values for the posed problem's variables, by their ids."""

    def refined(self, name: str, tol: float, seconds: float | None) -> Row:
        """A run of `solve` or `optimize`."""

    def called(self, function: Callable[..., Any]) -> Row:
        """A run of the user's function, which changes nothing for later runs."""

    def judge(self, tol: float, seconds: float | None) -> Judge:
        """Solve for the reference."""

    def shown(self, point: Array) -> Any:
        """The point as the user gets it."""


def nonzeros(values: Any) -> int:
    return int(values.count_nonzero() if sp.issparse(values) else np.count_nonzero(values))


def status_of(error: BaseException, otherwise: str) -> str:
    """To raise one of two errors is a claim about the problem, and no failure."""
    if isinstance(error, InfeasibleError):
        return "infeasible"
    return "no_optimum" if isinstance(error, NoOptimumError) else otherwise


def timed_call(call: Callable[[], Any], read: Callable[[Any], Row]) -> Row:
    """The row that `read` makes of what foreign code returns, with that code's time. Its failure is a row too."""
    seconds = 0.0
    try:
        with solver_call(verbose=True):
            start = time.perf_counter()
            try:
                answer = call()
            finally:
                seconds = time.perf_counter() - start
            row = read(answer)
    except (SolverCrash, SystemExit) as crash:
        cause = crash.__cause__ or crash
        row = Row(status=status_of(cause, "solver_error"), error=f"{type(cause).__name__}: {crash}")
    return replace(row, solve_seconds=seconds)
