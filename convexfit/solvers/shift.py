"""Penalties on x − center become plain ones in the variables x − origin, with the target b − A origin.

So every method serves them. Only the solvers see the shifted problem: a candidate is moved back before it is checked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..certify.certificate import Candidate
from ..data.block import Block
from ..data.design import Data
from ..data.streamed import reweighted
from ..errors import InfeasibleError
from ..linalg import precise
from ..linalg.matrices import EPS, Array, norm
from ..problem import Budget, Membership, Operator
from ..regression import Regression, is_parabola
from ..spec.sparsity import common_centre
from .base import Failure, Log, Proposal, Wrapper

# A target below this share of its terms has lost five digits to cancellation, and is computed in extra precision.
CANCELLED = 1e-5
KINK_ROUNDING = 4 * EPS  # solvers find a kink as offset / entry, where each has been rounded once or twice

# The latest origin for each data, with the shifted data. The fits of a path share it.
_SHIFTED: WeakKeyDictionary[Data, tuple[Array, Data]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Shift:
    """Where terms have different centres, some keep an offset, which a method must honour or decline."""

    original: Regression
    origin: Array

    @staticmethod
    def of(problem: Regression) -> Shift | None:
        """None if no term has a centre. A loss that is no function of b − Ax keeps the origin 0."""
        if all(each.operator.centre is None for each in problem.counted_terms):
            return None
        if problem.spec.loss.is_loss_only:  # then all that is gained is that held coefficients are exact
            return Shift(problem, np.zeros(problem.n))
        parts = [(each.term, each.operator.columns, each.operator.centre) for each in problem.counted_terms]
        return Shift(problem, common_centre(parts, problem.n))

    @cached_property
    def terms(self) -> Regression:
        """The shifted penalties and constraints, beside the original data."""
        problem = self.original
        return problem.with_only(*([*map(self._moved, parts)] for parts in (problem.penalties, problem.constraints)))

    @cached_property
    def problem(self) -> Regression:
        return self.terms.with_rows(self._data() if self.origin.any() else self.original.data)

    def _moved(self, part: Any) -> Any:
        if isinstance(part, Budget):
            return replace(part, penalties=tuple(map(self._moved, part.penalties)))
        operator = part.operator
        return replace(part, operator=Operator(operator.columns, operator.linear, operator.at(self.origin, True)))

    def _data(self) -> Data:
        data = self.original.data
        known = _SHIFTED.get(data)
        if known is None or not np.array_equal(known[0], self.origin):
            known = _SHIFTED[data] = self.origin, self._shifted(data)
        return known[1]

    def _shifted(self, data: Data) -> Data:
        if data.streamed:  # a block's target may be worked out as it is read, as a Newton step's is, so this comes last
            return reweighted(data, partial(_shifted_block, self.origin))
        b = data.design.residuals(data, self.origin, False)
        if norm(b) < CANCELLED * self.original.size(self.padded(self.original.p)):
            b = data.design.residuals(data, self.origin, True)
        return Data(data.design, b)

    def _kinks(self) -> Iterator[Operator]:
        """The operators that can hold single coefficients. Constraints come last, and so have the last word."""
        problem = self.original
        budgets = (term for each in problem.constraints if isinstance(each, Budget) for term in each.penalties)
        kinked = [each for each in (*problem.counted_penalties, *budgets) if not is_parabola(each.function)]
        parts: Any = (*kinked, *(each for each in problem.constraints if isinstance(each, Membership)))
        return (each.operator for each in parts if each.operator.is_diagonal)

    def padded(self, length: int) -> Array:
        """The origin, with a 0 for the intercept and any helper variables."""
        return np.pad(self.origin, (0, length - len(self.origin)))

    def moved_back(self, point: Array) -> Array:
        """One point or a batch, exactly on the centres and bounds that it had reached."""
        origin = self.padded(point.shape[-1])
        z = point + origin
        for operator in self._kinks():
            index, kinks = operator.index, operator.zeros
            if (moved := kinks - origin[index]).any():
                is_held = abs(point[..., index] - moved) <= KINK_ROUNDING * abs(moved)
                z[..., index] = np.where(is_held, kinks, z[..., index])
        return z

    def candidate(self, shifted: Candidate) -> Candidate:
        """The same claim about the original problem."""
        point, correction = self.moved_back(shifted.point), shifted.correction
        if shifted.is_precise or correction is not None:
            lost = precise.add((shifted.point, 0.0), (self.padded(len(point)), 0.0))[1]
            is_held = np.zeros(len(point), bool)
            for operator in self._kinks():
                is_held[operator.index] |= point[operator.index] == operator.zeros
            correction = np.where(is_held, 0.0, lost if correction is None else lost + correction)
        whole = None if self.original.data.streamed else self.problem.data.block
        loss = partial(_on_shifted_rows, shifted.dual.loss, self.origin, whole, shifted.point)
        return shifted._replace(point=point, dual=shifted.dual._replace(loss=loss), correction=correction)


def _shifted_block(origin: Array, block: Block) -> Block:
    return Block(block.A, block.residual(origin, True), block.w, block.first)


def _on_shifted_rows(
    dual: Callable[[Block, Array], Array], origin: Array, whole: Block | None, point: Array, block: Block, r: Array
) -> Array:
    """The loss's dual, from the very numbers that the solver saw. Others would round differently and not balance."""
    if whole is None:
        shifted = _shifted_block(origin, block)
    elif len(block.b) < len(whole.b):
        shifted = Block(block.A, whole.b[block.first : block.first + len(block.b)], block.w, block.first)
    else:
        shifted = whole
    return dual(shifted, r if point.ndim == 1 else shifted.residual(point))


@dataclass(frozen=True)
class Shifted(Wrapper):
    """A solver of the shifted problem, as one of the original. A proposal's state is that solver's own proposal."""

    shift: Shift
    remark = "on x − center"

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        own = start.state if start and isinstance(start.state, Proposal) else None
        return _moved_back(self.shift, partial(self.inner.solve, self.shift.problem, own), log)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        shift = Shift.of(problem)
        if shift and np.array_equal(shift.origin, self.shift.origin):
            yield from _moved_back(shift, partial(self.inner.update, shift.problem, answer.state), log)


def _moved_back(shift: Shift, proposals: Callable[[Log], Iterator[Proposal]], log: Log) -> Iterator[Proposal]:
    own = Log(log.clock, log.steps)
    try:
        for proposal in proposals(own):
            if own.unpolished is not None and log.unpolished is None:
                log.unpolished = shift.moved_back(own.unpolished)
            yield Proposal(shift.candidate(proposal.candidate), proposal.is_converged, proposal)
    except InfeasibleError as error:  # shifted limits are rounded, so a conflict must be proved among the user's own
        raise Failure("the shifted constraints conflict") from error
    finally:
        if own.latest is not None:
            log.latest = shift.moved_back(own.latest)
