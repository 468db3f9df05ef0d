"""Linear algebra in rational numbers, from the reduced row echelon form."""

from __future__ import annotations

from collections.abc import Sequence

from flint import fmpq, fmpq_mat

Rows = Sequence[Sequence[fmpq]]


def matrix_of(rows: Rows, width: int) -> fmpq_mat:
    return fmpq_mat(len(rows), width, [entry for row in rows for entry in row])


def _echelon(matrix: fmpq_mat) -> dict[int, list[fmpq]]:
    """Each row that is not 0, under the column of its leading 1."""
    reduced, rank = matrix.rref()
    return {next(j for j, entry in enumerate(row) if entry): row for row in reduced.tolist()[:rank]}


def independent(rows: Rows, width: int) -> list[int]:
    """The positions of the rows that do not depend on those before them."""
    return list(_echelon(matrix_of(rows, width).transpose())) if rows else []


def null_space(rows: Rows, width: int) -> list[list[fmpq]]:
    """A basis of the vectors that all the rows take to 0."""
    return _null_vectors(_echelon(matrix_of(rows, width)) if rows else {}, width)


def _null_vectors(pivots: dict[int, list[fmpq]], width: int) -> list[list[fmpq]]:
    free = [j for j in range(width) if j not in pivots]
    return [[-pivots[i][j] if i in pivots else fmpq(int(i == j)) for i in range(width)] for j in free]


def solved(rows: Rows, right: Sequence[fmpq]) -> tuple[list[fmpq] | None, list[list[fmpq]]]:
    """For a square system: a solution with 0 for each free variable, or None if it has none; and its null space."""
    width = len(rows)
    try:
        return matrix_of(rows, width).solve(fmpq_mat(width, 1, list(right))).entries(), []
    except ZeroDivisionError:
        pivots = _echelon(matrix_of([[*row, each] for row, each in zip(rows, right, strict=True)], width + 1))
    solution = None if width in pivots else [pivots[j][-1] if j in pivots else fmpq(0) for j in range(width)]
    return solution, _null_vectors(pivots, width)


def dot(one: Sequence[fmpq], other: Sequence[fmpq]) -> fmpq:
    return sum((a * b for a, b in zip(one, other, strict=True)), fmpq(0))
