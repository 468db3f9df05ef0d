"""Somebody else's answer, measured with the dual that certified our own.

The scale and every allowance come from our own optimum, so a huge wrong answer buys itself nothing.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..linalg.matrices import Array
from ..problem import Membership, Problem
from .certificate import Candidate, Verdict
from .constants import ANSWER_ROUNDING, EXACT_ANSWER_ROUNDING
from .evidence import Evidence
from .exact_fits import exact_fit_gap
from .limit import Misfit, is_limited
from .optimality import certify
from .tangents import constraint_rounding, penalty_rounding

# A gap is measured again in extra precision if its rounding error exceeds this share of what `tol` allows.
NEGLIGIBLE_ERROR = 0.01


class Appraisal(NamedTuple):
    """`verdict` speaks of the objective alone. `gap` is its relative distance from the bound, beyond rounding."""

    verdict: Verdict
    objective: float
    gap: float
    violation: float = 0.0


def relative_gap(excess: float, scale: float) -> float:
    """It lies between 0 and 1."""
    if excess <= 0:
        return 0.0
    return 1.0 if excess >= scale else float(excess / scale)


class Reference:
    """Our own best candidate for a problem, with its evidence."""

    def __init__(self, problem: Problem, candidate: Candidate, evidence: Evidence) -> None:
        self.problem, self.candidate, self.evidence = problem, candidate, evidence

    @cached_property
    def allowance(self) -> float:
        """How much the objective of a right answer may lie above the bound because it is stored in float64."""
        cost = self._cost_of(EXACT_ANSWER_ROUNDING) if self._is_exact_fit else self._rounding_cost
        return float(min(cost, self.evidence.scale.storage) + self.evidence.rounding)

    @cached_property
    def _rounding_cost(self) -> float:
        return self._cost_of(ANSWER_ROUNDING)

    @property
    def _is_exact_fit(self) -> bool:
        return bool(abs(self.evidence.objective) <= self._rounding_cost)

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

    def violation(self, answer: Array, sizes: Array) -> float:
        """The worst constraint's, relative to its terms at entries of at least these sizes. Infinite if not known.

        At its own sizes, an entry of −1e-15 would break x ≥ 0 by all of that row's terms.
        """
        if is_limited(self.problem):
            return np.inf
        sizes, worst = np.maximum(abs(answer), sizes), 0.0
        for constraint in self.problem.constraints:
            if not isinstance(constraint, Membership) or constraint.set.H is not None:
                return np.inf
            operator = constraint.operator
            worst = max(worst, constraint.set.violation(operator.at(answer), operator.absolute.at(sizes), None))
        return float(worst)

    def appraise(self, answer: Array, tol: float) -> Appraisal:
        """Whether the answer's objective is within `tol` of the bound, or is proved to be beaten by ours."""
        ours, scale = self.evidence, self.evidence.scale.objective
        allowed = tol * scale
        theirs = self._evidence_for(answer, tol, allowed)
        objective = float(theirs.objective)
        if not objective < np.inf:
            return Appraisal(Verdict.SUBOPTIMAL if ours.is_feasible else Verdict.UNDETERMINED, np.inf, 1.0)
        above_ours = self._above_ours(theirs)
        excess = max(theirs.gap, above_ours)
        if excess > allowed:
            excess -= self.allowance
        is_accurate = theirs.error <= allowed + self.allowance + ours.scale.exact_fit
        # Only a certified point of ours shows that whatever it beats is beyond `tol`.
        margin = 0.0 if ours.is_optimal else allowed + self.allowance
        verdict = Verdict.UNDETERMINED
        if excess <= allowed and is_accurate:
            verdict = Verdict.OPTIMAL
        elif ours.is_feasible and above_ours - 2 * theirs.error > margin:
            verdict = Verdict.SUBOPTIMAL
        gap = relative_gap(excess, max(theirs.scale.objective, scale))
        if verdict != Verdict.OPTIMAL and ours.is_optimal and self._is_exact_fit and not is_limited(self.problem):
            by_rows = exact_fit_gap(self.problem, ours.stored, theirs.stored)
            gap = min(gap, by_rows)
            verdict = Verdict.OPTIMAL if by_rows <= tol else verdict
        return Appraisal(verdict, objective, gap, float(theirs.violation))

    def _evidence_for(self, answer: Array, tol: float, allowed: float) -> Evidence:
        """The answer's point with our dual."""
        problem = self.problem
        point = answer if problem.offsets is None else problem.offsets.from_user(answer)
        candidate = self.candidate._replace(point=point, correction=None)
        evidence = certify(problem, candidate, tol)
        if candidate.is_precise or evidence.error <= NEGLIGIBLE_ERROR * allowed:
            return evidence
        return certify(problem, candidate._replace(is_precise=True), tol)

    def _above_ours(self, theirs: Evidence) -> float:
        """By how much their objective exceeds ours, at least."""
        ours = self.evidence
        difference, error = theirs.objective - ours.objective, ANSWER_ROUNDING * abs(theirs.objective)
        # The gaps sum the difference without cancellation. Without a dual, only the two totals tell.
        by_totals, by_gaps = difference - error, theirs.gap - ours.gap - ours.storage_cost
        # Breaking a constraint also makes a gap, even by mere rounding if its multiplier is huge. The totals show that.
        is_constrained = self.problem.constraints or is_limited(self.problem)
        most = 2 * (abs(difference) + error + theirs.error + ours.error) if is_constrained else np.inf
        if np.isfinite(theirs.gap + ours.gap) and difference >= -error and by_gaps <= most:
            return float(max(by_totals, by_gaps))
        return float(by_totals)
