"""Units in which a conic program's numbers are near 1, whatever units the model was written in.

They bring the logarithms of the entries of [A b; cᵀ 0] closest to 0 (Curtis and Reid). The rows of one cone share a
factor. cvxpy stores ‖x‖² ≤ uv as the cone ‖(u − v, 2x)‖ ≤ u + v, where a small u drowns in a large v; so u and v also
trade a factor, which leaves that cone as it is.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ...problem.cones import SecondOrder
from ...spec.arguments import Array
from .program import Program

_SWEEPS = 40


class Units:
    """`program` is the given one in new units: x = columns · x̂, and the objective is multiplied by `objective`.

    Every factor is a power of two.
    """

    def __init__(self, given: Program) -> None:
        heads = _rotated(given)
        m, self._mixer = len(given.b), None
        if len(heads):
            # It takes the first two rows of each such cone to their sum and their difference.
            places = np.concatenate([heads, heads + 1, heads + 1]), np.concatenate([heads + 1, heads, heads + 1])
            self._mixer = sp.eye_array(m) + sp.csr_array((np.repeat([1.0, 1, -2], len(heads)), places), (m, m))
        A, b = sp.csc_array(self._mixed(given.A)), self._mixed(given.b)
        self._rows, self.columns, self.objective = map(_power, _exponents(replace(given, A=A, b=b), heads))
        self._halves = np.ones(m)
        self._halves[heads] = self._halves[heads + 1] = 0.5
        rows, columns, factor = self._rows * self._halves, self.columns, float(self.objective)
        P, A = _between(factor * columns, given.P, columns), sp.csc_array(self._mixed(_between(rows, A, columns)))
        c, d, b = factor * columns * given.c, factor * given.d, self._mixed(rows * b)
        self.program = replace(given, P=P, c=c, d=d, A=A, b=b)

    def _mixed(self, rows: Any) -> Any:
        return rows if self._mixer is None else self._mixer @ rows

    def dual(self, z: Array) -> Array:
        """A dual point of the given program, in these units."""
        return self._mixed(self._mixed(z) * self._halves / self._rows) * self.objective

    def given_dual(self, z: Array) -> Array:
        """The reverse."""
        return self._mixed(self._mixed(z) * self._halves * self._rows) / self.objective


def _rotated(program: Program) -> Array:
    """The first rows of the second-order cones that begin u + v, u − v: two rows of equal magnitudes."""
    cones = next((each for each in program.cones if isinstance(each, SecondOrder)), None)
    if cones is None:
        return np.zeros(0, int)
    heads = cones.rows[cones.starts[cones.sizes > 2]]
    one, two = (abs(program.A[rows]) for rows in (heads, heads + 1))
    alike = abs(one - two) @ np.ones(len(program.c)) == 0
    return heads[alike & (abs(program.b[heads]) == abs(program.b[heads + 1]))]


def _exponents(program: Program, heads: Array) -> tuple[Array, Array, float]:
    """The logarithms of the factors on the rows, the columns and the objective, by alternating least squares."""
    A, (m, n) = program.A, program.A.shape
    group = np.arange(m)
    for cones in program.cones:
        group[cones.rows] = cones.each(cones.rows[cones.starts])
    pattern = sp.csc_array((1.0 * (A.data != 0), A.indices, A.indptr), A.shape)
    logs, transposed = sp.csc_array((_log(A.data), A.indices, A.indptr), A.shape), pattern.T
    # The objective adds two rows, c and the root of P's diagonal, and b adds a column.
    costs = np.array([program.c, np.sqrt(abs(program.P.diagonal()))])
    has_b, log_b, has_cost, log_cost = 1.0 * (program.b != 0), _log(program.b), 1.0 * (costs != 0), _log(costs)
    row_sums, counts = logs @ np.ones(n) + log_b, pattern @ np.ones(n) + has_b
    column_sums, column_counts = logs.T @ np.ones(m) + log_cost.sum(0), transposed @ np.ones(m) + has_cost.sum(0)
    group_counts = np.maximum(np.bincount(group, counts, m), 1)
    columns, right, trade = np.zeros(n), 0.0, np.zeros(m)
    for _ in range(_SWEEPS):
        sums = row_sums + pattern @ columns + has_b * right
        rows = -(np.bincount(group, sums + counts * trade, m) / group_counts)[group]
        left = sums + counts * rows
        trade[heads] = (left[heads + 1] - left[heads]) / np.maximum(counts[heads] + counts[heads + 1], 1)
        trade[heads + 1] = -trade[heads]
        tops = -(log_cost.sum(1) + has_cost @ columns) / np.maximum(has_cost.sum(1), 1)
        before = columns
        columns = -(column_sums + transposed @ (rows + trade) + tops @ has_cost) / np.maximum(column_counts, 1)
        columns[program.integers] = 0
        right = -(log_b.sum() + has_b @ (rows + trade)) / max(has_b.sum(), 1)
        if abs(columns - before).max(initial=0) < 0.1:
            break
    # b's factor moves into the unit of x, unless whole numbers fix that unit.
    shift = 0.0 if len(program.integers) else right
    sizes = [(-tops[k] - shift) * (k + 1) for k in range(2) if has_cost[k].any()]
    return np.round(rows + shift) + np.round(trade), columns - shift, -max(sizes, default=0.0)


def _log(values: Array) -> Array:
    return np.log2(abs(values) + (values == 0))


def _power(exponents: Any) -> Any:
    return np.exp2(np.round(exponents))


def _between(rows: Array, matrix: sp.csc_array, columns: Array) -> sp.csc_array:
    data = matrix.data * rows[matrix.indices] * np.repeat(columns, np.diff(matrix.indptr))
    return sp.csc_array((data, matrix.indices, matrix.indptr), matrix.shape)
