"""Rewrite convex quadratics that cvxpy rejects, such as r.T @ r, or hides from QP solvers, such as norm(r)**2."""

from __future__ import annotations

from functools import reduce
from operator import mul
from typing import Any

import cvxpy as cp
import numpy as np

from . import atoms
from .definiteness import with_unit_free_curvature
from .trees import Node, rebuilt_problem, same, unpromoted


def is_square(node: Node) -> bool:
    """Whether this is `r**2`."""
    return _is_power(node, 2)


def is_norm2(node: Node) -> bool:
    return type(node) in atoms.PNORMS and node.p == 2


def _is_power(node: Node, p: float) -> bool:
    return type(node) in atoms.POWERS and isinstance(node.p, cp.Constant) and node.p.value == p


def is_product(node: Node) -> bool:
    return type(node) in (atoms.MulExpression, cp.multiply) and not any(arg.is_constant() for arg in node.args)


def with_squares(problem: cp.Problem, everything: list[Node]) -> cp.Problem:
    """The problem with its products of like factors, and its squared norms, as cvxpy's quadratic atoms."""
    suspect = any(is_product(node) or isinstance(node, atoms.Power | atoms.QuadForm) for node in everything)
    return rebuilt_problem(problem, _as_quadratic_atom) if suspect else problem


def _as_quadratic_atom(node: Node) -> Node:
    """The node, or an equal one that cvxpy knows as a square, a quadratic form or a norm."""
    found = None
    if is_square(node):
        factors, core = split_factors(node.args[0])
        if is_norm2(core) and core.axis is None and node.size == 1:
            found = reduce(mul, [factor**2 for factor in factors], cp.sum_squares(core.args[0]))
    elif _is_power(node, 0):
        found = cp.Constant(np.ones(node.shape))  # cvxpy gives it the wrong shape while its base has no value
    elif _is_power(node, 0.5) and node.size == 1:
        found = _root_as_norm(*split_factors(node.args[0]))
    elif isinstance(node, atoms.QuadForm):
        found = with_unit_free_curvature(node)
    elif is_product(node) and node.is_real() and all(arg.is_real() for arg in node.args):
        if isinstance(node, cp.multiply):
            found = _entrywise_product(node)
        elif node.size == 1 and all(arg.ndim <= 2 for arg in node.args):
            found = _inner_product(*node.args)
    if found is None:
        return node
    return found if found.shape == node.shape else cp.reshape(found, node.shape, order="F")


def _root_as_norm(factors: list[Node], core: Node) -> Node | None:
    """The root of a multiple of a sum of squares, such as a root mean square, as a norm."""
    if isinstance(core, atoms.Sum) and is_square(core.args[0]):
        core = core.args[0]
    elif isinstance(core, cp.quad_over_lin) and core.args[1].is_constant():
        factors = [*factors, 1 / core.args[1]]
    else:
        return None
    if not all(factor.is_nonneg() for factor in factors):
        return None
    return reduce(mul, map(cp.sqrt, factors), cp.norm(cp.vec(core.args[0], order="F")))


def split_factors(node: Node, keep: Any = ()) -> tuple[list[Node], Node]:
    """An expression as constant scalar factors and a core. Vectors lose their transposes, but for the class `keep`."""
    if isinstance(node, atoms.transpose) and node.is_vector() and not isinstance(node, keep):
        return split_factors(node.args[0], keep)
    if (split := _outer_factor(node)) is None:
        return [], node
    factor, rest = split
    factors, core = split_factors(rest, keep)
    return [factor, *factors], core


def _outer_factor(node: Node) -> tuple[Node, Node] | None:
    """A constant scalar and the expression that it multiplies."""
    if isinstance(node, atoms.NegExpression):
        return cp.Constant(-1.0), node.args[0]
    if not isinstance(node, cp.multiply | atoms.DivExpression):
        return None
    left, right = node.args
    if _is_scalar_factor(right) and left.shape == node.shape:
        return 1 / unpromoted(right) if isinstance(node, atoms.DivExpression) else unpromoted(right), left
    if isinstance(node, cp.multiply) and _is_scalar_factor(left) and right.shape == node.shape:
        return unpromoted(left), right
    return None


def _is_scalar_factor(node: Node) -> bool:
    return unpromoted(node).shape == () and node.is_constant()


def _entrywise_product(node: Node) -> Node | None:
    (first, one), (second, other) = map(split_factors, node.args)
    if one.shape != node.shape or not same(one, other):
        return None
    return reduce(mul, first + second, _as_quadratic_atom(cp.square(one)))


def _inner_product(left: Node, right: Node) -> Node | None:
    """The inner product of r with r, with w ∘ r, or with W r."""
    (first, one), (second, other) = split_factors(left), split_factors(right)
    found = cp.sum_squares(one) if same(one, other) else _weighted_square(one, other)
    found = _weighted_square(other, one) if found is None else found
    return None if found is None else reduce(mul, first + second, found)


def _weighted_square(product: Node, vector: Node) -> Node | None:
    """productᵀ vector, if the product is w ∘ vector or W vector."""
    if not isinstance(product, atoms.MulExpression):
        return None
    for weights, rest in (product.args, product.args[::-1]):
        factors, core = split_factors(rest)
        if weights.is_constant() and same(core, vector):
            flat = cp.vec(vector, order="F") if vector.ndim != 1 else vector
            if isinstance(product, cp.multiply) and weights.size == vector.size:
                return reduce(mul, factors, cp.vec(weights, order="F") @ cp.square(flat))
            if not isinstance(product, cp.multiply) and weights.shape == (vector.size, vector.size):
                metric = weights if weights.is_symmetric() else cp.symmetric_wrap((weights + weights.T) / 2)
                if isinstance(weights, cp.Constant) and metric is not weights:
                    metric = cp.Constant(metric.value)
                return reduce(mul, factors, with_unit_free_curvature(cp.quad_form(flat, metric)))
    return None
