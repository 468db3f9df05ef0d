"""One candidate as a problem, and whether an answer is that problem's optimum."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...certify.constants import TIE
from ...data.design import Data
from ...data.survey import moments, spreads
from ...errors import SolveError, SpecError
from ...linalg.matrices import Array, norm, or_one
from ...regression import Regression
from ...solvers.proximal_newton.steps import null_point
from ..conventions import Sizes
from ..explanations import Answer
from ..rounding import Interval
from ..specs.boxes import with_column_of_ones
from ..specs.judging import SpecJudge
from ..specs.optimal_set import OptimalSet
from .candidates import Candidate
from .screening import RayScreen, has_costly_norm, is_beaten_by, with_norms_squared

# The relative gap that a general solver leaves at its defaults.
USUAL_GAP = 1e-6
# Coordinate descent stops once it is sure to be within about this share of the loss at x = 0.
EARLY_STOP = 2e-4
# A library meets its constraints to this relative accuracy.
USUAL_VIOLATION = 1e-4
# An optimum is as good as 0 if 0 has a gap within this many times the answer's,
ZERO_GAP_FACTOR = 100
# unless the answer is within this relative distance of it.
CLEAR_OF_ZERO = 0.1


class SharedWork:
    """What the alternatives to one spec have in common. Its optimum, if it has one, is `feasible` for them all."""

    def __init__(self, right: SpecJudge) -> None:
        data, self.feasible = right.problem.data, None if right.trouble else right.optimum
        self.data, self.means, self.mean_target = data, moments(data)[0], Sizes(data, True).mean
        self._judges: dict[tuple[object, ...], SpecJudge] = {}

    @cached_property
    def with_ones(self) -> Data:
        return with_column_of_ones(self.data)

    def judge(self, problem: Regression) -> SpecJudge:
        key = (replace(problem.spec, constraints=()), bool(problem.spec.constraints), problem.n)
        if key not in self._judges:
            self._judges[key] = SpecJudge(problem)
        return self._judges[key]


class Alternative:
    def __init__(self, shared: SharedWork, candidate: Candidate) -> None:
        self._shared, self.candidate, self._n = shared, candidate, shared.data.columns.count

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
        try:
            if has_costly_norm(self._problem):
                return np.full(self._n, np.nan)
            optima = self._shared.judge(self._problem).optima
        except SpecError:
            optima = None
        if optima is None:
            return np.full(self._n, np.inf)
        return optima.ours[: self._n] * self._unit if optima.is_unique else np.full(self._n, np.nan)

    def fits(self, answer: Answer, screen: RayScreen, most: float) -> Iterator[tuple[float, Array]]:
        """For each way to read the answer that leaves it a gap of at most `most`: that gap, and what it should be."""
        accuracy = most if self.candidate.objective.stops_early else min(most, USUAL_GAP)
        try:
            for z, half, is_centred in self._points(answer.interval):
                if screen.rejects(self._problem, z, half, accuracy) or self._is_beaten(z, half, accuracy):
                    continue
                judge = self._judge_for(z, half)
                if judge is None or judge.optima is None or self._is_far(answer, judge.optima, is_centred):
                    continue
                if (found := self._appraised(judge, z, half, bool(answer.rounding), accuracy)) is not None:
                    gap, optimum = found
                    yield gap, self._as_handed_in(optimum, is_centred)
        except (SpecError, SolveError):  # a candidate that cannot be solved, as some cannot on streamed data
            return

    def _as_handed_in(self, z: Array, is_centred: bool) -> Array:
        x, intercept = z[: self._n], z[self._n :].sum()
        if is_centred:
            intercept += self._shared.means @ x
        return np.append(x * self._unit, intercept if self.candidate.intercept.is_reported else 0.0)

    def _points(self, interval: Interval) -> Iterator[tuple[Array, Array, bool]]:
        """The answer in the user's units, how far each entry may be off, and whether the columns were centred."""
        candidate, means, centre, half = self.candidate, self._shared.means, interval.centre, interval.half
        x, halves = centre[:-1] / self._unit, half[:-1] / self._unit
        drift = abs(means) @ halves
        if not candidate.spec.intercept:
            yield x, halves, False
        elif not candidate.intercept.is_reported:  # the best for a squared loss
            yield np.append(x, self._shared.mean_target - means @ x), np.append(halves, drift), False
        else:
            yield np.append(x, centre[-1]), np.append(halves, half[-1]), False
            if not candidate.columns.is_converted:
                yield np.append(x, centre[-1] - means @ x), np.append(halves, half[-1] + drift), True

    def _is_beaten(self, z: Array, half: Array, accuracy: float) -> bool:
        """This takes two passes over the rows, which pays only beside a solve under constraints."""
        problem, feasible = self._problem, self._shared.feasible
        is_complete = self.candidate.intercept.is_reported or problem.is_squared  # or z's intercept is only a guess
        if feasible is None or not (problem.limits and is_complete):
            return False
        return is_beaten_by(feasible, problem, z, half, accuracy)

    def _judge_for(self, z: Array, half: Array) -> SpecJudge | None:
        problem = with_norms_squared(self._problem, z, half) if has_costly_norm(self._problem) else self._problem
        return None if problem is None else self._shared.judge(problem)

    def _is_far(self, answer: Answer, optima: OptimalSet, is_centred: bool) -> bool:
        """A test that takes no pass over the rows, where the gap takes several."""
        return answer.is_far_from(self._as_handed_in(optima.ours, is_centred)) and optima.is_unique

    def _appraised(
        self, judge: SpecJudge, z: Array, half: Array, is_rounded: bool, accuracy: float
    ) -> tuple[float, Array] | None:
        """The gap, and the optimum nearest to z."""
        optima = judge.optima
        assert optima is not None
        if not self.candidate.intercept.is_reported:  # take the one that gives the optimum's mean prediction
            z = np.append(z[:-1], optima.ours[-1] + self._shared.means @ (optima.ours - z)[:-1])
        interval = Interval.around(z, half)
        if is_rounded and optima.meets(interval):
            return 0.0, interval.nearest(optima.ours)
        gap = optima.gap(interval.nearest(optima.ours))
        if gap > max(accuracy, TIE) or (gap > USUAL_GAP and gap > self._early_stop_gap(optima.problem, z)):
            return None
        if judge.breaches(z, half, USUAL_VIOLATION) or self._is_merely_small(optima, z, gap):
            return None
        return gap, optima.nearest(z)

    def _early_stop_gap(self, problem: Regression, z: Array) -> float:
        if problem.is_likelihood:
            null = null_point(self._problem)
        else:
            null = np.append(np.zeros(self._n), self._shared.mean_target)[: problem.p]
        return float(EARLY_STOP * np.divide(problem.objective(null), problem.objective(z)))

    def _is_merely_small(self, optima: OptimalSet, z: Array, gap: float) -> bool:
        """Whether the optimum is so near 0 that any tiny coefficients would do as well as these."""
        x, intercept = np.split(optima.ours, [self._n])
        if norm(z[: self._n] - x) <= CLEAR_OF_ZERO * norm(x):
            return False
        flat = np.append(np.zeros(self._n), intercept + self._shared.means @ x)
        return optima.gap(flat) <= max(ZERO_GAP_FACTOR * gap, TIE)
