"""Proximal Newton on all the rows, which is iteratively reweighted least squares with the penalty kept.

At predictions η with slopes y and curvatures h, the loss's quadratic model is ½ Σ h (η + y / h − η′)². The model's dual
balances the penalties and constraints as they are, so it serves the true problem too. Its gap there is of the fourth
order in the step, and a small error in h only slows the steps down.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...certify.certificate import Candidate
from ...data.block import Block
from ...data.factor import factor
from ...data.streamed import reweighted
from ...linalg.matrices import Array
from ...regression import Regression
from ..base import Failure, Log, Proposal, Solver
from ..loss_duals import Explicit
from ..strategies import wants_factor
from .separation import Separation, check_curved_constraints
from .steps import (
    MODEL_TOL,
    null_point,
    objective,
    predictions,
    slopes_at,
    solved,
    step_size,
    with_best_intercept,
)

MOST_STEPS = 200
MOST_UNCERTIFIED = 15  # models; each has been through every solver, and a fit that succeeds hardly has any
# Steps are measured by the largest move of a prediction, relative to it where it exceeds 1.
CONVERGED_MOVE = 1e-8  # leaves an error of about its square
STAGNATED_MOVE = 1e-3  # enough once moves have stopped halving, which shows that the models' own errors rule them
SAFE_MOVE = 0.1  # an absolute move this small changes no curvature by more than a tenth, so it needs no line search
LONGEST_STEP = 8  # in Newton steps, which fall short far out on an exponential
LONGEST_CHAIN = 12  # of warm starts; each can shrink a multiplier that should be 0 by ε, until it underflows
MOST_PROPOSALS, FINEST_TOL = 4, 1e-13  # after a proposal that is refused, models are solved to this
# Rows that only move to their open side, and one of them this far, may be running away (empirical).
RUNAWAY_MOVE, MOST_BACKWARD_SHARE = 0.3, 0.02

LONGEST_REACH = 1e4  # of y / h; a badly misfitted row would otherwise swamp the model's objective
FAINTEST = 1e-60  # no slope or curvature is below this share of the usual one, so that its square keeps its digits
# A least-squares dual loses slopes that faint, but a bound must be seen to hold them. These cost no gap to speak of.
AUDIBLE = 1e-24
LEAST_WEIGHT = 1e-90  # as a share of the largest, for the row still to count
# Beyond this margin, each Newton step adds only 1 to it. Under constraints it may add twice what the last one did.
TAIL = 15


@dataclass(frozen=True)
class WorkingRows:
    """Turns a block into that of the quadratic model at z. No row pulls its prediction further than `reach`."""

    loss: Any
    z: Array
    usual: float  # size of b
    faintest: float = FAINTEST
    last_step: Array | None = None
    reach: float = LONGEST_REACH

    def __call__(self, block: Block) -> Block:
        function, eta = self.loss(block.b, block.w), predictions(block, self.z)
        (y, h), side, usual = function.derivatives(eta), function.open_side, self.usual * function.w
        least = self.faintest * usual
        y = np.where(abs(y) < least * abs(side), least * side, y)
        h = np.maximum(np.maximum(h, least), abs(y) / self.reach)
        if self.last_step is not None:
            is_in_tail = abs(y) < np.exp(-TAIL) * usual
            h /= np.where(is_in_tail, np.maximum(2 * side * block.predict(self.last_step), 1), 1)
        h = np.maximum(h, LEAST_WEIGHT * h.max())
        return Block(block.A, eta + y / h, h, block.first)

    def model_of(self, problem: Regression) -> Regression:
        """The least-squares problem on these rows."""
        data = reweighted(problem.data, self)
        model = problem.with_squares(data, 0.5, problem.spec.intercept)
        model.may_factor = wants_factor(model.spec, data, "auto")
        return model

    @staticmethod
    def at(problem: Regression, z: Array) -> WorkingRows:
        usual = problem.survey.target_length / np.sqrt(problem.survey.total_weight) or 1.0
        return WorkingRows(problem.statement.loss, z, usual)


class Moves(NamedTuple):
    """The largest moves of the predictions: to a row's open side, to any other, and relative to their size."""

    forward: float
    backward: float
    relative: float

    @property
    def may_run_away(self) -> bool:
        return self.forward > RUNAWAY_MOVE and self.backward < MOST_BACKWARD_SHARE * self.forward


def _moves(loss: Any, z: Array, target: Array, block: Block) -> Any:
    before = predictions(block, z)
    moves = predictions(block, target) - before
    sizes, is_forward = abs(moves), loss(block.b, block.w).open_side * moves > 0
    return np.array(
        [(sizes * is_forward).max(), (sizes * ~is_forward).max(), (sizes / np.maximum(abs(before), 1)).max()]
    )


