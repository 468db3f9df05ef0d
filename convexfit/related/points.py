"""A table of certified fits, and the two ways to fill it: a batch at once, and what is left one by one."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..attempts import may_hide_conflict
from ..certify.evidence import Evidence
from ..certify.optimality import certify
from ..errors import ConvexFitError, SpecError, naming
from ..linalg.matrices import Array
from ..regression import Regression
from ..regressions import Regressions
from ..solvers.base import Clock
from ..solvers.batched import Method
from ..solving import solution
from .jobs import Settings
from .progress import Progress

UNKNOWN_RANK = -1


class Points(NamedTuple):
    """A row or an entry for each fit. The penalties are without λ. A fit that is not solved has an infinite gap."""

    coefs: Array
    intercepts: Array
    losses: Array
    penalties: Array
    gaps: Array
    objectives: Array
    lower_bounds: Array
    violations: Array
    roundings: Array
    ranks: Array
    solvers: Array
    multipliers: Array

    @staticmethod
    def unsolved(count: int, n: int, multipliers: int = 0) -> Points:
        ranks, solvers = np.full(count, UNKNOWN_RANK), np.empty(count, object)
        points = Points(np.zeros((count, n)), *np.zeros((8, count)), ranks, solvers, np.zeros((count, multipliers)))  # type: ignore[call-arg]
        points.gaps[:] = np.inf
        return points

    @property
    def left(self) -> Array:
        return np.flatnonzero(np.isinf(self.gaps))

    def take(self, chosen: Any) -> Points:
        return Points(*(each[chosen] for each in self))

    def put(self, places: Any, others: Points) -> None:
        for own, other in zip(self, others, strict=True):
            own[places] = other

    def record(self, places: Any, evidence: Evidence, is_accepted: Any, intercept: bool, solver: str) -> None:
        """All but the coefficients, of which a path's evidence may lack some."""
        if intercept:
            self.intercepts[places] = evidence.answer[..., -1]
        self.losses[places], self.penalties[places] = evidence.loss, evidence.penalty
        self.gaps[places] = np.where(is_accepted, evidence.relative_gap, np.inf)
        self.objectives[places], self.lower_bounds[places] = evidence.objective, evidence.lower_bound
        self.violations[places], self.roundings[places] = evidence.violation, evidence.rounding
        self.solvers[places] = solver
        if self.multipliers.size:
            self.multipliers[places] = np.hstack([slope for ((_, slope),) in evidence.slopes.constraints])


@np.errstate(all="ignore")
def in_batch(points: Points, places: Array, method: Method, fits: Regressions, settings: Settings) -> None:
    """Fill in those of the fits that the method solves and the checker accepts."""
    before, start = places[0] - 1, None
    if before >= 0 and np.isfinite(points.gaps[before]):
        start = np.append(points.coefs[before], points.intercepts[before])[: fits.model.p]
    for is_retry in False, True:
        settings.seconds_left()
        if (proposal := method.solve(fits, start, is_retry)) is None:
            return
        candidate, is_converged = proposal
        evidence = certify(fits.statement, candidate, settings.tol)
        is_accepted = is_converged & fits.is_in_range & evidence.is_optimal & ~may_hide_conflict(evidence)
        points.coefs[places] = evidence.answer[:, : fits.model.n]
        points.record(places, evidence, is_accepted, fits.model.spec.intercept, method.name)
        if fits.model.is_plain:  # the methods give up on dependent columns
            points.ranks[places] = fits.model.p
        if is_accepted.all():
            return
        fits, places = fits.of_fits(~is_accepted), places[~is_accepted]


def one_by_one(
    points: Points,
    problem_of: Callable[[int], Regression],
    name_of: Callable[[int], str],
    settings: Settings,
    progress: Progress,
    may_skip: bool = False,
) -> None:
    """Fill in the fits that are left, each from the one before if only its λ differs. An error names its fit.

    With `may_skip`, a fit whose data allows no answer stays unsolved, and its error stands in for its solver.
    """
    found = None
    for i in points.left:
        clock = Clock(settings.seconds_left())
        try:
            problem = problem_of(i)
            near = found if found and found.problem.differs_only_in_lam(problem) else None
            found = solution(problem, settings.solver, settings.tol, clock, near)
            fit = found.fit()
        except ConvexFitError as error:
            settings.seconds_left()
            if not may_skip or isinstance(error, SpecError):
                with naming(name_of(i)):
                    raise
            points.solvers[i] = copy.copy(error)  # without the traceback, which holds the rows
        else:
            assert found.best is not None
            points.coefs[i], points.ranks[i] = fit.coef, UNKNOWN_RANK if fit.rank is None else fit.rank
            points.record(i, found.best.evidence, True, fit.spec.intercept, fit.solver)
        progress.advance()
