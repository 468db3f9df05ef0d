"""Which usual conventions would make a wrong answer right: solve each candidate and judge the answer by it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...certify.constants import TIE
from ...errors import SolveError, SpecError
from ...linalg.matrices import Array
from ...regression import Regression
from ...solvers.shift import Shift
from ...solving import solve_problem
from ...spec.terms import SumSquares
from ..coefficients import point_of
from ..conventions import counted
from ..explanations import (
    DECISIVE_RATIO,
    DECISIVE_RATIO_IF_FREE,
    Answer,
    Explanation,
    Match,
    largest_hint_ratio,
)
from ..specs.judging import SpecJudge
from ..weight_path import OTHER_WEIGHT, WEIGHT_STEP, WeightPath
from .alternatives import Alternative, SharedWork
from .candidates import Candidate, candidates
from .objectives import LARGEST_LAM, MANY_COLUMNS
from .screening import RayScreen, is_beaten_by

# A match is dropped when another is this many times nearer to the answer.
OUTCLASSED = 10
# A match is exact at this ratio of its distance from the answer to the right optimum's.
EXACT_RATIO = 1e-6
# An answer's gap must be this many times our own to show that the error is not ours.
CLEAR_OF_OURS = 100
# After so many searches, it pays to solve all the alternatives and to pick among their optima.
SEARCHES_BEFORE_TABLE = 4
# The ridge that shows how the optimum moves if there is no penalty.
RIDGE_STEP = 0.1
# The relative step of a central difference, which balances its truncation and rounding errors.
DIFFERENCE_STEP = 1e-4


class _Found(NamedTuple):
    candidate: Candidate
    gap: float
    ratio: float
    is_decisive: bool

    @property
    def is_exact(self) -> bool:
        return self.gap <= TIE and self.ratio <= EXACT_RATIO

    def makes_needless(self, other: _Found) -> bool:
        """Whether the other only adds changes. Where this is inexact, another objective is no mere addition."""
        is_same_objective = self.candidate.objective.key == other.candidate.objective.key
        return self.candidate.changes < other.candidate.changes and (self.is_exact or is_same_objective)

    def match(self, tol: float) -> Match:
        candidate, how = self.candidate, f", up to a gap of {self.gap:.0e}," if self.gap > tol else ""
        sentence = f"It would be right{how} with {'; and with '.join(candidate.words)}."
        return Match(candidate.spec.lam, sentence, candidate.spec)


class Matcher:
    """Searches the alternatives to one spec. What is solved for one answer serves the next."""

    def __init__(self, judge: SpecJudge) -> None:
        self.judge, self.problem, self._shared = judge, judge.problem, SharedWork(judge)
        # Both are by whether the answer has an intercept.
        self._alternatives: dict[bool, list[Alternative]] = {}
        self._tables: dict[bool, Array] = {}
        self._searches = 0

    def explaining(self, answer: Answer, gap: float | None) -> Explanation:
        """Every convention that explains a wrong answer. It has no `gap` if it is infeasible or there is no optimum."""
        own_gap = 1.0 if gap is None else self._own_gap(answer, gap)
        most = own_gap * largest_hint_ratio(self.problem.p) ** 2  # gaps grow as squared distances
        found = self._search(answer, self._plausible(answer), most)
        if gap is None or _beats_any_lam(found):
            return self._explanation(found)
        # An exact answer at some other λ is no early stop at a library's.
        lam, closeness = self._path.fitted(answer, self._implied_lam(answer))
        return self._explanation(found, lam if closeness.is_hint else None)

    def overturning(self, answer: Answer, gap: float) -> Explanation:
        """The same for an answer whose gap is small. Unless λ hardly matters, only a single change can be so slight."""
        own_gap, optima = self._own_gap(answer, gap), self.judge.optima
        if optima is None or own_gap <= CLEAR_OF_OURS * optima.fit.certificate.gap + (0 if optima.is_unique else TIE):
            return Explanation()
        is_flat = self._path.is_flat(answer)
        alternatives = [each for each in self._plausible(answer) if is_flat or each.candidate.is_slight]
        found = [each for each in self._search(answer, alternatives, own_gap * DECISIVE_RATIO**2) if each.is_decisive]
        if is_flat and not _beats_any_lam(found):
            # An intercept follows the coefficients at any λ, so it is no further evidence.
            lam, closeness = self._path.fitted(answer.without_last())
            if closeness.is_decisive:
                return self._explanation(found, lam)._replace(is_decisive=True)
        return self._explanation(found)._replace(is_decisive=bool(found))

    def _own_gap(self, answer: Answer, gap: float) -> float:
        """Of the best that the answer may stand for, where `gap` is that of the numbers as they were given."""
        if not (answer.rounding and self.judge.optima):
            return gap
        return self.judge.optima.gap(answer.interval.nearest(answer.optimum)[: self.problem.p])

    def _plausible(self, answer: Answer) -> list[Alternative]:
        """Those with the fewest changes first. Once they are all solved, only the ones near the answer."""
        key, problem = bool(np.nan_to_num(answer.z[-1])), self.problem
        if key not in self._alternatives:
            listed = sorted(candidates(problem.spec, problem.data, key), key=lambda each: len(each.changes))
            self._alternatives[key] = [Alternative(self._shared, each) for each in listed]
        alternatives = self._alternatives[key]
        self._searches += 1
        is_costly = problem.n > MANY_COLUMNS and not problem.is_tall
        if self._searches <= SEARCHES_BEFORE_TABLE or is_costly or not alternatives:
            return alternatives
        if key not in self._tables:
            self._tables[key] = np.array([each.coefficients() for each in alternatives])
        table = np.column_stack([self._tables[key], np.full(len(alternatives), answer.interval.centre[-1])])
        return [alternatives[i] for i in np.flatnonzero(~answer.is_far_from(table))]

    def _search(self, answer: Answer, alternatives: Iterable[Alternative], most: float) -> list[_Found]:
        found: list[_Found] = []
        screen = RayScreen()
        for alternative in alternatives:
            candidate = alternative.candidate
            exact = (each.candidate.changes for each in found if each.is_exact)
            simpler = [each for each in exact if len(each) < len(candidate.changes)]
            # Among many coefficients no exact match is a coincidence, so longer ones are not worth their solves.
            if any(each < candidate.changes or self.problem.p > MANY_COLUMNS for each in simpler):
                continue
            fits = [(gap, answer.closeness(optimum)) for gap, optimum in alternative.fits(answer, screen, most)]
            if hints := [_Found(candidate, gap, each.ratio, each.is_decisive) for gap, each in fits if each.is_hint]:
                found.append(min(hints, key=lambda each: each.ratio))
        least = min((each.ratio for each in found), default=0.0)
        return [each for each in found if each.ratio <= max(OUTCLASSED * least, EXACT_RATIO)]

    def _explanation(self, found: list[_Found], lam: float | None = None) -> Explanation:
        """`lam` is one at which the spec has the answer as its optimum."""
        if lam is not None:
            found = [each for each in found if abs(each.candidate.spec.lam - lam) <= 2 * OTHER_WEIGHT * lam]
        kept = [each for each in found if not any(other.makes_needless(each) for other in found)]
        if kept or lam is None:
            return Explanation(tuple(each.match(self.judge.tol) for each in kept))
        what = "for" if counted(self.problem.spec) else "with a ridge penalty of"
        return Explanation(hint=f"It is the optimum {what} λ ≈ {lam:.3g}, which no usual convention gives.")

    @cached_property
    def _path(self) -> WeightPath:
        """The spec at other λ. One without a penalty gets a ridge."""
        problem, own = self.problem, self.problem.spec.lam if counted(self.problem.spec) else 0.0
        penalised = problem if own else Regression(replace(problem.spec, penalty=SumSquares()), problem.data)

        def solved(lam: float) -> Array | None:
            try:
                return self.judge.as_answer(point_of(solve_problem(penalised.with_lam(lam))))
            except (SolveError, SpecError):
                return None

        return WeightPath(solved, own, WEIGHT_STEP * own or RIDGE_STEP, self.judge.optimum)

    def _implied_lam(self, answer: Answer) -> float | None:
        """The λ at which stretching the answer from the centre neither pays nor costs, unless ours beats it there."""
        problem = self.problem
        if not counted(problem.spec) or problem.limits:
            return None
        z, half = answer.z[: problem.p], answer.interval.half[: problem.p]
        shift = Shift.of(problem)
        step = DIFFERENCE_STEP * (z - shift.padded(len(z)) if shift else z)
        loss = problem.with_lam(0.0).objective
        lam = float(np.divide(loss(z - step) - loss(z + step), problem.penalty(z + step) - problem.penalty(z - step)))
        if not 0 < lam < LARGEST_LAM:
            return None
        return None if is_beaten_by(self.judge.point, problem.with_lam(lam), z, 2 * half) else lam


def _beats_any_lam(found: list[_Found]) -> bool:
    """Whether a convention is as near to the answer as a freely chosen λ would have to be."""
    return any(each.ratio <= DECISIVE_RATIO_IF_FREE for each in found)
