"""A method solves one cone program. `ConicSolver` makes a solver of it."""

from __future__ import annotations

from typing import Protocol

from ..conic.conditioning import ScaledProgram
from ..conic.program import Point
from ..regression import Regression
from .base import Clock


class Method(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def is_direct(self) -> bool:
        """Whether it works on the program as it is, however wide, and needs no polish."""

    def supports(self, problem: Regression) -> bool: ...

    def solve(self, scaled: ScaledProgram, clock: Clock) -> Point:
        """Solve `scaled.program`, or raise Failure."""
