"""Prepare a path for the check: state its bounds as penalties, and drop the columns that add nothing to any gap.

Bounds. The indicator of v ≥ 0 is 0 there and ∞ elsewhere, so its conjugate is 0 on the box y ≤ 0; that of v = 0 has
the whole line for its box. Any λ > 0 times an indicator is that indicator. So the problem with these penalties in place
of its bounds is the same problem, and a point that breaks a bound by any amount has an infinite objective.

Safe screening. Take a coefficient that is 0 at every point. A penalty of two lines that meet there has no gap for
any dual in its box, and any other has none for the dual 0. So if the gradient stays within the sum of those
boxes, duals exist that balance it with no gap, and the column adds nothing to the objective either. Gradients are
computed at every few points. Any other dual is a point on the chord between two of those plus a remainder e, so its
product with a column a lies between the two, give or take ‖a‖‖e‖.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..convex.cones import Nonnegative, Zero
from ..convex.conjugates import Balls, Box
from ..convex.likelihoods import Likelihood
from ..data.block import PIECE_ROWS
from ..data.design import Data
from ..linalg.matrices import Array, dot, or_one
from ..problem import Constraint, Membership, Operator, Penalty, Problem
from .certificate import Candidate

CHORD = 8  # points from one computed gradient to the next; any number is sound
INDICATORS = {Nonnegative: Box(-np.inf, 0.0), Zero: Box(-np.inf, np.inf)}


def as_penalty(constraint: Constraint) -> Penalty | None:
    """The constraint's indicator function, if it only bounds single coefficients."""
    if not isinstance(constraint, Membership) or constraint.set.H is not None or not constraint.operator.is_diagonal:
        return None
    cone, *others = constraint.set.cones
    return None if others or type(cone) not in INDICATORS else Penalty(INDICATORS[type(cone)], constraint.operator)


def screened(problem: Problem, candidate: Candidate) -> tuple[Problem, Candidate]:
    """The same check of a path with no constraints, and on fewer columns where that applies."""
    if candidate.point.ndim == 1 or problem.data.b.ndim > 1:
        return problem, candidate
    if problem.constraints or any(isinstance(each.function, Balls) for each in problem.penalties):
        problem, candidate = _unconstrained(problem, candidate)
    return _on_fewer_columns(problem, candidate)


def _unconstrained(problem: Problem, candidate: Candidate) -> tuple[Problem, Candidate]:
    """Norms of groups go last, since they can balance only what kinks and bounds have left. Any order is sound."""
    bounds, dual = [as_penalty(each) for each in problem.constraints], candidate.dual
    if bounds and (None in bounds or not np.all(problem.lam > 0)):
        raise ValueError("A path can have no constraints but bounds, and those only if every λ is above 0.")
    pairs: Any = zip((*problem.penalties, *bounds), (*dual.penalties, *dual.constraints), strict=True)
    pairs = sorted(pairs, key=lambda pair: isinstance(pair[0].function, Balls))
    problem = replace(problem, penalties=tuple(penalty for penalty, _ in pairs), constraints=())
    return problem, candidate._replace(dual=dual._replace(penalties=[y for _, y in pairs], constraints=()), helpers=())


def _on_fewer_columns(problem: Problem, candidate: Candidate) -> tuple[Problem, Candidate]:
    points, dual, data = candidate.point, candidate.dual, problem.data
    (rows, n), penalties = data.A.shape, problem.penalties
    is_wide = not data.streamed and rows < n and rows <= PIECE_ROWS
    is_separable = all(isinstance(each.function, Box) and _is_centred(each.operator) for each in penalties)
    if not (is_wide and is_separable and all(each is None for each in dual.penalties)):
        return problem, candidate
    is_kept, block = np.asarray(points.any(axis=0)), data.block
    is_kept[n:] = True
    loss = problem.loss(block.b, block.w)
    if is_kept.all() or not isinstance(loss, Box | Likelihood):
        return problem, candidate
    rows = block.untargeted if isinstance(loss, Likelihood) else block
    slopes = loss.project(dual.loss(block, rows.residual(points)))
    least, most = _gradient_bounds(block.A, slopes / problem.lam[:, None], block.weights, problem.lengths[:n])
    lower, upper = _kinks(penalties, n)
    is_kept[:n] |= ~((lower <= least) & (most <= upper) & np.isfinite(most - least))
    kept, places = np.flatnonzero(is_kept), np.cumsum(is_kept) - 1
    columns = kept[kept < n]
    smaller = replace(
        problem,
        data=Data(data.design.take(columns), data.b),
        offsets=problem.offsets and problem.offsets._replace(columns=problem.offsets.columns[columns]),
        lengths=problem.lengths[np.append(kept, -1)],
        penalties=tuple(_restricted(each, is_kept, places) for each in penalties),
        moments=None,
    )
    return smaller, Candidate(points[:, kept], dual._replace(loss=lambda block, residual: slopes))


def _is_centred(operator: Operator) -> bool:
    """Whether it is a diagonal that maps 0 to 0."""
    return operator.is_diagonal and not np.any(operator.offset)


def _gradient_bounds(A: Any, duals: Array, weights: Array, lengths: Array) -> tuple[Array, Array]:
    """For each column a, bounds below and above aᵀy over the duals y. `lengths` are the columns', with the weights."""
    runs = [duals[start : start + CHORD + 1] for start in range(0, len(duals), CHORD)]
    ends = np.array([duals[0], *(run[-1] for run in runs)]) @ A
    slack = np.outer([_off_chord(run / np.sqrt(weights)) for run in runs], lengths)
    least, most = np.minimum(ends[:-1], ends[1:]), np.maximum(ends[:-1], ends[1:])
    return np.subtract(least, slack, out=least).min(axis=0), np.add(most, slack, out=most).max(axis=0)


def _off_chord(points: Array) -> float:
    """How far the points stray from the segment between the first and the last."""
    offsets, chord = points - points[0], points[-1] - points[0]
    remainders = offsets - np.outer(np.clip(offsets @ chord / or_one(chord @ chord), 0, 1), chord)
    return float(np.sqrt(dot(remainders, remainders).max()))


def _kinks(penalties: tuple[Any, ...], n: int) -> tuple[Array, Array]:
    """For each coefficient, the least and the greatest gradient that the penalties balance at 0, without their λ."""
    lower, upper = np.zeros((2, n))
    for penalty in penalties:
        box, operator = penalty.function, penalty.operator
        if box.is_linear:
            ends = box.lower * operator.matrix, box.upper * operator.matrix
            lower[operator.index] += np.minimum(*ends)
            upper[operator.index] += np.maximum(*ends)
    return lower, upper


def _restricted(penalty: Any, is_kept: Array, places: Array) -> Penalty:
    columns, matrix = penalty.operator.columns, penalty.operator.matrix
    entries = np.flatnonzero(is_kept[columns])
    return Penalty(penalty.function.take(entries), Operator(places[columns[entries]], matrix[entries]))
