"""Least squares within bounds, by block principal pivoting (Júdice and Pires).

Guess which coefficients sit on a bound, solve for the others, and exchange every one that is then out of bounds or
pulls away from its bound. This takes a handful of small factorisations. It can cycle, and then it gives up.
"""

from __future__ import annotations

import numpy as np

from ..conic.conditioning import ScaledProgram
from ..conic.program import Point, Program
from ..convex.cones import Nonnegative, Zero
from ..linalg.matrices import Array
from ..linalg.newton import Newton
from ..linalg.roots import cholesky
from ..linalg.stack import Stack
from ..problem import Membership
from ..regression import Regression, is_parabola
from .base import Clock, Failure

# The Hessian is dense, so more columns than this would take too much memory.
MOST_COLUMNS = 5000


def _bounds(program: Program) -> tuple[Array, Array]:
    """Each variable's lower and upper bound."""
    lower, upper = np.full((2, len(program.z)), [[-np.inf], [np.inf]])
    for rows, columns, entries, *_ in program.submatrices:
        if program.is_constraint[rows.start]:
            kink, above, below = -program.origin[rows] / entries + 0.0, program.upper[rows] > 0, program.lower[rows] < 0
            caps, floors = np.where(entries > 0, above, below), np.where(entries > 0, below, above)
            np.minimum.at(upper, columns[caps], kink[caps])
            np.maximum.at(lower, columns[floors], kink[floors])
    if (lower > upper).any():
        raise Failure("the bounds cross")
    return lower, upper


def _is_bound(constraint: object) -> bool:
    if not isinstance(constraint, Membership) or constraint.set.H is not None:
        return False
    is_linear = all(isinstance(cone, Zero | Nonnegative) for cone in constraint.set.cones)
    matrix = constraint.operator.matrix
    return is_linear and (constraint.operator.is_diagonal or bool((np.diff(matrix.indptr) == 1).all()))


class BlockPivoting:
    name = "block pivoting"
    is_direct = True

    def supports(self, problem: Regression) -> bool:
        functions = (problem.loss_shape, *(each.function for each in problem.counted_penalties))
        is_affordable = problem.p <= min(problem.survey.rows, MOST_COLUMNS) and not problem.data.sparse
        return is_affordable and all(map(is_parabola, functions)) and all(map(_is_bound, problem.constraints))

    def solve(self, conditioned: ScaledProgram, clock: Clock) -> Point:
        program = conditioned.program
        bounds = _bounds(program)
        M, D = Stack.of(*program.matrices()), np.where(program.is_constraint, 0, 1 / program.curvature)
        H, gradient = Newton(M).matrix(D), M.rmatvec(D * program.d)
        low, high = (each - program.z for each in bounds)
        # Start from the bounds that the gradient at the nearest feasible point presses against.
        step = np.clip(0, low, high)
        pull = gradient + H @ step
        at_low, at_high = (step == low) & (pull >= 0), (step == high) & (pull < 0)
        for _ in range(30):
            clock.check()
            free = np.flatnonzero(~(at_low | at_high))
            step = np.where(at_low, low, np.where(at_high, high, 0))
            inverse = cholesky(H[np.ix_(free, free)]).solve if len(free) else np.negative
            step[free] = -inverse((gradient + H @ step)[free])
            pull, held = gradient + H @ step, at_low | at_high
            now_low = np.where(held, (step == low) & (pull >= 0), step < low)
            now_high = np.where(held, (step == high) & (pull < 0), step > high)
            if np.array_equal(now_low, at_low) and np.array_equal(now_high, at_high):
                break
            at_low, at_high = now_low, now_high
        else:
            raise Failure("its exchanges cycled")
        # Refine on the rows themselves, which regains the digits that H lost.
        y = D * (program.d + M.matvec(step))
        for _ in range(2):
            correction = np.zeros(len(step))
            correction[free] = -inverse(M.rmatvec(y)[free])
            step, y = step + correction, y + D * M.matvec(correction)
        z = np.where(at_low, bounds[0], np.where(at_high, bounds[1], program.z + step))
        return Point(np.clip(z, *bounds), y, True)
