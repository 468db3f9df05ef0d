"""Share the loss's gradient among separable penalties and bounds, for one point or a batch.

Each term starts from its own slope. What is left of the gradient goes first to those that take it with no gap: kinks
and active bounds. The rest is the solver's error, which the other terms take as far as their limits allow.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..certify.certificate import Candidate, Dual
from ..convex.conjugates import Balls
from ..linalg.matrices import EPS, Array, or_one
from ..problem import Operator
from ..regression import Regression
from .lasso import Separable
from .loss_duals import Explicit

BALANCED = 16 * EPS  # a norm's dual may exceed its limit by this share: a quarter of the checker's backward error
SAFETY = 2  # a dual that exceeds its limits is shrunk by this many times the excess


def candidate_at(problem: Regression, z: Array, y: Array, gradient: Array) -> Candidate:
    """For the loss's dual y as it is, and its `gradient` [A 1]ᵀy."""
    n, lam = problem.n, np.array([problem.spec.lam])
    penalties, constraints, _ = _shared(problem, lam, z[:n], gradient[:n], 1.0)
    return Candidate(z, Dual(Explicit(y), penalties, constraints), [None] * len(constraints))


def shrunk_candidate(
    problem: Regression, penalty: Separable, z: Array, y: Array, gradient: Array, shrink: float = 1.0
) -> Candidate:
    """The same with y shrunk as far as the norms' limits call for. It has been multiplied by `shrink` already."""
    further, penalties, constraints = multipliers(problem, penalty, problem.spec.lam, z, gradient, shrink)
    return Candidate(z, Dual(Explicit(further * y), penalties, constraints), [None] * len(constraints))


def multipliers(
    problem: Regression, penalty: Separable, lams: Any, points: Array, gradients: Array, shrink: float = 1.0
) -> tuple[Array, list[Array], list[Array]]:
    """A factor for the loss's dual y, and the duals of the penalties and bounds that then balance it.

    `gradients` holds Aᵀy, where y has been multiplied by `shrink` already.
    """
    x, gradients, lams = points[..., : problem.n], gradients[..., : problem.n], np.asarray(lams)[..., None]
    penalties, constraints, left = _shared(problem, lams, x, gradients, shrink)
    limits = problem.spec.loss.scale * np.where(penalty.stretch > 0, penalty.stretch, penalty.l1)
    squares = (left * (penalty.is_kinked / or_one(limits))) ** 2
    excess = np.sqrt((penalty.group_sums(squares) if penalty.is_grouped else squares).max(axis=-1)) / lams[..., 0]
    if (excess <= BALANCED).all():
        return np.ones(excess.shape), penalties, constraints
    further = 1 / (1 + SAFETY * excess[..., None])
    return further[..., 0], *_shared(problem, lams, x, further * gradients, further * shrink)[:2]


def _shared(
    problem: Regression, lams: Array, x: Array, gradients: Array, shrink: Any
) -> tuple[list[Array], list[Array], Array]:
    """The duals of the penalties and of the bounds, and the gradient that they leave unbalanced."""
    terms: Any = problem.penalties if lams.any() else ()
    bounds: Any = problem.constraints
    arguments = [each.operator.at(x) for each in terms]
    duals = [shrink * lams * _slope(each.function, v) for each, v in zip(terms, arguments, strict=True)]
    left = gradients.copy()
    for each, dual in zip(terms, duals, strict=True):
        each.operator.add_rmatvec(-dual, left)

    def absorbed(operator: Operator, dual: Any, project: Callable[[Array], Array], where: Array | None) -> Array:
        wanted = dual + left[..., operator.index] / operator.matrix
        taken = project(wanted) if where is None else np.where(where, project(wanted), dual)
        left[..., operator.index] = (wanted - taken) * operator.matrix
        return taken

    def absorb(chosen: list[int], at_kinks: bool = False) -> None:
        for i in chosen:
            function, where = terms[i].function, arguments[i] == 0 if at_kinks else None
            duals[i] = absorbed(terms[i].operator, duals[i], lambda y, f=function: lams * _project(f, y / lams), where)  # type: ignore[misc]

    groups = [i for i, each in enumerate(terms) if isinstance(each.function, Balls)]
    squares = [i for i, each in enumerate(terms) if i not in groups and each.function.is_parabola]
    kinks = [i for i in range(len(terms)) if i not in groups + squares]
    absorb(kinks, at_kinks=True)
    prices = [absorbed(each.operator, 0.0, each.set.cones[0].polar, each.operator.at(x) == 0) for each in bounds]
    absorb(groups + squares + kinks)
    return duals, prices, left


def _slope(function: Any, v: Array) -> Array:
    if not isinstance(function, Balls):
        return function.slope(v)
    return function.stretch**2 * v / np.repeat(or_one(function.norms(v)), function.sizes, axis=-1)


def _project(function: Any, y: Array) -> Array:
    if not isinstance(function, Balls):
        return function.project(y)
    return y / np.repeat(np.maximum(function.dual_norms(y), 1), function.sizes, axis=-1)
