"""Solve one problem at many λ: all at once where its form allows, and else each from the one before."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError

from ..certify.certificate import Candidate, Dual
from ..certify.optimality import certify
from ..data.centring import COSTLY_OFFSET
from ..errors import naming
from ..fit import Fit
from ..linalg.fill import is_scattered
from ..linalg.interrupts import watching
from ..linalg.matrices import Array
from ..regression import Regression
from ..regressions import Regressions
from ..solvers.base import Clock, Failure
from ..solvers.batched import batch_shares, method_for
from ..solvers.lasso import lasso_coefs
from ..solvers.loss_duals import Explicit
from ..solvers.path_duals import MOST_FREE_COLUMNS, makers
from ..solvers.penalised import Penalised, unweighted
from ..solvers.proximal_newton.support import along_path, net_of
from ..solvers.shift import Shift
from ..solving import solve_problem
from .jobs import Settings
from .points import Points, in_batch, one_by_one
from .progress import Progress
from .spectrum import Spectrum, decomposable

CERTIFIED_SLOPES = 1 << 20  # so many of a likelihood's are kept for one check


class Sweeper:
    """Keeps what the fits of one problem share. `progress` gets a step for each λ."""

    def __init__(self, problem: Regression, settings: Settings, progress: Progress | None = None) -> None:
        self.problem, self.settings, self.progress = problem, settings, progress or Progress()

    @cached_property
    def checked(self) -> Regression:
        """What the shared work is certified on."""
        return self.problem.centred(COSTLY_OFFSET)

    @cached_property
    def shift(self) -> Shift | None:
        return Shift.of(self.checked.with_lam(1.0))

    @cached_property
    def centred(self) -> Regression:
        """What the shared work is done on. Its variables are x less the centre, if the penalty has one."""
        return self.shift.problem if self.shift else self.checked

    @cached_property
    def form(self) -> Penalised | None:
        return Penalised.of(self.centred)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        if self.form is None or not decomposable(self.form, self.problem.data):
            return None
        with watching(self.settings.seconds_left):
            return Spectrum(self.form, self.centred.data)

    @property
    def spectrum_for_path(self) -> Spectrum | None:
        """None on scattered sparse data, where conjugate gradients are quicker, unless it is known already."""
        return None if self._is_scattered and "spectrum" not in vars(self) else self.spectrum

    @cached_property
    def _is_scattered(self) -> bool:
        return self.problem.data.sparse and is_scattered(self.problem.data.A)

    def fit(self, lam: float) -> Fit:
        options, problem = self.settings, self.problem.with_lam(float(lam))
        with naming(_name(lam)):
            return solve_problem(problem, solver=options.solver, tol=options.tol, clock=Clock(options.seconds_left()))

    def points(self, lams: Array, name_of: Callable[[float], str] | None = None) -> Points:
        """The fits at `lams`, which may come in any order, repeat, and hold 0."""
        distinct, places = np.unique(-lams, return_inverse=True)
        distinct, name = -distinct, name_of or _name
        self.progress.expect(len(distinct))
        self.settings.seconds_left()
        points = Points.unsolved(len(distinct), self.problem.n)
        if self.settings.solver == "auto" and len(positive := distinct[distinct > 0]):
            points = self._along_path(points, positive) or self._in_batches(points, positive)
        self.progress.advance(self.progress.total - self.progress.done - len(points.left))
        values = distinct.tolist()
        one_by_one(
            points, lambda i: self.problem.with_lam(values[i]), lambda i: name(values[i]), self.settings, self.progress
        )
        return points if np.array_equal(distinct, lams) else points.take(places)

    def _along_path(self, points: Points, lams: Array) -> Points | None:
        """Fill in the first points, for descending λ, from work that they share. None if the spec has no such form."""
        if self.problem.is_likelihood:
            return self._by_newton(points, lams)
        if self._is_scattered and self.form and self.form.is_quadratic and not self.spectrum_for_path:
            return points  # each is solved from the one before
        form, found = self.form, self._candidates(lams)
        if found is None or form is None:
            return None
        coefs = self.shift.moved_back(found[0]) if self.shift else found[0]
        if len(lams) == len(points.coefs):  # which spares a copy
            points = points._replace(coefs=coefs)
        else:
            points.coefs[: len(lams)] = coefs
        batch, left = np.column_stack(found) if form.intercept else found[0], np.arange(len(lams))
        for make in makers(self.centred, form, self.settings.tol):
            candidate = make(lams[left], batch if len(left) == len(batch) else batch[left])
            candidate = self.shift.candidate(candidate) if self.shift else candidate
            evidence = certify(replace(self.checked.statement, lam=lams[left]), candidate, self.settings.tol)
            points.record(left, evidence, evidence.is_optimal, form.intercept, "path")
            if not len(left := left[np.isinf(points.gaps[left])]):
                break
        return points

    @np.errstate(all="ignore")
    def _by_newton(self, points: Points, lams: Array) -> Points:
        """As far as Newton's method on a small support gets. Its runs are certified a few at a time."""
        problem, done = self.centred.with_lam(float(lams[0])), 0
        runs: list[tuple[Array, Array]] = []
        if net_of(problem) is None:
            return points

        def record() -> int:
            batch, slopes = (np.concatenate(each) for each in zip(*runs, strict=True))
            places = slice(done, done + len(batch))
            dual = Dual(Explicit(slopes), [None] * len(problem.penalties), [None] * len(problem.constraints))
            evidence = certify(replace(problem.statement, lam=lams[places]), Candidate(batch, dual), self.settings.tol)
            points.coefs[places] = batch[:, : problem.n]
            points.record(places, evidence, evidence.is_optimal, problem.spec.intercept, "path")
            runs.clear()
            return places.stop

        with suppress(Failure, LinAlgError):
            for run in along_path(problem, lams, self.settings.seconds_left):
                runs.append(run)
                if sum(slopes.size for _, slopes in runs) > CERTIFIED_SLOPES:
                    done = record()
        if runs:
            record()
        return points

    def _in_batches(self, points: Points, lams: Array) -> Points:
        model, b = self.problem.with_lam(float(lams[0])), self.problem.data.b
        if method := method_for(model, max(self.settings.fits, len(lams)), model.survey.rows, shares_design=True):
            step = int(1 / batch_shares(len(b), model.p, has_only_targets=False)) + 1
            for places in np.split(np.arange(len(lams)), range(step, len(lams), step)):
                fits = Regressions.on_one_design(
                    model, np.broadcast_to(b[:, None], (len(b), len(places))), lams[places]
                )
                in_batch(points, places, method, fits, self.settings)
        return points

    def _candidates(self, lams: Array) -> tuple[Array, Array] | None:
        form = self.form
        if form is None or len(form.unpenalised) > MOST_FREE_COLUMNS:
            return None
        if self.spectrum_for_path:
            return self.spectrum_for_path.points(lams)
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


def _name(lam: float) -> str:
    return f"At lam = {lam:g}"
