"""From a judge's verdict to all that a review says, alike for specs and for general models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..certify.certificate import Verdict
from ..errors import NoOptimumError
from ..linalg.matrices import Array, relative_distance
from .claims import RESOLUTION, Claim, Explanation
from .judgement import Judgement
from .reviews import Review
from .rounding import SOLVER_ERROR, Rounding

WRONG = Verdict.SUBOPTIMAL, Verdict.INFEASIBLE
DEFAULT_TOLERANCE = 1e-8
# An iterative solver at its defaults may leave a gap of up to this.
SLIGHT_GAP = 1e-2


@dataclass(frozen=True)
class Rules:
    """How answers are to be judged, and how much a review may say."""

    rounding: Rounding
    tol: float | None
    explain: bool
    reveal: bool


class Finding(NamedTuple):
    """The judgement, with its distance from `nearest`, the optimum nearest to the answer."""

    found: Judgement
    nearest: Array | None = None
    explanation: Explanation = Explanation()
    is_overturned: bool = False


class Examiner(ABC):
    """Solves a problem once, and reviews any number of answers. An answer is a vector, with NaN for what it lacks."""

    rules: Rules
    title: str  # the problem, in one line

    @property
    @abstractmethod
    def trouble(self) -> Exception | None:
        """Why there is no certified optimum."""

    @property
    @abstractmethod
    def optimum(self) -> Array: ...

    @property
    @abstractmethod
    def best(self) -> str:
        """The optimal objective, in words."""

    @property
    @abstractmethod
    def weights(self) -> Array:
        """What makes an answer's entries comparable."""

    @abstractmethod
    def read(self, given: Any) -> Array:
        """One of a class's answers. Raises DataError if it is malformed."""

    @abstractmethod
    def review(self, answer: Array) -> Review: ...

    @abstractmethod
    def judged(self, z: Array, rounding: Rounding) -> Judgement: ...

    @abstractmethod
    def nearest(self, z: Array) -> Array: ...

    @abstractmethod
    def explained(self, claim: Claim, found: Judgement) -> Explanation:
        """The other models that the answer may be the optimum of. If it was found optimal, only decisive ones count."""

    @np.errstate(all="ignore")
    def finding(self, z: Array) -> Finding:
        found, given = self.judged(z, self.rules.rounding), ~np.isnan(z)
        if self.trouble and found.verdict in WRONG and self.rules.explain:  # then 0 stands in for the optimum
            claim = Claim(z, self.rules.rounding, self.optimum, self.weights)
            return Finding(found, None, self.explained(claim, found))
        if self.trouble or not given.any():
            return Finding(found)
        is_ours = found.verdict == Verdict.OPTIMAL and found.distance <= RESOLUTION
        nearest = self.optimum if is_ours else self.nearest(z)
        found = found._replace(distance=relative_distance(z[given], nearest[given]))
        if is_ours:
            return Finding(found, nearest)
        claim = Claim(z, self.rules.rounding, nearest, self.weights)
        if found.verdict in WRONG and self.rules.explain:
            return Finding(found, nearest, self._hints(claim, found))
        if found.verdict == Verdict.OPTIMAL and not claim.is_optimum:
            explanation = self.explained(claim, found)
            if explanation.is_decisive:
                return Finding(found._replace(verdict=Verdict.SUBOPTIMAL, cut=""), nearest, explanation, True)
        return Finding(found, nearest)

    def _hints(self, claim: Claim, found: Judgement) -> Explanation:
        if hint := self._cut_short(claim):
            return Explanation(hint=hint)
        explanation = Explanation() if claim.is_optimum else self.explained(claim, found)
        if explanation.matches or explanation.hint:
            return explanation
        return Explanation(hint=_slip(claim, self.rules.reveal) or self._last_resort(claim, found))

    def _cut_short(self, claim: Claim) -> str:
        """If the answer is an optimum to fewer digits than were allowed for, how to accept it."""
        for seen in Rounding.seen_in(claim.z[claim.given]):
            if seen != self.rules.rounding and (cut := self._cut(claim, seen)):
                return f"It is the optimum {cut} to {seen}: pass {seen.argument} to accept that."
        return ""

    def _cut(self, claim: Claim, rounding: Rounding) -> str:
        z, optimum = claim.z[claim.given], claim.optimum[claim.given]
        is_close = (abs(z - optimum) <= 2 * rounding.unit(z).max()).all()
        return self.judged(claim.z, rounding).cut if is_close else ""

    def _last_resort(self, claim: Claim, found: Judgement) -> str:
        if self.rules.rounding and claim.is_optimum:
            return "It is off only in the last digits. Round all entries, or truncate all, and only at the end."
        if not claim.rounding and found.distance < SLIGHT_GAP**0.5 and found.gap < SLIGHT_GAP:
            return "A solver that stops early is about as far off. Tighten its tolerance, or accept this with tol=."
        return "" if found.breaches else "No usual mistake explains it."

    def facts(self, finding: Finding) -> dict[str, Any]:
        """What any review holds."""
        found, hint = finding.found, finding.explanation.hint
        figures = {"objective": found.objective, "gap": found.gap, "distance": found.distance}
        return {
            "verdict": found.verdict,
            "summary": f"{self._summary(finding)} {hint}".strip(),
            "hint": hint or next(map(str, finding.explanation.matches), ""),
            "breaches": found.breaches,
            **(figures if self.rules.reveal else {}),
        }

    def _summary(self, finding: Finding) -> str:
        found, reveal = finding.found, self.rules.reveal
        verdict, value = found.verdict.capitalize(), f"{found.objective:.10g}"
        if isinstance(self.trouble, NoOptimumError) and found.verdict == Verdict.SUBOPTIMAL:
            return f"{verdict}: any answer can be improved." + f" The objective is {value}. {self.trouble}" * reveal
        if self.trouble:
            return f"{verdict}: there is no certified optimum." + f" {self.trouble}" * reveal
        sentences = [f"{verdict}: {self._grounds(finding)}."]
        if reveal:
            has_objective = found.verdict != Verdict.INFEASIBLE and not np.isnan(found.objective)
            sentences += [
                f"The objective is {value} and {self.best}." if has_objective else f"Of the objective, {self.best}."
            ]
            gap = f"relative gap is {found.gap:.1e}, and the " * has_objective
            sentences += [f"The {gap}relative distance to the nearest optimum is {found.distance:.1e}."]
        return " ".join(sentences[: 2 if np.isnan(found.distance) else 3])

    def _grounds(self, finding: Finding) -> str:
        found, rounding = finding.found, self.rules.rounding
        if found.cut:
            return f"the answer is an optimum {found.cut} to {rounding}"
        if finding.is_overturned:
            return "the gap is small, but the answer is another model's optimum"
        return {
            Verdict.OPTIMAL: "the answer is right",
            Verdict.SUBOPTIMAL: "no optimum rounds to this answer" if rounding else "a better answer exists",
            Verdict.INFEASIBLE: "the answer breaks a constraint",
        }.get(found.verdict, "there is no proof either way")


def _slip(claim: Claim, reveal: bool) -> str:
    """A slip in writing down the right numbers. Most of these hints would give the solution away."""
    z, optimum = claim.z[claim.given], claim.optimum[claim.given]
    room = claim.rounding.unit(z) + SOLVER_ERROR * abs(optimum).max()
    is_right = abs(z - optimum) <= room
    if len(z) < 2 or is_right.all() or not abs(z).max() > 10 * room.max():  # few digits would fit by chance
        return ""
    if reveal and (abs(z + optimum) <= room).all():
        return "It is the optimum with the opposite sign."
    if reveal and (abs(np.sort(z) - np.sort(optimum)) <= room[np.argsort(z)]).all():
        return "It has the optimum's numbers in another order."
    is_typo = np.count_nonzero(~is_right) == 1 and np.count_nonzero(z[is_right]) > 1
    return "All entries but one are right." * bool(is_typo)
