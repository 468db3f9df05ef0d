"""Square roots of XᵀX + diag(ridge), by Cholesky, QR or SVD: cheapest first, most stable last."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
from scipy.linalg import LinAlgError, blas, lapack, svd

from .interrupts import check_time, interruptibly
from .matrices import EPS, Array, or_one, squares

Decomposition: TypeAlias = Literal["cholesky", "qr", "svd"]

TINY = 1e-300  # stands in for 0 as a divisor or a pivot: its reciprocal is still finite
QR_BLOCK = 32  # LAPACK's usual block size, which affects only speed
# A Cholesky factorisation with more rows than the first takes seconds, so it goes in panels and can be interrupted.
LONG_CHOLESKY, PANEL_ROWS = 3000, 384
LONG_QR, QR_PANEL = 2e10, 64  # likewise for QR, by rows · columns²
LONG_SVD = 2e9
# Empirical: above the rounding errors that QR and SVD leave of an exact dependence, yet below real singular values.
RANK_TOLERANCE = 6 * EPS


def negligible(rows: int, columns: int) -> float:
    """A singular value below this is rounding error, for a matrix whose columns have unit length."""
    growth = max(1, np.log10(rows + 1) - 1)  # errors grow slowly with the rows, which are summed in blocks
    return RANK_TOLERANCE * float(np.sqrt(columns) * growth)  # √columns is the matrix's Frobenius norm


@dataclass(frozen=True)
class Root:
    """An R with RᵀR = H, held as an upper triangle or as its pseudo-inverse."""

    matrix: Array
    inverted: bool = False

    def whiten(self, g: Array) -> Array:
        """R⁻ᵀ g."""
        return self.matrix.T @ g if self.inverted else lapack.dtrtrs(self.matrix, g, trans=1)[0]

    def solve(self, g: Array) -> Array:
        """H⁻¹ g."""
        return self.matrix @ self.whiten(g) if self.inverted else lapack.dpotrs(self.matrix, g)[0]

    def condition(self) -> float:
        """An estimate of the triangle's condition number once its columns have unit length."""
        unit = self.matrix / or_one(np.sqrt(squares(self.matrix)))
        reciprocal = lapack.dpocon(unit, 1.0)[0]  # of RᵀR's condition number, which is the square of R's
        return float(1 / np.sqrt(max(reciprocal, TINY)))


def cholesky(H: Array) -> Root:
    """The root of H, which is overwritten."""
    if len(H) > LONG_CHOLESKY:
        return _cholesky_in_panels(H)
    upper, failed = lapack.dpotrf(H.T, overwrite_a=True)
    if failed or not math.isfinite(upper[-1, -1]):
        raise LinAlgError("the matrix is singular to working precision")
    return Root(upper)


def _cholesky_in_panels(H: Array) -> Root:
    """The left-looking form, which builds Rᵀ in H."""
    for start in range(0, len(H), PANEL_ROWS):
        check_time()
        own, below = slice(start, start + PANEL_ROWS), slice(start + PANEL_ROWS, None)
        panel = H[start:, own] - H[start:, :start] @ H[own, :start].T
        corner = cholesky(panel[:PANEL_ROWS]).matrix
        H[own, own], H[own, below] = corner.T, 0
        if len(panel) > PANEL_ROWS:
            H[below, own] = blas.dtrsm(1.0, corner, panel[PANEL_ROWS:].T, trans_a=1, overwrite_b=True).T
    return Root(H.T)


def triangle(X: Array) -> Array:
    """The R of X = QR."""
    rows = min(X.shape)
    if X.size * rows > LONG_QR:
        return _triangle_in_panels(np.array(X, order="F"))
    return np.triu(lapack.dgeqrt(min(rows, QR_BLOCK), X)[0][:rows])


def _triangle_in_panels(X: Array) -> Array:
    """Householder's method as LAPACK does it, overwriting X."""
    rows = min(X.shape)
    for start in range(0, rows, QR_PANEL):
        check_time()
        stop = min(start + QR_PANEL, rows)
        reflectors, T, _ = lapack.dgeqrt(stop - start, X[start:, start:stop])
        X[start:, start:stop] = reflectors
        if stop < X.shape[1]:
            # Rows of zeros on top let the product work in place on whole columns, which are contiguous.
            V = np.zeros((len(X), stop - start), order="F")
            V[start:] = np.tril(reflectors, -1) + np.eye(*reflectors.shape)
            blas.dgemm(-1.0, V, np.triu(T).T @ (V.T @ X[:, stop:]), 1.0, X[:, stop:], overwrite_c=True)
    return np.triu(X[:rows])


def singular(X: Array, rows: int | None = None) -> tuple[Array, Array, Array, Array]:
    """U, s, Vᵀ and the column lengths D with X = U diag(s) Vᵀ diag(D), leaving out what is only rounding error.

    If X is the triangular factor of a taller matrix, `rows` is the height of that.
    """
    lengths = or_one(np.sqrt(squares(X)))
    decompose = partial(np.linalg.svd, X / lengths, full_matrices=False)
    try:
        U, s, Vt = interruptibly(decompose) if X.size * min(X.shape) > LONG_SVD else decompose()
    except LinAlgError:  # the fast driver fails to converge on a few matrices
        U, s, Vt = svd(X / lengths, full_matrices=False, lapack_driver="gesvd")
    kept = s > negligible(rows or len(X), X.shape[1])
    return U[:, kept], s[kept], Vt[kept], lengths


def root(X: Array, ridge: Array | float, how: Decomposition) -> Root:
    """The root of XᵀX + diag(ridge)."""
    n = X.shape[1]
    if how == "cholesky":
        H = X.T @ X
        H.flat[:: n + 1] += ridge
        return cholesky(H)
    needs_ridge_rows = np.any(ridge) or len(X) < n  # even rows of zeros serve to make the triangle square
    upper = triangle(np.vstack([X, np.eye(n) * np.sqrt(ridge)]) if needs_ridge_rows else X)
    if how == "qr":
        return Root(upper)
    _, s, Vt, lengths = singular(upper, len(X))
    return Root(Vt.T / s / lengths[:, None], inverted=True)
