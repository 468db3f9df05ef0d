"""Lines that cvxpy reads in another way than a mathematician does: each is solved as meant, or refused."""

# ruff: noqa: SIM300 (a capital letter is a matrix here, not a constant)

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.transforms.partial_optimize import partial_optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import convexfit as cf

A = np.array([[-1.0, 2, 0], [-3, -4, 1], [0, 0, -2]])
EYE, GRAM, b = np.eye(3), A.T @ A, np.array([1.0, 2, 3])
P, S, X, D = cf.sdpvar(3, name="P"), cf.sdpvar(3), cf.sdpvar(3, 3, "full"), cf.sdpvar(3, 3, "diagonal")
v, w, t, row = cf.sdpvar(3, 1, name="v"), cf.sdpvar(3, 1), cf.sdpvar(name="t"), cf.sdpvar(1, 3, name="row")

SYMMETRIC = {
    "zero": lambda: P >= 0,
    "identity": lambda: P >= EYE,
    "data first": lambda: EYE <= P,
    "sparse data": lambda: P >= sp.eye_array(3),
    "two variables": lambda: P <= S,
    "between": lambda: cf.between(EYE, P, None),
    "Lyapunov": lambda: A.T @ P + P @ A <= -EYE,
    "discrete Lyapunov": lambda: A.T @ P @ A - P <= 0,
    "sparse Lyapunov": lambda: sp.csr_array(A.T) @ P + P @ sp.csr_array(A) <= 0,
    "diagonal Lyapunov": lambda: A.T @ D + D @ A <= 0,
    "tiny": lambda: 1e-20 * (A.T @ P + P @ A) <= -1e9 * EYE,
    "computed inverse": lambda: P >= np.linalg.inv(GRAM + 1e-3),
    "constants that cancel": lambda: P + A.T @ GRAM @ A / 3 >= A.T @ (GRAM @ A / 3),
    "blocks": lambda: cf.blocks([[P, v], [v, t]]) >= 0,
    "bmat": lambda: cp.bmat([[P, X], [X.T, S]]) >= 0,
    "submatrix": lambda: P[:2, :2] >= 0,
    "symmetric part": lambda: X + X.T >= 0,
    "pencil": lambda: GRAM + t * EYE + v[0] * (A + A.T) >= 0,
    "eigenvalue": lambda: t * EYE >= GRAM,
    "curved factor": lambda: P >= t**2 * EYE,
    "parameter": lambda: P >= cp.Parameter((3, 3)),
    "parameter as a factor": lambda: (M := cp.Parameter((3, 3), value=A)).T @ P + P @ M <= 0,
    "real part": lambda: cp.real(cf.sdpvar(3, 3, "hermitian")) >= 0,
}


@pytest.mark.parametrize("name", SYMMETRIC)
def test_a_comparison_of_symmetric_matrices_is_refused(name):
    line = SYMMETRIC[name]()
    for verb in (cf.optimize, cf.check, lambda F: cf.optimizer(F, None, w, w)):
        with pytest.raises(cf.SpecError, match=r"A >> B.*cp\.NonNeg"):
            verb([line])


ENTRYWISE = {
    "full": lambda: X >= 0,
    "full, far limit": lambda: X <= 1e12,
    "diagonal": lambda: D >= EYE,
    "lopsided data": lambda: P >= A,
    "lopsided product": lambda: A @ P >= 0,
    "magnitudes": lambda: cp.abs(P) <= 1,
    "squares": lambda: cp.multiply(P, P) <= 1,
    "flat": lambda: cp.vec(P, order="F") >= 0,
    "some limits infinite": lambda: P <= np.where(EYE, 1, np.inf),
    "one bound on all": lambda: t >= GRAM,
    "every pair": lambda: v[:, None] + v[None, :] <= GRAM,
    "cvxpy's variable": lambda: cp.Variable((3, 3), symmetric=True) >= GRAM,
}


@pytest.mark.parametrize("name", ENTRYWISE)
def test_a_comparison_with_one_meaning_is_entrywise(name):
    line = ENTRYWISE[name]()
    assert cf.optimize([line]).problem == 0
    [slack] = cf.check(line)
    assert slack.kind == "inequality"
    assert slack.slack > -1e-6


def test_both_orders_can_be_written():
    floor = cp.NonNeg(P - GRAM)
    cf.optimize([floor], cp.sum(P))
    assert_allclose(cf.value(P), GRAM, atol=1e-6)
    assert_allclose(cf.dual(floor) + cf.dual(floor).T, 2, atol=1e-6)
    assert cf.check(floor).slacks == pytest.approx(0, abs=1e-6)
    assert cf.optimize([t * EYE >> GRAM], t).objective == pytest.approx(np.linalg.eigvalsh(GRAM)[-1], rel=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(-12, 12), st.integers(-12, 12))
