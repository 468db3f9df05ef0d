"""What an engine is, and what it is given and returns."""

from __future__ import annotations

import math
import time
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..linalg.matrices import Array

if TYPE_CHECKING:
    from .conditioning import Frame


class Effort(IntEnum):
    """Each attempt after the first starts from the best point so far, and conditions the program differently."""

    COLUMN = 0  # the data's columns have unit length; an orthogonal basis only if they are nearly dependent
    ORTHOGONAL = 1  # an orthogonal basis, in which each row counts as much as it matters to the objective
    CONSTRAINT = 2  # coefficients are scaled as the penalties and constraints see them
    ROW = 3  # the loss's rows have unit length too, in an orthogonal basis


class Point(NamedTuple):
    """A candidate and its dual, in the program's own units. `settled` means that polish has nothing to add."""

    z: Array
    y: Array
    settled: bool = False


class Failure(Exception):
    """An attempt gave no candidate. The message says why."""


class Unsuited(Exception):
    """The engine cannot take this kind of program, so trying harder is no use."""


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


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def is_direct(self) -> bool:
        """Whether it works on the program as it is, however wide, and needs no polish."""
        ...

    def solve(self, frame: Frame, clock: Clock) -> Point:
        """Solve `frame.program`, or raise Failure or Unsuited. The frame also offers it conditioned."""
        ...
