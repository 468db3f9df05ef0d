"""Objectives in a form whose value cvxpy can compute, as one real number."""

from __future__ import annotations

from numbers import Real
from typing import Any

import cvxpy as cp

from ..errors import SpecError
from ..spec.arguments import brief
from .ambiguities import refuse_misreadings
from .atoms import AddExpression, NegExpression, Trace
from .symmetry import is_real
from .trees import Node, nodes, rebuilt, written
from .variables import DiagonalVariable


def checked_objective(objective: Any) -> cp.Minimize | cp.Maximize:
    """A bare expression is to be minimised, and None is 0."""
    if isinstance(objective, cp.Minimize | cp.Maximize):
        return objective
    objective = 0 if objective is None else objective
    if not isinstance(objective, cp.Expression | Real):
        raise SpecError(f"The objective must be a scalar cvxpy expression; got {brief(objective)}.")
    objective = objective if isinstance(objective, cp.Expression) else cp.Constant(objective)
    if objective.size != 1:
        refuse_misreadings(list(nodes([objective])))
        raise SpecError(
            f"The objective must be one real number; got {written(objective)}, of shape {objective.shape}. "
            "Reduce it with cp.sum or cp.norm, say."
        )
    if objective.is_real():
        return cp.Minimize(objective)
    if not is_real(objective):
        raise SpecError(
            f"The objective must be one real number; got {written(objective)}, which may be complex. "
            "Take its cp.real or its cp.abs."
        )
    return cp.Minimize(_real_part(objective))


def _real_part(expression: Node) -> Node:
    """Term by term, because cvxpy takes cp.real of a convex term to have no known curvature."""
    if expression.is_real():
        return expression
    if isinstance(expression, AddExpression | NegExpression):
        return expression.copy([_real_part(arg) for arg in expression.args])
    return cp.real(expression)


def computable(objective: cp.Minimize | cp.Maximize) -> cp.Minimize | cp.Maximize:
    """The very same objective, unless its value would be complex or would pass through a sparse diagonal matrix."""
    if any(leaf.is_complex() or leaf.attributes["diag"] for leaf in objective.variables() + objective.parameters()):
        return rebuilt(objective, _computable)
    return objective


def _computable(node: Node) -> Node:
    if type(node) is Trace and node.is_real() and node.args[0].is_complex():
        return cp.real(node)
    if isinstance(node, cp.Variable) and node.attributes["diag"] and not isinstance(node, DiagonalVariable):
        return cp.reshape(node, node.shape, order="F")  # which makes the value dense
    return node
