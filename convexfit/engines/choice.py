"""Which engines to try, in which order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..problem import Problem
from .backends import Backend, backend
from .conditioning import Effort
from .conic import Conic
from .engine import Engine
from .formula import Formula
from .interior import InteriorPoint
from .polish import Multipliers
from .shrinkage import Shrinkage, separable_penalty


class Route(NamedTuple):
    engine: Engine
    effort: Effort


def formula_for(problem: Problem) -> Formula:
    return Formula(factor=problem.factor if problem.is_plain and problem.is_factored else None)


def routes(problem: Problem, solver: Any) -> Iterator[Route]:
    """A named back end at each effort; for "auto", the direct engine that suits, then the general ones."""
    if not (isinstance(solver, str) and solver.lower() == "auto"):
        named = Conic(backend(solver))
        return (Route(named, effort) for effort in Effort)
    return _automatic(problem)


def _automatic(problem: Problem) -> Iterator[Route]:
    fixed, shape = problem.fixed_program, problem.loss_shape
    squared = problem.is_squared and getattr(shape, "is_parabola", False)
    if problem.has_formula:
        formula = formula_for(problem)
        yield from (Route(formula, effort) for effort in (Effort.SCALED, Effort.ORTHOGONAL))
    elif squared and separable_penalty(fixed):
        yield Route(Shrinkage(), Effort.SCALED)
    has_cones = fixed.cones or shape is None or (problem.is_squared and not squared)
    direct: Engine = Multipliers() if has_cones else InteriorPoint()
    fallback = Conic(Backend("CLARABEL"))
    yield Route(direct, Effort.SCALED)
    for effort in Effort:
        yield from [Route(direct, effort)] * bool(effort)
        yield from [Route(fallback, effort)] * bool(effort or has_cones)
