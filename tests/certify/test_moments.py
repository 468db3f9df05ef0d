"""A squared loss that is measured from its Gram matrix, against rational arithmetic."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import convexfit as cf
from convexfit.certify import optimality
from convexfit.certify.moments import SquaredLoss
from convexfit.data.inputs import prepare
from convexfit.data.survey import survey
from convexfit.regression import Regression
from tests.exact import rational, solve_exactly

from .claims import HALF_AND_TWICE, UNITS, check, claim, floats, twice_the_residual

LAMS = floats([4, 1, 0.25])


def with_moments(spec, A, b, weights=None, lams=LAMS):
    problem = Regression(spec, prepare(A, floats(b), weights)).centred()
    survey(problem.data, spec.intercept, with_gram=True)
    return replace(problem.statement, lam=lams)


@pytest.fixture
def passes(monkeypatch):
    """The checker's passes over the rows."""
    made, original = [], optimality.loss_tangent
    monkeypatch.setattr(optimality, "loss_tangent", lambda *given: made.append(given) or original(*given))
    return made


def exact_ridge(A, b, w, lam):
    """The optimum, and the excess of any point over it."""
    A, b, w = rational(A), rational(b), rational(w)
    hessian = (A.T * w) @ A + Fraction(lam) * rational(np.eye(A.shape[1]))
    best = solve_exactly(hessian, (A.T * w) @ b)
    return best.astype(float), lambda x: float((rational(x) - best) @ hessian @ (rational(x) - best))


@given(st.integers(0, 10**6), st.sampled_from([np.asarray, sp.csr_array]))
def test_the_gap_bounds_the_exact_excess(seed, matrix):
    rng = np.random.default_rng(seed)
    units, w = 10 ** rng.uniform(-6, 6, 3), 10 ** rng.uniform(-2, 2, 12)
    A, b = (rng.normal(size=(12, 3)) + 10 * rng.random() * rng.normal(size=(12, 1))) * units, rng.normal(size=12)
    optima, excesses = zip(*(exact_ridge(A, b, w, lam) for lam in LAMS), strict=True)
    points = np.array(optima) * (1 + 10 ** rng.uniform(-12, -1) * rng.normal(size=(3, 3)))
    problem, candidate = with_moments(cf.ridge(), matrix(A), b, w), claim(points, twice_the_residual, [None])
    evidence = optimality._measure(problem, candidate, 1e-8, SquaredLoss.of(problem, candidate))
    assert np.isfinite(evidence.gap).all()
    assert all(gap >= excess(x) for gap, excess, x in zip(evidence.gap, excesses, points, strict=True))
    assert evidence.loss == approx([w @ (b - A @ x) ** 2 for x in points], rel=1e-11)


@pytest.mark.parametrize("unit", UNITS)
def test_optima_are_proved_without_a_pass_whatever_dual_is_claimed(unit, passes):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(30, 4)), rng.normal(size=30)
    optima = unit * np.array([exact_ridge(A, b, np.ones(30), lam)[0] for lam in LAMS])
    evidence = check(with_moments(cf.ridge(), A, unit * b), optima, np.full((3, 30), 7.0), [None])
    assert evidence.is_optimal.all() and not passes


@pytest.mark.parametrize("spec", [cf.ridge(), cf.lasso(), cf.lasso(constraints=cf.Bounds(lower=0))], ids=repr)
@pytest.mark.parametrize("place", range(3))
def test_one_wrong_point_fails_alone(spec, place):
    rng = np.random.default_rng(1)
    A = rng.normal(size=(30, 4))
    b = A @ [1, 2, 3, 4] + rng.normal(size=30)
    points = np.array([cf.solve(replace(spec, lam=lam), A, b).coef for lam in LAMS])
    points[place, 2] += 1e-3
    evidence = check(with_moments(spec, A, b), points, twice_the_residual, [None], [None] * len(spec.constraints))
    assert np.flatnonzero(~evidence.is_optimal).tolist() == [place]


@pytest.mark.parametrize(("share", "is_too_small"), HALF_AND_TWICE)
def test_least_eigenvalue(share, is_too_small):
    """Two columns of unit length whose product is 1 − t have the least eigenvalue t."""
    cosine = 1 - share * 1e-8
    problem = with_moments(cf.ridge(), floats([[1, cosine], [0, np.sqrt(1 - cosine**2)], [0, 0]]), [1, 2, 3])
    assert (SquaredLoss.of(problem, claim(np.zeros((3, 2)), twice_the_residual, [None])) is None) == is_too_small


@pytest.mark.parametrize(("share", "is_too_close"), HALF_AND_TWICE)
def test_most_cancellation(share, is_too_close, passes):
    """At the optimum 1, the loss's terms come to about 2², so its rounding is bounded by 4 · 64 ε."""
    loss = share * 4 * 2.0**-46 / 1e-9
    problem = with_moments(cf.l2_regression(), floats([[1], [0]]), [1, np.sqrt(loss)], lams=np.zeros(2))
    evidence = check(problem, [[1], [1]], twice_the_residual)
    assert evidence.is_optimal.all() and evidence.objective == approx(loss, rel=1e-9)
    assert bool(passes) == is_too_close


def test_a_step_along_nearly_dependent_columns_is_not_missed():
    """The gradient at 0 is 1e-9 of its terms, yet the optimum has half the loss."""
    problem = with_moments(cf.l2_regression(), floats([[1, 1], [0, 1e-9], [0, 0]]), [0, 1, 1], lams=np.zeros(2))
    assert not check(problem, np.zeros((2, 2)), twice_the_residual).is_optimal.any()


@pytest.mark.parametrize("noise", [1, 1e-3, 1e-7])
@pytest.mark.parametrize("offset", [0, 1e3, 1e9])
def test_the_objectives_of_many_fits_are_those_of_their_residuals(noise, offset):
    rng = np.random.default_rng(2)
    A, w = rng.normal(size=(40, 3)) + offset * np.eye(3)[0], rng.uniform(0.5, 2, 40)
    B = (A - offset * np.eye(3)[0]) @ rng.normal(size=(3, 8)) + noise * rng.normal(size=(40, 8)) + 5
    fits = cf.solve_many(cf.l2_regression(intercept=True), A, B, weights=w)
    for b, x, c, objective in zip(B.T, fits.coefs, fits.intercepts, fits.objectives, strict=True):
        residual = rational(b) - rational(A) @ rational(x) - Fraction(c)
        assert objective == approx(float(rational(w) @ residual**2), rel=1e-9 + 1e-15 * (1 + offset**0.5) / noise)
