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

from ..engines.engine import Failure, Point
from ..linalg.matrices import Array, dense, gram, norm, or_one, scaled
from ..problem import Problem
from ..problem.excerpt import Excerpt, Kept, Tangent, shape_of
from ..spec.conjugates import Box
from .sampling import Sample, curvature, draw, sketch
from .selection import check_affordable
from .task import Result, Task, least_squares


def size(problem: Problem) -> int:
    """How many rows a round keeps at first. This balances the cost of a pass against that of a small solve."""
    p, rows = problem.p, problem.survey.rows
    return max(60 * p + 600, int(np.sqrt(rows * p) * 2))


def solve(problem: Problem, start: Array | None, task: Task) -> Result:
    band, rows = _Band(problem, task, least_squares(problem) if start is None else start), problem.survey.rows
    if start is None and band.count < rows and not (problem.is_plain and band.is_near()):
        band.start_from_even_sample()
    for rounds in range(1, 60):
        if 2 * band.count > rows and not problem.data.streamed:
            return task.on_all_rows(problem, band.best)
        if (sample := band.next_sample()) and (result := band.step(sample)):
            task.note(f"solved on the {len(sample.ids):,} of {rows:,} rows nearest zero, found in {rounds} rounds")
            return result
        band.count *= 1 if rounds % 8 else 2
    raise Failure("the band of rows near zero did not settle")


class _Band:
    def __init__(self, problem: Problem, task: Task, z: Array) -> None:
        self.problem, self.task, self.count = problem, task, size(problem)
        self.z = self.best = z
        self.least = np.inf  # the objective at `best`
        self.sketch, self.jitter = sketch(problem.factor.inverse), 0.0
        self.crossed = np.inf  # about how many rows the last step took across zero
        self.stride = np.inf  # that step's length
        self.is_curved = bool(np.any(getattr(problem.loss_shape, "curvature", 0)))
        self.trusted = problem.factor.rest or np.inf  # the length of the last step that went downhill
        self.is_retreating = False
        self.ready: Sample | None = None

    @property
    def tangent(self) -> Tangent:
        x = self.z[: self.problem.p]
        return Tangent(x, self.problem.needs_precision(x, self.problem.factor.rest), self.jitter)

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
        self.z = self.best = self.task.solve(problem.program(self.z, part)[0], True).z
        # Where the residuals are widely spread, steps are long. Their spread is that of H⁻¹ times the gradient's.
        r, inverse = abs(sample.block.residual(self.z[: problem.p])), problem.factor.inverse
        whitened = dense(sample.block.A @ inverse[: problem.n]) + inverse[problem.n :].sum(axis=0)
        values, vectors = np.linalg.eigh(gram(whitened, part.weights / or_one(r + np.quantile(r, 0.15))))
        if len(values) and values[-1] > 4 * values[0]:
            self.sketch = sketch(inverse @ (vectors / np.maximum(values / values[-1], 1e-3)))

    def _excerpt(self, sample: Sample, weights: Array) -> Excerpt:
        return Excerpt(sample.block.A, np.ones(len(weights)), sample.residual, weights, 0.0)

    def next_sample(self) -> Sample | None:
        """The sample at the current point; None if the point or the sampling had to change first."""
        problem, rows = self.problem, self.problem.survey.rows
        check_affordable(problem, min(self.count, rows))
        # The closer the point, the more of the sample goes to the rows nearest zero.
        focus = 1 if self.crossed > 2.5 * self.count or self.is_curved else 2 if self.crossed > self.count / 2 else 4
        sample, self.ready = self.ready or draw(problem, self.tangent, self.sketch, self.count, focus), None
        grain = problem.grain(self.z)
        ties = np.count_nonzero(abs(sample.residual) <= 8 * grain)
        if not (self.jitter or self.is_curved) and ties > self.count / 4 and self.count < rows:
            # Too many rows are tied at zero to keep them all.
            self.jitter, self.least, self.crossed = 1e5 * grain or 1e-150, np.inf, np.inf
            return None
        objective = sample.loss + problem.spec.lam * problem.penalty(self.z)
        if objective > self.least * (1 + 1e-12) + (10 * self.jitter + grain) * problem.survey.total_weight:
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
        self.best, self.least = self.z, objective if self.stride < np.inf or not problem.limits else np.inf
        return sample

    def step(self, sample: Sample) -> Result | None:
        """Solve on the sample and move there. The result, if that is the exact optimum."""
        problem, block, u, tangent = self.problem, sample.block, sample.slope, self.tangent
        box, chance, bowl = shape_of(problem.spec.loss, block), sample.chance, None
        assert isinstance(box, Box)
        if self.is_curved:
            chance = np.where((box.lower < u) & (u < box.upper), 1, chance)
            bowl = self._bowl(sample.hessian - curvature(box, u, block, problem.spec.intercept))
        slope = block.back(u / chance, problem.spec.intercept) - sample.gradient
        part = replace(self._excerpt(sample, block.weights / chance), slope=slope, bowl=bowl)
        program, (link,) = problem.program(self.z, part)
        is_whole = self.count >= problem.survey.rows
        rough = not (is_whole or self.is_curved) and self.crossed > 2 * np.count_nonzero(sample.chance == 1)
        try:
            # Near the end of Newton's method, polish alone is enough.
            is_close = bowl is not None and self.crossed < 2 * self.count
            point = self.task.polish(program, program.slopes()) if is_close else None
            point = point if point and point.settled else self.task.solve(program, bool(rough))
        except Failure:  # the sample does not bound the step
            if is_whole:
                raise
            self.count *= 3
            return None
        step, before = norm(problem.factor.R @ (point.z[: problem.p] - tangent.z)), self.stride
        crossing = (program.d + program.times(point.z - program.z))[link.rows] * sample.residual > 0
        self.z, self.stride, self.crossed = point.z, step, np.sum(crossing / sample.chance)
        # The dual for the same rows when each stands only for itself. The rows hold −r, so their duals are −u.
        dual = point.y[link.rows] + u / chance
        if self.is_curved:
            done = step <= (1e-10 if step > before / 2 else 1e-13) * problem.usual_size(self.z)
        else:
            done = not (abs(dual * chance) > 1e-6 * abs(u))[chance < 1].any()
        if not ((done or is_whole) and point.settled):
            return None
        kept, y = Kept(block, sample.ids, tangent), np.append(point.y[: program.loss.start], dual - u)
        point = self.task.polish(problem.around(self.z, kept).program, y) if self.jitter else Point(self.z, y, True)
        snapshot = problem.around(point.z, kept)
        self.crossed = snapshot.part.strays
        return Result(snapshot, point) if self.jitter or not self.crossed else None

    def _bowl(self, hessian: Array) -> Array | None:
        """Rows B with BᵀB = hessian."""
        factor = self.problem.factor
        values, vectors = np.linalg.eigh(factor.inverse.T @ hessian @ factor.inverse)
        real = values > 1e-9 * self.problem.spec.loss.scale
        return scaled(vectors.T[real], np.sqrt(values[real])) @ factor.R if real.any() else None
