"""Refuse the lines that cvxpy may read in another way than their writer.

A column that meets a vector is always refused. A line that means one thing in YALMIP and another in cvxpy is refused if
it holds an `sdpvar`. Neither meaning is picked, because cvxpy builds the same expression for someone who wants the
other, and would still evaluate it in its own way.
"""

from __future__ import annotations

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD, Inequality

from ..errors import SpecError
from . import atoms
from .quadratics import split_factors
from .symmetry import has_two_orders, is_symmetric
from .trees import Node, summands, written
from .variables import Transposed, holds_sdpvar, is_sdpvar, is_written_as_column, outer_product_error


def refuse_misreadings(everything: list[Node]) -> None:
    """Raise if cvxpy would read one of these nodes in another way than its writer may."""
    _refuse_broadcasts(everything)
    refuse_ambiguities(everything)


def _refuse_broadcasts(everything: list[Node]) -> None:
    """Raise where shapes (m, 1) and (m,) meet entry by entry, which makes an m × m matrix without a word."""
    for node in everything:
        if not isinstance(node, atoms.ENTRYWISE) or len(node.args) < 2 or node.ndim != 2 or node.shape[0] < 2:
            continue
        m = node.shape[0]
        operands = {operand.shape: operand for operand in map(_unbroadcast, node.args)}
        if (m, 1) in operands and (m,) in operands:
            raise SpecError(
                f"A column of shape {(m, 1)} meets a vector of shape {(m,)}, which cvxpy would broadcast to a "
                f"{m} × {m} matrix. The column is {written(operands[m, 1])} and the vector is {written(operands[m,])}. "
                "Flatten the column with [:, 0]. If you do want every pair, write the vector as a row with [None, :]."
            )


def _unbroadcast(node: Node) -> Node:
    return node.args[0] if isinstance(node, cp.broadcast_to) else node


def refuse_ambiguities(everything: list[Node]) -> None:
    """Raise if a line with an sdpvar has another meaning in YALMIP."""
    if not any(map(is_sdpvar, everything)):
        return
    for node in everything:
        if rule := _RULES.get(type(node)):
            rule(node)
    refuse_columns_as_rows(everything)


def refuse_columns_as_rows(everything: list[Node]) -> None:
    """Beside a square matrix, MATLAB repeats a column across, and cvxpy repeats a 1-D vector down."""
    for node in everything:
        if isinstance(node, atoms.ENTRYWISE) and _is_square_matrix(node.shape):
            for vector in filter(is_written_as_column, map(_unbroadcast, node.args)):
                raise SpecError(
                    f"The vector {written(vector)} meets a square matrix entry by entry. It is a column in YALMIP, but "
                    "cvxpy repeats it as a row. Write x[:, None] for a column, or x[None, :] for a row."
                )


