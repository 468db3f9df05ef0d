"""One pass for the band: the loss and its gradient over all rows, and a sample that favours those near zero."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..conic.reduced_loss import Linearisation, updated_rmatvec
from ..convex.conjugates import Box
from ..data.block import Block
from ..linalg.matrices import Array, chunks, gram, is_dense, squares
from ..regression import Regression
from .picking import Picked, lowest

DIRECTIONS = 8
RESERVE = 0.2  # the share of a sample that is picked by reach alone


@dataclass(frozen=True)
class Sample:
    """Rows, each with its chance of having been picked, and with its residual and the loss's slope there."""

    block: Block
    ids: Array
    chance: Array
    residual: Array
    slope: Array
    loss: float  # over all the rows, like the next two
    gradient: Array  # [A 1]ᵀ times the slopes
    hessian: Any  # of the rows on a parabola; 0 if the loss has none


def sketch(basis: Array) -> Array:
    """A few columns S with ‖Sᵀa‖ about proportional to ‖basisᵀa‖, which says how far a step moves the row a."""
    if basis.shape[1] <= DIRECTIONS:
        return basis
    return basis @ np.random.default_rng(0).standard_normal((basis.shape[1], DIRECTIONS))


def draw(problem: Regression, tangent: Linearisation, sketch: Array, count: int, focus: int) -> Sample:
    """Pick `count` rows, with chances proportional to (reach / |residual|) ** focus; for 0, to their reach alone."""
    # Rare kinds of row must be there however far from zero, or nothing would bound a step that moves only them.
    floor = RESERVE * count / float(np.linalg.norm(problem.factor.R @ sketch) ** 2 or 1)
    sweep = partial(_sweep, problem.statement.loss, tangent, _Rule(sketch, count, focus, floor))
    loss, gradient, hessian, picked = problem.data.fold(sweep, partial(_joined, count))
    draws, scores, reserved, residual, slope = picked.extras
    # Priority sampling: a row is in if its score is below the cut that the others set.
    cut = picked.scores.max() if count < problem.survey.rows else np.inf
    chance = np.fmin(1, np.maximum(draws * (cut / scores) ** max(focus, 1), reserved))
    return Sample(picked.block, picked.ids, chance, residual, slope, loss, gradient, hessian)


def curvature(box: Box, slope: Array, block: Block, intercept: bool) -> Array:
    """The Hessian of the block's rows that lie on their parabolas, updated from the last one where there is one."""
    w = ((box.lower < slope) & (slope < box.upper)) / box.curvature
    before, H = block.memo.get(("curvature", intercept), (0.0, 0.0))
    H = H + _gram(block, np.maximum(w - before, 0), intercept)
    if np.ndim(before):
        H -= _gram(block, np.maximum(before - w, 0), intercept)
    block.memo["curvature", intercept] = w, H
    return H


def _gram(block: Block, w: Array, intercept: bool) -> Array:
    rows = np.flatnonzero(w)
    if 10 * len(rows) < len(w):
        block, w = block.take(rows), w[rows]
    if not intercept:
        return gram(block.A, w)
    edge = block.rmatvec(w, True)
    return np.block([[gram(block.A, w), edge[:-1, None]], [edge]])


class _Rule(NamedTuple):
    sketch: Array
    count: int  # type: ignore[assignment]
    focus: int
    floor: float  # the least chance of a row, over its squared reach


class _Sweep(NamedTuple):
    loss: float
    gradient: Array
    hessian: Any
    picked: Picked


def _joined(count: int, first: _Sweep, second: _Sweep) -> _Sweep:
    sums = first.loss + second.loss, first.gradient + second.gradient, first.hessian + second.hessian
    return _Sweep(*sums, first.picked.joined(second.picked, count))


def _stiffness(sketch: Array, block: Block) -> Array:
    """One over each row's reach."""
    known, found = block.memo.get("stiffness", (None, None))
    if known is not sketch:
        n, found = block.A.shape[1], np.empty(len(block.b))
        for rows in chunks(block.A, 1 << 16) if is_dense(block.A) else [slice(None)]:
            images = sketch[:n].T @ block.A[rows].T
            found[rows] = squares(images + sketch[n, :, None] if len(sketch) > n else images)
        found = 1 / np.sqrt((found if block.w is None else block.w * found) + 1e-300)
        block.memo["stiffness"] = sketch, found
    return found


def _sweep(loss: Any, tangent: Linearisation, rule: _Rule, block: Block) -> _Sweep:
    sketch, count, focus, floor = rule
    box, r, intercept = loss(block.b, block.w), tangent.residual(block), len(tangent.z) > block.A.shape[1]
    assert isinstance(box, Box)
    if "draws" not in block.memo:
        block.memo["draws"] = 1 - np.random.default_rng([0, block.first]).random(len(r), np.float32)
    draws, is_curved = block.memo["draws"], np.any(box.curvature)
    scores = abs(r) if focus else np.ones(len(r))
    if focus and is_curved:  # all rows on the parabola are equally near
        np.maximum(scores, box.curvature * np.minimum(box.upper, -box.lower), out=scores)
    stiffness = _stiffness(sketch, block)
    scores *= stiffness
    scores *= draws ** (1 / focus) if focus > 1 else draws
    reserved = np.flatnonzero(draws * stiffness**2 < floor)
    scores[reserved] *= -1  # which puts them first
    rows, u = lowest(scores, count), tangent.slopes(box, block)
    picked = Picked.of(
        block, rows, scores, draws[rows], abs(scores[rows]), floor / stiffness[rows] ** 2, r[rows], u[rows]
    )
    if not is_curved:
        return _Sweep(float(u @ r), updated_rmatvec(block, u, intercept) if focus else 0 * tangent.z, 0, picked)
    value = float(u @ (r - box.curvature * u / 2))
    return _Sweep(value, block.rmatvec(u, intercept), curvature(box, u, block, intercept) if focus else 0, picked)
