"""Undo what cvxpy rounds away as it compiles: exponents, small real parts, and a matrix's small eigenvalues."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import or_one
from .affine import ROUNDING
from .atoms import GeoMeanApprox, PnormApprox, PowerApprox, QuadForm
from .definiteness import root_of
from .expansion import linear_subtree
from .trees import Node, all_nodes, nodes, rebuilt_problem


def has_rounded_exponent(node: Node) -> bool:
    """cvxpy replaces an exponent by a fraction with a denominator up to 1024."""
    return type(node) in (PowerApprox, PnormApprox, GeoMeanApprox) and (node.approx_error or 0) > ROUNDING


def _has_lost_real_part(node: Node) -> bool:
    """cvxpy takes a complex constant for imaginary if its real parts are all below 1e-5."""
    return type(node) is cp.Constant and node.is_complex() and node.is_imag() and abs(node.value.real).max() > 0


def unrounded(problem: cp.Problem) -> cp.Problem:
    """The problem with nothing left for cvxpy to round."""
    everything = all_nodes(problem)
    forms = {id(node) for node in everything if type(node) is QuadForm}
    # A form that is only added to the objective goes to the solver as it is.
    kept = forms & set(map(id, linear_subtree(problem.objective.expr))) if forms else set()
    if kept:
        kept -= set(map(id, nodes(problem.constraints)))
    if forms == kept and not any(has_rounded_exponent(node) or _has_lost_real_part(node) for node in everything):
        return problem

    def changed(node: Node) -> Node:
        if has_rounded_exponent(node):
            return _with_power_cones(node)
        if _has_lost_real_part(node):
            node = cp.Constant(node.value)
            node.is_imag = bool  # bool() is False, and unlike a lambda it can be pickled
        return _factorised(node) if type(node) is QuadForm and id(node) not in kept else node

    return rebuilt_problem(problem, changed)


def _with_power_cones(node: Node) -> Node:
    [arg], axes = node.args, {name: getattr(node, name) for name in ("axis", "keepdims") if hasattr(node, name)}
    if type(node) is PowerApprox:
        return cp.power(arg, node.p.value, approx=False)
    if type(node) is PnormApprox:
        return cp.pnorm(arg, node.original_p, approx=False, **axes)
    return cp.geo_mean(arg, node.p, approx=False, **axes)


def _factorised(node: Node) -> Node:
    """cvxpy drops eigenvalues below 2e-10 of the largest, which mere units can bring about."""
    vector, metric = node.args
    if metric.parameters() or vector.is_complex() or metric.is_complex() or not (node.is_convex() or node.is_concave()):
        return node
    sign = 1 if node.is_convex() else -1
    flat = cp.vec(vector, order="F")
    matrix = sign * (metric.value + metric.value.T) / 2
    root = None if sp.issparse(matrix) else root_of(matrix, abs(matrix.diagonal()))
    if root is not None and len(root):
        found = cp.sum_squares(root @ flat)
    else:
        scales = np.sqrt(or_one(matrix.diagonal()))
        unit = sp.diags_array(1 / scales) @ matrix @ sp.diags_array(1 / scales)
        found = cp.quad_form(cp.multiply(scales, flat), cp.psd_wrap((unit + unit.T) / 2))
    return cp.reshape(sign * found, node.shape, order="F")
