"""How the rows bear on the coefficients, as they do under least squares within the spec's equalities."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space

from ..data.centring import COSTLY_OFFSET, centred
from ..data.factor import factor
from ..linalg.matrices import Array, chunks, or_one, scaled, squares
from ..linalg.roots import singular
from ..regression import Regression
from ..solvers.polyhedral import DenseRows, indicator, is_equality
from .picks import Picks

MOST_COLUMNS = 500  # beyond this, an eigenvalue problem for each resample costs far more than a sparse fit
FIXED = 1e-12  # a coefficient that the equalities leave under this share of its freedom is fixed by them


class Influence:
    """The directions of `basis` keep the equalities, and the weighted rows map them to orthonormal vectors.

    `terms` holds the same directions in the user's coefficients and intercept, each times its column's length.
    """

    def __init__(self, problem: Regression) -> None:
        intercept, self.n = problem.spec.intercept, problem.n
        offsets, self.data = centred(problem.data, COSTLY_OFFSET) if intercept else (None, problem.data)
        self.A = self.data.A.tocsr() if self.data.sparse else self.data.A
        found = factor(self.data, intercept)
        self.basis = found.inverse
        if len(E := _equalities(problem) / found.lengths):
            free = null_space(E / or_one(np.linalg.norm(E, axis=1, keepdims=True)))
            self.basis = free = np.where(abs(free) > FIXED, free, 0) / found.lengths[:, None]
            if free.size:
                _, s, Vt, lengths = singular(found.R @ free)
                self.basis = free / lengths @ (Vt.T / s)
        self.terms = self.basis * found.lengths[:, None]
        if offsets is not None:  # the user's intercept is c′ − offsetsᵀx
            self.terms[self.n] -= offsets.columns @ self.basis[: self.n] * found.lengths[self.n]

    @staticmethod
    def of(problem: Regression) -> Influence | None:
        """None if it costs too much, or if there are too few rows: then every resample loses rank, by no accident."""
        has_rows_to_spare = problem.is_plain or problem.survey.rows >= 3 * problem.p
        is_affordable = not problem.data.streamed and problem.is_factorable and problem.p <= MOST_COLUMNS
        return Influence(problem) if has_rows_to_spare and is_affordable else None

    def images(self, rows: Array, directions: Array) -> Array:
        images = self.A[rows] @ directions[: self.n] + directions[self.n :].sum(axis=0)
        return scaled(images, None if self.data.w is None else np.sqrt(self.data.w[rows]))


def _equalities(problem: Regression) -> Array:
    return DenseRows.of([indicator(each) for each in problem.constraints if is_equality(each)], problem.p).M


def effective_counts(problem: Regression, influence: Influence | None, units: Picks) -> Array:
    """For each coefficient, about how many of the rows or groups make up its variance (Satterthwaite).

    That is (Σ v)² / Σ v² over their parts v of it: k for the indicator of k rows. Without `influence`, each column is
    taken on its own, and with streamed data every row or group counts alike.
    """
    count, data = len(units.sizes), problem.data
    if data.streamed:
        return np.full(problem.p, count)
    owners = np.repeat(np.arange(count), units.sizes)
    members = sp.csc_array((np.ones(len(owners)), owners, np.arange(len(owners) + 1)))
    if influence is None:
        parts = members @ scaled(data.A[units.rows], None, 1 / or_one(problem.survey.lengths[: problem.n])) ** 2
        first, second = np.full((2, problem.p), float(count))
        first[: problem.n], second[: problem.n] = parts.sum(axis=0), squares(parts)
    else:
        directions = influence.basis @ (influence.terms.T / or_one(np.linalg.norm(influence.terms, axis=1)))
        parts = np.zeros((count, problem.p))
        for run in chunks(np.broadcast_to(0, (len(owners), problem.p))):
            np.add.at(parts, owners[run], influence.images(units.rows[run], directions) ** 2)
        first, second = parts.sum(axis=0), squares(parts)
    return np.where(second > 0, first**2 / or_one(second), count)
