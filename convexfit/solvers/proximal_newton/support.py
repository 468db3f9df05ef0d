"""Newton's method on the support of an elastic net, for one λ or a path of them, while that support is small.

It is proximal Newton in which each model gets one round of an active-set method, and no certificate. That spares the
fixed cost of a least-squares fit, which is most of the cost of such a step. With no penalty it is plain Newton.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...certify.certificate import Candidate
from ...linalg.matrices import Array, dense, gram, scaled
from ...linalg.roots import cholesky
from ...regression import Regression
from ..base import Failure, Log, Proposal, Solver, zero_dual
from ..lasso import Separable
from ..loss_duals import Explicit
from ..penalised import separable_penalty
from ..separable_duals import shrunk_candidate
from .net import ENTRY_ROUNDING, LARGEST_SUPPORT, NetNewton
from .separation import Separation
from .steps import null_point, slopes_at

# These are empirical, and affect only speed.
MOST_ENTRIES = 4_000_000  # in the working set, which is dense
SPARE_COLUMNS = 60  # in the working set beyond the support
STRIDE = 0.6  # one working set serves until λ has fallen by this factor
MOST_STONES = 40

# Steps are measured by the largest move of a prediction. One leaves an error below half its square.
CONVERGED_MOVE, PATH_MOVE, STONE_MOVE = 1e-8, 1e-4, 0.1
# Slopes are shrunk by this share, well above ENTRY_ROUNDING, which keeps the lasso's dual within its limits.
MARGIN = 1e-11
KERNEL_ROUNDING = 1e-9  # an eigenvalue of AAᵀ below this share of the largest has fewer than seven digits
LARGEST_CONDITION = 1e6  # of the unpenalised columns; beyond it the general method finds the coefficients of least norm


def net_of(problem: Regression) -> Separable | None:
    """The penalty without λ, if this method suits the problem."""
    if not problem.is_likelihood or problem.data.streamed:
        return None
    penalty = separable_penalty(problem, 1.0 if problem.spec.lam else 0.0)
    if penalty is None or penalty.is_grouped:
        return None
    if problem.constraints and not (penalty.is_conic and not penalty.take(~penalty.is_kinked).is_bounded):
        return None  # a bound may only fix the sign of a coefficient that has a kink
    if _is_wide_ridge(problem, penalty):
        return penalty
    always = int(np.count_nonzero(~penalty.is_kinked))
    is_small = problem.survey.rows * min(always + SPARE_COLUMNS, problem.n) <= MOST_ENTRIES
    return penalty if is_small and always <= LARGEST_SUPPORT else None


def _is_wide_ridge(problem: Regression, penalty: Separable) -> bool:
    is_wide = problem.survey.rows <= LARGEST_SUPPORT and 2 * problem.survey.rows < problem.n
    return bool(is_wide and penalty.l2.all() and not penalty.is_kinked.any())


class SupportNewton(Solver):
    name = "active-set Newton"

    def supports(self, problem: Regression) -> bool:
        return net_of(problem) is not None

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        lam, penalty = problem.spec.lam, separable_penalty(problem, 1 / problem.spec.loss.scale)
        ((z,), (y,)), *_ = along_path(problem, np.array([lam]), log.clock.check, CONVERGED_MOVE)
        log.latest = z
        candidate = Candidate(z, zero_dual(problem)._replace(loss=Explicit(y)), [None] * len(problem.constraints))
        if problem.counted_penalties and penalty:
            gradient = problem.data.block.rmatvec(y, problem.spec.intercept)
            candidate = shrunk_candidate(problem, penalty, z, y, gradient, 1 - MARGIN)
        yield Proposal(candidate)


def along_path(
    problem: Regression, lams: Array, check_time: Callable[[], object], goal: float = PATH_MOVE
) -> Iterator[tuple[Array, Array]]:
    """For run after run of the descending `lams`, a row for each: its point, and the loss's dual. Or raise Failure.

    The columns outside the working set are checked only at the end of a run, so certify each point.
    """
    penalty, done = net_of(problem), 0
    assert penalty is not None
    tracker = (_RowSpan if _is_wide_ridge(problem, penalty) else _Tracker)(problem, penalty, check_time)
    if tracker.is_crowded(lams[0]):
        raise Failure("too many columns are likely to enter")
    for _ in range(len(lams) + MOST_STONES):
        lowest = STRIDE * tracker.lam if tracker.is_screened else 0.0
        if lams[done] < lowest:
            tracker.solve(np.array([lowest]), STONE_MOVE)
            continue
        run = lams[done:][lams[done:] >= lowest][: MOST_ENTRIES // problem.survey.rows + 1]
        points, slopes = tracker.solve(run, goal)
        if not done:  # whether there is an optimum does not depend on λ
            Separation(problem, check_time).search(partial(slopes_at, problem.statement.loss, points[0]))
        yield points, (1 - MARGIN * penalty.is_kinked.any()) * slopes
        if (done := done + len(run)) == len(lams):
            return
    raise Failure("λ is too far below the one at which all coefficients are 0")


class _Tracker:
    """Chooses working sets by each column's `promise`, the λ at which it would enter."""

    def __init__(self, problem: Regression, penalty: Separable, check_time: Callable[[], object]) -> None:
        block = problem.data.block
        self.problem, self.penalty, self.check_time = problem, penalty, check_time
        self.A = block.A.tocsc() if problem.data.sparse else block.A
        self.loss, self.z = problem.loss_on(block), null_point(problem)
        self.is_screened = bool(penalty.is_kinked.any()) and problem.n > 2 * SPARE_COLUMNS
        slopes = self.loss.derivatives(np.full(len(block.b), self.z[problem.n :].sum()))[0]
        self.promise = penalty.entry_levels(slopes @ self.A)
        self.lam = float(self.promise.max())
        free = self._rows(np.flatnonzero(penalty.is_unpenalised))
        if len(free) and not cholesky((free * block.weights) @ free.T).condition() < LARGEST_CONDITION:
            raise Failure("the unpenalised columns are nearly dependent")

    def is_crowded(self, lam: float) -> bool:
        """Whether the support is likely to outgrow its limit. Sparse columns seldom keep each other out."""
        likely = min(int(np.count_nonzero(self.promise > lam)), self.A.shape[0])
        return self.problem.data.sparse and likely > 2 * LARGEST_SUPPORT

    def solve(self, lams: Array, goal: float) -> tuple[Array, Array]:
        n, start = self.problem.n, self.z
        kept = np.flatnonzero((start[:n] != 0) | ~self.penalty.is_kinked)
        while True:
            index = self._chosen(kept)
            places = np.append(index, np.arange(n, len(start)))
            l1, l2 = (np.append(each[index], np.zeros(len(start) - n)) for each in (self.penalty.l1, self.penalty.l2))
            bounded = self.penalty.take(index) if self.penalty.is_bounded else None
            newton = NetNewton(self._rows(index), l1, l2, self.loss, start[places], bounded)
            values, slopes = newton.along(lams, goal, self.check_time)
            if len(index) == n:
                break
            self.promise = self.penalty.entry_levels(slopes[-1] @ self.A)
            is_missed = self.promise > lams[-1] * (1 + ENTRY_ROUNDING)
            is_missed[index] = False
            if goal == STONE_MOVE or not is_missed.any():
                break
            kept = index
        points = np.zeros((len(lams), len(start)))
        points[:, places] = values
        self.z, self.lam = points[-1], lams[-1]
        return points, slopes

    def _chosen(self, kept: Array) -> Array:
        n, size = self.problem.n, SPARE_COLUMNS + 3 * len(kept) // 2
        if not self.is_screened or size >= n:
            return np.arange(n)
        self.promise[kept] = np.inf
        return np.argpartition(self.promise, -size)[-size:]

    def _rows(self, index: Array) -> Array:
        """These columns of A and the intercept's, as rows."""
        m, first = self.A.shape[0], len(index)
        if m * first > 2 * MOST_ENTRIES:
            raise Failure("its working set grew too large")
        rows = np.ones((first + self.problem.spec.intercept, m))
        rows[:first] = dense(self.A[:, index]).T
        return rows


