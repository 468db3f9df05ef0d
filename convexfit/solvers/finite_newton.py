"""The finite Newton method for tall Huber fits, with at most a ridge (Madsen and Nielsen).

The loss is quadratic for as long as no residual crosses a *knot*, where its parabola meets a line. So only the rows
that cross change the gradient and Hessian from what Newton's model predicts, and a step that none crosses ends at the
optimum. Once the steps are short, only a band of rows near the knots is watched.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..convex.conjugates import Box
from ..data.block import Block
from ..linalg.matrices import Array, gram_with_ones, norm
from ..linalg.roots import cholesky
from ..regression import Regression
from .base import Clock, Failure, Log, Proposal, Solver
from .dual_repair import GOAL
from .line_search import step_length
from .penalised import coordinatewise
from .separable_duals import candidate_at

# All values are empirical. Where they rule this method out, Portnoy and Koenker's is the better one.
FEWEST_ROWS = 5000
LARGEST_CONDITION = 1e3  # of A; the Hessian squares it, and is updated by subtraction
LEAST_INLIER_SHARE = 0.05  # with fewer rows on the parabola, the loss is close to L1 or the start is poor
MOST_STEPS, MOST_PASSES = 15, 3
LINE_TOLERANCE = 0.1
BAND_WIDTH = 6  # in root mean square moves of a residual; a row beyond that which does cross costs another pass
NARROW_BAND = 0.05  # as a share of the distance between the knots


class FiniteNewton(Solver):
    name = "finite Newton"

    def supports(self, problem: Regression) -> bool:
        box, data = problem.loss_shape, problem.data
        is_huber = isinstance(box, Box) and not problem.is_squared and bool(np.all(box.curvature))
        if not is_huber or problem.constraints or data.streamed or not problem.is_tall:
            return False
        if problem.survey.rows < FEWEST_ROWS or (terms := coordinatewise(problem)) is None or terms.l1.any():
            return False
        return problem.factor.rank == problem.p and problem.factor.condition < LARGEST_CONDITION

    def solve(self, problem: Regression, start: Proposal | None, log: Log) -> Iterator[Proposal]:
        return self._proposals(problem, problem.factor.inverse @ problem.projection.target, log)

    def update(self, problem: Regression, answer: Proposal, log: Log) -> Iterator[Proposal]:
        if self.supports(problem):
            yield from self._proposals(problem, answer.candidate.point, log)

    def _proposals(self, problem: Regression, z: Array, log: Log) -> Iterator[Proposal]:
        terms, block, intercept = coordinatewise(problem), problem.data.block, problem.spec.intercept
        assert terms is not None
        model = _Model(problem, 2 * terms.l2, z)
        for _ in range(MOST_PASSES):
            model.minimise(log.clock)
            log.latest = model.z
            if model.measure():
                continue
            # What is left of the gradient is rounding error. If it may be too much, the dual takes one more step.
            y = model.y
            if (abs(model.gradient) > GOAL * problem.survey.lengths * norm(y) / 2).any():
                y = y - model.curvatures * block.predict(model.step())
            yield Proposal(candidate_at(problem, model.z, y, block.rmatvec(y, intercept)))


class _Model:
    """Newton's model at z. A row's *piece* is −1, 0 or 1 for the lower line, the parabola and the upper line."""

    def __init__(self, problem: Regression, ridge: Array, z: Array) -> None:
        self.problem, self.ridge, self.z, self.block = problem, ridge, z, problem.data.block
        self.box: Box = problem.loss_on(self.block)
        self.intercept = problem.spec.intercept
        self.pieces = _pieces(self.box, self.block.residual(z))
        inliers = np.count_nonzero(self.pieces == 0) / len(self.pieces)
        if inliers < LEAST_INLIER_SHARE:
            raise Failure("too few residuals lie on the parabola")
        # Start from whichever is nearer: no rows on the parabola, or all. Its curvature is a multiple of the weights.
        self.hessian, before = np.diag(ridge), np.ones_like(self.pieces)
        if inliers > 0.5:
            R, multiple = problem.factor.R, 1 / np.ravel(self.box.curvature)[0] / self.block.weights[0]
            self.hessian, before = self.hessian + multiple * (R.T @ R), np.zeros_like(self.pieces)
        self._update_hessian(self.block, self.box, before, self.pieces)
        self.measure()

    @property
    def curvatures(self) -> Array:
        return (self.pieces == 0) / self.box.curvature

    def measure(self) -> bool:
        """Take the residuals and the gradient afresh from all the rows. True if a row has crossed unseen."""
        self.r = self.block.residual(self.z)
        self.y = np.clip(self.r / self.box.curvature, self.box.lower, self.box.upper)
        self.gradient = self.ridge * self.z - self.block.rmatvec(self.y, self.intercept)
        before, self.pieces = self.pieces, _pieces(self.box, self.r)
        if has_crossed := not np.array_equal(before, self.pieces):
            self._update_hessian(self.block, self.box, before, self.pieces)
        return has_crossed

    def step(self) -> Array:
        return -cholesky(self.hessian.copy()).solve(self.gradient)

    def minimise(self, clock: Clock) -> None:
        """Step until no watched row crosses."""
        block, box, r, watched = self.block, self.box, self.r, slice(None)
        for _ in range(MOST_STEPS):
            clock.check()
            step = self.step()
            if block is self.block and (band := self._band(r, step)) is not None:
                block, box, r, watched = block.take(band), box.take(band), r[band], band  # type: ignore[assignment]
            move, before = block.predict(step), self.pieces[watched]
            crossing = np.flatnonzero(_pieces(box, r - move) != before)
            if not len(crossing):
                self.z = self.z + step
                return
            rows, own = block.take(crossing), box.take(crossing)
            length = self._advance(step, rows, own, r[crossing], move[crossing])
            r = r - length * move
            after = before.copy()
            after[crossing] = _pieces(own, r[crossing])
            self._update_hessian(rows, own, before[crossing], after[crossing])
            self.pieces[watched] = after
        raise Failure("rows kept crossing the knots")

    def _band(self, r: Array, step: Array) -> Array | None:
        """The rows that this step and the shorter ones after it may take across a knot. None if they are many."""
        lower, upper = _knots(self.box)
        width = BAND_WIDTH * norm(self.problem.factor.R @ step) / np.sqrt(self.problem.survey.total_weight)
        if width > NARROW_BAND * np.min(upper - lower):
            return None
        return np.flatnonzero(_is_within(r, lower, width) | _is_within(r, upper, width))

    def _advance(self, step: Array, rows: Block, box: Box, r: Array, move: Array) -> float:
        """Search the line, given the rows that cross on it, and update z and the gradient. Returns the step length."""
        y, change = box.slope(r), (_pieces(box, r) == 0) / box.curvature * move
        initial_slope = float(self.gradient @ step)

        def surprise(length: float) -> Array:
            """The rows' slopes, less what the model predicts."""
            return box.slope(r - length * move) - (y - length * change)

        def slope_at(length: float) -> float:
            return (1 - length) * initial_slope - float(surprise(length) @ move)

        length = step_length(slope_at, initial_slope, LINE_TOLERANCE, may_extend=False)
        self.z = self.z + length * step
        self.gradient = (1 - length) * self.gradient - rows.rmatvec(surprise(length), self.intercept)
        return length

    def _update_hessian(self, rows: Block, box: Box, before: Array, after: Array) -> None:
        """Add the rows that joined the parabola, and subtract those that left it."""
        for sign, is_changed in (1, (after == 0) & (before != 0)), (-1, (before == 0) & (after != 0)):
            if is_changed.any():
                self.hessian = self.hessian + sign * gram_with_ones(rows.A, is_changed / box.curvature, self.intercept)


def _knots(box: Box) -> tuple[Array | float, Array | float]:
    return box.lower * box.curvature, box.upper * box.curvature


def _pieces(box: Box, r: Array) -> Array:
    lower, upper = _knots(box)
    return (r > upper).view(np.int8) - (r < lower).view(np.int8)


def _is_within(r: Array, centre: Array | float, width: float) -> Array:
    return (centre - width <= r) & (r <= centre + width)
