"""The triangular factor: a few rows that stand for all of them under a squared loss."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, lapack, qr, solve_triangular

from ..linalg import precise
from ..linalg.interrupts import check_time
from ..linalg.matrices import EPS, Array, chunks, dense, is_dense, norm, or_one, scaled, squares
from ..linalg.roots import cholesky, negligible, root, singular, triangle
from .block import Block
from .design import Data
from .survey import survey

# A Gram matrix squares the condition number. Up to this one, six digits are left, and refinement regains the rest.
SAFE_CONDITION = 1e5
# The inverse of AAᵀ is formed explicitly and decides which solution has least norm, so it must keep ten digits.
SAFE_KERNEL_CONDITION = 1e3
# In the Gram matrix of unit columns, a pivot above √ε is clearly no rounding error.
INDEPENDENT_PIVOT = 1e-8
# A triangle from QR has full rank if its condition number stays under this share of the one at which singular values
# become negligible. The margin is there because `Factor.condition` is an estimate from below.
FULL_RANK_MARGIN = 0.01

# Empirical, for speed. On smaller data QR, which is always safe, costs little.
FEWEST_PIVOTED_ROWS = 2000
FEWEST_KERNEL_ENTRIES = 100_000
CHUNK_ROWS_PER_COLUMN = 8  # so that merging the chunks' triangles costs little beside finding them

# For the point of least norm. Columns are preferred as basic by a priority between e⁻¹² and 1, which grows with their
# length; over a wider range, rounding error in a long column could outrank a short independent one.
LOG_PRIORITY_RANGE = 12
INTERCEPT_PRIORITY = 2
# A coefficient of one unit column on another is rounding error below this times the condition number (empirical).
DEPENDENCE_ROUNDING = 64 * EPS
MOST_DEPENDENCE_ROUNDING = 1e-11  # but dropping a larger one would change the predictions


class Projection(NamedTuple):
    """‖b − [A 1] z‖² = ‖target − R z‖² + residual_norm² for every z, with the weights."""

    target: Array
    residual_norm: float

    @staticmethod
    def of(target: Array, squared_length: float) -> Projection:
        """Given ‖b‖², by Pythagoras."""
        return Projection(target, float(np.sqrt(max(squared_length - target @ target, 0))))


@dataclass(frozen=True)
class Factor:
    """An R with RᵀR = [A 1]ᵀW[A 1].

    R has a row for each dimension of A's range, and R @ inverse = I. It is a triangle when A has full rank.
    """

    R: Array
    inverse: Array
    lengths: Array  # of the columns, with 1 for 0
    is_least_norm: bool = False  # whether `inverse` gives the coefficients of least norm

    @property
    def rank(self) -> int:
        return len(self.R)

    @cached_property
    def condition(self) -> float:
        """About the condition number of A once its columns have unit length."""
        return float(np.sqrt((squares(self.inverse.T) * self.lengths**2).max(initial=1)))

    def least_norm(self, z: Array, n: int) -> Array:
        """The point with z's predictions and the shortest coefficients z[:n], in the user's units."""
        if self.rank == len(z):
            return z.copy()
        if self.rank == 0:
            return np.zeros(len(z))
        if self.is_least_norm:
            return self.inverse @ (self.R @ z)
        # The predictions fix total = z[basic] + C z[others]. With v = z[others], ‖total − Cv‖² + ‖v‖² is least at
        # v = Cᵀ(CCᵀ + I)⁻¹ total. The intercept's row is left out, since it is no part of the norm.
        basic, others, C = self._dependence(n)
        total = z[basic] + C @ z[others]
        in_norm = basic < n
        result = np.zeros(len(z))
        if in_norm.any():
            result[others] = root(C[in_norm].T, 1.0, "qr").solve(total[in_norm]) @ C[in_norm]
        result[basic] = total - C @ result[others]
        return result

    def _dependence(self, n: int) -> tuple[Array, Array, Array]:
        """Basic columns, the others, and C with R[:, others] = R[:, basic] C. The intercept, then long ones, lead."""
        log_lengths = np.log(self.lengths / self.lengths.max())
        compression = min(1, LOG_PRIORITY_RANGE / max(-log_lengths.min(), 1))
        priority = np.exp(log_lengths * compression)
        priority[n:] = INTERCEPT_PRIORITY
        upper, order = qr(self.R * (priority / self.lengths), mode="r", pivoting=True)
        upper = upper / priority[order]
        basic, others = np.split(order, [self.rank])
        C = solve_triangular(upper[:, : self.rank], upper[:, self.rank :])
        # Rounding must not tie together columns that have nothing to do with each other.
        C[abs(C) < min(DEPENDENCE_ROUNDING * self.condition, MOST_DEPENDENCE_ROUNDING)] = 0
        return basic, others, scaled(C, 1 / self.lengths[basic], self.lengths[others])


def gradient(
    data: Data, z: Array, exact: bool, weight: float = 1.0, correction: Array | None = None
) -> tuple[Array, float]:
    """[A 1]ᵀW(weight · r) and rᵀWr for the residual r at z, on all the rows. A `correction` to z needs `exact`."""
    (high, low), squared_length = data.fold(partial(_gradient, z, exact, weight, correction), _merge_gradients)
    return high + low, squared_length


def _gradient(
    z: Array, exact: bool, weight: float, correction: Array | None, block: Block
) -> tuple[precise.Pair, float]:
    intercept = len(z) > block.A.shape[1]
    if exact:
        r = block.exact_residual(z)
        if correction is not None:
            r = precise.add(r, (-block.predict(correction), 0.0))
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
    """By the cheapest safe route: Cholesky, pivoted Cholesky if columns depend exactly on others, or QR."""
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
    if found.is_least_norm:
        result = Projection(np.sqrt(data.block.weights) * data.block.b, 0.0)
    elif seen.gram is not None and found.condition < SAFE_CONDITION:
        result = Projection.of(seen.cross @ found.inverse, seen.target_length**2)
    else:  # the corrected seminormal equations: solve RᵀR z = [A 1]ᵀWb, then project z's residual
        cross, _ = gradient(data, np.zeros(len(seen.squares)), exact=False)
        z = found.inverse @ (cross @ found.inverse)
        product, squared_length = gradient(data, z, exact=False)
        step = Projection.of(product @ found.inverse, squared_length)
        result = Projection(found.R @ z + step.target, step.residual_norm)
    data.projections[intercept] = result
    return result


def _from_triangle(R: Array, lengths: Array, limit: float) -> Factor | None:
    """None unless R's condition number is below `limit`."""
    inverse, failed = lapack.dtrtri(R)
    found = Factor(R, inverse, lengths)
    return found if not failed and found.condition < limit else None


