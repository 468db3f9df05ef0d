"""The loss at one point: measured on all the rows, and written with as few of them as will do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..convex.conjugates import Box
from ..data.block import Block
from ..data.factor import Projection, gradient
from ..linalg.matrices import Array, Matrix, norm
from ..regression import Regression

# A residual within this many of its rounding errors has no sign to speak of.
TIED = 8
# Updating Aᵀu for the rows that changed beats computing it anew if they are fewer than one in so many.
FEW_CHANGES = 20


@dataclass(frozen=True)
class ReducedLoss:
    """Rows with their residuals at a point, and the gradient there (`linear_term`) of a tangent to the others."""

    A: Matrix
    ones: Array  # the intercept's column
    residual: Array
    weights: Array
    value: float  # over all the rows
    linear_term: Array | float = 0.0
    outside_dual: float = 0.0  # the length of the other rows' dual, each entry over its weight's root
    crossings: int = 0  # other rows that no longer lie on their tangent
    gradient: Array | None = None  # [A 1]ᵀWr, if the rows are the triangular factor's
    hessian_factor: Array | None = None  # adds ½‖hessian_factor @ step‖², which makes the program a model of the loss
    target: Array | None = None  # the rows' own b, for a loss that depends on it


class Centre(NamedTuple):
    """The point z + correction, a sum that is not rounded. With `exact`, its residuals get extra precision."""

    z: Array
    exact: bool
    correction: Array | None = None


class Linearisation(NamedTuple):
    """Where the rows left out get their tangents: at their residuals for z, nudged by up to `jitter` to break ties."""

    z: Array
    exact: bool = False
    jitter: float = 0.0

    def residual(self, block: Block) -> Array:
        r = block.residual(self.z, self.exact)
        if not self.jitter:
            return r
        return r + np.random.default_rng([1, block.first]).uniform(-self.jitter, self.jitter, len(r))

    def slopes(self, loss: Box, block: Block) -> Array:
        """The loss's slope on each row, not to be written to."""
        known, slopes = block.memo.get("slopes", (None, None))
        if known is not self:
            slopes = loss.slope(self.residual(block))
            block.memo["slopes"] = self, slopes
        return slopes


class Kept(NamedTuple):
    """Rows copied out of the data, with their ids. With no linearisation the others are just dropped."""

    block: Block
    ids: Array
    linearisation: Linearisation | None = None


def updated_rmatvec(block: Block, u: Array, intercept: bool) -> Array:
    """[A 1]ᵀu, for a u that differs from the last in few rows."""
    before, total = block.memo.get(("updated", intercept), (None, None))
    changed = None if before is None else np.flatnonzero(u != before)
    if changed is not None and FEW_CHANGES * len(changed) < len(u):
        total = total + block.take(changed).rmatvec(u[changed] - before[changed], intercept)
    else:
        total = block.rmatvec(u, intercept)
    block.memo["updated", intercept] = u, total
    return total


def whole(problem: Regression, at: Centre) -> ReducedLoss:
    block = problem.data.block
    r = block.corrected_residual(*at)
    return ReducedLoss(
        block.A, np.ones(len(r)), r, block.weights, float(problem.loss_on(block).value(r)), target=block.b
    )


def factored(problem: Regression, at: Centre) -> ReducedLoss:
    """For a loss that depends only on ‖r‖: the factor's rows, and one of zeros for the part that no fit explains."""
    factor, loss = problem.factor, problem.spec.loss
    if at.z.any():
        # With the weight of a squared loss's own dual, the certificate finds the product already made.
        product, squared_length = gradient(problem.data, at.z, at.exact, 2 * loss.scale, at.correction)
        product = product / (2 * loss.scale)
        (target, rest), length = Projection.of(product @ factor.inverse, squared_length), np.sqrt(squared_length)
    else:
        target, rest = problem.projection
        product, length = target @ factor.R, np.hypot(norm(target), rest)
    rows, value = np.vstack([factor.R, np.zeros(problem.p)]), loss.scale * loss.value(np.array([length]), np.ones(1))
    residual = np.append(target, rest)
    return ReducedLoss(rows[:, : problem.n], rows[:, -1], residual, np.ones(len(rows)), value, gradient=product)


def sampled(problem: Regression, at: Centre, kept: Kept, rounding_error: float) -> ReducedLoss:
    block = kept.block
    rows = block.A, np.ones(len(block.b)), block.corrected_residual(*at), block.weights
    if kept.linearisation is None:
        return ReducedLoss(*rows, problem.total_loss(lambda rows: rows.corrected_residual(*at)), target=block.b)
    sweep = partial(_sweep, problem.statement.loss, at, kept.ids, kept.linearisation, rounding_error)
    value, product, squared_dual, crossings = problem.data.fold(sweep)
    return ReducedLoss(*rows, value, -product, np.sqrt(squared_dual), crossings, target=block.b)


def _sweep(
    loss: Callable[..., Any], at: Centre, ids: Array, about: Linearisation, error: float, block: Block
) -> tuple[float, Array, float, int]:
    box, kept = loss(block.b, block.w), block.local(ids)
    u, r = about.slopes(box, block).copy(), block.corrected_residual(*at)
    slopes = box.slope(r)
    has_crossed = slopes != u
    u[kept], has_crossed[kept] = 0, False
    crossings = np.count_nonzero(abs(r[has_crossed]) > TIED * error) if box.is_linear else 0
    value = slopes @ (r if box.is_linear else r - slopes * box.curvature / 2)
    product = updated_rmatvec(block, u, len(at.z) > block.A.shape[1])
    return float(value), product, float(u @ (u if block.w is None else u / block.w)), int(crossings)