@dataclass(frozen=True)
class ProximalNewton(Solver):
    """`solution` solves each model, with whatever solver suits it or with the one that is named."""

    solution: Any
    name: str

    @property
    def description(self) -> str:
        return self.name if "Newton" in self.name else f"proximal Newton, with {self.name} for each step"

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        z = null_point(problem)
        if problem.constraints:  # a line search needs a feasible start, which a cautious step gives
            rows = replace(WorkingRows.at(problem, z), reach=1.0)
            z = with_best_intercept(problem, self._minimum(problem, rows, log, MODEL_TOL, None).best.evidence.answer)
        yield from self._proposals(problem, z, log)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        return self._proposals(problem, answer.candidate.point, log, *answer.state)

    def _minimum(self, problem: Regression, rows: WorkingRows, log: Log, tol: float, near: Any) -> Any:
        return solved(self.solution, rows.model_of(problem), log, tol, near)

    def _proposals(
        self, problem: Regression, z: Array, log: Log, found: Any = None, solves: int = 0
    ) -> Iterator[Proposal]:
        """`found` is the solution of the last model, if so many have been solved for neighbouring fits."""
        separation, last_step, last_move, proposals = Separation(problem, log.clock.check), None, np.inf, 0
        uncertified = 0
        try:
            for count in range(1, MOST_STEPS + 1):
                rows = replace(WorkingRows.at(problem, z), last_step=last_step)
                near = found if (solves + count) % LONGEST_CHAIN else None
                found = self._minimum(problem, rows, log, FINEST_TOL if proposals else MODEL_TOL, near)
                target = log.latest = found.best.evidence.answer
                uncertified += not found.best.is_certified
                if uncertified > MOST_UNCERTIFIED:
                    raise Failure(f"{uncertified} of its steps could not be solved accurately")
                moves = Moves(*problem.data.fold(partial(_moves, rows.loss, z, target), np.maximum))
                if moves.may_run_away:
                    separation.follow(target - z, target)
                if moves.relative <= CONVERGED_MOVE or last_move / 2 < moves.relative <= STAGNATED_MOVE:
                    separation.search(partial(slopes_at, rows.loss, target))
                    check_curved_constraints(problem, partial(slopes_at, rows.loss, target), log.clock.check)
                    _note_rank(problem, found.problem)
                    log.steps.append(f"took {count} Newton steps, the last by {found.best.solver.name}")
                    state = found, solves + count
                    yield from _proposed(state, found, rows, is_converged=True)
                    if not proposals:
                        louder = replace(rows, z=target, faintest=AUDIBLE, last_step=None)
                        yield from _proposed(state, self._minimum(problem, louder, log, MODEL_TOL, None), louder, True)
                    if (proposals := proposals + 1) == MOST_PROPOSALS:
                        separation.search(None)
                        return
                size = 1.0 if max(moves.forward, moves.backward) <= SAFE_MOVE else _searched(problem, z, target - z)
                last_step = target - z if problem.constraints and size == 1 else None
                z, last_move = target if size == 1 else z + size * (target - z), moves.relative
            raise Failure(f"{MOST_STEPS} Newton steps did not converge")
        except Failure:
            if found is not None:
                separation.search(None)
                check_curved_constraints(problem, partial(slopes_at, rows.loss, target), log.clock.check)
                yield from _proposed((found, 0), found, rows, is_converged=False)
            raise


def _note_rank(problem: Regression, model: Regression) -> None:
    """A fit reports that its columns depend on each other if the data's own factor is known."""
    known = model.data.design.factors.get(model.spec.intercept)
    if problem.is_plain and known is not None and known.rank < problem.p:
        factor(problem.data, problem.spec.intercept)


def _searched(problem: Regression, z: Array, step: Array) -> float:
    return step_size(lambda size: objective(problem, z + size * step), 1 if problem.constraints else LONGEST_STEP)


def _proposed(state: tuple[Any, int], priced: Any, rows: WorkingRows, is_converged: bool) -> Iterator[Proposal]:
    """The point of one model's solution, with the dual of the `priced` one carried over from its `rows`."""
    found = state[0]
    own: Candidate = priced.best.proposal.candidate
    if found.problem.data.streamed:
        on_rows: Any = partial(_on_working_rows, own, rows)
    else:
        on_rows = Explicit(priced.best.evidence.slopes.loss)
    candidate = found.best.proposal.candidate._replace(dual=own.dual._replace(loss=on_rows))
    yield Proposal(candidate, is_converged, state)
    if not candidate.is_precise:
        yield Proposal(candidate._replace(is_precise=True), is_converged, state)


def _on_working_rows(candidate: Candidate, rows: WorkingRows, block: Block, residual: Array) -> Array:
    working = rows(block)
    return candidate.dual.loss(working, working.residual(candidate.point))
