"""Look for a direction along which the objective falls for ever. `certify` judges each one.

Where there is one, Newton's steps tend to it. Such a guess is made exact by projecting it on the null space of the rows
that it moves the wrong way. Rows whose slopes have all but vanished can also hide one from Newton's method. At an
optimum it could move none of the other rows, and that leaves a small linear program, or nearly always none at all.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from ...certify.recession import Sides, falling_rows, is_broken, row_moves, sides_of
from ...conic.rows import Expression
from ...data.block import Block
from ...errors import NoOptimumError, SolveError, listing
from ...linalg.matrices import Array, dense, gram, or_one, peak, scaled
from ...linalg.sparse import LastFactorisation, SparseRows
from ...problem import Budget, Operator
from ...regression import Regression
from ..picking import MOST_COLLECTED
from ..polyhedral import is_linear
from .steps import STIFFEST, highest

FAINT = 1e-8  # a slope below this share of the largest may be lost in the others' rounding errors
VANISHED = 1e-11  # Newton's steps follow a direction of recession until its slopes are well below this share
NULL_EIGENVALUE = 1e-13  # of the Gram matrix of unit columns, for each of them: a few hundred ε
SPECK = 1e-11  # an entry of a direction below this share of the largest is what rounding left of a 0
MOST_ROUNDS, REFINEMENTS = 4, 3  # each round ties more rows
MOST_COLUMNS = 3000  # for a Gram matrix
FEW_COLUMNS = 100  # whose Gram matrix takes a millisecond to decompose
LARGEST_CONDITION = 1e11  # of a basis that is found by substitution, which then keeps five digits
BASIS_SPECK = 1e-9  # as SPECK, for a direction in such a basis
SAMPLED_ROWS_PER_COLUMN = 20
MOST_PROGRAM_ENTRIES = MOST_COLLECTED // 10

Chooser = Callable[[Block], Array]  # marks some of a block's rows


class Separation:
    """Its methods raise NoOptimumError if they find a proof. The constraints must be known to be feasible."""

    def __init__(self, problem: Regression, check_time: Callable[[], object]) -> None:
        self.problem, self.check_time, self.loss = problem, check_time, problem.statement.loss
        self.sides = list(sides_of(problem.statement))
        # Which ways each variable may go, as far as terms on single coefficients tell.
        self.may_rise, self.may_fall = np.ones((2, problem.p), bool)
        for rows, open_side in self.sides:
            if rows.is_diagonal:
                self.may_rise[rows.index] &= open_side * rows.matrix > 0
                self.may_fall[rows.index] &= open_side * rows.matrix < 0
        self.free = np.flatnonzero(self.may_rise | self.may_fall)
        self.lengths = or_one(problem.survey.lengths[self.free])
        self._has_tried_columns = False

    def follow(self, *guesses: Array) -> None:
        """Try to make a proof of each rough direction."""
        if not len(self.free):
            return
        self._try_single_columns()
        if self._is_ruled_out:
            return
        for guess in guesses:
            self._try_exactly(guess[self.free])

    def search(self, slopes: Callable[[Block], Array] | None) -> None:
        """Among the directions that move only rows whose `slopes` are faint at what seems optimal; or among all."""
        if not len(self.free):
            return
        is_firm: Chooser = partial(_is_closed, self.loss)
        if slopes is not None:
            least, largest = self.problem.data.fold(partial(_slope_range, self.loss, slopes), highest)
            if -least > FAINT * largest:
                return
            is_firm = partial(_is_firm, self.loss, slopes, FAINT * largest)
        equalities = self._terms.open_side == 0
        if self._is_ruled_out or len(self.free) > MOST_COLUMNS:
            self._try_single_columns()
            return
        stride = self.problem.survey.rows // (SAMPLED_ROWS_PER_COLUMN * len(self.free)) | 1
        for each in dict.fromkeys([stride, 1]):
            if not (basis := self._null_space(partial(_thinned, is_firm, each), equalities)[0]).size:
                return
        self._try_single_columns()
        if (guess := self._by_linear_program(basis, is_firm)) is not None:
            self._try_exactly(guess)

    @cached_property
    def _terms(self) -> Sides:
        """The rows of all penalties and constraints, on the free variables, each with unit length."""
        blocks = [sp.csr_array(Expression.of(each.operator).matrix(self.problem.p)) for each in self.sides]
        signs = [np.broadcast_to(each.open_side, M.shape[0]) for each, M in zip(self.sides, blocks, strict=True)]
        M = sp.vstack([sp.csr_array((0, self.problem.p)), *blocks], format="csr")[:, self.free]
        M = scaled(M, 1 / or_one(np.sqrt(M.power(2) @ self.lengths**-2.0)))
        return Sides(Operator(np.arange(len(self.free)), M), np.concatenate([np.zeros(0), *signs]))

    @cached_property
    def _is_ruled_out(self) -> bool:
        """Whether the terms leave few directions open, as differences leave polynomials, and none of those will do.

        That spares decomposing a Gram matrix of all the columns at every step. If one will do, it is tried as a proof.
        """
        if len(self.free) <= FEW_COLUMNS:
            return False
        equalities = self._terms.operator.matrix[np.flatnonzero(self._terms.open_side == 0)]
        if (span := _around_null_space(equalities)) is None:
            return False
        if not len(span):
            return True
        is_closed, directions = partial(_is_closed, self.loss), self._whole(span)
        G = self.problem.data.fold(partial(_gram_of_moves, is_closed, directions), operator.add)
        G += gram(equalities @ span.T)
        values, vectors = np.linalg.eigh(G)
        if not len(basis := vectors.T[values <= NULL_EIGENVALUE * len(G) * self.lengths.max() ** 2] @ span):
            return True
        guess = self._by_linear_program(basis, is_closed)
        if guess is not None and guess.any():
            self._try_single_columns()
            self._try(self._whole(_into_null_space(equalities, guess)))
            return False
        return guess is not None

    def _whole(self, values: Array) -> Array:
        """A direction from its free entries, or a row for each of several."""
        direction = np.zeros((*values.shape[:-1], self.problem.p))
        direction[..., self.free] = values
        return direction

    def _try(self, direction: Array) -> None:
        if rows := falling_rows(self.problem.statement, direction):
            raise _error(self.problem, direction, rows)

    def _try_single_columns(self) -> None:
        """Those that are proofs on their own, such as a rare category's, are the most useful ones to name."""
        if self._has_tried_columns:
            return
        self._has_tried_columns = True
        against_rise, against_fall = self.problem.data.fold(partial(_objections, self.loss, self.problem.p))
        signs = 1.0 * (self.may_rise & (against_rise == 0)) - (self.may_fall & (against_fall == 0))
        signs *= self.problem.survey.lengths > 0
        if self.problem.spec.intercept and signs[-1]:  # which leaves nothing for the columns to explain
            signs[:-1] = 0
        if signs.any():
            self._try(signs / or_one(self.problem.survey.lengths))

    def _try_exactly(self, values: Array) -> None:
        guesses, is_tied = [], self._terms.open_side == 0
        for _ in range(MOST_ROUNDS):
            self.check_time()
            values = values * (abs(values) * self.lengths > SPECK * peak(values * self.lengths))
            if not values.any():
                return
            guesses.append(self._whole(values))
            self._try(guesses[-1])
            if len(self.free) > MOST_COLUMNS:
                return
            is_tied = is_tied | self._terms.is_broken(values)
            values = self._projected(values, partial(_is_tied, self.loss, tuple(guesses)), is_tied)

    def _null_space(self, chooser: Chooser, is_tied: Array) -> tuple[Array, Array]:
        """Of the chosen rows and tied terms: a basis as rows, and a root of their Gram matrix's pseudo-inverse."""
        G = self.problem.data.fold(partial(_gram, chooser, self.free), operator.add)
        G += gram(self._terms.operator.matrix[np.flatnonzero(is_tied)])
        lengths = np.where(G.diagonal() > 0, np.sqrt(G.diagonal()), self.lengths)
        values, vectors = np.linalg.eigh(scaled(G, 1 / lengths, 1 / lengths))
        is_null, vectors = values <= NULL_EIGENVALUE * len(G), vectors.T / lengths
        return vectors[is_null], vectors[~is_null] / np.sqrt(values[~is_null, None])

    def _projected(self, values: Array, chooser: Chooser, is_tied: Array) -> Array:
        """On that null space, refined on the rows themselves."""
        basis, root = self._null_space(chooser, is_tied)
        if not basis.size:
            return 0 * values
        terms = self._terms.operator.matrix
        for _ in range(REFINEMENTS):
            excess = self.problem.data.fold(partial(_gram_product, chooser, self._whole(values)), operator.add)[
                self.free
            ]
            values = values - (root @ (excess + (is_tied * (terms @ values)) @ terms)) @ root
        return values

    def _by_linear_program(self, basis: Array, is_firm: Chooser) -> Array | None:
        """Maximise the sum of the other rows' moves, each between 0 and 1. None if that cannot be done."""
        if self.problem.survey.rows * len(basis) > MOST_PROGRAM_ENTRIES * (1 if len(basis) > 10 else 100):
            return None
        moves = self.problem.data.fold(partial(_open_moves, self.loss, is_firm, self._whole(basis)), _stacked)
        if not moves.any():  # the columns merely depend on each other
            return 0 * basis[0]
        from scipy.optimize import LinearConstraint, milp

        terms = self._terms.open_side[:, None] * (self._terms.operator.matrix @ basis.T)
        moves = moves[moves.any(axis=1)]
        moves /= abs(moves).max(axis=1, keepdims=True)
        limits = [LinearConstraint(moves, 0, 1), LinearConstraint(terms * (abs(terms) > SPECK), 0, np.inf)]
        found = milp(-moves.sum(axis=0), constraints=limits, bounds=(-np.inf, np.inf))
        if found.x is None:
            return None
        return found.x @ basis * (found.fun < -0.5)  # any direction can be stretched until one move is 1


