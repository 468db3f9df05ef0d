"""The flow of a fit, and nothing else.

Spec + data → Problem → solver → (primal, dual) → certify → Fit
                          ↑                          │
                          └────── next strategy ─────┘
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError

from .attempts import Attempt, Solution, may_hide_conflict
from .certify.optimality import certify
from .data.inputs import prepare
from .fit import Fit
from .linalg.threads import one_pool
from .regression import Regression
from .solvers.base import Clock, Failure, Log, Proposal, Solver, TimeUp, WarmStart, bare_proposal
from .solvers.farkas import check_feasible
from .solvers.proximal_newton import newton_strategies
from .solvers.scaled_squares import ScaledSquares
from .solvers.strategies import is_auto, strategies, wants_factor
from .solvers.ties import tie_breakers
from .solvers.within import within_strategies
from .spec.arguments import checked_time_limit, checked_tol
from .spec.model import Spec, checked
from .spec.terms import Norm2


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

    What float64 adds beyond that is in `certificate.rounding`, which is 0 for all but extreme problems.
    `solver` is "auto" or the name of any solver that cvxpy has installed; a named one is never swapped for another.
    `time_limit` is in seconds and covers all attempts. `SolveError` carries the best attempt as `fit`, and
    `InfeasibleError` names the constraints that conflict.
    """
    clock = Clock(checked_time_limit(time_limit))
    data = prepare(A, b, weights, checked(spec))
    return solve_problem(Regression(spec, data, wants_factor(spec, data, solver)), solver=solver, tol=tol, clock=clock)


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
    """`near` is the solution for another λ or target. A named solver must run in any case, so it starts afresh."""
    solvers: Iterable[Solver]
    if problem.is_likelihood:  # a sequence of least-squares fits, each of which comes back here
        solvers = newton_strategies(problem.centred(), solver, solution)
    elif problem.is_limited:  # and so do the penalised fits that look for the limit's λ
        solvers = within_strategies(problem.centred(), solver, solution)
    else:
        solvers = strategies(problem.centred(), solver)
    if type(problem.spec.loss) is Norm2 and is_auto(solver):  # and, as a last resort, the squares that stand for ‖r‖
        solvers = chain(solvers, [ScaledSquares(solution)])
    if near and near.best and is_auto(solver):
        solvers = chain([WarmStart.of(near.best.solver, near.best.proposal)], solvers)
    found = search(problem, solvers, checked_tol(tol), clock or Clock())
    return _with_less_rounding(found, found.best, solver) if found.best and found.best.is_costly_to_store else found


def _with_less_rounding(found: Solution, first: Attempt, solver: str) -> Solution:
    """Where many points are optimal, a smaller one may lose less to float64."""
    solvers = tie_breakers(found.problem.centred(), first.proposal.candidate, solver)
    smaller = search(found.problem, solvers, first.evidence.tol, found.log.clock).best
    if smaller is None:
        return found
    found.log.steps.append("looked for an optimum with smaller coefficients")
    return found._replace(best=min(first, smaller, key=lambda each: each.rank))


@np.errstate(all="ignore")
def search(problem: Regression, solvers: Iterable[Solver], tol: float, clock: Clock) -> Solution:
    """Ask each solver for proposals until one is certified. Raises InfeasibleError if the constraints conflict."""
    centred, log, best = problem.centred(), Log(clock), None

    def judged(solver: Solver, proposal: Proposal) -> Attempt:
        return Attempt(solver, proposal, certify(centred.statement, proposal.candidate, tol))

    try:
        for solver in solvers:
            clock.check()
            log.steps.append(solver.description)
            outcome = f"{solver.name} had nothing to propose"
            try:
                for proposal in solver.solve(centred, best and best.proposal, log):
                    attempt = judged(solver, proposal)
                    if may_hide_conflict(attempt.evidence):
                        check_feasible(centred, clock)
                    if attempt.ends_search:
                        return Solution(problem, attempt, log)
                    best = min(attempt, best or attempt, key=lambda each: each.rank)
                    outcome = attempt.shortfall
            except (Failure, LinAlgError) as error:
                outcome = f"{solver.name} failed: {error}"
            log.steps.append(outcome)
            # A warm start that fails is no sign of a conflict.
            if not (best and best.is_certified) and not isinstance(solver, WarmStart):
                check_feasible(centred, clock)
    except TimeUp:
        log.steps.append(f"the time limit of {clock.limit:g} s ran out")
        if best is None and not problem.data.streamed:
            best = judged(solver, bare_proposal(centred, log.latest))
    return Solution(problem, best, log)
