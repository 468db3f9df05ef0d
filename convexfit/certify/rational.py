"""Optimality with no tolerance, for a problem in rational numbers:

    minimise Σ φᵢ(vᵢ)   with   v = Mz + d,   where   φᵢ(v) = max over lowerᵢ ≤ y ≤ upperᵢ of  y v − curvatureᵢ y²/2.

A row with an infinite limit and no curvature is a constraint. The point z is optimal exactly if some y has Mᵀy = 0 and
attains each of those maxima, since Σ φᵢ(vᵢ′) ≥ Σ φᵢ(vᵢ) + yᵀM(z′ − z) for any other z′.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flint import fmpq, fmpq_mat


class Piece(NamedTuple):
    """One φ. None is an infinite limit."""

    lower: fmpq | None
    upper: fmpq | None
    curvature: fmpq = fmpq(0)

    def has_slope(self, y: fmpq, v: fmpq) -> bool:
        """Whether y attains the maximum at v."""
        is_within = (self.lower is None or self.lower <= y) and (self.upper is None or y <= self.upper)
        pull = v - self.curvature * y
        return is_within and (pull == 0 or y == (self.upper if pull > 0 else self.lower))


class Piecewise(NamedTuple):
    matrix: fmpq_mat
    offsets: Sequence[fmpq]
    pieces: Sequence[Piece]

    def at(self, z: Sequence[fmpq]) -> list[fmpq]:
        return [each + offset for each, offset in zip(times(self.matrix, z), self.offsets, strict=True)]


def times(matrix: fmpq_mat, vector: Sequence[fmpq]) -> list[fmpq]:
    return (matrix * fmpq_mat(len(vector), 1, list(vector))).entries()


def proved_optimum(problem: Piecewise, z: Sequence[fmpq], y: Sequence[fmpq]) -> fmpq | None:
    """The least objective, if z and y meet the KKT conditions."""
    rows = list(zip(problem.pieces, y, problem.at(z), strict=True))
    if any(times(problem.matrix.transpose(), y)) or not all(piece.has_slope(slope, v) for piece, slope, v in rows):
        return None
    return sum((slope * (v - piece.curvature * slope / 2) for piece, slope, v in rows), fmpq(0))
