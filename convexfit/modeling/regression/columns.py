"""See that a model in matrix variables is one small model for each column, or for each row, of a target."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, NonNeg, Zero

from ...linalg.matrices import Array, dense
from .. import atoms
from ..affine import Unreadable, constant
from ..quadratics import is_norm2, is_square
from ..trees import Node, attributes
from .auxiliaries import LINEAR, SIGNS

_REDUCTIONS = {atoms.Sum: cp.sum, atoms.Norm1: cp.norm1, atoms.NormInf: cp.norm_inf, atoms.Max: cp.max}


class ColumnModel:
    """One of `count` independent models, whose objectives add up. Raises Unreadable if the columns are tied together.

    The largest variable is cut along `axis`. `problem` has the parameter `target` where the whole has `targets`, with
    a column for each model. If `is_root`, the whole objective is the square root of the sum.
    """

    def __init__(self, whole: cp.Problem, main: cp.Variable, axis: int) -> None:
        self.count = main.shape[axis]
        self.variables: dict[int, tuple[cp.Variable, int]] = {}  # by the whole's id: one column, and the axis
        self._varying: dict[int, Array] = {}
        self._parameters: dict[int, cp.Parameter] = {}
        self._variable(main, axis)
        objective = whole.objective.expr
        self.is_root = is_norm2(objective) and objective.size == 1
        total = cp.sum_squares(self._entries(objective.args[0])) if self.is_root else self._total(objective)
        self.axes, constraints = [], []
        for each in whole.constraints:
            side, own_axis = self._along_some_axis(each.expr)
            self.axes.append(own_axis)
            is_equality = isinstance(each, Equality | Zero)
            constraints.append(side == 0 if is_equality else NonNeg(side) if isinstance(each, NonNeg) else side <= 0)
        self.problem = cp.Problem(type(whole.objective)(total), constraints)
        found = [each for each in self.problem.parameters() if each.id in self._varying]
        if len(found) != 1 or len(self.problem.variables()) != len(whole.variables()):
            raise Unreadable
        self.target, self.targets = found[0], self._varying[found[0].id]

    def _total(self, node: Node) -> Node:
        """One column's part of a number that is a sum over the columns, but for a constant."""
        kind, args = type(node), node.args
        if node.size != 1:
            raise Unreadable
        if node.is_constant():
            return cp.Constant(0.0)
        if kind in (atoms.AddExpression, atoms.NegExpression):
            return node.copy([self._total(each) for each in args])
        if kind in (atoms.multiply, atoms.MulExpression, atoms.DivExpression) and args[0].size == args[1].size == 1:
            if args[1].is_constant():
                return node.copy([self._total(args[0]), args[1]])
            if args[0].is_constant() and kind is not atoms.DivExpression:
                return node.copy([args[0], self._total(args[1])])
        if kind in (atoms.Sum, atoms.Norm1):
            return _REDUCTIONS[kind](self._entries(args[0]))
        if kind is atoms.QuadOverLin and args[1].is_constant():
            return cp.quad_over_lin(self._entries(args[0]), args[1])
        if is_square(node) and is_norm2(args[0]):
            return cp.sum_squares(self._entries(args[0].args[0]))
        raise Unreadable

    def _entries(self, node: Node) -> Node:
        """One column's entries, in any order."""
        return self._entries(node.args[0]) if type(node) is atoms.reshape else self._along_some_axis(node)[0]

    def _along_some_axis(self, node: Node) -> tuple[Node, int]:
        for axis in reversed(range(node.ndim)):
            known = dict(self.variables)
            with suppress(Unreadable):
                return self._column(node, axis), axis
            self.variables = known
        raise Unreadable

    def _column(self, node: Node, axis: int) -> Node:
        """The node at one place along this axis: a vector, or a number if the node is a vector."""
        kind, args = type(node), node.args
        if not 0 < node.ndim <= 2 or node.shape[axis] != self.count:
            raise Unreadable
        if node.is_constant():
            return self._constant(np.moveaxis(dense(constant(node)).reshape(node.shape), axis, -1))
        if isinstance(node, cp.Variable):
            return self._variable(node, axis)
        if isinstance(node, atoms.ENTRYWISE):
            return node.copy([arg if arg.is_constant() and not arg.ndim else self._column(arg, axis) for arg in args])
        if kind is atoms.MulExpression:
            return self._product(node, axis)
        if kind is atoms.transpose and node.ndim == 2 and node.axes in (None, (1, 0)):
            return self._column(args[0], 1 - axis)
        if kind is atoms.broadcast_to or (kind is atoms.reshape and node.size == self.count):
            own_axis = axis - node.ndim + args[0].ndim if kind is atoms.broadcast_to else int(np.argmax(args[0].shape))
            if own_axis < 0 or args[0].size != self.count:
                raise Unreadable
            entry = cp.sum(self._column(args[0], own_axis))
            return entry * np.ones(node.shape[1 - axis]) if node.ndim == 2 else entry
        if kind is atoms.index and node.ndim == args[0].ndim == 2 and node.key[axis] == slice(0, self.count, 1):
            return self._column(args[0], axis)[np.arange(args[0].shape[1 - axis])[node.key[1 - axis]]]
        reduce = cp.norm2 if is_norm2(node) else _REDUCTIONS.get(kind)
        if reduce and args[0].ndim == 2 and node.size == self.count and isinstance(node.axis, int):
            entry = reduce(self._column(args[0], 1 - node.axis % 2))
            return cp.reshape(entry, 1, order="F") if node.ndim == 2 else entry
        raise Unreadable

    def _product(self, node: Node, axis: int) -> Node:
        left, right = node.args
        if left.is_constant() and right.ndim == 2 and axis == node.ndim - 1:
            return left @ self._column(right, 1)
        if right.is_constant() and left.ndim == 2 and axis == 0:
            return right.T @ self._column(left, 0)
        raise Unreadable

    def _constant(self, values: Array) -> Node:
        if (values == values[..., :1]).all():
            return cp.Constant(values[..., 0])
        for key, known in self._varying.items():  # the target may be written twice, as in max(r, −r)
            if np.array_equal(known, values):
                return self._parameters[key]
        parameter = cp.Parameter(values.shape[:-1])
        self._varying[parameter.id], self._parameters[parameter.id] = values, parameter
        return parameter

    def _variable(self, variable: cp.Variable, axis: int) -> cp.Variable:
        if variable.id not in self.variables:
            if attributes(variable) - SIGNS.keys():
                raise Unreadable
            shape = variable.shape[:axis] + variable.shape[axis + 1 :]
            self.variables[variable.id] = cp.Variable(shape, **dict.fromkeys(attributes(variable), True)), axis
        column, own_axis = self.variables[variable.id]
        if own_axis != axis:
            raise Unreadable
        return column


def splits(problem: cp.Problem) -> Iterator[ColumnModel]:
    """The ways in which the model splits: by columns, or by rows."""
    main = max(problem.variables(), key=lambda each: each.size)
    for axis in (1, 0) if main.ndim == 2 and all(type(each) in LINEAR for each in problem.constraints) else ():
        if main.shape[axis] > 1:
            with suppress(Unreadable):
                yield ColumnModel(problem, main, axis)


def laid_out(rows: Array, shape: tuple[int, ...], axis: int) -> Array:
    """A row for each column's model, as a value of the whole's shape."""
    return (rows.T if axis else rows).reshape(shape)