def _from_gram(data: Data, intercept: bool) -> Factor | None:
    """By Cholesky, if that is accurate."""
    seen = survey(data, intercept, with_gram=True)
    lengths = or_one(seen.lengths)
    with suppress(LinAlgError):
        if found := _from_triangle(cholesky(seen.gram.copy()).matrix, lengths, SAFE_CONDITION):
            return found
    if seen.rows < FEWEST_PIVOTED_ROWS:
        return None
    pivoted = _pivoted_cholesky(seen.gram, lengths)
    if pivoted is None:
        return None
    found, directions = pivoted
    # The Gram matrix cannot tell a weak direction from a null one. So measure on the rows how far each direction's
    # image lies from the span of the basic columns.
    cross, squared_lengths = data.fold(partial(_images, directions, intercept))
    squared_distances = squared_lengths - squares(found.inverse.T @ cross)
    are_null = (squared_distances <= negligible(seen.rows, len(lengths)) ** 2).all()
    return found if are_null and found.condition < SAFE_CONDITION else None


def _pivoted_cholesky(G: Array, lengths: Array) -> tuple[Factor, Array] | None:
    """The factor of the clearly independent columns, and for each of the others a direction that it maps to 0."""
    pivoted, order, rank, _ = lapack.dpstrf(scaled(G, 1 / lengths, 1 / lengths), tol=INDEPENDENT_PIVOT)
    if not rank:
        return None
    order = order - 1  # LAPACK counts from 1
    basic, others = order[:rank], order[rank:]
    upper = np.triu(pivoted[:rank])  # [R₁ R₂], whose null space is spanned by [−R₁⁻¹R₂; I]
    R = np.empty((rank, len(G)))
    R[:, order] = upper
    inverse = np.zeros((len(G), rank))
    inverse[basic] = lapack.dtrtri(upper[:, :rank])[0]
    directions = np.zeros((len(G), len(others)))
    directions[basic] = -inverse[basic] @ upper[:, rank:]
    directions[others, np.arange(len(others))] = 1
    directions /= np.sqrt(squares(directions))
    return Factor(R * lengths, inverse / lengths[:, None], lengths), directions / lengths[:, None]


