"""One candidate as a problem, and an answer as that problem would have it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..certify.constants import TIE
from ..data.design import Data
from ..data.survey import moments, spreads
from ..errors import SolveError, SpecError
from ..linalg.matrices import Array, norm, or_one
from ..regression import Regression
from ..solvers.proximal_newton.steps import null_point
from .candidates import Candidate
from .claims import Claim
from .conventions import Sizes
from .judging import Judge
from .rounding import Interval
from .screen import Screen, needs_stand_in, stand_in
from .variants import with_ones

# The relative gap that a general solver leaves at its defaults.
USUAL_GAP = 1e-6
# Coordinate descent stops once it is sure to be within about this share of the loss at x = 0.
EARLY_STOP = 2e-4
# A library meets its constraints to this relative accuracy.
USUAL_VIOLATION = 1e-4
# An optimum is as good as 0 if 0 has a gap within this many times the answer's.
AS_GOOD = 100


class Rivalry:
    """What the rivals on the same data share."""

    def __init__(self, data: Data) -> None:
        self.data, self.means, self.sizes = data, moments(data)[0], Sizes(data, True)
        self._judges: dict[tuple[object, ...], Judge] = {}

    @cached_property
    def with_ones(self) -> Data:
        return with_ones(self.data)

    def judge(self, problem: Regression) -> Judge:
        key = (replace(problem.spec, constraints=()), bool(problem.spec.constraints), problem.n)
        if key not in self._judges:
            self._judges[key] = Judge(problem)
        return self._judges[key]


class Rival:
    """A candidate, with the `changes` that make it of the spec."""

    def __init__(self, shared: Rivalry, changes: frozenset[str], candidate: Candidate) -> None:
        self._shared, self.changes, self.candidate = shared, changes, candidate

    @property
    def is_one_step_aside(self) -> bool:
        """Whether it has a single change, which may be a slight one."""
        return len(self.changes) == 1 and self.candidate.reading.is_slight

    @cached_property
    def _problem(self) -> Regression:
        spec, shared = self.candidate.spec, self._shared
        if self.candidate.intercept.is_penalised:
            return Regression(replace(spec, intercept=False), shared.with_ones)
        return Regression(spec, shared.data)

    @cached_property
    def _unit(self) -> Array | float:
        """What its coefficients are multiplied by before they are handed in."""
        columns = self.candidate.columns
        if columns.is_converted:
            return 1.0
        return columns.widening * or_one(spreads(self._shared.data, self.candidate.spec.intercept))

    def coefficients(self) -> Array:
        """Those that it would hand in: infinite if it has none, and NaN if they are not known."""
        n = self._shared.data.columns.count
        try:
            if needs_stand_in(self._problem):
                return np.full(n, np.nan)
            judge = self._shared.judge(self._problem)
        except SpecError:
            return np.full(n, np.inf)
        return np.full(n, np.inf) if judge.trouble else judge.optimum[:n] * (self._unit if judge.is_unique else np.nan)

    def readings(self, claim: Claim, screen: Screen, most: float) -> Iterator[tuple[float, Array]]:
        """For each way to read the answer that leaves it a gap of at most `most`: that gap, and what it should be."""
        n = len(claim.z) - 1
        try:
            for z, half, is_centred in self._points(claim.interval):
                if (found := self._appraised(claim, screen, z, half, most)) is not None:
                    gap, point = found
                    intercept = point[n:].sum() + is_centred * (self._shared.means @ point[:n])
                    yield gap, np.append(point[:n] * self._unit, intercept * self.candidate.intercept.is_reported)
        except (SpecError, SolveError):  # a candidate that cannot be solved, as some cannot on streamed data
            return

    def _points(self, interval: Interval) -> Iterator[tuple[Array, Array, bool]]:
        """The answer in the user's units, how far each entry may be off, and whether the columns were centred."""
        candidate, means, centre, half = self.candidate, self._shared.means, interval.centre, interval.half
        x, halves = centre[:-1] / self._unit, half[:-1] / self._unit
        drift = abs(means) @ halves
        if not candidate.spec.intercept:
            yield x, halves, False
        elif not candidate.intercept.is_reported:  # the best for a squared loss
            yield np.append(x, self._shared.sizes.mean - means @ x), np.append(halves, drift), False
        else:
            yield np.append(x, centre[-1]), np.append(halves, half[-1]), False
            if not candidate.columns.is_converted:
                yield np.append(x, centre[-1] - means @ x), np.append(halves, half[-1] + drift), True

    def _appraised(
        self, claim: Claim, screen: Screen, z: Array, half: Array, most: float
    ) -> tuple[float, Array] | None:
        """The gap, and the optimum nearest to z."""
        problem, candidate = self._problem, self.candidate
        accuracy = most if candidate.reading.stops_early else min(most, USUAL_GAP)
        is_complete = candidate.intercept.is_reported or problem.is_squared  # or z's intercept is only a guess
        if (
            screen.loses_on_its_ray(problem, z, half, accuracy)
            or (is_complete and screen.loses_to_rival(problem, z, half, accuracy))
            or (cheaper := stand_in(problem, z, half)) is None
            or (judge := self._shared.judge(cheaper)).trouble
        ):
            return None
        if not candidate.intercept.is_reported:  # take the one that gives the optimum's mean prediction
            z = np.append(z[:-1], judge.optimum[-1] + self._shared.means @ (judge.optimum - z)[:-1])
        interval = Interval.around(z, half)
        if claim.rounding and judge.has_optimum_in(interval):
            return 0.0, interval.nearest(judge.optimum)
        gap = judge.gap(interval.nearest(judge.optimum))
        if USUAL_GAP < gap <= accuracy:
            at_zero = np.append(np.zeros(len(claim.z) - 1), [self._shared.sizes.mean] * candidate.spec.intercept)
            at_zero = null_point(problem) if problem.is_likelihood else at_zero
            accuracy = min(accuracy, EARLY_STOP * judge.objective(at_zero) / judge.objective(z))
        if gap > max(accuracy, TIE) or judge.breaches(z, half, USUAL_VIOLATION) or self._is_merely_small(judge, z, gap):
            return None
        return gap, judge.nearest(z)

    def _is_merely_small(self, judge: Judge, z: Array, gap: float) -> bool:
        """Whether the optimum is so near 0 that any tiny coefficients would do as well as these."""
        n, best = self._shared.data.columns.count, judge.optimum
        if norm((z - best)[:n]) <= norm(best[:n]) / 10:
            return False
        flat = np.append(np.zeros(n), best[n:] + self._shared.means @ best[:n])
        return judge.gap(flat) <= max(AS_GOOD * gap, TIE)
