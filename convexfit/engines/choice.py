"""Which engines to try, in which order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..problem import Problem
from ..problem.cones import SecondOrder
from .backends import Backend, backend
from .conditioning import Effort
from .conic import Conic
from .engine import Engine
from .formula import Formula
from .interior import InteriorPoint
from .pivoting import Pivoting, bounds_of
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
    elif squared and problem.p <= min(problem.survey.rows, 5000) and not problem.data.sparse and bounds_of(fixed):
        yield Route(Pivoting(), Effort.SCALED)
    direct, fallback = InteriorPoint(), Conic(Backend("CLARABEL"))
    for effort in Effort:
        yield Route(direct, effort)
        if effort or shape is None or not all(isinstance(cones, SecondOrder) for cones in fixed.cones):
            yield Route(fallback, effort)
