"""Counts or labels along a signal whose terms each span a few neighbours, by one interior-point method.

A run of zeros, or of one class, drives the curvatures down by dozens of decades, and reweighted least squares then
loses its dual. Here the loss is one more block of the rows v = Mx + h, whose duals u lie in boxes. Its conjugate is
Σ slack · (log(slack / w) − 1) over the ends of its boxes, and the barrier keeps those slacks from vanishing.
The optimum has

    Mᵀu = 0,     v − the conjugate's derivative at u = the multipliers of the box's ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from ...certify.certificate import Candidate, Dual
from ...conic.rows import Expression
from ...convex.conjugates import Box
from ...data.inputs import prepare
from ...linalg.matrices import EPS, Array, is_dense, or_one, with_ones
from ...linalg.sparse import STIFFEST, Solve
from ...problem import Membership
from ...regression import Regression
from ..barrier import Barrier, per_row
from ..base import Clock, Failure, Log, Proposal, Solver
from ..dual_repair import GOAL
from ..loss_duals import Explicit
from ..signals.form import Signal
from .bordered import Bordered
from .separation import Separation
from .steps import slopes_at

# These are empirical, and keep the factorisations cheap.
WIDEST_BAND = 64
MOST_OUTSIDE = 20  # of the band: rows, and columns
FULLEST = 0.25  # share of A's entries in the band's columns that are not 0

# The active set is tried when the gap falls to each of these shares of the objective.
TRIED_GAPS = (1e-12, 1e-14, 1e-16)
MOST_STEPS = 120
# Cholesky's factorisation is several times quicker than pivoting. It has digits enough above this relative gap,
ROUGH_GAP = 1e-7
ROUGH_STIFFNESS = 1e9  # while no row weighs more than this many times the loss's average one.
MOST_BALANCINGS, FINAL_ROUNDS = 8, 2  # of iterative refinement: of the dual, and of the point on the active set


def _signal_of(problem: Regression) -> Signal | None:
    """The terms as a signal's, if they and the data form a band, apart from a few long rows and a few covariates."""
    operators = [each.operator for each in problem.counted_penalties]
    operators += [each.operator for each in problem.constraints if isinstance(each, Membership)]
    if problem.data.streamed or all(each.is_diagonal for each in operators):
        return None
    signal = Signal.of(problem.with_squares(prepare(None, np.zeros(problem.n)), 0.5, False))
    if not (signal and signal.couplings):
        return None
    is_coupled, A = _is_coupled(signal, problem.p), problem.data.block.A
    entries = np.count_nonzero(A) if is_dense(A) else A.nnz
    if np.count_nonzero(~is_coupled) > MOST_OUTSIDE or entries > (WIDEST_BAND + MOST_OUTSIDE) * A.shape[0]:
        return None
    A, *terms = (each[:, is_coupled] for each in _matrices(problem, signal))
    is_local = A.nnz <= FULLEST * A.shape[0] * A.shape[1] or A.nnz <= A.shape[0]
    return signal if is_local and sum(map(_long_rows, [A, *terms])) <= MOST_OUTSIDE else None


def _is_coupled(signal: Signal, p: int) -> Array:
    """Which variables are the signal's own, and not a covariate's or the intercept."""
    total = np.zeros(p)
    for each in signal.couplings:
        each.operator.absolute.add_rmatvec(np.ones(each.operator.linear.shape[0]), total)
    return total > 0


def _matrices(problem: Regression, signal: Signal) -> list[sp.csr_array]:
    """Of the loss, and then of each term."""
    A = with_ones(sp.csr_array(problem.data.block.A), problem.spec.intercept)
    return [sp.csr_array(each) for each in (A, *(Expression.of(t.operator).matrix(problem.p) for t in signal.terms))]


def _long_rows(M: sp.csr_array) -> int:
    firsts = M.indptr[:-1][np.diff(M.indptr) > 0]
    spans = np.maximum.reduceat(M.indices, firsts) - np.minimum.reduceat(M.indices, firsts)
    return int(np.count_nonzero(spans > WIDEST_BAND))


class TrendInteriorPoint(Solver):
    name = "entropic interior point"

    def supports(self, problem: Regression) -> bool:
        return _signal_of(problem) is not None

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        signal, separation = _signal_of(problem), Separation(problem, log.clock.check)
        assert signal is not None
        for candidate in _Path(problem, signal).candidates(log.clock):
            log.latest = candidate.point
            separation.search(partial(slopes_at, problem.statement.loss, candidate.point))
            yield Proposal(candidate)
            yield Proposal(candidate._replace(is_precise=True))


