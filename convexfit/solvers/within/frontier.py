"""Any term, penalty and constraints: find the λ at which the penalised fit's loss reaches the limit.

The loss of the fit rises with λ, and the fit's dual over λ is a dual of the limited problem. Two fits on either side
of the limit have a mix that meets it exactly, and that is optimal once they are close or share a linear piece.
A limit of 0 needs no root: under ‖r‖₁ every λ that is small enough fits exactly (an exact penalty).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...certify.certificate import Candidate
from ...certify.limit import Misfit, is_out_of_reach
from ...convex.conic_forms import ConicFunction
from ...convex.conjugates import Box, Diamond
from ...data.design import Data, Design
from ...errors import InfeasibleError
from ...linalg import precise
from ...linalg.matrices import EPS, Array, median, or_one
from ...placing import PlacedConstraint, held_at_zero
from ...regression import Regression
from ...spec.constraints import AtMost
from ...spec.losses import Within
from ...spec.term import Term
from ...spec.terms import Norm1, Norm2, SumSquares
from ..base import Failure, Log, Proposal, Solver, bare_proposal, scaled_dual, zero_dual
from ..loss_duals import Explicit
from .balance import balanced

MOST_FITS, WIDEST = 60, 1e30  # only guards, on the count and on λ over the first; about ten fits are usual
# For the penalised fits. Their objective holds the loss too, so a second search asks for more.
TOLERANCE, CAREFUL_TOLERANCE = 1e-9, 1e-12
# Until the limit is bracketed, λ moves by at most this factor, and by that much more with each further fit.
FIRST_STRIDE, STRIDE_GROWTH = 10.0, 2.0
PATIENCE = 3  # fits on one side of the limit, before asking whether there is another side
NEAR = 1e-4  # a step in log λ below this is doubled, to land just past the root, where the zeros are the root's own
TIGHT = 1e-8  # a mix of fits whose log λ differ by less is off by the square of that
CLOSED = 1e-13  # a relative gap that is only rounding
SLACK = 1e-10  # the gap at which a limit that does not bind is left alone; it falls only as 1 / λ
MOST_REJECTIONS = 3


class _Fit(NamedTuple):
    lam: float
    loss: float  # in the term that is being penalised
    penalty: float
    candidate: Candidate
    slope: Array  # the loss's dual


@dataclass(frozen=True)
class Frontier(Solver):
    """If `is_careful`, a limit on ‖r‖ is sought under ‖r‖ and not its square, so that the dual keeps its size.

    Under a limit of 0, the first search balances the rows and the careful one takes them as they are.
    """

    solution: Any
    solver: Any
    name: str
    is_careful: bool = False

    @property
    def description(self) -> str:
        return self.name + ", again with tighter fits" * self.is_careful

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return _Search(self, problem, log).proposals()

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        """A neighbour's λ is a good first guess."""
        return _Search(self, problem, log).proposals(answer.state)


def _equivalent(within: Within, radius: float | None, is_careful: bool) -> tuple[Term, float]:
    """The term and limit that state the same set and suit the search."""
    if radius is None:
        return within.term, within.limit
    if not radius:
        return Norm1(), 0.0
    square = radius * radius
    return (SumSquares(), square) if 0 < square < np.inf and not is_careful else (Norm2(), radius)


def _is_polyhedral(function: object) -> bool:
    return isinstance(function, Diamond) or (isinstance(function, Box) and function.is_linear)


