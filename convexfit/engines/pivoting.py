"""Least squares within bounds, by block principal pivoting (Júdice and Pires).

Guess which coefficients sit on a bound, solve for the others, and exchange every one that is then out of bounds or
pulls away from its bound. This takes a handful of small factorisations. It can cycle, and then it gives up.
"""

from __future__ import annotations

import numpy as np

from ..linalg.matrices import Array
from ..linalg.newton import Newton
from ..linalg.roots import cholesky
from ..linalg.stack import Stack
from ..problem.program import Program
from .conditioning import Frame
from .engine import Clock, Failure, Point, Unsuited


def bounds_of(program: Program) -> tuple[Array, Array] | None:
    """Each variable's lower and upper bound, if every row is such a bound or else a square."""
    if program.cones or not (program.hard | (program.curvature > 0) & np.isinf(program.upper)).all():
        return None
    lower, upper = np.full((2, len(program.z)), [[-np.inf], [np.inf]])
    for rows, columns, entries, lone, _ in program.tiles:
        if program.hard[rows.start]:
            if not lone:
                return None
            kink, above, below = -program.origin[rows] / entries + 0.0, program.upper[rows] > 0, program.lower[rows] < 0
            caps, floors = np.where(entries > 0, above, below), np.where(entries > 0, below, above)
            np.minimum.at(upper, columns[caps], kink[caps])
            np.maximum.at(lower, columns[floors], kink[floors])
    return (lower, upper) if (lower <= upper).all() else None


class Pivoting:
    name = "block pivoting"
    is_direct = True

    def solve(self, frame: Frame, clock: Clock) -> Point:
        program = frame.program
        if (bounds := bounds_of(program)) is None:
            raise Unsuited("it takes only squares and bounds")
        M, D = Stack.of(*program.matrices()), np.where(program.hard, 0, 1 / program.curvature)
        H, gradient = Newton(M).matrix(D), M.back(D * program.d)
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
        y = D * (program.d + M.times(step))
        for _ in range(2):
            correction = np.zeros(len(step))
            correction[free] = -inverse(M.back(y)[free])
            step, y = step + correction, y + D * M.times(correction)
        z = np.where(at_low, bounds[0], np.where(at_high, bounds[1], program.z + step))
        return Point(np.clip(z, *bounds), y, True)
