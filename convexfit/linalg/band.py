"""Cholesky's factorisation of SᵀWS + ρ where, in some order of the variables, that is a band with a thin border.

Differences give a band as they stand. A helper variable for each coefficient or group joins it once it is put beside
them. A variable that meets all the others, such as the bound in an L∞ norm, goes in the border.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError, lapack

from .coupling import Coupling
from .matrices import Array
from .products import Products, term_counts
from .roots import cholesky

# Empirical, for speed.
WIDEST_REORDERED_BAND = 64  # it spares a sparse solve for each dense row, so even a wide one pays
WIDEST_BORDER = 8


class BandRoot:
    """The root [[U, C], [0, R]] of the matrix in this `order`, given its top left `band` and its last rows."""

    def __init__(self, order: Array | slice, band: Array, border: Array) -> None:
        U, failed = lapack.dpbtrf(band, overwrite_ab=True)
        if failed:
            raise LinAlgError("the banded matrix is singular to working precision")
        # LAPACK is twice as quick with a diagonal of ones, so U's is divided out of its columns.
        self._order, self._scales = order, 1 / U[-1]
        self._unit = np.multiply(U, self._scales, out=U)
        self._corner = None
        if len(border):
            self._C = self._forward(border[:, : U.shape[1]].T)
            self._corner = cholesky(border[:, U.shape[1] :] - self._C.T @ self._C)  # which reads the lower triangle

    def _forward(self, g: Array) -> Array:
        """U⁻ᵀ g."""
        return lapack.dtbtrs(self._unit, (g.T * self._scales).T, trans="T", diag="U", overwrite_b=True)[0]

    def whiten(self, g: Array) -> Array:
        """The inverse of the root's transpose times g, a vector or columns."""
        g = g[self._order]
        head = self._forward(g[: len(self._scales)])
        if self._corner is None:
            return head
        return np.concatenate([head, self._corner.whiten(g[len(head) :] - self._C.T @ head)])

    def solve(self, g: Array) -> Array:
        """The matrix's inverse times the vector g."""
        u, n = self.whiten(g), len(self._scales)
        if self._corner is not None:
            u[n:] = lapack.dtrtrs(self._corner.matrix, u[n:])[0]
            u[:n] -= self._C @ u[n:]
        u[:n] = lapack.dtbtrs(self._unit, u[:n], diag="U")[0] * self._scales
        x = np.empty(len(u))
        x[self._order] = u
        return x


def band_root(H: sp.sparray, width: int, damping: float, floor: Array | float) -> BandRoot:
    """Of one matrix that is a band as it stands. That is quicker than to list its products for many."""
    band = np.zeros((width + 1, H.shape[0]), order="F")
    for k in range(width + 1):
        band[width - k, k:] = H.diagonal(k)
    band[-1] += damping * band[-1] + floor
    return BandRoot(slice(None), band, band[:0])


class Band:
    """Factorises for one pattern and many weights. The last `border` variables of `order` are outside the band."""

    def __init__(self, products: Products, n: int, order: Array | slice = slice(None), border: int = 0) -> None:
        self._products, self._order, self._n, self._inner = products, order, n, n - border
        positions = np.empty(n, products.i.dtype)
        positions[order] = np.arange(n)
        i, j = positions[products.i], positions[products.j]
        is_lower = i >= j
        i, j = i[is_lower].astype(int), j[is_lower].astype(int)
        is_inner = i < self._inner
        self.width = int((i - j).max(initial=0, where=is_inner))
        # One vector holds LAPACK's band, column by column, and then the border's rows.
        self._band_size = (self.width + 1) * self._inner
        places = np.where(is_inner, (i + 1) * self.width + j, self._band_size + (i - self._inner) * n + j)
        self._assembly = products.onto(places, self._band_size + border * n, is_lower)

    @staticmethod
    def reordered(S: sp.csr_array, coupling: Coupling | None) -> Band | None:
        """In the reverse Cuthill-McKee order, if that gives a narrow band."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        n, counts = S.shape[1], term_counts(S, coupling)
        if counts @ counts > 4 * WIDEST_REORDERED_BAND * n:  # twice the entries of the widest band
            return None
        products = Products(S, coupling)
        graph = sp.csr_array((np.ones(len(products.i), bool), (products.i, products.j)), (n, n))
        is_hub = np.diff(graph.indptr) > 2 * WIDEST_REORDERED_BAND + 1  # more neighbours than a band allows
        hubs, others = np.flatnonzero(is_hub), np.flatnonzero(~is_hub)
        if len(hubs) > WIDEST_BORDER:
            return None
        inner = reverse_cuthill_mckee(graph[others][:, others] if len(hubs) else graph, symmetric_mode=True)
        band = Band(products, n, np.append(others[inner], hubs), len(hubs))
        return band if band.width <= WIDEST_REORDERED_BAND else None

    def factor(self, D: Array, damping: float, floor: Array | float, coupling: Coupling | None = None) -> BandRoot:
        """ρ is `floor` plus `damping` times the diagonal."""
        entries, inner = self._assembly @ self._products.weights(D, coupling), self._inner
        band = entries[: self._band_size].reshape(inner, -1).T
        border = entries[self._band_size :].reshape(-1, self._n)
        floor = (floor + np.zeros(self._n))[self._order]
        band[-1] += damping * band[-1] + floor[:inner]
        corner_diagonal = np.einsum("ii->i", border[:, inner:])  # a view
        corner_diagonal += damping * corner_diagonal + floor[inner:]
        return BandRoot(self._order, band, border)
