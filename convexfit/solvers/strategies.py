"""Which solvers to try, in which order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..conic.backends import Backend, backend
from ..conic.scaling import Conditioning
from ..data.design import Data
from ..problem import Membership
from ..regression import Regression
from ..spec.model import Spec
from .active_set import ActiveSet, screens_columns
from .back_end import BackEnd
from .base import Solver
from .block_pivoting import BlockPivoting
from .closed_form import ClosedForm
from .conic_solver import ConicSolver, Method
from .constraint_generation import ConstraintGeneration
from .dual_ascent import DualAscent
from .exact_penalty import LargerLambda
from .finite_newton import FiniteNewton
from .interior_point import InteriorPoint
from .newton_cg import NewtonCG
from .null_model import null_model_last
from .portnoy_koenker import PortnoyKoenker
from .shift import Shift, Shifted
from .signals import signals_first
from .small import small_first

# Terms that tie together columns whose lengths differ by this factor are ill-conditioned on unit columns (empirical).
MIXED_UNITS = 1e4


def is_auto(solver: Any) -> bool:
    return isinstance(solver, str) and solver.lower() == "auto"


def wants_factor(spec: Spec, data: Data, solver: Any) -> bool:
    """False for a lasso or a group lasso with many columns."""
    return data.streamed or not (is_auto(solver) and screens_columns(spec, data))


def strategies(problem: Regression, solver: Any) -> Iterator[Solver]:
    """A named back end under each conditioning; for "auto", the direct method that suits, then the general ones.

    If a penalty has a centre, they first work on x − center. None of them takes a limit on the residuals.
    """
    if problem.is_limited:
        return
    if shift := Shift.of(problem):
        yield from (Shifted(each, shift) for each in _in_order(shift.problem, solver))
    yield from _in_order(problem, solver)


def _in_order(problem: Regression, solver: Any) -> Iterator[Solver]:
    if not is_auto(solver):
        named = BackEnd(backend(solver))
        return _reduced(problem, ((named, conditioning) for conditioning in Conditioning))
    specialists = (each for each in (ActiveSet(), DualAscent(), NewtonCG(), FiniteNewton()) if each.supports(problem))
    general = _reduced(problem, _automatic(problem))
    return signals_first(problem, chain(small_first(problem), specialists, general, null_model_last(problem)))


def closed_forms(problem: Regression) -> list[tuple[Method, Conditioning]]:
    """The cheap formula, then the stable one."""
    formula = ClosedForm.of(problem)
    return [(formula, Conditioning.COLUMN), (formula, Conditioning.ORTHOGONAL)]


def _automatic(problem: Regression) -> Iterator[tuple[Method, Conditioning]]:
    if problem.has_formula:
        yield from closed_forms(problem)
    else:
        yield BlockPivoting(), Conditioning.COLUMN
    for conditioning in _conditionings(problem):
        yield InteriorPoint(), conditioning
        # Under the first conditioning, Clarabel rarely succeeds where the same method has just failed.
        if conditioning > Conditioning.COLUMN or problem.conic_loss or not InteriorPoint().supports(problem):
            yield BackEnd(Backend("CLARABEL")), conditioning


def _conditionings(problem: Regression) -> list[Conditioning]:
    """Where the rows are too few to decide, the penalties and constraints do. An orthogonal basis is then also slow."""
    if problem.survey.rows >= problem.p or problem.has_formula:
        return list(Conditioning)
    lengths = problem.survey.lengths[: problem.n]
    has_mixed_units = lengths.max() > MIXED_UNITS * lengths.min(where=lengths > 0, initial=np.inf)
    operators = [each.operator for each in problem.counted_terms]
    operators += [each.operator for each in problem.constraints if isinstance(each, Membership)]
    if has_mixed_units and not all(each.is_diagonal for each in operators):
        return [Conditioning.CONSTRAINT, Conditioning.COLUMN, Conditioning.ORTHOGONAL]
    if problem.constraints:
        return [Conditioning.COLUMN, Conditioning.CONSTRAINT, Conditioning.ORTHOGONAL]
    return list(Conditioning)


def _reduced(problem: Regression, plan: Iterable[tuple[Method, Conditioning]]) -> Iterator[Solver]:
    """Each method that supports the problem, within the reduction that does. Late attempts take all the rows."""
    for method, conditioning in plan:
        whole = ConicSolver(method, conditioning)
        may_reduce = problem.data.streamed or conditioning <= Conditioning.ORTHOGONAL
        choices = [kind(method, conditioning) for kind in (ConstraintGeneration, PortnoyKoenker) if may_reduce]
        if whole.supports(problem):
            yield next((each for each in choices if each.supports(problem)), whole)
        if conditioning == Conditioning.COLUMN and not method.is_direct and LargerLambda(whole).supports(problem):
            yield LargerLambda(whole)
