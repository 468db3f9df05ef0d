"""Between a cone program's rows and the solvers', which have no rotated cone and may store a triangle by columns."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from ...cone_program import Structure
from ...convex.cones import Rotated, Semidefinite
from ...linalg.matrices import Array


def by_columns(cones: Semidefinite) -> Array:
    """Where each entry is if the upper triangles are stored column by column."""
    places = np.empty(cones.count, int)
    for _, entries, i, j in cones.triangles:
        places[entries] = entries[:, :1] + j * (j + 1) // 2 + i
    return places


def mixing(count: int, heads: Array, factor: float = 1.0) -> sp.csr_array:
    """The matrix that takes rows `heads` and `heads` + 1 to `factor` times their sum and their difference."""
    diagonal = np.ones(count)
    diagonal[heads], diagonal[heads + 1] = factor, -factor
    rows = np.concatenate([np.arange(count), heads, heads + 1])
    columns = np.concatenate([np.arange(count), heads + 1, heads])
    return sp.csr_array((np.append(diagonal, np.full(2 * len(heads), factor)), (rows, columns)), (count, count))


def for_solver(structure: Structure, *, triangles_by_columns: bool = False) -> sp.csr_array:
    """The matrix that takes the program's rows to a solver's."""
    count = structure.A.shape[0]
    order, heads = np.arange(count), np.zeros(0, int)
    for cone, rows in structure.blocks:
        if isinstance(cone, Rotated):
            heads = rows.start + cone.starts
        elif isinstance(cone, Semidefinite) and triangles_by_columns:
            order[rows.start + by_columns(cone)] = np.arange(rows.start, rows.stop)
    matrix = mixing(count, heads)
    return matrix[order] if triangles_by_columns else matrix
