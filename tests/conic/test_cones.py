import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from convexfit.conic.cones import Exponential, SecondOrder, Semidefinite

CONES = [
    kind(np.arange(sum(sizes)), np.array(sizes))
    for kind, sizes in [(SecondOrder, [1, 2, 4, 4, 3]), (Semidefinite, [1, 3, 6, 10]), (Exponential, [3] * 40)]
]
each_cone = pytest.mark.parametrize("cones", CONES, ids=lambda cones: type(cones).__name__)


def point(cones, seed, spread=0.0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=len(cones.rows)) * rng.lognormal(0, spread, len(cones.rows))


@each_cone
def test_projection_is_the_nearest_point(cones):
    v, nearest = point(cones, 0), cp.Variable(len(cones.rows))
    cp.Problem(cp.Minimize(cp.sum_squares(nearest - v)), cones.constrain(nearest)).solve(solver="CLARABEL")
    assert_allclose(cones.project(v), nearest.value, atol=3e-3)


@each_cone
@pytest.mark.parametrize("seed", range(10))
def test_moreau_decomposition(cones, seed):
    v = point(cones, seed, spread=3.0)
    with np.errstate(all="ignore"):
        inside = cones.project(v)
        size = cones.lengths(v)
        assert (cones.lengths(cones.project(inside) - inside) <= 1e-14 * size).all()
        assert (cones.lengths(cones.project(v - inside)) <= 1e-14 * size).all()
    assert (abs(np.add.reduceat(inside * (v - inside), cones.starts)) <= 1e-14 * size**2).all()


@each_cone
@pytest.mark.parametrize("seed", range(5))
def test_derivative_matches_finite_differences(cones, seed):
    v, direction = point(cones, seed), point(cones, seed + 100)
    with np.errstate(all="ignore"):
        diagonal, coupling = cones.derivative(v)
        expected = (cones.project(v + 1e-7 * direction) - cones.project(v - 1e-7 * direction)) / 2e-7
    assert_allclose(diagonal * direction + coupling.times(direction), expected, atol=1e-6)
