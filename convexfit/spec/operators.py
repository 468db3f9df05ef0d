"""Linear maps of the coefficients, for penalties and constraints."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from ..errors import SpecError, suggestion
from ..linalg.stencil import Stencil, along_axes, sliding_rows, written_out
from .arguments import Array, Key, Keyed, Numbered, Values, brief, by_name, flat, freeze, keys, numbers, values, whole
from .columns import Columns, spread
from .labels import ABSENT, Labels, check_numbering, in_memory, is_numbering, labels, places


@dataclass(frozen=True, repr=False)
class Difference:
    """Differences of neighbouring coefficients, taken `order` times.

    On a `grid` these are divided differences times order!, which estimate the derivative of that order. On the grid
    0, 1, 2, … they equal the plain differences.

    With `shape=(h, w)` the coefficients are an image, row after row. The differences down its columns come first, and
    then those along its rows, each in row-major order. More axes are taken in the same way.
    """

    order: int = 1
    grid: Any = None
    shape: Any = None

    def __post_init__(self) -> None:
        freeze(self, order=whole(self.order, "Difference's order", 1))
        if self.shape is not None:
            self._freeze_shape()
        if self.grid is not None:
            freeze(self, grid=values(self.grid, "Difference's grid", sort=False))
        if self.grid is None or isinstance(self.grid, Keyed):  # whose order is known only with the columns
            return
        if np.ndim(self.grid) != 1 or not np.isfinite(self.grid).all() or (np.diff(self.grid) <= 0).any():
            raise SpecError(f"Difference's grid must be finite and strictly increasing; got {brief(self.grid)}.")

    def _freeze_shape(self) -> None:
        if self.grid is not None:
            raise SpecError(f"Difference takes a grid or a shape, not both; got shape={brief(self.shape)}. Drop one.")
        if not isinstance(self.shape, tuple | list) or not self.shape:
            raise SpecError(f"Difference's shape must be (height, width), as image.shape is; got {brief(self.shape)}.")
        freeze(self, shape=tuple(whole(size, "Each size in Difference's shape", 1) for size in self.shape))
        if max(self.shape) <= self.order:
            raise SpecError(f"{self!r} needs an axis of more than {self.order} pixels. Lower the order.")

    def place(self, columns: Columns, among: Array) -> sp.csr_array | Stencil:
        """The matrix for these columns."""
        return Difference(self.order, self.points(columns, among), self.shape)._linear(len(among))

    def points(self, columns: Columns, among: Array) -> Any:
        """The grid in the order of these columns, if there is one."""
        grid = self.grid
        if isinstance(grid, Keyed):
            # A grid is often a column of some other table, whose row labels say nothing about A's columns.
            names = set(columns.names)
            if any(isinstance(key, int) or key in names for key, _ in grid.pairs):
                grid = spread(grid, np.inf, columns, among, "Difference's grid").tolist()
            else:
                grid = flat(grid).tolist()
        elif isinstance(grid, Numbered):
            check_numbering([columns.names[j] for j in among], "Difference's grid")
        return grid

    def matrix(self, n: int) -> sp.csr_array:
        return written_out(self._linear(n))

    def _linear(self, n: int) -> sp.csr_array | Stencil:
        if self.shape is not None and math.prod(self.shape) != n:
            raise SpecError(
                f"{self!r} needs {math.prod(self.shape)} coefficients, one a pixel; there are {n}. "
                "Give an image as image.ravel(), with shape=image.shape."
            )
        if self.order >= n:
            raise SpecError(f"{self!r} needs more than {self.order} coefficients; there are {n}. Lower the order.")
        if self.grid is None:
            entries = np.diff(np.eye(self.order + 1), self.order, axis=0)[0]
            return along_axes(entries, self.shape) if self.shape and max(self.shape) < n else Stencil(entries, n)
        grid = flat(self.grid)
        if len(grid) != n:
            raise SpecError(f"Difference's grid has {len(grid)} points for {n} coefficients. Give one for each.")
        bands = np.ones((1, n))
        for k in range(1, self.order + 1):
            ahead, behind = np.pad(bands[:, 1:], ((1, 0), (0, 0))), np.pad(bands[:, :-1], ((0, 1), (0, 0)))
            bands = (ahead - behind) * (k / (grid[k:] - grid[:-k]))
        return sliding_rows(bands.T)

    def symbol(self) -> str:
        return "D" + str(self.order).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")) * (self.order > 1)

    def __repr__(self) -> str:
        extra = f", grid={brief(self.grid)}" if self.grid else f", shape={self.shape}" if self.shape else ""
        return f"Difference({self.order}{extra})"


class Matrix:
    """A private copy of the user's dense or sparse operator. Equal entries make equal operators."""

    # What its labels were, for matching weights, limits and A's columns to them.
    row_labels: Labels | None = None
    is_numbered = False

    def __init__(self, value: Any, what: str = "operator") -> None:
        if sp.issparse(value):
            entries = sp.csr_array(value.reshape(1, -1) if value.ndim == 1 else value, copy=True)
            entries.data = numbers(entries.data, what)
        else:
            dense = np.atleast_2d(numbers(value, what))
            if dense.ndim > 2:
                raise SpecError(f"{what} must be a matrix or a single row; got shape {dense.shape}.")
            entries = sp.csr_array(dense)
        if 0 in entries.shape or not np.isfinite(entries.data).all():
            raise SpecError(f"{what} must be finite and not empty; got {brief(value)}.")
        entries.sum_duplicates()
        entries.eliminate_zeros()
        entries.data.flags.writeable = False
        self.entries: sp.csr_array = entries
        is_row = np.ndim(value) == 1
        self.row_labels = None if is_row else labels(value)
        self.is_numbered = is_numbering(labels(value, 0 if is_row else 1))

    def place(self, columns: Columns, among: Array) -> sp.csr_array | Stencil:
        """The matrix for these columns."""
        if self.is_numbered:
            check_numbering([columns.names[j] for j in among], "The operator")
        matrix = self.matrix(len(among))
        return Stencil.of(matrix) or matrix

    def matrix(self, n: int) -> sp.csr_array:
        if self.entries.shape[1] != n:
            raise SpecError(
                f"The operator has shape {self.entries.shape}, but it needs {n} columns, one a coefficient."
            )
        return self.entries

    def symbol(self) -> str:
        return "L"

    def _identity(self) -> tuple[Any, ...]:
        parts: tuple[Array, ...] = (self.entries.indptr, self.entries.indices, self.entries.data)
        return (self.entries.shape, *(part.astype(float).tobytes() for part in parts))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matrix) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return "<{} × {} matrix>".format(*self.entries.shape)


