"""The system of `linalg/newton.py` for a band with a few more columns, under weights that span many decades."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError

from ...linalg.matrices import Array, or_one
from ...linalg.sparse import Solve, SparseRows

DAMPING = 1e-12  # of a border column's weight, since the band may be able to stand in for it, as for an intercept


class Bordered:
    """The border is eliminated by its Schur complement. Among the band's columns it would fill in the factors."""

    def __init__(self, M: sp.csr_array, is_in_band: Array) -> None:
        self.is_in_band, self.border = is_in_band, M[:, ~is_in_band].toarray().T
        self.band = SparseRows(M[:, is_in_band])

    def factor(self, D: Array, is_rough: bool) -> Solve:
        """With `is_rough`, through the normal equations if they have a Cholesky factor."""
        inner, border = self._of_band(D, is_rough), self.border
        if not len(border):
            return inner
        no_gradient = np.zeros(self.band.S.shape[1])
        Z, Y = map(np.array, zip(*(inner(no_gradient, column) for column in border), strict=True))
        schur = border @ Y.T + np.diag(DAMPING * or_one(border**2 @ D))

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            within, dy = inner(g[self.is_in_band], e)
            outside, dz = -np.linalg.solve(schur, g[~self.is_in_band] + border @ dy), np.empty(len(g))
            dz[self.is_in_band], dz[~self.is_in_band] = within + outside @ Z, outside
            return dz, dy + outside @ Y

        return solve

    def _of_band(self, D: Array, is_rough: bool) -> Solve:
        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            dz = -inverse(g + self.band.transposed @ (D * e))
            return dz, D * (e + self.band.S @ dz)

        if is_rough:
            with suppress(LinAlgError):
                inverse = self.band.inverse(D, 0.0, 0.0)
                return solve
        return self.band.pivoted(D, 0.0)
