"""The range in which λ matters, found by trial fits a decade or two apart: for any spec that has no formula."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from ..errors import SolveError
from ..linalg.matrices import Array
from ..related.sweeper import Sweeper
from .ranges import MARGIN, ROUNDING

# Finding a column's own λ takes a pass over the coefficients, so of very many columns only a sample is probed.
PROBED_ENTRIES, FEWEST_PROBES = 100_000_000, 64
CLEARLY = 1e-3  # losses that differ by this share are clearly different
FADING = (0.05, 0.2)  # a loss whose distance from its limit shrinks by such a factor each decade goes as 1 / λ
LAM_MAX_ACCURACY = 0.002  # far finer than a grid's step
MOST_OVERFITTING = 2  # a loss that can still fall by this factor is followed, however few the rows
EXACT = 1e-9  # residuals that are this share of b are an exact fit
CONVERGED = CLEARLY / 10  # a loss that moves less than this over two decades of λ has reached its limit
NOISE = 10  # certified fits of one optimum may differ by this multiple of tol


class _Trial(NamedTuple):
    lam: float
    loss: float
    penalty: float
    nonzeros: int
    certified: bool

    @property
    def charge(self) -> float:
        return self.lam * self.penalty


def searched_range(sweeper: Sweeper, smooth: bool, depth: float) -> tuple[float, float]:
    """By trial fits, for any spec. A `smooth` penalty has no λ_max, and takes twice as many decades to fade."""
    search = _Search(sweeper)
    limit = search.limit()
    clear = search.clearly_below(limit)
    if smooth:
        return 10 * clear, search.past_plateaus(10 * clear * depth / MARGIN**2)
    top = search.lam_max(clear, limit)
    return top, search.past_plateaus(min(top, 10 * clear) * depth)


def _single_penalties(sweeper: Sweeper, columns: Array, sizes: Array) -> Array:
    """The penalty if each of these coefficients alone is so far from its centre."""
    problem, form = sweeper.problem, sweeper.form
    if form and form.operator is None:
        own = form.penalty.take(columns)
        return problem.spec.loss.scale * (own.l1 + own.stretch + own.l2 * sizes) * sizes
    stride = len(columns) // max(PROBED_ENTRIES // problem.n, FEWEST_PROBES) + 1
    points = (size * np.eye(1, problem.n, j)[0] for j, size in zip(columns[::stride], sizes[::stride], strict=True))
    return np.array([sum(each.function.value(each.operator.matvec(x)) for each in problem.penalties) for x in points])


class _Search:
    """Each column has a λ at which explaining all of b would cost as much as it saves: `least`, `usual` and `most`."""

    def __init__(self, sweeper: Sweeper) -> None:
        self.sweeper, self.trial = sweeper, cache(self._trial)
        problem = sweeper.centred
        seen, loss = problem.survey, problem.spec.loss
        size = np.sqrt(seen.total_weight) if problem.is_likelihood else seen.target_length  # of predictions that matter
        counted = np.flatnonzero(seen.lengths[: problem.n])
        penalties = _single_penalties(sweeper, counted, size / seen.lengths[counted])
        saving = problem.with_lam(0.0).objective(np.zeros(problem.p)) or 1.0
        lams = [saving / penalty for penalty in penalties if penalty > 0] or [saving]
        self.least, self.usual, self.most = np.quantile(lams, [0, 0.5, 1]).tolist()
        residual = EXACT * size / np.sqrt(seen.total_weight)
        if loss.is_loss_only:
            self.exact_loss = float(problem.statement.uniform_loss(residual))
        else:
            self.exact_loss = loss.scale * loss.value(np.array([residual]), np.array([seen.total_weight]))

    def _trial(self, lam: float) -> _Trial:
        try:
            fit, certified = self.sweeper.fit(lam), True
        except SolveError as error:  # a rough answer is enough to place a grid
            if error.fit is None:
                raise
            fit, certified = error.fit, False
        penalty = self.sweeper.problem.penalty(fit.coef)
        moved = fit.coef - self.sweeper.shift.origin if self.sweeper.shift else fit.coef
        return _Trial(lam, fit.objective - lam * penalty, penalty, int(np.count_nonzero(moved)), certified)

    def _is_certified(self, lam: float) -> bool:
        try:
            return self.trial(lam).certified
        except SolveError:
            self.sweeper.settings.seconds_left()
            return False

    def limit(self) -> _Trial:
        """A fit at a λ so large that a larger one changes nothing, or cannot be certified."""
        lam = MARGIN * self.most
        while lam > self.usual and not self._is_certified(lam):
            lam /= MARGIN
        while True:
            if self._is_certified(lam) and not self._is_certified(MARGIN * lam):
                return self.trial(lam)
            lower, higher = self.trial(lam), self.trial(MARGIN * lam)
            converged = abs(higher.loss - lower.loss) <= CONVERGED * lower.loss + self.exact_loss
            # The loss also stands still while λ is too small to be felt.
            is_too_small = higher.penalty > lower.penalty / 2 and 0 < higher.charge < CLEARLY * higher.loss
            if (converged and not is_too_small) or lam >= self.most / ROUNDING:
                return higher
            lam *= MARGIN

    def clearly_below(self, limit: _Trial) -> float:
        """The largest λ, to a factor of 10, at which the loss is clearly lower than in the limit."""
        lam = limit.lam / MARGIN
        while not self.trial(lam).loss < (1 - CLEARLY) * limit.loss - self.exact_loss:
            if lam < EXACT * self.least:  # λ makes little difference
                return self.most
            lam /= 10
        return lam

    def lam_max(self, low: float, limit: _Trial) -> float:
        """The least λ above `low` at which the fit is that of the limit, by bisection.

        A curved penalty on a constraint's face only tends to its limit. Then this is a λ at which it is close.
        """
        noise = NOISE * self.sweeper.settings.tol
        least_penalty = limit.penalty + noise * (self.trial(low).penalty - limit.penalty)

        def differs(lam: float) -> bool:
            # A column in large units adds next to nothing to the penalty, but shows in the loss.
            found = self.trial(lam)
            return found.penalty > least_penalty or found.loss < limit.loss - noise * (limit.loss + found.charge)

        def fades(lam: float) -> bool:
            shortfalls = [limit.loss - self.trial(each).loss for each in (lam, 10 * lam)]
            return FADING[0] * shortfalls[0] < shortfalls[1] < FADING[1] * shortfalls[0]

        while low < limit.lam and differs(10 * low):
            if fades(low) and fades(10 * low):
                return 10 * low
            low *= 10
        high = 10 * low
        while high > (1 + LAM_MAX_ACCURACY) * low:
            middle = float(np.sqrt(low * high))
            low, high = (middle, high) if differs(middle) else (low, middle)
        return high

    def past_plateaus(self, lam: float) -> float:
        """This λ, or a lower one if the loss has further to fall, as far as fits can be certified."""
        problem = self.sweeper.problem
        rows = problem.survey.rows
        # Down to here, the columns' units can account for a plateau. Below, a fall must be more than overfitting's.
        by_units = lam * self.least / self.most
        overfitting = min((rows / max(rows - problem.p, 1)) ** 2, MOST_OVERFITTING)
        with suppress(SolveError):
            while lam > ROUNDING * self.least:
                allowed = (1 + CLEARLY) * (1 if lam > by_units else overfitting)
                if self._is_far_enough(self.trial(lam), allowed) or not self.trial(lam / 10).certified:
                    break
                lam /= 10
        return lam

    def _is_far_enough(self, found: _Trial, allowed: float) -> bool:
        """Whether the fit is all but exact, or its loss within the `allowed` factor of that without a penalty."""
        problem = self.sweeper.problem
        rows = problem.survey.rows
        interpolates = rows <= problem.p and 2 * found.nonzeros >= rows and found.loss <= found.charge
        if interpolates and found.lam <= self.usual / MARGIN:
            return True
        return found.loss <= self.exact_loss or found.loss <= allowed * self.trial(0.0).loss
