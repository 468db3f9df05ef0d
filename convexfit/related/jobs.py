"""What the fits of one call have in common, and how its tasks are spread over processes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeVar

from ..errors import SolveError, SpecError
from ..linalg.threads import one_pool
from ..solvers.strategies import is_auto
from ..spec.arguments import brief, checked_time_limit, checked_tol
from .progress import Progress

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    """What `solve` takes besides the problem. The time limit is for all the fits together.

    `fits` is about how many the whole call makes, where that is more than one task can see. `multipliers` is the
    number of rows in the linear constraints, if their multipliers are to be kept.
    """

    solver: str = "auto"
    tol: float = 1e-8
    time_limit: float | None = None
    n_jobs: int | None = None
    fits: int = 0
    multipliers: int = 0
    started: float = field(default_factory=time.time)  # the wall clock, which worker processes share

    @staticmethod
    def checked(solver: str, tol: float, time_limit: float | None, n_jobs: Any = None) -> Settings:
        if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or not n_jobs):
            raise SpecError(f"n_jobs must be a number of processes, or −1 for one per core; got {brief(n_jobs)}.")
        name, jobs = "auto" if is_auto(solver) else solver, None if n_jobs is None else int(n_jobs)
        return Settings(name, checked_tol(tol), checked_time_limit(time_limit), jobs)

    def seconds_left(self) -> float | None:
        left = None if self.time_limit is None else self.started + self.time_limit - time.time()
        if left is not None and left <= 0:
            raise SolveError(f"The time limit of {self.time_limit:g} s ran out. Raise it, or ask for fewer fits.")
        return left


def each(task: Callable[[Any], T], items: Sequence[Any], settings: Settings, progress: Progress) -> list[T]:
    """The task's result for each item, in order. joblib gives each worker its share of the BLAS threads."""
    progress.expect(len(items))
    results = []
    for result in in_turn(task, items, settings):
        results.append(result)
        progress.advance()
    return results


def in_turn(task: Callable[[Any], T], items: Iterable[Any], settings: Settings) -> Iterator[T]:
    """The same, with each result as it comes. Only a few items are taken ahead."""
    from joblib import Parallel, delayed

    return Parallel(settings.n_jobs, return_as="generator")(delayed(_run)(task, item) for item in items)


@one_pool
def _run(task: Callable[[Any], T], item: Any) -> T:
    return task(item)
