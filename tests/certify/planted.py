"""Tiny problems whose optimum and dual are exact by construction, in any units and at any offset.

The loss's dual is y = slope · SIGNS, and A is built so that Aᵀy is the gradient of everything else at OPTIMUM.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

import convexfit as cf
from convexfit.certify.certificate import BudgetDual
from convexfit.convex.cones import Nonnegative, SecondOrder
from convexfit.problem import Operator, Penalty

from .claims import claim, conic_norm1, conic_norm1_dual, floats, in_cone, one, singles, stated

SIGNS = floats([1, 1, -1, -1, 0, 0])
ACROSS = floats([[1, 0], [-1, 0], [0, 1], [0, -1], [1, 2], [2, -1]])  # orthogonal to SIGNS
OPTIMUM = floats([3, 4])


class Loss(NamedTuple):
    term: Callable  # of b's unit
    value: Callable
    slope: float
    degree: int = 1
    residual: np.ndarray = SIGNS


LOSSES = {
    "squares": Loss(lambda unit: cf.SumSquares(), lambda r: r @ r, 2, 2),
    "norm1": Loss(lambda unit: cf.Norm1(), lambda r: abs(r).sum(), 1),
    "norm2": Loss(lambda unit: cf.Norm2(), np.linalg.norm, 1 / 2),
    "norm_inf": Loss(lambda unit: cf.NormInf(), lambda r: abs(r).max(), 1 / 4),
    "huber": Loss(lambda unit: cf.Huber(unit / 2), lambda r: np.where(abs(r) < 0.5, r * r, abs(r) - 0.25).sum(), 1, 2),
    "quantile": Loss(
        lambda unit: cf.Quantile(0.25), lambda r: np.maximum(r / 4, -0.75 * r).sum(), 1 / 4, 1, np.maximum(SIGNS, 0)
    ),
    "conic": Loss(lambda unit: cf.Norm1(), lambda r: abs(r).sum(), 1),
}


class Rest(NamedTuple):
    """A penalty or a constraint. `build` takes the units of x and of a gradient, and gives three sets of keywords:
    for the spec, for changes to the problem, and for the candidate.
    """

    gradient: list
    build: Callable
    value: Callable = lambda x: 0.0
    direction: tuple = (-1, 0)  # in which the optimum can be left without breaking a constraint


def penalised(term, lam, gradient, value, dual=None, degree=1):
    def build(x, g):
        return {"penalty": term, "lam": lam * g / x ** (degree - 1)}, {}, {"penalties": [g * floats(dual or gradient)]}

    return Rest(gradient, build, lambda x: lam * value(x))


def constrained(constraint, gradient, dual, direction=(-1, 0)):
    def build(x, g):
        return {"constraints": constraint(x)}, {}, {"constraints": [g * floats(dual)]}

    return Rest(gradient, build, direction=direction)


def budgeted(term, limit, multiplier, gradient):
    def build(x, g):
        dual = BudgetDual(multiplier * g, [g * floats(gradient)])
        return {"constraints": cf.AtMost(term, limit * x)}, {}, {"constraints": [dual]}

    return Rest(gradient, build)


def _ball(x, g):
    ball = in_cone(one(SecondOrder, 3), [[0, 0], [1, 0], [0, 1]], [5 * x, 0, 0])
    return {}, {"constraints": (ball,)}, {"constraints": [g * floats([-1.25, 0.75, 1])]}


def _sum_through_helper(x, g):
    """x₀ + x₁ ≤ u ≤ 7."""
    limit = in_cone(singles(Nonnegative, 2), [[-1, -1], [0, 0]], [0, 7 * x], [[1], [-1]])
    return {}, {"constraints": (limit,)}, {"constraints": [[-g, -g]], "helpers": [[7 * x]]}


def _conic_penalty(x, g):
    penalty = Penalty(conic_norm1(2), Operator(np.arange(2), np.ones(2)))
    return {}, {"penalties": (penalty,), "lam": g}, {"penalties": [g * conic_norm1_dual([1, 1])]}


RESTS = {
    "plain": Rest([0, 0], lambda x, g: ({}, {}, {})),
    "ridge": penalised(cf.SumSquares(), 1 / 8, [0.75, 1], lambda x: x @ x, degree=2),
    "lasso": penalised(cf.Norm1(), 1 / 2, [0.5, 0.5], lambda x: abs(x).sum()),
    "group": penalised(cf.GroupNorm([[0, 1]]), 5 / 4, [0.75, 1], np.linalg.norm),
    "largest": penalised(cf.NormInf(), 1, [0, 1], lambda x: abs(x).max()),
    "fused": penalised(cf.Norm1(operator=cf.Difference(1)), 1, [-1, 1], lambda x: abs(x[1] - x[0]), [1]),
    "conic_penalty": Rest([1, 1], _conic_penalty, lambda x: abs(x).sum()),
    "bound": constrained(lambda x: cf.Bounds(upper=3 * x, on=[0]), [1, 0], [-1]),
    "sum": constrained(lambda x: cf.SumTo(7 * x), [1, 1], [1], (1, -1)),
    "row": constrained(lambda x: cf.Linear([1, 2], lower=11 * x), [-1, -2], [-1], (1, 0)),
    "budget1": budgeted(cf.Norm1(), 7, 1, [1, 1]),
    "budget2": budgeted(cf.Norm2(), 5, 5 / 4, [0.75, 1]),
    "ball": Rest([0.75, 1], _ball),
    "helper": Rest([1, 1], _sum_through_helper),
}


class Frame(NamedTuple):
    """The units of A and b, and their offsets in those units."""

    a: float = 1.0
    b: float = 1.0
    a_offset: float = 0.0
    b_offset: float = 0.0


FRAMES = [Frame(), Frame(2.0**60, 2.0**-100), Frame(2.0**-60, 2.0**100), Frame(1.0, 1.0, 2.0**30, 2.0**36)]


class Planted:
    def __init__(self, loss, rest):
        self.is_conic, self.loss, self.rest = loss == "conic", LOSSES[loss], RESTS[rest]
        self.A = ACROSS + np.outer(SIGNS, self.rest.gradient) / (4 * self.loss.slope)
        self.b = self.A @ OPTIMUM + self.loss.residual
        self.optimum = self.objective(OPTIMUM)

    def objective(self, x):
        return self.loss.value(self.b - self.A @ x) + self.rest.value(x)

    def above_by(self, share):
        """A feasible point whose objective is this share above the optimum."""
        direction = floats(self.rest.direction)
        step = brentq(lambda t: self.objective(OPTIMUM + t * direction) / self.optimum - 1 - share, 0, 8, xtol=1e-16)
        return OPTIMUM + step * direction

    def posed(self, frame=FRAMES[0]):
        """The problem in a frame, and a function that gives the candidate for an x of the plain frame."""
        x_unit, y_unit = frame.b / frame.a, frame.b ** (self.loss.degree - 1)
        in_spec, changes, duals = self.rest.build(x_unit, y_unit * frame.a)
        spec, y = cf.Spec(self.loss.term(frame.b), intercept=True, **in_spec), y_unit * self.loss.slope * SIGNS
        problem = stated(spec, frame.a * (self.A + frame.a_offset), frame.b * (self.b + frame.b_offset), **changes)
        if self.is_conic:
            function = conic_norm1(6)
            problem, y = replace(problem, loss=lambda b, w: function), conic_norm1_dual(y)

        def candidate(x):
            columns, target = problem.offsets or (np.zeros(2), 0.0)
            intercept = frame.b * frame.b_offset - target + (columns - frame.a * frame.a_offset) @ (x_unit * x)
            return claim([*x_unit * x, intercept], y, **duals)

        return problem, candidate


planted = cache(Planted)
# Every loss alone, and everything else beside a smooth loss and beside a norm.
PAIRS = [(loss, "plain") for loss in LOSSES] + [(loss, rest) for loss in ("squares", "norm2") for rest in [*RESTS][1:]]