def _images(directions: Array, intercept: bool, block: Block) -> tuple[Array, Array]:
    """[A 1]ᵀWv and vᵀWv for each image v = [A 1] direction."""
    cross = np.zeros(directions.shape)
    squared_lengths = np.zeros(directions.shape[1])
    for j, direction in enumerate(directions.T):
        check_time()
        image = block.A @ direction[: block.A.shape[1]] + (direction[-1] if intercept else 0)
        weighted = block.weights * image
        cross[:, j] = block.rmatvec(weighted, intercept)
        squared_lengths[j] = weighted @ image
    return cross, squared_lengths


def _from_kernel(data: Data, intercept: bool) -> Factor | None:
    """Wide data whose rows are clearly independent is its own factor, with the inverse Aᵀ(AAᵀ)⁻¹."""
    if data.streamed or data.sparse or data.A.size < FEWEST_KERNEL_ENTRIES:
        return None
    block = data.block
    lengths = or_one(survey(data, intercept).lengths)
    ones = np.sqrt(block.weights)  # the intercept's column, weighted
    A = block.A if block.w is None else scaled(block.A, ones)
    try:
        kernel = cholesky(A @ A.T)
    except LinAlgError:
        return None
    if kernel.condition() > SAFE_KERNEL_CONDITION:
        return None
    K_inverse = kernel.solve(np.eye(len(A)))
    if not intercept:
        return Factor(A, (K_inverse @ A).T, lengths, is_least_norm=True)
    # For a target t, x = AᵀK⁻¹(t − c·1) is shortest for the intercept c = 1ᵀK⁻¹t / 1ᵀK⁻¹1.
    to_intercept = K_inverse @ ones / (ones @ K_inverse @ ones)
    to_coefs = (K_inverse - np.outer(to_intercept, K_inverse @ ones)) @ A
    inverse = np.column_stack([to_coefs, to_intercept]).T
    return Factor(np.column_stack([A, ones]), inverse, lengths, is_least_norm=True)


def _from_rows(data: Data, intercept: bool) -> Factor:
    """By QR of [A 1 b], then by an SVD of the triangle unless it clearly has full rank. Stores the projection too."""
    seen = survey(data, intercept)
    lengths = or_one(seen.lengths)
    p = len(lengths)
    whole = data.fold(partial(_triangle, intercept), _merge_triangles)
    R, target = whole[:, :-1], whole[:, -1]
    limit = FULL_RANK_MARGIN / negligible(seen.rows, p)
    if len(R) >= p and (found := _from_triangle(R[:p], lengths, limit)):
        data.projections[intercept] = Projection(target[:p], norm(target[p:]))
        return found
    U, s, Vt, _ = singular(R, seen.rows)
    Vt[:, seen.lengths == 0] = 0  # a column of zeros gets a coefficient of exactly 0
    in_range = target @ U
    data.projections[intercept] = Projection(in_range, norm(target - U @ in_range))
    return Factor(scaled(Vt, s, lengths), scaled(Vt.T, 1 / lengths, 1 / s), lengths)


def _triangle(intercept: bool, block: Block) -> Array:
    """The R of the block's weighted [A 1 b]."""
    A = block.A if is_dense(block.A) else block.A.tocsr()
    parts = []
    for rows in chunks(A, at_least=CHUNK_ROWS_PER_COLUMN * A.shape[1]):
        check_time()
        columns = [dense(A[rows]).T, block.b[rows]]
        if intercept:
            columns.insert(1, np.ones_like(block.b[rows]))
        parts.append(triangle((np.vstack(columns) * np.sqrt(block.weights[rows])).T))
    while len(parts) > 1:  # a tree keeps rounding errors from piling up
        parts = [reduce(_merge_triangles, parts[i : i + 2]) for i in range(0, len(parts), 2)]
    return parts[0]


def _merge_triangles(first: Array, second: Array) -> Array:
    return triangle(np.vstack([first, second]))