class _Path:
    """The method's state. The loss's rows come first."""

    def __init__(self, problem: Regression, signal: Signal) -> None:
        block, terms = problem.data.block, signal.terms
        self.problem, self.signal, w = problem, signal, block.weights
        matrices = _matrices(problem, signal)
        self.counts = counts = [each.shape[0] for each in matrices]
        self.M = sp.vstack(matrices, format="csr")
        self.system, self.transposed = Bordered(self.M, _is_coupled(signal, problem.p)), self.M.T
        self.least_compliance = or_one(self.M.power(2).sum(axis=1)) / (STIFFEST * w.sum())

        if problem.spec.loss.takes_labels:
            box, depth = Box(-w * (block.b > 0), w * (block.b < 0)), w / 2
        else:
            box, depth = Box(-w * block.b, np.inf), w * (block.b + (np.average(block.b, weights=w) or 1.0)) / 2
        boxes = [box, *(each.box for each in terms)]
        lower, upper, self.curvature = (per_row([each.arrays[i] for each in boxes], counts) for i in range(3))
        self.offset = per_row([0.0, *(each.operator.offset for each in terms)], counts)
        depths = np.minimum((upper - lower) / 2, per_row([depth, *[depth.sum()] * len(terms)], counts))
        self.x, self.u = np.zeros(problem.p), np.clip(0.0, lower + depths, upper - depths)
        self.u[: len(w)] = box.lower + depth

        self.ends = ends = Barrier(self.u, lower, upper)
        ends.multiplier = np.mean(ends.slack) / ends.slack
        self.is_loss, self.unit = ends.rows < len(w), per_row([w, *[1.0] * len(terms)], counts)[ends.rows]

    def candidates(self, clock: Clock) -> Iterator[Candidate]:
        """Ever closer to the optimum. Those on the active set have exact knots and bounds, so they come first."""
        goals, least_objective = list(TRIED_GAPS), EPS**0.5 * self.problem.survey.total_weight
        for _ in range(MOST_STEPS):
            clock.check()
            gap = self.ends.gap
            if not np.isfinite(gap):
                break
            objective = self.problem.objective(self.x) + least_objective
            if gap <= goals[0] * objective < np.inf:
                dual = self._balanced()
                yield self._candidate(self._on_active_set(), dual)
                if not (goals := goals[1:]):
                    yield self._candidate(self.x, dual)
                    return
            self._advance(self._factorised(self._stiffness(), is_rough=gap > ROUGH_GAP * objective))
        raise Failure("its steps did not converge")

    def _stiffness(self) -> Array:
        """The change in a row's dual for a unit change in its value."""
        compliance = self.curvature + self.ends.by_row((self.ends.multiplier + self.is_loss) / self.ends.slack)
        return 1 / np.maximum(compliance, self.least_compliance)

    def _factorised(self, stiffness: Array, is_rough: bool = False) -> Solve:
        is_mild = stiffness.max() < ROUGH_STIFFNESS * stiffness[: self.counts[0]].mean()
        return self.system.factor(stiffness, is_rough and is_mild)

    def _residual(self) -> Array:
        """The rows' values, less the conjugates' derivatives. At the optimum the multipliers make that up."""
        entropy = self.ends.sign * self.is_loss * np.log(self.ends.slack / self.unit)
        return self.M @ self.x + self.offset - self.curvature * self.u + self.ends.by_row(entropy)

    def _advance(self, solve: Solve) -> None:
        gradient, residual = self.transposed @ self.u, self._residual()
        length, dx, du = self.ends.advance(lambda aims: solve(gradient, residual - aims))
        self.x, self.u = self.x + length * dx, self.u + length * du

    def _balanced(self) -> Array:
        """The dual, with Mᵀu = 0 to rounding in each column.

        Columns that balance are left out of a round, since their rounding errors would swamp those with faint duals.
        """
        is_live, absolute = ~_idle_rows(self.M), abs(self.transposed)
        u, solve = self.u * is_live, self._factorised(self._stiffness() * is_live)
        for _ in range(MOST_BALANCINGS):
            residual = self.transposed @ u
            if not (is_off := abs(residual) > GOAL * (absolute @ abs(u))).any():
                break
            u = u + solve(residual * is_off, 0 * u)[1]
        return u

    def _on_active_set(self) -> Array:
        """The point at which each row of a term is on its piece, unless its dual is reaching an end of its box."""
        ends = self.ends
        is_free = (ends.by_row(1.0 * ends.is_active) == 0) & (np.arange(len(self.u)) >= self.counts[0])
        firm = 1 / np.maximum(self.curvature, self.least_compliance)
        solve, x = self._factorised(np.where(is_free, firm, self._stiffness())), self.x
        x = x + solve(0 * x, self._residual() - ~is_free * ends.by_row(ends.sign * ends.multiplier))[0]
        for _ in range(FINAL_ROUNDS):
            x = x + solve(0 * x, (is_free & (self.curvature == 0)) * (self.M @ x + self.offset))[0]
        by_term = self._by_term(is_free)
        for term, _, gains, position, *_ in self.signal.kinks:
            x[term.operator.columns[by_term[term]]] = np.broadcast_to(position, len(gains))[by_term[term]]
        return x

    def _by_term(self, rows: Array) -> dict[Any, Array]:
        return dict(zip(self.signal.terms, np.split(rows, np.cumsum(self.counts[:-1]))[1:], strict=True))

    def _candidate(self, x: Array, u: Array) -> Candidate:
        signal, duals = self.signal, self._by_term(u)
        penalties = [duals.get(each, np.zeros(0)) for each in signal.penalties]
        dual = Dual(Explicit(-u[: self.counts[0]]), penalties, [duals[each] for each in signal.constraints])
        point = np.append(np.clip(x[: signal.n], *signal.bounds), x[signal.n :])
        return Candidate(point, dual, [None] * len(signal.constraints))


def _idle_rows(M: sp.csr_array) -> Array:
    """Those whose dual must be exactly 0, as past the last observed point: each is the only one left in a column."""
    by_row = M != 0
    by_column, is_idle = by_row.tocsc(), np.zeros(M.shape[0], bool)
    counts = np.diff(by_column.indptr)
    waiting = np.flatnonzero(counts == 1).tolist()
    while waiting:
        column = waiting.pop()
        rows = by_column.indices[by_column.indptr[column] : by_column.indptr[column + 1]]
        for row in rows[~is_idle[rows]]:
            columns = by_row.indices[by_row.indptr[row] : by_row.indptr[row + 1]]
            is_idle[row] = True
            counts[columns] -= 1
            waiting += columns[counts[columns] == 1].tolist()
    return is_idle
