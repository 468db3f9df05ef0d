"""What a solver is, and what it is given and returns."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..certify.certificate import BudgetDual, Candidate, Dual
from ..convex.conic_forms import ConicFunction
from ..data.block import Block
from ..linalg.matrices import Array
from ..problem import Budget
from ..regression import Regression


class Failure(Exception):
    """A solver has no candidate. The message says why."""


class TimeUp(Exception):
    """The time limit has passed."""


class Clock:
    """One time limit for all the attempts of a call."""

    def __init__(self, limit: float | None = None) -> None:
        self.start, self.limit = time.perf_counter(), math.inf if limit is None else limit

    @property
    def spent(self) -> float:
        return time.perf_counter() - self.start

    @property
    def left(self) -> float | None:
        return None if self.limit == math.inf else self.limit - self.spent

    def check(self) -> None:
        if self.spent > self.limit:
            raise TimeUp


@dataclass
class Log:
    """What has happened in one call. It decides nothing."""

    clock: Clock
    steps: list[str] = field(default_factory=list)
    latest: Array | None = None  # a method's last point, before any polish
    unpolished: Array | None = None  # a back end's first point, for a model that has a closed form


class Proposal(NamedTuple):
    """A candidate for `certify`. Unless `is_converged`, the solver expects to do better. `state` is for warm starts."""

    candidate: Candidate
    is_converged: bool = True
    state: Any = None


class Solver:
    name: str

    @property
    def description(self) -> str:
        """The name, and whatever tells this solver from others of that name."""
        return self.name

    def supports(self, problem: Regression) -> bool:
        """Whether a strategy should offer it this problem."""
        return True

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        """Ever more careful proposals, for as long as the caller asks; or raise Failure.

        `start` is the best proposal so far.
        """
        raise NotImplementedError

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        """Likewise, going on from its own answer to the same spec with another λ or target.

        A solver that gains too little from that proposes nothing, and the search starts afresh.
        """
        return iter(())


@dataclass(frozen=True)
class Wrapper(Solver):
    """A solver that has `inner` do the work, under that one's name. The log tells them apart by the `remark`."""

    inner: Solver
    remark: ClassVar[str]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def description(self) -> str:
        return f"{self.inner.description}, {self.remark}"


@dataclass(frozen=True)
class WarmStart(Wrapper):
    """A solver that goes on from its `answer` to a neighbouring problem."""

    answer: Proposal
    remark = "from a neighbouring fit"

    @staticmethod
    def of(solver: Solver, answer: Proposal) -> WarmStart:
        return WarmStart(solver.inner if isinstance(solver, WarmStart) else solver, answer)

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return self.inner.update(problem, self.answer, log)


def _no_slopes(block: Block, residual: Array) -> Array:
    return np.zeros(len(block.b))


def zero_dual(problem: Regression) -> Dual:
    """The dual that bounds each term by its least value, as an exact fit needs."""

    def zeros(function: Any, size: int) -> Array:
        return np.zeros(len(function.h) if isinstance(function, ConicFunction) else size)

    loss = _no_slopes if problem.conic_loss is None else lambda block, residual: zeros(problem.conic_loss, 0)
    penalties = [zeros(each.function, len(each.entries)) for each in problem.penalties]
    constraints = [
        BudgetDual(0.0, ()) if isinstance(each, Budget) else np.zeros(each.operator.matrix.shape[0])
        for each in problem.constraints
    ]
    return Dual(loss, penalties, constraints)


def scaled_dual(dual: Dual, factor: float, loss: Callable[[Block, Array], Array]) -> Dual:
    """The duals of the penalties and constraints times a factor, beside this one for the loss."""

    def times(y: Any) -> Any:
        if isinstance(y, BudgetDual):
            return BudgetDual(factor * y.multiplier, [*map(times, y.penalties)])
        return None if y is None else factor * y

    return Dual(loss, [*map(times, dual.penalties)], [*map(times, dual.constraints)])


def bare_proposal(problem: Regression, point: Array | None = None) -> Proposal:
    """A point, by default 0, that comes with no dual and no helper variables."""
    point = np.zeros(problem.p) if point is None else point
    sets = [getattr(each, "set", None) for each in problem.constraints]
    helpers = [None if each is None or each.H is None else np.zeros(each.H.shape[1]) for each in sets]
    return Proposal(Candidate(point[: problem.p], zero_dual(problem), helpers))
