"""From a judge's verdict to a review, alike for specs and for general models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..certify.certificate import Verdict
from ..linalg.matrices import Array, relative_distance
from .explanations import RESOLUTION, Answer, Explanation
from .findings import Finding
from .judgement import Judge, Judgement
from .reviews import Review
from .rounding import SOLVER_ERROR, Rounding

WRONG = Verdict.SUBOPTIMAL, Verdict.INFEASIBLE
# An iterative solver at its defaults may leave a relative gap, and a relative distance, of up to these.
EARLY_STOP_GAP, EARLY_STOP_DISTANCE = 1e-2, 0.1
# A slip is recognised only in numbers that are this many times their last digit. Fewer digits would fit by chance.
LEAST_FOR_SLIP = 10


@dataclass(frozen=True)
class Rules:
    """How answers are to be judged, and how much a review may say."""

    rounding: Rounding
    tol: float | None
    explain: bool
    reveal: bool


class Examiner(ABC):
    """Reviews any number of answers to one problem. An answer is a vector, with NaN for what it lacks."""

    rules: Rules
    title: str  # the problem, in one line

    @property
    @abstractmethod
    def judge(self) -> Judge:
        """It solves the problem, so it is made only once an answer has been read."""

    @abstractmethod
    def read(self, given: Any) -> Array:
        """One of a class's answers. Raises DataError if it is malformed."""

    @abstractmethod
    def review(self, answer: Array) -> Review: ...

    @abstractmethod
    def explained(self, answer: Answer, found: Judgement) -> Explanation:
        """The other models that the answer may be the optimum of. If it was found optimal, only decisive ones count."""

    @np.errstate(all="ignore")
    def finding(self, z: Array) -> Finding:
        judge, rules, given = self.judge, self.rules, ~np.isnan(z)
        found = judge(z, rules.rounding)
        needs_hint = found.verdict in WRONG and rules.explain
        if judge.trouble and needs_hint:  # then 0 stands in for the optimum
            return Finding(found, None, self.explained(Answer(z, rules.rounding, judge.optimum, judge.weights), found))
        if judge.trouble or not given.any():
            return Finding(found)
        if found.verdict == Verdict.OPTIMAL and found.distance <= RESOLUTION:
            return Finding(found, judge.optimum)
        nearest = judge.nearest(z)
        found = found._replace(distance=relative_distance(z[given], nearest[given]))
        answer = Answer(z, rules.rounding, nearest, judge.weights, judge.noise)
        if needs_hint:
            return Finding(found, nearest, self._hints(answer, found))
        if found.verdict == Verdict.OPTIMAL and not answer.is_optimum:
            explanation = self.explained(answer, found)
            if explanation.is_decisive:
                found = found._replace(verdict=Verdict.SUBOPTIMAL, cut="")
                return Finding(found, nearest, explanation, is_overturned=True)
        return Finding(found, nearest)

    def _hints(self, answer: Answer, found: Judgement) -> Explanation:
        if hint := self._fewer_digits(answer):
            return Explanation(hint=hint)
        explanation = Explanation() if answer.is_optimum else self.explained(answer, found)
        if explanation.matches or explanation.hint:
            return explanation
        return Explanation(hint=_slip(answer, self.rules.reveal) or self._last_resort(answer, found))

    def _fewer_digits(self, answer: Answer) -> str:
        """If the answer is an optimum to fewer digits than were allowed for, how to accept it."""
        z, optimum = answer.z[answer.given], answer.optimum[answer.given]
        for seen in Rounding.seen_in(z):
            is_close = (abs(z - optimum) <= 2 * seen.unit(z).max()).all()
            if is_close and seen != self.rules.rounding and (cut := self.judge(answer.z, seen).cut):
                return f"It is the optimum {cut} to {seen}: pass {seen.argument} to accept that."
        return ""

    def _last_resort(self, answer: Answer, found: Judgement) -> str:
        if self.rules.rounding and answer.is_optimum:
            return "It is off only in the last digits. Round all entries, or truncate all, and only at the end."
        if not answer.rounding and found.distance < EARLY_STOP_DISTANCE and found.gap < EARLY_STOP_GAP:
            return "A solver that stops early is about as far off. Tighten its tolerance, or accept this with tol=."
        return "" if found.breaches else "No usual mistake explains it."


def _slip(answer: Answer, reveal: bool) -> str:
    """A slip in writing down the right numbers. Most of these hints would give the solution away."""
    z, optimum = answer.z[answer.given], answer.optimum[answer.given]
    error = answer.rounding.unit(z) + SOLVER_ERROR * abs(optimum).max()
    is_right = abs(z - optimum) <= error
    if len(z) < 2 or is_right.all() or not abs(z).max() > LEAST_FOR_SLIP * error.max():
        return ""
    if reveal and (abs(z + optimum) <= error).all():
        return "It is the optimum with the opposite sign."
    if reveal and (abs(np.sort(z) - np.sort(optimum)) <= error[np.argsort(z)]).all():
        return "It has the optimum's numbers in another order."
    if np.count_nonzero(~is_right) == 1 and np.count_nonzero(z[is_right]) > 1:
        return "All entries but one are right."
    return ""
