"""What can happen within ±step of a point, where the answer lay before it was rounded."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..fit import Fit
from ..linalg.matrices import Array, magnitude
from ..problem import Problem, excerpt
from ..problem.block import Block
from ..problem.placed import Penalty
from ..solving import solve_problem
from ..spec.conjugates import Balls, Box
from ..spec.constraints import Bounds
from .variants import shifted

# A multiplier within this share of its limit is short of it by far more than a certified gap could explain.
INSIDE = 0.99


def least_loss(problem: Problem, z: Array, step: Array) -> float:
    """A lower bound on a built-in loss over all points within ±step of z."""
    return excerpt.total(problem.data, problem.spec.loss, partial(_least_residuals, z, step))


def least_penalty(problem: Problem, z: Array, step: Array) -> float:
    """Likewise for λ times the penalty."""
    return problem.spec.lam * sum(least_value(each, z[: problem.n], step[: problem.n]) for each in problem.penalties)


def fixed_by(penalty: Penalty, lam: float, x: Array, dual: Array | None) -> Array:
    """The columns where a penalty is strictly convex, or is at a kink with the dual well inside its set."""
    counted = penalty.counted(lam)
    if counted is None or penalty.view.operator is not None:
        return np.zeros(0, int)
    entries, _, shape = counted
    columns = penalty.view.columns[entries]
    is_fixed = np.full(len(columns), isinstance(shape, Box) and shape.is_parabola)
    if dual is not None and isinstance(shape, Box) and not np.any(shape.curvature):
        is_fixed = (x[columns] == 0) & (INSIDE * shape.lower < dual[entries]) & (dual[entries] < INSIDE * shape.upper)
    elif dual is not None and isinstance(shape, Balls):
        squares = np.add.reduceat((dual[entries] / shape.stretch) ** 2, np.cumsum(shape.sizes) - shape.sizes)
        is_fixed = np.repeat(squares < INSIDE**2, shape.sizes)
    return columns[is_fixed & (penalty.stretch is None or penalty.stretch[columns] > 0)]


def best_within(problem: Problem, lower: Array, upper: Array) -> Fit:
    """The best fit in a box, which bounds the intercept too."""
    n, spec = problem.n, problem.spec
    spec = replace(spec, constraints=(*spec.constraints, Bounds(lower[:n], upper[:n])))
    fit = solve_problem(Problem(spec, problem.data))
    if not spec.intercept or lower[n] <= fit.intercept <= upper[n]:
        return fit
    # The least objective is convex in the intercept, so the best allowed one is the nearer end of its interval.
    nearer = float(np.clip(fit.intercept, lower[n], upper[n]))
    return solve_problem(Problem(replace(spec, intercept=False), shifted(problem.data, nearer)))


def _towards_zero(v: Array, step: Array) -> Array:
    return v - np.clip(v, -step, step)


def least_value(penalty: Penalty, x: Array, step: Array) -> float:
    """A lower bound on a term over all points within ±step of x."""
    if penalty.term.conjugate(penalty.weights) is None:  # it need not grow away from 0
        return 0.0
    view = penalty.view
    return penalty.value_at(_towards_zero(view.of(penalty.stretched(x)), view.reach(penalty.stretched(step))))


def _swing(step: Array, block: Block) -> Array:
    """How far each residual can move when each entry of the point moves by its step."""
    n = block.A.shape[1]
    return magnitude(block.A, step[:n]) + step[n:].sum()


def _least_residuals(z: Array, step: Array, block: Block) -> Array:
    return _towards_zero(block.residual(z, True), _swing(step, block))


def predict_alike(z: Array, optimum: Array, step: Array, block: Block) -> bool:
    apart = abs(block.residual(z) - block.residual(optimum))
    return bool((apart <= _swing(step, block) + 1e-9 * block.size(optimum)).all())
