"""What stands in for the relative gap of somebody else's answer where the optimum is 0.

Each row of the loss and of the penalties is compared with its value at our optimum. Its change is relative to its own
terms, and for the loss to no more than b's spread. So neither a large row, nor a weight, nor an offset buys slack.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ..data.block import Block
from ..linalg.matrices import Array, magnitude, peak
from ..problem import Problem
from .constants import BACKWARD_ERROR
from .scale import centre_and_spread, likelihood_of

# Each row is held to this share of `tol`. By default that is 1e-9, which a direct or a well-converged solver reaches.
ROW_SHARE = 0.1


def exact_fit_gap(problem: Problem, optimum: Array, point: Array) -> float:
    change = point - optimum
    if likelihood_of(problem) is None:
        targets = problem.data.sampled_targets.b
        spread = centre_and_spread(targets, problem.lengths[-1] / np.sqrt(problem.total_weight))[1]
        least = abs(targets[targets != 0]).min(initial=spread)
    else:  # a prediction is a logarithm, whose unit is 1
        least = spread = 1.0
    worst = problem.data.fold(partial(_prediction_error, optimum, change, least, spread), np.maximum)
    for operator in (each.operator for each in problem.penalties if problem.lam):
        terms, sizes = operator.absolute.matvec(abs(change)), operator.absolute.at(abs(optimum))
        worst = np.maximum(worst, _worst_share(operator.matvec(change), terms, sizes))
    return float(worst) / ROW_SHARE


def _prediction_error(optimum: Array, change: Array, least: float, spread: float, block: Block) -> float:
    """A target of 0 gives its row no size, so it counts as the `least` of the others."""
    sizes = prediction_terms(block, optimum) + np.where(block.b == 0, least, abs(block.b))
    return _worst_share(block.predict(change), prediction_terms(block, change), np.minimum(sizes, spread))


def prediction_terms(block: Block, point: Array) -> Array:
    """|A||x| + |c|, which is also the most that a prediction moves if each entry moves by that of the point."""
    n = block.A.shape[1]
    return magnitude(block.A, point[:n]) + abs(point[n:]).sum()


def _worst_share(changes: Array, terms: Array, sizes: Array) -> float:
    """Huge terms may cancel in a change, so their rounding error counts against it."""
    changes = abs(changes) + BACKWARD_ERROR * terms
    return peak(np.where(changes == 0, 0.0, changes / sizes))
