"""Duals for a whole path under a squared loss, so that `certify` can check all its points at once.

The loss's dual is its gradient at the residual, less a small Newton correction δ. For a penalty with no operator, δ
moves only the unpenalised coefficients, and the penalty's dual is whatever balances the others.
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
from ..linalg.matrices import Array, dense, gram
from ..linalg.roots import cholesky
from ..regression import Regression, is_parabola
from .penalised import Penalised

MOST_FREE_COLUMNS = 1000
# One factorisation of the Hessian serves the λ of so many decades, at the price of a larger gap for the upper ones.
DECADES = 3


Maker = Callable[[Array, Array], Candidate]  # takes the λ and their points


def makers(problem: Regression, form: Penalised, tol: float) -> Iterator[Maker]:
    """Ways to give a path's points their duals, the cheapest first."""
    if form.operator is None:
        yield partial(_separable, problem, form, tol / 100)
        yield partial(_separable, problem, form, None)
    if not form.l1.any() and (form.operator is not None or problem.survey.gram is not None):
        yield partial(_quadratic, problem)


def _separable(problem: Regression, form: Penalised, margin: float | None, lams: Array, points: Array) -> Candidate:
    """For a lasso, an elastic net or a ridge. A lasso's dual must lie within its box, which rounding may just miss.

    The quick way shrinks it by a `margin`, and takes δ from the Gram matrix if there is one. Without a margin, both
    are measured on the rows.
    """
    seen, free = problem.survey, np.append(form.unpenalised, np.arange(problem.n, problem.p))
    free, correction, factors = free[seen.lengths[free] > 0], None, np.full(len(lams), 2 * problem.spec.loss.scale)
    if len(free) and margin and seen.gram is not None:
        correction = _solved(seen.gram[np.ix_(free, free)], seen.cross[free] - points @ seen.gram[:, free])
    elif len(free):
        gradients, hessian = problem.data.fold(partial(_free_products, points, free))
        correction = _solved(hessian, gradients)
    is_boxed = (form.l1 > 0) & (form.l2 == 0)
    if is_boxed.any() and margin:
        factors *= 1 - margin
    elif is_boxed.any():
        gradients = _gradients(problem, points, partial(_loss_dual, 2 / lams, free, correction))[:, : problem.n]
        factors /= (abs(gradients[:, is_boxed]) / form.l1[is_boxed]).max(axis=1, initial=1)
    squares = [each for each in problem.penalties if is_parabola(each.function)]
    # Only the last square can take up what is left; any other has its own slope.
    penalties = [_slope(each, lams, points) if each in squares[:-1] else None for each in problem.penalties]
    return Candidate(points, Dual(partial(_loss_dual, factors, free, correction), penalties))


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
    return np.column_stack([dense(block.A[:, chosen[chosen < n]]), np.ones((len(block.b), int(chosen[-1] == n)))])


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
