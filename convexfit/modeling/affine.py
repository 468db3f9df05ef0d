"""Read an affine cvxpy expression as matrices, by walking its tree.

A matrix that the user wrote stays the same array, never copied, through signs, scalar factors and sums.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import EPS, Array, dense
from . import atoms
from .trees import Node, equal

ROUNDING = 8 * EPS  # the relative error of a few products and sums
# A linear atom with no rule of its own is probed with unit vectors, if neither side has more entries than this.
_MOST_PROBED = 2000


class Unreadable(Exception):
    """The expression is not of the form that is being looked for."""


class ScaledMatrix(NamedTuple):
    """factor · matrix, where None stands for the identity."""

    factor: float
    matrix: Any = None

    def whole(self, size: int) -> Any:
        if self.matrix is None:
            return sp.eye_array(size, format="csr") * self.factor
        return self.matrix if self.factor == 1 else self.matrix * self.factor

    def mapped(self, left: Any) -> ScaledMatrix:
        return ScaledMatrix(self.factor, left if self.matrix is None else left @ self.matrix)


@dataclass(frozen=True, eq=False)
class Affine:
    """Σ block @ variable + offset, with the blocks by variable id. Matrices are flattened column by column."""

    blocks: Mapping[int, ScaledMatrix]
    offset: Array

    @property
    def size(self) -> int:
        return len(self.offset)

    def __mul__(self, factor: float) -> Affine:
        blocks = {key: ScaledMatrix(own * factor, matrix) for key, (own, matrix) in self.blocks.items()}
        return Affine(blocks if factor else {}, self.offset * factor)

    def __truediv__(self, divisor: float) -> Affine:
        blocks = {key: ScaledMatrix(own / divisor, matrix) for key, (own, matrix) in self.blocks.items()}
        return Affine(blocks, self.offset / divisor)

    def __add__(self, other: Affine) -> Affine:
        blocks = {**self.blocks, **other.blocks}
        for key in self.blocks.keys() & other.blocks.keys():
            blocks[key] = ScaledMatrix(1.0, self.blocks[key].whole(self.size) + other.blocks[key].whole(self.size))
        return Affine(blocks, self.offset + other.offset)

    def mapped(self, left: Any) -> Affine:
        """left @ self."""
        blocks = {key: block.mapped(left) for key, block in self.blocks.items()}
        return Affine(blocks, left @ self.offset if self.offset.any() else np.zeros(left.shape[0]))

    def scaled(self, factors: Array) -> Affine:
        """Each entry times its own factor."""
        if (factors == factors[0]).all():
            return self * float(factors[0])
        return self.mapped(sp.diags_array(factors, format="csr"))

    def without(self, key: int) -> Affine:
        return Affine({each: block for each, block in self.blocks.items() if each != key}, self.offset)

    def at(self, values: Mapping[int, Array]) -> Array:
        parts = (f * (values[key] if own is None else own @ values[key]) for key, (f, own) in self.blocks.items())
        return sum(parts, self.offset)

    def has_blocks_of(self, other: Affine) -> bool:
        """Whether the two differ at most in their offsets."""
        if self.blocks.keys() != other.blocks.keys() or self.size != other.size:
            return False
        pairs = ((block, other.blocks[key]) for key, block in self.blocks.items())
        return all(one.factor == two.factor and equal(one.matrix, two.matrix) for one, two in pairs)

    def ratio(self, other: Affine) -> float | None:
        """The number k with self = k · other, to within the rounding of k, if it is plain that there is one."""
        if not self.blocks or self.blocks.keys() != other.blocks.keys() or self.size != other.size:
            return None
        pairs = [(block, other.blocks[key]) for key, block in self.blocks.items()]
        k = pairs[0][0].factor / pairs[0][1].factor
        alike = all(close(one.factor, k * two.factor) and equal(one.matrix, two.matrix) for one, two in pairs)
        return k if alike and close(self.offset, k * other.offset) else None

    def matrix(self, widths: Mapping[int, int]) -> Any:
        """The blocks of these variables side by side: dense if at least half of the result is, else sparse."""
        parts = [
            self.blocks[key].whole(self.size) if key in self.blocks else sp.csr_array((self.size, width))
            for key, width in widths.items()
        ]
        if len(parts) == 1:
            return parts[0]
        if 2 * sum(part.size for part in parts) >= self.size * sum(widths.values()):  # a sparse size is its entries
            return np.hstack([dense(part) for part in parts])
        return sp.hstack([sp.csr_array(part) for part in parts], format="csr")


def stacked(parts: Sequence[Affine], widths: Mapping[int, int]) -> Affine:
    """One after another."""
    if len(parts) == 1:
        return parts[0]
    found, height = defaultdict(list), 0
    for part in parts:
        for key, block in part.blocks.items():
            found[key].append((height, block.whole(part.size)))
        height += part.size
    blocks = {}
    for key, own in found.items():
        if len(own) == len(parts) and all(isinstance(matrix, np.ndarray) for _, matrix in own):
            blocks[key] = ScaledMatrix(1.0, np.concatenate([matrix for _, matrix in own]))
            continue
        if len(own) == len(parts) and all(isinstance(matrix, sp.csr_array) for _, matrix in own):
            matrix = sp.vstack([matrix for _, matrix in own], format="csr")
        else:
            placed = [(top, sp.coo_array(matrix)) for top, matrix in own]
            triples = [(each.data, each.row + top, each.col) for top, each in placed]
            data, rows, columns = map(np.concatenate, zip(*triples, strict=True))
            matrix = sp.csc_array((data, (rows, columns)), (height, widths[key]))
        blocks[key] = ScaledMatrix(1.0, matrix.toarray() if 2 * matrix.nnz >= height * widths[key] else matrix)
    return Affine(blocks, np.concatenate([part.offset for part in parts]))


def close(one: Any, other: Any) -> bool:
    """Equal but for rounding."""
    return bool(np.all(abs(one - other) <= ROUNDING * abs(one)))


def constant(node: Node) -> Any:
    """The value of a constant expression: a float array, or a sparse matrix. A parameter's array is copied."""
    if node.variables():  # cvxpy calls x**0 a constant, but cannot evaluate it without x
        raise Unreadable
    value = node.value
    if value is None or np.iscomplexobj(value):
        raise Unreadable
    may_change = bool(node.parameters())
    if sp.issparse(value) and value.ndim == 2:
        return sp.csr_array(value, dtype=float, copy=may_change)
    return dense(value).astype(float, copy=may_change)


