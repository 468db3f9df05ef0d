"""Which usual conventions would make a wrong answer right: solve each candidate and judge the answer by it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data.design import Data
from ..data.survey import moments, spreads
from ..errors import SolveError, SpecError
from ..linalg.matrices import Array, norm, or_one
from ..regression import Regression
from ..solvers.proximal_newton.steps import null_point
from ..solvers.shift import Shift
from ..spec.model import Spec
from .candidates import Answer, Candidate, candidates
from .conventions import Sizes, counted
from .judging import TIE, Judge
from .rounding import Interval
from .screen import MANY_COLUMNS, Screen, stand_in
from .variants import with_ones

# The relative gap that a general solver leaves at its defaults.
USUAL_GAP = 1e-6
# Coordinate descent stops once it is sure to be within about this share of the loss at x = 0.
EARLY_STOP = 2e-4
# An inexact match must be so much nearer to the answer than the spec's optimum is, that a random point would come as
# near at most this often.
CHANCE = 1e-3
# A match is dropped when another leaves a gap this many times smaller.
OUTCLASSED = 100


@dataclass(frozen=True)
class Match:
    """A convention under which the answer is right. `spec` is what was solved in effect, and `lam` is its λ.

    A spec cannot say that the intercept was penalised or that the coefficients are in other units. `description` does.
    """

    lam: float
    description: str
    spec: Spec

    def __str__(self) -> str:
        return self.description


class Explanation(NamedTuple):
    matches: tuple[Match, ...] = ()
    lam: float | None = None  # at which the spec has the answer as its optimum, if there is no match


class _Found(NamedTuple):
    changes: frozenset[str]
    gap: float
    match: Match
    objective: str

    def makes_needless(self, other: _Found) -> bool:
        """Whether the other only adds changes. Where this is inexact, another objective is a rival and no addition."""
        return self.changes < other.changes and (not self.gap or self.objective == other.objective)


def explain(judge: Judge, answer: Answer, is_feasible: bool) -> Explanation:
    """Every convention that explains the answer, without those that only add a needless change to another."""
    spec, search = judge.problem.spec, _Search(judge, answer)
    z = answer.point(spec)
    own_gap = _nearest_gap(judge, z, answer.half) if is_feasible and judge.fit else 1.0
    # Gaps grow as squared distances, and chances as volumes.
    convincing = own_gap * min(CHANCE ** (2 / len(z)), 0.25)
    found: list[_Found] = []
    for changes, candidate in sorted(candidates(spec, judge.problem.data, answer), key=lambda each: len(each[0])):
        simpler = [each.changes for each in found if not each.gap and len(each.changes) < len(changes)]
        # Among many coefficients no exact match is a coincidence, so longer explanations are not worth their solves.
        if not changes or any(each < changes or len(z) > MANY_COLUMNS for each in simpler):
            continue
        if (gap := search.gap(candidate, convincing)) is not None:
            how = f", up to a gap of {gap:.0e}," * (gap > judge.tol)
            sentence = f"It would be right{how} with {'; and with '.join(candidate.words)}."
            found.append(
                _Found(changes, gap, Match(candidate.spec.lam, sentence, candidate.spec), candidate.reading.key)
            )
    least = min((each.gap for each in found), default=0.0)
    found = [each for each in found if each.gap <= OUTCLASSED * least]
    lam = None
    if not found or least > USUAL_GAP:  # an exact answer at some other λ is no early stop at a library's
        lam = _implied_lam(judge.problem, z, answer.half, min(convincing, 1e-8)) if is_feasible else None
        found = [each for each in found if lam is None or abs(each.match.lam - lam) <= 0.02 * lam]
    kept = tuple(each.match for each in found if not any(other.makes_needless(each) for other in found))
    return Explanation(kept, None if kept else lam)


def _implied_lam(problem: Regression, z: Array, half: float, accuracy: float) -> float | None:
    """The λ at which stretching z from the centre neither pays nor costs, if z is the optimum there."""
    if not counted(problem.spec) or problem.n < 2:
        return None
    shift = Shift.of(problem)
    away = z - shift.padded(len(z)) if shift else z
    ends = [z + each * away for each in (-1e-4, 1e-4)]
    fall = -np.diff([problem.with_lam(0.0).objective(each) for each in ends])[0]
    lam = float(fall / np.diff([problem.penalty(each) for each in ends])[0])
    if not 0 < lam < 1e100 or (judge := Judge(problem.with_lam(lam))).trouble:
        return None
    return lam if _nearest_gap(judge, z, half) <= accuracy else None


def _nearest_gap(judge: Judge, z: Array, half: Array | float) -> float:
    """The gap at the point nearest to the optimum among those that round to z."""
    return judge.gap(np.clip(judge.optimum, z - half, z + half))


class _Search:
    """Tries candidates on one answer, sharing what they have in common."""

    def __init__(self, judge: Judge, answer: Answer) -> None:
        self.data, self.answer = judge.problem.data, answer
        self.judges: dict[tuple[object, ...], Judge] = {}
        self.means, self.sizes = moments(self.data)[0], Sizes(self.data, True)
        self.screen = Screen(None if judge.trouble else judge.fit)

    @cached_property
    def with_ones(self) -> Data:
        return with_ones(self.data)

    def gap(self, candidate: Candidate, most: float) -> float | None:
        """0 if the answer is this candidate's optimum, its gap if that is small enough, and otherwise None."""
        spec = candidate.spec
        posed = (
            (replace(spec, intercept=False), self.with_ones) if candidate.intercept.is_penalised else (spec, self.data)
        )
        try:
            problem = Regression(*posed)
            gaps = [self._gap(problem, candidate, *point, most) for point in self._points(candidate)]
        except (SpecError, SolveError):  # a candidate that cannot be solved, as some cannot on streamed data
            return None
        return min((gap for gap in gaps if gap is not None), default=None)

    def _gap(self, problem: Regression, candidate: Candidate, z: Array, half: Array, most: float) -> float | None:
        accuracy = most if candidate.reading.stops_early else min(most, USUAL_GAP)
        is_complete = candidate.intercept.is_reported or problem.is_squared  # or z's intercept is only a guess
        if (
            self.screen.loses_on_its_ray(problem, z, half, accuracy)
            or (is_complete and self.screen.loses_to_rival(problem, z, half, accuracy))
            or (cheaper := stand_in(problem, z, half)) is None
        ):
            return None
        spec = cheaper.spec
        key = (replace(spec, constraints=()), bool(spec.constraints), cheaper.n)
        judge = self.judges[key] = self.judges.get(key) or Judge(cheaper)
        if judge.trouble:
            return None
        if not candidate.intercept.is_reported:  # take the one that gives the optimum's mean prediction
            z = np.append(z[:-1], judge.optimum[-1] + self.means @ (judge.optimum - z)[:-1])
        if self.answer.half and judge.has_optimum_in(Interval.around(z, half)):
            return 0.0
        gap = _nearest_gap(judge, z, half)
        if USUAL_GAP < gap <= accuracy:
            at_zero = np.append(np.zeros(len(self.answer.coef)), [self.sizes.mean] * candidate.spec.intercept)
            at_zero = null_point(problem) if problem.is_likelihood else at_zero
            accuracy = min(accuracy, EARLY_STOP * judge.objective(at_zero) / judge.objective(z))
        if gap > max(accuracy, TIE) or judge.breaches(z, self.answer.half, 1e-4):
            return None
        return None if self._is_merely_small(judge, z, gap) else gap if gap > TIE else 0.0

    def _is_merely_small(self, judge: Judge, z: Array, gap: float) -> bool:
        """Whether the optimum is so near 0 that any tiny coefficients would do as well as these."""
        n, best = len(self.answer.coef), judge.optimum
        if norm((z - best)[:n]) <= norm(best[:n]) / 10:
            return False
        flat = np.append(np.zeros(n), best[n:] + self.means @ best[:n])
        return judge.gap(flat) <= max(OUTCLASSED * gap, TIE)

    def _points(self, candidate: Candidate) -> Iterator[tuple[Array, Array]]:
        """The answer in the user's units, as this candidate reads it, with how far each entry may be off."""
        (x, c, half), columns, means = self.answer, candidate.columns, self.means
        unit = np.ones(len(x))
        if not columns.is_converted:
            unit = columns.widening * or_one(spreads(self.data, candidate.spec.intercept))
        x, halves = x / unit, half / unit
        drift = abs(means) @ halves
        if not candidate.spec.intercept:
            yield x, halves
        elif not candidate.intercept.is_reported:  # the best for a squared loss
            yield np.append(x, self.sizes.mean - means @ x), np.append(halves, drift)
        else:
            yield np.append(x, c), np.append(halves, half)
            if not columns.is_converted:  # the columns may have been centred too
                yield np.append(x, c - means @ x), np.append(halves, half + drift)
