"""The triangular factor: a few rows that stand for all of them under a squared loss."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, lapack, qr, solve_triangular

from ..linalg import precise
from ..linalg.matrices import EPS, Array, chunks, dense, is_dense, norm, or_one, scaled, squares
from ..linalg.roots import cholesky, negligible, root, singular, triangle
from .block import Block
from .design import Data
from .survey import survey

# A Gram matrix squares the condition number. Up to this one, six digits are left, and refinement regains the rest.
SAFE_CONDITION = 1e5


class Projection(NamedTuple):
    """‖b − [A 1] z‖² = ‖target − R z‖² + rest² for every z, with the weights."""

    target: Array
    rest: float

    @staticmethod
    def of(target: Array, squared_length: float) -> Projection:
        return Projection(target, float(np.sqrt(max(squared_length - target @ target, 0))))


@dataclass(frozen=True)
class Factor:
    """An R with RᵀR = [A 1]ᵀW[A 1].

    R has a row for each dimension of A's range, and R @ inverse = I. It is a triangle when A has full rank.
    """

    R: Array
    inverse: Array
    lengths: Array  # of the columns, with 1 for 0
    is_shortest: bool = False  # whether `inverse` gives the coefficients of least norm

    @property
    def rank(self) -> int:
        return len(self.R)

    @cached_property
    def condition(self) -> float:
        """About the condition number of A once its columns have unit length."""
        return float(np.sqrt((squares(self.inverse.T) * self.lengths**2).max(initial=1)))

    def least_norm(self, z: Array, n: int) -> Array:
        """The point with z's predictions and the shortest coefficients z[:n], in the user's units."""
        if self.rank in (0, len(z)):
            return z * bool(self.rank)
        if self.is_shortest:
            return self.inverse @ (self.R @ z)
        # Write each dependent column in terms of basic ones: the intercept first, then long columns before short.
        size = np.log(self.lengths / self.lengths.max())
        priority = np.exp(size * min(1, 12 / max(-size.min(), 1)))
        priority[n:] = 2
        upper, order = qr(self.R * (priority / self.lengths), mode="r", pivoting=True)
        upper, (basic, others) = upper / priority[order], np.split(order, [self.rank])
        C = solve_triangular(upper[:, : self.rank], upper[:, self.rank :])
        # Rounding must not tie together columns that have nothing to do with each other.
        C[abs(C) < min(64 * EPS * self.condition, 1e-11)] = 0
        C = scaled(C, 1 / self.lengths[basic], self.lengths[others])
        total, counted = z[basic] + C @ z[others], basic < n
        result = np.zeros(len(z))
        if counted.any():
            result[others] = root(C[counted].T, 1.0, "qr").solve(total[counted]) @ C[counted]
        result[basic] = total - C @ result[others]
        return result


def gradient(
    data: Data, z: Array, exact: bool, weight: float = 1.0, correction: Array | None = None
) -> tuple[Array, float]:
    """[A 1]ᵀW(weight · r) and rᵀWr for the residual r at z, on all the rows. A `correction` to z needs `exact`."""
    product, squared_length = data.fold(partial(_gradient, z, exact, weight, correction), _merge_gradients)
    return product[0] + product[1], squared_length


def _gradient(
    z: Array, exact: bool, weight: float, correction: Array | None, block: Block
) -> tuple[precise.Pair, float]:
    intercept = len(z) > block.A.shape[1]
    if exact:
        r = block.exact_residual(z)
        r = r if correction is None else precise.add(r, (-block.predict(correction), 0.0))
        u = r if block.w is None else precise.times(block.w, r)
        return precise.times(np.asarray(weight), block.exact_rmatvec(u, intercept)), float(u[0] @ r[0])
    residual = block.residual(z)
    weighted = residual if block.w is None else block.w * residual
    return (block.rmatvec(weight * weighted, intercept), 0.0), float(weighted @ residual)


def _merge_gradients(
    first: tuple[precise.Pair, float], second: tuple[precise.Pair, float]
) -> tuple[precise.Pair, float]:
    return precise.add(first[0], second[0]), first[1] + second[1]


def factor(data: Data, intercept: bool) -> Factor:
    """By the cheapest route that is safe: Cholesky, eigenvectors if columns depend exactly on others, or QR."""
    factors = data.design.factors
    if intercept not in factors:
        rows, n = data.A.shape
        found = _from_kernel(data, intercept) if rows < n + intercept else _from_gram(data, intercept)
        factors[intercept] = found or _from_rows(data, intercept)
    return factors[intercept]


def projection(data: Data, intercept: bool) -> Projection:
    """The target in the factor's rows."""
    found = factor(data, intercept)
    if intercept in data.projections:  # a QR factorisation gives it on the way
        return data.projections[intercept]
    seen = survey(data, intercept)
    if found.is_shortest:
        result = Projection(np.sqrt(data.block.weights) * data.block.b, 0.0)
    elif seen.gram is not None and found.condition < SAFE_CONDITION:
        result = Projection.of(seen.cross @ found.inverse, seen.target_length**2)
    else:  # the corrected seminormal equations
        z = found.inverse @ (gradient(data, np.zeros(len(seen.squares)), False)[0] @ found.inverse)
        product, squared_length = gradient(data, z, False)
        step = Projection.of(product @ found.inverse, squared_length)
        result = Projection(found.R @ z + step.target, step.rest)
    data.projections[intercept] = result
    return result


