"""Remove the variables that only help to spell a term: bounds on residuals, their two signs, and named residuals.

Each removal leaves a step that later gives the variable its value and its constraints their duals. The duals follow
from stationarity in the removed variable, with the Lagrangian objective + yᵀ(lhs − rhs).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.constraints import SOC, Equality, Inequality, NonNeg, Zero

from ...linalg.matrices import Array, dense
from ...spec.terms import Norm2, NormInf
from ..affine import Affine, Reader, Unreadable, close, entries
from ..atoms import AddExpression
from ..trees import Node, attributes, sense, value_at
from .pieces import Kink, Piece, PieceSum, norm_piece

# Flat values by variable id, and flat duals by constraint id.
Values: TypeAlias = dict[int, Array]
Step: TypeAlias = Callable[[Values, Values], None]
LINEAR = (Equality, Inequality, NonNeg, Zero)
# The s in s · variable ≤ 0 that each attribute stands for.
SIGNS = {"nonneg": -1.0, "pos": -1.0, "nonpos": 1.0, "neg": 1.0}
# A variable that is held by more constraints than this is part of the model proper.
_MOST_USES = 4


class PresolvedModel:
    """A problem as a sum of `pieces` of its `variables`, under `constraints`, with the auxiliary variables removed.

    The problem must have passed `may_be_regression`. Run `steps` in order on the solution of what is left.
    """

    def __init__(self, problem: cp.Problem, read: Reader) -> None:
        self.variables = {variable.id: variable for variable in problem.variables()}
        self.constraints = {constraint.id: constraint for constraint in problem.constraints}
        self.steps: list[Step] = []
        terms = PieceSum(problem.objective.expr, np.array([sense(problem)]), read)
        self.pieces, self._costs, self._read = terms.pieces, terms.costs, read
        if any((cost <= 0).any() for cost in self._costs.values()):
            raise Unreadable
        # The constraints that hold each variable.
        self._uses = defaultdict(list)
        for constraint in self.constraints.values():
            for variable in constraint.variables():
                self._uses[variable.id].append(constraint)
        for key in self._costs:
            if key in self.variables:
                self._remove_bound(key)
        for constraint in list(self.constraints.values()):
            if isinstance(constraint, Equality):
                self._remove_name(constraint)
        if any(piece.argument.blocks.keys() - self.variables.keys() for piece in self.pieces):
            raise Unreadable

    def _take(self, key: int) -> tuple[list[Node], list[Node], bool]:
        """Remove a bound variable. Gives its constraints, apart from those that say t ≥ 0, and whether t ≥ 0."""
        own = attributes(self.variables.pop(key))
        if own - {"nonneg"} or len(self._uses[key]) > _MOST_USES:
            raise Unreadable
        floors = [constraint for constraint in self._uses[key] if _is_floor(constraint)]
        for constraint in floors:
            del self.constraints[constraint.id]
        return [each for each in self._uses[key] if each.id in self.constraints], floors, bool(own or floors)

    def _remove_bound(self, key: int) -> None:
        constraints, floors, nonneg = self._take(key)
        if len(constraints) + len(floors) < len(self._uses[key]):
            raise Unreadable  # it shares a constraint with another bound variable
        for constraint in constraints:
            if len(constraint.variables()) == 1:
                raise Unreadable
            del self.constraints[constraint.id]
        kinds = [type(constraint) for constraint in constraints]
        if kinds == [Equality] and nonneg:
            return self._split(key, constraints[0], floors)
        if kinds == [Inequality, Inequality]:
            self._two_sided(key, *constraints)
        elif kinds == [Inequality]:
            self._epigraph(key, constraints[0], nonneg)
        elif kinds == [SOC]:
            self._cone(key, constraints[0])
        else:
            raise Unreadable
        self.steps.append(lambda values, duals: duals.update({floor.id: np.zeros(floor.size) for floor in floors}))

    def _rate(self, side: Affine, key: int) -> Array:
        """The a > 0 in side = rest − a · t, for each entry. Either t is a scalar, or it has an entry for each."""
        if key not in side.blocks:
            raise Unreadable
        factor, matrix = side.blocks[key]
        if matrix is not None and matrix.shape[1] > 1:
            raise Unreadable
        rate = -factor * (np.ones(side.size) if matrix is None else dense(matrix)[:, 0])
        if not (rate > 0).all():
            raise Unreadable
        return rate

    def _two_sided(self, key: int, first: Node, second: Node) -> None:
        """e ≤ a t and k e ≤ b t, with k < 0."""
        one, other = self._read(first.expr), self._read(second.expr)
        a, b, e, cost = self._rate(one, key), self._rate(other, key), one.without(key), self._costs[key]
        if (k := other.without(key).ratio(e)) is None or k >= 0:
            raise Unreadable
        shared = len(cost) < e.size
        if shared and not close(b, -k * a):
            raise Unreadable
        piece = norm_piece(NormInf(), e.scaled(1 / a), cost[0]) if shared else Kink(e, cost / a, -k * cost / b).piece()

        def step(values: Values, duals: Values) -> None:
            at = e.at(values)
            needed = np.maximum(at / a, k * at / b)
            values[key] = needed.max(keepdims=True) if shared else needed
            # a y₁ + b y₂ is each entry's share of the cost, and y₁ + k y₂ is the slope in e.
            share, slope = (_shares(piece), piece.slope / a) if shared else (cost, piece.slope)
            duals[second.id] = np.maximum(share - a * slope, 0) / (b - a * k)
            duals[first.id] = np.maximum(b * slope - k * share, 0) / (b - a * k)

        self.pieces.append(piece)
        self.steps.append(step)

    def _epigraph(self, key: int, constraint: Node, nonneg: bool) -> None:
        """f(x) ≤ a t."""
        parts = constraint.expr.args if isinstance(constraint.expr, AddExpression) else []
        own = [part for part in parts if [variable.id for variable in part.variables()] == [key]]
        rest = [part for part in parts if all(variable.id != key for variable in part.variables())]
        if len(own) != 1 or len(rest) != len(parts) - 1 or all(part.is_affine() for part in rest):
            raise Unreadable
        side, f, cost = self._read(own[0]), reduce(add, rest), self._costs[key]
        a, shared = self._rate(side, key), len(cost) < constraint.size
        if side.offset.any() or not f.size == side.size == constraint.size:
            raise Unreadable
        if shared:
            terms = PieceSum(cp.max(cp.multiply(1 / a, cp.vec(f, order="F"))), cost, self._read)
        else:
            terms = PieceSum(f, cost / a, self._read)
        if terms.costs or (nonneg and not f.is_nonneg()):
            raise Unreadable

        def step(values: Values, duals: Values) -> None:
            needed = value_at(f, values) / a
            values[key] = needed.max(keepdims=True) if shared else needed
            duals[constraint.id] = (_shares(terms.pieces[0]) if shared else cost) / a

        if any(variable.id in self._costs for variable in f.variables()):
            raise Unreadable
        self.pieces += terms.pieces
        self.steps.append(step)

    def _cone(self, key: int, constraint: Node) -> None:
        """‖e‖₂ ≤ a t."""
        side, e, cost = self._read(constraint.args[0]), self._read(constraint.args[1]), self._costs[key]
        if side.size > 1 or len(side.blocks) > 1 or side.offset.any():
            raise Unreadable
        a = self._rate(side * -1, key)
        piece = norm_piece(Norm2(), e, cost[0] / a[0])

        def step(values: Values, duals: Values) -> None:
            values[key] = np.linalg.norm(e.at(values)) / a
            duals[constraint.id] = np.concatenate([cost / a, -piece.slope])

        self.pieces.append(piece)
        self.steps.append(step)

    def _split(self, key: int, constraint: Node, floors: list[Node]) -> None:
        """e + a u + b v = 0, where u, v ≥ 0 and a b < 0."""
        side = self._read(constraint.expr)
        partners = [each for each in side.blocks if each in self._costs and each in self.variables]
        if key not in side.blocks or len(partners) != 1:
            raise Unreadable
        [partner] = partners
        others, partner_floors, nonneg = self._take(partner)
        pair = {each: side.blocks[each] for each in (key, partner)}
        if others or not nonneg or len(self._uses[partner]) != len(partner_floors) + 1:
            raise Unreadable
        if any(block.matrix is not None for block in pair.values()) or pair[key].factor * pair[partner].factor >= 0:
            raise Unreadable
        e = side.without(key).without(partner)
        by_sign = sorted(pair, key=lambda each: pair[each].factor)
        up, down = (self._costs[each] / abs(pair[each].factor) for each in by_sign)
        piece = Kink(e, up, down).piece()

        def step(values: Values, duals: Values) -> None:
            duals[constraint.id], at = piece.slope, e.at(values)
            for (each, block), own in zip(pair.items(), (floors, partner_floors), strict=True):
                values[each] = np.maximum(-at / block.factor, 0)
                reduced_cost = np.maximum(self._costs[each] + block.factor * piece.slope, 0)
                duals.update({floor.id: reduced_cost / len(own) for floor in own})

        self.pieces.append(piece)
        self.steps.append(step)

    def _remove_name(self, constraint: Node) -> None:
        """a r + e = 0, where no other constraint that is left holds r."""
        names = [each.id for each in constraint.variables() if each.size == constraint.size and self._is_loose(each)]
        blocks = self._read(constraint.expr).blocks if names else {}
        key = next((key for key in names if key in blocks and blocks[key].matrix is None), None)
        if key is None or len(blocks) == 1:
            return
        factor = blocks[key].factor
        definition = self._read(constraint.expr).without(key) / -factor
        readers = [(piece, piece.argument.blocks[key]) for piece in self.pieces if key in piece.argument.blocks]
        for piece, (times, own) in readers:
            inner = definition if own is None else definition.mapped(own)
            piece.argument = piece.argument.without(key) + inner * times

        def step(values: Values, duals: Values) -> None:
            values[key] = definition.at(values)
            parts = (times * (piece.slope if own is None else own.T @ piece.slope) for piece, (times, own) in readers)
            duals[constraint.id] = sum(parts, np.zeros(definition.size)) / -factor

        del self.variables[key], self.constraints[constraint.id]
        self.steps.insert(0, step)

    def _is_loose(self, variable: cp.Variable) -> bool:
        """Whether just one constraint is left on it."""
        uses = self._uses[variable.id]
        few = len(uses) <= _MOST_USES and not attributes(variable)
        return few and sum(each.id in self.constraints for each in uses) == 1


def _is_floor(constraint: Node) -> bool:
    """Whether it says 0 ≤ t for a variable t."""
    if not (isinstance(constraint, Inequality) and isinstance(constraint.args[1], cp.Variable)):
        return False
    low, t = constraint.args
    return low.is_constant() and constraint.size == t.size and not entries(low).any()


def _shares(piece: Piece) -> Array:
    """How the cost of a largest magnitude falls on the entries. At an exact fit the slopes may leave some over."""
    sizes = abs(piece.slope)
    return sizes + max(piece.weights[0] - sizes.sum(), 0) / len(sizes)
