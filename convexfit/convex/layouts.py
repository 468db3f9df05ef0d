"""Between our rows and those of cvxpy and the solvers, which have no rotated cone and may store a triangle by columns.

They write ‖x‖² ≤ 4uv as ‖(u − v, x)‖ ≤ u + v, in which the smaller of u and v is lost. Ours has the rows u and v.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import Array
from .cones import Cone, Exponential, Power, Rotated, SecondOrder, Semidefinite


def from_cvxpy(
    dims: Any, linear: Array, is_rotated: Callable[[Array, Array], Array]
) -> tuple[tuple[Cone, ...], sp.csr_array]:
    """The curved cones of a problem that cvxpy compiled for Clarabel, and the matrix that takes its rows to ours.

    `linear` lists the linear rows to keep, which come first. `is_rotated` picks among the second-order cones, given the
    first row and the size of each.
    """
    alphas = [[alpha, 1 - alpha, 0] for alpha in dims.p3d] + [[*alpha, 0] for alpha in getattr(dims, "pnd", ())]
    weights = np.concatenate([np.zeros(0), *(np.array(each) / sum(each) for each in alphas)])
    second_order = SecondOrder(np.array(dims.soc, int))
    semidefinite = Semidefinite(np.array([order * (order + 1) // 2 for order in dims.psd], int))
    exponential = Exponential(np.full(dims.exp, 3))
    power = Power(np.array([len(each) for each in alphas], int), weights)
    ends = np.cumsum([dims.zero + dims.nonneg, second_order.count, semidefinite.count, exponential.count, power.count])
    _, soc_rows, psd_rows, exp_rows, power_rows = np.split(np.arange(ends[-1]), ends[:-1])

    picked = is_rotated(soc_rows[second_order.starts], second_order.sizes)
    plain, rotated = SecondOrder(second_order.sizes[~picked]), Rotated(second_order.sizes[picked])
    plain_rows, rotated_rows = soc_rows[~picked[second_order.owners]], soc_rows[picked[second_order.owners]]
    order = np.concatenate(
        [linear, plain_rows, rotated_rows, psd_rows[_by_columns(semidefinite)], exp_rows, power_rows]
    )
    matrix = sp.csr_array((np.ones(len(order)), order, np.arange(len(order) + 1)), (len(order), ends[-1]))
    if rotated.count:
        matrix = rotation(len(order), len(linear) + plain.count + rotated.starts, 0.5) @ matrix
    return tuple(cone for cone in (plain, rotated, semidefinite, exponential, power) if cone.count), matrix


def for_solver(linear: int, cones: Sequence[Cone], *, triangles_by_columns: bool = False) -> sp.csr_array:
    """The matrix that takes our rows to a solver's: so many linear ones, and then those of the cones."""
    count = linear + sum(cone.count for cone in cones)
    order, heads, start = np.arange(count), np.zeros(0, int), linear
    for cone in cones:
        if isinstance(cone, Rotated):
            heads = start + cone.starts
        elif isinstance(cone, Semidefinite) and triangles_by_columns:
            order[start + _by_columns(cone)] = start + np.arange(cone.count)
        start += cone.count
    matrix = rotation(count, heads)
    return matrix[order] if triangles_by_columns else matrix


def rotation(count: int, heads: Array, factor: float = 1.0) -> sp.csr_array:
    """The matrix that takes rows `heads` and `heads` + 1 to `factor` times their sum and their difference."""
    diagonal = np.ones(count)
    diagonal[heads], diagonal[heads + 1] = factor, -factor
    rows = np.concatenate([np.arange(count), heads, heads + 1])
    columns = np.concatenate([np.arange(count), heads + 1, heads])
    return sp.csr_array((np.append(diagonal, np.full(2 * len(heads), factor)), (rows, columns)), (count, count))


def _by_columns(cones: Semidefinite) -> Array:
    """Where each entry is if the upper triangles are stored column by column."""
    places = np.empty(cones.count, int)
    for _, entries, i, j in cones.triangles:
        places[entries] = entries[:, :1] + j * (j + 1) // 2 + i
    return places
