"""Linear maps of the coefficients, for penalties and constraints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from ..errors import SpecError
from .arguments import Array, Key, brief, by_name, freeze, keys, numbers, whole


@dataclass(frozen=True, repr=False)
class Difference:
    """Differences of neighbouring coefficients, taken `order` times.

    On a `grid` these are divided differences times order!, which estimate the derivative of that order. On the grid
    0, 1, 2, … they equal the plain differences.
    """

    order: int = 1
    grid: Any = None

    def __post_init__(self) -> None:
        freeze(self, order=whole(self.order, "Difference's order", 1))
        if self.grid is not None:
            grid = numbers(self.grid, "Difference's grid")
            if grid.ndim != 1 or not np.isfinite(grid).all() or (np.diff(grid) <= 0).any():
                raise SpecError(f"Difference's grid must be finite and strictly increasing; got {brief(self.grid)}.")
            freeze(self, grid=tuple(grid.tolist()))

    def matrix(self, n: int) -> sp.csr_array:
        if self.order >= n:
            raise SpecError(f"{self!r} needs more than {self.order} coefficients; there are {n}. Lower the order.")
        grid = np.arange(n) if self.grid is None else np.array(self.grid)
        if len(grid) != n:
            raise SpecError(f"Difference's grid has {len(grid)} points for {n} coefficients. Give one for each.")
        bands = np.ones((1, n))
        for k in range(1, self.order + 1):
            ahead, behind = np.pad(bands[:, 1:], ((1, 0), (0, 0))), np.pad(bands[:, :-1], ((0, 1), (0, 0)))
            bands = (ahead - behind) * (k / (grid[k:] - grid[:-k]))
        width, rows = bands.shape
        columns = np.arange(rows)[:, None] + np.arange(width)
        return sp.csr_array((bands.T.ravel(), columns.ravel(), np.arange(rows + 1) * width), shape=(rows, n))

    def symbol(self) -> str:
        return "D" + str(self.order).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")) * (self.order > 1)

    def __repr__(self) -> str:
        return f"Difference({self.order}{f', grid={brief(self.grid)}' if self.grid else ''})"


class Matrix:
    """A private copy of the user's dense or sparse operator. Equal entries make equal operators."""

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
    """The frozen forms of `operator` and `on`. A dict, or a frame with named columns, brings its own `on`."""
    mapping = by_name(operator)
    names = list(getattr(operator, "columns", ()) if mapping is None else mapping)
    if mapping is not None or (names and all(isinstance(name, str) for name in names)):
        if on is not None:
            raise SpecError(f"{what}'s operator names its own columns; leave out on={brief(on)}.")
        operator, on = operator if mapping is None else list(mapping.values()), names
    if not (operator is None or isinstance(operator, Difference | Matrix)):
        operator = Matrix(operator, f"{what}'s operator")
    return operator, None if on is None else keys(on, f"{what}'s `on`")
