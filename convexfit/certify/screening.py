"""Safe screening: drop the columns of a wide batch that provably add nothing to any of its gaps.

If a coefficient is 0 at every point, and its gradient stays within the kink of a penalty, that penalty balances it
with no gap. Gradients are computed at every few points. Any other dual is a point on the chord between two of those
plus a remainder e, so its product with a column a is at most the larger of the two plus ‖a‖‖e‖.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..convex.conjugates import Box
from ..data.block import PIECE_ROWS
from ..data.design import Data
from ..linalg.matrices import Array, dot, or_one
from ..problem import Operator, Penalty, Problem
from .certificate import Candidate

CHORD = 8  # points from one computed gradient to the next; any number is sound


def screened(problem: Problem, candidate: Candidate) -> tuple[Problem, Candidate]:
    """The same check on fewer columns, where that applies."""
    points, dual, data = candidate.point, candidate.dual, problem.data
    (rows, n), penalties = data.A.shape, problem.penalties
    is_wide = not data.streamed and rows < n and rows <= PIECE_ROWS
    is_separable = all(isinstance(each.function, Box) and each.operator.is_diagonal for each in penalties)
    if not (points.ndim > 1 and is_wide and is_separable and all(each is None for each in dual.penalties)):
        return problem, candidate
    is_kept, block = np.asarray(points.any(axis=0)), data.block
    is_kept[n:] = True
    loss = problem.loss(block.b, block.w)
    if is_kept.all() or not isinstance(loss, Box):
        return problem, candidate
    slopes = loss.project(dual.loss(block, block.residual(points)))
    bounds = _gradient_bounds(block.A, slopes / problem.lam[:, None], block.weights, problem.lengths[:n])
    is_kept[:n] |= ~(bounds <= _kinks(penalties, n))
    kept, places = np.flatnonzero(is_kept), np.cumsum(is_kept) - 1
    columns = kept[kept < n]
    smaller = replace(
        problem,
        data=Data(data.design.take(columns), data.b),
        offsets=problem.offsets and problem.offsets._replace(columns=problem.offsets.columns[columns]),
        lengths=problem.lengths[np.append(kept, -1)],
        penalties=tuple(_restricted(each, is_kept, places) for each in penalties),
    )
    return smaller, Candidate(points[:, kept], dual._replace(loss=lambda block, residual: slopes))


def _gradient_bounds(A: Any, duals: Array, weights: Array, lengths: Array) -> Array:
    """For each column a, a bound on |aᵀy| over the duals y. `lengths` are the columns', with the weights."""
    runs = [duals[start : start + CHORD + 1] for start in range(0, len(duals), CHORD)]
    ends = abs(np.array([duals[0], *(run[-1] for run in runs)]) @ A)
    remainders = [_off_chord(run / np.sqrt(weights)) for run in runs]
    return (np.maximum(ends[:-1], ends[1:]) + np.outer(remainders, lengths)).max(axis=0)


def _off_chord(points: Array) -> float:
    """How far the points stray from the segment between the first and the last."""
    offsets, chord = points - points[0], points[-1] - points[0]
    remainders = offsets - np.outer(np.clip(offsets @ chord / or_one(chord @ chord), 0, 1), chord)
    return float(np.sqrt(dot(remainders, remainders).max()))


def _kinks(penalties: tuple[Any, ...], n: int) -> Array:
    """For each coefficient, the largest gradient of either sign that a penalty at 0 balances, without its λ."""
    kinks = np.zeros(n)
    for penalty in penalties:
        box, operator = penalty.function, penalty.operator
        if box.is_linear:
            kinks[operator.columns] += np.minimum(box.upper, -box.lower) * abs(operator.matrix)
    return kinks


def _restricted(penalty: Any, is_kept: Array, places: Array) -> Penalty:
    columns, matrix = penalty.operator.columns, penalty.operator.matrix
    entries = np.flatnonzero(is_kept[columns])
    return Penalty(penalty.function.take(entries), Operator(places[columns[entries]], matrix[entries]))
