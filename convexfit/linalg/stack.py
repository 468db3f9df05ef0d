"""A matrix of sparse rows above dense rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .matrices import Array, Matrix, dense, is_dense, squares, stacked


@dataclass(frozen=True)
class Stack:
    """Penalties and constraints are mostly sparse while data is mostly dense; each part keeps its own storage."""

    sparse: sp.csr_array | None
    dense: Array

    @staticmethod
    def of(top: Matrix, bottom: Matrix) -> Stack:
        """With each part stored as it is given, except that a sparse `bottom` makes every row sparse."""
        if not is_dense(bottom):
            return Stack(stacked([top, bottom]), np.empty((0, bottom.shape[1])))
        if not top.shape[0]:
            return Stack(None, bottom)
        if is_dense(top):
            return Stack(None, _concatenated(top, bottom))
        return Stack(top, bottom)

    @staticmethod
    def apart(top: Matrix, bottom: Matrix) -> Stack:
        """With `top` sparse and `bottom` dense, whatever their sizes."""
        return Stack(sp.csr_array(top), dense(bottom))

    @cached_property
    def split(self) -> int:
        """The number of sparse rows."""
        return 0 if self.sparse is None else self.sparse.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.split + len(self.dense), self.dense.shape[1]

    @cached_property
    def _transposed(self) -> Matrix:
        return None if self.sparse is None else self.sparse.T

    def matvec(self, z: Array) -> Array:
        """M @ z."""
        if self.sparse is None:
            return self.dense @ z
        return np.concatenate([self.sparse @ z, self.dense @ z]) if len(self.dense) else self.sparse @ z

    def rmatvec(self, y: Array) -> Array:
        """Mᵀ @ y."""
        if self.sparse is None:
            return y @ self.dense
        return self._transposed @ y[: self.split] + y[self.split :] @ self.dense

    def joined(self) -> Matrix:
        """All rows in one matrix."""
        if self.sparse is None:
            return self.dense
        return stacked([self.sparse, self.dense]) if len(self.dense) else self.sparse

    @cached_property
    def row_squares(self) -> Array:
        """Each row's squared length."""
        return np.concatenate([squares(part.T) for part in (self.sparse, self.dense) if part is not None])


def _concatenated(top: Array, bottom: Array) -> Array:
    """The rows of both, in the memory order of `bottom`."""
    result = np.empty_like(bottom, shape=(len(top) + len(bottom), top.shape[1]))
    return np.concatenate([top, bottom], out=result)
