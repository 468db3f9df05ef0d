"""Block matrices, in which scalars and 1-D vectors take the shape that fits."""

from __future__ import annotations

from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from ..errors import SpecError
from ..spec.arguments import brief, numbers
from .trees import Node, written
from .variables import is_written_as_row


def blocks(rows: Any) -> Any:
    """A matrix from a list of rows of blocks, as `blocks([[t, e], [e, np.eye(n)]])` for YALMIP's `[t e'; e eye(n)]`.

    A 1-D vector becomes a row or a column, whichever fits, and a column if both do. The `.T` of an `sdpvar` is a row. A
    scalar fills its block, except that only 0 may fill a square one: write `t * np.eye(n)` there.
    """
    is_table = isinstance(rows, list | tuple) and all(isinstance(row, list | tuple) and len(row) for row in rows)
    if not is_table or not rows:
        raise SpecError(f"blocks takes a list of rows, each a list, as in blocks([[t, e], [e, I]]); got {brief(rows)}.")
    if len({len(row) for row in rows}) > 1:
        raise SpecError(
            f"Every row needs the same number of blocks; got {[len(row) for row in rows]}. "
            "For a block that spans several, nest one call of blocks in another."
        )
    grid = [[_block(given) for given in row] for row in rows]
    layout = _Layout(grid)
    return cp.bmat([[layout.shaped(i, j) for j in range(len(row))] for i, row in enumerate(grid)])


def _block(given: Any) -> Node:
    if isinstance(given, list | tuple) and any(isinstance(each, cp.Expression | list | tuple) for each in given):
        given = blocks(given) if all(isinstance(each, list | tuple) for each in given) else cp.hstack(given)
    if not isinstance(given, cp.Expression):
        given = cp.Constant(given if sp.issparse(given) or np.iscomplexobj(given) else numbers(given, "A block"))
    if given.ndim > 2 or not given.size:
        raise SpecError(f"A block must be a scalar, a vector or a matrix, and not empty; got shape {given.shape}.")
    return cp.reshape(given, (1, given.size), order="F") if is_written_as_row(given) else given


def _is_zero(block: Node) -> bool:
    return isinstance(block, cp.Constant) and block.ndim == 0 and block.value == 0


class _Layout:
    """The height of each row of blocks and the width of each column. 0 stands for a size that is not yet known."""

    def __init__(self, grid: list[list[Node]]) -> None:
        self._grid = grid
        self._heights, self._widths = [0] * len(grid), [0] * len(grid[0])
        places = list(product(range(len(grid)), range(len(grid[0]))))
        self._vectors = [(i, j) for i, j in places if grid[i][j].ndim == 1]
        scalars = [(i, j) for i, j in places if grid[i][j].ndim == 0]
        zeros = [(i, j) for i, j in scalars if _is_zero(grid[i][j])]
        # From what is certain to what is only usual.
        for i, j in places:
            if grid[i][j].ndim == 2:
                self._settle(i, j, *grid[i][j].shape)
        self._orient_vectors()
        for i, j in scalars:
            if not _is_zero(grid[i][j]):
                self._guess(i, j, 1, 1)
        for i, j in self._vectors:
            self._square_diagonal(zeros)
            self._guess(i, j, grid[i][j].size, 1)
        self._square_diagonal(zeros)
        for i, j in zeros:
            self._guess(i, j, 1, 1)

    def _settle(self, i: int, j: int, height: int, width: int) -> None:
        """Set the sizes that are still unknown."""
        self._heights[i] = self._heights[i] or height
        self._widths[j] = self._widths[j] or width

    def _guess(self, i: int, j: int, height: int, width: int) -> None:
        if not (self._heights[i] and self._widths[j]):
            self._settle(i, j, height, width)
            self._orient_vectors()

    def _orient_vectors(self) -> None:
        """Either side of a vector's block decides the other."""
        while half_known := [(i, j) for i, j in self._vectors if bool(self._heights[i]) != bool(self._widths[j])]:
            for i, j in half_known:
                known = self._heights[i] or self._widths[j]
                other = self._grid[i][j].size if known == 1 else 1
                self._settle(i, j, other, other)

    def _square_diagonal(self, zeros: list[tuple[int, int]]) -> None:
        """In a square table, a zero on the diagonal is a square block."""
        if len(self._heights) == len(self._widths):
            for i, j in zeros:
                if i == j and (known := self._heights[i] or self._widths[j]):
                    self._guess(i, j, known, known)

    def shaped(self, i: int, j: int) -> Node:
        block = self._grid[i][j]
        height, width = shape = self._heights[i], self._widths[j]
        if _is_zero(block):
            block = cp.Constant(sp.csr_array(shape))
        if block.shape == shape:
            # Before 1.10, cvxpy cannot evaluate a stack of sparse blocks. The value of a reshaped one is dense.
            is_sparse = isinstance(block, cp.Constant) and sp.issparse(block.value)
            return cp.reshape(block, shape, order="F") if is_sparse else block
        if block.ndim < 2 and 1 in shape and block.size == height * width:
            return cp.reshape(block, shape, order="F")
        if block.ndim == 0 and height != width:
            return block * np.ones(shape)
        advice = (
            f"Multiply it by np.eye({height}) or by np.ones({shape})."
            if block.ndim == 0
            else "The blocks of a row need one height, and those of a column one width."
        )
        raise SpecError(
            f"The block at [{i}][{j}], {written(block)}, has shape {block.shape}, "
            f"but the others leave it {height} × {width}. {advice}"
        )
