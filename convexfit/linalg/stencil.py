"""A matrix whose rows are one short row moved along, as plain differences are. Products with it are convolutions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view

from . import precise
from .matrices import Array, Matrix
from .runs import runs

WIDEST_STENCIL = 10  # NumPy convolves fast with up to this many numbers


@dataclass(frozen=True, eq=False)
class Stencil:
    """Row i holds `entries` in the columns i, i + 1, …, for as many rows as fit into n columns."""

    entries: Array
    n: int

    ndim = 2

    @staticmethod
    def of(matrix: sp.csr_array) -> Stencil | None:
        """None unless the matrix has this form."""
        rows, n = matrix.shape
        width, places, entries = n - rows + 1, matrix.indices, matrix.data
        if not 1 < width <= WIDEST_STENCIL or (np.diff(matrix.indptr) != width).any():
            return None
        slides = np.array_equal(places[:width], np.arange(width)) and (places[width:] - places[:-width] == 1).all()
        return Stencil(entries[:width], n) if slides and np.array_equal(entries[width:], entries[:-width]) else None

    @property
    def shape(self) -> tuple[int, int]:
        return self.n - len(self.entries) + 1, self.n

    @cached_property
    def matrix(self) -> sp.csr_array:
        return sliding_rows(np.tile(self.entries, (self.shape[0], 1)))

    def toarray(self) -> Array:
        # Rows that are read one place longer than they are written move along by one.
        rows, n = self.shape
        padded = np.zeros((rows, n + 1))
        padded[:, : len(self.entries)] = self.entries
        return padded.ravel()[: rows * n].reshape(rows, n)

    def matvec(self, x: Array) -> Array:
        """For one vector."""
        return np.correlate(x, self.entries)

    def precise_matvec(self, x: Array) -> precise.Pair:
        """To about twice float64's precision."""
        if self.shape[0] == 1:  # a sum, which may have any width
            return precise.product(self.entries[None], x)
        high, low = np.empty((2, self.shape[0]))
        for run in runs(high):
            terms = (precise.times(entry, (x[k : k + len(high)][run], 0.0)) for k, entry in enumerate(self.entries))
            high[run], low[run] = reduce(precise.add, terms)
        return high, low

    def add_rmatvec(self, y: Array, total: Array) -> None:
        """total += matrixᵀ y, for one vector."""
        if len(y) == 1:
            total[: self.n] += y * self.entries
            return
        for run in runs(y):
            part = np.convolve(y[run], self.entries)
            total[run.start : run.start + len(part)] += part

    def __abs__(self) -> Stencil:
        return Stencil(abs(self.entries), self.n)

    def __neg__(self) -> Stencil:
        return Stencil(-self.entries, self.n)


def sliding_rows(entries: Array) -> sp.csr_array:
    """The matrix whose row i holds entries[i] in the columns i, i + 1, …"""
    rows, width = entries.shape
    columns = np.arange(rows)[:, None] + np.arange(width)
    return sp.csr_array((entries.ravel(), columns.ravel(), np.arange(rows + 1) * width), (rows, rows + width - 1))


def along_axes(entries: Array, shape: tuple[int, ...]) -> sp.csr_array:
    """The rows that hold `entries` along an axis of a row-major array: axis by axis, wherever they fit."""
    width = len(entries)
    pixels = np.arange(np.prod(shape)).reshape(shape)
    windows = (sliding_window_view(pixels, width, axis) for axis, size in enumerate(shape) if size >= width)
    columns = np.concatenate([each.ravel() for each in windows])
    rows = len(columns) // width
    return sp.csr_array((np.tile(entries, rows), columns, np.arange(rows + 1) * width), (rows, pixels.size))


def written_out(linear: Matrix | Stencil) -> Matrix:
    return linear.matrix if isinstance(linear, Stencil) else linear
