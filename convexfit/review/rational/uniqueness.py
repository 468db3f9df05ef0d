"""Whether a piecewise quadratic problem has only one optimum.

Every optimum has the same dual y. So a row whose y is inside its limits keeps its value, and a row at the end of a
straight piece can move only along that piece. The directions to other optima form the cone that these rules leave.
"""

from __future__ import annotations

from collections.abc import Sequence

from flint import fmpq

from ...certify.rational import Piece, Piecewise, proved_optimum
from ...errors import SolveError
from .active_set import ActiveSet
from .algebra import Rows, matrix_of, null_space

AT_LEAST_ZERO, POSITIVE_PART = Piece(None, fmpq(0)), Piece(fmpq(0), fmpq(1))


def is_unique(problem: Piecewise, z: Sequence[fmpq], y: Sequence[fmpq], count: int) -> bool:
    """In the first `count` entries of z. The others are helper variables."""
    pinned, one_sided = [], []
    for row, piece, slope, v in zip(problem.matrix.tolist(), problem.pieces, y, problem.at(z), strict=True):
        side = (slope == piece.upper) - (slope == piece.lower)
        if slope not in (piece.lower, piece.upper):
            pinned.append(row)
        elif side and v == piece.curvature * slope:
            one_sided.append([side * each for each in row])
    basis = null_space(pinned, len(z))
    if one_sided and _moves(basis, count):
        in_basis = (matrix_of(one_sided, len(z)) * matrix_of(basis, len(z)).transpose()).tolist()
        basis = null_space([*pinned, *(one_sided[i] for i in _always_zero(in_basis, len(basis)))], len(z))
    return not _moves(basis, count)


def _moves(basis: Rows, count: int) -> bool:
    return any(any(each[:count]) for each in basis)


def _always_zero(rows: Rows, width: int) -> list[int]:
    """The rows g that are 0 throughout the cone Gu ≥ 0. Minimising Σ max(1 − gu, 0) there lifts all others to 1."""
    count, start = len(rows), [fmpq(0)] * width
    matrix = matrix_of([*rows, *([-each for each in row] for row in rows)], width)
    problem = Piecewise(
        matrix, [fmpq(0)] * count + [fmpq(1)] * count, [AT_LEAST_ZERO] * count + [POSITIVE_PART] * count
    )
    u, y = ActiveSet(problem, start).solve(start)
    if proved_optimum(problem, u, y) is None:
        raise SolveError("It could not be proved whether the optimum is unique. Rescale the data.")
    return [i for i, value in enumerate(problem.at(u)[:count]) if not value]
