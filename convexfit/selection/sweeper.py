"""Solve one problem at many λ: all at once where its form allows, and else each from the one before."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..attempts import Solution
from ..certify.certificate import Candidate
from ..certify.optimality import certify
from ..errors import SolveError
from ..fit import Fit
from ..linalg.matrices import Array
from ..regression import Regression
from ..solvers.base import Clock
from ..solvers.lasso import lasso_coefs
from ..solvers.path_duals import MOST_FREE_COLUMNS, makers
from ..solvers.penalised import Penalised, unweighted
from ..solving import solution
from ..spec.arguments import checked_time_limit, checked_tol
from .progress import Progress
from .spectrum import Spectrum, decomposable

# An offset of this many times its spread costs a Gram matrix three digits, which a path cannot regain by refinement.
COSTLY_OFFSET = 30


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

    def __init__(self, problem: Regression, settings: Settings, progress: Progress | None = None) -> None:
        self.problem, self.settings, self.progress = problem, settings, progress or Progress()
        self.form = Penalised.of(problem)

    @cached_property
    def centred(self) -> Regression:
        """What the shared work is done on."""
        return self.problem.centred(COSTLY_OFFSET)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        if self.form is None or not decomposable(self.form, self.problem.data):
            return None
        return Spectrum(self.form, self.centred.data)

    def fit(self, lam: float) -> Fit:
        return self._fit(self._solution(lam))

    def _solution(self, lam: float, near: Solution | None = None) -> Solution:
        options = self.settings
        return solution(
            self.problem.with_lam(float(lam)), options.solver, options.tol, Clock(options.seconds_left()), near
        )

    def _fit(self, found: Solution) -> Fit:
        try:
            return found.fit()
        except SolveError as error:
            self.settings.seconds_left()
            raise SolveError(f"At lam = {found.problem.spec.lam:g}: {error}", error.fit) from None

    def points(self, lams: Array) -> Points:
        """The fits at `lams`, which may come in any order, repeat, and hold 0."""
        distinct, places = np.unique(-lams, return_inverse=True)
        distinct = -distinct
        self.progress.expect(len(distinct))
        self.settings.seconds_left()
        points = self._together(distinct)
        left = np.flatnonzero(np.isinf(points.gaps))
        self.progress.advance(self.progress.total - self.progress.done - len(left))
        found = None
        for i in left:
            found = self._solution(distinct[i], found)
            fit, evidence = self._fit(found), found.best.evidence  # type: ignore[union-attr]
            points.coefs[i], points.intercepts[i], points.gaps[i] = fit.coef, fit.intercept, fit.certificate.gap
            points.losses[i], points.penalties[i] = evidence.loss, evidence.penalty
            self.progress.advance()
        return points if np.array_equal(distinct, lams) else Points(*(each[places] for each in points))

    def _together(self, lams: Array) -> Points:
        """Points for descending λ from shared work. A point that it cannot give has an infinite gap."""
        form, positive, n = self.form, lams[lams > 0], self.problem.n
        found = self._candidates(positive) if len(positive) and self.settings.solver == "auto" else None
        intercepts, losses, penalties = np.zeros((3, len(lams)))
        is_whole = found is not None and len(positive) == len(lams)
        points = Points(
            found[0] if found and is_whole else np.zeros((len(lams), n)),
            intercepts,
            losses,
            penalties,
            np.full(len(lams), np.inf),
        )
        if found is None or form is None:
            return points
        if not is_whole:
            points.coefs[:-1] = found[0]
        batch, left = np.column_stack(found) if form.intercept else found[0], np.arange(len(positive))
        for make in makers(self.centred, form, self.settings.tol):
            self._record(points, left, lams, make(lams[left], batch if len(left) == len(batch) else batch[left]))
            if not len(left := left[np.isinf(points.gaps[left])]):
                break
        return points

    def _record(self, points: Points, chosen: Array, lams: Array, candidate: Candidate) -> None:
        evidence = certify(replace(self.centred.statement, lam=lams[chosen]), candidate, self.settings.tol)
        if self.problem.spec.intercept:
            points.intercepts[chosen] = evidence.answer[:, -1]
        points.losses[chosen], points.penalties[chosen] = evidence.loss, evidence.penalty
        points.gaps[chosen] = np.where(evidence.is_optimal, evidence.relative_gap, np.inf)

    def _candidates(self, lams: Array) -> tuple[Array, Array] | None:
        form = self.form
        if form is None or len(form.unpenalised) > MOST_FREE_COLUMNS:
            return None
        if self.spectrum:
            return self.spectrum.points(lams)
        if form.operator is not None:
            return None
        A, ones, b = unweighted(self.centred.data, form.intercept, self.problem.is_tall)
        free = ones[:, 0] if form.intercept else None
        # The certificate checks every column at every λ, so the solver need not.
        return lasso_coefs(
            A,
            b,
            lams,
            form.penalty,
            free=free,
            check_time=self.settings.seconds_left,
            thorough=False,
            advance=self.progress.advance,
        )
