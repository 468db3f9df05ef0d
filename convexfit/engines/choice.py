"""Which engines to try, in which order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..linalg.sparse import WIDEST_BAND
from ..problem import Problem
from ..problem.cones import SecondOrder
from ..problem.data import Data
from ..spec.conjugates import Box
from ..spec.model import Spec
from ..spec.terms import Norm1
from .backends import Backend, backend
from .conic import Conic
from .engine import Effort, Engine
from .formula import Formula
from .interior import InteriorPoint
from .pivoting import Pivoting, bounds_of
from .shrinkage import Shrinkage, separable_penalty


class Route(NamedTuple):
    engine: Engine
    effort: Effort


def formula_for(problem: Problem) -> Formula:
    return Formula(factor=problem.factor if problem.is_plain and problem.is_factored else None)


def formula_routes(problem: Problem) -> list[Route]:
    """The cheap formula, then the stable one."""
    formula = formula_for(problem)
    return [Route(formula, Effort.COLUMN), Route(formula, Effort.ORTHOGONAL)]


def _is_auto(solver: Any) -> bool:
    return isinstance(solver, str) and solver.lower() == "auto"


def wants_factor(spec: Spec, data: Data, solver: Any) -> bool:
    """False for a lasso with so many columns that screening them costs less than their Gram matrix."""
    is_lasso = spec.lam and not spec.constraints and any(isinstance(term, Norm1) for term in spec.penalty or ())
    has_operator = any(term.operator is not None for term in spec.penalty or ())
    return not (_is_auto(solver) and is_lasso and not has_operator and data.columns.count > 750) or data.streamed


def routes(problem: Problem, solver: Any) -> Iterator[Route]:
    """A named back end at each effort; for "auto", the direct engine that suits, then the general ones."""
    if _is_auto(solver):
        return _automatic(problem)
    named = Conic(backend(solver))
    return (Route(named, effort) for effort in Effort)


def _is_thin(data: Data) -> bool:
    """Whether A is large, but banded or one-hot, so that sparse factorisations cost next to nothing."""
    if not data.sparse or data.columns.count < 2000:
        return False
    entries = data.A.tocoo()
    return entries.nnz <= 2 * data.A.shape[0] or np.ptp(entries.row - entries.col) <= WIDEST_BAND


def _automatic(problem: Problem) -> Iterator[Route]:
    fixed, shape = problem.fixed_program, problem.loss_shape
    is_square = isinstance(shape, Box) and shape.is_parabola
    if problem.has_formula:
        yield from formula_routes(problem)
    elif is_square and not _is_thin(problem.data) and separable_penalty(fixed):
        yield Route(Shrinkage(), Effort.COLUMN)
    elif is_square and problem.p <= min(problem.survey.rows, 5000) and not problem.data.sparse and bounds_of(fixed):
        yield Route(Pivoting(), Effort.COLUMN)
    for effort in Effort:
        yield Route(InteriorPoint(), effort)
        if effort or shape is None or not all(isinstance(cones, SecondOrder) for cones in fixed.cones):
            yield Route(Conic(Backend("CLARABEL")), effort)
