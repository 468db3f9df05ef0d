"""Ridge and Tikhonov regression for every λ from one singular value decomposition.

A change of basis makes the penalty a plain sum of squares of some coordinates, and leaves the others free. With the
free columns projected off, the penalised ones are U diag(s) Vᵀ, and the fit for λ shrinks each direction of U by
s² / (s² + λ).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack, qr, solve_triangular, svd, svdvals

from ..data.block import Block
from ..data.design import Data
from ..data.survey import survey
from ..linalg.interrupts import interruptibly
from ..linalg.matrices import EPS, Array, Matrix, dense, is_dense, or_one, scaled, squares
from ..linalg.roots import negligible, singular
from ..solvers.penalised import Penalised, unweighted

LARGEST_DECOMPOSITION = 5000  # rows or columns, whichever are fewer; with an operator, columns
QUICK_DECOMPOSITION = 1500  # the same, for one that takes under a second
SLOW_SVD = 1000  # rows of a factor
SMALL_SPARSE = 1 << 22  # entries, zeros included
SAFE_GRAM = 1e-8  # a Gram matrix keeps half the digits of an eigenvalue that is this share of its trace
LONG_COLUMN = 1e4  # times the median squared length: such a column could drown the others in a Gram matrix
FIRM_CONDITION = 1e5  # up to this, the fits along a direction are certified without extra precision
# The leave-one-out formula is used where 1 − leverage is this many times its rounding error, which leaves 7 digits.
LEVERAGE_MARGIN = 1e7
# Above this, 1 − leverage is no cause of lost digits. Leverages sum to the rank, so about that many rows lie below.
AMPLE_SLACK = 0.01


def decomposable(form: Penalised, data: Data) -> bool:
    n = data.columns.count
    size = n if form.operator is not None or data.streamed else min(data.A.shape)
    return form.is_quadratic and max(size, len(form.unpenalised)) <= LARGEST_DECOMPOSITION


class Spectrum:
    """`values` are the s², descending and positive. A point z is the coefficients and then any intercept."""

    basis: Array | None
    from_gram = False  # whether the values are those of a Gram matrix, which holds none that are near rounding error
    condition = 1.0  # of the columns at unit length: how much of them cancels in the weakest direction
    least_lam = 0.0  # below it, `residuals` has too few digits

    def __init__(self, form: Penalised, data: Data) -> None:
        self.form, self.data = form, data
        n = data.columns.count
        self.rows = survey(data, form.intercept).rows
        self.tall = data.streamed or self.rows > n + form.intercept
        X, ones, y = unweighted(data, form.intercept, self.tall)
        self.basis, weights = (
            (None, form.penalty.l2) if form.operator is None else _diagonalised(form.operator, squares(X))
        )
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
        self.condition = max(self.condition, 1 / s.min(initial=1))
        self.moments = (y - self.Q @ (y @ self.Q)) @ self.U

    def _decompose(self, X: Matrix, sizes: Array) -> tuple[Array, Array, Array, Matrix]:
        Q, rank = self.Q, len(self.Q) - self.Q.shape[1]
        if rank <= 0 or not sizes.any():
            return np.zeros((len(Q), 0)), np.zeros(0), np.zeros((0, 0)), np.zeros((0, len(sizes)))
        P = np.multiply(X, self.stretch, order="C") if is_dense(X) else scaled(X, None, self.stretch)
        for _ in range(2 if is_dense(P) and Q.size else 0):
            P = blas.dgemm(-1, P.T @ Q, Q.T, 1, P.T, overwrite_c=True).T
        is_large_sparse = not is_dense(P) and P.shape[0] * P.shape[1] > SMALL_SPARSE
        if not self.tall or len(P) > SLOW_SVD:
            U, values, trace = self._gram_spectrum(P, rank)
            if values[-1] > SAFE_GRAM * trace:
                self.from_gram, self.condition = True, float(np.sqrt(values[0] / values[-1]))
                return U, values, U.T, P
            if is_large_sparse:
                U, values = self._long_columns_apart(P, rank)
                return U, values, U.T, P
            if not is_dense(P):
                return self._decompose(dense(X), sizes)
        U, s, V = _graded_svd(P, sizes, negligible(self.rows, len(sizes)), rank)
        self.condition = float((np.sqrt(squares(V * sizes[:, None])) / s).max(initial=1))
        return U, s**2, np.diag(s), V.T

    def _gram_spectrum(self, P: Matrix, rank: int) -> tuple[Array, Array, float]:
        """U and s² from PPᵀ with the free columns projected off, and the trace that sets their rounding error."""
        Q, K = self.Q, dense(P @ P.T)
        trace = np.trace(K)
        K -= Q @ (Q.T @ K)  # a sparse P was left unprojected
        K -= (K @ Q) @ Q.T
        values, U = interruptibly(lambda: np.linalg.eigh(K)) if len(K) > QUICK_DECOMPOSITION else np.linalg.eigh(K)
        U, values = U[:, ::-1][:, :rank], values[::-1][:rank]
        return U - Q @ (Q.T @ U), values, trace

    def _long_columns_apart(self, P: Matrix, rank: int) -> tuple[Array, Array]:
        """U and s² of a sparse P too large to make dense. A root of their Gram matrix stands for its short columns."""
        lengths = squares(P)
        longest = np.argsort(-lengths)[:rank]
        long = longest[lengths[longest] > LONG_COLUMN * np.median(lengths[lengths > 0])]
        U, values, trace = self._gram_spectrum(P[:, np.setdiff1d(np.arange(len(lengths)), long)], rank)
        real = values > 8 * EPS * trace
        U, values = U[:, real], values[real]
        self.from_gram, self.least_lam = True, SAFE_GRAM / 100 * trace
        if not len(long):
            return U, values
        columns = dense(P[:, long])
        root = np.column_stack([columns - self.Q @ (self.Q.T @ columns), U * np.sqrt(values)])
        sizes = np.sqrt(np.concatenate([lengths[long], values]))
        U, s, _ = _graded_svd(root, sizes, negligible(self.rows, len(sizes)), rank)
        return U, s**2

    def firm(self, lengths: Array) -> int:
        """How many values stand well above the rounding error of A's columns, which have these lengths."""
        if self.from_gram:
            return len(self.values)
        coefs = self._directions[0][: len(self.values)]
        conditions = np.sqrt(squares((coefs * lengths).T))
        return int(np.flatnonzero(conditions < FIRM_CONDITION).max(initial=0)) + 1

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

    def residuals(self, lams: Array, leave_out: bool, block: Block) -> Iterator[tuple[Block, Array, Array]]:
        """Runs of rows with their residuals, one column per λ, and a mask of the rows for which those are unreliable.

        To `leave_out` is to divide by the slack, 1 − leverage. Rounding swamps it in a row that all but decides some
        coefficient alone.
        """
        k, left = len(self.values), (lams[:, None] / (self.values + lams[:, None])).T
        moments = np.concatenate([self.moments, self.y @ self.Q])
        # If U and Q span all the rows, the slack is a sum of shares of `left`, and its error shrinks with them.
        spans_rows = len(moments) == self.rows
        least = lams.argmin()  # where every row's slack is least
        least_slack = self._least_slack() * (left[:, least].max(initial=0) if spans_rows else 1)
        step = 512 if self.tall else len(block.b)
        A = block.A if is_dense(block.A) else block.A.tocsr()
        for start in range(0, len(block.b), step):
            rows = slice(start, start + step)
            part = Block(A[rows], block.b[rows], block.weights[rows])
            if self.tall:
                U = part.A @ self._directions[0].T + self._directions[1]
            else:
                U = np.column_stack([self.U, self.Q]) / np.sqrt(part.weights)[:, None]
            r = U[:, :k] @ (left * self.moments[:, None])
            if not spans_rows:
                r += (part.b - U @ moments)[:, None]
            unreliable = np.zeros(len(r), bool)
            if leave_out:
                squared = U * U
                slack = squared[:, :k] @ left
                if not spans_rows:
                    slack += (1 / part.weights - squared.sum(axis=1))[:, None]
                slack *= part.weights[:, None]
                r /= slack
                unreliable = (slack[:, least] <= least_slack) | (lams[least] < self.least_lam)
            yield part, r, unreliable

    def _least_slack(self) -> float:
        """The least 1 − leverage to trust. Tall data's factor may come from AᵀA, which squares the condition number."""
        error = EPS * self.condition ** (2 if self.tall else 1)
        return min(LEVERAGE_MARGIN * error, AMPLE_SLACK)


