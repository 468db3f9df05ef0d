"""Change a program's variables and rescale its rows so that its matrix is well conditioned."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from ..linalg.matrices import Array, Matrix, dense, gram, is_dense, or_one, scaled, squares, stacked
from ..linalg.roots import cholesky, negligible, singular
from ..linalg.stack import Stack
from .program import Program
from .scales import as_rows_see_them, carried_over, per_cone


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


def diagonal(program: Program, conditioning: Conditioning) -> Scaling:
    """Centre the data's columns if there is an intercept, and give columns and the other rows unit length."""
    (top, loss), n, p = program.matrices(), program.n, len(program.lengths)
    if len(program.z) > p and not any(sub.data for sub in program.submatrices):
        # cvxpy wrote the loss, so its rows need scaling as much as the constraints' do.
        whole = stacked([top, loss])
        rows, basis = carried_over(program, whole, np.pad(program.lengths, (0, len(program.z) - p)))
        return Scaling(Stack.of(top[:0], scaled(whole, rows, basis)), rows, basis, None, np.ones(len(basis)))
    own = _loss_rows(program, loss, conditioning)
    loss, means = scaled(loss, own), None
    columns = raw = np.sqrt(squares(loss))
    if p > n and is_dense(loss) and columns[n]:
        means = np.append(loss[:, n] @ loss[:, :n] / columns[n] ** 2, np.zeros(len(columns) - n))
        loss = loss - np.outer(loss[:, n], means)
        left = np.sqrt(squares(loss))
        constant = left <= 1e-13 * raw
        columns, loss[:, constant] = np.where(constant, raw, left), 0
    if conditioning == Conditioning.CONSTRAINT:
        columns = as_rows_see_them(top, columns)
    rows, basis = carried_over(program, top, columns)
    # Stored by columns, a tall matrix is far quicker to weigh row by row.
    loss = np.multiply(loss, basis, order="F") if is_dense(loss) and len(basis) <= 32 else scaled(loss, None, basis)
    M = Stack.of(scaled(top, rows, basis), loss)
    rows = np.append(rows, np.ones(loss.shape[0]) if own is None else own)
    return Scaling(M, rows, basis, means, np.maximum(raw * basis, 1))


def _loss_rows(program: Program, loss: Matrix, conditioning: Conditioning) -> Array | None:
    """Scales for the loss's rows: by their weights, after a first attempt."""
    rows = program.loss
    if conditioning == Conditioning.COLUMN or program.is_in_cone[rows].any():
        return None
    width, curvature = program.upper[rows] - program.lower[rows], program.curvature[rows]
    scales = np.where(curvature > 0, 1 / np.sqrt(or_one(curvature)), np.where(np.isfinite(width), width, 1))
    return scales / np.median(scales)


def wants_basis(M: Stack, conditioning: Conditioning) -> bool:
    """Whether an orthogonal basis is called for, and affordable: it makes all rows dense."""
    rows, columns = M.shape
    if conditioning != Conditioning.COLUMN:
        most = max(4 * M.dense.size, 500_000 if len(M.dense) else 50_000)
        return conditioning != Conditioning.CONSTRAINT and rows * columns <= most
    try:
        return M.sparse is None and (rows < columns or cholesky(gram(M.dense)).condition() > 300)
    except LinAlgError:
        return True


def orthogonal(program: Program, plain: Scaling, strengths: Array | None) -> Scaling:
    """Turn to a basis in which the columns are orthonormal, each row counting by its strength."""
    whole, k = dense(plain.M.joined()), len(program.origin)
    _, s, Vt, lengths = singular(scaled(whole, strengths))
    turn = scaled(Vt.T, 1 / lengths, 1 / s)
    if not k and (blurred := squares(turn, plain.amplification**2) * negligible(*whole.shape) ** 2 > 1).any():
        # Leave out directions that are only rounding error of the columns before they were centred. Tilt the others
        # so that the imbalance which remains falls on the columns that have the error.
        out, turn = turn[:, blurred], turn[:, ~blurred]
        across = out.T * plain.amplification**2
        turn = turn - out @ np.linalg.solve(across @ out, across @ turn)
    if not turn.size:
        return plain
    whole, again = whole @ turn, np.ones(len(whole))
    again[:k] = per_cone(program, 1 / or_one(np.sqrt(squares(whole[:k].T))))
    basis, blur = scaled(turn, plain.basis), np.maximum(np.sqrt(squares(turn, plain.amplification**2)), 1)
    return Scaling(Stack(None, scaled(whole, again)), plain.rows * again, basis, plain.means, blur)
