"""Duals for a whole path under a squared loss, so that `certify` can check all its points at once.

The loss's dual is its gradient at the residual, less a small Newton correction δ. For a penalty with no operator, δ
moves only the unpenalised coefficients, and the duals of the penalty and the bounds balance the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError

from ..certify.certificate import Candidate, Dual
from ..data.block import Block
from ..data.design import add
from ..data.survey import survey
from ..linalg.matrices import Array, dense, gram, with_ones
from ..linalg.roots import cholesky
from ..regression import Regression, is_parabola
from .lasso import Separable
from .penalised import Penalised
from .separable_duals import multipliers

MOST_FREE_COLUMNS = 1000
# One factorisation of the Hessian serves the λ of so many decades, at the price of a larger gap for the upper ones.
DECADES = 3


Maker = Callable[[Array, Array], Candidate]  # takes the λ and their points


def makers(problem: Regression, form: Penalised, tol: float) -> Iterator[Maker]:
    """Ways to give a path's points their duals, the cheapest first."""
    if form.operator is None:
        if form.penalty.is_conic:
            yield partial(_implicit, problem, form.penalty, tol / 100)
        yield partial(_explicit, problem, form.penalty)
    if form.is_quadratic and (form.operator is not None or problem.survey.gram is not None):
        yield partial(_quadratic, problem)


def _implicit(problem: Regression, penalty: Separable, margin: float, lams: Array, points: Array) -> Candidate:
    """The checker balances the gradient. A norm's dual must lie within its limits, which rounding may just miss, so
    the loss's dual is shrunk by a `margin`.
    """
    factors = np.full(len(lams), 2 * problem.spec.loss.scale)
    if (penalty.is_kinked & (penalty.l2 == 0)).any():
        factors *= 1 - margin
    squares = [each for each in problem.penalties if is_parabola(each.function)]
    # Only the last square can take up what is left; any other has its own slope.
    penalties = [_slope(each, lams, points) if each in squares[:-1] else None for each in problem.penalties]
    loss = partial(_loss_dual, factors, *_correction(problem, penalty, points, problem.survey.gram))
    return Candidate(points, Dual(loss, penalties, [None] * len(problem.constraints)))


def _explicit(problem: Regression, penalty: Separable, lams: Array, points: Array) -> Candidate:
    """Every dual is spelt out, from gradients that are measured on the rows."""
    factors, correction = np.full(len(lams), 2 * problem.spec.loss.scale), _correction(problem, penalty, points, None)
    gradients = _gradients(problem, points, partial(_loss_dual, factors, *correction))
    shrink, penalties, constraints = multipliers(problem, penalty, lams, points, gradients)
    return Candidate(points, Dual(partial(_loss_dual, shrink * factors, *correction), penalties, constraints))


def _correction(
    problem: Regression, penalty: Separable, points: Array, gram: Array | None
) -> tuple[Array, Array | None]:
    """The unpenalised columns and δ on them, from the Gram matrix if given. δ is 0 where a bound holds a column."""
    seen, n = problem.survey, problem.n
    free = np.append(np.flatnonzero(penalty.is_unpenalised), np.arange(n, problem.p))
    free = free[seen.lengths[free] > 0]
    if not len(free):
        return free, None
    if gram is None:
        gradients, hessian = problem.data.fold(partial(_free_products, points, free))
    else:
        gradients, hessian = seen.cross[free] - points @ gram[:, free], gram[np.ix_(free, free)]
    if not penalty.is_bounded:
        return free, _solved(hessian, gradients)
    own = free[free < n]
    is_moving, correction = np.ones(gradients.shape, dtype=bool), np.zeros(gradients.shape)
    is_moving[:, : len(own)] = penalty.take(own).is_free_at(points[:, own])
    for moving in np.unique(is_moving[is_moving.any(axis=1)], axis=0):
        entries = np.ix_((is_moving == moving).all(axis=1), moving)
        correction[entries] = _solved(hessian[np.ix_(moving, moving)], gradients[entries])
    return free, correction


def _quadratic(problem: Regression, lams: Array, points: Array) -> Candidate:
    """For any sum of squares. It forms the n × n Hessian, and suits also a ridge that is faint beside its columns."""
    every, scale = np.arange(problem.p), 2 * problem.spec.loss.scale
    factors = np.full(len(lams), scale)
    gradients = _gradients(problem, points, partial(_loss_dual, factors, every, None))
    curvature = np.zeros((problem.p, problem.p))
    for each in problem.penalties:
        each.operator.add_rmatvec(-_slope(each, lams, points), gradients)
        each.operator.add_rmatvec(_slope(each, np.ones(problem.p), np.eye(problem.p)), curvature)
    loss_hessian = scale * survey(problem.data, problem.spec.intercept, with_gram=True).gram
    lowest = lams.min() * 10 ** (DECADES * (np.log10(lams / lams.min()) // DECADES))
    correction = np.zeros(points.shape)
    for lam in np.unique(lowest):
        correction[lowest == lam] = _solved(loss_hessian + lam * curvature, gradients[lowest == lam])
    penalties = [_slope(each, lams, points) + _slope(each, lowest, correction) for each in problem.penalties]
    return Candidate(points, Dual(partial(_loss_dual, factors, every, correction), penalties))


def _slope(penalty: Any, lams: Array, points: Array) -> Array:
    return lams[:, None] * penalty.function.slope(penalty.operator.matvec(points))


def _solved(hessian: Array, gradients: Array) -> Array:
    try:
        return cholesky(hessian).solve(gradients.T).T
    except LinAlgError:  # the points that needed a correction are then solved one by one
        return np.zeros(gradients.shape)


def _columns(block: Block, chosen: Array) -> Any:
    """These columns of [A 1]."""
    n = block.A.shape[1]
    return with_ones(dense(block.A[:, chosen[chosen < n]]), intercept=chosen[-1] == n)


def _gradients(problem: Regression, points: Array, dual: Callable[[Block, Array], Array]) -> Array:
    """[A 1]ᵀy for each point's dual y."""
    intercept = problem.spec.intercept

    def on_block(block: Block) -> Array:
        return sum(each.rmatvec(dual(each, each.residual(points)), intercept) for each in block.pieces())  # type: ignore[return-value]

    return problem.data.fold(on_block, np.add)


def _free_products(points: Array, free: Array, block: Block) -> tuple[Array, Array]:
    """FᵀWr for each point's residual r, and FᵀWF, where F holds the free columns."""

    def on_piece(piece: Block) -> tuple[Array, Array]:
        F = _columns(piece, free)
        return piece.residual(points) @ (F * piece.weights[:, None]), gram(F, piece.w)

    return reduce(add, map(on_piece, block.pieces()))


def _loss_dual(factors: Array, chosen: Array, correction: Array | None, block: Block, residual: Array) -> Array:
    if correction is not None:
        is_whole = len(chosen) > block.A.shape[1] or np.array_equal(chosen, np.arange(block.A.shape[1]))
        residual = residual - (block.predict(correction) if is_whole else correction @ _columns(block, chosen).T)
    dual = factors[:, None] * residual
    return dual if block.w is None else np.multiply(dual, block.w, out=dual)
