"""Least squares within bounds, by block principal pivoting (Júdice and Pires).

Guess which coefficients sit on a bound, solve for the others, and exchange every one that is then out of bounds or
whose multiplier has the wrong sign. This takes a handful of small factorisations. It can cycle, and then it gives up.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..conic.conditioning import ScaledProgram
from ..conic.program import Point, Program
from ..linalg.matrices import EPS, Array
from ..linalg.newton import Newton
from ..linalg.roots import cholesky
from ..linalg.sparse import Inverse
from ..linalg.stack import Stack
from ..regression import Regression, is_parabola
from .base import Clock, Failure
from .polyhedral import is_linear

# The Hessian is dense, so more columns than this would take too much memory.
MOST_COLUMNS = 5000
MOST_EXCHANGES = 30  # a handful is usual, so this many is taken for a cycle
SPECK = 32 * EPS  # a distance from a bound that moves the predictions by under this share of their terms
REFINEMENTS = 2  # on the rows themselves; each regains as many digits as the Hessian's factor has left


def _bounds(program: Program) -> tuple[Array, Array]:
    """Each variable's lower and upper bound."""
    lower, upper = np.full(len(program.z), -np.inf), np.full(len(program.z), np.inf)
    for rows, columns, entries, *_ in program.submatrices:
        if not program.is_constraint[rows.start]:
            continue
        # A row holds origin + entry · z. Its dual may be positive if that must be ≤ 0, and negative if ≥ 0.
        bound = -program.top_offsets[rows] / entries + 0.0  # adding 0 turns −0.0 into 0.0
        at_most_zero, at_least_zero = program.upper[rows] > 0, program.lower[rows] < 0
        is_upper = np.where(entries > 0, at_most_zero, at_least_zero)
        is_lower = np.where(entries > 0, at_least_zero, at_most_zero)
        np.minimum.at(upper, columns[is_upper], bound[is_upper])
        np.maximum.at(lower, columns[is_lower], bound[is_lower])
    if (lower > upper).any():
        raise Failure("the bounds cross")
    return lower, upper


def _is_bound(constraint: Any) -> bool:
    if not is_linear(constraint):
        return False
    operator = constraint.operator
    return operator.is_diagonal or bool((np.diff(operator.matrix.indptr) == 1).all())


class BlockPivoting:
    name = "block pivoting"
    is_direct = True

    def supports(self, problem: Regression) -> bool:
        functions = (problem.loss_shape, *(each.function for each in problem.counted_penalties))
        is_affordable = problem.p <= min(problem.survey.rows, MOST_COLUMNS) and not problem.data.sparse
        return is_affordable and all(map(is_parabola, functions)) and all(map(_is_bound, problem.constraints))

    def solve(self, scaled: ScaledProgram, clock: Clock) -> Point:
        program = scaled.program
        lower, upper = _bounds(program)
        M = Stack.of(*program.matrices())
        D = np.where(program.is_constraint, 0, 1 / program.curvature)
        H, g = Newton(M).matrix(D), M.rmatvec(D * program.d)
        step, at_lower, at_upper, inverse = _pivot(H, g, lower - program.z, upper - program.z, clock)
        step, y = _refined(M, D, program.d, step, at_lower | at_upper, inverse)

        # In an exact fit no multiplier holds a variable on its bound, so rounding errors take it off.
        lengths = np.sqrt(H.diagonal())
        while True:
            z, held_before = program.z + step, at_lower | at_upper
            speck = SPECK * (abs(z) @ lengths) / lengths
            at_lower = at_lower | (~held_before & (z - lower <= speck))
            at_upper = at_upper | (~held_before & (upper - z <= speck))
            if np.array_equal(is_held := at_lower | at_upper, held_before):
                break
            step = np.where(at_lower, lower, np.where(at_upper, upper, z)) - program.z
            step, y = _refined(M, D, program.d, step, is_held, _inverse(H, is_held))
        z = np.where(at_lower, lower, np.where(at_upper, upper, program.z + step))
        return Point(np.clip(z, lower, upper), y, converged=True)


def _inverse(H: Array, is_held: Array) -> Inverse:
    """Of the block of the other variables. LAPACK refuses size 0."""
    return np.copy if is_held.all() else cholesky(H[np.ix_(~is_held, ~is_held)]).solve


def _refined(M: Stack, D: Array, d: Array, step: Array, is_held: Array, inverse: Inverse) -> tuple[Array, Array]:
    """The step and its dual, after iterative refinement on the rows."""
    y = D * (d + M.matvec(step))
    for _ in range(REFINEMENTS):
        correction = np.zeros(len(step))
        correction[~is_held] = -inverse(M.rmatvec(y)[~is_held])
        step = step + correction
        y = y + D * M.matvec(correction)
    return step, y


def _pivot(H: Array, g: Array, lower: Array, upper: Array, clock: Clock) -> tuple[Array, Array, Array, Inverse]:
    """Minimise gᵀx + ½ xᵀHx within the bounds.

    Returns x, masks of the variables at each bound, and the inverse of H's block for the others.
    """
    # Start from the bounds that are active at the feasible point nearest to 0.
    x = np.clip(0, lower, upper)
    gradient = g + H @ x
    at_lower = (x == lower) & (gradient >= 0)
    at_upper = (x == upper) & (gradient < 0)
    for _ in range(MOST_EXCHANGES):
        clock.check()
        is_fixed = at_lower | at_upper
        free = np.flatnonzero(~is_fixed)
        inverse = _inverse(H, is_fixed)
        x = np.where(at_lower, lower, np.where(at_upper, upper, 0))
        x[free] = -inverse((g + H @ x)[free])
        gradient = g + H @ x
        next_lower = np.where(is_fixed, (x == lower) & (gradient >= 0), x < lower)
        next_upper = np.where(is_fixed, (x == upper) & (gradient < 0), x > upper)
        if np.array_equal(next_lower, at_lower) and np.array_equal(next_upper, at_upper):
            return x, at_lower, at_upper, inverse
        at_lower, at_upper = next_lower, next_upper
    raise Failure("its exchanges cycled")
