"""Basis pursuit: follow the lasso down in λ until its support is that of the answer, and solve that support's system.

On a support with fixed signs, x = x₀ − λd and r = r₀ + λu, where x₀ is least squares on it and r₀ is orthogonal to u.
So ‖r‖ meets the limit at a λ that has a formula. For a limit of 0 it is enough that r₀ = 0: then the lasso's dual at
the present λ already proves x₀, long before the path ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ...certify.limit import Misfit
from ...data.design import Data, Design
from ...linalg.matrices import EPS, Array, dense, norm, or_one, squares
from ...regression import Regression
from ..active_set import MARGIN, separable_candidate
from ..base import Failure, Log, Proposal, Solver
from ..lasso import Separable
from ..lasso.screening import LARGEST_FACTOR, Tracker
from ..penalised import separable_penalty, unweighted
from ..picking import MOST_COLLECTED
from ..signals.form import single_entries

STRIDE = 0.35  # λ falls by at most this factor at a time (empirical)
LOWEST = 1e-13  # over the first λ; below it the correlations are rounding errors
MOST_STEPS = 80
MOST_SCALES = 8  # only a guard: each pass resolves rows some ten digits smaller than the last
HEADROOM = 1e4  # a coefficient whose effect is this many times the residuals' length keeps its sign as they are fitted
REFINEMENTS = 2  # of a solution from the Gram matrix; each gains what its condition allows
EXACT = 16 * EPS  # residuals below this share of their terms are rounding errors
SPECK = 1e-11  # a coefficient whose effect is below this share of b is tried at 0
ENTERING = 1e-10  # a column whose correlation passes its limit by less costs only that share of gap
UNREACHABLE = 1e-6  # a share of b's length: a Cholesky factor knows the least residual to better than this


class Pursuit(Solver):
    name = "basis pursuit"

    def supports(self, problem: Regression) -> bool:
        """A weighted ‖x‖₁, with no constraints but signs. A signal's lasso needs no path, so the search suits it."""
        if problem.radius is None or (penalty := separable_penalty(problem, 1.0)) is None:
            return False
        is_signal = problem.data.sparse and single_entries(problem.data.block) is not None
        return penalty.is_conic and not (penalty.is_grouped or penalty.l2.any() or is_signal)

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        """Coefficients that dwarf some rows hide them. Taking most of each off b changes neither signs nor dual."""
        penalty: Any = separable_penalty(problem, 1.0)
        block, smaller, held = problem.data.block, problem, np.zeros(problem.p)
        for _ in range(MOST_SCALES):
            z, y = _follow(smaller, penalty, log)
            z = held + z
            if y is not None:
                yield Proposal(separable_candidate(problem, penalty, z, (1 - MARGIN) * problem.spec.lam * y))
            misfit = Misfit(problem.statement, z, True)
            missed = np.where(abs(misfit.residual) > misfit.rounding, misfit.residual, 0.0)
            most = HEADROOM * norm(np.sqrt(block.weights) * missed) / or_one(problem.survey.lengths[: problem.p])
            kept = np.clip(z, -most, most)
            if not missed.any() or np.array_equal(z - kept, held):
                return
            held = z - kept
            smaller = problem.with_rows(
                Data(Design(block.A, block.w, problem.data.columns), block.predict(kept) + missed)
            )


def _follow(problem: Regression, penalty: Separable, log: Log) -> tuple[Array, Array | None]:
    """The optimum and the loss's dual. Failing that, least squares on the last support, and None."""
    is_factored, intercept = problem.is_tall, problem.spec.intercept
    pieces = _Pieces(problem, penalty)
    reach = pieces.radius + UNREACHABLE * norm(pieces.b)
    if is_factored and problem.projection.residual_norm > reach:
        return np.zeros(problem.p), None
    A, ones, b = unweighted(problem.data, intercept, True) if is_factored else (pieces.A, pieces.ones, pieces.b)
    unit = ones[:, 0] / norm(ones[:, 0]) if intercept else None
    if unit is not None:
        for _ in range(2):  # the second pass removes the first one's rounding
            b = b - (unit @ b) * unit
    A = A if isinstance(A, np.ndarray) else A.tocsc()
    tracker: Any = Tracker(A, b, penalty, unit, log.clock.check, LARGEST_FACTOR)
    piece = None
    low, high, lam = 0.0, np.inf, STRIDE * tracker.start
    for _ in range(MOST_STEPS):
        if not lam > LOWEST * tracker.start:
            break
        x, is_exact = tracker.visit(lam)
        pieces.check_size(x)
        if not low and tracker.solver.unexplained() > reach:  # a stepping stone, which need not be exact
            lam *= STRIDE
            continue
        while not is_exact:
            x, is_exact = tracker.visit(lam, grow=True)
        piece = pieces.at(x)
        if (answer := pieces.answer(piece, lam)) is not None:
            return answer
        low, high = (low, lam) if piece.root < lam else (lam, high)
        if not piece.support.size and low:
            break
        wanted = np.clip(piece.root, STRIDE * lam, lam / STRIDE)
        lam = float(wanted if low < wanted < high else np.sqrt(low * high))
    return np.zeros(problem.p) if piece is None else pieces.placed(piece, piece.least), None


