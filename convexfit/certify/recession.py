"""Whether a direction proves that there is no optimum.

Along a direction of recession no row's loss and no penalty ever rises, and no constraint is ever left. If some row's
loss also falls for ever, every feasible point is beaten by one further along it. As in the theorem, each entry of the
data may move by BACKWARD_ERROR of itself, and a fall must beat that by far.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..convex.cones import Nonnegative
from ..convex.conic_forms import ConicFunction, ConicSet
from ..convex.conjugates import Box
from ..data.block import Block
from ..linalg.matrices import Array, magnitude
from ..problem import Budget, Membership, Operator, Penalty, Problem
from .constants import BACKWARD_ERROR, CONFLICT_MARGIN


class Sides(NamedTuple):
    """A term does not grow along a direction if each entry of operator.matvec(direction) is 0 or has its open side."""

    operator: Operator
    open_side: Any  # +1, −1, or 0 for none

    def is_broken(self, direction: Array) -> Array:
        sizes = self.operator.absolute.matvec(abs(direction))
        return is_broken(self.operator.matvec(direction), sizes, self.open_side)


def is_broken(moves: Array, sizes: Array, open_side: Any) -> Array:
    """Which moves go to a side that is not open, beyond the backward error of their terms' sizes."""
    return ~((abs(moves) <= BACKWARD_ERROR * sizes) | (open_side * moves > 0))


def sides_of(problem: Problem) -> Iterator[Sides]:
    """Of the penalties and the constraints. For curved cones and helper variables, more is asked than is necessary."""
    yield from map(_of_penalty, problem.penalties if problem.lam else ())
    for each in problem.constraints:
        if isinstance(each, Budget):
            yield from map(_of_penalty, each.penalties)
        else:
            yield _of_membership(each)


def _of_penalty(penalty: Penalty) -> Sides:
    function, operator = penalty.function, penalty.operator
    if isinstance(function, Box):
        return Sides(operator, 1.0 * np.equal(function.upper, 0) - np.equal(function.lower, 0))
    if not isinstance(function, ConicFunction):
        return Sides(operator, 0.0)
    matrix = function.G @ (sp.diags_array(operator.matrix) if operator.is_diagonal else operator.matrix)
    return _of_membership(Membership(function.epigraph, Operator(operator.columns, sp.csr_array(matrix))))


def _of_membership(constraint: Membership) -> Sides:
    cones: ConicSet = constraint.set
    signs = [np.full(cone.count, float(isinstance(cone, Nonnegative))) for cone in cones.cones]
    return Sides(constraint.operator, np.concatenate(signs))


def row_moves(direction: Array, block: Block) -> tuple[Array, Array]:
    """How far each prediction moves, and the size of that move's terms."""
    n = block.A.shape[1]
    return block.predict(direction), magnitude(block.A, direction[:n]) + abs(direction[n:]).sum()


def falling_rows(problem: Problem, direction: Array) -> int:
    """The number of rows whose loss falls for ever along a direction of recession. 0 for any other direction.

    The loss must be a likelihood. If the constraints can be met, any number above 0 proves that there is no optimum.
    """
    with np.errstate(all="ignore"):
        if not np.isfinite(direction).all() or any(each.is_broken(direction).any() for each in sides_of(problem)):
            return 0
        broken, falling = problem.data.fold(partial(_counted, problem.loss, direction))
    return 0 if broken else int(falling)


def _counted(loss: Any, direction: Array, block: Block) -> tuple[Any, Any]:
    (moves, sizes), open_side = row_moves(direction, block), loss(block.b, block.w).open_side
    is_falling = open_side * moves > CONFLICT_MARGIN * BACKWARD_ERROR * sizes
    return np.count_nonzero(is_broken(moves, sizes, open_side)), np.count_nonzero(is_falling)