def check_curved_constraints(problem: Regression, slopes: Callable[[Block], Array], check_time: Any) -> None:
    """Refuse a point that may be far along a direction on a curved constraint's surface, which no search here finds.

    That is so if some rows' slopes have vanished, and the data is separated but for such constraints.
    """
    flat = [each for each in problem.constraints if isinstance(each, Budget) or is_linear(each)]
    if len(flat) == len(problem.constraints):
        return
    least, largest = problem.data.fold(partial(_slope_range, problem.statement.loss, slopes), highest)
    if -least > VANISHED * largest:
        return
    try:
        Separation(problem.with_only(problem.penalties, flat), check_time).search(slopes)
    except NoOptimumError:
        raise SolveError(
            "No answer was certified: some rows are fitted with certainty, and the coefficients may grow without limit "
            "within the constraint function. Add a penalty, such as cf.SumSquares() with a small lam, or cf.Bounds."
        ) from None


def _around_null_space(M: sp.csr_array) -> Array | None:
    """A few orthonormal rows whose span holds M's null space, or None.

    Rows of M that end in different columns form a triangle, which gives those entries from the others.
    """
    from scipy.sparse.linalg import spsolve_triangular

    M = M.sorted_indices()
    M.eliminate_zeros()
    filled = np.flatnonzero(np.diff(M.indptr))
    pivots, rows = np.unique(M.indices[M.indptr[filled + 1] - 1], return_index=True)
    others = np.setdiff1d(np.arange(M.shape[1]), pivots)
    if len(others) > FEW_COLUMNS:
        return None
    M, basis = M[filled[rows]], np.zeros((M.shape[1], len(others)))
    if not len(others):
        return basis.T
    basis[others] = np.eye(len(others))
    basis[pivots] = spsolve_triangular(M[:, pivots], -dense(M[:, others]))
    if not np.isfinite(basis).all():
        return None
    vectors, sizes, _ = np.linalg.svd(basis, full_matrices=False)
    return vectors.T if sizes[0] < LARGEST_CONDITION * sizes[-1] else None


