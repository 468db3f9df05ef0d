"""One pass for Portnoy–Koenker: the loss and its derivatives over all rows, and a sample that favours those near zero.

A row's leverage h is estimated with a sketch, and √h says how far a typical step moves its residual r. So |r| / √h is
its distance from zero, in steps. The sample is a priority sample (Duffield, Lund and Thorup): each row has a uniform
random number U and the score distance · U^(1 / focus), and the lowest scores are picked. Given the cut-off score,
a row's chance was min(1, (cut-off / distance)^focus).
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..conic.reduced_loss import Linearisation, updated_rmatvec
from ..convex.conjugates import Box
from ..data.block import Block
from ..linalg.matrices import Array, chunks, gram_with_ones, is_dense, squares
from ..linalg.roots import TINY
from ..regression import Regression
from .picking import Picked, lowest

# These are empirical.
SKETCH_COLUMNS = 8  # gives √h to about a quarter; more would slow the pass
# This share of a sample is picked by leverage alone. Rare kinds of row must be there however far from zero, or nothing
# would bound a step that moves only them.
RESERVE = 0.2


class Focus(IntEnum):
    """The power of the distance from zero with which a row's chance falls."""

    NONE = 0  # the chance is proportional to √h, whatever the residual
    WIDE = 1
    MEDIUM = 2
    TIGHT = 4


@dataclass(frozen=True)
class Sample:
    """Rows, each with its chance of having been picked, and with its residual and the loss's slope there."""

    block: Block
    ids: Array
    chance: Array
    residual: Array
    slope: Array
    loss: float  # over all the rows, like the next two, which are not to be used with Focus.NONE
    gradient: Array  # [A 1]ᵀ times the slopes
    hessian: Any  # of the rows on a parabola; 0 if the loss has none


class _Rule(NamedTuple):
    sketch: Array
    size: int
    focus: Focus
    reserve_rate: float  # the least chance of a row, over its leverage


class _Totals(NamedTuple):
    loss: float
    gradient: Array
    hessian: Any
    picked: Picked


def sketch(basis: Array) -> Array:
    """A few columns S with ‖Sᵀa‖ about proportional to ‖basisᵀa‖. For the basis R⁻¹, that is the row a's √h."""
    if basis.shape[1] <= SKETCH_COLUMNS:
        return basis
    return basis @ np.random.default_rng(0).standard_normal((basis.shape[1], SKETCH_COLUMNS))


def draw(problem: Regression, at: Linearisation, sketch: Array, size: int, focus: Focus) -> Sample:
    """Pick `size` rows in one pass over the data."""
    total_leverage = float(np.linalg.norm(problem.factor.R @ sketch) ** 2 or 1)
    rule = _Rule(sketch, size, focus, RESERVE * size / total_leverage)
    totals = problem.data.fold(partial(_block_totals, problem.statement.loss, at, rule), partial(_merge, size))
    picked = totals.picked
    uniforms, scores, least_chance, residual, slope = picked.extras
    cutoff = picked.scores.max() if size < problem.survey.rows else np.inf
    # U · (cut-off / score)^focus is (cut-off / distance)^focus.
    chance = np.fmin(1, np.maximum(uniforms * (cutoff / scores) ** max(int(focus), 1), least_chance))
    return Sample(picked.block, picked.ids, chance, residual, slope, totals.loss, totals.gradient, totals.hessian)


def is_on_parabola(box: Box, slope: Array) -> Array:
    return (box.lower < slope) & (slope < box.upper)


def hessian(box: Box, slope: Array, block: Block, intercept: bool) -> Array:
    """The Hessian of the block's loss, updated from the last one for the rows that joined or left their parabolas."""
    weights = is_on_parabola(box, slope) / box.curvature
    last = block.memo.get(("hessian", intercept))
    if last is None:
        H = gram_with_ones(block.A, weights, intercept)
    else:
        last_weights, H = last
        H = H + gram_with_ones(block.A, np.maximum(weights - last_weights, 0), intercept)
        H -= gram_with_ones(block.A, np.maximum(last_weights - weights, 0), intercept)
    block.memo["hessian", intercept] = weights, H
    return H


def _merge(size: int, first: _Totals, second: _Totals) -> _Totals:
    picked = first.picked.joined(second.picked, size)
    return _Totals(first.loss + second.loss, first.gradient + second.gradient, first.hessian + second.hessian, picked)


def _block_totals(loss: Any, at: Linearisation, rule: _Rule, block: Block) -> _Totals:
    box = loss(block.b, block.w)
    assert isinstance(box, Box)
    intercept = len(at.z) > block.A.shape[1]
    residual, slope = at.residual(block), at.slopes(box, block)
    picked = _pick(rule, box, block, residual, slope)
    needs_derivatives = rule.focus != Focus.NONE
    if np.any(box.curvature):
        value = float(slope @ (residual - box.curvature * slope / 2))
        gradient = block.rmatvec(slope, intercept)
        return _Totals(value, gradient, hessian(box, slope, block, intercept) if needs_derivatives else 0, picked)
    gradient = updated_rmatvec(block, slope, intercept) if needs_derivatives else np.zeros(len(at.z))
    return _Totals(float(slope @ residual), gradient, 0, picked)


def _pick(rule: _Rule, box: Box, block: Block, residual: Array, slope: Array) -> Picked:
    """The block's rows with the lowest scores, with the extras that `draw` unpacks."""
    uniforms = _uniforms(block)
    scales = _inverse_root_leverages(rule.sketch, block)
    if rule.focus == Focus.NONE:
        scores = np.ones(len(residual))
    else:
        scores = abs(residual)
        if np.any(box.curvature):  # all rows on the parabola are equally near
            np.maximum(scores, box.curvature * np.minimum(box.upper, -box.lower), out=scores)
    scores *= scales
    scores *= uniforms ** (1 / rule.focus) if rule.focus > Focus.WIDE else uniforms
    reserved = np.flatnonzero(uniforms * scales**2 < rule.reserve_rate)
    scores[reserved] *= -1  # which puts them first
    rows = lowest(scores, rule.size)
    least_chance = rule.reserve_rate / scales[rows] ** 2
    return Picked.of(block, rows, scores, uniforms[rows], abs(scores[rows]), least_chance, residual[rows], slope[rows])


def _uniforms(block: Block) -> Array:
    """A number in (0, 1] for each row, the same in every pass."""
    if "uniforms" not in block.memo:
        block.memo["uniforms"] = 1 - np.random.default_rng([0, block.first]).random(len(block.b), np.float32)
    return block.memo["uniforms"]


def _inverse_root_leverages(sketch: Array, block: Block) -> Array:
    """1 / √h for each row."""
    last_sketch, result = block.memo.get("leverages", (None, None))
    if last_sketch is sketch:
        return result
    n = block.A.shape[1]
    leverages = np.empty(len(block.b))
    for rows in chunks(block.A) if is_dense(block.A) else [slice(None)]:
        images = sketch[:n].T @ block.A[rows].T
        if len(sketch) > n:  # the intercept's row
            images = images + sketch[n, :, None]
        leverages[rows] = squares(images)
    if block.w is not None:
        leverages *= block.w
    result = 1 / np.sqrt(leverages + TINY)
    block.memo["leverages"] = sketch, result
    return result
