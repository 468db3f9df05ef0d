"""Functions of parameters and constants alone, such as `t**3` or `1 / t`, which simply have their numerical values.

cvxpy would treat `t**3` as it does a function of a variable: as a cone, with a domain and a sign. So each becomes a
constant, or a plain parameter that is refreshed before each solve.
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality, NonNeg

from ..errors import DataError
from ..linalg.matrices import Array, dense
from .atoms import LINEAR_ATOMS, Atom, DivExpression, Promote, QuadOverLin, broadcast_to
from .trees import Node, all_nodes, is_closed, nodes, rebuilt_inside, rebuilt_problem, summands, unpromoted, written


def is_nonlinear(node: Node) -> bool:
    """Whether this is an atom that is not linear in each of its arguments."""
    kind = type(node)
    return kind is DivExpression or (kind not in LINEAR_ATOMS and isinstance(node, Atom))


def _is_formula(node: Node) -> bool:
    """Whether this is a formula, or a quotient whose divisor needs one."""
    if type(node) in (DivExpression, QuadOverLin) and _is_known(node.args[1]) and not _has_plain_divisor(node):
        return True
    return type(node) is not DivExpression and is_nonlinear(node) and _is_known(node)


def _is_known(node: Node) -> bool:
    return node.is_constant() and node.size > 0 and not node.variables()


def _has_plain_divisor(quotient: Node) -> bool:
    divisor = unpromoted(quotient.args[1])
    if divisor.parameters():
        return False
    value = dense(divisor.value)
    return bool(np.all(value if type(quotient) is DivExpression else value.real > 0))


class Formulas:
    """The parameters that stand for one model's formulas.

    Each has the sign that cvxpy claims for its formula, unless its name is in `unsigned`.
    """

    def __init__(self, unsigned: frozenset[str] = frozenset()) -> None:
        self.unsigned = unsigned
        self._pairs: list[tuple[cp.Parameter, Node]] = []  # inner formulas come first

    def folded(self, problem: cp.Problem) -> cp.Problem:
        """The problem with a constant or a parameter for each formula."""
        return rebuilt_problem(problem, self._folded) if any(map(_is_formula, all_nodes(problem))) else problem

    def _folded(self, node: Node) -> Node:
        if is_closed(node):
            return rebuilt_inside(node, self._folded)
        if not _is_formula(node):
            return node
        if _is_known(node):
            return self._leaf(node)
        numerator, divisor = node.args
        if type(node) is QuadOverLin:
            return cp.multiply(self._leaf(cp.inv_pos(divisor)), node.copy([numerator, cp.Constant(1.0)]))
        return cp.multiply(self._leaf(1 / unpromoted(divisor)), numerator)

    def _leaf(self, formula: Node) -> Node:
        if not formula.parameters() and np.isfinite(value := _value(formula)).all():
            return cp.Constant(value)
        name = written(formula)
        signs = {} if name in self.unsigned else _sign(formula)
        parameter = cp.Parameter(formula.shape, name=name, **signs, **_structure(formula))
        self._pairs.append((parameter, formula))
        return parameter

    def refresh(self, problem: cp.Problem) -> frozenset[str]:
        """Set the values. Gives the names of those that lack the sign claimed for them, as `t**3` does at −2."""
        wrongly_signed = set()
        for parameter, formula in self._pairs:
            value = _value(formula)
            parameter.save_value(value)
            if _lacks_its_sign(parameter, value):
                wrongly_signed.add(parameter.name())
        for parameter, _ in self._pairs:
            if not np.isfinite(parameter.value).all():
                _refuse_unless_limit(parameter, problem)
        return frozenset(wrongly_signed)


def _value(formula: Node) -> Array:
    try:
        with np.errstate(all="ignore"):
            value: Any = formula.value
    except (np.linalg.LinAlgError, ZeroDivisionError):
        return np.full(formula.shape, np.nan)
    value = dense(value).reshape(formula.shape)
    return value.astype(complex) if formula.is_complex() else value.real.astype(float)


def _sign(formula: Node) -> dict[str, bool]:
    if formula.is_complex():
        return {}
    if formula.is_nonneg():
        return {"nonneg": True}
    return {"nonpos": True} if formula.is_nonpos() else {}


def _structure(formula: Node) -> dict[str, bool]:
    """What `quad_form` asks of its matrix."""
    is_hermitian = formula.ndim == 2 and formula.size > 1 and formula.is_hermitian()
    if formula.is_complex():
        return {"hermitian" if is_hermitian else "complex": True}
    return {"symmetric": True} if is_hermitian else {}


def _lacks_its_sign(parameter: cp.Parameter, value: Array) -> bool:
    if parameter.attributes["nonneg"]:
        return bool((value < 0).any())
    return bool(parameter.attributes["nonpos"] and (value > 0).any())


def _refuse_unless_limit(parameter: cp.Parameter, problem: cp.Problem) -> None:
    """A value that is not finite may only be the limit of an inequality, on the side where it limits nothing."""

    def holds_it(node: Node) -> bool:
        return any(each is parameter for each in nodes([node]))

    def is_idle(part: Node) -> bool:
        if not isinstance(part, Inequality | NonNeg):
            return False
        terms = summands(part.expr, (Promote, broadcast_to), 1 if isinstance(part, Inequality) else -1)
        return all(_is_known(term) and (sign * _value(term) < np.inf).all() for sign, term in terms if holds_it(term))

    if not all(map(is_idle, filter(holds_it, [problem.objective, *problem.constraints]))):
        found = "NaN" if np.isnan(parameter.value).any() else "an infinite value"
        raise DataError(
            f"{parameter.name()} must be finite; got {found}. Keep its parameters and data within its domain."
        )