class _Search:
    """`inside` and `outside` are the fits nearest to the limit that meet it and that do not."""

    def __init__(self, method: Frontier, problem: Regression, log: Log) -> None:
        within: Any = problem.spec.loss
        self.method, self.problem, self.log, self.within = method, problem, log, within
        term, self.limit = _equivalent(within, problem.radius, method.is_careful)
        self.penalised = (problem if self.limit or method.is_careful else balanced(problem, 1)).with_loss(term)
        self.function = self.penalised.loss_on(self.penalised.data.block)
        self.fits: list[_Fit] = []
        self.inside: _Fit | None = None
        self.outside: _Fit | None = None
        self.least: float | None = None  # the loss with no penalty, once that is known
        self.latest: Any = None  # the solution that the next fit starts from

    def proposals(self, lam: float | None = None) -> Iterator[Proposal]:
        problem, rejections = self.problem, 0
        if self.function.value(problem.data.block.b) <= self.limit:
            yield bare_proposal(problem)
        if not self.limit and problem.survey.rows > problem.p:  # where it is seldom met
            self._check_reach()
        lam = first = lam or self._first_guess()
        while len(self.fits) < MOST_FITS and rejections < MOST_REJECTIONS and 1 / WIDEST < lam / first < WIDEST:
            self._fit(lam)
            is_one_sided = len(self.fits) >= PATIENCE and not (self.inside and self.outside)
            if self.inside and not self.inside.penalty:
                yield self._without_dual(self.inside.candidate)
            if is_one_sided and not self.inside:
                self._check_reach()
            elif is_one_sided and self.limit:
                yield from self._if_slack()
            if self._is_settled():
                self.log.steps.append(f"met the limit at λ = {lam:.6g} by {len(self.fits)} penalised fits")
                yield from self._settled()
                yield from self._if_slack()
                rejections += 1
            lam = self._next()
        if not rejections:
            yield from self._settled()

    def _solved(self, problem: Regression, near: Any = None) -> Any:
        tol = CAREFUL_TOLERANCE if self.method.is_careful else TOLERANCE
        found = self.method.solution(problem, self.method.solver, tol, self.log.clock, near)
        self.log.clock.check()
        return found

    def _fit(self, lam: float) -> None:
        self.latest = self._solved(self.penalised.with_lam(lam), self.latest)
        best = self.latest.best
        if best is None or not np.isfinite(best.evidence.objective):
            self._check_reach()
            raise Failure(f"at λ = {lam:.3g}, {self.latest.log.steps[-1]}")
        evidence, candidate = best.evidence, best.proposal.candidate
        loss = float(self.function.value(self._residual(candidate, candidate.is_precise)))
        fit = _Fit(lam, loss, float(evidence.penalty), candidate, evidence.slopes.loss)
        self.fits.append(fit)
        self.log.latest = evidence.stored
        if self.limit:
            is_inside = loss <= self.limit
        else:
            is_inside = Misfit(self.problem.statement, evidence.stored).is_met(TOLERANCE)
        self.inside, self.outside = (fit, self.outside) if is_inside else (self.inside, fit)

    def _residual(self, candidate: Candidate, is_precise: bool) -> Array:
        return self.problem.data.block.corrected_residual(candidate.point, is_precise, candidate.correction)

    def _first_guess(self) -> float:
        """The λ that weighs the limit's loss against the penalty of coefficients that are large enough to explain b."""
        problem, b = self.penalised, self.problem.data.block.b
        b = b - median(b) if problem.spec.intercept else b
        lengths, length = problem.survey.lengths, np.sqrt(problem.data.block.weights @ b**2)
        guess = np.cos(np.arange(problem.p)) * length / or_one(lengths) * (lengths > 0) / np.sqrt(problem.p)
        loss = self.function.value(b)
        lam = (np.sqrt(loss * min(self.limit, loss)) or loss / FIRST_STRIDE) / abs(np.float64(problem.penalty(guess)))
        return float(lam) if 0 < lam < np.inf else 1.0

    def _next(self) -> float:
        inside, outside, last = self.inside, self.outside, self.fits[-1]
        stride = np.log(FIRST_STRIDE * STRIDE_GROWTH ** (len(self.fits) - 1))
        if not self.limit:
            return float(last.lam * np.exp(-stride))
        step, is_converging = self._secant()
        step *= 2 if abs(step) < NEAR else 1
        if inside is None or outside is None:
            way = 1 if outside is None else -1
            is_trusted = way * step > 0 and (is_converging or len(self.fits) == 2)
            return float(last.lam * np.exp(way * (min(max(abs(step), TIGHT), stride) if is_trusted else stride)))
        secant = last.lam * np.exp(np.copysign(max(abs(step), TIGHT / 2), step))
        # The slope of the chord is the λ at which both ends are equally good. On linear pieces it ends the search.
        chord = (outside.loss - inside.loss) / np.float64(inside.penalty - outside.penalty)
        functions = (self.function, *(each.function for each in self.problem.counted_penalties))
        is_smooth = is_converging and not all(map(_is_polyhedral, functions))
        choices = (secant, chord) if is_smooth else (chord,)
        halfway = np.sqrt(inside.lam * outside.lam)
        return float(next((each for each in choices if inside.lam < each < outside.lam), halfway))

    def _secant(self) -> tuple[float, bool]:
        """The step in log λ by the last two fits, and whether the last has halved the miss of those before it."""
        if len(self.fits) < 2:
            return np.nan, False
        lams, misses = np.log([(each.lam, each.loss / self.limit) for each in self.fits[-3:]]).T
        step = -misses[-1] * (lams[-1] - lams[-2]) / (misses[-1] - misses[-2])
        return step, len(misses) < 3 or abs(misses[-1]) <= abs(misses[:-1]).min() / 2

    def _bound(self, fit: _Fit) -> float:
        """On the penalty within the limit, by weak duality."""
        return fit.penalty + (fit.loss - self.limit) / fit.lam

    def _is_settled(self) -> bool:
        inside, outside, last = self.inside, self.outside, self.fits[-1]
        if not self.limit:
            return last is inside
        if self._is_on_limit(last):
            return True
        if inside is None:  # a limit that is the least loss itself has no fit inside
            return self.least is not None and last.loss <= (1 + CLOSED) * self.least
        if outside is None:
            return inside.penalty - self._bound(inside) <= SLACK * abs(inside.penalty)
        share = (self.limit - inside.loss) / (outside.loss - inside.loss)  # a mix is at least this good
        gap = inside.penalty + share * (outside.penalty - inside.penalty) - max(map(self._bound, (inside, outside)))
        return gap <= CLOSED * abs(inside.penalty) or outside.lam <= (1 + TIGHT) * inside.lam

    def _is_on_limit(self, fit: _Fit) -> bool:
        return abs(fit.loss - self.limit) <= CLOSED * min(self.limit, fit.lam * abs(fit.penalty))

    def _settled(self) -> Iterator[Proposal]:
        """With the better dual first; in float64, and then in extra precision."""
        last, inside, outside = self.fits[-1], self.inside, self.outside
        is_mixed = self.limit and inside and outside and not self._is_on_limit(last)
        ends = [each for each in (inside, outside) if each] if is_mixed else [last]
        for is_precise in (False, True):
            point = self._mix(ends[0].candidate, ends[1].candidate, is_precise) if is_mixed else last.candidate
            point = point._replace(is_precise=is_precise or point.is_precise)
            for fit in sorted(ends, key=self._bound, reverse=True):
                factor = self.problem.spec.lam / fit.lam
                dual = scaled_dual(fit.candidate.dual, factor, Explicit(factor * fit.slope))
                yield Proposal(point._replace(dual=dual), state=fit.lam)
            yield self._without_dual(point)

    def _mix(self, inside: Candidate, outside: Candidate, is_precise: bool) -> Candidate:
        """The point between them that is on the limit. It keeps every zero and bound that they share."""
        from scipy.optimize import brentq

        is_precise = is_precise or inside.is_precise or outside.is_precise
        near, far = (self._residual(each, is_precise) for each in (inside, outside))

        def excess(share: float) -> float:
            return float(self.function.value(near + share * (far - near)) - self.limit)

        is_bracket = excess(0) < 0 < excess(1)  # which more precise residuals may undo
        share = brentq(excess, 0, 1, xtol=EPS, disp=False) if is_bracket else float(excess(0) < 0)
        first, second = (0 * each.point if each.correction is None else each.correction for each in (inside, outside))
        step = first + share * (outside.point - inside.point + (second - first))
        point, correction = precise.add((inside.point, 0.0), (step, 0.0))
        pairs: Any = zip(inside.helpers, outside.helpers, strict=True)
        helpers = [None if one is None else one + share * (other - one) for one, other in pairs]
        return Candidate(point, inside.dual, helpers, correction if is_precise else None, is_precise)

    def _without_dual(self, candidate: Candidate) -> Proposal:
        """A penalty of 0 needs none."""
        return Proposal(candidate._replace(dual=zero_dual(self.problem)))

    def _if_slack(self) -> Iterator[Proposal]:
        """Where the limit does not bind. A smooth penalty's fits get there only as λ grows without limit."""
        if self.inside is None:
            return
        if self._at_zero_penalty:
            yield self._without_dual(self._at_zero_penalty)
        if (self.problem.constraints or not self._at_zero_penalty) and (least := self._without_data):
            dual, inside = least.dual._replace(loss=zero_dual(self.problem).loss), self.inside.candidate
            point = np.append(least.point, inside.point[self.problem.n :])
            yield Proposal(Candidate(point, dual, least.helpers))
            yield Proposal(inside._replace(dual=dual))

    @cached_property
    def _at_zero_penalty(self) -> Candidate | None:
        """The best fit that costs nothing."""
        problem, terms = self.problem, self.problem.counted_penalties
        if any(isinstance(each.function, ConicFunction) for each in terms):
            return None
        zeros = PlacedConstraint(AtMost(problem.spec.penalty, 0), held_at_zero(terms))  # type: ignore[arg-type]
        try:
            best = self._solved(self.penalised.with_only((), problem.constraints).with_first(zeros)).best
        except InfeasibleError:
            return None
        return best and (found := best.proposal.candidate)._replace(helpers=found.helpers[len(terms) :])

    @cached_property
    def _without_data(self) -> Candidate | None:
        """The least penalty that the constraints allow, whatever the residuals are."""
        blank = Data(Design(np.zeros((1, self.problem.n)), None, self.problem.data.columns), np.zeros(1))
        best = self._solved(self.problem.with_squares(blank, 1.0, intercept=False)).best
        return best and best.proposal.candidate

    def _check_reach(self) -> None:
        """Raise InfeasibleError if the regression with no penalty proves the limit too low. Once is enough."""
        if self.least is not None:
            return
        problem, term = self.problem, self.within.term
        # A length's square has the same best point and quicker solvers, but its bound is not the length's.
        for each in [SumSquares()] * (problem.radius is not None and term != SumSquares()) + [term]:
            best = self._solved(problem.with_loss(each).with_only((), problem.constraints)).best
            self.least = float(self.function.value(self._residual(best.proposal.candidate, True))) if best else 0.0
            if best and Misfit(problem.statement, best.evidence.stored).is_met(TOLERANCE):
                return
        if best and is_out_of_reach(problem.statement, best.evidence):
            raise InfeasibleError(_too_low(problem, best), [self.within.written("r")])


def _too_low(problem: Regression, best: Any) -> str:
    within: Any = problem.spec.loss
    least = f"{best.evidence.objective:.10g}" if best.is_certified else f"at least {best.evidence.lower_bound:.10g}"
    return (
        f"No coefficients fit the data within {within.written('r')}: the least that {within.term.written('r')} can be"
        f"{' under the constraints' * bool(problem.constraints)} is {least}. Raise the limit above that."
    )
