"""What was found out about an answer, in a review's words."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..certify.certificate import Verdict
from ..errors import NoOptimumError
from ..linalg.matrices import Array
from .explanations import Explanation
from .judgement import Judge, Judgement
from .rounding import Rounding


class Finding(NamedTuple):
    """The judgement, with its distance from `nearest`, the optimum nearest to the answer."""

    found: Judgement
    nearest: Array | None = None
    explanation: Explanation = Explanation()
    is_overturned: bool = False

    def facts(self, judge: Judge, rounding: Rounding, reveal: bool) -> dict[str, Any]:
        """The fields that every review has."""
        found, hint = self.found, self.explanation.hint
        summary = f"{found.verdict.capitalize()}: {self._grounds(judge, rounding)}."
        facts: dict[str, Any] = {
            "verdict": found.verdict,
            "summary": " ".join(filter(None, [summary, self._figures(judge) if reveal else "", hint])),
            "hint": hint or next(map(str, self.explanation.matches), ""),
            "breaches": found.breaches,
        }
        if reveal:
            facts |= {"objective": found.objective, "gap": found.gap, "distance": found.distance}
        return facts

    def _is_unbounded(self, judge: Judge) -> bool:
        return isinstance(judge.trouble, NoOptimumError) and self.found.verdict == Verdict.SUBOPTIMAL

    def _grounds(self, judge: Judge, rounding: Rounding) -> str:
        if judge.trouble:
            return "any answer can be improved" if self._is_unbounded(judge) else "there is no certified optimum"
        if self.found.cut:
            return f"the answer is an optimum {self.found.cut} to {rounding}"
        if self.is_overturned:
            return "the gap is small, but the answer is another model's optimum"
        return {
            Verdict.OPTIMAL: "the answer is right",
            Verdict.SUBOPTIMAL: "no optimum rounds to this answer" if rounding else "a better answer exists",
            Verdict.INFEASIBLE: "the answer breaks a constraint",
        }.get(self.found.verdict, "there is no proof either way")

    def _figures(self, judge: Judge) -> str:
        found = self.found
        objective = f"The objective is {found.objective:.10g}"
        if judge.trouble:
            return f"{objective}. {judge.trouble}" if self._is_unbounded(judge) else str(judge.trouble)
        distance = f"relative distance to the nearest optimum is {found.distance:.1e}."
        if found.verdict == Verdict.INFEASIBLE or np.isnan(found.objective):
            first, second = f"Of the objective, {best_possible(judge)}.", f"The {distance}"
        else:
            first = f"{objective} and {best_possible(judge)}."
            second = f"The relative gap is {found.gap:.1e}, and the {distance}"
        return first if np.isnan(found.distance) else f"{first} {second}"


def best_possible(judge: Judge) -> str:
    return f"the {'least' if judge.sense > 0 else 'greatest'} possible is {judge.objective + 0.0:.10g}"
