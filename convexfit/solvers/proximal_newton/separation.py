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

from ...certify.recession import Sides, falling_rows, sides_of
from ...conic.rows import Expression
from ...data.block import Block
from ...errors import NoOptimumError, SolveError
from ...linalg.matrices import Array, gram, or_one, peak, scaled
from ...linalg.null_spaces import around_null_space, into_null_space
from ...problem import Budget, Operator
from ...regression import Regression
from ..picking import MOST_COLLECTED
from ..polyhedral import is_linear
from . import open_rows
from .no_optimum import no_optimum
from .open_rows import FAINT, SPECK, Chooser

VANISHED = 1e-11  # Newton's steps follow a direction of recession until its slopes are well below this share
NULL_EIGENVALUE = 1e-13  # of the Gram matrix of unit columns, for each of them: a few hundred ε
MOST_ROUNDS, REFINEMENTS = 4, 3  # each round ties more rows
MOST_COLUMNS = 3000  # for a Gram matrix
FEW_COLUMNS = 100  # whose Gram matrix takes a millisecond to decompose
SAMPLED_ROWS_PER_COLUMN = 20
MOST_PROGRAM_ENTRIES = MOST_COLLECTED // 10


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
        is_firm: Chooser = partial(open_rows.is_closed, self.loss)
        if slopes is not None:
            least, largest = self.problem.data.fold(partial(open_rows.slope_range, self.loss, slopes), np.maximum)
            if -least > FAINT * largest:
                return
            is_firm = partial(open_rows.is_firm, self.loss, slopes, FAINT * largest)
        equalities = self._terms.open_side == 0
        if self._is_ruled_out or len(self.free) > MOST_COLUMNS:
            self._try_single_columns()
            return
        stride = self.problem.survey.rows // (SAMPLED_ROWS_PER_COLUMN * len(self.free)) | 1
        for each in dict.fromkeys([stride, 1]):
            if not (basis := self._null_space(partial(open_rows.thinned, is_firm, each), equalities)[0]).size:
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
        if (span := around_null_space(equalities, FEW_COLUMNS)) is None:
            return False
        if not len(span):
            return True
        is_closed, directions = partial(open_rows.is_closed, self.loss), self._whole(span)
        G = self.problem.data.fold(partial(open_rows.gram_of_moves, is_closed, directions), operator.add)
        G += gram(equalities @ span.T)
        values, vectors = np.linalg.eigh(G)
        if not len(basis := vectors.T[values <= NULL_EIGENVALUE * len(G) * self.lengths.max() ** 2] @ span):
            return True
        guess = self._by_linear_program(basis, is_closed)
        if guess is not None and guess.any():
            self._try_single_columns()
            self._try(self._whole(into_null_space(equalities, guess)))
            return False
        return guess is not None

    def _whole(self, values: Array) -> Array:
        """A direction from its free entries, or a row for each of several."""
        direction = np.zeros((*values.shape[:-1], self.problem.p))
        direction[..., self.free] = values
        return direction

    def _try(self, direction: Array) -> None:
        if rows := falling_rows(self.problem.statement, direction):
            raise no_optimum(self.problem, direction, rows)

    def _try_single_columns(self) -> None:
        """Those that are proofs on their own, such as a rare category's, are the most useful ones to name."""
        if self._has_tried_columns:
            return
        self._has_tried_columns = True
        against_rise, against_fall = self.problem.data.fold(partial(open_rows.objections, self.loss, self.problem.p))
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
            values = self._projected(values, partial(open_rows.is_tied, self.loss, tuple(guesses)), is_tied)

    def _null_space(self, chooser: Chooser, is_tied: Array) -> tuple[Array, Array]:
        """Of the chosen rows and tied terms: a basis as rows, and a root of their Gram matrix's pseudo-inverse."""
        G = self.problem.data.fold(partial(open_rows.gram_matrix, chooser, self.free), operator.add)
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
            product = partial(open_rows.gram_product, chooser, self._whole(values))
            excess = self.problem.data.fold(product, operator.add)[self.free]
            values = values - (root @ (excess + (is_tied * (terms @ values)) @ terms)) @ root
        return values

    def _by_linear_program(self, basis: Array, is_firm: Chooser) -> Array | None:
        """Maximise the sum of the other rows' moves, each between 0 and 1. None if that cannot be done."""
        if self.problem.survey.rows * len(basis) > MOST_PROGRAM_ENTRIES * (1 if len(basis) > 10 else 100):
            return None
        moves = self.problem.data.fold(
            partial(open_rows.open_moves, self.loss, is_firm, self._whole(basis)), lambda *parts: np.vstack(parts)
        )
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
    least, largest = problem.data.fold(partial(open_rows.slope_range, problem.statement.loss, slopes), np.maximum)
    if -least > VANISHED * largest:
        return
    try:
        Separation(problem.with_only(problem.penalties, flat), check_time).search(slopes)
    except NoOptimumError:
        raise SolveError(
            "No answer was certified: some rows are fitted with certainty, and the coefficients may grow without limit "
            "within the constraint function. Add a penalty, such as cf.SumSquares() with a small lam, or cf.Bounds."
        ) from None