Operator: TypeAlias = Difference | Matrix


def operator_and_columns(operator: Any, on: Any, what: str) -> tuple[Operator | None, tuple[Key, ...] | None]:
    """The frozen forms of `operator` and `on`. A dict, or an operator with labelled columns, brings its own `on`."""
    operator = in_memory(operator)
    on = None if on is None else keys(on, f"{what}'s `on`")
    mapping = by_name(operator, f"{what}'s operator")
    names = labels(operator, 1) if mapping is None else tuple(mapping)
    if names is not None and (mapping is not None or not is_numbering(names)):
        if on is not None and list(map(str, on)) != list(map(str, names)):
            raise SpecError(f"{what}'s operator names its own columns; leave out on={brief(on)}.")
        on = keys(names, f"{what}'s operator")
    if not (operator is None or isinstance(operator, Difference | Matrix)):
        operator = Matrix(operator if mapping is None else list(mapping.values()), f"{what}'s operator")
    return operator, on


def row_values(value: Any, operator: Operator | None, default: float, what: str) -> Values:
    """`values`, put in the order of the operator's rows if both have labels. Rows left out get `default`."""
    rows = operator.row_labels if isinstance(operator, Matrix) else None
    if rows is None:
        return values(value, what)
    found = values(np.asarray(value) if labels(value) == rows else value, what)
    if isinstance(found, Numbered):
        check_numbering(rows, what)
    if not isinstance(found, Keyed):
        return found
    given = [str(key) for key, _ in found.pairs]
    known = set(rows)
    if positions := [key for key, _ in found.pairs if isinstance(key, int)]:
        if known.isdisjoint(given) or is_numbering(rows):
            return found
        raise SpecError(f"{what} gives {positions}, which may be positions or the rows' labels. Write labels as text.")
    if strangers := [label for label in given if label not in known]:
        raise SpecError(
            f"{what} names the row {strangers[0]!r}, which the operator lacks. {suggestion(strangers[0], rows)}"
        )
    return tuple(default if place == ABSENT else found.pairs[place][1] for place in places(given, rows, what))