def entries(node: Node, shape: tuple[int, ...] | None = None) -> Array:
    """A constant expression as a flat vector, spread over `shape` if that is given."""
    values = dense(constant(node)).reshape(node.shape)
    return (values if shape is None else np.broadcast_to(values, shape)).ravel(order="F")


def linear_parts(node: Node) -> list[tuple[Any, Node]]:
    """A linear atom as a sum of (operator, argument). An operator is a matrix, or a vector of entrywise factors."""
    if type(node) not in atoms.LINEAR_ATOMS:
        raise Unreadable
    args = node.args
    if isinstance(node, atoms.AddExpression | atoms.NegExpression) and all(arg.size == node.size for arg in args):
        sign = -1.0 if isinstance(node, atoms.NegExpression) else 1.0
        return [(np.broadcast_to(sign, node.size), arg) for arg in args]
    if isinstance(node, atoms.MulExpression | atoms.DivExpression):
        return [_product(node)]
    if isinstance(node, atoms.MOVERS):
        return _moves(node)
    if isinstance(node, atoms.Sum):
        size = args[0].size
        return [(sp.csc_array((np.ones(size), destinations(node), np.arange(size + 1)), (node.size, size)), args[0])]
    if isinstance(node, atoms.Trace) and args[0].ndim == 2:
        return [(sp.eye_array(args[0].shape[0]).reshape((1, -1)).tocsr(), args[0])]
    return [_probed(node)]


def destinations(node: Node) -> Array:
    """For an atom that works along an axis: the entry of the result that each entry of its argument goes to."""
    arg = node.args[0]
    axes = range(arg.ndim) if node.axis is None else np.atleast_1d(node.axis) % max(arg.ndim, 1)
    kept = [1 if axis in axes else length for axis, length in enumerate(arg.shape)]
    return np.broadcast_to(np.arange(node.size).reshape(kept, order="F"), arg.shape).ravel(order="F")


def pulled_back(operator: Any, weights: Array) -> Array:
    """The weights on an argument that `weights` on operator(argument) come to."""
    return operator * weights if operator.ndim == 1 else operator.T @ weights


