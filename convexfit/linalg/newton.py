"""The one linear system behind the closed forms, the interior-point method and the polish.

Given weights D ≥ 0, a gradient g and residuals e, find the steps with

    dy = D (e + M dz)      and      Mᵀ dy = −g − ρ dz,

that is (MᵀDM + ρ) dz = −g − MᵀDe. The small damping ρ only keeps the matrix definite: callers iterate, which
removes its effect. M's shape and sparsity decide how it is factorised.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .coupling import Coupling
from .matrices import Array, dense, gram, scaled, squares, stacked
from .roots import How, cholesky, root
from .sparse import Inverse, Solve, SparseRows, add_gram
from .stack import Stack


class Newton:
    """Factorises the system for one matrix and many weights."""

    def __init__(self, M: Stack, careful: bool = False) -> None:
        self.M = M
        self._last_gram: tuple[Array, Array] | None = None
        self._orderings: list[Any] = []
        # Pivoting is for stiff bands. Dense rows can get an orthogonal basis, and other patterns would fill in.
        self.is_pivoted = careful and M.sparse is not None and len(M.dense) <= 10 and self._thin.is_banded

    def factor(self, D: Array, damping: float, floor: Array | float = 0.0, coupling: Coupling | None = None) -> Solve:
        """The solver for D = diag(D) + coupling. ρ is `floor` plus `damping` times the matrix's diagonal."""
        if coupling is not None:
            return self._with_coupling(D, damping, floor, coupling)
        if self.is_pivoted:
            return SparseRows(self._joined, []).pivoted(D, floor)
        if self.suits_dense:
            return self.from_inverse(self.dense_inverse(D, damping, floor), D)
        if len(self.M.dense) or (len(self._fat) and self._thin.is_banded):
            return self.bordered(D, damping, floor)
        rows = SparseRows(self._joined, self._orderings).augmented if len(self._fat) else self._thin.inverse
        return self.from_inverse(rows(D, damping, floor), D)

    def _with_coupling(self, D: Array, damping: float, floor: Array | float, coupling: Coupling) -> Solve:
        has_dense, n = bool(len(self.M.dense)), self.M.shape[1]
        if has_dense and not self.suits_dense and len(coupling.weights) <= 8 and n > max(600, 4 * len(self._fat)):
            return self._coupled(self.bordered(D, damping, floor), coupling)
        if self.suits_dense or (has_dense and n <= 1500):
            return self.from_inverse(self.dense_inverse(D, damping, floor, coupling), D, coupling)
        whole = SparseRows(stacked([self._joined, coupling.vectors(len(D)) @ self._joined]), self._orderings)
        return self.from_inverse(whole.augmented(np.concatenate([D, coupling.weights]), damping, floor), D, coupling)

    def _coupled(self, plain: Solve, coupling: Coupling) -> Solve:
        """Add a few coupling vectors to a solver that lacks them (Woodbury)."""
        M, E = self.M, coupling.dense_vectors(self.M.shape[0])
        pushes = np.array([M.rmatvec(vector) for vector in E])
        Z, Y = map(np.array, zip(*(plain(push, 0 * E[0]) for push in pushes), strict=True))
        capacitance = np.diag(1 / coupling.weights) - pushes @ Z.T

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            dz, dy = plain(g, e)
            amounts = np.linalg.solve(capacitance, E @ e + pushes @ dz)
            return dz + amounts @ Z, dy + amounts @ (Y + E)

        return solve

    @cached_property
    def _joined(self) -> sp.csr_array:
        return sp.csr_array(self.M.joined())

    def from_inverse(self, inverse: Inverse, D: Array, coupling: Coupling | None = None) -> Solve:
        """The solver, given a way to apply (MᵀDM + ρ)⁻¹."""

        def weigh(v: Array) -> Array:
            return D * v if coupling is None else D * v + coupling.times(v)

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            dz = -inverse(g + self.M.rmatvec(weigh(e)))
            return dz, weigh(e + self.M.matvec(dz))

        return solve

    @cached_property
    def suits_dense(self) -> bool:
        """Whether the n × n matrix is worth forming."""
        S, (fat, n) = self.M.sparse, self.M.dense.shape
        if S is None or n <= 150 or 2 * fat >= n:
            return True
        counts = np.diff(S.indptr)
        if n > 8000 or 2 * (fat + np.count_nonzero(counts > 1)) < n:
            return False
        # Dense rows are dealt with apart, and so is one long row. Do the others fill an eighth of the matrix?
        others = S[(counts > 1) & (np.arange(len(counts)) != counts.argmax())]
        sizes = np.diff(others.indptr).astype(float)
        if 8 * (sizes @ sizes) <= n * n or sizes @ sizes > 8 * n * n:
            return bool(sizes @ sizes > 8 * n * n)
        return bool(8 * (abs(others).T @ abs(others)).nnz > n * n)

    def matrix(self, D: Array, coupling: Coupling | None = None) -> Array:
        """MᵀDM, dense."""
        M, weights = self.M, D[self.M.split :]
        if M.sparse is None:
            H = np.ascontiguousarray(gram(M.dense, weights))
            if coupling is not None:
                rows = coupling.dense_vectors(len(D)) @ M.dense
                H += (rows.T * coupling.weights) @ rows
            return H
        if self._last_gram is None or not np.array_equal(self._last_gram[0], weights):
            self._last_gram = weights, gram(M.dense, weights)
        H = self._last_gram[1].copy()
        add_gram(H, M.sparse, D[: M.split])
        if coupling is not None:
            E, signed = coupling.vectors(len(D)), coupling.weights
            rows = E[:, : M.split] @ M.sparse
            full = (np.diff(rows.indptr) > len(H) // 10) | (coupling.places[coupling.starts] >= M.split)
            add_gram(H, rows, signed * ~full)
            if full.any():
                rows = rows[full].toarray() + E[full][:, M.split :] @ M.dense
                H += (rows.T * signed[full]) @ rows
        return H

    def dense_inverse(
        self, D: Array, damping: float, floor: Array | float, coupling: Coupling | None = None
    ) -> Inverse:
        """By a Cholesky factorisation of the n × n matrix: the primal formula."""
        H = self.matrix(D, coupling)
        diagonal = H.reshape(-1)[:: len(H) + 1]
        diagonal += damping * abs(diagonal) + floor
        return cholesky(H).solve

    @cached_property
    def _fat(self) -> Array:
        """The dense rows, and the long ones among the sparse if they are few."""
        rows, n = self.M.shape
        long = np.flatnonzero(np.diff(self._sparse_rows.indptr) > n // 20 + 24)
        return np.concatenate([long if len(long) <= 200 else long[:0], np.arange(self.M.split, rows)])

    @property
    def _sparse_rows(self) -> sp.csr_array:
        return sp.csr_array((0, self.M.shape[1])) if self.M.sparse is None else self.M.sparse

    @cached_property
    def _thin(self) -> SparseRows:
        S = self._sparse_rows
        return SparseRows(S if len(self._fat) == len(self.M.dense) else S[self._thin_rows], self._orderings)

    @cached_property
    def _thin_rows(self) -> Array:
        return np.setdiff1d(np.arange(self.M.split), self._fat, assume_unique=True)

    def bordered(self, D: Array, damping: float, floor: Array | float, how: How = "cholesky") -> Solve:
        """Solve through a matrix with one row for each dense row of M: for wide data, the dual formula.

        With B the sparse rows' share of the matrix and F the weighted dense rows, that is I + F B⁻¹ Fᵀ. Columns that
        B barely holds, such as an intercept, would swamp it, so they are solved for last.
        """
        M, thin, fat, slim = self.M, self._thin, self._fat, self._thin_rows
        long = fat[fat < M.split]
        rows = np.vstack([dense(self._sparse_rows[long]), M.dense]) if len(long) else M.dense
        stretch = np.sqrt(D[fat])
        own = squares(thin.S, D[slim])
        pull = squares(rows, D[fat]) if damping or not own.all() else np.zeros(len(own))
        loose = np.flatnonzero(thin.alone & (own <= 1e-7 * pull))
        if len(loose) > 2 * len(fat):
            loose = loose[own[loose] == 0] if np.count_nonzero(own[loose] == 0) <= len(fat) else loose[:0]
        firm = np.ones(len(own))
        firm[loose] = 0
        if thin.alone.all():
            yields = firm / np.maximum(own + floor + damping * pull * (own == 0), 1e-300)
            if (
                how == "cholesky"
                and np.ptp(yields[firm > 0] if firm.any() else 0) == 0
                and (pull @ (1 - firm) <= pull @ firm / 100)
            ):
                # Plain ridge needs no scaled copy of the data.
                product = yields.max() * (rows @ rows.T - rows[:, loose] @ rows[:, loose].T)
                kernel = cholesky(scaled(product, stretch, stretch) + np.eye(len(fat)))
            else:
                kernel = root(scaled(rows, stretch, np.sqrt(yields)).T, 1.0, how)
            inverse: Inverse = yields.__mul__
        else:
            sparse = thin.inverse(D[slim], max(damping, 1e-11), floor + 1 - firm + 1e-11 * pull * (own == 0))
            inverse = lambda g: (firm * sparse(g).T).T  # noqa: E731
            weighted = scaled(rows, stretch)
            kernel = cholesky(weighted @ inverse(weighted.T) + np.eye(len(fat)))
        border = scaled(rows[:, loose], stretch)
        ridge = (own + floor)[loose]
        if len(loose):
            lowered = kernel.down(border)
            last = root(lowered, ridge + max(damping, 1e-15) * squares(lowered) + 1e-300, how)

        def solve(g: Array, e: Array) -> tuple[Array, Array]:
            g = g + (D[slim] * e[slim]) @ thin.S
            u, dz = kernel.solve(stretch * (e[fat] - rows @ inverse(g))), np.zeros(len(g))
            if len(loose):
                dz[loose] = -last.solve(g[loose] + u @ border)
                u += kernel.solve(border @ dz[loose])
            dy = np.empty(len(e))
            dy[fat] = stretch * u
            dz -= inverse(g + dy[fat] @ rows)
            dy[slim] = D[slim] * (e[slim] + thin.S @ dz)
            return dz, dy

        return solve
