"""Which usual conventions would make a wrong answer right: solve each candidate and judge the answer by it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..certify.constants import TIE
from ..errors import SolveError, SpecError
from ..linalg.matrices import Array
from ..regression import Regression
from ..solvers.shift import Shift
from ..solving import solve_problem
from ..spec.terms import SumSquares
from .candidates import candidates
from .claims import CHANCE, FAR_BETTER, FAR_BETTER_IF_FREE, OTHER_WEIGHT, Claim, Explanation, Family, Match
from .conventions import counted
from .judging import Judge, point_of
from .readings import MANY_COLUMNS
from .rivals import Rival, Rivalry
from .screen import Screen

# A match is dropped when another is this many times nearer to the answer.
OUTCLASSED = 10
# A rival this many times nearer than the right optimum is exact.
EXACT = 1e6
# An answer's gap must be this many times our own to show that the error is not ours.
CLEAR_OF_OURS = 100
# After so many searches, it pays to solve all the rivals and to pick among their optima.
SEARCHES_BEFORE_TABLE = 4
# The change of λ that shows how the optimum moves, as a share of λ; and the ridge that does so if there is no penalty.
LAM_STEP, RIDGE_STEP = 0.05, 0.1


class _Found(NamedTuple):
    rival: Rival
    gap: float
    share: float
    is_decisive: bool

    @property
    def is_exact(self) -> bool:
        return self.gap <= TIE and self.share <= 1 / EXACT

    def makes_needless(self, other: _Found) -> bool:
        """Whether the other only adds changes. Where this is inexact, another objective is a rival and no addition."""
        is_same_objective = self.rival.candidate.reading.key == other.rival.candidate.reading.key
        return self.rival.changes < other.rival.changes and (self.is_exact or is_same_objective)

    def match(self, tol: float) -> Match:
        candidate, how = self.rival.candidate, f", up to a gap of {self.gap:.0e}," * (self.gap > tol)
        sentence = f"It would be right{how} with {'; and with '.join(candidate.words)}."
        return Match(candidate.spec.lam, sentence, candidate.spec)


class Conventions:
    """The rivals of one spec. What is solved for one answer serves the next."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.problem, self.rivalry = judge, judge.problem, Rivalry(judge.problem.data)
        self._rivals: dict[bool, list[Rival]] = {}
        self._tables: dict[bool, Array] = {}
        self._searches = 0

    def explaining(self, claim: Claim, gap: float, has_gap: bool) -> Explanation:
        """Every convention that explains a wrong answer, without those that only add a needless change to another."""
        own_gap = self._own_gap(claim, gap) if has_gap else 1.0
        # Gaps grow as squared distances, and chances as volumes.
        found = self._search(claim, self._plausible(claim), own_gap * min(CHANCE ** (2 / self.problem.p), 0.25))
        if not has_gap or any(each.share <= 1 / FAR_BETTER_IF_FREE for each in found):
            return self._explanation(found)
        # An exact answer at some other λ is no early stop at a library's.
        lam, likeness = self._family.fitted(claim, self._implied_lam(claim))
        return self._explanation(found, lam if likeness.is_hint else None)

    def overturning(self, claim: Claim, gap: float) -> Explanation:
        """The same for an answer whose gap is small. Unless λ hardly matters, only a single change can be so slight."""
        own_gap, ours = self._own_gap(claim, gap), self.judge.fit
        assert ours is not None
        if own_gap <= CLEAR_OF_OURS * ours.certificate.gap + (0 if self.judge.is_unique else TIE):
            return Explanation()
        is_flat = self._family.is_flat(claim)
        rivals = [each for each in self._plausible(claim) if is_flat or each.is_one_step_aside]
        found = [each for each in self._search(claim, rivals, own_gap / FAR_BETTER**2) if each.is_decisive]
        if is_flat and not any(each.share <= 1 / FAR_BETTER_IF_FREE for each in found):
            lam, likeness = self._family.fitted(claim)
            if likeness.is_decisive:
                return self._explanation(found, lam)._replace(is_decisive=True)
        return self._explanation(found)._replace(is_decisive=bool(found))

    def _own_gap(self, claim: Claim, gap: float) -> float:
        """Of the best that the answer may stand for, where `gap` is that of the numbers as they were given."""
        return self.judge.gap(claim.interval.nearest(claim.optimum)[: self.problem.p]) if claim.rounding else gap

    def _plausible(self, claim: Claim) -> list[Rival]:
        """The rivals with the fewest changes first. Of those that are solved, only the ones near the answer."""
        key, problem = bool(np.nan_to_num(claim.z[-1])), self.problem
        if key not in self._rivals:
            listed = sorted(candidates(problem.spec, problem.data, key), key=lambda each: len(each[0]))
            self._rivals[key] = [Rival(self.rivalry, *each) for each in listed if each[0]]
        rivals, self._searches = self._rivals[key], self._searches + 1
        if self._searches <= SEARCHES_BEFORE_TABLE or not rivals or (problem.n > MANY_COLUMNS and not problem.is_tall):
            return rivals
        if key not in self._tables:
            self._tables[key] = np.array([each.coefficients() for each in rivals])
        table = np.column_stack([self._tables[key], np.full(len(rivals), claim.interval.centre[-1])])
        return [rivals[i] for i in np.flatnonzero(~(claim.miss(table) > claim.own_miss / 2))]

    def _search(self, claim: Claim, rivals: Iterable[Rival], most: float) -> list[_Found]:
        found: list[_Found] = []
        screen = Screen(None if self.judge.trouble else self.judge.fit)
        for rival in rivals:
            simpler = [each.rival.changes for each in found if each.is_exact]
            simpler = [each for each in simpler if len(each) < len(rival.changes)]
            # Among many coefficients no exact match is a coincidence, so longer ones are not worth their solves.
            if any(each < rival.changes or self.problem.p > MANY_COLUMNS for each in simpler):
                continue
            readings = [(gap, claim.likeness(point)) for gap, point in rival.readings(claim, screen, most)]
            if fitting := [_Found(rival, gap, each.share, each.is_decisive) for gap, each in readings if each.is_hint]:
                found.append(min(fitting, key=lambda each: each.share))
        least = min((each.share for each in found), default=0.0)
        return [each for each in found if each.share <= max(OUTCLASSED * least, 1 / EXACT)]

    def _explanation(self, found: list[_Found], lam: float | None = None) -> Explanation:
        """`lam` is one at which the spec has the answer as its optimum."""
        if lam is not None:
            found = [each for each in found if abs(each.rival.candidate.spec.lam - lam) <= 2 * OTHER_WEIGHT * lam]
        kept = [each for each in found if not any(other.makes_needless(each) for other in found)]
        if kept or lam is None:
            return Explanation(tuple(each.match(self.judge.tol) for each in kept))
        what = "for" if counted(self.problem.spec) else "with a ridge penalty of"
        return Explanation(hint=f"It is the optimum {what} λ ≈ {lam:.3g}, which no usual convention gives.")

    @cached_property
    def _family(self) -> Family:
        """The spec at other λ. One without a penalty gets a ridge."""
        problem, own = self.problem, self.problem.spec.lam if counted(self.problem.spec) else 0.0
        penalised = problem if own else Regression(replace(problem.spec, penalty=SumSquares()), problem.data)

        def solved(lam: float) -> Array | None:
            try:
                return np.append(point_of(solve_problem(penalised.with_lam(lam))), [0.0] * (not problem.spec.intercept))
            except (SolveError, SpecError):
                return None

        optimum = np.append(self.judge.optimum, [0.0] * (not problem.spec.intercept))
        return Family(solved, own, LAM_STEP * own or RIDGE_STEP, optimum)

    def _implied_lam(self, claim: Claim) -> float | None:
        """The λ at which stretching the answer from the centre neither pays nor costs, unless ours beats it there."""
        problem = self.problem
        z, half = claim.z[: problem.p], claim.interval.half[: problem.p]
        if not counted(problem.spec):
            return None
        shift = Shift.of(problem)
        away = z - shift.padded(len(z)) if shift else z
        ends = [z + each * away for each in (-1e-4, 1e-4)]
        fall = -np.diff([problem.with_lam(0.0).objective(each) for each in ends])[0]
        lam = float(fall / np.diff([problem.penalty(each) for each in ends])[0])
        if not 0 < lam < 1e100 or lam == problem.spec.lam or problem.limits:
            return None
        return None if Screen(self.judge.fit).loses_to_rival(problem.with_lam(lam), z, 2 * half, 0.0) else lam
