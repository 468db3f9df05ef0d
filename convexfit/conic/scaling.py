"""Change a program's variables and rescale its rows so that its matrix is well conditioned."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from ..linalg.matrices import Array, Matrix, dense, gram, is_dense, or_one, scaled, squares, stacked
from ..linalg.roots import cholesky, negligible, singular
from ..linalg.stack import Stack
from .equilibration import curtis_reid_lengths, propagated_scales, uniform_in_cones
from .program import Program

# All values are empirical.
CONSTANT_COLUMN = 1e-13  # if centring leaves this share of a column's length, what is left is rounding error
FEW_COLUMNS = 32  # a matrix this narrow is far quicker to weigh row by row if it is stored by columns
ILL_CONDITIONED = 300  # above this condition number, which MᵀDM squares, an orthogonal basis is worth its SVD
# An orthogonal basis makes all rows dense. A later attempt affords it if that gives at most so many entries,
AFFORDABLE_ENTRIES = 500_000
AFFORDABLE_SPARSE_ENTRIES = 50_000  # or so many if all rows were sparse,
AFFORDABLE_GROWTH = 4  # or this many times the dense entries that there are.


class Conditioning(IntEnum):
    """Each attempt after the first starts from the best point so far, and conditions the program differently."""

    COLUMN = 0  # the data's columns have unit length; an orthogonal basis only if they are nearly dependent
    ORTHOGONAL = 1  # an orthogonal basis, in which each row counts as much as it matters to the objective
    CONSTRAINT = 2  # coefficients are scaled as the penalties and constraints see them


class Scaling(NamedTuple):
    """M = diag(rows) @ the program's matrix, less `means` times the intercept's column, @ basis.

    A one-dimensional basis is a diagonal.
    """

    M: Stack
    rows: Array
    basis: Array
    means: Array | None
    amplification: Array  # how much each new column magnifies the data's rounding errors

    def gradient(self, g: Array, n: int) -> Array:
        """A gradient in the new variables. Column n is the intercept's."""
        g = g if self.means is None else g - self.means * g[n]
        return g * self.basis if self.basis.ndim == 1 else g @ self.basis

    def step(self, s: Array, n: int) -> Array:
        """A step in the program's variables."""
        step = self.basis * s if self.basis.ndim == 1 else self.basis @ s
        if self.means is not None:
            step[n] -= self.means @ step
        return step


def diagonal_scaling(program: Program, conditioning: Conditioning) -> Scaling:
    """Centre the data's columns if there is an intercept, and give columns and the other rows unit length."""
    top, loss = program.matrices()
    has_auxiliary_variables = len(program.z) > len(program.lengths)
    if has_auxiliary_variables and not any(sub.data for sub in program.submatrices):
        return _scaling_of_all_rows(program, top, loss)
    loss_scales = _loss_row_scales(program, conditioning)
    loss = scaled(loss, loss_scales)
    lengths = uncentred_lengths = np.sqrt(squares(loss))
    means = None
    has_intercept = len(program.lengths) > program.n
    if has_intercept and is_dense(loss) and lengths[program.n] != 0:
        loss, means, lengths = _centre_columns(loss, lengths, program.n)
    if conditioning == Conditioning.CONSTRAINT:
        lengths = curtis_reid_lengths(top, lengths)
    top_scales, basis = propagated_scales(program, top, lengths)
    if is_dense(loss) and len(basis) <= FEW_COLUMNS:
        loss = np.multiply(loss, basis, order="F")
    else:
        loss = scaled(loss, None, basis)
    M = Stack.of(scaled(top, top_scales, basis), loss)
    rows = np.append(top_scales, np.ones(loss.shape[0]) if loss_scales is None else loss_scales)
    return Scaling(M, rows, basis, means, amplification=np.maximum(uncentred_lengths * basis, 1))


