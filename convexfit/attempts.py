"""What a search for an answer comes to, and the Fit or error that the user gets from it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .certify.constants import BACKWARD_ERROR
from .certify.evidence import Evidence
from .errors import SolveError
from .fit import Fit
from .regression import Regression
from .reporting import fit_of
from .solvers.base import Log, Proposal, Solver


def may_hide_conflict(evidence: Evidence) -> Any:
    """Whether a point is feasible only within the tolerance, which large coefficients can stretch over a conflict."""
    return np.logical_and(evidence.is_feasible, evidence.violation > BACKWARD_ERROR)


class Attempt(NamedTuple):
    """A solver's proposal, with what the checker made of it.

    Only the checker can certify it. The solver's `is_converged` can merely withhold an answer in hope of a better one.
    """

    solver: Solver
    proposal: Proposal
    evidence: Evidence

    @property
    def ends_search(self) -> bool:
        """Whether no other attempt can do better, even if this one cannot be stored in float64."""
        return bool(self.evidence.is_unrounded_optimal and self.proposal.is_converged)

    @property
    def is_certified(self) -> bool:
        """A solver that expected to do better is overruled only if no rounding has to be excused."""
        return bool(self.evidence.is_optimal and (self.proposal.is_converged or not self.evidence.rounding))

    @property
    def is_costly_to_store(self) -> bool:
        """Whether it is an optimum that loses more than `tol` in float64."""
        return bool(self.evidence.is_unrounded_optimal and self.evidence.storage_cost > self.evidence.allowed)

    @property
    def rank(self) -> tuple[bool, float, float, float]:
        """Lower is better."""
        evidence = self.evidence
        violation = 0.0 if evidence.is_feasible else evidence.violation
        objective = float(np.nan_to_num(evidence.objective, nan=np.inf))
        return not self.is_certified, violation, objective, float(evidence.gap)

    @property
    def shortfall(self) -> str:
        """Why this attempt was not the last."""
        name, evidence = self.solver.name, self.evidence
        if not evidence.is_feasible:
            return f"{name} broke a constraint by a relative {evidence.violation:.1e}"
        if self.is_certified:
            return f"{name} came within the tolerance, but its polish did not converge"
        if evidence.is_optimal:
            return f"{name} found only an optimum whose coefficients are needlessly large"
        if evidence.is_unrounded_optimal:
            return f"storing the optimum in float64 adds {evidence.storage_cost:.2g} to the objective"
        if np.isinf(evidence.gap):
            return f"{name} gave no dual that proves a bound"
        if evidence.error > evidence.gap:
            return f"{name}'s gap is lost in the rounding error of the objective's terms"
        return f"{name} left a relative gap of {evidence.relative_gap:.1e}"


class Solution(NamedTuple):
    """The best attempt at a problem, if any solver made one."""

    problem: Regression
    best: Attempt | None
    log: Log

    def fit(self, advice: str = "Try another solver or a looser tol") -> Fit:
        """The certified fit, or raise."""
        best, log = self.best, self.log
        fit = best and fit_of(self.problem, best.proposal.candidate, best.evidence, best.solver.name, log)
        if best and fit and best.is_certified:
            return fit
        reason = log.steps[-1] if best is None else best.shortfall
        if best and best.ends_search:
            advice = "Take any offset off the data, lower λ, or drop columns that nearly depend on others"
        elif log.clock.spent > log.clock.limit:
            reason, advice = f"the time limit of {log.clock.limit:g} s ran out", "Raise time_limit"
        elif self.problem.radius == 0:
            advice = (
                "The system may be too ill-conditioned for a limit of 0. Set the limit to the data's noise, "
                "or drop rows or columns that nearly depend on others"
            )
        elif self.problem.is_limited:
            advice += ". If the limit is about the least loss that can be reached, raise it a little"
        pointer = " The best attempt is this error's `fit`." if fit else ""
        raise SolveError(f"No answer was certified: {reason}. {advice}.{pointer}", fit)
