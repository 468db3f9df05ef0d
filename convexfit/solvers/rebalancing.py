"""Balance a dual entry by entry, in the terms in which `certify` sees it.

A solver's dual is accurate beside its largest entries. The certificate asks more: each coefficient's slopes must cancel
beside their own sizes, so noise where 0 belongs is an error of 100%. The least relative change, in the norm
Σ (Δy / y)², removes such noise first and keeps every zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from ..certify.certificate import BudgetDual
from ..conic.program import SMALL_TOP_ENTRIES
from ..conic.rows import Expression, least_weight
from ..convex.cones import Exponential, Nonnegative, SecondOrder
from ..convex.conic_forms import ConicFunction, ConicSet
from ..convex.conjugates import Box
from ..errors import SolveError
from ..linalg.matrices import Array, Matrix, dense, is_dense, magnitude, or_one, peak, rmatvec, scaled
from ..linalg.newton import Newton
from ..linalg.stack import Stack
from ..problem import Budget, Constraint, Operator
from .dual_repair import GOAL

# A multiplier at an end of its interval should stay there, so it moves only this share as readily as one inside.
AT_END = 1e-6
# A multiplier that one step shrinks to this share of itself was noise.
NOISE = 1e-3
# A cone's multiplier within this share of the surface is held on it.
ON_SURFACE = 1e-6
# In the first step, a zero may move as readily as an entry of this share of the largest.
SEED = 1e-10
MOST_STEPS = 10
# Enough to keep a Cholesky factor definite, and a sparse one without pivoting stable. Further steps undo the damping.
DAMPING, SPARSE_DAMPING = 1e-14, 1e-9
SMALLEST_NORMAL = float(np.finfo(float).smallest_normal)  # keeps a dual off 0 where exp underflows


@dataclass
class Multiplier:
    """The dual y of weight · function(matrix @ point), which may be a set's indicator function."""

    function: Any
    matrix: Matrix
    weight: float
    y: Array

    @staticmethod
    def of(function: Any, operator: Operator, weight: float, y: Array, width: int) -> Multiplier:
        return Multiplier(function, Expression.of(operator).matrix(width), weight, y)

    @property
    def conic_set(self) -> ConicSet | None:
        found = self.function.epigraph if isinstance(self.function, ConicFunction) else self.function
        return found if isinstance(found, ConicSet) else None

    def rows(self) -> Matrix:
        return self.function.G @ self.matrix if isinstance(self.function, ConicFunction) else self.matrix

    def ends(self) -> Array:
        """Each entry's lower and upper limit. A norm's dual is scaled into its ball afterwards."""
        ends = np.full((2, len(self.y)), [[-np.inf], [np.inf]])
        if isinstance(self.function, Box):
            ends[0], ends[1] = self.weight * self.function.lower, self.weight * self.function.upper
        for cone, entries in self.conic_set.runs() if self.conic_set else ():
            ends[1, entries] = 0 if isinstance(cone, Nonnegative) else np.inf
        return ends

    def seeded(self) -> Array:
        """|y|, with room for its zeros to grow. A row with one huge entry needs a multiplier that no solver sees."""
        return abs(self.y) if self.conic_set else np.maximum(abs(self.y), SEED * peak(self.y))

    def tighten(self, rows: Matrix) -> None:
        """Put an exponential cone's dual on its surface by an entry that no variable sees. Being inside costs gap."""
        conic_set = self.conic_set
        for cone, entries in conic_set.runs() if conic_set else ():
            if isinstance(cone, Exponential):
                seen = (magnitude(M, np.ones(M.shape[1]))[entries] for M in (rows, conic_set.H) if M is not None)  # type: ignore[union-attr]
                is_constant = (sum(seen) == 0).reshape(-1, 3).T  # type: ignore[union-attr]
                u, v, w = self.y[entries].reshape(-1, 3).T
                w[:] = np.where(is_constant[2] & (u > 0), -np.maximum(u * np.exp(v / u - 1), SMALLEST_NORMAL), w)
                v[:] = np.where(is_constant[1] & (u > 0) & (w < 0), u * (1 + np.log(-w / u)), v)

    def own_equations(self) -> tuple[sp.csr_array, Array]:
        """E and c for which c + Eᵀy must be 0: for helper variables, and to stay on the surfaces of cones."""
        conic_set, columns, costs = self.conic_set, [sp.csr_array((len(self.y), 0))], [np.zeros(0)]
        if conic_set is not None and conic_set.H is not None:
            columns.append(conic_set.H)
            costs.append(np.eye(1, conic_set.H.shape[1])[0] * self.weight * isinstance(self.function, ConicFunction))
        for cone, entries in conic_set.runs() if conic_set else ():
            if isinstance(cone, SecondOrder):
                columns.append(_normals(cone, self.y, entries))
                costs.append(np.zeros(len(cone.sizes)))
        return sp.hstack(columns, format="csr"), np.concatenate(costs)


