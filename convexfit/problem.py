"""What is to be solved, as plain data:

    minimise   loss(b − Ax − c) + lam · Σ penalty(Lx)     subject to   Gx + h ∈ a set,   Σ penalty(Lx) ≤ limit.

A penalty may have a centre, and then looks at L(x − centre).
A point is the coefficients x, followed by the intercept c if there is one. A batch has a row for each point.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .convex.conic_forms import ConicFunction, ConicSet
from .convex.conjugates import Conjugate
from .data.design import Data
from .data.offsets import Offsets
from .linalg import precise
from .linalg.matrices import Array, Matrix, dense, is_dense, peak
from .linalg.stencil import Stencil, written_out

Function: TypeAlias = Conjugate | ConicFunction

# Up to this many entries, a dense copy of a sparse matrix costs less than one of SciPy's transposes.
FEW_ENTRIES = 2000


@dataclass(frozen=True, eq=False)
class Operator:
    """x ↦ matrix @ x[columns] + offset. The columns are distinct, and a one-dimensional matrix is a diagonal.

    `linear` is the matrix, or a stencil that stands for it until its entries are asked for. With a `centre` it is
    x ↦ matrix @ (x[columns] − centre), and `offset` is only the rounded form of that, for solvers.
    """

    columns: Array
    linear: Matrix | Stencil
    offset: Any = 0.0
    centre: Array | None = None

    def centred_on(self, centre: Array) -> Operator:
        """For an operator with no offset, given a centre for every coefficient."""
        if not (own := centre[self.columns]).any():
            return self
        return Operator(self.columns, self.linear, -self.at(centre, is_precise=True), own)

    def centre_size(self, lengths: Array) -> Any:
        """How long |A||centre| is at most, given the lengths of A's columns."""
        return 0.0 if self.centre is None else lengths[..., self.index] @ abs(self.centre)

    @cached_property
    def _linear_part(self) -> Operator:
        """As a function of x[columns]."""
        return Operator(np.arange(len(self.columns)), self.linear)

    @property
    def zeros(self) -> Array:
        """For a diagonal: the coefficient at which each row is 0."""
        return -self.offset / self.matrix + 0.0 if self.centre is None else self.centre  # −0.0 + 0.0 is 0.0

    @cached_property
    def matrix(self) -> Matrix:
        return written_out(self.linear)

    @cached_property
    def _quickest(self) -> Matrix:
        """The matrix, in the form in which products take least time."""
        matrix = self.matrix
        return dense(matrix) if matrix.shape[0] * matrix.shape[1] <= FEW_ENTRIES else matrix

    @cached_property
    def is_diagonal(self) -> bool:
        return self.linear.ndim == 1

    @cached_property
    def has_offset(self) -> bool:
        return bool(np.count_nonzero(self.offset))

    @cached_property
    def index(self) -> Array | slice:
        """The columns, as a slice if they are the first ones, since that spares a copy."""
        columns = self.columns
        are_first = not len(columns) or (columns[-1] == len(columns) - 1 and (columns[1:] > columns[:-1]).all())
        return slice(len(columns)) if are_first else columns

    @cached_property
    def largest_entry(self) -> float:
        """In absolute value."""
        linear = self.linear
        return peak(linear.entries if isinstance(linear, Stencil) else linear if is_dense(linear) else linear.data)

    @cached_property
    def absolute(self) -> Operator:
        """The operator that adds up the absolute values of this one's terms, given |x|."""
        return Operator(self.columns, abs(self.linear), abs(self.offset))

    def written_out(self, n: int) -> Array:
        """The linear part as a dense matrix with n columns."""
        linear = self.linear
        matrix = np.zeros((rows := linear.shape[0], n))
        if self.is_diagonal:
            matrix[np.arange(rows), self.columns] = linear
        else:
            matrix[:, self.index] = linear.toarray()
        return matrix

    def matvec(self, x: Array) -> Array:
        """The linear part, without the offset."""
        picked = x[..., self.index]
        if isinstance(self.linear, Stencil) and x.ndim == 1:
            return self.linear.matvec(picked)
        return picked * self.matrix if self.is_diagonal else (self._quickest @ picked.T).T

    def at(self, x: Array, is_precise: bool = False) -> Array:
        """The operator's value. With `is_precise`, free of cancellation error."""
        if self.centre is not None:
            picked, plain = x[..., self.index], self._linear_part
            if self.is_diagonal or not is_precise:
                return plain.matvec(picked - self.centre)
            high, low = precise.add((picked, 0.0), (-self.centre, 0.0))
            return plain.at(high, is_precise) + plain.matvec(low)
        if self.is_diagonal or not is_precise:
            return self.matvec(x) + self.offset if self.has_offset else self.matvec(x)
        linear, picked = self.linear, x[self.columns]
        is_stencil = isinstance(linear, Stencil)
        product = linear.precise_matvec(picked) if is_stencil else precise.product(self._quickest, picked)
        return precise.add(product, (self.offset, 0.0))[0]

    def add_rmatvec(self, y: Array, total: Array) -> None:
        """total += matrixᵀ y, on the operator's columns."""
        if isinstance(self.linear, Stencil) and isinstance(self.index, slice) and total.ndim == 1:
            self.linear.add_rmatvec(y, total)
        else:
            total[..., self.index] += y * self.matrix if self.is_diagonal else (self._quickest.T @ y.T).T


@dataclass(frozen=True, eq=False)
class Penalty:
    """function(operator(x))."""

    function: Function
    operator: Operator

    def value(self, x: Array) -> Any:
        return self.function.value(self.operator.at(x))


@dataclass(frozen=True, eq=False)
class Membership:
    """The constraint that operator(x) lies in a set."""

    set: ConicSet
    operator: Operator


@dataclass(frozen=True, eq=False)
class Budget:
    """The constraint that a sum of penalties is at most a limit."""

    penalties: tuple[Penalty, ...]
    limit: float


Constraint: TypeAlias = Membership | Budget


class Moments(NamedTuple):
    """Sums over so many `rows`: [A 1]ᵀW[A 1], and [A 1]ᵀWb for the target, or for each target of a batch."""

    rows: int
    gram: Array
    cross: Array


@dataclass(eq=False)
class Problem:
    """`data` holds the user's rows, less `offsets` if those are not None.

    `loss(b, w)` is the loss on rows with these targets and weights (None for all 1), as a function of b − prediction;
    a likelihood is a function of 0 − prediction instead, and its `uniform_loss` is a parabola of about its curvature.
    `uniform_loss(r)` is the whole loss if every residual is ±r, less that at 0. `lengths` holds the weighted length
    of each column of [A 1 b]; the ones only if there is an intercept. Fits with their own rows each have their own.
    """

    data: Data
    intercept: bool
    offsets: Offsets | None
    loss: Callable[[Array, Array | None], Function]
    uniform_loss: Callable[[Any], Any]
    lengths: Array
    total_weight: Any
    penalties: tuple[Penalty, ...]
    lam: Any  # a number, or one for each point of a batch
    constraints: tuple[Constraint, ...]
    moments: Moments | None  # if the pass that measured the lengths summed these too
