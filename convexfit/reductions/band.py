"""The band of rows near zero, for L1, quantile and Huber losses (after Portnoy and Koenker).

A row whose residual keeps its sign adds a linear term to the loss, so only rows that may cross zero need solving for.
Each round keeps the rows nearest to zero, measured against their leverage, and a thinner and thinner sample of those
farther out, weighted up to stand for the rest. The exact gradient of all rows corrects the sample's. So a far start
still moves the right way, each round comes several times closer, and the answer is exact once no row crosses but those
that stand only for themselves.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..engines.engine import Failure, Point
from ..linalg.matrices import Array, chunks, norm, squares
from ..problem import Problem
from ..problem.block import Block
from ..problem.excerpt import Excerpt, Kept, Tangent, shape_of
from ..spec.conjugates import Box
from ..spec.term import Term
from .selection import Picked, check_affordable, lowest
from .task import Result, Task, least_squares

SKETCH = 8  # random directions from which leverage is estimated


def size(problem: Problem) -> int:
    """How many rows a round keeps at first. More, where a pass over the data costs far more than a small solve."""
    p, rows = problem.p, problem.survey.rows
    return max(60 * p + 600, int(np.sqrt(rows * p) * (2 if problem.data.streamed else 1.3)))


class Sweep(NamedTuple):
    """All rows' loss and gradient at a point, and the sample."""

    loss: float
    gradient: Array
    picked: Picked

    def joined(self, other: Sweep, count: int) -> Sweep:
        return Sweep(self.loss + other.loss, self.gradient + other.gradient, self.picked.joined(other.picked, count))


def _odds(sketch: Array, block: Block) -> tuple[Array, Array]:
    """A uniform number for each row, and that number over the root of the row's leverage."""
    if block.memo.get("sketch") is not sketch:
        n, leverage = block.A.shape[1], np.empty(len(block.b))
        for rows in chunks(block.A) if isinstance(block.A, np.ndarray) else [slice(None)]:
            images = block.A[rows] @ sketch[:n]
            leverage[rows] = squares((images + sketch[n] if len(sketch) > n else images).T)
        draws = 1 - np.random.default_rng([0, block.first]).random(len(block.b))
        block.memo.update(sketch=sketch, odds=(draws, draws / np.sqrt(block.weights * leverage + 1e-300)))
    return block.memo["odds"]


def _sweep(loss: Term, tangent: Tangent, sketch: Array, count: int, block: Block) -> Sweep:
    box, r, (draws, odds) = shape_of(loss, block), tangent.residual(block), _odds(sketch, block)
    assert isinstance(box, Box)
    u, scores = box.slope(r), abs(r)
    if np.any(box.curvature):  # all rows on the parabola are equally near
        np.maximum(scores, box.curvature * np.minimum(box.upper, -box.lower), out=scores)
    scores *= odds
    rows = lowest(scores, count)
    picked = Picked.of(block, rows, scores, draws[rows], r[rows], u[rows])
    gradient = block.back(u, len(tangent.z) > block.A.shape[1])
    return Sweep(loss.scale * loss.value(r, block.weights), gradient, picked)


def solve(problem: Problem, start: Array | None, task: Task) -> Result:
    z, p, count, inverse = (
        least_squares(problem) if start is None else start,
        problem.p,
        size(problem),
        problem.factor.inverse,
    )
    sketch = inverse if p <= SKETCH else inverse @ np.random.default_rng(0).standard_normal((inverse.shape[1], SKETCH))
    is_curved = isinstance(problem.loss_shape, Box) and bool(np.any(problem.loss_shape.curvature))
    length, jitter, best, stride = problem.factor.rest, 0.0, (np.inf, z), np.inf
    for rounds in range(1, 80):
        if 2 * count > problem.survey.rows and not problem.data.streamed:
            return task.on_all_rows(problem, best[1])
        check_affordable(problem, min(count, problem.survey.rows))
        x, grain = z[:p], problem.grain(z)
        tangent = Tangent(x, problem.needs_precision(x, length), jitter)
        seen = problem.data.fold(
            partial(_sweep, problem.spec.loss, tangent, sketch, count), partial(Sweep.joined, count=count)
        )
        draws, r, u = seen.picked.extras
        if (
            not jitter
            and not is_curved
            and np.count_nonzero(abs(r) <= 8 * grain) > count / 4
            and count < problem.survey.rows
        ):
            jitter, best = 1e5 * grain or 1e-100, (np.inf, z)  # too many rows are tied at zero to keep them all
            continue
        objective = seen.loss + problem.spec.lam * problem.penalty(z)
        if objective > best[0] * (1 + 1e-9) + 10 * jitter * problem.survey.total_weight:
            z, count, best = best[1], 2 * count, (np.inf, best[1])
            continue
        best = objective if rounds > 1 or not problem.limits else np.inf, z
        # A row's chance of being in the sample, given the others' scores.
        cut = seen.picked.scores.max() if count < problem.survey.rows else np.inf
        chance = np.minimum(1, np.nan_to_num(draws * cut / seen.picked.scores, nan=1.0))
        block = seen.picked.block
        slope = block.back(u / chance, p > problem.n) - seen.gradient
        program = problem.program(z, Excerpt(block.A, np.ones(len(r)), r, block.weights / chance, 0.0, slope))[0]
        try:
            point = task.solve(program, start is None and rounds == 1 and count < problem.survey.rows)
        except Failure:  # the sample does not bound the step
            if count >= problem.survey.rows:
                raise
            count *= 3
            continue
        # The dual for the same rows when each stands only for itself. The rows hold −r, so their duals are −u.
        y = point.y.copy()
        y[program.loss] += u / chance - u
        change = point.y[program.loss] * chance + u
        step, z = norm(problem.factor.R @ (point.z[:p] - x)), point.z
        if is_curved:
            done, stride = step <= 1e-13 * problem.size(z) or (stride / 2 < step <= 1e-8 * length), step
        else:
            done = not (abs(change) > 1e-6 * abs(u))[chance < 1].any()
        if (done or chance.min() == 1) and point.settled:
            kept = Kept(block, seen.picked.ids, tangent)
            point = task.polish(problem.around(z, kept).program, y) if jitter else Point(z, y, True)
            snapshot = problem.around(point.z, kept)
            if not snapshot.part.strays or jitter:
                task.note(
                    f"solved on the {len(r):,} of {problem.survey.rows:,} rows nearest zero, found in {rounds} rounds"
                )
                return Result(snapshot, point)
        if rounds % (20 if is_curved else 6) == 0:
            count *= 2
    raise Failure("the band of rows near zero did not settle")