def _normals(cone: SecondOrder, y: Array, entries: slice) -> sp.csr_array:
    """For each cone on whose surface y lies, the gradient of its length less its radius. Its product with y is that."""
    own = y[entries]
    lengths, radii = cone.lengths(own), cone.polar_radius(own)
    normal = own / np.repeat(or_one(lengths), cone.sizes)
    heads = np.atleast_2d(cone.heads)
    normal[heads] = radii / or_one(-own[heads]) / len(heads)
    normal *= np.repeat(lengths > (1 - ON_SURFACE) * radii, cone.sizes)
    places = np.arange(entries.start, entries.stop), np.repeat(np.arange(len(cone.sizes)), cone.sizes)
    return sp.csr_array((normal, places), (len(y), len(cone.sizes)))


def constraint_multipliers(
    constraints: Sequence[Constraint], duals: Sequence[Any], width: int
) -> list[list[Multiplier]]:
    return [
        [
            Multiplier.of(term.function, term.operator, dual.multiplier, y, width)
            for term, y in zip(each.penalties, dual.penalties, strict=True)
        ]
        if isinstance(each, Budget)
        else [Multiplier.of(each.set, each.operator, 1.0, dual, width)]
        for each, dual in zip(constraints, duals, strict=True)
    ]


def constraint_duals(
    constraints: Sequence[Constraint], groups: list[list[Multiplier]], shrink: float = 1.0
) -> list[Any]:
    def budget_dual(group: list[Multiplier]) -> BudgetDual:
        weight = max(max(each.weight, least_weight(each.function, each.y)) for each in group)
        return BudgetDual(shrink * weight, [shrink * each.y for each in group])

    return [
        budget_dual(group) if isinstance(each, Budget) else shrink * group[0].y
        for each, group in zip(constraints, groups, strict=True)
    ]


def rebalance(multipliers: list[Multiplier], fixed: Array, fixed_sizes: Array) -> bool:
    """Change the multipliers until their slopes cancel `fixed`, whose terms have these sizes. False if none changed.

    The last multiplier's rows may be dense.
    """
    before = np.concatenate([each.y for each in multipliers])
    rows, splits = [each.rows() for each in multipliers], np.cumsum([len(each.y) for each in multipliers])[:-1]
    lower, upper = np.hstack([each.ends() for each in multipliers])
    for each in multipliers:
        each.y = each.conic_set.polar(each.y) if each.conic_set else each.y
    for step in range(MOST_STEPS):
        y = np.concatenate([each.y for each in multipliers])
        equations, costs = zip(*(each.own_equations() for each in multipliers), strict=True)
        E, cost = sp.block_diag(equations, format="csr"), np.concatenate(costs)
        pairs = [(matrix, each.y) for matrix, each in zip(rows, multipliers, strict=True)]
        residual = np.append(fixed + sum(rmatvec(*pair) for pair in pairs), cost + y @ E)
        sizes = np.append(fixed_sizes + sum(magnitude(M.T, own) for M, own in pairs), cost + magnitude(E.T, y))
        if (abs(residual) <= GOAL * sizes).all():
            break
        weights = abs(y) if step else np.concatenate([each.seeded() for each in multipliers])
        weights, columns = weights * np.where((lower < y) & (y < upper), 1, AT_END), (sizes > 0) / or_one(sizes)
        newton = Newton(_stacked(rows, E, weights, columns), careful=True)
        try:
            solve = newton.factor(np.ones(len(y)), DAMPING if newton.suits_dense else SPARSE_DAMPING, DAMPING**2)
        except (LinAlgError, SolveError):  # singular, or too large; the solver may still refine its own dual
            break
        moved = y + weights * solve(residual * columns, np.zeros(len(y)))[1]
        moved = np.clip(np.where((moved / y > NOISE) | (y == 0), moved, 0), lower, upper)
        for each, own in zip(multipliers, np.split(moved, splits), strict=True):
            each.y = own
    for each, matrix in zip(multipliers, rows, strict=True):
        each.tighten(matrix)
    return not np.array_equal(before, np.concatenate([each.y for each in multipliers]))


def _stacked(rows: list[Matrix], E: sp.csr_array, weights: Array, columns: Array) -> Stack:
    """diag(weights) [rows E] diag(columns), with the last rows dense if they are dense and have no part in E."""
    k = len(weights) - rows[-1].shape[0]
    if len(weights) * len(columns) <= SMALL_TOP_ENTRIES:
        return Stack(None, scaled(np.hstack([np.vstack([dense(each) for each in rows]), dense(E)]), weights, columns))
    if not is_dense(rows[-1]) or E[k:].nnz:
        whole = sp.hstack([sp.vstack([sp.csr_array(each) for each in rows]), E], format="csr")
        return Stack.of(whole[:0], scaled(whole, weights, columns))
    top = sp.hstack([sp.vstack([sp.csr_array((0, rows[-1].shape[1])), *rows[:-1]]), E[:k]], format="csr")
    bottom = np.pad(rows[-1], ((0, 0), (0, E.shape[1])))
    return Stack.of(scaled(top, weights[:k], columns), scaled(bottom, weights[k:], columns))
