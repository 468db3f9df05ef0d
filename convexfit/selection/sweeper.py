"""Solve one problem at many λ: all at once where its form allows, and else each from the one before."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..certify.batch import MOST_FREE_COLUMNS, certify_batch
from ..engines.engine import Clock
from ..engines.lasso import lasso_coefs
from ..errors import SolveError
from ..fit import Fit
from ..linalg.matrices import Array, or_one
from ..problem import Problem
from ..problem.penalised import Penalised, unweighted
from ..solving import solve_problem
from ..spec.arguments import checked_time_limit, checked_tol
from .offsets import Levelled
from .progress import Progress
from .spectrum import Spectrum, decomposable


@dataclass(frozen=True)
class Settings:
    """What `solve` takes besides the problem. The time limit is for all the fits together."""

    solver: str = "auto"
    tol: float = 1e-8
    time_limit: float | None = None
    started: float = field(default_factory=time.time)  # the wall clock, which worker processes share

    @staticmethod
    def checked(solver: str, tol: float, time_limit: float | None) -> Settings:
        limit = checked_time_limit(time_limit)
        return Settings("auto" if str(solver).lower() == "auto" else solver, checked_tol(tol), limit)

    def seconds_left(self) -> float | None:
        left = None if self.time_limit is None else self.started + self.time_limit - time.time()
        if left is not None and left <= 0:
            raise SolveError(f"The time limit of {self.time_limit:g} s ran out. Raise it, or give fewer `lams`.")
        return left


class Points(NamedTuple):
    """Certified fits, one row or entry per λ. The penalties are without λ."""

    coefs: Array
    intercepts: Array
    losses: Array
    penalties: Array
    gaps: Array


class Sweeper:
    """Keeps what the fits of one problem share. `progress` gets a step for each λ."""

    def __init__(self, problem: Problem, settings: Settings, progress: Progress | None = None) -> None:
        self.problem, self.settings, self.progress = problem, settings, progress or Progress()
        self.form = Penalised.of(problem)

    @cached_property
    def levelled(self) -> Levelled:
        """What the shared work is done on."""
        return Levelled(self.problem)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        if self.form is None or not decomposable(self.form, self.problem.data):
            return None
        return Spectrum(self.form, self.levelled.problem.data)

    def fit(self, lam: float, start: Fit | None = None) -> Fit:
        options = self.settings
        try:
            problem = self.problem.with_lam(float(lam))
            clock = Clock(options.seconds_left())
            return solve_problem(problem, solver=options.solver, tol=options.tol, clock=clock, start=start)
        except SolveError as error:
            options.seconds_left()
            raise SolveError(f"At lam = {lam:g}: {error}", error.fit) from None

    def points(self, lams: Array) -> Points:
        """The fits at `lams`, which may come in any order, repeat, and hold 0."""
        distinct, places = np.unique(-lams, return_inverse=True)
        distinct = -distinct
        self.progress.expect(len(distinct))
        self.settings.seconds_left()
        points = self._together(distinct)
        left = np.flatnonzero(~(points.gaps <= self.settings.tol))
        self.progress.advance(self.progress.total - self.progress.done - len(left))
        fit = None
        for i in left:
            fit = self.fit(distinct[i], start=fit)
            penalty = self.problem.penalty(fit.coef)
            points.coefs[i], points.intercepts[i], points.gaps[i] = fit.coef, fit.intercept, fit.certificate.gap
            points.losses[i], points.penalties[i] = self._loss(fit, distinct[i] * penalty), penalty
            self.progress.advance()
        return points if np.array_equal(distinct, lams) else Points(*(each[places] for each in points))

    def _loss(self, fit: Fit, charge: float) -> float:
        """Subtracting the penalty saves a pass over the rows, unless it leaves too few digits."""
        if charge <= 0.999 * fit.objective:
            return fit.objective - charge
        point = np.append(fit.coef, fit.intercept)[: self.problem.p]
        return self.problem.with_lam(0.0).objective(point)

    def _together(self, lams: Array) -> Points:
        """Points for descending λ from shared work. A point that it cannot give has an infinite gap."""
        positive = lams[lams > 0]
        found = self._candidates(positive) if len(positive) and self.settings.solver == "auto" else None
        if found is None:
            intercepts, losses, penalties = np.zeros((3, len(lams)))
            return Points(
                np.zeros((len(lams), self.problem.n)), intercepts, losses, penalties, np.full(len(lams), np.inf)
            )
        assert self.form is not None
        data, scale = self.levelled.problem.data, self.problem.spec.loss.scale
        losses, penalties, gaps = certify_batch(self.form, data, positive, *found, self.settings.tol)
        intercepts, errors = self.levelled.restored(*found)
        # The root of the excess over the optimum obeys the triangle inequality along the intercept.
        gaps = (np.sqrt(gaps) + errors / np.sqrt(or_one(losses + positive * penalties))) ** 2
        points = Points(found[0], intercepts, scale * losses, scale * penalties, gaps)
        if len(positive) < len(lams):
            points = Points(*(np.concatenate([each, each[-1:]]) for each in points))
            points.gaps[-1] = np.inf
        return points

    def _candidates(self, lams: Array) -> tuple[Array, Array] | None:
        form = self.form
        if form is None or len(form.unpenalised) > MOST_FREE_COLUMNS:
            return None
        if self.spectrum:
            return self.spectrum.points(lams)
        if form.operator is not None:
            return None
        A, ones, b = unweighted(self.levelled.problem.data, form.intercept, self.problem.is_tall)
        free = ones[:, 0] if form.intercept else None
        # The certificate checks every column at every λ, so the engine need not.
        return lasso_coefs(
            A,
            b,
            lams,
            form.l1,
            form.l2,
            free=free,
            check_time=self.settings.seconds_left,
            thorough=False,
            advance=self.progress.advance,
        )