def test_symmetry_is_found_in_any_units(seed, n, scale, offset):
    left, right, other = np.random.default_rng(seed).normal(size=(3, n, n))
    Q, limit = cf.sdpvar(n), 10.0**offset * (other + other.T)
    half = 10.0**scale * left @ Q @ right
    with pytest.raises(cf.SpecError, match="symmetric matrices"):
        cf.check(half + half.T <= limit)
    assert cf.check(half + 2 * half.T <= limit)[0].kind == "inequality"
    assert Q.value is None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (lambda: P >> 1e-6, r"np\.eye\(3\)"),
        (lambda: A.T @ P + P @ A + t << 0, r"np\.eye\(3\)"),
        (lambda: cf.between(0, cf.sdpvar(2, 2, "hermitian"), None), "A >> B"),
        (lambda: cp.norm(row - b, 1) <= 1, r"cp\.norm1"),
        (lambda: cp.norm(row, "inf") <= 1, r"cp\.norm_inf"),
        (lambda: cp.norm(X[:1], np.inf) <= 1, r"cp\.norm_inf"),
        (lambda: cp.cumsum(row) <= 1, "axis=1"),
        (lambda: cp.cummax(row) <= 1, "axis=1"),
        (lambda: sum(row) == 1, r"cp\.sum\(row\)"),
        (lambda: cp.sum(cp.max(v, 0)) <= 1, r"cp\.maximum\(x, 0\)"),
        (lambda: cp.sum(cp.min(A @ v - b, 0)) >= 1, r"cp\.minimum\(x, 0\)"),
        (lambda: X - v == 0, r"x\[:, None\]"),
        (lambda: X == A @ v + b, r"x\[:, None\]"),
        (lambda: cp.maximum(X, v) <= 1, r"x\[:, None\]"),
        (lambda: cp.trace(P**2) <= 1, "matrix power"),
        (lambda: cp.tv(row) <= 1, r"cp\.vec"),
        (lambda: v @ v.T <= 1, r"cp\.outer\(v, v\)"),
        (lambda: cp.sum(2 * v @ w.T) <= 1, r"cp\.outer"),
        (lambda: (A @ v - b) @ (2 * v.T) <= 1, r"cp\.outer"),
        (lambda: X >= (v - b) @ (v - b).T, r"cf\.blocks"),
        (lambda: cp.norm(A + b @ v.T) <= 1, r"cp\.outer"),
    ],
)
def test_other_ambiguous_lines_are_refused(line, words):
    for verb in (cf.optimize, cf.check):
        with pytest.raises(cf.SpecError, match=words):
            verb([line()])


def test_value_refuses_what_optimize_does():
    with pytest.raises(cf.SpecError, match="is a row"):
        cf.value(cp.norm(row, 1))
    with pytest.raises(cf.SpecError, match="is a row"):
        cf.optimizer([], t**2, row, cp.norm(row, 1))
    with pytest.raises(cf.SpecError, match="is a row"):
        cf.optimizer([cp.norm(row, 1) <= t], t, row, t)


def test_a_vector_beside_a_square_matrix():
    for vector, expected in [(v[:, None], b[:, None]), (v[None, :], b), (v.T, b), (row[0], b)]:
        assert cf.optimize([v == b, row[0] == b, X == vector])
        assert_allclose(cf.value(X), np.broadcast_to(expected, (3, 3)))
    assert cf.optimize([v == b, X == v.T], cp.Parameter(value=1) * cp.norm1(X)).objective == pytest.approx(18)
    with pytest.raises(cf.SpecError, match="meets a square matrix"):
        cf.optimizer([], cp.sum_squares(X - v), v, X)
    assert_allclose(cf.optimizer([], cp.sum_squares(X - v.T), v, X)(b), [b, b, b])


def test_lines_that_keep_cvxpys_meaning():
    fixed = [P == GRAM, v == b]
    assert cf.optimize(fixed, cp.sum(P**2)).objective == pytest.approx((GRAM**2).sum())
    assert cf.optimize(fixed, cp.sum(cp.max(P, 0))).objective == pytest.approx(GRAM.max(0).sum())
    assert cf.optimize(fixed, sum(v) + sum(P)[0]).objective == pytest.approx(6 + GRAM[:, 0].sum())


def test_the_norms_of_a_row_as_advised():
    fixed = [row == b[None, :]]
    for norm, expected in [(cp.norm1, 6), (cp.norm_inf, 3), (cp.norm, np.sqrt(14))]:
        assert cf.optimize(fixed, norm(row)).objective == pytest.approx(expected)
    plain = cp.Variable((1, 3))
    assert cf.optimize([plain == b[None, :]], cp.norm(plain, 1)).objective == pytest.approx(3)
    assert cf.optimize([X == A], cp.norm(X, 1)).objective == pytest.approx(np.linalg.norm(A, 1))


