"""Somebody else's answer, measured with the dual that certified our own.

The scale and every allowance come from our own optimum, so a huge wrong answer buys itself nothing.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..linalg.matrices import Array
from ..problem import Problem
from .certificate import Candidate, Verdict
from .constants import ANSWER_ROUNDING, EXACT_ANSWER_ROUNDING
from .evidence import Evidence
from .limit import Misfit, is_limited
from .optimality import certify
from .tangents import constraint_rounding, penalty_rounding


class Appraisal(NamedTuple):
    """`verdict` speaks of the objective alone. `gap` is its relative distance from the bound, beyond rounding."""

    verdict: Verdict
    objective: float
    gap: float
    violation: float = 0.0


class Reference:
    """Our own best candidate for a problem, with its evidence."""

    def __init__(self, problem: Problem, candidate: Candidate, evidence: Evidence) -> None:
        self.problem, self.candidate, self.evidence = problem, candidate, evidence

    @cached_property
    def allowance(self) -> float:
        """How much the objective of a right answer may lie above the bound because it is stored in float64."""
        evidence = self.evidence
        cost = self._cost_of(ANSWER_ROUNDING)
        if abs(evidence.objective) <= cost:
            cost = self._cost_of(EXACT_ANSWER_ROUNDING)
        return float(min(cost, evidence.scale.storage) + evidence.rounding)

    def _cost_of(self, share: float) -> float:
        """What it costs to move each entry of our answer by this share of itself."""
        problem, evidence = self.problem, self.evidence
        step = share * np.maximum(abs(evidence.answer), abs(evidence.stored))
        cost = problem.uniform_loss(step @ problem.lengths[:-1] / np.sqrt(problem.total_weight))
        cost += problem.lam * sum(penalty_rounding(each, step) for each in problem.penalties)
        if is_limited(problem):
            cost += abs(evidence.slopes.loss) @ Misfit(problem, evidence.stored).reach(step)
        return float(
            cost + sum(constraint_rounding(*pair, step) for own in evidence.slopes.constraints for pair in own)
        )

    def appraise(self, answer: Array, tol: float) -> Appraisal:
        """Whether the answer's objective is within `tol` of the bound, or is proved to be beaten by ours."""
        problem, ours = self.problem, self.evidence
        point = answer if problem.offsets is None else problem.offsets.from_user(answer)
        theirs = certify(problem, self.candidate._replace(point=point, correction=None), tol)
        if not theirs.error <= tol * ours.scale.objective / 100 and not self.candidate.is_precise:
            theirs = certify(problem, self.candidate._replace(point=point, correction=None, is_precise=True), tol)
        objective = np.nan_to_num(float(theirs.objective), nan=np.inf, posinf=np.inf)
        if objective == np.inf:
            return Appraisal(Verdict.SUBOPTIMAL if ours.is_feasible else Verdict.UNDETERMINED, objective, 1.0)
        # The gaps sum the difference without cancellation. Without a dual, only the two totals tell.
        difference, error = objective - ours.objective, ANSWER_ROUNDING * abs(objective)
        above_ours = difference - error
        by_gaps = theirs.gap - ours.gap - ours.storage_cost
        # Breaking a constraint also makes a gap, even by mere rounding if its multiplier is huge. The totals show that.
        is_constrained = problem.constraints or is_limited(problem)
        most = 2 * (abs(difference) + error + theirs.error + ours.error) if is_constrained else np.inf
        if np.isfinite(theirs.gap + ours.gap) and difference >= -error and by_gaps <= most:
            above_ours = max(above_ours, by_gaps)
        excess, allowed = max(theirs.gap, above_ours), tol * ours.scale.objective
        if excess > allowed:
            excess = max(excess - self.allowance, 0.0)
        verdict = Verdict.UNDETERMINED
        if excess <= allowed and theirs.error <= allowed + self.allowance + ours.scale.exact_fit:
            verdict = Verdict.OPTIMAL
        elif ours.is_feasible and above_ours - 2 * theirs.error > (0 if ours.is_optimal else allowed + self.allowance):
            verdict = Verdict.SUBOPTIMAL
        gap = excess and min(excess / (max(theirs.scale.objective, ours.scale.objective) or excess), 1.0)
        return Appraisal(verdict, objective, float(gap), float(theirs.violation))
