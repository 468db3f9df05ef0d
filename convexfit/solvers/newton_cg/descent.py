"""Projected Newton steps on a smooth loss, inside the method of multipliers if the loss has kinks.

Each step solves roughly for the variables that no bound or kink holds, projects the result on their face, and searches
the line to it. Progress is measured by Σ gradient² / 2·curvature, which under a ridge is the penalty's duality gap.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...linalg.matrices import EPS, Array, norm, or_one, peak
from ...regression import Regression, is_parabola
from ..base import Clock
from ..lasso import Separable
from ..line_search import step_length
from .envelopes import Hessian, Smoothed, envelope
from .least_norm import may_scale
from .progress import Progress
from .systems import Columns, System

# All values are empirical, and affect only speed.
STEP_COST = 4  # of a Newton step's own work, in iterations
# A solve lowers the measure by a share between these. The better the last step kept its promise, the smaller.
LOOSEST_FORCING, TIGHTEST_FORCING = 1e-2, 1e-16
ROUGH_ITERATIONS = 50  # the most while the face or the Hessian changes; it doubles after a full step that used them all
OVERSHOOT = 0.9  # a solve aims at this share of the target, lest one more be needed
LINE_TOLERANCE = 0.1
LONGEST_MOVE = 20  # of a likelihood's prediction in one step, which keeps its exponential finite
LOST_MOVE = 64 * EPS  # if those predictions move by less than this share, what is left of the measure is rounding
ARC_SHRINKAGE, MOST_ARC_TRIALS, SUFFICIENT_DECREASE = 3.0, 30, 0.05  # for a step that is projected
# At one look, so many variables may leave their bounds: a share of all, or a multiple of those that are off them.
FIRST_BATCH, BATCH_GROWTH = 0.05, 2
PRICING_SHARE = 1e-4  # of their measure: what the working set's must fall to before the next look
SMALL_WORKING_SET = 0.5  # as a share of A's entries; with a larger one, every step looks at all the columns
FEW_DOUBTFUL = 0.25  # likewise: so many columns are quicker to pick out than all are to multiply
# Levenberg and Marquardt's damping, as a share of the greatest curvature. It grows after steps under SHORT_STEP.
FIRST_DAMPING, LEAST_DAMPING, DAMPING_FACTOR, SHORT_STEP = 1e-2, 1e-12, 4, 0.5
# The multipliers move once the measure is under this share of their own move (Rockafellar).
INNER_SHARE = 0.1
STIFFENING, SLOW_GAIN = 2, 4  # σ grows by the first if the loss's gap falls by less than the second
LEAST_LOSS_GAP = 1e-12  # that gap is linear in the residuals' errors, so it cannot fall as far as the measure


class Face(NamedTuple):
    """A box around the point on which the penalty is smooth, and the objective's least subgradient."""

    lower: Array
    upper: Array
    is_free: Array
    gradient: Array

    @staticmethod
    def of(terms: Separable, z: Array, correlations: Array) -> Face:
        """`correlations` is [A 1]ᵀy, which is minus the loss's gradient."""
        gradient = 2 * terms.l2 * z - correlations
        if terms.is_smooth:
            return Face(terms.lower, terms.upper, np.ones(len(z), bool), gradient)
        signs = np.where(z != 0, np.sign(z), -np.sign(gradient) * (abs(gradient) > terms.l1))
        gradient += terms.l1 * signs
        has_kink = terms.l1 > 0
        lower = np.where(has_kink & (signs >= 0), np.maximum(terms.lower, 0), terms.lower)
        upper = np.where(has_kink & (signs <= 0), np.minimum(terms.upper, 0), terms.upper)
        is_free = ~(((z <= lower) & (gradient >= 0)) | ((z >= upper) & (gradient <= 0)))
        return Face(lower, upper, is_free, gradient * is_free)


