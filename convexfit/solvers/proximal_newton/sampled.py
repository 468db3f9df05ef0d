"""Newton's method for very tall data: a start from a few rows, then exact gradients with the Hessian of a sample.

A step costs one pass. Its model ½‖R(z′ − z)‖² − gᵀ(z′ − z), with RᵀR the Hessian, is a least-squares problem with one
row for each coefficient, which any penalty's solver can take. The sampled rows alone then correct the slopes, so that
they balance the model's dual exactly. There is no line search on all the rows: if steps do not shrink, it gives up.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...certify.certificate import Candidate
from ...data.block import Block
from ...data.design import Data, Design
from ...linalg.matrices import Array, chunks, gram, is_dense, norm, rmatvec
from ...linalg.roots import Root, cholesky
from ...regression import Regression
from ..base import Failure, Log, Proposal, Solver
from ..penalised import coordinatewise
from ..picking import check_affordable
from ..separable_duals import candidate_at
from .separation import Separation
from .steps import null_point, objective, slopes_at, solved, step_size

# These are empirical. A sample with k rows for each column leaves about 1 / √k of the error at each step.
FEWEST_ROWS, LEAST_REDUCTION = 10_000, 4  # the pilot must have fewer rows than the data by this factor
PILOT_BASE, PILOT_ROWS_PER_COLUMN = 1000, 80
HESSIAN_BASE, HESSIAN_ROWS_PER_COLUMN = 10_000, 600
RUN_ENTRIES = 1 << 17
MOST_PILOT_STEPS, MOST_STEPS = 15, 25
# Steps and errors are in units of the prediction: each coefficient's is multiplied by its column's root mean square.
PILOT_STEP = 0.3  # after a Newton step this short, the pilot's own noise is the larger error
GOAL = 1e-7  # for the error that is left
SLOW_RATE, STALLED_RATE = 0.25, 0.8  # of a step over the last; at the first, take the Hessian of all rows from then on
MOST_STALLS = 2
# Penalised columns may depend on each other, as a category's do. Their curvature gets this share more, though never so
# much beside a ridge that it would slow the steps.
DAMPING, RIDGE_SHARE = 1e-10, 0.01
LARGEST_CONDITION = 1e6  # of R; the Hessian then keeps four digits


def _pilot_stride(problem: Regression) -> int:
    """Odd, so that alternating rows do not hide each other."""
    return problem.survey.rows // (PILOT_BASE + PILOT_ROWS_PER_COLUMN * problem.p) | 1


class _Hessian(NamedTuple):
    """At z, from every `stride`th row. The intercept comes first in `order`, so that the root eliminates it."""

    z: Array
    stride: int
    root: Root
    order: Array

    def times(self, step: Array) -> Array:
        R = self.root.matrix
        return ((R @ step[self.order]) @ R)[np.argsort(self.order)]

    def solve(self, gradient: Array) -> Array:
        return self.root.solve(gradient[self.order])[np.argsort(self.order)]


@dataclass(frozen=True)
class SampledNewton(Solver):
    solution: Any
    name = "subsampled Newton"

    def supports(self, problem: Regression) -> bool:
        return problem.is_tall and problem.survey.rows >= FEWEST_ROWS and _pilot_stride(problem) >= LEAST_REDUCTION

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        yield from self._proposals(problem, self._pilot_optimum(problem, log), log)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        return self._proposals(problem, answer.candidate.point, log)

    def _pilot_optimum(self, problem: Regression, log: Log) -> Array:
        stride = _pilot_stride(problem)
        check_affordable(problem, problem.survey.rows // stride)
        rows = problem.data.fold(partial(_every, stride), lambda *parts: Block.join(list(parts)))
        design = Design(rows.A, stride * rows.weights, problem.data.columns)
        pilot = problem.with_rows(Data(design, rows.b))
        z = null_point(pilot)
        for count in range(MOST_PILOT_STEPS):
            step = self._step(pilot, z, *_derivatives(pilot, z, 1), log).point - z
            if _length(problem, step) < PILOT_STEP:
                return z + step
            may_be_infeasible = problem.constraints and not count
            z = z + step * (1 if may_be_infeasible else step_size(partial(_objective_along, pilot, z, step)))
        raise Failure("the fit to a sample of the rows did not converge")

    def _proposals(self, problem: Regression, z: Array, log: Log) -> Iterator[Proposal]:
        stride = problem.survey.rows // (HESSIAN_BASE + HESSIAN_ROWS_PER_COLUMN * problem.p) | 1
        stride = 1 if problem.data.streamed else stride  # where a pass costs more than the arithmetic
        hessian: Any = None
        last_z, last_gradient, last_length, stalls, goal = z, 0 * z, np.nan, 0, GOAL
        for count in range(1, MOST_STEPS + 1):
            gradient, fresh = _derivatives(problem, z, stride if hessian is None else 0)
            if fresh is not None:
                hessian = corrected = fresh
            else:
                corrected = _updated(corrected, z - last_z, last_gradient - gradient)
            candidate = self._step(problem, z, gradient, corrected, log)
            length = _length(problem, candidate.point - z)
            rate, log.latest = length / last_length if last_length else 0.0, candidate.point
            if length * np.fmin(rate, 1) <= goal:
                Separation(problem, log.clock.check).search(partial(_slopes, problem.statement.loss, z))
                log.steps.append(f"took {count} steps on all {problem.survey.rows:,} rows")
                slopes = partial(
                    _corrected_slopes,
                    problem.statement.loss,
                    z,
                    hessian,
                    hessian.solve(corrected.times(candidate.point - z)),
                )
                yield Proposal(candidate._replace(dual=candidate.dual._replace(loss=slopes)))
                goal *= GOAL**0.5
            if (stalls := stalls + (rate > STALLED_RATE)) > MOST_STALLS:
                break
            if rate > SLOW_RATE or problem.data.streamed:
                hessian, stride = None, 1
            z, last_z, last_gradient, last_length = candidate.point, z, gradient, length
        raise Failure("its steps did not shrink")

    def _step(self, problem: Regression, z: Array, gradient: Array, hessian: Any, log: Log) -> Candidate:
        """The model's minimum, with its dual for the penalties and constraints."""
        R, order, first = hessian.root.matrix, hessian.order, problem.p - problem.n
        if not np.isfinite(gradient @ gradient):
            raise Failure("a step overflowed")
        if (terms := coordinatewise(problem)) and terms.is_smooth:  # a formula, with no fit's fixed cost
            ridge, point = 2 * terms.l2, z.copy()
            point[order] += cholesky(R.T @ R + np.diag(ridge[order])).solve((gradient - ridge * z)[order])
            return candidate_at(problem, point, np.zeros(0), ridge * point)
        target = R @ z[order] + hessian.root.whiten(gradient[order])
        data = Data(Design(np.ascontiguousarray(R[first:, first:]), None, problem.data.columns), target[first:])
        attempt = solved(self.solution, problem.with_squares(data, 0.5, intercept=False), log).best
        x = attempt.evidence.answer
        point = np.append(x, (target[:first] - R[:first, first:] @ x) / R[0, 0])
        return attempt.proposal.candidate._replace(point=point, correction=None, is_precise=False)


