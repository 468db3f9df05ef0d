"""The least penalty within a limit on the residuals. Its optimum is the penalised fit at one unknown λ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...conic.backends import backend
from ...errors import SpecError
from ...regression import Regression
from ..base import Solver
from ..strategies import is_auto
from .balance import Balanced
from .frontier import Frontier
from .graded import GradedLeastNorm
from .least_norm import LeastNorm
from .pursuit import Pursuit


def within_strategies(problem: Regression, solver: Any, solution: Any) -> Iterator[Solver]:
    """`solution` solves a penalised fit, as in `solving.py`. A named solver gets every one of them."""
    if not problem.counted_penalties:
        loss: Any = problem.spec.loss
        raise SpecError(
            f"{loss!r} only limits the residuals, so there is nothing to minimise; got no penalty that counts. "
            f"Add one with lam above 0, such as cf.SumSquares() for the least norm, or fit cf.Spec(cf.{loss.term!r})."
        )
    if is_auto(solver):
        direct: list[Solver] = [Pursuit(), Balanced(Pursuit()), LeastNorm(), Balanced(LeastNorm()), GradedLeastNorm()]
        yield from (each for each in direct if each.supports(problem))
    name = "search for λ" if is_auto(solver) else backend(solver).name
    for is_careful in (False, True):
        yield Frontier(solution, solver, name, is_careful)
