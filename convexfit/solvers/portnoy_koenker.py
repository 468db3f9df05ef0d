"""The band of rows near zero, for L1, quantile and Huber losses (after Portnoy and Koenker).

A row whose residual keeps its sign adds a linear term to the loss, so only rows that may cross zero need solving for.
Each round keeps the rows nearest to zero, measured against how far a step can move them, and a thinner and thinner
sample of those farther out, weighted up to stand for the rest. The exact gradient of all rows corrects the sample's.
So each round comes several times closer, and the answer is exact once no row crosses but those that stand only for
themselves. The rows on Huber's parabola enter through their exact Hessian, which makes the rounds Newton steps.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..conic.program import Point
from ..conic.reduced_loss import Kept, Linearisation, ReducedLoss
from ..convex.conjugates import Box
from ..linalg.matrices import Array, dense, gram, norm, or_one, scaled
from ..regression import Regression
from .base import Failure
from .conic_solver import Result, RowReduction, Run
from .picking import check_affordable
from .sampling import Sample, curvature, draw, sketch


def size(problem: Regression) -> int:
    """How many rows a round keeps at first. This balances the cost of a pass against that of a small solve."""
    p, rows = problem.p, problem.survey.rows
    return max(60 * p + 600, int(np.sqrt(rows * p) * 2))


class PortnoyKoenker(RowReduction):
    def supports(self, problem: Regression) -> bool:
        has_many_rows = problem.data.streamed or (problem.is_tall and problem.survey.rows > 2 * size(problem))
        return isinstance(problem.loss_shape, Box) and not problem.is_squared and has_many_rows

    def reduce(self, run: Run, start: Array | None) -> Result:
        return _solve(run, start)


def _solve(run: Run, start: Array | None) -> Result:
    problem = run.problem
    band, rows = _Band(run, run.least_squares() if start is None else start), problem.survey.rows
    if start is None and band.count < rows and not (problem.is_plain and band.is_near()):
        band.start_from_even_sample()
    for rounds in range(1, 60):
        if 2 * band.count > rows and not problem.data.streamed:
            return run.on_all_rows(band.best)
        if (sample := band.next_sample()) and (result := band.step(sample)):
            run.log.steps.append(
                f"solved on the {len(sample.ids):,} of {rows:,} rows nearest zero, found in {rounds} rounds"
            )
            return result
        band.count *= 1 if rounds % 8 else 2
    raise Failure("the band of rows near zero did not settle")


class _Band:
    def __init__(self, run: Run, z: Array) -> None:
        problem = self.problem = run.problem
        self.run, self.formulation, self.count = run, run.formulation, size(problem)
        self.z = self.best = z
        self.least = np.inf  # the objective at `best`
        self.sketch, self.jitter = sketch(problem.factor.inverse), 0.0
        self.crossed = np.inf  # about how many rows the last step took across zero
        self.stride = np.inf  # that step's length
        self.is_curved = bool(np.any(getattr(problem.loss_shape, "curvature", 0)))
        self.trusted = problem.projection.rest or np.inf  # the length of the last step that went downhill
        self.is_retreating = False
        self.ready: Sample | None = None

    @property
    def tangent(self) -> Linearisation:
        x = self.z[: self.problem.p]
        return Linearisation(x, self.formulation.needs_precision(x, self.problem.projection.rest), self.jitter)

    def is_near(self) -> bool:
        """Whether the start's gradient is no larger than that at the optimum of an even sample would be."""
        problem = self.problem
        self.ready = sample = draw(problem, self.tangent, self.sketch, self.count, 1)
        noise = problem.p * np.sum(sample.slope**2 / sample.block.weights / sample.chance) / self.count
        return bool(norm(sample.gradient @ problem.factor.inverse) ** 2 < 2 * noise)

    def start_from_even_sample(self) -> None:
        problem, self.ready = self.problem, None
        sample = draw(problem, self.tangent, self.sketch, self.count, 0)
        part = self._excerpt(sample, sample.block.weights / sample.chance)
        self.z = self.best = self.run.solve(self.formulation.program(self.z, part)[0], True).z
        # Where the residuals are widely spread, steps are long. Their spread is that of H⁻¹ times the gradient's.
        r, inverse = abs(sample.block.residual(self.z[: problem.p])), problem.factor.inverse
        whitened = dense(sample.block.A @ inverse[: problem.n]) + inverse[problem.n :].sum(axis=0)
        values, vectors = np.linalg.eigh(gram(whitened, part.weights / or_one(r + np.quantile(r, 0.15))))
        if len(values) and values[-1] > 4 * values[0]:
            self.sketch = sketch(inverse @ (vectors / np.maximum(values / values[-1], 1e-3)))

    def _excerpt(self, sample: Sample, weights: Array) -> ReducedLoss:
        return ReducedLoss(sample.block.A, np.ones(len(weights)), sample.residual, weights, 0.0)

    def next_sample(self) -> Sample | None:
        """The sample at the current point; None if the point or the sampling had to change first."""
        problem, rows = self.problem, self.problem.survey.rows
        check_affordable(problem, min(self.count, rows))
        # The closer the point, the more of the sample goes to the rows nearest zero.
        focus = 1 if self.crossed > 2.5 * self.count or self.is_curved else 2 if self.crossed > self.count / 2 else 4
        sample, self.ready = self.ready or draw(problem, self.tangent, self.sketch, self.count, focus), None
        rounding_error = self.formulation.rounding_error(self.z)
        ties = np.count_nonzero(abs(sample.residual) <= 8 * rounding_error)
        if not (self.jitter or self.is_curved) and ties > self.count / 4 and self.count < rows:
            # Too many rows are tied at zero to keep them all.
            self.jitter, self.least, self.crossed = 1e5 * rounding_error or 1e-150, np.inf, np.inf
            return None
        objective = sample.loss + problem.spec.lam * problem.penalty(self.z)
        if objective > self.least * (1 + 1e-12) + (10 * self.jitter + rounding_error) * problem.survey.total_weight:
            # The step overshot, so rows that it moves far must count as nearer. Go back most of the way, then all.
            step, R = self.z[: len(self.best)] - self.best, problem.factor.R
            weight = np.linalg.norm(R @ self.sketch) / (norm(R @ step[: problem.p]) or np.inf)
            self.sketch = np.column_stack([self.sketch, weight * step[: problem.p]])
            share = min(0.4, self.trusted / (norm(R @ step[: problem.p]) or np.inf))
            self.z, self.count = self.best + share * step * (not self.is_retreating), int(1.2 * self.count)
            self.is_retreating = True
            return None
        self.is_retreating = False
        downhill = norm(problem.factor.R @ (self.z[: problem.p] - self.best[: problem.p]))
        self.trusted = min(self.trusted, downhill or np.inf)
        self.best, self.least = self.z, objective if self.stride < np.inf or not problem.constraints else np.inf
        return sample

    def step(self, sample: Sample) -> Result | None:
        """Solve on the sample and move there. The result, if that is the exact optimum."""
        problem, block, u, tangent = self.problem, sample.block, sample.slope, self.tangent
        box, chance, bowl = problem.loss_on(block), sample.chance, None
        assert isinstance(box, Box)
        if self.is_curved:
            chance = np.where((box.lower < u) & (u < box.upper), 1, chance)
            bowl = self._bowl(sample.hessian - curvature(box, u, block, problem.spec.intercept))
        slope = block.rmatvec(u / chance, problem.spec.intercept) - sample.gradient
        part = replace(self._excerpt(sample, block.weights / chance), slope=slope, hessian_factor=bowl)
        program = self.formulation.program(self.z, part)[0]
        rows = slice(len(program.d) - len(u), None)
        is_whole = self.count >= problem.survey.rows
        rough = not (is_whole or self.is_curved) and self.crossed > 2 * np.count_nonzero(sample.chance == 1)
        try:
            # Near the end of Newton's method, polish alone is enough.
            is_close = bowl is not None and self.crossed < 2 * self.count
            point = self.run.polish_again(program, program.slopes()) if is_close else None
            point = point if point and point.converged else self.run.solve(program, bool(rough))
        except Failure:  # the sample does not bound the step
            if is_whole:
                raise
            self.count *= 3
            return None
        step, before = norm(problem.factor.R @ (point.z[: problem.p] - tangent.z)), self.stride
        crossing = (program.d + program.matvec(point.z - program.z))[rows] * sample.residual > 0
        self.z, self.stride, self.crossed = point.z, step, np.sum(crossing / sample.chance)
        # The dual for the same rows when each stands only for itself. The rows hold −r, so their duals are −u.
        dual = point.y[rows] + u / chance
        if self.is_curved:
            done = step <= (1e-10 if step > before / 2 else 1e-13) * self.formulation.usual_size(self.z)
        else:
            done = not (abs(dual * chance) > 1e-6 * abs(u))[chance < 1].any()
        if not ((done or is_whole) and point.converged):
            return None
        kept, y = Kept(block, sample.ids, tangent), np.append(point.y[: program.loss.start], dual - u)
        point = (
            self.run.polish_again(self.formulation.around(self.z, kept).program, y)
            if self.jitter
            else Point(self.z, y, True)
        )
        iterate = self.formulation.around(point.z, kept)
        self.crossed = iterate.part.crossings
        return Result(iterate, point) if self.jitter or not self.crossed else None

    def _bowl(self, hessian: Array) -> Array | None:
        """Rows B with BᵀB = hessian."""
        factor = self.problem.factor
        values, vectors = np.linalg.eigh(factor.inverse.T @ hessian @ factor.inverse)
        real = values > 1e-9 * self.problem.spec.loss.scale
        return scaled(vectors.T[real], np.sqrt(values[real])) @ factor.R if real.any() else None