def _updated(hessian: _Hessian, step: Array, change: Array) -> _Hessian:
    """By BFGS, for a step that changed the gradient so. Rounding errors may have ruled that, and then it stays."""
    expected, R = hessian.times(step), hessian.root.matrix
    if not abs(change @ step - expected @ step) < expected @ step / 2:
        return hessian
    update = np.outer(change, change / (change @ step)) - np.outer(expected, expected / (expected @ step))
    return hessian._replace(root=cholesky(R.T @ R + update[np.ix_(hessian.order, hessian.order)]))


def _length(problem: Regression, step: Array) -> float:
    return norm(step * problem.survey.lengths) / problem.survey.total_weight**0.5


def _objective_along(problem: Regression, z: Array, step: Array, size: float) -> float:
    return objective(problem, z + size * step)


def _every(stride: int, block: Block) -> Block:
    rows = block.take(slice(None, None, stride))
    return Block(rows.A.copy(), rows.b, rows.w)


def _derivatives(problem: Regression, z: Array, stride: int) -> tuple[Array, _Hessian | None]:
    """Minus the gradient, and unless `stride` is 0 the Hessian."""
    gradient, H = problem.data.fold(partial(_block_derivatives, problem.statement.loss, z, stride))
    if not stride:
        return gradient, None
    if terms := coordinatewise(problem):
        most = np.where(terms.l1 > 0, np.inf, RIDGE_SHARE * terms.l2)
        H[np.diag_indices(problem.p)] += np.minimum(DAMPING * H.diagonal(), most)
    order = np.roll(np.arange(problem.p), problem.p - problem.n)
    root = cholesky(H[np.ix_(order, order)])
    if not root.condition() < LARGEST_CONDITION:
        raise Failure("the columns are nearly dependent")
    return gradient, _Hessian(z, stride, root, order)


def _block_derivatives(loss: Any, z: Array, stride: int, block: Block) -> tuple[Array, Any]:
    """Both products are made while a run of rows is in the cache."""
    A, (m, n), function = block.A, block.A.shape, loss(block.b, block.w)
    y, h, products, intercept = np.empty(m), np.empty(m if stride else 0), [], z[n:].sum()
    for rows in chunks(A, RUN_ENTRIES) if is_dense(A) else [slice(None)]:
        part = A[rows] if is_dense(A) else A
        y[rows], curvatures = function.take(rows).derivatives(part @ z[:n] + intercept)
        if stride:
            h[rows] = curvatures
        products.append(y[rows] @ part if is_dense(A) else rmatvec(A, y))
    block.memo["newton slopes"] = z, y
    gradient = np.append(np.array(products).T.copy().sum(axis=1), y.sum())[: len(z)]
    if not stride:
        return gradient, 0
    sample, h = A[::stride] if stride > 1 else A, stride * h[::stride]
    block.memo["curvatures"] = z, h
    H = np.empty((len(z), len(z)))
    H[:n, :n] = gram(sample, h)
    if len(z) > n:
        H[n] = H[:, n] = np.append(h @ sample, h.sum())
    return gradient, H


def _corrected_slopes(loss: Any, z: Array, hessian: _Hessian, step: Array, block: Block, residual: Array) -> Array:
    """The slopes at z, less the Hessian's share of each sampled row times that row's move."""
    y, sampled = _slopes(loss, z, block).copy(), slice(None, None, hessian.stride)
    rows, (known, h) = block.take(sampled), block.memo.get("curvatures", (None, None))
    if known is not hessian.z:
        h = hessian.stride * loss(rows.b, rows.w).derivatives(rows.predict(hessian.z))[1]
    y[sampled] -= h * rows.predict(step)
    return y


def _slopes(loss: Any, z: Array, block: Block) -> Array:
    """A block in memory remembers them. A streamed one is new in each pass."""
    known, y = block.memo.get("newton slopes", (None, None))
    return y if known is z else slopes_at(loss, z, block)
