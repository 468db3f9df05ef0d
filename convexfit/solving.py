"""The flow of a fit, and nothing else.

Spec + data → Problem → solver → (primal, dual) → certify → Fit
                          ↑                          │
                          └────── next strategy ─────┘
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from .certify.evidence import Evidence
from .certify.optimality import certify
from .data.inputs import prepare
from .errors import SolveError
from .fit import Fit
from .linalg.threads import one_pool
from .regression import Regression
from .reporting import fit_of
from .solvers.base import Clock, Failure, Log, Proposal, Solver, TimeUp, bare_proposal
from .solvers.farkas import check_feasible
from .solvers.strategies import is_auto, strategies, wants_factor
from .spec.arguments import checked_time_limit, checked_tol
from .spec.model import Spec, checked


@one_pool
def solve(
    spec: Spec,
    A: Any,
    b: Any,
    *,
    weights: Any = None,
    solver: str = "auto",
    tol: float = 1e-8,
    time_limit: float | None = None,
) -> Fit:
    """Fit a spec to data. Returns a Fit that is certified optimal within the relative `tol`, or raises.

    `solver` is "auto" or the name of any solver that cvxpy has installed; a named one is never swapped for another.
    `time_limit` is in seconds and covers all attempts. `SolveError` carries the best attempt as `fit`, and
    `InfeasibleError` names the constraints that conflict.
    """
    clock = Clock(checked_time_limit(time_limit))
    spec, data = checked(spec), prepare(A, b, weights)
    return solve_problem(Regression(spec, data, wants_factor(spec, data, solver)), solver=solver, tol=tol, clock=clock)


class Attempt(NamedTuple):
    """A solver's proposal, with what the checker made of it."""

    solver: Solver
    proposal: Proposal
    evidence: Evidence

    @property
    def rank(self) -> tuple[bool, float, float, float]:
        """Lower is better."""
        evidence = self.evidence
        violation = 0.0 if evidence.is_feasible else evidence.violation
        objective = float(np.nan_to_num(evidence.objective, nan=np.inf))
        return not evidence.is_optimal, violation, objective, float(evidence.gap)

    @property
    def shortfall(self) -> str:
        name, evidence = self.solver.name, self.evidence
        if not evidence.is_feasible:
            return f"{name} broke a constraint by a relative {evidence.violation:.1e}"
        if evidence.rounding:
            return f"{name} found only an optimum whose coefficients are so large that rounding them costs too much"
        if evidence.is_optimal:
            return f"{name} came within the tolerance, but its polish did not converge"
        if evidence.is_proved:
            cost = evidence.storage_cost
            return f"rounding the optimum to float64 adds {cost:.2g} to the objective; take any offset off the data"
        if np.isinf(evidence.gap):
            return f"{name} gave no dual that proves a bound"
        if evidence.error > evidence.gap:
            return f"{name}'s gap is lost in the rounding error of the objective's terms"
        return f"{name} left a relative gap of {evidence.relative_gap:.1e}"


class Solution(NamedTuple):
    """The best attempt at a problem, if there was one, and why it is not certified if it is not."""

    problem: Regression
    best: Attempt | None
    log: Log
    trouble: str | None = None

    @property
    def centred(self) -> Regression:
        """The problem that was solved and checked."""
        return self.problem.centred()

    def fit(self, advice: str = "Try another solver or a looser tol") -> Fit:
        """The certified fit, or raise."""
        best = self.best
        fit = best and fit_of(self.problem, best.proposal.candidate, best.evidence, best.solver.name, self.log)
        if fit and not self.trouble:
            return fit
        advice = "Raise time_limit" if self.log.clock.spent > self.log.clock.limit else advice
        pointer = " The best attempt is this error's `fit`." if fit else ""
        raise SolveError(f"No answer was certified: {self.trouble}. {advice}.{pointer}", fit)


def solve_problem(problem: Regression, *, solver: str = "auto", tol: float = 1e-8, clock: Clock | None = None) -> Fit:
    """`solve` for a prepared problem."""
    return solution(problem, solver, tol, clock).fit()


def solution(
    problem: Regression,
    solver: str = "auto",
    tol: float = 1e-8,
    clock: Clock | None = None,
    near: Solution | None = None,
) -> Solution:
    """`near` is the solution for another λ or target. A named solver runs in any case, so it starts afresh."""
    centred = problem.centred()
    previous = near.best if near and is_auto(solver) else None
    return search(problem, centred, strategies(centred, solver), checked_tol(tol), clock or Clock(), previous)


def search(
    problem: Regression,
    centred: Regression,
    solvers: Iterable[Solver],
    tol: float,
    clock: Clock,
    previous: Attempt | None = None,
) -> Solution:
    """Ask each solver for proposals until one is certified. Raises InfeasibleError if the constraints conflict."""
    log, best, trouble = Log(clock), None, None

    def judged(solver: Solver, proposal: Proposal) -> Attempt:
        return Attempt(solver, proposal, certify(centred.statement, proposal.candidate, tol))

    def turns() -> Iterator[tuple[Solver, Callable[[], Iterator[Proposal]]]]:
        warm = [(previous.solver, partial(previous.solver.update, centred, previous.proposal, log))] if previous else []
        return chain(warm, ((each, partial(each.solve, centred, best and best.proposal, log)) for each in solvers))

    with np.errstate(all="ignore"):
        try:
            for solver, propose in turns():
                clock.check()
                log.steps.append(solver.description)
                try:
                    for proposal in propose():
                        attempt = judged(solver, proposal)
                        if attempt.evidence.is_proved and proposal.is_converged:
                            return Solution(
                                problem, attempt, log, None if attempt.evidence.is_optimal else attempt.shortfall
                            )
                        best = min(attempt, best or attempt, key=lambda each: each.rank)
                        trouble = attempt.shortfall
                except (Failure, LinAlgError) as error:
                    trouble = f"{solver.name} failed: {error}"
                log.steps.append(trouble or f"{solver.name} had nothing to propose")
                if best is None or not best.evidence.is_feasible:
                    check_feasible(centred, clock)
            if best is None or not best.evidence.is_optimal:  # a conflict by a hair lets points pass as feasible
                check_feasible(centred, clock)
            trouble = best.shortfall if best else trouble
        except TimeUp:
            trouble = f"the time limit of {clock.limit:g} s ran out"
            log.steps.append(trouble)
            if best is None and not problem.data.streamed:
                best = judged(solver, bare_proposal(centred, np.zeros(problem.p) if log.latest is None else log.latest))
    # A solver that expected to do better is overruled only if no rounding has to be excused.
    is_enough = best is not None and best.evidence.is_optimal and not best.evidence.rounding
    return Solution(problem, best, log, None if is_enough else trouble)