def _from_triangle(R: Array, lengths: Array, limit: float) -> Factor | None:
    inverse, failed = lapack.dtrtri(R)
    found = Factor(R, inverse, lengths)
    return found if not failed and found.condition < limit else None


def _from_gram(data: Data, intercept: bool) -> Factor | None:
    seen = survey(data, intercept, with_gram=True)
    G, lengths = seen.gram, or_one(seen.lengths)
    try:
        if found := _from_triangle(cholesky(G.copy()).matrix, lengths, SAFE_CONDITION):
            return found
    except LinAlgError:
        pass
    if seen.rows < 2000:
        return None
    # Pivoting finds columns that are clearly independent.
    pivoted, order, rank, _ = lapack.dpstrf(scaled(G, 1 / lengths, 1 / lengths), tol=1e-8)
    if not rank:
        return None
    upper_rows, basic, others = np.triu(pivoted[:rank]), order[:rank] - 1, order[rank:] - 1
    R, inverse, weak = np.empty((rank, len(G))), np.zeros((len(G), rank)), np.zeros((len(G), len(others)))
    R[:, order - 1], inverse[basic] = upper_rows, lapack.dtrtri(upper_rows[:, :rank])[0]
    weak[basic], weak[others, np.arange(len(others))] = -inverse[basic] @ upper_rows[:, rank:], 1
    inverse, weak = inverse / lengths[:, None], weak / np.sqrt(squares(weak)) / lengths[:, None]
    found = Factor(R * lengths, inverse, lengths)
    # The Gram matrix cannot tell a weak direction from a null one, so measure those on the rows.
    cross, own = data.fold(partial(_images, weak, intercept))
    is_null = own - squares(inverse.T @ cross) <= negligible(seen.rows, len(G)) ** 2
    return found if is_null.all() and found.condition < SAFE_CONDITION else None


def _from_kernel(data: Data, intercept: bool) -> Factor | None:
    """Wide data whose rows are clearly independent is its own factor, with the inverse Aᵀ(AAᵀ)⁻¹."""
    if data.streamed or data.sparse or data.A.size < 100_000:
        return None
    block, lengths = data.block, or_one(survey(data, intercept).lengths)
    ones = np.sqrt(block.weights)
    A = scaled(block.A, None if block.w is None else ones)
    try:
        upper = cholesky(A @ A.T)
    except LinAlgError:
        return None
    if upper.condition() > SAFE_CONDITION / 100:
        return None
    kernel = upper.solve(np.eye(len(A)))
    if not intercept:
        return Factor(A, (kernel @ A).T, lengths, True)
    level = kernel @ ones / (ones @ kernel @ ones)
    inverse = np.column_stack([(kernel - np.outer(level, kernel @ ones)) @ A, level]).T
    return Factor(np.column_stack([A, ones]), inverse, lengths, True)


def _images(directions: Array, intercept: bool, block: Block) -> tuple[Array, Array]:
    cross, own = np.zeros(directions.shape), np.zeros(directions.shape[1])
    for j, direction in enumerate(directions.T):
        image = block.A @ direction[: block.A.shape[1]] + (direction[-1] if intercept else 0)
        cross[:, j], own[j] = block.rmatvec(block.weights * image, intercept), (block.weights * image) @ image
    return cross, own


def _triangle(intercept: bool, block: Block) -> Array:
    A = block.A if is_dense(block.A) else block.A.tocsr()

    def part(rows: slice) -> Array:
        columns = [dense(A[rows]).T, *[np.ones_like(block.b[rows])] * intercept, block.b[rows]]
        return triangle((np.vstack(columns) * np.sqrt(block.weights[rows])).T)

    parts = [part(rows) for rows in chunks(A, at_least=8 * A.shape[1])]
    while len(parts) > 1:  # a tree keeps rounding errors from piling up
        parts = [reduce(_merge_triangles, parts[i : i + 2]) for i in range(0, len(parts), 2)]
    return parts[0]


def _merge_triangles(first: Array, second: Array) -> Array:
    return triangle(np.vstack([first, second]))


def _from_rows(data: Data, intercept: bool) -> Factor:
    seen = survey(data, intercept)
    whole, lengths = data.fold(partial(_triangle, intercept), _merge_triangles), or_one(seen.lengths)
    R, target, p = whole[:, :-1], whole[:, -1], len(lengths)
    limit = 0.01 / negligible(seen.rows, p)
    if len(R) >= p and (found := _from_triangle(R[:p], lengths, limit)):
        data.projections[intercept] = Projection(target[:p], norm(target[p:]))
        return found
    U, s, Vt, _ = singular(R, seen.rows)
    inside, Vt[:, seen.lengths == 0] = target @ U, 0
    data.projections[intercept] = Projection(inside, norm(target - U @ inside))
    return Factor(scaled(Vt, s, lengths), scaled(Vt.T, 1 / lengths, 1 / s), lengths)
