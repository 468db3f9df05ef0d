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
from scipy.sparse.linalg import LinearOperator, cg

from ...conic.cones import SecondOrder
from ...linalg.matrices import or_one
from ...spec.arguments import Array
from .program import Power, Program

# Conjugate gradients stop after so many steps, or at this residual, in bits.
_MOST_STEPS, _SETTLED = 100, 0.1


class Units:
    """`program` is the given one in new units: x = columns · x̂, and the objective is multiplied by `objective`.

    Every factor is a power of two, except on a power cone's last row.
    """

    def __init__(self, given: Program) -> None:
        heads = _rotated(given)
        m, self._mixer = len(given.b), None
        if len(heads):
            # It takes the first two rows of each such cone to their sum and their difference.
            places = np.concatenate([heads, heads + 1, heads + 1]), np.concatenate([heads + 1, heads, heads + 1])
            self._mixer = sp.eye_array(m) + sp.csr_array((np.repeat([1.0, 1, -2], len(heads)), places), (m, m))
        A, b = sp.csc_array(self._mixed(given.A)), self._mixed(given.b)
        rows, columns, objective = _exponents(replace(given, A=A, b=b), heads)
        self._rows, self.columns, self.objective = np.exp2(rows), np.exp2(columns), np.exp2(objective)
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


def _ties(program: Program, heads: Array) -> sp.csr_array:
    """The matrix from free exponents to those of the rows, and of the objective's two, that leave each cone as it is.

    The rows of a cone share one. But in uᵅv¹⁻ᵅ ≥ ‖x‖, u and v have their own, and x has their weighted mean.
    """
    rows = np.arange(len(program.b) + 2)
    first, entries = rows.copy(), []
    for cones in program.cones:
        if isinstance(cones, Power):
            entries.append((cones.alphas, cones.repeat(cones.rows[cones.starts + cones.sizes - 1]), cones.rows))
            rows = np.setdiff1d(rows, cones.rows[cones.alphas == 0])
        else:
            first[cones.rows] = cones.repeat(cones.rows[cones.starts])
    second = first + np.isin(first, heads)
    second[heads], first[heads + 1] = heads, heads + 1
    entries += [(np.full(len(rows), 0.5), rows, source[rows]) for source in (first, second)]
    shares, *places = map(np.concatenate, zip(*entries, strict=True))
    return sp.csr_array((shares, tuple(places)), (len(first), len(first)))


def _exponents(program: Program, heads: Array) -> tuple[Array, Array, float]:
    """The logarithms of the factors on the rows, the columns and the objective. b and whole numbers keep their unit."""
    A, (m, n) = program.A, program.A.shape
    # The objective adds two rows, c and the root of P's diagonal.
    costs = np.array([program.c, np.sqrt(abs(program.P.diagonal()))])
    pattern, logs = (sp.csc_array((each, A.indices, A.indptr), A.shape) for each in (1.0 * (A.data != 0), _log(A.data)))
    transposed, has_cost, log_cost = pattern.T, 1.0 * (costs != 0), _log(costs)
    counts = np.append(pattern @ np.ones(n) + (program.b != 0), has_cost.sum(1))
    row_sums = np.append(logs @ np.ones(n) + _log(program.b), log_cost.sum(1))
    column_counts, column_sums = transposed @ np.ones(m) + has_cost.sum(0), logs.T @ np.ones(m) + log_cost.sum(0)
    inverse = np.where(np.isin(np.arange(n), program.integers), 0, 1 / or_one(column_counts))
    ties = _ties(program, heads)
    gather = ties.T

    def best_columns(rows: Array, sums: Any = 0) -> Array:
        return -(sums + transposed @ rows[:m] + rows[m:] @ has_cost) * inverse

    def by_row(columns: Array) -> Array:
        return np.append(pattern @ columns, has_cost @ columns)

    def normal(unknowns: Array) -> Array:
        return gather @ (counts * (rows := ties @ unknowns) + by_row(best_columns(rows)))

    # The normal equations, with the columns eliminated.
    target = gather @ -(row_sums + by_row(best_columns(np.zeros(m + 2), column_sums)))
    system, jacobi = LinearOperator((m + 2, m + 2), normal, dtype=float), sp.diags_array(1 / or_one(gather @ counts))
    unknowns = cg(system, target, rtol=0, atol=_SETTLED, maxiter=_MOST_STEPS, M=jacobi)[0]
    if has_cost.any(1).all() and not program.b.any() and not len(program.integers):
        unknowns += unknowns[m] - 2 * unknowns[m + 1]  # with no b to fix the unit of x, let c and P balance
    rows = ties @ unknowns
    sizes = [-rows[m + k] * (k + 1) for k in range(2) if has_cost[k].any()]
    whole = np.round(unknowns)
    whole[heads + 1] += (whole[heads] + whole[heads + 1]) % 2  # or their mean would be no whole number
    return (ties @ whole)[:m], np.round(best_columns(rows, column_sums)), -round(max(sizes, default=0.0))


def _log(values: Array) -> Array:
    return np.log2(abs(values) + (values == 0))


def _between(rows: Array, matrix: sp.csc_array, columns: Array) -> sp.csc_array:
    data = matrix.data * rows[matrix.indices] * np.repeat(columns, np.diff(matrix.indptr))
    return sp.csc_array((data, matrix.indices, matrix.indptr), matrix.shape)
