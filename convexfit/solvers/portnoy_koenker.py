"""Portnoy and Koenker's preprocessing for tall L1, quantile and Huber fits, with a sample in place of their band.

A row whose residual keeps its sign adds a linear term to the loss, so only rows that may cross zero need solving for.
Each round keeps the rows nearest to zero, measured against their leverage, and a thinner and thinner sample of those
farther out, weighted up to stand for the rest. The exact gradient of all rows corrects the sample's. So each round
comes several times closer, and the answer is exact once no row crosses but those that stand only for themselves. The
rows on Huber's parabola enter through their exact Hessian, which makes the rounds Newton steps.

The length of a step s is always ‖R s‖, with the data's triangular factor R: how much it changes the predictions.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..conic.program import Point, Program
from ..conic.reduced_loss import TIED, Kept, Linearisation, ReducedLoss
from ..convex.conjugates import Box
from ..linalg.matrices import Array, dense, gram, norm, or_one, scaled
from ..regression import Regression
from .base import Failure
from .conic_solver import Result, RowReduction, Run
from .picking import check_affordable
from .sampling import Focus, Sample, draw, hessian, is_on_parabola, sketch

# The sample's size. These are empirical: a larger sample makes each solve slower, and saves passes over the data.
BASE_ROWS = 600
ROWS_PER_COLUMN = 60
ROOT_MULTIPLE = 2  # of √(rows · columns), the order of the number of rows whose sign is in doubt
LEAST_REDUCTION = 2  # a sample must have fewer rows than the data by this factor, or all the rows are solved for
MOST_ROUNDS = 59
ROUNDS_PER_DOUBLING = 8
GROWTH_AFTER_OVERSHOOT = 1.2
GROWTH_AFTER_FAILURE = 3

# The start. These too are empirical, and affect only the number of rounds.
NEAR_START = 2  # a start will do if its squared gradient is under so many times a pilot sample's variance
BANDWIDTH_QUANTILE = 0.15  # of |r|: the bandwidth with which the residuals' density at 0 is estimated
UNEVEN_HESSIAN = 4  # above this condition number, the estimated Hessian is worth using for the leverages
LEAST_EIGENVALUE = 1e-3  # as a share of the largest, so that no poorly estimated direction takes the whole sample

# The rows that the last step took across zero, over the sample's size, show how near the optimum is (empirical).
FAR_CROSSINGS = 2.5  # above this, the sample is spread widely
NEAR_CROSSINGS = 0.5  # up to this, it is drawn tightly around zero
POLISH_CROSSINGS = 2  # below this, a Newton step needs only the polish
ROUGH_CROSSINGS = 2  # above so many for each row that is sure to be picked, this round will not be the last

# Too many ties at zero to keep them all are broken by a random jitter, which the last polish removes.
MOST_TIES = 0.25  # as a share of the sample
JITTER = 1e5  # in rounding errors: far enough above them to order the rows, yet far below real residuals
LEAST_JITTER = 1e-150  # if there is no rounding error; its square does not underflow

# A step has overshot if the objective rose by more than rounding and jitter explain.
OBJECTIVE_ROUNDING = 1e-12  # relative, for a sum over many rows
JITTER_MARGIN = 10  # a generous bound on a row's change in loss, in jitters
BACKTRACK = 0.4  # the most of such a step that is kept (empirical)

# Convergence. Newton steps are measured against the data's usual size.
CONVERGED_STEP = 1e-13  # a few hundred ε
STAGNATED_STEP = 1e-10  # enough once the steps have stopped halving, which shows that rounding rules them
SAME_SLOPE = 1e-6  # a dual within this share of a row's slope differs from it only by the solver's error
NULL_EIGENVALUE = 1e-9  # of a whitened Hessian, over the loss's scale: what is left of subtracting two equal sums


def sample_size(problem: Regression) -> int:
    """How many rows a round keeps at first."""
    p, rows = problem.p, problem.survey.rows
    return max(ROWS_PER_COLUMN * p + BASE_ROWS, int(np.sqrt(rows * p) * ROOT_MULTIPLE))


class PortnoyKoenker(RowReduction):
    def supports(self, problem: Regression) -> bool:
        if not isinstance(problem.loss_shape, Box) or problem.is_squared:
            return False
        if problem.data.streamed:
            return True
        return problem.is_tall and problem.survey.rows > LEAST_REDUCTION * sample_size(problem)

    def optimum(self, run: Run, start: Array | None) -> Result:
        problem, rows = run.problem, run.problem.survey.rows
        search = _Search(run, run.least_squares() if start is None else start)
        if start is None and search.count < rows:
            search.improve_start()
        for rounds in range(1, MOST_ROUNDS + 1):
            if LEAST_REDUCTION * search.count > rows and not problem.data.streamed:
                return run.on_all_rows(search.best)
            sample = search.next_sample()
            if sample is not None and (result := search.step(sample)):
                kept = len(sample.ids)
                run.log.steps.append(f"solved on the {kept:,} of {rows:,} rows nearest zero, found in {rounds} rounds")
                return result
            if rounds % ROUNDS_PER_DOUBLING == 0:
                search.count *= 2
        raise Failure("the band of rows near zero did not settle")


class _Search:
    """What one round hands on to the next."""

    def __init__(self, run: Run, z: Array) -> None:
        problem = self.problem = run.problem
        self.run = run
        self.formulation = run.formulation
        self.is_curved = bool(np.any(getattr(problem.loss_shape, "curvature", 0)))
        self.count = sample_size(problem)
        self.sketch = sketch(problem.factor.inverse)
        self.jitter = 0.0
        self.z = self.best = z
        self.best_objective = np.inf
        self.crossings = np.inf  # about how many rows the last step took across zero
        self.step_length = np.inf  # of the last step
        # The length of the shortest step that went downhill.
        self.trust_radius = problem.projection.residual_norm or np.inf
        self.is_backtracking = False
        self.unused_sample: Sample | None = None

    @property
    def linearisation(self) -> Linearisation:
        x = self.z[: self.problem.p]
        return Linearisation(x, self.formulation.needs_precision(x, self.problem.projection.residual_norm), self.jitter)

    def _draw(self, focus: Focus) -> Sample:
        return draw(self.problem, self.linearisation, self.sketch, self.count, focus)

    def _distance(self, z: Array, other: Array) -> float:
        p = self.problem.p
        return norm(self.problem.factor.R @ (z[:p] - other[:p]))

    def improve_start(self) -> None:
        """Move to the optimum of a pilot sample, unless the start is about as good."""
        problem = self.problem
        if problem.is_plain:
            sample = self._draw(Focus.WIDE)
            # At a pilot sample's optimum, the whitened gradient of all the rows would be that sample's noise.
            variance = problem.p * np.sum(sample.slope**2 / sample.block.weights / sample.chance) / self.count
            if norm(sample.gradient @ problem.factor.inverse) ** 2 < NEAR_START * variance:
                self.unused_sample = sample
                return
        pilot = self._draw(Focus.NONE)
        loss = _reduced_loss(pilot, pilot.chance)
        self.z = self.best = self.run.solve(self.formulation.program(self.z, loss)[0], rough=True).z
        self._adapt_sketch(pilot, loss.weights)

    def _adapt_sketch(self, pilot: Sample, weights: Array) -> None:
        """Steps vary as H⁻¹ times the gradient, where H weighs each row by its residual's density at 0."""
        problem, inverse = self.problem, self.problem.factor.inverse
        sizes = abs(pilot.block.residual(self.z[: problem.p]))
        density_weights = weights / or_one(sizes + np.quantile(sizes, BANDWIDTH_QUANTILE))
        whitened = dense(pilot.block.A @ inverse[: problem.n]) + inverse[problem.n :].sum(axis=0)  # [A 1] R⁻¹
        values, vectors = np.linalg.eigh(gram(whitened, density_weights))
        if len(values) and values[-1] > UNEVEN_HESSIAN * values[0]:
            self.sketch = sketch(inverse @ (vectors / np.maximum(values / values[-1], LEAST_EIGENVALUE)))

    def _focus(self) -> Focus:
        if self.is_curved or self.crossings > FAR_CROSSINGS * self.count:
            return Focus.WIDE
        return Focus.MEDIUM if self.crossings > NEAR_CROSSINGS * self.count else Focus.TIGHT

    def next_sample(self) -> Sample | None:
        """The sample at the current point; None if the point or the sampling had to change first."""
        problem = self.problem
        check_affordable(problem, min(self.count, problem.survey.rows))
        sample = self.unused_sample or self._draw(self._focus())
        self.unused_sample = None
        rounding_error = self.formulation.rounding_error(self.z)
        if self._needs_jitter(sample, rounding_error):
            self.jitter = JITTER * rounding_error or LEAST_JITTER
            self.best_objective = self.crossings = np.inf
            return None
        objective = sample.loss + problem.spec.lam * problem.penalty(self.z)
        allowance = (JITTER_MARGIN * self.jitter + rounding_error) * problem.survey.total_weight
        if objective > self.best_objective * (1 + OBJECTIVE_ROUNDING) + allowance:
            self._backtrack()
            return None
        self.is_backtracking = False
        self.trust_radius = min(self.trust_radius, self._distance(self.z, self.best) or np.inf)
        self.best = self.z
        may_be_infeasible = problem.constraints and not self.step_length < np.inf  # only a step is sure to meet them
        self.best_objective = np.inf if may_be_infeasible else objective
        return sample

    def _needs_jitter(self, sample: Sample, rounding_error: float) -> bool:
        if self.jitter or self.is_curved or self.count >= self.problem.survey.rows:
            return False
        return bool(np.count_nonzero(abs(sample.residual) <= TIED * rounding_error) > MOST_TIES * self.count)

    def _backtrack(self) -> None:
        """Go back most of the way to the best point; the second time running, all the way."""
        step = self.z[: len(self.best)] - self.best
        length = self._distance(self.z, self.best) or np.inf
        # The rows that this step moves far must count as nearer, so it joins the sketch, with the weight of the rest.
        weight = np.linalg.norm(self.problem.factor.R @ self.sketch) / length
        self.sketch = np.column_stack([self.sketch, weight * step[: self.problem.p]])
        share = 0.0 if self.is_backtracking else min(BACKTRACK, self.trust_radius / length)
        self.z = self.best + share * step
        self.count = int(GROWTH_AFTER_OVERSHOOT * self.count)
        self.is_backtracking = True

    def step(self, sample: Sample) -> Result | None:
        """Solve on the sample and move there. The result, if that is the exact optimum."""
        linearisation = self.linearisation
        has_all_rows = self.count >= self.problem.survey.rows
        loss, chance = self._model(sample)
        program = self.formulation.program(self.z, loss)[0]
        is_far = self.crossings > ROUGH_CROSSINGS * np.count_nonzero(sample.chance == 1)
        rough = bool(is_far and not has_all_rows and not self.is_curved)
        try:
            point = self._minimise(program, loss, rough)
        except Failure:  # the sample does not bound the step
            if has_all_rows:
                raise
            self.count *= GROWTH_AFTER_FAILURE
            return None
        # The sample's rows come last. They hold −r, so their duals are minus their slopes.
        rows = slice(len(program.d) - len(chance), None)
        has_crossed = (program.d + program.matvec(point.z - program.z))[rows] * sample.residual > 0
        self.crossings = np.sum(np.where(has_crossed, 1 / sample.chance, 0.0))
        last_length, self.step_length = self.step_length, self._distance(point.z, linearisation.z)
        self.z = point.z
        dual_change = point.y[rows] + sample.slope / chance
        if not (point.converged and (has_all_rows or self._has_converged(sample, dual_change, last_length))):
            return None
        # The dual for the same rows when each stands only for itself.
        y = np.append(point.y[: program.loss.start], dual_change - sample.slope)
        return self._result(Kept(sample.block, sample.ids, linearisation), y)

    def _model(self, sample: Sample) -> tuple[ReducedLoss, Array]:
        """The sample's loss, corrected to have the gradient and Hessian of all rows; and the chances that weight it."""
        block, intercept = sample.block, self.problem.spec.intercept
        chance, hessian_factor = sample.chance, None
        if self.is_curved:
            box = self.problem.loss_on(block)
            chance = np.where(is_on_parabola(box, sample.slope), 1, chance)  # the Hessian stands for the others there
            other_rows = sample.hessian - hessian(box, sample.slope, block, intercept)
            hessian_factor = _hessian_factor(self.problem, other_rows)
        correction = block.rmatvec(sample.slope / chance, intercept) - sample.gradient
        return replace(_reduced_loss(sample, chance), linear_term=correction, hessian_factor=hessian_factor), chance

    def _minimise(self, program: Program, loss: ReducedLoss, rough: bool) -> Point:
        if loss.hessian_factor is not None and self.crossings < POLISH_CROSSINGS * self.count:
            point = self.run.polish_again(program, program.subgradient())
            if point.converged:
                return point
        return self.run.solve(program, rough)

    def _has_converged(self, sample: Sample, dual_change: Array, last_length: float) -> bool:
        if self.is_curved:
            tolerance = STAGNATED_STEP if self.step_length > last_length / 2 else CONVERGED_STEP
            return self.step_length <= tolerance * self.formulation.usual_size(self.z)
        has_new_slope = abs(dual_change * sample.chance) > SAME_SLOPE * abs(sample.slope)
        stands_for_others = sample.chance < 1
        return not has_new_slope[stands_for_others].any()

    def _result(self, kept: Kept, y: Array) -> Result | None:
        """The current point as seen from all the rows; None if one that was left out has crossed zero."""
        point = Point(self.z, y, converged=True)
        if self.jitter:
            point = self.run.polish_again(self.formulation.around(self.z, kept).program, y)
        iterate = self.formulation.around(point.z, kept)
        self.crossings = iterate.loss.crossings
        return Result(iterate, point) if self.jitter or not self.crossings else None


def _reduced_loss(sample: Sample, chance: Array) -> ReducedLoss:
    """The sample's rows, each weighted up to stand for 1 / chance rows."""
    block = sample.block
    return ReducedLoss(block.A, np.ones(len(chance)), sample.residual, block.weights / chance, 0.0, target=block.b)


def _hessian_factor(problem: Regression, H: Array) -> Array | None:
    """Rows B with BᵀB = H, or None if H is only rounding error."""
    factor = problem.factor
    values, vectors = np.linalg.eigh(factor.inverse.T @ H @ factor.inverse)
    kept = values > NULL_EIGENVALUE * problem.spec.loss.scale
    return scaled(vectors.T[kept], np.sqrt(values[kept])) @ factor.R if kept.any() else None
