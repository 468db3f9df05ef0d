"""Multiply out a quadratic that is convex only as a whole, such as x² + xy + y², and write it as a sum of squares."""

from __future__ import annotations

from functools import reduce
from operator import add

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import Array, dense
from . import atoms
from .affine import Affine, Reader, Unreadable, constant, entries, linear_parts, pulled_back
from .definiteness import root_of
from .quadratics import is_product, is_square
from .trees import Node, sense

_MOST_EXPANDED = 3000  # variables; the sum of squares may take a dense eigendecomposition


def multiplied_out(problem: cp.Problem) -> cp.Problem:
    """The problem must hold no parameters. A part that is no such quadratic stays as it is."""
    objective = problem.objective
    if not objective.is_dcp():
        sign = sense(problem)
        found = _as_sum_of_squares(sign * objective.expr)
        objective = objective if found is None else type(objective)(sign * found)
    constraints = problem.constraints
    for place, constraint in enumerate(constraints):
        scalar = isinstance(constraint, cp.constraints.Inequality) and constraint.size == 1
        if scalar and not constraint.is_dcp() and (found := _as_sum_of_squares(constraint.expr)) is not None:
            constraints[place] = constraint.copy([cp.reshape(found, constraint.shape, order="F"), cp.Constant(0)])
    return cp.Problem(objective, constraints)


def _as_sum_of_squares(expression: Node) -> Node | None:
    """The expression as ‖Rx‖² plus its terms that are not quadratic. None if that is not convex."""
    variables = {variable.id: variable for variable in expression.variables()}
    read, products, rest = Reader(), [], []

    def collect(node: Node, w: Array) -> None:
        """Add wᵀ node to the products, as Σ wᵢ leftᵢ rightᵢ, or to the rest."""
        if not any(map(_is_quadratic, linear_subtree(node))):
            rest.append(w @ cp.vec(node, order="F"))
        elif not _is_quadratic(node):
            for operator, arg in linear_parts(node):
                collect(arg, pulled_back(operator, w))
        else:
            products.append(_bilinear_form(node, w, read))

    try:
        collect(expression, np.ones(1))
    except Unreadable:
        return None
    used = {key for left, _, right in products for key in (*left.blocks, *right.blocks)}
    widths = {key: variable.size for key, variable in variables.items() if key in used}
    if not 0 < sum(widths.values()) <= _MOST_EXPANDED:
        return None
    forms = [dense(_augmented(left, widths).T @ (W @ _augmented(right, widths))) for left, W, right in products]
    form = reduce(add, (each + each.T for each in forms)) / 2
    sizes = reduce(add, (abs(each.diagonal()) for each in forms))
    quadratic, linear, offset = form[:-1, :-1], 2 * form[-1, :-1], form[-1, -1]
    if (root := root_of(quadratic, sizes[:-1])) is None:
        return None
    x = cp.hstack([cp.vec(variables[key], order="F") for key in widths])
    squares = cp.sum_squares(root @ x) if len(root) else 0
    found: Node = sum(rest, squares + linear @ x + offset)
    return found if found.is_convex() else None


def _is_quadratic(node: Node) -> bool:
    if type(node) in (atoms.QuadForm, cp.quad_over_lin):
        return node.size == 1 and node.args[0].is_affine() and node.args[1].is_constant()
    return (is_square(node) or is_product(node)) and all(arg.is_affine() for arg in node.args)


def linear_subtree(node: Node) -> list[Node]:
    """The node, and those below it that are reached through linear atoms alone."""
    linear = type(node) in atoms.LINEAR_ATOMS and not is_product(node)
    return [node, *(each for arg in node.args for each in linear_subtree(arg))] if linear else [node]


def _bilinear_form(node: Node, w: Array, read: Reader) -> tuple[Affine, Array, Affine]:
    """wᵀ node as leftᵀ W right."""
    left = read(node.args[0])
    if isinstance(node, atoms.QuadForm):
        return left, w[0] * constant(node.args[1]), left
    if isinstance(node, cp.quad_over_lin):
        if not (divisor := entries(node.args[1])[0]) > 0:
            raise Unreadable
        return left, sp.eye_array(left.size) * (w[0] / divisor), left
    right = read(node.args[-1])
    if is_square(node) or isinstance(node, cp.multiply):
        return left, sp.diags_array(w), right
    if not all(0 < arg.ndim <= 2 for arg in node.args):
        raise Unreadable
    # Σ wᵢⱼ Σₖ leftᵢₖ rightₖⱼ
    inner = node.args[0].shape[-1]
    table = sp.coo_array(w.reshape((left.size // inner, -1), order="F"))
    k = np.arange(inner)[:, None]
    places = (table.row + k * table.shape[0]).ravel(), (k + table.col * inner).ravel()
    return left, sp.csr_array((np.tile(table.data, inner), places), (left.size, right.size)), right


def _augmented(affine: Affine, widths: dict[int, int]) -> Array:
    """[matrix, offset], which multiplies (x, 1)."""
    matrix = affine.matrix(widths)
    if sp.issparse(matrix):
        return sp.hstack([matrix, affine.offset[:, None]], format="csr")
    return np.column_stack([matrix, affine.offset])
