"""A wide problem with a ridge penalty has its solution in the span of its rows, whatever the loss.

With the penalty ½ Σ ridge · x², let B = A / √ridge and BBᵀ = U diag(s²) Uᵀ. Then x = BᵀU (v / s) / √ridge has the
predictions U diag(s) v and the penalty ½‖v‖². That is a program of the same form, with at most a variable for each row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..conic.program import Point, Program, Submatrix
from ..linalg.matrices import Array, is_dense, scaled

FEWEST_COLUMNS_PER_ROW = 4  # empirical: with fewer, the eigenvalues cost about what they save
NULL_EIGENVALUE = 1e-13  # as a share of the largest: a few hundred ε, the rounding error of BBᵀ


def solve(program: Program, inner: Callable[[Program], Point], note: Callable[[str], None]) -> Point | None:
    """The point that `inner` finds with one variable for each row. None if the program has another form."""
    ridge = _ridge(program)
    if ridge is None:
        return None
    k = program.top_rows
    A = next(sub.matrix for sub in program.submatrices if sub.data)
    B = scaled(A, None, ridge**-0.5)
    values, vectors = np.linalg.eigh(B @ B.T)
    kept = values > NULL_EIGENVALUE * values[-1]
    if not kept.any():
        return None
    U, s = vectors[:, kept], np.sqrt(values[kept])
    rank = len(s)
    found = inner(_reduced(program, U, s))
    note(f"solved in the span of the rows, with {rank:,} variables for {program.n:,} columns")
    x = (U @ (found.z[:rank] / s)) @ B * ridge**-0.5
    z = np.append(x, found.z[rank:])
    penalty_dual = program.matvec(z, rows=k) / program.curvature[:k]
    return Point(z, np.append(penalty_dual, found.y[rank:]))


def _ridge(program: Program) -> Array | None:
    """Each coefficient's ridge, if the program is wide, dense and centred on 0, and has only a ridge and the loss."""
    k, n = program.top_rows, program.n
    if n < FEWEST_COLUMNS_PER_ROW * (len(program.d) - k) or program.z[:n].any() or program.top_offsets.any():
        return None
    if not np.isinf(program.upper[:k]).all():  # a kink before the loss
        return None
    ridge = np.zeros(n)
    for sub in program.submatrices:
        if sub.rows.start < k:
            are_squares = program.curvature[sub.rows].all() and np.isinf(program.lower[sub.rows]).all()
            if not (sub.singleton and are_squares):
                return None
            ridge += np.bincount(sub.columns, sub.matrix**2 / program.curvature[sub.rows], n)
        elif sub.columns[0] < n and not (sub.data and is_dense(sub.matrix)):
            return None  # the loss must see the coefficients only through a dense A
    return ridge if ridge.all() else None


def _reduced(program: Program, U: Array, s: Array) -> Program:
    """The program in v: the rows of ½‖v‖², then the loss's, with U diag(s) for A."""
    k, n, rank = program.top_rows, program.n, len(s)
    row_shift, column_shift = rank - k, rank - n
    submatrices = [Submatrix(slice(0, rank), np.arange(rank), np.ones(rank), singleton=True)]
    for sub in program.submatrices:
        if sub.rows.start < k:
            continue
        rows = slice(sub.rows.start + row_shift, sub.rows.stop + row_shift)
        if sub.columns[0] < n:
            submatrices.append(sub._replace(rows=rows, columns=np.arange(rank), matrix=U * s))
        else:
            submatrices.append(sub._replace(rows=rows, columns=sub.columns + column_shift))
    return replace(
        program,
        submatrices=tuple(submatrices),
        cones=tuple(replace(cones, rows=cones.rows + row_shift) for cones in program.cones),
        z=np.append(np.zeros(rank), program.z[n:]),
        d=np.append(np.zeros(rank), program.d[k:]),
        lower=np.append(np.full(rank, -np.inf), program.lower[k:]),
        upper=np.append(np.full(rank, np.inf), program.upper[k:]),
        curvature=np.append(np.ones(rank), program.curvature[k:]),
        cost=np.append(np.zeros(rank), program.cost[n:]),
        top_offsets=np.zeros(rank),
        n=rank,
        lengths=np.append(s, program.lengths[n:]),
    )
