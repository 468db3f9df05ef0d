"""A spec joined with data."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .convex.cones import Cone
from .convex.conic_forms import ConicFunction
from .convex.conjugates import Balls, Box, Diamond
from .convex.likelihoods import Likelihood
from .convex.sublevel import Sublevel
from .cvxpy_forms import conic_function
from .data.block import Block
from .data.centring import LARGE_OFFSET, centred
from .data.design import Data
from .data.factor import Factor, Projection, factor, projection
from .data.offsets import Offsets
from .data.streamed import refuse_to_collect
from .data.survey import Survey, column_scales, spreads, survey
from .data.targets import SIGNS, are_signs, check_counts, coded
from .errors import SpecError
from .linalg.matrices import Array
from .placing import PlacedConstraint, PlacedTerm, conjugate_of, place_constraint
from .problem import Constraint, Function, Membership, Moments, Problem
from .spec.losses import TargetLoss, Within
from .spec.model import Spec, checked
from .spec.term import Term
from .spec.terms import Norm2, SumSquares

# A Gram matrix of up to this many entries costs nothing, however few entries A has.
SMALL_GRAM = 40_000
# Sparse data gets a dense factor only up to this many entries in A made dense, or this many columns.
MOST_FACTORED_ENTRIES, MOST_FACTORED_COLUMNS = 4_000_000, 3000
# One row does not show whether a user's loss has the right conjugate on many, or under weights.
PROBED_WEIGHTS = np.array([0.25, 1.0, 3.0, 7.0])
BOTH_SIGNS = np.array([[1.0], [-1.0]])


class Regression:
    """Says what kind of problem it is, and gives the plain `Problem` that the certificate checks.

    Without `may_factor`, the first pass over tall data does not form the Gram matrix.
    """

    def __init__(self, spec: Spec, data: Data, may_factor: bool = True) -> None:
        data = _suited_to(checked(spec).loss, data)
        self.spec, self.data, self.may_factor = spec, data, may_factor
        self.may_centre = spec.intercept
        self.offsets: Offsets | None = None  # what has been taken off the user's data
        self.n = data.columns.count
        self.p = self.n + spec.intercept
        self.loss_shape = _shape_of(spec.loss, is_weighted=data.w is not None)
        borrowed: set[int] = set()
        self.limits = [place_constraint(each, data.columns, borrowed) for each in spec.constraints]
        self.constraints = tuple(part for limit in self.limits for part in limit.parts)
        if data.streamed and self.is_limited:
            raise SpecError(
                f"{spec.loss!r} needs all rows in memory, but A is a Dask array or a memory map. "
                "Pass numpy.array(A), or fit its term as the loss and choose λ with `path`."
            )
        if data.streamed and (self.loss_shape is None or data.A.shape[0] < self.n):
            refuse_to_collect()
        surveyed = centred(data, keeps_target=spec.loss.is_loss_only)[1] if spec.intercept else data
        self._survey_of(surveyed)  # which checks every value
        is_tied = any(term.operator is not None for term in spec.penalty or ())
        stretch = spreads(data, spec.intercept, is_tied) if spec.standardize and spec.penalty else None
        self.penalties = tuple(PlacedTerm.of(term, data.columns, stretch) for term in spec.penalty or ())
        self.conic_loss = None if self.loss_shape else conic_function(spec.loss, data.block.weights)
        self._loss = partial(_loss_on_rows, spec.loss, self.conic_loss or self.loss_shape)

    def _copy(self, **changes: Any) -> Regression:
        other = copy.copy(self)
        vars(other).update(changes)
        for name in ("statement", "survey", "is_tall"):
            vars(other).pop(name, None)
        return other

    def with_lam(self, lam: float) -> Regression:
        """The same at another λ, sharing all work on the data."""
        return self._copy(spec=replace(self.spec, lam=lam))

    def differs_only_in_lam(self, other: Regression) -> bool:
        return self.data is other.data and self.spec.kind == other.spec.kind

    def with_only(self, penalties: Sequence[PlacedTerm], constraints: Sequence[Constraint]) -> Regression:
        """The same with only these of its terms."""
        return self._copy(penalties=tuple(penalties), constraints=tuple(constraints))

    def with_target(self, b: Any) -> Regression:
        """The same for another target, sharing all work on the design. `b` is laid out as the present one is."""
        return self._copy(
            data=_suited_to(self.spec.loss, Data(self.data.design, b, self.data.index, self.data.classes))
        )

    def with_squares(self, data: Data, factor: float, intercept: bool, may_factor: bool = True) -> Regression:
        """The same penalties and constraints beside factor · Σ w r², on other rows that are taken as they are."""
        squared = self.with_loss(SumSquares(scale=factor))
        spec = replace(squared.spec, intercept=intercept)
        return squared._copy(spec=spec, data=data, p=self.n + intercept, may_factor=may_factor)

    def with_loss(self, loss: Term) -> Regression:
        """The same under another built-in loss of the residuals, on the rows as they are."""
        shape = conjugate_of(loss, np.ones(1))
        spec, on_rows = replace(self.spec, loss=loss), partial(_loss_on_rows, loss, shape)
        return self._copy(spec=spec, offsets=None, may_centre=False, loss_shape=shape, _loss=on_rows)

    def with_penalty(self, term: Term, lam: float) -> Regression:
        """The same with this penalty in place of its own, on the rows as they are."""
        spec = replace(self.spec, penalty=term, lam=lam, standardize=False)
        penalties = (PlacedTerm.of(term, self.data.columns, None),)
        return self._copy(spec=spec, offsets=None, may_centre=False, penalties=penalties)

    def with_first(self, limit: PlacedConstraint) -> Regression:
        """The same with one more constraint, ahead of the others."""
        return self._copy(limits=[limit, *self.limits], constraints=(*limit.parts, *self.constraints))

    def with_rows(self, data: Data) -> Regression:
        """The same on other rows, with the penalties as they were standardised."""
        return self._copy(data=data)

    def centred(self, ratio: float = LARGE_OFFSET) -> Regression:
        """The same on data without large offsets. Only the intercept differs."""
        # With columns to spare and no penalty, an offset's own cost rightly steers the choice among the optima.
        is_underdetermined = self.data.A.shape[0] < self.p and not self.counted_penalties
        if not self.may_centre or self.offsets or is_underdetermined:
            return self
        offsets, data = centred(self.data, ratio, keeps_target=self.spec.loss.is_loss_only)
        return self if offsets is None else self._copy(data=data, offsets=offsets)

    @cached_property
    def statement(self) -> Problem:
        seen = self.survey
        return Problem(
            data=self.data,
            intercept=self.spec.intercept,
            offsets=self.offsets,
            loss=self._loss,
            uniform_loss=self.uniform_loss(seen.total_weight, seen.heaviest, seen.target_length),
            lengths=seen.all_lengths(),
            total_weight=seen.total_weight,
            penalties=self.penalties,
            lam=self.spec.lam,
            constraints=self.constraints,
            moments=None if seen.gram is None else Moments(seen.rows, seen.gram, seen.cross),
        )

    def uniform_loss(self, total_weight: Any, heaviest: Any, target_length: Any = 0.0) -> Callable[[Any], Any]:
        """For rows with such weights and such a b. Each is a number, or one for each fit of a batch."""
        if self.is_likelihood:  # near a good fit, its curvature is at most Σ w |b|, and so at most this
            curvature = np.where(target_length, target_length * np.sqrt(total_weight), total_weight)
            return partial(_uniform_parabola, self.spec.loss.scale * curvature)
        if self.conic_loss is not None:
            return partial(_uniform_conic_loss, self.conic_loss)
        # Rows with one residual act as one row: the heaviest under a maximum, and else one with all their weight.
        weight = np.asarray(heaviest if isinstance(self.loss_shape, Diamond) else total_weight)
        return partial(_uniform_loss, self._loss(np.ones(1), weight[..., None, None] if weight.ndim else weight[None]))

    def _survey_of(self, data: Data) -> Survey:
        return survey(data, self.spec.intercept, with_gram=self.is_tall and self.may_factor and not self.is_likelihood)

    @cached_property
    def survey(self) -> Survey:
        return self._survey_of(self.data)

    @property
    def factor(self) -> Factor:
        return factor(self.data, self.spec.intercept)

    @property
    def projection(self) -> Projection:
        return projection(self.data, self.spec.intercept)

    @property
    def scales(self) -> Array:
        """Each column's size. Times its coefficient, that is its effect on the fit."""
        return column_scales(self.centred().data, self.spec.intercept)

    @property
    def counted_penalties(self) -> list[PlacedTerm]:
        return [each for each in self.penalties if len(each.entries) and self.spec.lam]

    @property
    def counted_terms(self) -> list[PlacedTerm]:
        """The terms on x that bear on the answer, in the penalty or under a limit."""
        return [*self.counted_penalties, *(term for limit in self.limits for term in limit.terms)]

    @property
    def cones(self) -> list[Cone]:
        """The cones of the constraints, and of the terms that have only a conic form."""
        functions = (self.conic_loss, *(each.function for each in self.counted_terms))
        sets = [each.epigraph for each in functions if isinstance(each, ConicFunction)]
        sets += [each.set for each in self.constraints if isinstance(each, Membership)]
        return [cone for each in sets for cone in each.cones]

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing but the loss."""
        return not (self.constraints or self.counted_penalties)

    @property
    def has_formula(self) -> bool:
        shapes = (self.loss_shape, *(each.function for each in self.counted_penalties))
        return not self.constraints and all(map(is_parabola, shapes))

    @property
    def is_squared(self) -> bool:
        """Whether the loss depends on the residuals only through their length."""
        return isinstance(self.loss_shape, Balls) or is_parabola(self.loss_shape)

    @property
    def is_likelihood(self) -> bool:
        """Whether the loss is a smooth function of the predictions, and none of the residuals."""
        return isinstance(self.loss_shape, Likelihood)

    @property
    def is_limited(self) -> bool:
        """Whether the loss is a constraint on the residuals."""
        return isinstance(self.loss_shape, Sublevel)

    @property
    def radius(self) -> float | None:
        """The most that ‖r‖₂ may be, if that is what the loss says. Under any term, a limit of 0 does."""
        loss = self.spec.loss
        if not isinstance(loss, Within) or (loss.limit and type(loss.term) not in (Norm2, SumSquares)):
            return None
        return (loss.limit / loss.term.scale) ** (1.0 if type(loss.term) is Norm2 else 0.5)

    @cached_property
    def is_tall(self) -> bool:
        """Whether the n × n Gram matrix is small beside A."""
        A = self.data.A
        return self.data.streamed or (A.shape[0] >= 3 * self.p and self.p**2 <= max(A.size, SMALL_GRAM))

    @property
    def is_factorable(self) -> bool:
        """Whether the factor is affordable. For large sparse data it may be far bigger than A."""
        rows = self.survey.rows
        is_small = rows * self.p <= MOST_FACTORED_ENTRIES or self.p <= min(rows, MOST_FACTORED_COLUMNS)
        return self.is_tall or not self.data.sparse or is_small

    def loss_on(self, block: Block) -> Any:
        """The loss on these rows, as a function of their residuals; a likelihood, of minus their predictions."""
        return self._loss(block.b, block.w)

    def total_loss(self, residuals: Callable[[Block], Array]) -> float:
        """The loss of residuals that are given block by block."""
        value = partial(_block_loss, self._loss, residuals)
        return float(self.data.fold(value, getattr(self.loss_shape, "join", np.add)))

    def penalty(self, z: Array) -> float:
        """The penalty, without λ."""
        return float(sum(each.value(z) for each in self.penalties))

    def objective(self, z: Array) -> float:
        loss = self.total_loss(partial(_argument, self.is_likelihood, z[: self.p]))
        return loss + self.spec.lam * self.penalty(z) if self.spec.lam else loss

    def size(self, z: Array) -> float:
        """A bound on the length of |A||x| + |c| + |b|, which scales the rounding error of the residuals."""
        return float(abs(z[: self.p]) @ self.survey.lengths + self.survey.target_length)


def is_parabola(function: object) -> bool:
    return isinstance(function, Box) and function.is_parabola


def _suited_to(loss: Term, data: Data) -> Data:
    """The data with labels of −1 and +1, or with counts that are checked, if the loss needs that."""
    if not loss.is_loss_only or (loss.takes_labels and data.classes is not None):
        return data
    if not loss.takes_labels:
        check_counts(data.b)
        return data
    b, classes = (data.b, SIGNS) if are_signs(data.b) else coded(data.b)  # a part of coded data may have one class
    return Data(data.design, b, data.index, classes)


def _shape_of(loss: Term, is_weighted: bool) -> Any:
    """The loss on one row, or None if only cvxpy can read it."""
    if isinstance(loss, TargetLoss):
        return loss.function(np.ones(1), loss.scale)
    if isinstance(loss, Within):
        return Sublevel(_shape_of(loss.term, is_weighted), loss.limit)
    shape = conjugate_of(loss, np.ones(1))
    conjugate_of(loss, PROBED_WEIGHTS if is_weighted else np.ones(len(PROBED_WEIGHTS)))
    return shape


def _argument(is_likelihood: bool, z: Array, block: Block) -> Array:
    return (block.untargeted if is_likelihood else block).residual(z, exact=True)


def _loss_on_rows(loss: Term, unweighted: Any, b: Array, w: Array | None) -> Any:
    """Without weights, the function of one row stands for all of them where its shape allows it."""
    if isinstance(loss, TargetLoss):
        return loss.function(b, loss.scale if w is None else loss.scale * w)
    if isinstance(loss, Within):
        return Sublevel(_loss_on_rows(loss.term, unweighted.function, b, w), loss.limit)
    if isinstance(unweighted, ConicFunction) or (w is None and not isinstance(unweighted, Balls)):
        return unweighted
    shape: Any = loss.conjugate(np.ones(b.shape[-1]) if w is None else w)
    return shape if loss.scale == 1 else shape.times(loss.scale)


def _block_loss(loss: Callable[..., Function], residuals: Callable[[Block], Array], block: Block) -> Any:
    return loss(block.b, block.w).value(residuals(block))


def _uniform_parabola(curvature: Any, step: Any) -> Any:
    return curvature * step**2 / 2


def _uniform_loss(one_row: Function, residual: Any) -> Any:
    return one_row.value(np.multiply.outer(residual, BOTH_SIGNS)).max(axis=-1)


@np.vectorize(excluded=[0], otypes=[float])
def _uniform_conic_loss(loss: ConicFunction, residual: float) -> float:
    above, below, at_zero = (loss.evaluate(np.full(loss.G.shape[1], each)) for each in (residual, -residual, 0.0))
    changes = np.array([above - at_zero, below - at_zero])
    return float(abs(changes[np.isfinite(changes)]).max(initial=0))
