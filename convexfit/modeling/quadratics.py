"""Rewrite convex quadratics that cvxpy rejects, such as r.T @ r, or hides from QP solvers, such as norm(r)**2."""

from __future__ import annotations

from contextlib import suppress
from functools import reduce
from operator import add, mul
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from ..linalg.matrices import Array, dense, or_one
from . import atoms
from .affine import ROUNDING, Affine, Reader, Unreadable, constant, entries, linear_parts, pulled_back
from .trees import Node, nodes, rebuilt_problem, same, sense

# Past this many variables a quadratic is not multiplied out, which takes a dense eigendecomposition.
_MOST_EXPANDED = 3000
_TINY = 1e-4  # a matrix with smaller entries is enlarged, to keep it far above cvxpy's tolerance
# cvxpy's allowance for a negative eigenvalue. Here it applies once the matrix has a unit diagonal.
_EIGENVALUE_NOISE = 1e-10
_LEAST_PIVOT = ROUNDING**0.5  # with a unit diagonal, a smaller Cholesky pivot may be the rounding error of a 0


def is_square(node: Node) -> bool:
    """Whether this is `r**2`."""
    return _is_power(node, 2)


def is_norm2(node: Node) -> bool:
    return type(node) in atoms.PNORMS and node.p == 2


def _is_power(node: Node, p: float) -> bool:
    return type(node) in atoms.POWERS and isinstance(node.p, cp.Constant) and node.p.value == p


def _is_product(node: Node) -> bool:
    return type(node) in (atoms.MulExpression, cp.multiply) and not any(arg.is_constant() for arg in node.args)


def with_squares(problem: cp.Problem, everything: list[Node]) -> cp.Problem:
    """The problem with its products of like factors, and its squared norms, as cvxpy's quadratic atoms."""
    suspect = any(_is_product(node) or isinstance(node, atoms.Power | atoms.QuadForm) for node in everything)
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
        found = _with_unit_free_curvature(node)
    elif _is_product(node) and node.is_real() and all(arg.is_real() for arg in node.args):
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


class _Indefinite(cp.Constant):
    """A matrix with eigenvalues of both signs, however small those of one sign are."""

    def is_psd(self) -> bool:
        return False

    def is_nsd(self) -> bool:
        return False


def _with_unit_free_curvature(node: Node) -> Node:
    """A quadratic form whose curvature does not depend on the units of its variables."""
    vector, metric = node.args
    is_declared = any(isinstance(each, atoms.psd_wrap | atoms.nsd_wrap | cp.Parameter) for each in nodes([metric]))
    if is_declared or isinstance(metric, _Indefinite):
        return node
    symmetric = (metric.value + metric.value.conj().T) / 2
    if _is_indefinite(symmetric) and (metric.is_psd() or metric.is_nsd()):
        return cp.quad_form(vector, _Indefinite(symmetric))
    return _enlarged(node)


def _is_indefinite(matrix: Array) -> bool:
    """Whether a Hermitian matrix has eigenvalues of both signs once its diagonal is scaled to ±1."""
    magnitudes = abs(matrix)
    peaks = dense(magnitudes.max(axis=1)).ravel()
    if not 0 < (largest := peaks.max()) < np.inf:
        return False
    if (2 * matrix.diagonal().real >= magnitudes @ np.ones(len(peaks))).all():
        return False  # the diagonal dominates, which spares a large sparse matrix its factorisation
    # A constant's row of a covariance matrix is all rounding error, which shows in its ties to the other rows.
    is_faint = peaks <= ROUNDING * largest
    is_noise = is_faint & (magnitudes @ ~is_faint > 0)
    kept = np.flatnonzero((peaks > 0) & ~is_noise)
    diagonal = matrix.diagonal().real[kept]
    if not diagonal.all():
        return True  # a product of two variables, with no square of one of them
    scale = sp.diags_array(abs(diagonal) ** -0.5)
    matrix = sp.csr_array(matrix) if sp.issparse(matrix) else matrix
    unit = np.sign(diagonal[0]) * (scale @ matrix[kept][:, kept] @ scale)
    return not _is_definite(unit + _EIGENVALUE_NOISE * sp.eye_array(len(kept)))


