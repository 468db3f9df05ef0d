"""The loss's tangent, summed over the user's own rows in one pass."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..convex.conic_forms import helper_residual
from ..convex.conjugates import Balls, Diamond
from ..convex.likelihoods import Likelihood
from ..data.batch import SHORTEST_PIECE, Batch
from ..data.block import Block
from ..linalg.matrices import Array, chunks, dot, is_dense, magnitude
from ..problem import Problem
from .certificate import Candidate
from .tangents import is_balanced

SAMPLING_STEP = 8  # one row in so many nearly always gives a large enough magnitude; any number is sound


class LossTangent(NamedTuple):
    """On some rows, for the loss's dual y."""

    value: Any
    stored_value: Any  # at the answer as it is stored
    dual_norm: Any  # of y, for a loss that is a norm
    gap: Any  # for a norm, −yᵀr until all the rows are in
    error: Any
    curvature: Any  # of a likelihood, summed over the rows
    gradient: Array  # [A 1]ᵀy
    magnitude: Array  # a lower bound on |[A 1]|ᵀ|y|
    squared_length: Any  # Σ y² / w
    slope: Any  # y itself, or 0 where it is not kept
    is_balanced: Any  # in its helper variables


def loss_tangent(problem: Problem, candidate: Candidate, stored: Array, is_thorough: bool) -> LossTangent:
    """Unless `is_thorough`, the magnitude is summed over only a part of A."""
    data, is_batch = problem.data, stored.ndim > 1
    shape = problem.loss(data.sampled_targets.b, data.sampled_targets.w)
    norm = shape if isinstance(shape, Balls | Diamond) else None
    merge = partial(_merged, *((norm.join, norm.join_duals) if norm else (np.add, np.add)))
    on_rows = _OnRows(problem.loss, candidate, stored, is_thorough, keeps_slope=not (is_batch or data.streamed))
    total = data.fold(partial(_in_pieces, on_rows, merge) if is_batch else on_rows, merge)
    if norm is None:
        return total
    # Only the whole dual can be scaled into the dual norm's unit ball.
    shrink = 1 / np.maximum(total.dual_norm, 1)
    gap = abs(total.value + shrink * total.gap)
    return total._replace(
        gap=gap,
        gradient=shrink[..., None] * total.gradient,
        magnitude=shrink[..., None] * total.magnitude,
        squared_length=shrink**2 * total.squared_length,
        slope=shrink * total.slope,
    )


def _in_pieces(on_rows: _OnRows, merge: Any, block: Block) -> LossTangent:
    return reduce(merge, map(on_rows, block.pieces()))


def _merged(join: Any, join_duals: Any, first: LossTangent, second: LossTangent) -> LossTangent:
    ways = {"value": join, "stored_value": join, "dual_norm": join_duals, "is_balanced": np.logical_and}
    fields = zip(LossTangent._fields, first, second, strict=True)
    return LossTangent(*(ways.get(name, np.add)(one, other) for name, one, other in fields))


@dataclass(frozen=True)
class _OnRows:
    loss: Any
    candidate: Candidate
    stored: Array
    is_thorough: bool
    keeps_slope: bool

    def __call__(self, block: Block) -> LossTangent:
        function, (point, dual, _, correction, is_precise) = self.loss(block.b, block.w), self.candidate
        n = block.A.shape[-1]
        is_likelihood = isinstance(function, Likelihood)
        rows = block.untargeted if is_likelihood else block
        residual = rows.corrected_residual(point, is_precise, correction)
        value = stored_value = function.value(residual)
        if correction is not None or self.stored is not point:
            moved_intercept = (self.stored - point)[..., n:].sum(axis=-1, keepdims=True)
            rounded = residual if correction is None else rows.residual(point, is_precise)
            stored_value = function.value(rounded - moved_intercept)
        residual.flags.writeable = False  # since the solver's code sees it
        claimed = dual.loss(block, residual)
        if isinstance(function, Balls | Diamond):
            slope, sizes, error = claimed, abs(claimed), 0.0
            dual_norm, gap = function.dual_norms(claimed)[..., 0], -dot(claimed, residual)
        else:
            slope, gaps, sizes, error = function.tangent(residual, claimed)
            dual_norm, gap = np.zeros(()), abs(gaps).sum(axis=-1)
        helpers = helper_residual(function, claimed)
        return LossTangent(
            value=value,
            stored_value=stored_value,
            dual_norm=dual_norm,
            gap=gap,
            error=error,
            curvature=function.total_curvature(slope) if is_likelihood else 0.0,
            gradient=block.rmatvec(slope, intercept=point.shape[-1] > n),
            magnitude=self._magnitude(block, sizes),
            squared_length=dot(slope, slope if block.w is None else slope / block.w),
            slope=slope if self.keeps_slope else 0.0,
            is_balanced=helpers is None or is_balanced(*helpers),
        )

    def _magnitude(self, block: Block, sizes: Array) -> Array:
        """Of dense data, the shortcut takes only the columns in use, since a penalty balances the others exactly.
        Of tall data, or if all are in use, it takes only some of the rows. Of sparse data it takes nothing.
        """
        point, (m, n) = self.candidate.point, block.A.shape[-2:]
        if block.diagonal is not None and point.shape[-1] == n:
            return sizes if block.is_identity else sizes * abs(block.diagonal)
        A, total = block.A, np.zeros(point.shape)
        if isinstance(block, Batch) and block.is_stacked:
            total[..., :n] = block.magnitude(sizes)
        elif self.is_thorough:
            total[..., :n] = magnitude(A.T, sizes.T).T
        elif is_dense(A):
            used = np.flatnonzero(np.atleast_2d(point)[:, :n].any(axis=0))
            some = slice(m // SAMPLING_STEP + 1) if A.flags.f_contiguous else slice(None, None, SAMPLING_STEP)
            is_picked = len(used) < n and (m < n or bool(self.candidate.dual.penalties))
            rows, columns = slice(None) if is_picked and m < n else some, used if is_picked else slice(n)
            A, own = A[rows, columns], sizes[..., rows]
            total[..., columns] = sum(own[..., run] @ abs(A[run]) for run in chunks(A, at_least=SHORTEST_PIECE))
        total[..., n:] = sizes.sum(axis=-1, keepdims=True)
        return total