class _Piece(NamedTuple):
    """The lasso's path ½‖r‖² + λ · penalty on one support. The columns end with the intercept's, if there is one."""

    support: Array
    columns: Array
    slopes: Array
    least: Array  # x₀
    direction: Array  # d
    rest: Array  # r₀, or 0 if that is only rounding
    image: Array  # u
    root: float  # the λ at which ‖r‖ is the limit; 0 if it is nowhere below
    noise: float  # the length of residuals that rounding explains


class _Gram:
    """Least squares on a few columns, refined on its own residuals."""

    def __init__(self, columns: Array) -> None:
        self.columns, self.scale = columns, 1 / or_one(np.sqrt(squares(columns)))
        gram = self.scale[:, None] * (columns.T @ columns) * self.scale
        self.factor, failed = dpotrf(gram) if len(gram) else (gram, False)
        if failed:
            raise Failure("the columns in use depend on each other")

    def _solve(self, v: Array) -> Array:
        return self.scale * dpotrs(self.factor, self.scale * v)[0] if len(v) else v

    def fit(self, b: Array, slopes: Array | float = 0.0) -> tuple[Array, Array]:
        """The x and r = b − columns @ x for which columnsᵀ r = slopes."""
        x, r = np.zeros(len(self.scale)), b
        for _ in range(1 + REFINEMENTS):
            step = self._solve(r @ self.columns - slopes)
            x, r = x + step, r - self.columns @ step
        return x, r


class _Pieces:
    """On the user's rows, times the roots of their weights."""

    def __init__(self, problem: Regression, penalty: Separable) -> None:
        self.problem, self.penalty, self.radius = problem, penalty, problem.radius or 0.0
        self.A, self.ones, self.b = unweighted(problem.data, problem.spec.intercept, False)

    def check_size(self, x: Array) -> None:
        if np.count_nonzero(x) * len(self.b) > MOST_COLLECTED:
            raise Failure("the columns in use would take too much memory")

    def at(self, x: Array) -> _Piece:
        self.check_size(x)
        support = np.flatnonzero(x)
        columns = np.hstack([dense(self.A[:, support]), self.ones])
        slopes = np.append(self.penalty.l1[support] * np.sign(x[support]), np.zeros(self.ones.shape[1]))
        gram = _Gram(columns)
        (least, rest), (falling, image) = gram.fit(self.b), gram.fit(0 * self.b, slopes)
        if norm(rest) <= (noise := self._noise(support, least, 1 / gram.scale)):
            rest = 0 * rest
        room = np.square(self.radius) - rest @ rest
        root = float(np.sqrt(room / (image @ image))) if room > 0 else 0.0
        return _Piece(support, columns, slopes, least, -falling, rest, image, root, noise)

    def _noise(self, support: Array, values: Array, lengths: Array) -> float:
        """The user's b was rounded with any offsets in it."""
        offsets, terms = self.problem.offsets, abs(values) @ lengths
        level = abs(offsets.target) + abs(offsets.columns[support]) @ abs(values[:-1]) if offsets else 0.0
        return float(EXACT * terms + EPS * level * lengths[-1:].sum())

    def placed(self, piece: _Piece, values: Array) -> Array:
        """Among zeros for the columns that are not in use."""
        z = np.zeros(self.problem.p)
        z[np.append(piece.support, np.arange(self.problem.n, len(z)))] = values
        return z

    def answer(self, piece: _Piece, lam: float) -> tuple[Array, Array] | None:
        """The optimum and the loss's dual, if they lie on this piece, which is the lasso's at `lam`."""
        problem, penalty = self.problem, self.penalty
        if piece.root == np.inf or (not piece.root and (self.radius or piece.rest.any())):
            return None
        values = piece.least - piece.root * piece.direction if self.radius else self._tidy(piece)
        z = self.placed(piece, values)
        if (values * piece.slopes < 0).any() or (penalty.clip(z[: problem.n]) != z[: problem.n]).any():
            return None
        y = np.sqrt(problem.data.block.weights) * (piece.image + piece.rest / (piece.root or lam))
        if piece.root and piece.root != lam:
            gradient = problem.data.block.rmatvec(y, problem.spec.intercept)[: problem.n]
            is_held = ~penalty.is_kinked & (z[: problem.n] == 0)  # at a bound, with no threshold to pass
            is_pulled = abs(penalty.inward(gradient)) > ENTERING * norm(y) * problem.survey.lengths[: problem.n]
            if penalty.entry_levels(gradient).max() > 1 + ENTERING or (is_held & is_pulled).any():
                return None
        return z, y

    def _tidy(self, piece: _Piece) -> Array:
        """x₀, with exact zeros for the columns that the lasso needs only while λ is above 0."""
        lengths = np.sqrt(squares(piece.columns))
        is_needed = abs(piece.least) * lengths > max(SPECK * norm(self.b), piece.noise)
        values, columns = np.zeros(len(lengths)), piece.columns[:, is_needed]
        gram = _Gram(columns)
        x = gram.fit(self.b)[0]
        values[is_needed] = x + gram.fit(self.b - columns @ x)[0]
        is_exact = norm(self.b - piece.columns @ values) <= piece.noise
        return values if is_exact else piece.least