def _is_definite(matrix: Array) -> bool:
    """Whether elimination along the diagonal meets only positive pivots."""
    try:
        if sp.issparse(matrix):
            factors = splu(sp.csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            return bool((factors.U.diagonal().real > 0).all())
        np.linalg.cholesky(matrix)
    except (np.linalg.LinAlgError, RuntimeError):
        return False
    return True


def _enlarged(node: Node) -> Node:
    """cvxpy tests a matrix's eigenvalues against an absolute tolerance, which lets any tiny matrix pass as convex."""
    vector, metric = node.args
    if not (isinstance(metric, cp.Constant) and 0 < (size := abs(metric.value).max()) < _TINY):
        return node
    factor = np.exp2(np.floor(np.log2(size / _TINY)))
    symmetric = (metric.value + metric.value.conj().T) / 2  # any tiny matrix passes as symmetric too
    return factor * cp.quad_form(vector, symmetric / factor)


def split_factors(node: Node, keep: Any = ()) -> tuple[list[Node], Node]:
    """An expression as constant scalar factors and a core. Vectors lose their transposes, but for the class `keep`."""
    if isinstance(node, atoms.transpose) and node.is_vector() and not isinstance(node, keep):
        return split_factors(node.args[0], keep)
    factor = None
    if isinstance(node, atoms.NegExpression):
        factor, rest = cp.Constant(-1.0), node.args[0]
    elif isinstance(node, cp.multiply | atoms.DivExpression):
        for known, other in (
            [node.args[::-1]] if isinstance(node, atoms.DivExpression) else [node.args, node.args[::-1]]
        ):
            known = known.args[0] if isinstance(known, atoms.Promote) else known
            if known.shape == () and known.is_constant() and other.shape == node.shape:
                factor, rest = 1 / known if isinstance(node, atoms.DivExpression) else known, other
    if factor is None:
        return [], node
    factors, core = split_factors(rest, keep)
    return [factor, *factors], core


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
                return reduce(mul, factors, _with_unit_free_curvature(cp.quad_form(flat, metric)))
    return None


def multiplied_out(problem: cp.Problem) -> cp.Problem:
    """The problem with each quadratic that is convex only as a whole, such as x² + xy + y², as a sum of squares.

    The problem must hold no parameters. A part that is no such quadratic stays as it is.
    """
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
        used = {key for left, _, right in products for key in (*left.blocks, *right.blocks)}
        widths = {key: variable.size for key, variable in variables.items() if key in used}
        if not 0 < sum(widths.values()) <= _MOST_EXPANDED:
            return None
        forms = [
            dense(_with_offset_column(left, widths).T @ (W @ _with_offset_column(right, widths)))
            for left, W, right in products
        ]
    except Unreadable:
        return None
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
    return (is_square(node) or _is_product(node)) and all(arg.is_affine() for arg in node.args)


def linear_subtree(node: Node) -> list[Node]:
    """The node, and those below it that are reached through linear atoms alone."""
    linear = type(node) in atoms.LINEAR_ATOMS and not _is_product(node)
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


def _with_offset_column(affine: Affine, widths: dict[int, int]) -> Array:
    matrix = affine.matrix(widths)
    if sp.issparse(matrix):
        return sp.hstack([matrix, affine.offset[:, None]], format="csr")
    return np.column_stack([matrix, affine.offset])


def root_of(form: Array, sizes: Array) -> Array | None:
    """R with RᵀR = form, or None if the form is indefinite. `sizes` bounds its diagonal before any cancellation.

    R is triangular, unless the form is singular but for rounding.
    """
    if not np.isfinite(form).all() or form[sizes == 0].any():
        return None
    scale = np.sqrt(or_one(sizes))
    unit = form / scale / scale[:, None]
    with suppress(np.linalg.LinAlgError):
        lower = np.linalg.cholesky(unit)
        if lower.diagonal().min() ** 2 > _LEAST_PIVOT:
            return lower.T * scale
    values, vectors = np.linalg.eigh(unit)
    noise = ROUNDING * len(form)
    if values[0] < -noise:
        return None
    return (vectors[:, values > noise] * np.sqrt(values[values > noise])).T * scale
