"""Models whose value cvxpy cannot compute at the optimum. The optima come from theorems, or are worked out by hand."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize

import convexfit as cf


def design(seed):
    """A c-optimal design on one point, so its information matrix is singular. Elfving's theorem makes it an LP."""
    points = np.random.default_rng(seed).normal(size=(8, 3 + seed % 3))
    c, w, y = 2 * points[0], cp.Variable(8), cp.Variable(8)
    least = cp.Problem(cp.Minimize(cp.norm1(y)), [points.T @ y == c]).solve(solver="HIGHS") ** 2
    variance = cp.matrix_frac(c, points.T @ cp.diag(w) @ points)
    return cp.Problem(cp.Minimize(variance), [w >= 0, cp.sum(w) == 1]), least


def rank_one(seed):
    c, P = np.random.default_rng(seed).normal(size=4), cp.Variable((4, 4), symmetric=True)
    return cp.Problem(cp.Minimize(cp.matrix_frac(c, P) + cp.trace(P))), 2 * np.linalg.norm(c)


def zero_over_zero(seed):
    c, x, t = np.random.default_rng(seed).normal(size=4), cp.Variable(4), cp.Variable()
    return cp.Problem(cp.Minimize(cp.quad_over_lin(x - c, t) + t + cp.norm(x) / 10)), np.linalg.norm(c) / 10


@pytest.mark.parametrize("seed", [1, 3, 9])
@pytest.mark.parametrize("model", [design, rank_one, zero_over_zero])
def test_an_optimum_with_a_singular_denominator(model, seed):
    problem, least = model(seed)
    assert cf.optimize(problem).objective == problem.value == pytest.approx(least, rel=1e-6)
    answer = {each: each.value for each in problem.variables()}
    assert cf.verify(problem, answer, objective=least, explain=False)


def test_a_poor_design_is_not_accepted():
    problem, _ = design(3)
    assert cf.verify(problem, np.full(8, 1 / 8)).verdict == "suboptimal"


def envelope(x, y):
    return partial_optimize(cp.Problem(cp.Minimize(cp.sum_squares(y - x) + cp.norm1(y))), [y])


def nested(x, y):
    z = cp.Variable(2)
    inner = partial_optimize(cp.Problem(cp.Minimize(cp.sum_squares(y - z)), [y >= 2]), [y])
    return partial_optimize(cp.Problem(cp.Minimize(inner + cp.sum_squares(z - x))), [z])


def concave(x, y):
    return -partial_optimize(cp.Problem(cp.Maximize(-cp.sum_squares(y)), [y >= x]), [y])


@pytest.mark.parametrize(
    ("inner", "optimum", "least"), [(envelope, [2.5, 0.5], 3), (nested, [3, 4 / 3], 1 / 3), (concave, [1.5, 0.5], 5)]
)
def test_a_partial_optimisation_beside_a_quadratic(inner, optimum, least):
    x = cp.Variable(2)
    problem = cp.Problem(cp.Minimize(inner(x, cp.Variable(2)) + cp.sum_squares(x - [3, 1])))
    assert cf.optimize(problem).objective == pytest.approx(least)
    assert x.value == pytest.approx(optimum)
    assert cf.verify(problem, {x: optimum})
    assert cf.verify(problem, {x: [1, 1]}).verdict == "suboptimal"
