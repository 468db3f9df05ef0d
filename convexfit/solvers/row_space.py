"""A wide problem with a ridge penalty has its solution in the span of its rows, whatever the loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..conic.program import Point, Program, Submatrix
from ..linalg.matrices import Array, is_dense, scaled


def _ridge(program: Program) -> Array | None:
    """Each coefficient's curvature, if the program is wide and dense, and all that it adds to the loss is a ridge."""
    k, n, ridge = len(program.origin), program.n, np.zeros(program.n)
    if n < 4 * (len(program.d) - k) or program.z[:n].any() or not np.isinf(program.upper[:k]).all():
        return None
    for rows, columns, matrix, singleton, data in program.submatrices:
        if rows.start < k:
            if not (singleton and program.curvature[rows].all() and np.isinf(program.lower[rows]).all()):
                return None
            ridge += np.bincount(columns, matrix**2 / program.curvature[rows], n)
        elif columns[0] < n and not (data and is_dense(matrix)):
            return None
    return ridge if ridge.all() else None


def solve(program: Program, inner: Callable[[Program], Point], note: Callable[[str], None]) -> Point | None:
    """The engine's point, found with one variable for each row. None if the program has another form."""
    if (ridge := _ridge(program)) is None:
        return None
    k, n = len(program.origin), program.n
    loss = [sub for sub in program.submatrices if sub.rows.start >= k]
    weighted = scaled(next(sub.matrix for sub in loss if sub.data), None, ridge**-0.5)
    values, vectors = np.linalg.eigh(weighted @ weighted.T)
    lengths, vectors = np.sqrt(values[values > 1e-13 * values[-1]]), vectors[:, values > 1e-13 * values[-1]]
    if not (r := len(lengths)):
        return None
    submatrices = [Submatrix(slice(0, r), np.arange(r), np.ones(r), singleton=True)]
    for sub in loss:
        rows, is_data = slice(sub.rows.start + r - k, sub.rows.stop + r - k), sub.columns[0] < n
        columns, matrix = (np.arange(r), vectors * lengths) if is_data else (sub.columns + r - n, sub.matrix)
        submatrices.append(sub._replace(rows=rows, columns=columns, matrix=matrix))
    heads = {"d": 0.0, "lower": -np.inf, "upper": np.inf, "curvature": 1.0}
    small = replace(
        program,
        submatrices=tuple(submatrices),
        cones=tuple(replace(cones, rows=cones.rows + r - k) for cones in program.cones),
        z=np.append(np.zeros(r), program.z[n:]),
        cost=np.append(np.zeros(r), program.cost[n:]),
        origin=np.zeros(r),
        n=r,
        lengths=np.append(lengths, program.lengths[n:]),
        **{name: np.append(np.full(r, value), getattr(program, name)[k:]) for name, value in heads.items()},  # type: ignore[arg-type]
    )
    found = inner(small)
    note(f"solved in the span of the rows, with {r:,} variables for {n:,} columns")
    z = np.append((vectors @ (found.z[:r] / lengths)) @ weighted * ridge**-0.5, found.z[r:])
    return Point(z, np.append(program.matvec(z, rows=k) / program.curvature[:k], found.y[r:]))
