"""A regression as a cone program, seen from any point z: the coefficients, any intercept, then helper variables."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..convex.cones import Nonnegative
from ..convex.conic_forms import ConicFunction
from ..convex.conjugates import Box
from ..data.block import Block
from ..data.survey import moments
from ..linalg.matrices import EPS, Array, median, norm, reciprocals
from ..problem import Membership, Operator
from ..regression import Regression
from . import reduced_loss
from .program import Program
from .reduced_loss import Centre, Kept, ReducedLoss
from .rotated import Rotated
from .rows import Expression, Reader, Rows

# Up to this many entries in A, extra precision costs too little to do without.
SMALL = 20_000
# Residuals below this share of their terms have lost five digits to cancellation, and get extra precision.
CANCELLED = 1e-5
# From this condition number on, the Gram matrix leaves a least-squares solution fewer than seven digits.
ILL_CONDITIONED = 3e4
# Terms of up to this many times b's length need no excuse for cancelling.
MODEST = 1e3


class Formulation:
    """Writes the penalties and constraints once, and the loss anew at each point. `boosts` are for rotated cones."""

    def __init__(self, problem: Regression, boosts: dict[int, Array] | None = None) -> None:
        self.problem, self.boosts = problem, boosts or {}
        self._rows = rows = Rows(problem.p, boosts=self.boosts)
        self.constraints = [rows.constraint(each) for each in problem.constraints]
        self.penalties: list[Reader] = [
            rows.term(Expression.of(each.operator), each.function, problem.spec.lam) if problem.spec.lam else _no_dual
            for each in problem.penalties
        ]

    def rebalanced(self, program: Program) -> Formulation:
        """The same, with the rotated cones balanced at the program's centre."""
        boosts = {int(each.rows[0]): each.balanced(program.d) for each in program.cones if isinstance(each, Rotated)}
        is_usable = boosts and all(np.isfinite(each).all() for each in boosts.values())
        return Formulation(self.problem, boosts) if is_usable else self

    def carried_over(self, neighbour: Iterate) -> Array:
        """A point of the same spec at another λ. The variables that bound a penalty hold λ as a factor."""
        z, lam = neighbour.z.copy(), neighbour.formulation.problem.spec.lam
        for columns in self._rows.costs if lam else ():
            z[columns] *= self.problem.spec.lam / lam
        return z

    @property
    def _has_faint_ridge(self) -> bool:
        """Whether a ridge is too slight to hold dependent columns apart. The factor reveals their rank."""
        problem, seen = self.problem, self.problem.survey
        if not problem.has_formula or seen.rows < problem.p:
            return False
        return problem.spec.lam < EPS * problem.spec.loss.scale * seen.squares.max()

    @cached_property
    def is_factored(self) -> bool:
        """Whether programs hold the triangular factor in place of the rows."""
        problem = self.problem
        is_worthwhile = problem.is_tall or ((problem.is_plain or self._has_faint_ridge) and problem.is_factorable)
        return problem.may_factor and problem.is_squared and is_worthwhile

    @property
    def needs_refinement(self) -> bool:
        """Whether a least-squares solution gains digits from refinement in extra precision, at a fair price."""
        return self.is_factored and (self.is_small or self.problem.factor.condition > ILL_CONDITIONED)

    @property
    def is_small(self) -> bool:
        return self.problem.survey.rows * self.problem.p <= SMALL

    @cached_property
    def typical_length(self) -> float:
        """The length that b would have without its outliers."""
        sizes, seen = abs(self.problem.data.sample.b), self.problem.survey
        typical = median(sizes[sizes > 0]) * np.sqrt(seen.total_weight) if sizes.any() else np.inf
        return float(min(typical, seen.target_length))

    def usual_size(self, z: Array) -> float:
        """Like `Regression.size`, but blind to outliers in b."""
        return float(abs(z[: self.problem.p]) @ self.problem.survey.lengths + self.typical_length)

    def rounding_error(self, z: Array) -> float:
        """The typical rounding error of one residual."""
        return EPS * self.usual_size(z) / float(np.sqrt(self.problem.survey.total_weight))

    def needs_precision(self, z: Array, length: float) -> bool:
        """Whether cancellation spoils residuals of about this length. A large exact fit has nothing to gain."""
        size = self.problem.size(z)
        is_exact_fit = length <= 8 * EPS * size and size <= 100 * self.problem.survey.target_length
        return bool(length < CANCELLED * size and (self.is_small or not is_exact_fit))

    def _penalty_cancels(self, z: Array, objective: float) -> bool:
        """The same for the vectors that the penalties look at, each by its share of the objective."""
        for each in self.problem.counted_penalties:
            if not each.operator.is_diagonal:
                v, size = each.operator.at(z), norm(each.operator.absolute.at(abs(z)))
                if norm(v) * abs(objective) < CANCELLED * size * abs(self.problem.spec.lam * each.function.value(v)):
                    return True
        return False

    def _forced_size(self) -> float:
        """About the size of the predictions' terms that it takes to meet the constraints which rule out 0."""
        total, lengths = 0.0, self.problem.survey.lengths
        for each in self.problem.constraints:
            if isinstance(each, Membership):
                operator, is_bound = each.operator, all(isinstance(cone, Nonnegative) for cone in each.set.cones)
                limits = np.maximum(-operator.offset, 0) if is_bound else abs(operator.offset)
                per_unit = Operator(operator.columns, reciprocals(operator.absolute.matrix)).matvec(lengths)
                total += float(np.sum(limits * per_unit))
        return total

    def is_wild(self, z: Array) -> bool:
        """Whether z has huge coefficients that cancel to no purpose."""
        problem, seen = self.problem, self.problem.survey
        fair, size = MODEST * (seen.target_length + self._forced_size()), problem.size(z)
        if size <= fair:
            return False
        if problem.spec.intercept:  # cancelling the columns' means is to a purpose
            deviations = moments(problem.data)[1] * np.sqrt(seen.total_weight)
            if abs(z[: problem.n]) @ np.where(deviations > 0, deviations, seen.lengths[:-1]) <= fair:
                return False
        if problem.is_factorable:  # and so is any cancellation that the predictions need
            factor = problem.factor
            if factor.rank == problem.p:
                return False
            fitted = factor.inverse @ problem.projection.target
            shortest = factor.inverse @ (factor.R @ z[: problem.p])
            fair = max(fair, min(problem.size(shortest), 100 * problem.size(fitted)))
            if problem.is_plain and problem.is_squared:  # the promised solution is the shortest in the user's units
                fair = max(fair, problem.size(factor.least_norm(fitted, problem.n)))
        return size > 10 * fair

    def around(self, z: Array | None = None, kept: Kept | None = None, correction: Array | None = None) -> Iterate:
        """The problem as seen from z (by default 0), measured on all the user's rows.

        With a `correction` it is seen from z + correction, and every row is computed in extra precision.
        """
        problem = self.problem
        z = np.zeros(problem.p) if z is None else z
        at = Centre(z[: problem.p], True, correction[: problem.p]) if correction is not None else None
        loss = self._reduced(at := at or Centre(z[: problem.p], self.needs_refinement), kept)
        penalty = problem.spec.lam and problem.spec.lam * problem.penalty(z)
        # The larger the penalty's share of the objective, the less the residuals' errors matter.
        length = self._residual_length(loss) * (1 + abs(penalty / (loss.value or 1)))
        is_inexact = not at.exact and at.z.any()
        if is_inexact and (self.needs_precision(at.z, length) or self._penalty_cancels(at.z, loss.value + penalty)):
            loss = self._reduced(at := Centre(at.z, True), kept)
        program, reader = self.program(z, loss, correction)
        return Iterate(self, program, loss, reader, loss.value + penalty, at.exact, kept, correction)

    def _residual_length(self, loss: ReducedLoss) -> float:
        problem, length = self.problem, float(np.sqrt((loss.weights * loss.residual) @ loss.residual))
        has_all_rows = loss.gradient is not None or len(loss.residual) == problem.survey.rows
        if has_all_rows or not isinstance(problem.loss_shape, Box):
            return length
        return max(length, loss.value / problem.loss_shape.value(np.ones(1)) / np.sqrt(problem.survey.total_weight))

    def _reduced(self, at: Centre, kept: Kept | None) -> ReducedLoss:
        if kept is not None:
            return reduced_loss.sampled(self.problem, at, kept, self.rounding_error(at.z))
        return (reduced_loss.factored if self.is_factored else reduced_loss.whole)(self.problem, at)

    def program(self, z: Array, loss: ReducedLoss, correction: Array | None = None) -> tuple[Program, Reader]:
        """The program whose loss is `loss` at z, and the reader of that loss's dual."""
        problem, rows = self.problem, self._rows.copy()
        fixed, blocks = rows.count, [(np.arange(problem.n), loss.A)]
        if problem.spec.intercept:
            blocks.append((np.array([problem.n]), loss.ones[:, None]))
        if (hessian_factor := loss.hessian_factor) is not None:
            squares = Expression([(np.arange(problem.p), hessian_factor)], np.zeros(len(hessian_factor)), 1)
            rows.add(squares, Box(-np.inf, np.inf, 1.0))
        # These rows hold −r, so that A serves as it is.
        vector = Expression(blocks, -loss.residual, len(blocks))
        term = problem.loss_on(Block(loss.A, loss.residual if loss.target is None else loss.target, loss.weights))
        if isinstance(term, ConicFunction):
            rows.unit = self.typical_length / np.sqrt(problem.survey.total_weight)
            reader = rows.term(vector.times(-1), term, 1.0)
        else:
            reader = rows.term(vector, term.mirrored() if isinstance(term, Box) else term, 1.0)
        return rows.program(z, problem.n, problem.survey.lengths, fixed, loss.linear_term, correction), reader


def _no_dual(y: Array) -> None:
    """A penalty with λ = 0 has none."""


@dataclass(frozen=True, eq=False)
class Iterate:
    """The problem at one point: the true objective there, and a program that nowhere lies above the true problem."""

    formulation: Formulation
    program: Program
    loss: ReducedLoss
    read_loss: Reader
    objective: float
    exact: bool
    kept: Kept | None
    correction: Array | None

    @property
    def z(self) -> Array:
        return self.program.z

    def loss_dual(self, y: Array) -> Array:
        """From the program's dual, the loss's on the rows of `loss`."""
        return self.read_loss(y) if self.formulation.problem.conic_loss else -self.read_loss(y)

    def dual_length(self, y: Array) -> float:
        """The length of the dual on the data's rows, each entry over its weight's root."""
        if self.formulation.problem.conic_loss:
            return 0.0
        return float(np.hypot(norm(self.read_loss(abs(y)) / np.sqrt(self.loss.weights)), self.loss.outside_dual))
