"""The same rows, changed a little: with a column of ones, or with a number taken off b."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import is_dense
from ..problem.block import Block
from ..problem.data import Data, Streamed, T, add
from ..spec.columns import Columns


def with_ones(data: Data) -> Data:
    """The data with a last column of ones, whose coefficient is an intercept that a penalty can reach."""
    return _changed(data, _append_ones, Columns(data.columns.count + 1))


def shifted(data: Data, intercept: float) -> Data:
    """The data with a fixed intercept taken off b."""
    return _changed(data, partial(_subtract, intercept), data.columns)


def _append_ones(block: Block) -> Block:
    ones = np.ones((len(block.b), 1))
    A = np.hstack([block.A, ones]) if is_dense(block.A) else sp.hstack([block.A, sp.csr_array(ones)], format="csr")
    return Block(A, block.b, block.w, block.first)


def _subtract(intercept: float, block: Block) -> Block:
    return Block(block.A, block.b - intercept, block.w, block.first)


def _changed(data: Data, change: Callable[[Block], Block], columns: Columns) -> Data:
    if data.streamed:
        return _Changed(data, change, columns)
    block = change(data.block)
    return Data(block.A, block.b, block.w, columns)


class _Changed(Streamed):
    """Streamed data whose blocks are changed as they are read."""

    def __init__(self, source: Data, change: Callable[[Block], Block], columns: Columns) -> None:
        super().__init__(SimpleNamespace(shape=(source.A.shape[0], columns.count)), source.b, source.w, columns)
        self._source, self._change = source, change

    def fold(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        return self._source.fold(partial(_after, self._change, function), merge)

    def residuals(self, z: Any, exact: bool) -> None:
        """Fits to changed data never reach the user, so nobody asks for their residuals."""


def _after(change: Callable[[Block], Block], function: Callable[[Block], T], block: Block) -> T:
    return function(change(block))