class _RowSpan:
    """Under a ridge the coefficients lie in the span of the rows, so m coordinates stand for them all."""

    is_screened, lam = False, 0.0

    def __init__(self, problem: Regression, penalty: Separable, check_time: Callable[[], object]) -> None:
        block, self.check_time = problem.data.block, check_time
        self.units = penalty.l2**-0.5  # in which the penalty is ‖x‖²
        self.A = scaled(block.A, None, self.units)
        values, vectors = np.linalg.eigh(gram(self.A.T))
        if not (is_kept := values > KERNEL_ROUNDING * values[-1]).sum() >= len(values) - 1:  # centring takes one
            raise Failure("the rows are nearly dependent")
        roots, vectors, tail = np.sqrt(values[is_kept, None]), vectors.T[is_kept], null_point(problem)[problem.n :]
        self.basis, B = vectors / roots, np.vstack([vectors * roots, np.ones((len(tail), len(values)))])
        l2 = np.append(np.ones(len(roots)), 0 * tail)
        self.newton = NetNewton(B, 0 * l2, l2, problem.loss_on(block), np.append(np.zeros(len(roots)), tail))

    def is_crowded(self, lam: float) -> bool:
        return False

    def solve(self, lams: Array, goal: float) -> tuple[Array, Array]:
        values, slopes = self.newton.along(lams, goal, self.check_time)
        coordinates, intercepts = np.split(values, [len(self.basis)], axis=1)
        return np.hstack([coordinates @ self.basis @ self.A * self.units, intercepts]), slopes
