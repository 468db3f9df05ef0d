"""The variables that `sdpvar` makes: cvxpy's own, with a mark, and with the products that YALMIP allows."""

from __future__ import annotations

from typing import Any

import cvxpy as cp

from ..errors import SpecError, suggestion
from ..linalg.matrices import dense
from ..spec.arguments import brief, whole
from .atoms import ENTRYWISE, MulExpression
from .trees import Node, nodes, written

_KINDS = ("full", "symmetric", "diagonal", "hermitian")
# An attribute and not a class, because cvxpy compiles a complex variable only if its class is exactly Variable.
_MARK = "is_sdpvar"


def sdpvar(rows: int = 1, columns: int | None = None, kind: str | None = None, *, name: str | None = None) -> Any:
    """A cvxpy variable, shaped as in YALMIP.

    `sdpvar(n, 1)` is a 1-D vector and `sdpvar(1, 1)` a scalar. `sdpvar(n)` and `sdpvar(n, n)` are symmetric unless
    `kind` is "full", "diagonal" or "hermitian".
    """
    rows = whole(rows, "sdpvar's rows", 1)
    columns = rows if columns is None else whole(columns, "sdpvar's columns", 1)
    if kind is None:
        kind = "symmetric" if rows == columns else "full"
    if not isinstance(kind, str) or kind not in _KINDS:
        raise SpecError(f"sdpvar knows no kind {brief(kind)}. {suggestion(kind, _KINDS)}")
    if kind != "full" and rows != columns:
        raise SpecError(f"A {kind} matrix must be square; got {rows} × {columns}. Leave out the kind.")
    if columns == 1:
        variable = ScalarVariable(name=name) if rows == 1 else VectorVariable(rows, name=name)
    elif rows == 1:
        variable = RowVariable((rows, columns), name=name)
    elif kind == "diagonal":
        variable = DiagonalVariable((rows, columns), name=name, diag=True)
    else:
        variable = cp.Variable((rows, columns), name=name, symmetric=kind == "symmetric", hermitian=kind == "hermitian")
    setattr(variable, _MARK, True)
    return variable


def is_sdpvar(node: Node) -> bool:
    """Whether this is a variable from `sdpvar`, or a parameter that stands in for one."""
    return hasattr(node, _MARK)


def holds_sdpvar(node: Node) -> bool:
    return any(map(is_sdpvar, nodes([node])))


def stand_in(variable: cp.Variable) -> cp.Parameter:
    """A parameter to take a variable's place."""
    parameter = cp.Parameter(variable.shape, name=variable.name(), **variable.attributes)
    if is_sdpvar(variable):
        setattr(parameter, _MARK, True)
    return parameter


class ScalarVariable(cp.Variable):
    """A scalar that `@` takes as a vector of one entry, so that `B @ u` holds for a single input too."""

    def __matmul__(self, other: Any) -> Any:
        return _scalar_times(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _times_scalar(other, self)


class VectorVariable(cp.Variable):
    """A 1-D vector whose transpose can be told from itself, so that `v @ v.T` cannot pass for `v.T @ v`."""

    @property
    def T(self) -> Any:
        return Transposed(self)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, Transposed):
            raise outer_product_error(self, other.args[0])
        product = super().__matmul__(other)
        if type(product) is MulExpression and _is_lopsided(product.args[1]):
            return MulExpression(Alias(self), product.args[1])  # or cvxpy would refuse a further `@ self`
        return product


def _is_lopsided(matrix: Node) -> bool:
    is_square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    return is_square and matrix.is_constant() and not matrix.is_hermitian()


class RowVariable(cp.Variable):
    """A 1 × n matrix that cannot be looped over, so that Python's `sum(u)` cannot pass for the sum of its entries."""

    def __iter__(self) -> Any:
        name = self.name()
        raise SpecError(
            f"{name} has shape {self.shape}, so Python's sum, or a loop, would see one item: the whole row. "
            f"Write cp.sum({name}) for the sum of its entries, or loop over {name}[0]."
        )


class DiagonalVariable(cp.Variable):
    """A diagonal matrix with a dense value. cvxpy stores a sparse one, which it then cannot index."""

    def save_value(self, val: Any, *args: Any, **keywords: Any) -> None:
        super().save_value(None if val is None else dense(val), *args, **keywords)


class Alias(cp.transpose):
    """The transpose of a scalar or a 1-D vector. It equals its argument, and differs only in what `@` does."""

    def copy(self, args: Any = None, id_objects: Any = None) -> Any:
        """cvxpy copies each node as it compiles, and so never meets a class that it does not know."""
        return (args or self.args)[0]


class Transposed(Alias):
    """`v.T`. A product with it is made with v itself, in which cvxpy recognises `v.T @ Q @ v`."""

    @property
    def T(self) -> Any:
        return self.args[0]

    def __matmul__(self, other: Any) -> Any:
        return self.args[0] @ (other.args[0] if isinstance(other, Transposed) else other)

    def __rmatmul__(self, other: Any) -> Any:
        return other @ self.args[0]


class _ScalarProduct(Alias):
    """`u @ R` for a scalar u and one number R. It is a scalar that `@ u` may follow."""

    def __matmul__(self, other: Any) -> Any:
        return _scalar_times(self.args[0], other)


def outer_product_error(left: Node, right: Node) -> SpecError:
    one, other = written(left), written(right)
    return SpecError(
        f"A vector times a transposed vector is a matrix in YALMIP, but here vectors are 1-D, and {one} times {other} "
        f"is one number. For the matrix write cp.outer({one}, {other}), and for the number move the .T to the left. "
        "To say that X ⪰ vvᵀ, write cf.blocks([[X, v], [v, 1]]) >> 0."
    )


def _scalar_times(scalar: Node, other: Any) -> Node:
    other = _factor(other, axis=0)
    if other.size > 1:
        return scalar * other
    return _ScalarProduct(scalar * (other[0] if other.ndim else other))


def _times_scalar(other: Any, scalar: Node) -> Node:
    return _factor(other, axis=1) * scalar


def _factor(other: Any, axis: int) -> Node:
    """The other factor in a product with a scalar, without the axis of length 1 that the product sums over."""
    other = other if isinstance(other, cp.Expression) else cp.Constant(other)
    if other.ndim < 2:
        return other
    if other.ndim > 2 or other.shape[axis] != 1:
        raise SpecError(
            f"A product with a scalar by @ needs one {'column' if axis else 'row'}; got shape {other.shape}. "
            "To scale a matrix, write * in place of @."
        )
    return cp.Constant(dense(other.value).ravel()) if isinstance(other, cp.Constant) else cp.vec(other, order="F")


def is_written_as_row(node: Node) -> bool:
    """Whether a 1-D expression is like `x.T` or `-2 * x.T`. Only the `.T` of an sdpvar leaves a trace."""
    if node.ndim != 1:
        return False
    return isinstance(node, Transposed) or (isinstance(node, ENTRYWISE) and any(map(is_written_as_row, node.args)))


def is_written_as_column(node: Node) -> bool:
    """Whether a 1-D expression is like `x`, `x - c` or `A @ x`, for an sdpvar x."""
    if node.ndim != 1:
        return False
    if type(node) is MulExpression:
        return is_written_as_column(node.args[1])
    if isinstance(node, ENTRYWISE):
        return any(map(is_written_as_column, node.args))
    return isinstance(node, VectorVariable)
