"""The loss at one point: measured on all the rows, and written with as few of them as will do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..linalg.matrices import Array, Matrix, norm
from ..spec.conjugates import Box, Conjugate, Diamond
from ..spec.term import Term
from .block import Block
from .data import Data, add
from .factor import Factor


@dataclass(frozen=True)
class Excerpt:
    """Rows with their residuals at a point, and the value (`rest`) and gradient there of a tangent to the others."""

    A: Matrix
    ones: Array  # the intercept's column
    residual: Array
    weights: Array
    loss: float  # over all the rows
    slope: Array | float = 0.0
    rest: float = 0.0
    rest_dual: float = 0.0  # the length of the other rows' dual, each entry over its weight's root
    strays: int = 0  # other rows that no longer lie on their tangent
    factor: Factor | None = None
    bowl: Array | None = None  # adds ½‖bowl @ step‖², which makes the program a model of the loss rather than a bound


class Tangent(NamedTuple):
    """Where the rows left out are linearised: at their residuals for z, nudged by up to `jitter` to break ties."""

    z: Array
    exact: bool = False
    jitter: float = 0.0

    def residual(self, block: Block) -> Array:
        r = block.residual(self.z, self.exact)
        return r + self.nudges(block) if self.jitter else r

    def nudges(self, block: Block) -> Array:
        return np.random.default_rng([1, block.first]).uniform(-self.jitter, self.jitter, len(block.b))


class Kept(NamedTuple):
    """Rows copied out of the data, with their ids. Without a tangent the others are dropped, which a maximum allows."""

    block: Block
    ids: Array
    tangent: Tangent | None = None


def shape_of(loss: Term, block: Block) -> Conjugate | None:
    """The loss's conjugate on these rows; one number for all, where they have no weights."""
    shape = loss.conjugate(np.ones(1) if block.w is None and loss_is_rowwise(loss) else block.weights)
    return shape and shape.times(loss.scale)


def loss_is_rowwise(loss: Term) -> bool:
    return isinstance(loss.conjugate(np.ones(1)), Box | Diamond)


def total(data: Data, loss: Term, vector: Callable[[Block], Array]) -> float:
    """The loss of a vector that is given block by block."""
    shape = loss.conjugate(np.ones(1))
    merge = max if isinstance(shape, Diamond) else float.__add__ if isinstance(shape, Box) else np.hypot
    return loss.scale * float(data.fold(lambda block: float(loss.value(vector(block), block.weights)), merge))


def whole(data: Data, loss: Term, z: Array, exact: bool) -> Excerpt:
    block = data.block
    r = block.residual(z, exact)
    return Excerpt(block.A, np.ones(len(r)), r, block.weights, loss.scale * loss.value(r, block.weights))


def factored(data: Data, loss: Term, z: Array, exact: bool, factor: Factor) -> Excerpt:
    """For a loss that depends only on ‖r‖: the factor's rows, and one of zeros for the part that no fit explains."""
    target, rest, n = factor.target, factor.rest, data.columns.count
    if z.any():
        target, squared = factor.seen_from(data, z, exact)
        rest = float(np.sqrt(max(squared - target @ target, 0)))
    length = np.sqrt(squared) if z.any() else np.hypot(norm(target), rest)
    rows, value = np.vstack([factor.R, np.zeros(len(z))]), loss.scale * loss.value(np.array([length]), np.ones(1))
    return Excerpt(rows[:, :n], rows[:, -1], np.append(target, rest), np.ones(len(rows)), value, factor=factor)


def sampled(data: Data, loss: Term, z: Array, exact: bool, kept: Kept, grain: float) -> Excerpt:
    block = kept.block
    rows = block.A, np.ones(len(block.b)), block.residual(z, exact), block.weights
    if kept.tangent is None:
        return Excerpt(*rows, total(data, loss, lambda each: each.residual(z, exact)))
    value, slope, rest, dual, strays = data.fold(partial(_sweep, loss, z, exact, kept.ids, kept.tangent, grain), add)
    return Excerpt(*rows, value, -slope, rest, np.sqrt(dual), strays)


def _sweep(
    loss: Term, z: Array, exact: bool, ids: Array, tangent: Tangent, grain: float, block: Block
) -> tuple[float, Array, Any, Any, int]:
    box, kept = shape_of(loss, block), block.local(ids)
    assert isinstance(box, Box)
    u, r = box.slope(tangent.residual(block)), block.residual(z, exact)
    moved = box.slope(r) != u
    u[kept], moved[kept] = 0, False
    strays = 0 if np.any(box.curvature) else np.count_nonzero(abs(r[moved]) > 8 * grain)
    rest = u @ (r - 0.5 * box.curvature * u) if np.any(box.curvature) else u @ r
    dual = u @ (u if block.w is None else u / block.w)
    gradient = block.back_again(u, len(z) > block.A.shape[1])
    return loss.scale * loss.value(r, block.weights), gradient, rest, dual, int(strays)
