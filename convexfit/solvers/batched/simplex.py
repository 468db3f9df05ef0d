"""The simplex method for a batch of L1 or quantile fits, under L1 penalties and linear constraints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ...certify.certificate import Candidate, Dual
from ...convex.conjugates import Box
from ...linalg.matrices import Array
from ...problem import Penalty
from ...regression import Regression
from ...regressions import Regressions
from ..loss_duals import Explicit
from ..polyhedral import DenseRows, indicator

MOST_EXTRA_ROWS = 1000  # of penalties and constraints, which are held dense and always watched
FAINT_PULL = 1e-6  # beside the cost of a violation; a start that is still infeasible only loses the batch its proof
SPECK = 1e-13  # a coefficient this close to a kink or a bound, beside the largest term of its fit, is put on it


@dataclass(frozen=True)
class BatchSimplex:
    """The penalties, and then the constraints as indicator functions. Their rows are d − Mz, with slopes at λ = 1."""

    terms: tuple[Penalty, ...]
    M: Array
    d: Array
    lower: Array
    upper: Array
    runs: list[slice]  # the rows of each term

    name = "batched simplex"

    @staticmethod
    def of(model: Regression) -> BatchSimplex | None:
        terms: list[Any] = [*model.penalties, *map(indicator, model.constraints)]
        if None in terms or not all(map(_is_linear, (model.loss_shape, *(each.function for each in terms)))):
            return None
        if sum(each.operator.linear.shape[0] for each in terms) > MOST_EXTRA_ROWS:
            return None
        M, d, lower, upper, runs = DenseRows.of(terms, model.p)
        return BatchSimplex(tuple(terms), -M, d, lower, upper, runs)

    def solve(self, fits: Regressions, start: Array | None, is_retry: bool) -> tuple[Candidate, Array] | None:
        """The candidate, and for each fit whether the method stands by it. `start` is a neighbour's point."""
        from .simplex_loop import FEWEST_WATCHED, minimise_each

        if is_retry:
            return None
        rows, box, lengths = fits.rows, fits.loss, fits.lengths[:, :-1]
        (count, m), penalties = rows.b.shape, len(fits.model.penalties)
        A = np.broadcast_to(rows.A, (count, m, fits.model.n))
        sizes = np.full(count, m) if rows.sizes is None else rows.sizes
        data = A, rows.b, np.broadcast_to(box.lower, (count, m)), np.broadcast_to(box.upper, (count, m)), sizes, lengths
        limits = [np.where(np.isinf(each), each, np.outer(fits.lams, each)) for each in (self.lower, self.upper)]
        points, y, is_solved = np.zeros(lengths.shape), np.zeros((count, len(self.d) + m)), np.zeros(count, bool)
        if start is not None and fits.offsets is not None:
            start = fits.of_fits(np.arange(1)).offsets.from_user(start)  # type: ignore[union-attr]

        # A band of rows moves only a little at a time, so each tall fit gets the best start to be had.
        step, guide = 1 if m > 2 * FEWEST_WATCHED else count, None
        for first in range(0, count, step):
            own = slice(first, first + step)
            start, guide = _best_start(fits, first, start, guide)
            shared = self.M, self.d, *(each[own] for each in limits), self._feasible(start, lengths[first])
            minimise_each(*(each[own] for each in data), *shared, points[own], y[own], is_solved[own])
            start = points[first] if is_solved[first] else None
        self._clear_specks(points, lengths)
        duals, loss = [y[:, run] for run in self.runs], y[:, len(self.d) :]
        dual = Dual(Explicit(loss), duals[:penalties], duals[penalties:])
        return Candidate(points, dual, [None] * len(dual.constraints)), is_solved

    def _feasible(self, z: Array, lengths: Array) -> Array:
        """Phase one: the least violation of the constraints, with a faint pull towards z so that there is a vertex."""
        from .simplex_loop import minimise

        is_limit = np.isinf(self.lower)
        if not is_limit.any():
            return z
        M, y = np.vstack([self.M[is_limit] / lengths, np.eye(len(z))]), np.zeros(is_limit.sum() + len(z))
        upper = 1 / np.linalg.norm(M, axis=1)
        upper[-len(z) :] = FAINT_PULL
        lower = -upper
        upper[: -len(z)] *= np.isinf(self.upper[is_limit])
        point = z * lengths
        minimise(
            M.T.copy(), np.append(self.d[is_limit], point), lower, upper, len(y) - len(z), np.eye(len(z)), point, y
        )
        return point / lengths

    def _clear_specks(self, points: Array, lengths: Array) -> None:
        specks = SPECK * abs(points * lengths).max(axis=1, keepdims=True) / lengths
        for operator in (each.operator for each in self.terms if each.operator.is_diagonal):
            kinks, x = operator.zeros, points[:, operator.index]
            points[:, operator.index] = np.where(abs(x - kinks) <= specks[:, operator.index], kinks, x)


def _is_linear(function: object) -> bool:
    return isinstance(function, Box) and function.is_linear


def _best_start(fits: Regressions, i: int, neighbour: Array | None, guide: Array | None) -> tuple[Array, Array]:
    """A start for fit i, and its least squares. `guide` is the least squares of the neighbour, if that is known."""
    rows, intercept = fits.rows.of_fits(slice(i, i + 1)), fits.model.spec.intercept
    gram = fits.gram[i] if rows.is_stacked else fits.gram
    _, own, failed = lapack.dposv(gram, rows.rmatvec(rows.weights * rows.b, intercept)[0])
    own = np.zeros(len(own)) if failed or not np.isfinite(own).all() else own
    if neighbour is None:
        return own, own
    choices = np.array([neighbour, own if guide is None else neighbour + (own - guide)])
    return choices[fits.model.loss_on(rows).value(rows.residual(choices)).argmin()], own
