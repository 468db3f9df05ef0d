"""Whole powers without the domain that cvxpy adds: it takes r**p to require r ≥ 0 unless p is 1, 2, 4, 8, …."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality, NonNeg

from ..errors import SpecError
from ..linalg.matrices import Array
from .affine import ROUNDING, Reader, Unreadable
from .atoms import POWERS
from .trees import Node, is_closed, rebuilt_inside, rebuilt_problem, same, without_zeros, written
from .variables import holds_sdpvar


def _whole_exponent(node: Node) -> int | None:
    """The exponent of a whole power whose base has variables and may be negative."""
    if type(node) not in POWERS or not isinstance(node.p, cp.Constant):
        return None
    p, [base] = float(node.p.value), node.args
    return int(p) if p.is_integer() and not base.is_constant() and not base.is_nonneg() else None


def _is_halved(node: Node) -> bool:
    """Whether this is an even power, of which cvxpy would keep only the right half."""
    p = _whole_exponent(node)
    return p is not None and p > 0 and p % 2 == 0 and p.bit_count() > 1


def with_even_powers(problem: cp.Problem, everything: list[Node]) -> cp.Problem:
    """The problem with |r|⁶ for r⁶, and so on."""
    return rebuilt_problem(problem, _made_even) if any(map(_is_halved, everything)) else problem


def _made_even(node: Node) -> Node:
    if is_closed(node):
        return rebuilt_inside(node, _made_even)
    return node.copy([cp.abs(node.args[0])]) if _is_halved(node) else node


def _needs_sign(node: Node) -> bool:
    """Whether this power is convex only where its base is positive. r**-1 is left out: it is also `inv_pos(r)`."""
    p = _whole_exponent(node)
    return p is not None and (p < -1 or (p > 1 and p % 2 == 1)) and holds_sdpvar(node)


def refuse_hidden_domains(constraints: list[cp.Constraint], everything: list[Node]) -> None:
    """Raise if the constraints do not plainly say the r ≥ 0 that an odd or negative power of an sdpvar would add."""
    if not (powers := list(filter(_needs_sign, everything))):
        return
    signs = _Signs(constraints)
    for power in powers:
        [base], p = power.args, _whole_exponent(power)
        if not signs.is_nonneg(base):
            choices = f", or write cp.abs(r)**{p} or cp.pos(r)**{p}" if power.p.value > 0 else ""
            raise SpecError(
                f"r**{p} is convex only for r ≥ 0, which cvxpy would add to the model unasked; here r is "
                f"{written(base)}. Add the constraint r >= 0{choices}."
            )


class _Signs:
    """What the constraints plainly say: that an expression is not negative, or that a variable has bounds.

    A parameter's value proves nothing, since it may change before the next solve.
    """

    def __init__(self, constraints: list[cp.Constraint]) -> None:
        self._read = Reader()
        self._nonneg: dict[frozenset[int], list[Node]] = defaultdict(list)
        self._bounds: dict[int, tuple[Array, Array]] = {}
        for constraint in constraints:
            if isinstance(constraint, NonNeg):
                self._note(cp.Constant(0), constraint.expr)
            elif isinstance(constraint, Inequality | Equality):
                self._note(*constraint.args)
            if isinstance(constraint, Equality):
                self._note(*constraint.args[::-1])

    def is_nonneg(self, base: Node) -> bool:
        if any(same(base, known) for known in self._nonneg[_ids(base)]):
            return True
        if base.parameters():
            return False
        try:
            return self._is_nonneg_within_bounds(base)
        except Unreadable:
            return False

    def _note(self, low: Node, high: Node) -> None:
        room = high - low
        for known in [room, high] if low.is_nonneg() else [room]:
            self._nonneg[_ids(known)].append(known)
        if len(variables := room.variables()) == 1 and not room.parameters():
            with suppress(Unreadable):
                self._note_bounds(room, *variables)

    def _note_bounds(self, room: Node, variable: cp.Variable) -> None:
        """Each row of `room` with a single entry says that a·x + c ≥ 0."""
        affine = self._read(room)
        rows = without_zeros(affine.matrix({variable.id: variable.size}))
        single = np.flatnonzero(np.diff(rows.indptr) == 1)
        entries, slopes = rows.indices[rows.indptr[single]], rows.data[rows.indptr[single]]
        limits = -affine.offset[single] / slopes
        lower, upper = self._bounds_of(variable)
        np.maximum.at(lower, entries[slopes > 0], limits[slopes > 0])
        np.minimum.at(upper, entries[slopes < 0], limits[slopes < 0])

    def _bounds_of(self, variable: cp.Variable) -> tuple[Array, Array]:
        if variable.id not in self._bounds:
            lower = np.full(variable.size, 0.0 if variable.is_nonneg() else -np.inf)
            upper = np.full(variable.size, 0.0 if variable.is_nonpos() else np.inf)
            self._bounds[variable.id] = lower, upper
        return self._bounds[variable.id]

    def _is_nonneg_within_bounds(self, base: Node) -> bool:
        affine = self._read(base)
        least, size = affine.offset.copy(), np.abs(affine.offset)
        for variable in base.variables():
            matrix = without_zeros(affine.matrix({variable.id: variable.size})).tocoo()
            lower, upper = self._bounds_of(variable)
            terms = matrix.data * np.where(matrix.data > 0, lower[matrix.col], upper[matrix.col])
            np.add.at(least, matrix.row, terms)
            np.add.at(size, matrix.row, np.abs(terms))
        return bool(np.all((least > -np.inf) & (least >= -ROUNDING * size)))


def _ids(node: Node) -> frozenset[int]:
    return frozenset(variable.id for variable in node.variables())