def _into_null_space(M: sp.csr_array, values: Array) -> Array:
    """The nearest point of it that has 0 where `values` all but has."""
    is_kept = abs(values) > BASIS_SPECK * peak(values)
    values, part = values * is_kept, M[:, is_kept]
    solve = SparseRows(part, LastFactorisation()).pivoted(STIFFEST / or_one(part.power(2).sum(axis=1)), 1.0)
    for _ in range(REFINEMENTS):
        values[is_kept] += solve(0 * values[is_kept], M @ values)[0]
    return values


def _error(problem: Regression, direction: Array, rows: int) -> NoOptimumError:
    sizes = abs(direction * problem.survey.lengths)[: problem.n]
    names = [problem.data.columns.names[j] for j in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    counted, is_labelled = f"{rows:,} of the {problem.survey.rows:,} rows", problem.spec.loss.takes_labels
    if not names:
        reason = "all rows are of one class" if is_labelled else "all counts are 0"
        return NoOptimumError(f"There is no optimum: {reason}, so the intercept grows without limit. Add other rows.")
    subject = f"the column {names[0]!r}" if len(names) == 1 else f"the columns {listing(map(repr, names))}"
    if is_labelled:
        reason = f"the classes are separated by {subject}, so that {counted} can be predicted with certainty"
    else:
        reason = f"{counted} have a count of 0 and are set apart by {subject}, so that their rates can fall to 0"
    return NoOptimumError(
        f"There is no optimum: {reason}. The objective keeps falling as the coefficients grow without limit. "
        "Add a penalty that covers those columns, such as cf.SumSquares() with a small lam, or bound or drop them.",
        names,
    )


def _slope_range(loss: Any, slopes: Any, block: Block) -> Array:
    """Minus a lower bound on the slopes of rows with an open side, and the largest slope or weighted target."""
    sizes = abs(slopes(block))
    least, largest = sizes.min(), max(sizes.max(), peak(block.b if block.w is None else block.w * block.b))
    if least <= FAINT * largest:
        least = sizes[~_is_closed(loss, block)].min(initial=np.inf)
    return np.array([-least, largest])


def _is_closed(loss: Any, block: Block) -> Array:
    return loss(block.b, block.w).open_side == 0


def _is_firm(loss: Any, slopes: Any, faint: float, block: Block) -> Array:
    return _is_closed(loss, block) | (abs(slopes(block)) > faint)


def _thinned(chooser: Chooser, stride: int, block: Block) -> Array:
    return chooser(block) & (np.arange(len(block.b)) % stride == 0)


def _is_tied(loss: Any, guesses: tuple[Array, ...], block: Block) -> Array:
    """The rows that no direction may move, and those that one of the guesses moved the wrong way."""
    known, is_tied = block.memo.get("tied", (None, None))
    if known is not guesses:
        open_side = loss(block.b, block.w).open_side
        is_tied = np.any([open_side == 0, *(is_broken(*row_moves(each, block), open_side) for each in guesses)], axis=0)
        block.memo["tied"] = guesses, is_tied
    return is_tied


def _gram(chooser: Chooser, free: Array, block: Block) -> Array:
    rows, n = block.take(np.flatnonzero(chooser(block))), block.A.shape[1]
    columns = free[free < n]
    A, G = rows.A if len(columns) == n else rows.A[:, columns], np.zeros((len(free), len(free)))
    if len(rows.b):
        G[: len(columns), : len(columns)] = gram(A, rows.w)
    if len(columns) < len(free):
        G[-1] = G[:, -1] = np.append(rows.weights @ A, rows.weights.sum())
    return G


def _gram_of_moves(chooser: Chooser, directions: Array, block: Block) -> Array:
    return gram(block.predict(directions).T, chooser(block) * block.weights)


def _gram_product(chooser: Chooser, direction: Array, block: Block) -> Array:
    return block.rmatvec(chooser(block) * block.weights * block.predict(direction), len(direction) > block.A.shape[1])


def _objections(loss: Any, p: int, block: Block) -> tuple[Array, Array]:
    """For each variable, the weight of evidence against its rising alone, and against its falling. 0 for none."""
    side = loss(block.b, block.w).open_side
    barred = np.column_stack([side <= 0, side >= 0]).astype(float)  # from rising, and from falling
    counts = sum(
        dense((piece.A > 0).T @ own + (piece.A < 0).T @ own[:, ::-1])
        for piece in block.pieces()
        for own in [barred[piece.first - block.first :][: len(piece.b)]]
    )
    return tuple(np.vstack([counts, barred.sum(axis=0)])[:p].T)


def _open_moves(loss: Any, is_firm: Chooser, directions: Array, block: Block) -> Array:
    """Each faint row's move to its open side along each direction, with 0 for what is only rounding error."""
    rows = block.take(np.flatnonzero(~is_firm(block)))
    n, moves = block.A.shape[1], rows.predict(directions).T
    sizes = abs(rows.A) @ abs(directions[:, :n].T) + abs(directions[:, n:]).sum(axis=1)
    return loss(rows.b, rows.w).open_side[:, None] * moves * (abs(moves) > SPECK * sizes)


def _stacked(first: Array, second: Array) -> Array:
    return np.vstack([first, second])
