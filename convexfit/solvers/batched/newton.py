"""Newton's method for a batch under a squared or a Huber loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...certify.certificate import Candidate
from ...certify.constants import MOST_CANCELLATION, sum_rounding
from ...convex.conjugates import Box
from ...data.block import Block
from ...linalg.matrices import EPS, Array, dot
from ...regression import Regression
from ...regressions import Regressions
from ..loss_duals import Explicit
from .quadratic import LEAST_PIVOT, Quadratic, Step

# From this relative pivot on, a Gram matrix gives all but the last three digits of the coefficients.
AMPLE_PIVOT = 1e-2
# Its rounding errors are a share of the target, and those that the checker allows are a share of the residuals. So a
# fit is refined on its rows if the target is this many times longer than they are (empirical).
CLOSE_FIT = 10
NEARLY_EXACT = 8 * EPS  # residuals under this share of the target are those of an exact fit
RETRIED_SHARE = 0.25  # refining a fit at once takes about this share of the time of a retry
POLLED_FITS = 64  # enough to tell whether more than that share need it
# Levenberg and Marquardt's damping, for Huber's loss: the curvature that a row on a line gets, as a share of that of
# iteratively reweighted least squares. At 1 every step descends, and at 0 the step is Newton's. These are empirical.
DAMPING_FACTOR, LEAST_DAMPING, MOST_STEPS = 8, 1e-4, 40
OBJECTIVE_ROUNDING = 1e-13  # a step that raises the objective by less than this share is no worse


@dataclass(frozen=True)
class BatchNewton:
    terms: Quadratic

    name = "batched Newton"

    @staticmethod
    def of(model: Regression) -> BatchNewton | None:
        is_smooth = isinstance(model.loss_shape, Box) and np.all(model.loss_shape.curvature)
        terms = Quadratic.of(model) if is_smooth else None
        return None if terms is None else BatchNewton(terms)

    def solve(self, fits: Regressions, start: Array | None, is_retry: bool) -> tuple[Candidate, Array] | None:
        """The candidate, and for each fit whether the method stands by it. A retry refines every fit on its rows."""
        rows, box, intercept = fits.rows, fits.loss, fits.model.spec.intercept
        if is_retry and not box.is_parabola:
            return None
        one_row: Any = fits.model.loss_shape
        factor, cross = 1 / one_row.curvature, fits.cross
        hessian, least_pivot = factor * fits.gram, LEAST_PIVOT
        found = self.terms.minimise(hessian, factor * cross, np.zeros(cross.shape), fits.lams, is_cold=True)
        loss: Callable[[Block, Array], Array]
        if not box.is_parabola:
            found, y = self._huber(fits, found)
            loss = Explicit(y)
        elif is_retry or _mostly_need_refinement(fits, found):
            y = box.slope(rows.residual(found.point))
            found = self.terms.minimise(hessian, rows.rmatvec(y, intercept), found.point, fits.lams, is_cold=False)
            y -= box.slope(rows.predict(found.step))
            is_exact = dot(y, y if rows.w is None else y / rows.w) <= (factor * NEARLY_EXACT * fits.lengths[:, -1]) ** 2
            for multipliers in y, found.pull, found.prices:  # which are then only rounding errors
                multipliers[is_exact] = 0
            found.point[is_exact] = self._without_specks(found.point[is_exact], fits.lengths[is_exact])
            loss = Explicit(y)
        else:
            loss, least_pivot = partial(_slope, fits.model), AMPLE_PIVOT
        dual = self.terms.dual(found, fits.lams, loss)
        return Candidate(found.point, dual, [None] * len(dual.constraints)), found.pivot >= least_pivot

    def _without_specks(self, z: Array, lengths: Array) -> Array:
        """In an exact fit no multiplier holds a coefficient on its bound, so rounding errors take it off."""
        for bound in self.terms.separable.lower, self.terms.separable.upper:
            z = np.where(abs(z - bound) * lengths[:, :-1] <= NEARLY_EXACT * lengths[:, -1:], bound, z)
        return z

    def _huber(self, fits: Regressions, least_squares: Step) -> tuple[Step, Array]:
        """Each fit's last step and its loss's dual. An undamped step in which no row crosses a knot is the last."""
        last, duals = Step(*map(np.zeros_like, least_squares)), np.zeros(fits.rows.b.shape)
        left, z, intercept = np.arange(len(fits)), least_squares.point, fits.model.spec.intercept
        r, damping = fits.rows.residual(z), np.full(len(fits), 1 / DAMPING_FACTOR)
        for _ in range(MOST_STEPS):
            rows, box = fits.rows, fits.loss
            y = box.slope(r)
            is_inlier = (box.lower < y) & (y < box.upper)
            curvatures = np.where(is_inlier, 1 / box.curvature, damping[:, None] * y / r)
            model = rows.gram(curvatures, intercept), rows.rmatvec(y, intercept)
            found = self.terms.minimise(*model, z, fits.lams, is_cold=False)
            move = rows.predict(found.step)
            after = box.slope(r - move)
            is_solved = found.pivot >= LEAST_PIVOT
            is_exact = np.where(is_inlier, (box.lower < after) & (after < box.upper), after == y).all(axis=1)

            is_done = is_solved & is_exact & (damping == 0)
            for whole, own in zip((*last, duals), (*found, y - curvatures * move), strict=True):
                whole[left[is_done]] = own[is_done]
            value = box.value(r) + fits.lams * self.terms.penalty(z)
            next_value = box.value(r - move) + fits.lams * self.terms.penalty(found.point)
            is_better = is_solved & (next_value <= value * (1 + OBJECTIVE_ROUNDING))
            goes_on = ~is_done & (is_better | (damping < 1))
            if not goes_on.any():
                break
            z, r = np.where(is_better[:, None], found.point, z), np.where(is_better[:, None], r - move, r)
            less = np.where(is_exact | (damping < LEAST_DAMPING), 0, damping / DAMPING_FACTOR)
            damping = np.where(is_better, less, np.clip(damping * DAMPING_FACTOR, LEAST_DAMPING, 1))
            if not goes_on.all():
                fits, left, z, r, damping = fits.of_fits(goes_on), *(each[goes_on] for each in (left, z, r, damping))
        return last, duals


def _mostly_need_refinement(fits: Regressions, found: Step) -> bool:
    """Whether it is quicker to refine all fits now than to retry those that the checker rejects."""
    some = slice(None, None, len(fits) // POLLED_FITS + 1)
    z, lengths = found.point[some], fits.lengths[some]
    product = (z[:, None] @ fits.gram[some])[:, 0] if fits.rows.is_stacked else z @ fits.gram
    squared_target = lengths[:, -1] ** 2
    squared_residual = squared_target - dot(z, 2 * fits.cross[some] - product)
    is_close = CLOSE_FIT**2 * squared_residual < squared_target
    if fits.has_moments:  # from which the checker can measure closer fits than that
        terms = lengths[:, -1] + dot(abs(z), lengths[:, :-1])
        is_close &= MOST_CANCELLATION * squared_residual < sum_rounding(fits.rows.b.shape[1]) * terms**2
    return bool(np.mean(is_close | (found.pivot[some] < AMPLE_PIVOT)) > RETRIED_SHARE)


def _slope(model: Regression, block: Block, residual: Array) -> Array:
    return model.loss_on(block).slope(residual)