@pytest.mark.skipif(cp.__version__.startswith("1.8."), reason="cvxpy 1.8 takes no matrix in geo_mean")
def test_the_geometric_mean_of_a_symmetric_matrix():
    with pytest.raises(cf.SpecError, match=r"cp\.log_det"):
        cf.optimize([P << GRAM], cp.Maximize(cp.geo_mean(P)))
    assert cf.optimize([X <= 2], cp.Maximize(cp.geo_mean(X))).objective == pytest.approx(2, rel=1e-5)


@pytest.mark.parametrize("power", [4, 6, 10, 12.0])
@pytest.mark.parametrize("make", [cf.sdpvar, cp.Variable])
@pytest.mark.parametrize("approx", [True, False])
def test_an_even_power_has_both_halves(power, make, approx):
    x = make()
    reference = minimize_scalar(lambda z: (z - 1) ** power + 3 * z)
    problem = cp.Problem(cp.Minimize(cp.power(x - 1, power, approx=approx) + 3 * x))
    assert cf.optimize(problem).objective == pytest.approx(reference.fun, abs=1e-5)
    assert problem.value == pytest.approx(reference.fun, abs=1e-5)


def test_an_even_power_in_a_constraint():
    limit = t**6 <= 64
    assert cf.optimize([limit], t).objective == pytest.approx(-2, rel=1e-5)
    assert cf.dual(limit) == pytest.approx(1 / (6 * 2**5), rel=1e-3)
    assert cf.optimize([], (t**2 - 1) ** 6).problem == 14  # it has two wells
    assert cf.optimize([], (t**2 + 1) ** 6).objective == pytest.approx(1, rel=1e-5)


def test_an_even_power_inside_a_model_of_its_own():
    """Each optimum has t < 0. That of t⁶ + 6t is −5, at −1."""
    assert cf.optimize([], cp.transforms.indicator([t**6 <= 64]) + t).objective == pytest.approx(-2, rel=1e-5)
    inner = partial_optimize(cp.Problem(cp.Minimize(v[0]), [v >= t**6]), [v])
    assert cf.optimize([], inner + 6 * t).objective == pytest.approx(-5, rel=1e-5)
    scale = cp.Variable(nonneg=True)
    assert cf.optimize([scale == 1], cp.perspective(t**6, scale) + 6 * t).objective == pytest.approx(-5, rel=1e-5)


def test_two_wells_inside_a_model_of_its_own_are_not_convex():
    wells = (t**2 - 1) ** 6
    inner = partial_optimize(cp.Problem(cp.Minimize(v[0]), [v >= wells]), [v])
    for term in (cp.transforms.indicator([wells <= 0.5]), inner):
        assert cf.optimize([], term + t).problem == 14


@pytest.mark.parametrize(
    "model",
    [
        lambda: ([t >= -1], t**3),
        lambda: ([t <= -1], t**-2),
        lambda: ([v[:2] >= 0], cp.sum(v**5)),
        lambda: ([t >= 0], (t - 1) ** 3),
        lambda: ([v >= 0], (v[0] - v[1]) ** 3),
        lambda: ([t >= cp.Parameter(value=1)], t**3),
        lambda: ([], (cp.abs(t) - 1) ** 3),
    ],
)
def test_an_odd_power_adds_no_constraint(model):
    with pytest.raises(cf.SpecError, match="Add the constraint r >= 0"):
        cf.optimize(*model())


@pytest.mark.parametrize(
    ("model", "optimum"),
    [
        (lambda: ([t >= 0], t**3 - 3 * t), -2),
        (lambda: (cf.between(1, t, 2), t**-2), 1 / 4),
        (lambda: ([t <= 1], (3 - t) ** 3), 8),
        (lambda: ([v >= 1], sum(v[i] ** 3 for i in range(3))), 3),
        (lambda: ([v[i] >= i for i in range(3)], cp.sum(v**3)), 9),
        (lambda: ([v >= 1, t == 1], (v[0] + v[1] - t) ** 3), 1),
        (lambda: ([v[0] - v[1] >= 2], (v[0] - v[1]) ** 3), 8),
        (lambda: ([v[0] >= v[1]], (v[0] - v[1]) ** 3 + 1), 1),
        (lambda: ([t >= cp.Parameter(nonneg=True, value=2)], t**3), 8),
        (lambda: ([t <= -2], cp.abs(t) ** 3), 8),
        (lambda: ([t <= 2], cp.inv_pos(t)), 1 / 2),
        (lambda: ([(x := cp.Variable()) >= -1], x**3 + 1), 1),
    ],
)
def test_an_odd_power_of_what_is_not_negative(model, optimum):
    assert cf.optimize(*model()).objective == pytest.approx(optimum, rel=1e-5)