def _is_square_matrix(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[0] == shape[1] > 1


def _is_row(node: Node) -> bool:
    return node.ndim == 2 and node.shape[0] == 1 < node.shape[1]


def _matrix_inequality(constraint: Node) -> None:
    if _is_square_matrix(constraint.shape) and holds_sdpvar(constraint) and has_two_orders(constraint.expr):
        raise SpecError(
            f"{written(constraint)} compares symmetric matrices, which is semidefinite in YALMIP but entrywise in "
            "cvxpy. In place of A >= B, write A >> B for semidefinite, or cp.NonNeg(A - B) for entrywise."
        )


def _spread_scalars(node: Node) -> list[Node]:
    """The terms of a sum that are one number, repeated in every entry."""
    return [term.args[0] for _, term in summands(node) if isinstance(term, atoms.Promote)]


def _scalar_in_semidefinite(constraint: Node) -> None:
    for scalar in _spread_scalars(constraint.args[0]):
        is_zero = not scalar.variables() and not scalar.parameters() and not np.any(scalar.value)
        if not is_zero and holds_sdpvar(constraint):
            n = constraint.args[0].shape[-1]
            raise SpecError(
                f"In {written(constraint)} a scalar is added to every entry of a matrix, not only to its diagonal. "
                f"Multiply the scalar by np.eye({n}), or by np.ones(({n}, {n})) if you do mean every entry."
            )


def _is_inner_product(node: Node) -> bool:
    return type(node) is atoms.MulExpression and node.args[0].ndim == node.args[1].ndim == 1


def _transpose_on_the_right(product: Node) -> None:
    if not _is_inner_product(product):
        return
    left, right = product.args
    vector = split_factors(right, keep=Transposed)[1]
    if not isinstance(vector, Transposed) or not holds_sdpvar(left):
        return
    core = split_factors(left)[1]
    is_form = type(core) is atoms.MulExpression and core.args[0].ndim == 1  # v @ Q @ v.T can only be a number
    if not is_form:
        raise outer_product_error(left, vector.args[0])


def _inner_product_in_matrix(total: Node) -> None:
    """`.T` leaves no trace on data or on a 1-D expression, but a product of n-vectors in an n × n sum shows it."""
    if not _is_square_matrix(total.shape):
        return
    for scalar in _spread_scalars(total):
        product = split_factors(scalar)[1]
        if _is_inner_product(product) and product.args[0].size == total.shape[0] and holds_sdpvar(product):
            raise outer_product_error(*product.args)


def _norm_of_row(maximum: Node) -> None:
    """cvxpy writes the matrix norms 1 and ∞ as the largest of the sums along an axis."""
    [sums] = maximum.args
    if type(sums) is atoms.Norm1 and sums.axis is not None and _is_row(row := sums.args[0]) and holds_sdpvar(row):
        raise SpecError(
            f"{written(row)} is a row of shape {row.shape}, so cvxpy takes a matrix norm of it, which swaps the norms "
            "1 and ∞. Write cp.norm1(row) for the sum of the magnitudes, or cp.norm_inf(row) for the largest."
        )


def _sum_of_extreme(total: Node) -> None:
    """cvxpy builds `max(x, 0)` of a vector as `max(x)`, but a sum over that one number shows what was meant."""
    extreme = split_factors(total.args[0])[1]
    if type(extreme) in (atoms.Max, atoms.Min) and extreme.args[0].ndim == 1 and holds_sdpvar(extreme):
        name = type(extreme).__name__
        raise SpecError(
            f"In cp.{name}(x, 0) the 0 is an axis, so there is only one number to sum; here x is "
            f"{written(extreme.args[0])}. Write cp.{name}imum(x, 0) to compare each entry with 0, or drop the sum."
        )


def _trace_of_power(trace: Node) -> None:
    power = split_factors(trace.args[0])[1]
    if type(power) in atoms.POWERS and _is_square_matrix(power.shape) and holds_sdpvar(power):
        raise SpecError(
            f"P**k is a matrix power in YALMIP, but entrywise in cvxpy; here P is {written(power.args[0])}. For the "
            "trace of P @ P with a symmetric P, write cp.sum_squares(P). For entrywise, write cp.sum(cp.diag(P)**k)."
        )


def _running_down_row(node: Node) -> None:
    [row] = node.args
    if node.axis == 0 and _is_row(row) and holds_sdpvar(row):
        name = type(node).__name__
        raise SpecError(
            f"{name} runs down each column, so it leaves the row {written(row)} as it is. Write "
            f"cp.{name}(row, axis=1), or the row alone if you do mean axis=0."
        )


def _variation_of_row(norm: Node) -> None:
    """cvxpy's `tv` takes any matrix as an image, and one of a single row has no pair of differences."""
    if norm.args[0].shape == (2, 0) and holds_sdpvar(norm):
        raise SpecError("cp.tv of a matrix with one row or column is always 0. Write cp.tv(cp.vec(row, order='F')).")


def _geometric_mean(mean: Node) -> None:
    [matrix] = mean.args
    is_whole = getattr(mean, "axis", None) is None
    if is_whole and _is_square_matrix(matrix.shape) and holds_sdpvar(matrix) and is_symmetric(matrix):
        raise SpecError(
            f"geo_mean of the symmetric matrix {written(matrix)} is det(P)^(1/n) in YALMIP, but the mean of all "
            "entries in cvxpy. Write cp.log_det(P), which is n times the logarithm of the first and has the same "
            "maximiser, or cp.geo_mean(cp.vec(P, order='F')) for the second."
        )


_RULES: dict[type, Callable[[Node], None]] = {
    Inequality: _matrix_inequality,
    PSD: _scalar_in_semidefinite,
    atoms.MulExpression: _transpose_on_the_right,
    atoms.AddExpression: _inner_product_in_matrix,
    atoms.Max: _norm_of_row,
    atoms.Sum: _sum_of_extreme,
    atoms.Trace: _trace_of_power,
    **dict.fromkeys(map(atoms.named, ("cumsum", "cummax", "cumprod")), _running_down_row),
    **dict.fromkeys(atoms.PNORMS, _variation_of_row),
    **dict.fromkeys(map(atoms.named, ("GeoMean", "GeoMeanApprox", "geo_mean")), _geometric_mean),
}
