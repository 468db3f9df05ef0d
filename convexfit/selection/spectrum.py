"""Ridge and Tikhonov regression for every λ from one singular value decomposition.

A change of basis makes the penalty a plain sum of squares of some coordinates, and leaves the others free. With the
free columns projected off, the penalised ones are U diag(s) Vᵀ, and the fit for λ shrinks each direction of U by
s² / (s² + λ).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack, svd

from ..linalg.matrices import EPS, Array, Matrix, dense, is_dense, or_one, scaled, squares
from ..linalg.roots import negligible, singular
from ..problem.block import Block
from ..problem.data import Data
from ..problem.penalised import Penalised, unweighted
from ..problem.survey import survey

LARGEST_DECOMPOSITION = 5000  # rows or columns, whichever are fewer; with an operator, columns
SLOW_SVD = 1000  # rows of a factor
SMALL_SPARSE = 1 << 22  # entries, zeros included


def decomposable(form: Penalised, data: Data) -> bool:
    n = data.columns.count
    size = n if form.operator is not None or data.streamed else min(data.A.shape)
    return not form.l1.any() and max(size, len(form.unpenalised)) <= LARGEST_DECOMPOSITION


class Spectrum:
    """`values` are the s², descending and positive. A point z is the coefficients and then any intercept."""

    basis: Array | None
    firm: int | None = None  # how many values are well above the rounding error of their columns
    least_lam = 0.0  # below it, `residuals` has too few digits

    def __init__(self, form: Penalised, data: Data) -> None:
        self.form, self.data = form, data
        n = data.columns.count
        self.rows = survey(data, form.intercept).rows
        self.tall = data.streamed or self.rows > n + form.intercept
        X, ones, y = unweighted(data, form.intercept, self.tall)
        self.basis, weights = (None, form.l2) if form.operator is None else _diagonalised(form.operator)
        self.free, self.stretch = np.flatnonzero(weights == 0), 1 / np.sqrt(np.where(weights > 0, weights, np.inf))
        if self.basis is None:
            F, sizes = dense(X[:, self.free]), np.sqrt(squares(X))
        else:
            X, sizes = X @ self.basis, np.sqrt(squares(X)) @ abs(self.basis)
            X *= np.sqrt(squares(X)) > 8 * negligible(self.rows, n) * sizes  # a direction that A does not see
            F = X[:, self.free]
        self.Q, s, Vt, lengths = singular(np.column_stack([F, ones]), self.rows)
        self.to_free = (Vt / lengths / s[:, None]).T  # F @ to_free = Q
        self.y, self.overlap = y, (self.Q.T @ X) * self.stretch
        # V diag(s) = (turn @ spanning)ᵀ. For wide data it is cheaper never to form the product.
        self.U, self.values, self.turn, self.spanning = self._decompose(X, sizes * self.stretch)
        self.moments = (y - self.Q @ (y @ self.Q)) @ self.U

    def _decompose(self, X: Matrix, sizes: Array) -> tuple[Array, Array, Array, Matrix]:
        Q, rank = self.Q, len(self.Q) - self.Q.shape[1]
        if rank <= 0 or not sizes.any():
            return np.zeros((len(Q), 0)), np.zeros(0), np.zeros((0, 0)), np.zeros((0, len(sizes)))
        P = np.multiply(X, self.stretch, order="C") if is_dense(X) else scaled(X, None, self.stretch)
        for _ in range(2 if is_dense(P) and Q.size else 0):
            P = blas.dgemm(-1, P.T @ Q, Q.T, 1, P.T, overwrite_c=True).T
        if not self.tall or len(P) > SLOW_SVD:
            K = dense(P @ P.T)
            size = np.trace(K)
            K -= Q @ (Q.T @ K)  # a sparse P was left unprojected
            K -= (K @ Q) @ Q.T
            values, U = np.linalg.eigh(K)
            values, U = values[::-1][:rank], U[:, ::-1][:, :rank]
            # A Gram matrix is safe if it is far from singular. A large sparse matrix has no other way.
            safe = values[-1] > 1e-8 * size
            if safe or (not is_dense(P) and P.shape[0] * P.shape[1] > SMALL_SPARSE):
                U, self.least_lam = U[:, values > 8 * EPS * size], 0.0 if safe else 1e-10 * size
                U -= Q @ (Q.T @ U)
                return U, values[: U.shape[1]], U.T, P
            if not is_dense(P):
                return self._decompose(dense(X), sizes)
        U, s, V = _graded_svd(P, sizes, negligible(self.rows, len(sizes)), rank)
        self.firm = int(np.flatnonzero(s > 1e-5 * np.sqrt(squares(V * sizes[:, None]))).max(initial=0)) + 1
        return U, s**2, np.diag(s), V.T

    def points(self, lams: Array) -> tuple[Array, Array]:
        """The coefficients, one row per λ, and the intercepts."""
        return self._lifted(self.moments / (self.values + lams[:, None]), self.y @ self.Q)

    def _lifted(self, shares: Array, along: Array) -> tuple[Array, Array]:
        """The points whose predictions are U (values · shares) + Q along, for each row of shares."""
        x = np.ascontiguousarray(shares @ self.turn @ self.spanning)
        free = (along - x @ self.overlap.T) @ self.to_free.T
        x *= self.stretch
        x[:, self.free] = free[:, : len(self.free)]
        return x if self.basis is None else x @ self.basis.T, free[:, -1] if self.form.intercept else np.zeros(len(x))

    def freedom_left(self, lams: Array) -> Array:
        """The rows less the trace of the hat matrix."""
        unused = self.rows - self.Q.shape[1] - len(self.values)
        return unused + (lams[:, None] / (self.values + lams[:, None])).sum(axis=1)

    @cached_property
    def _directions(self) -> tuple[Array, Array]:
        """The points whose predictions are the columns of U and of Q."""
        k, f = len(self.values), self.Q.shape[1]
        return self._lifted(np.eye(k + f, k) / self.values, np.eye(k + f, f, -k))

    def residuals(self, lams: Array, leave_out: bool, block: Block) -> Iterator[tuple[Block, Array]]:
        """Runs of rows with their residuals, one column per λ. To `leave_out` is to divide by 1 − leverage.

        That is NaN where a row alone decides some coefficient, so that its leverage is 1.
        """
        k, left = len(self.values), (lams[:, None] / (self.values + lams[:, None])).T
        moments = np.concatenate([self.moments, self.y @ self.Q])
        step = 512 if self.tall else len(block.b)
        A = block.A if is_dense(block.A) else block.A.tocsr()
        for start in range(0, len(block.b), step):
            rows = slice(start, start + step)
            part = Block(A[rows], block.b[rows], block.weights[rows])
            if self.tall:
                U = part.A @ self._directions[0].T + self._directions[1]
            else:
                U = np.column_stack([self.U, self.Q]) / np.sqrt(part.weights)[:, None]
            # What no λ changes is kept apart from the rest, and is exactly 0 for a row that can be fitted exactly.
            squared = U * U
            outside = 1 / part.weights - squared.sum(axis=1)
            real = outside * part.weights > 1e-11
            r = U[:, :k] @ (left * self.moments[:, None])
            r += ((part.b - U @ moments) * real)[:, None]
            if leave_out:
                slack = squared[:, :k] @ left
                slack += (outside * real)[:, None]
                slack *= part.weights[:, None]
                r /= slack
                r[squared[:, k:].sum(axis=1) * part.weights > 1 - 1e-9] = np.nan
            r[:, lams < self.least_lam] = np.nan
            yield part, r


def _diagonalised(operator: Matrix) -> tuple[Array, Array]:
    """A basis, and weights with ‖operator @ basis @ y‖² = Σ weights · y²."""
    lengths = or_one(np.sqrt(squares(operator)))
    touched = np.flatnonzero(squares(operator))
    basis, weights = np.diag(1 / lengths), np.zeros(len(lengths))
    if len(touched):
        L = dense(operator[:, touched]) / lengths[touched]
        _, s, Vt = svd(L, full_matrices=len(L) < len(touched))
        basis[np.ix_(touched, touched)] = Vt.T / lengths[touched, None]
        weights[touched[: len(s)]] = (s * (s > negligible(*L.shape))) ** 2
    return basis, weights


def _graded_svd(P: Array, sizes: Array, noise: float, rank: int) -> tuple[Array, Array, Array]:
    """U, s and V of a matrix whose column j carries an error of noise·sizes[j], less what is only that error."""
    U, s, Vt = svd(P, full_matrices=False)
    V = Vt.T
    if s[: min(rank, np.count_nonzero(sizes))][-1:].min(initial=np.inf) < 1e-6 * s[0] and min(P.shape) <= 1000:
        # Jacobi's method finds the small values accurately however the columns are scaled.
        wide = P.shape[0] < P.shape[1]
        values, left, right, work, _, failed = lapack.dgejsv(P.T if wide else P, joba=2, jobr=0, jobp=0)
        if not failed:
            s, (U, V) = values * (work[0] / work[1]), (right, left) if wide else (left, right)
    real = np.flatnonzero(s > noise * np.sqrt(squares(V * sizes[:, None])))[:rank]
    return U[:, real], s[real], V[:, real]