def _product(node: Node) -> tuple[Any, Node]:
    left, right = node.args
    is_quotient = isinstance(node, atoms.DivExpression)
    known, other = (right, left) if right.is_constant() or is_quotient else (left, right)
    if not known.is_constant():
        raise Unreadable
    if is_quotient or isinstance(node, atoms.multiply):
        factors = entries(known, node.shape)
        if other.size != node.size or (is_quotient and not factors.all()):
            raise Unreadable
        return 1 / factors if is_quotient else factors, other
    if not (0 < left.ndim <= 2 and 0 < right.ndim <= 2):
        raise Unreadable
    matrix = constant(known).reshape(known.shape)
    if known.ndim == 1:
        matrix = matrix.reshape(1, -1)
    elif known is right:
        matrix = matrix.T
    if (copies := other.size // matrix.shape[1]) > 1:
        matrix = _repeated(sp.csr_array(matrix), copies, is_interleaved=known is right)
    return matrix, other


def _repeated(matrix: sp.csr_array, copies: int, is_interleaved: bool) -> sp.csr_array:
    """I ⊗ matrix, or matrix ⊗ I if interleaved. SciPy's `kron` takes several times as long."""
    (m, n), each = matrix.shape, np.arange(copies)[:, None]
    columns = matrix.indices.astype(np.intp) * copies + each if is_interleaved else matrix.indices + n * each
    starts = np.append(matrix.indptr[:-1] + matrix.nnz * each, matrix.nnz * copies)
    whole = sp.csr_array((np.tile(matrix.data, copies), columns.ravel(), starts), (m * copies, n * copies))
    return whole[(np.arange(m) + m * each).T.ravel()] if is_interleaved else whole


def _moves(node: Node) -> list[tuple[Any, Node]]:
    """Run the atom on the entries' own positions, to see where each one goes."""
    starts = np.cumsum([0] + [arg.size for arg in node.args])
    labels = [np.arange(starts[i], starts[i + 1]).reshape(arg.shape, order="F") for i, arg in enumerate(node.args)]
    sources = np.ravel(node.numeric(labels), order="F").astype(int)
    if len(sources) != node.size:
        raise Unreadable
    if len(node.args) == 1 and np.array_equal(sources, np.arange(starts[-1])):
        return [(np.broadcast_to(1.0, node.size), node.args[0])]
    picks = sp.csr_array((np.ones(node.size), sources, np.arange(node.size + 1)), (node.size, starts[-1]))
    if len(node.args) == 1:
        return [(picks, node.args[0])]
    by_column = picks.tocsc()
    return [(by_column[:, starts[i] : starts[i + 1]], arg) for i, arg in enumerate(node.args)]


def _probed(node: Node) -> tuple[Any, Node]:
    free = [arg for arg in node.args if not arg.is_constant()]
    if len(free) != 1 or max(node.size, free[0].size) > _MOST_PROBED:
        raise Unreadable
    [arg] = free

    def image(position: int) -> Array:
        unit = (np.arange(arg.size) == position).astype(float).reshape(arg.shape, order="F")
        return dense(node.numeric([unit if each is arg else constant(each) for each in node.args])).ravel(order="F")

    if len(origin := image(-1)) != node.size or origin.any():
        raise Unreadable
    return sp.csr_array(np.column_stack([image(position) for position in range(arg.size)])), arg


class Reader:
    """Reads expressions, each once. A reading is kept until a parameter in it changes."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Node, Affine]] = {}
        self._parameters: dict[int, set[int]] = {}

    def forget(self, changed: set[int]) -> None:
        """Drop the readings that hold one of these parameters."""
        for key, (node, _) in list(self._known.items()):
            if key not in self._parameters:
                self._parameters[key] = {each.id for each in node.parameters()}
            if self._parameters[key] & changed:
                del self._known[key], self._parameters[key]

    def __call__(self, node: Node) -> Affine:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._read(node)
        return self._known[id(node)][1]

    def _read(self, node: Node) -> Affine:
        if not node.size:
            raise Unreadable
        if node.is_constant():
            return Affine({}, entries(node))
        if isinstance(node, cp.Variable):
            if node.is_complex():
                raise Unreadable
            return Affine({node.id: ScaledMatrix(1.0)}, np.zeros(node.size))
        parts = []
        for operator, arg in linear_parts(node):
            inner = self(arg)
            parts.append(inner.scaled(operator) if operator.ndim == 1 else inner.mapped(operator))
        return reduce(Affine.__add__, parts)