def _scaling_of_all_rows(program: Program, top: Matrix, loss: Matrix) -> Scaling:
    """For a loss that cvxpy wrote, whose rows need scaling as much as the constraints' do."""
    whole = stacked([top, loss])
    lengths = np.pad(program.lengths, (0, len(program.z) - len(program.lengths)))
    rows, basis = propagated_scales(program, whole, lengths)
    M = Stack.of(top[:0], scaled(whole, rows, basis))
    return Scaling(M, rows, basis, means=None, amplification=np.ones(len(basis)))


def _centre_columns(loss: Array, lengths: Array, n: int) -> tuple[Array, Array, Array]:
    """The matrix with its first n columns made orthogonal to the intercept's, their means, and the new lengths."""
    intercept = loss[:, n]
    means = np.append(intercept @ loss[:, :n] / lengths[n] ** 2, np.zeros(len(lengths) - n))
    centred = loss - np.outer(intercept, means)
    centred_lengths = np.sqrt(squares(centred))
    is_constant = centred_lengths <= CONSTANT_COLUMN * lengths
    centred[:, is_constant] = 0
    return centred, means, np.where(is_constant, lengths, centred_lengths)


def _loss_row_scales(program: Program, conditioning: Conditioning) -> Array | None:
    """Scales for the loss's rows: by their weights, after a first attempt."""
    rows = program.loss
    if conditioning == Conditioning.COLUMN or program.is_in_cone[rows].any():
        return None
    width = program.upper[rows] - program.lower[rows]
    curvature = program.curvature[rows]
    scales = np.where(curvature > 0, 1 / np.sqrt(or_one(curvature)), np.where(np.isfinite(width), width, 1))
    return scales / np.median(scales)


def needs_orthogonal_basis(M: Stack, conditioning: Conditioning) -> bool:
    """Whether an orthogonal basis is called for, and affordable."""
    rows, columns = M.shape
    if conditioning == Conditioning.CONSTRAINT:
        return False
    if conditioning == Conditioning.ORTHOGONAL:
        affordable = AFFORDABLE_ENTRIES if len(M.dense) else AFFORDABLE_SPARSE_ENTRIES
        return rows * columns <= max(AFFORDABLE_GROWTH * M.dense.size, affordable)
    if M.sparse is not None:
        return False
    try:
        return rows < columns or cholesky(gram(M.dense)).condition() > ILL_CONDITIONED
    except LinAlgError:
        return True


def orthogonal_scaling(program: Program, diagonal: Scaling, importance: Array | None) -> Scaling:
    """Go on from a diagonal scaling to a basis in which the columns are orthonormal, with rows weighed by `importance`.

    If the weighed matrix is U S Vᵀ L, for its column lengths L, that basis is L⁻¹ V S⁻¹.
    """
    k = program.top_rows  # the rows before the loss
    M = dense(diagonal.M.joined())
    _, singular_values, Vt, lengths = singular(scaled(M, importance))
    basis = scaled(Vt.T, 1 / lengths, 1 / singular_values)
    squared_errors = diagonal.amplification**2
    if k == 0:
        basis = _without_noise_directions(basis, squared_errors, negligible(*M.shape))
    if not basis.size:
        return diagonal
    M = M @ basis
    rows = np.ones(len(M))
    rows[:k] = uniform_in_cones(program, 1 / or_one(np.sqrt(squares(M[:k].T))))
    amplification = np.maximum(np.sqrt(squares(basis, squared_errors)), 1)
    basis = scaled(basis, diagonal.basis)
    return Scaling(Stack(None, scaled(M, rows)), diagonal.rows * rows, basis, diagonal.means, amplification)


def _without_noise_directions(basis: Array, squared_errors: Array, rank_tolerance: float) -> Array:
    """Leave out the directions that are only rounding error of the columns before they were centred.

    The others are made orthogonal to them, in the inner product weighed by `squared_errors`. Then the dual residual
    that remains falls on the columns that have the error.
    """
    is_noise = squares(basis, squared_errors) * rank_tolerance**2 > 1
    if not is_noise.any():
        return basis
    noise, kept = basis[:, is_noise], basis[:, ~is_noise]
    weighed = noise.T * squared_errors
    return kept - noise @ np.linalg.solve(weighed @ noise, weighed @ kept)
