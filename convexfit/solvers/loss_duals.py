"""The loss's dual on all the user's rows, as a function that `certify` calls for each block of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..conic.reduced_loss import Centre, Linearisation
from ..data.block import Block
from ..linalg.matrices import EPS, Array

# A corrected residual below this share of the others is what cancellation leaves of a 0.
CANCELLED = EPS / 64


@dataclass(frozen=True)
class Explicit:
    """For rows in memory. A batch is checked in pieces."""

    u: Array

    def __call__(self, block: Block, residual: Array) -> Array:
        return self.u if self.u.ndim == 1 else self.u[:, block.first : block.first + residual.shape[1]]


@dataclass(frozen=True)
class BesideTangents:
    """`u` on the rows with these `ids`. On the others, `shrink` times the slopes of their tangents, if they have any.

    It travels with every Dask task, so it must not hold the kept rows themselves.
    """

    u: Array
    ids: Array
    linearisation: Linearisation | None
    loss: Any
    shrink: float

    def __call__(self, block: Block, residual: Array) -> Array:
        ids, about = self.ids, self.linearisation
        dual = (
            np.zeros(len(block.b)) if about is None else self.shrink * about.slopes(self.loss(block.b, block.w), block)
        )
        is_here = (ids >= block.first) & (ids < block.first + len(block.b))
        dual[ids[is_here] - block.first] = self.u[is_here]
        return dual


@dataclass(frozen=True)
class CorrectedResidual:
    """W(αr + Aδ), for the residual r at the centre."""

    centre: Centre
    alpha: float
    delta: Array | None = None

    def __call__(self, block: Block, residual: Array) -> Array:
        r = block.corrected_residual(*self.centre)
        if self.delta is None:
            return self.alpha * (r if block.w is None else block.w * r)
        u = self.alpha * r + block.predict(self.delta)
        squares = block.weights * u * u
        u[squares <= CANCELLED**2 * squares.mean()] = 0
        return block.weights * u
