"""What a solver and a search are asked for, and what they find."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...certify.certificate import Certificate
from ...cone_program import ConeProgram, Point, Structure
from ...conic.backends import Backend
from ...linalg.matrices import Array
from ..diagnostics import Code

UNBOUNDED = "Unbounded: the objective improves without limit. Look for a missing constraint or a wrong sign."
ADVICE = "Rescale the model, bound its variables, name another solver or raise tol."


class Answer(NamedTuple):
    """What one run of a solver gave. `z` may be a ray if the status is "infeasible", and `x` if it is "unbounded"."""

    status: str
    x: Array | None = None
    z: Array | None = None
    iterations: int | None = None
    error: str | None = None
    seconds: float = 0.0


class Call(NamedTuple):
    """What a solver is asked for. `start` is a dual point to go on from, with x = 0."""

    backend: Backend
    accuracy: float
    seconds: float
    options: Mapping[str, Any]
    verbose: bool
    start: Array | None = None

    def settings(self, structure: Structure) -> dict[str, Any]:
        return self.backend.settings(self.accuracy, self.seconds, len(structure.integers) > 0)


@dataclass
class Log:
    """The steps of one call, and the time that the solvers took."""

    steps: list[str] = field(default_factory=list)
    seconds: float = 0.0


class Task(NamedTuple):
    """`named` is None if the solvers are ours to choose. `purpose` marks the steps of a search within a search."""

    tol: float
    deadline: float
    log: Log
    named: Backend | None = None
    options: Mapping[str, Any] = {}
    verbose: bool = False
    purpose: str = ""
    may_ask: bool = True  # whether it may start searches of its own for a proof
    most_runs: float = np.inf

    def aside(self, purpose: str) -> Task:
        """The task for a side question, which any solver may answer."""
        return self._replace(named=None, options={}, purpose=purpose)

    @property
    def is_late(self) -> bool:
        return self.deadline < np.inf and time.perf_counter() >= self.deadline


class Source(NamedTuple):
    """The model behind a program with curved cones: its objective as written, and the columns that cvxpy added."""

    objective: Callable[[Point], float] | None
    auxiliary_columns: Callable[[], Array]


class SearchResult(NamedTuple):
    """`ray` is the dual ray that proves a conflict."""

    code: Code
    info: str
    solver: str | None = None
    certificate: Certificate | None = None
    point: Point | None = None
    objective: float = np.nan
    ray: Array | None = None
    guess: Array | None = None  # after a failure, the best attempt's dual
    iterations: int | None = None


# `search.search`, for the modules that it calls and that have programs of their own to solve.
Search = Callable[[ConeProgram, Task], SearchResult]
