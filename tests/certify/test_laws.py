"""The mathematics that the checker rests on, on random inputs."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from convexfit.certify.certificate import BudgetDual
from convexfit.certify.feasibility import is_conflict
from convexfit.certify.optimality import certify
from convexfit.convex.cones import Exponential, Nonnegative, Rotated, SecondOrder, Semidefinite, Zero
from convexfit.convex.conjugates import Balls, Box, Diamond

from .claims import conic_norm1, conic_norm1_dual, floats, one, singles
from .planted import OPTIMUM, PAIRS, planted

generators = st.integers(0, 10**6).map(np.random.default_rng)
few = settings(max_examples=15)
W = floats([1, 2, 0.5, 4])


def huber(v):
    return np.where(abs(v) < 1, v * v, 2 * abs(v) - 1).sum()


def halves(v):
    return np.linalg.norm(v.reshape(2, 2), axis=1)


# A shape, with the formulas of its function, its conjugate and its conjugate's gauge.
FUNCTIONS = {
    "squares": (Box(-np.inf, np.inf, 0.5 / W), lambda v: W @ v**2, lambda y: y @ (y / W) / 4, lambda y: 0),
    "norm1": (Box(-W, W), lambda v: W @ abs(v), lambda y: 0, lambda y: max(abs(y) / W)),
    "pinball": (Box(-3, 1), lambda v: np.maximum(v, -3 * v).sum(), lambda y: 0, lambda y: max(*y, *-y / 3)),
    "huber": (Box(-2, 2, 0.5), huber, lambda y: y @ y / 4, lambda y: max(abs(y)) / 2),
    "groups": (Balls(np.array([2, 2]), W), lambda v: halves(W * v).sum(), lambda y: 0, lambda y: max(halves(y / W))),
    "largest": (Diamond(W), lambda v: max(W * abs(v)), lambda y: 0, lambda y: sum(abs(y) / W)),
}


def mixed(rng, size):
    """Numbers of many sizes, some of them 0."""
    return rng.normal(size=size) * 10 ** rng.uniform(-2, 2, size) * (rng.random(size) < 0.85)


@pytest.mark.parametrize("name", FUNCTIONS)
@few
@given(generators)
def test_a_gap_is_the_fenchel_young_gap_of_a_slope_in_the_domain(name, rng):
    (shape, function, conjugate, gauge), v, dual = FUNCTIONS[name], mixed(rng, 4), mixed(rng, 4)
    y, gaps, *_ = shape.tangent(v, dual)
    rounding = 1e-14 * (function(v) + conjugate(y))
    assert gauge(y) <= 1 + 1e-15 and (gauge(dual) > 1 or np.array_equal(y, dual))
    assert shape.value(v) == approx(function(v)) and shape.times(3).value(v) == approx(3 * function(v))
    assert gaps.min() >= -rounding and gaps.sum() == approx(function(v) + conjugate(y) - y @ v, abs=rounding)


@few
@given(generators)
def test_a_conic_function_has_the_gap_of_its_formula(rng):
    v, slope = mixed(rng, 3), rng.uniform(-1, 1, 3)
    tangent = conic_norm1(3, constant=-2).tangent(v, conic_norm1_dual(slope))
    assert tangent.slope == approx(slope) and tangent.gaps.sum() == approx(abs(v).sum() - slope @ v)


def packed(matrix):
    i, j = np.triu_indices(3)
    return matrix[i, j] * np.where(i == j, 1, 2**0.5)


def unpacked(entries):
    matrix, (i, j) = np.zeros((3, 3)), np.triu_indices(3)
    matrix[i, j] = matrix[j, i] = entries / np.where(i == j, 1, 2**0.5)
    return matrix


def is_in_exponential_polar(u, v, w):
    return (u == 0 and v <= 0 and w <= 0) or (u > 0 > w and v / u - 1 <= np.log(-w / u) + 1e-12)


# A cone, a test for its polar cone, and a point strictly inside each of the two for a point p of the unit cube.
CONES = {
    "zero": (singles(Zero, 3), lambda y: True, lambda p: 0 * p, lambda p: p - 0.5),
    "nonnegative": (singles(Nonnegative, 3), lambda y: max(y) <= 0, lambda p: p, lambda p: -p),
    "second order": (
        one(SecondOrder, 3),
        lambda y: np.hypot(*y[1:]) <= -y[0] * (1 + 1e-14),
        lambda p: floats([np.hypot(*p[1:]) + p[0], *p[1:]]),
        lambda p: floats([-np.hypot(*p[1:]) - p[0], *p[1:]]),
    ),
    "rotated": (
        one(Rotated, 3),
        lambda y: max(y[:2]) <= 0 and y[2] ** 2 <= y[0] * y[1] * (1 + 1e-14),
        lambda p: floats([p[0], p[1], 2 * p[2] * np.sqrt(p[0] * p[1])]),
        lambda p: floats([-p[0], -p[1], p[2] * np.sqrt(p[0] * p[1])]),
    ),
    "exponential": (
        one(Exponential, 3),
        lambda y: is_in_exponential_polar(*y),
        lambda p: floats([p[1] * np.log(p[2] / p[1]) - p[0], p[1], p[2]]),
        lambda p: floats([p[0], p[0] * (1 + np.log(p[2] / p[0])) - p[1], -p[2]]),
    ),
    "semidefinite": (
        one(Semidefinite, 6),
        lambda y: np.linalg.eigvalsh(unpacked(y))[-1] <= 1e-14 * abs(y).max(),
        lambda p: packed(np.outer(p, p) + np.diag(p)),
        lambda p: -packed(np.outer(p, p) + np.diag(p)),
    ),
}


@pytest.mark.parametrize("name", CONES)
@few
@given(generators)
def test_polar_lands_in_the_polar_cone_and_fixes_its_members(name, rng):
    cone, is_polar, inside, inside_polar = CONES[name]
    s, y = inside(rng.random(3)), inside_polar(rng.random(3))
    assert np.array_equal(cone.polar(y), y) and cone.violations(s, abs(s)).max() <= 0
    for given_y in mixed(rng, len(y)), y + rng.normal(size=len(y)) / 3:
        found = cone.polar(given_y)
        assert is_polar(found) and found @ s <= 1e-14 * abs(found) @ abs(s)
    with np.errstate(all="ignore"):
        assert cone.violations(y, abs(y)).max() > 0  # no cone meets its polar cone except at 0


JUNK = [0.0, 1.0, -1.0, 1 + 1e-7, 1 - 1e-7, 2.0, 1e20, -1e20, 1e300, 1e-310, np.inf, np.nan]


def spoiled(dual, rng):
    """The true dual, with some or all of its parts multiplied by junk."""
    shared = rng.choice(JUNK)

    def spoil(y):
        if isinstance(y, BudgetDual):
            return BudgetDual(float(spoil(np.float64(y.multiplier))), [spoil(each) for each in y.penalties])
        return y * [1.0, shared, shared, rng.choice(JUNK, y.shape)][rng.integers(4)]

    y = spoil(dual.loss(None, None))
    return dual._make([lambda block, residual: y, [*map(spoil, dual.penalties)], [*map(spoil, dual.constraints)]])


@cache
def posed(pair):
    return planted(*pair).posed()


@settings(max_examples=200)
@given(st.sampled_from(PAIRS), generators)
def test_no_dual_proves_a_bound_above_the_optimum_or_a_false_conflict(pair, rng):
    case, (problem, candidate) = planted(*pair), posed(pair)
    x = OPTIMUM + 10 ** rng.uniform(-3, rng.choice([0, 20])) * rng.normal(size=2)
    with np.errstate(all="ignore"):
        dual = spoiled(candidate(x).dual, rng)
    certificate = certify(problem, candidate(x)._replace(dual=dual), 1e-8).certificate()
    assert certificate.lower_bound <= case.optimum * (1 + 1e-13)
    assert certificate.verdict != "optimal" or case.objective(x) <= case.optimum * (1 + 1e-8)
    assert not is_conflict(problem.constraints, dual.constraints, 3)