class Descent:
    """The point z, its residual r and the loss's dual y."""

    def __init__(self, problem: Regression, terms: Separable, z: Array, clock: Clock) -> None:
        self.problem, self.terms = problem, terms
        self.has_ridge = bool(terms.l2[: problem.n].all())
        self.progress = Progress(problem, terms, clock)
        self.loss = problem.loss_on(problem.data.block)
        self.block = block = problem.data.block.untargeted if problem.is_likelihood else problem.data.block
        self.columns = self._working = Columns(block.A, np.arange(problem.p))
        self.z = np.clip(z, terms.lower, terms.upper)
        self.r = block.residual(self.z) if self.z.any() else block.b
        self.envelope = envelope(self.loss, self.r)
        self._is_quadratic = is_parabola(self.loss)
        self._is_least_norm = problem.is_plain and problem.is_squared
        if self._is_least_norm:
            self._is_least_norm = not may_scale(self.columns, block.weights, problem.survey.squares, self.progress)
        self._damping = 0.0 if problem.is_squared or (problem.is_likelihood and self.has_ridge) else FIRST_DAMPING
        self._rough_iterations = ROUGH_ITERATIONS
        self._rounding = EPS**2 * float(self.loss.value(block.b))
        self._last_look: tuple[Array, Array] | None = None
        self._measure_columns()

    @property
    def objective(self) -> float:
        return float(self.loss.value(self.r)) + self.terms.norms(self.z) + float((self.terms.l2 * self.z) @ self.z)

    def _measure_columns(self) -> None:
        """The greatest curvature that the loss has along each variable, and the weights of the measure."""
        curvature = np.broadcast_to(self.envelope.greatest_curvature, self.r.shape)
        if self._is_quadratic:  # its curvature is a multiple of the weights
            self._squares = curvature[0] / self.block.weights[0] * self.problem.survey.squares
        else:
            self._squares = self.columns.squares(np.ascontiguousarray(curvature))
        self._weights = 0.5 / np.where(self.terms.l2 > 0, 2 * self.terms.l2, or_one(self._squares))

    def refresh(self) -> None:
        """Measure the residual afresh, since the steps' rounding errors add up in it."""
        self.r = self.block.residual(self.z)

    def run(self, goal: float) -> bool:
        """Go on until the gap is about `goal` times the objective. False if progress stalls first."""
        self.progress.restart()
        if not isinstance(self.envelope, Smoothed):
            return self._minimise(goal)
        last_gap, goal = np.inf, goal / 2  # half each for the measure and the loss's gap
        while self._minimise(goal):
            gap = self._loss_gap()
            if gap <= max(goal, LEAST_LOSS_GAP) * self.objective:
                return True
            is_slow, last_gap = gap > last_gap / SLOW_GAIN, gap
            self.envelope = self.envelope.recentred(self.y, STIFFENING if is_slow else 1)
            if is_slow:
                self._measure_columns()
        return False

    def _loss_gap(self) -> float:
        """The Fenchel–Young gap that smoothing leaves."""
        if not isinstance(self.envelope, Smoothed):
            return 0.0
        return float(abs(self.loss.tangent(self.r, self.y).gaps).sum())

    def _target(self, goal: float, gap: float) -> float:
        """How far the measure must fall. While the multipliers are still far off, not far."""
        objective = self.objective
        target = goal * objective + self._rounding
        if isinstance(self.envelope, Smoothed) and gap > max(goal, LEAST_LOSS_GAP) * objective:
            return max(target, INNER_SHARE * min(self.envelope.move(self.y), gap))
        return target

    def _minimise(self, goal: float) -> bool:
        """Newton steps on the present envelope. Between looks at all the columns, they keep to a working set."""
        forcing = TIGHTEST_FORCING if self._is_quadratic and self.terms.is_smooth else LOOSEST_FORCING
        last_error, pricing_level, seen = np.inf, 0.0, self.columns
        while True:
            self.y = self.envelope.slope(self.r)
            face, gap = self._face(seen), self._loss_gap()
            errors = self._weights * face.gradient**2
            error, target = float(errors.sum()), self._target(goal, gap)
            if seen is not self.columns and error <= max(target, pricing_level):
                seen = self.columns
                continue
            self.progress.record(error + gap if seen is self.columns else np.inf, STEP_COST)
            if self.progress.has_stalled or not np.isfinite(error):
                return False
            if error <= target:
                return True
            if seen is self.columns:
                face, pricing_level = self._priced(face, errors)
            self._working = self.columns.covering(face.is_free, self._working)
            if seen is self.columns and self._working.A.size <= SMALL_WORKING_SET * self.columns.A.size:
                seen = self._working
            if last_error < np.inf:
                forcing = float(np.clip((error / last_error) ** 2, TIGHTEST_FORCING, LOOSEST_FORCING))
            last_error = error
            aim, before = partial(self._aim, forcing * error, target, goal), self.r
            if not self._step(face, aim, gap, forcing == LOOSEST_FORCING):
                return False
            if self.problem.is_likelihood and peak(self.r - before) <= LOST_MOVE * peak(before):
                self._rounding = max(self._rounding, 2 * error)

    def _aim(self, forced: float, target: float, goal: float, decrease: float) -> float:
        """The measure at which a solve ends. The target is a share of the objective, which falls meanwhile."""
        return max(forced, OVERSHOOT * (target - goal * decrease * self._is_quadratic))

    def _face(self, seen: Columns) -> Face:
        """The face on which only the columns that are `seen` may move."""
        if seen is self.columns:
            return Face.of(self.terms, self.z, self._screened_correlations())
        correlations, is_seen = np.zeros(len(self.z)), np.zeros(len(self.z), bool)
        correlations[seen.index], is_seen[seen.index] = seen.rmatvec(self.y), True
        face = Face.of(self.terms, self.z, correlations)
        return face._replace(is_free=face.is_free & is_seen, gradient=face.gradient * is_seen)

    def _screened_correlations(self) -> Array:
        """[A 1]ᵀy. An old value stands for a variable that is held on its bound whatever y's change has done."""
        if self._last_look and not self.terms.is_smooth:
            y, correlations = self._last_look
            reach = norm((self.y - y) / np.sqrt(self.block.weights)) * self.problem.survey.lengths  # Cauchy–Schwarz
            low, high = (Face.of(self.terms, self.z, correlations + side * reach).is_free for side in (-1, 1))
            if self.columns.share(is_doubtful := low | high) <= FEW_DOUBTFUL:
                correlations = correlations.copy()
                correlations[is_doubtful] = self.columns.take(is_doubtful).rmatvec(self.y)
                return correlations
        self._last_look = self.y, self.columns.rmatvec(self.y)
        return self._last_look[1]

    def _priced(self, face: Face, errors: Array) -> tuple[Face, float]:
        """Let only the most promising variables leave their bounds. Also, the measure at which to look again."""
        is_held = (self.z == face.lower) | (self.z == face.upper)
        entering = np.flatnonzero(is_held & face.is_free)
        batch = max(int(FIRST_BATCH * len(errors)), BATCH_GROWTH * int((~is_held).sum()), 1)
        level = PRICING_SHARE * float(errors[entering].sum())
        if len(entering) <= batch:
            return face, level
        is_free = face.is_free.copy()
        is_free[entering[np.argpartition(-errors[entering], batch)[batch:]]] = False
        return face._replace(is_free=is_free, gradient=face.gradient * is_free), level

    def _step(self, face: Face, aim: Callable[[float], float], gap: float, is_rough: bool) -> bool:
        """One Newton step, solved until the measure meets its `aim`. False if it does not go downhill."""
        M, progress, H = self._working, self.progress, self.envelope.hessian(self.r)
        index = M.index
        shift = 2 * self.terms.l2[index] + self._damping * self._squares[index]
        weights = (self._weights * face.is_free)[index]
        last_iteration = progress.iterations + self._rough_iterations if is_rough else np.inf
        is_exact_model = not (isinstance(self.envelope, Smoothed) or is_rough)

        def is_done(residual: Array, decrease: float) -> bool:
            error = float(weights @ residual**2)
            progress.record(error + gap if is_exact_model else np.inf)
            return error <= aim(decrease) or progress.has_stalled or progress.iterations >= last_iteration

        system = System(M, H, shift, self._diagonal(H), face.is_free[index], self._is_least_norm)
        d, image = system.solve(-face.gradient[index], is_done)
        if self.problem.is_likelihood and (excess := peak(image) / LONGEST_MOVE) > 1:
            d, image = d / excess, image / excess
        length = self._search(Face(*(each[index] for each in face)), d, image)
        was_cut_short = length == 1 and progress.iterations >= last_iteration
        self._rough_iterations = 2 * self._rough_iterations if was_cut_short else ROUGH_ITERATIONS
        if self._damping:
            factor = DAMPING_FACTOR if length < SHORT_STEP else 1 / DAMPING_FACTOR
            self._damping = max(factor * self._damping, LEAST_DAMPING)
        return length > 0

    def _diagonal(self, H: Hessian) -> Array:
        """The loss's share of the preconditioner, on the working columns."""
        M = self._working
        if self._is_quadratic:
            return self._squares[M.index]
        squares, l2 = M.squares(np.ascontiguousarray(H.diagonal)), self.terms.l2[M.index]
        if not isinstance(self.envelope, Smoothed) or not l2.any():
            return squares
        # Few rows are on their kinks, so in many directions only the ridge acts. Scaling like it keeps those together.
        return np.maximum(squares, l2 * np.mean(squares[l2 > 0] / l2[l2 > 0]))

    def _search(self, face: Face, d: Array, image: Array) -> float:
        """Move the working variables along the projection of d on their face. Returns the step length."""
        index = self._working.index
        z, l2 = self.z[index], self.terms.l2[index]

        def slope_at(step: Array, image: Array, length: float) -> float:
            change = self.y - self.envelope.slope(self.r - length * image)
            return float(face.gradient @ step + length * 2 * (l2 * step) @ step + change @ image)

        for trial in range(MOST_ARC_TRIALS):
            share = ARC_SHRINKAGE**-trial
            end = np.clip(z + share * d, face.lower, face.upper)
            if np.array_equal(end, z + share * d):  # no bound is in the way
                slope = partial(slope_at, share * d, share * image)
                length = share * step_length(slope, slope(0.0), LINE_TOLERANCE, may_extend=False)
                self._move(np.clip(z + length * d, face.lower, face.upper), length * image)
                return length
            if (initial_slope := face.gradient @ (step := end - z)) < 0:
                self.progress.record()
                projected = self._working.matvec(step)
                # Armijo's test, on the slope's mean by Simpson's rule, since a difference of values would cancel.
                middle, last = (slope_at(step, projected, length) for length in (0.5, 1.0))
                if (initial_slope + 4 * middle + last) / 6 <= SUFFICIENT_DECREASE * initial_slope:
                    self._move(end, projected)
                    return share
        return 0.0

    def _move(self, end: Array, image: Array) -> None:
        self.z, self.r = self.z.copy(), self.r - image
        self.z[self._working.index] = end
