"""Set each solver's claim against the verdict on its answer."""

from __future__ import annotations

from dataclasses import replace

from ..certify.certificate import Verdict
from ..errors import ConvexFitError, InfeasibleError, NoOptimumError
from ..linalg.threads import one_pool
from .case import Case
from .rows import Outcome, Row

# The statuses that deny an optimum, each with the proofs that bear it out.
_DENIALS = {
    "infeasible": (InfeasibleError,),
    "unbounded": (NoOptimumError,),
    "no_optimum": (NoOptimumError,),
    "infeasible_or_unbounded": (InfeasibleError, NoOptimumError),
}


class Referee:
    """Solves a case once for the reference, and then judges any number of rows."""

    @one_pool
    def __init__(self, case: Case, tol: float, seconds: float | None = None) -> None:
        self.judge = case.judge(tol, seconds)

    def trouble(self) -> str | None:
        """Why the reference is undecided. A proof that there is no optimum decides it."""
        trouble = self.judge.trouble
        return None if isinstance(trouble, InfeasibleError | NoOptimumError | None) else str(trouble)

    @one_pool
    def judged(self, row: Row) -> Row:
        if row.point is not None:
            row = self._measured(row)
        elif isinstance(self.judge.trouble, InfeasibleError):
            row = replace(row, verdict=Verdict.INFEASIBLE)
        if row.status in _DENIALS and self.trouble() is None:
            is_right = isinstance(self.judge.trouble, _DENIALS[row.status])
            return _concluded(row, Outcome.SOLVED if is_right else Outcome.FALSE_INFEASIBLE)
        if row.verdict == Verdict.OPTIMAL:
            return _concluded(row, Outcome.SOLVED)
        if row.status == "optimal" and row.verdict != Verdict.UNDETERMINED:
            return _concluded(row, Outcome.FALSE_OPTIMAL)
        return unjudged(row)

    def _measured(self, row: Row) -> Row:
        try:
            found = self.judge(row.point)
        except ConvexFitError as error:
            return replace(row, status="solver_error", error=str(error), point=None)
        breach = next((f"Breaks {each.constraint} by {each.amount:.1e}." for each in found.breaches), None)
        row = replace(row, verdict=found.verdict, objective=found.objective, gap=found.gap)
        return replace(row, violation=found.violation, distance=found.distance, error=row.error or breach)


def unjudged(row: Row) -> Row:
    """The row if nothing is known about its claim."""
    has_claim = row.status == "optimal" or row.status in _DENIALS
    return _concluded(row, Outcome.UNDETERMINED if has_claim else Outcome.FAILED)


def _concluded(row: Row, outcome: Outcome) -> Row:
    """A right answer that comes too late does not count. A false claim always does."""
    if outcome in (Outcome.SOLVED, Outcome.UNDETERMINED) and row.seconds > row.time_limit:
        return replace(row, outcome=Outcome.FAILED, error=f"It took longer than the limit of {row.time_limit:g} s.")
    return replace(row, outcome=outcome)
