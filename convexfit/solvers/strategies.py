"""Which solvers to try, in which order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ..conic.backends import Backend, backend
from ..conic.scaling import Conditioning
from ..data.design import Data
from ..regression import Regression
from ..spec.model import Spec
from ..spec.terms import Norm1
from .active_set import ActiveSet
from .back_end import BackEnd
from .base import Solver
from .block_pivoting import BlockPivoting
from .closed_form import ClosedForm
from .conic_solver import ConicSolver
from .constraint_generation import ConstraintGeneration
from .finite_newton import FiniteNewton
from .interior_point import InteriorPoint
from .method import Method
from .newton_cg import NewtonCG
from .portnoy_koenker import PortnoyKoenker

# From so many columns on, screening a lasso's columns costs less than their Gram matrix.
SCREENED_COLUMNS = 750


def is_auto(solver: Any) -> bool:
    return isinstance(solver, str) and solver.lower() == "auto"


def wants_factor(spec: Spec, data: Data, solver: Any) -> bool:
    """False for a lasso with many columns."""
    terms = list(spec.penalty or ())
    is_lasso = spec.lam and not spec.constraints and any(isinstance(term, Norm1) for term in terms)
    is_separable = all(term.operator is None for term in terms)
    is_screened = is_auto(solver) and is_lasso and is_separable and data.columns.count > SCREENED_COLUMNS
    return data.streamed or not is_screened


def strategies(problem: Regression, solver: Any) -> Iterator[Solver]:
    """A named back end under each conditioning; for "auto", the direct method that suits, then the general ones."""
    if not is_auto(solver):
        named = BackEnd(backend(solver))
        return _reduced(problem, ((named, conditioning) for conditioning in Conditioning))
    specialists = (each for each in (NewtonCG(), FiniteNewton()) if each.supports(problem))
    return chain(specialists, _reduced(problem, _automatic(problem)))


def closed_forms(problem: Regression) -> list[tuple[Method, Conditioning]]:
    """The cheap formula, then the stable one."""
    formula = ClosedForm.of(problem)
    return [(formula, Conditioning.COLUMN), (formula, Conditioning.ORTHOGONAL)]


def _automatic(problem: Regression) -> Iterator[tuple[Method, Conditioning]]:
    if problem.has_formula:
        yield from closed_forms(problem)
    else:
        yield ActiveSet(problem), Conditioning.COLUMN
        yield BlockPivoting(), Conditioning.COLUMN
    for conditioning in Conditioning:
        yield InteriorPoint(), conditioning
        # Under the first conditioning, Clarabel rarely succeeds where the same method has just failed.
        if conditioning > Conditioning.COLUMN or problem.conic_loss or not InteriorPoint().supports(problem):
            yield BackEnd(Backend("CLARABEL")), conditioning


def _reduced(problem: Regression, plan: Iterable[tuple[Method, Conditioning]]) -> Iterator[Solver]:
    """Each method that supports the problem, within the reduction that does. Late attempts take all the rows."""
    for method, conditioning in plan:
        whole = ConicSolver(method, conditioning)
        may_reduce = problem.data.streamed or conditioning <= Conditioning.ORTHOGONAL
        choices: list[Solver] = [ConstraintGeneration(whole), PortnoyKoenker(whole)] if may_reduce else []
        if whole.supports(problem):
            yield next((each for each in choices if each.supports(problem)), whole)