def _diagonalised(operator: Matrix, column_squares: Array) -> tuple[Array, Array]:
    """A basis, and weights with ‖operator @ basis @ y‖² = Σ weights · y².

    It comes from a pivoted QR in which A's long columns come last. As it is triangular, they are added to few others,
    whose digits they would drown.
    """
    lengths = or_one(np.sqrt(squares(operator)))
    touched = np.flatnonzero(squares(operator))
    basis, weights = np.diag(1 / lengths), np.zeros(len(lengths))
    if not len(touched):
        return basis, weights
    L = dense(operator[:, touched]) / lengths[touched]
    rank = np.count_nonzero(svdvals(L) > negligible(*L.shape))
    sizes = or_one(np.sqrt(column_squares[touched])) / lengths[touched]
    # The root keeps a long column's pivot above the rounding error of the others.
    priority = np.maximum(np.sqrt(sizes.min() / sizes), np.sqrt(EPS))
    R, order = qr(L * priority, mode="r", pivoting=True)
    triangle = np.eye(len(touched))
    triangle[:rank] = R[:rank] / priority[order]
    pivots = touched[order]
    basis[np.ix_(pivots, pivots)] = solve_triangular(triangle, np.eye(len(touched))) / lengths[pivots, None]
    weights[pivots[:rank]] = 1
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
