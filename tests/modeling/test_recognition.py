"""Which models are lifted to which spec, and that lifting never changes the problem."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.modeling.regression.recognising import Recogniser
from tests.modeling.judge import TIGHT, agrees_with_cvxpy
from tests.samples import noisy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning:cvxpy")
A, b = noisy(16, 4)


def bounded(r, cost=1.0, **attributes):
    t = cp.Variable(r.shape, **attributes)
    return cp.sum(cp.multiply(cost, t)), cf.between(-t, r, t)


def peak(r):
    t = cp.Variable()
    return t, cf.between(-t, r, t)


def epigraph(f, shape=()):
    t = cp.Variable(shape)
    return cp.sum(t), [f <= 2 * t]


def cone(r):
    t = cp.Variable()
    return t, [cp.SOC(t, cp.vec(r, order="F"))]


def split(r):
    u, v = cp.Variable(r.shape, nonneg=True), cp.Variable(r.shape)
    return 0.25 * cp.sum(u) + 0.75 * cp.sum(v), [r == u - v, v >= 0]


def lopsided(r):
    t = cp.Variable(r.shape)
    return cp.sum(t), [0.25 * r <= t, t >= -0.75 * r, t >= 0]


def named(r):
    e = cp.Variable(r.shape)
    return cp.sum_squares(e), [e == r]


def ramp(r):
    return np.linspace(0, 2, r.size).reshape(r.shape)


# Each gives a term of r and the constraints that go with it, next to the loss that it is.
SPELLINGS = {
    "sum_squares": (lambda r: (cp.sum_squares(r), []), cf.SumSquares()),
    "sum(square)": (lambda r: (cp.sum(cp.square(r)), []), cf.SumSquares()),
    "half": (lambda r: (0.5 * cp.sum(r**2), []), 0.5 * cf.SumSquares()),
    "mean": (lambda r: (cp.mean(cp.abs(r) ** 2), []), cf.SumSquares() / 16),
    "factor inside": (lambda r: (cp.sum_squares(r / 4), []), cf.SumSquares() / 16),
    "norm squared": (lambda r: (cp.norm(r, "fro") ** 2, []), cf.SumSquares()),
    "named": (named, cf.SumSquares()),
    "weighted squares": (lambda r: (cp.sum(cp.multiply(ramp(r), r**2)), []), cf.SumSquares()),
    "norm1": (lambda r: (cp.norm(r, 1), []), cf.Norm1()),
    "sum(abs)": (lambda r: (cp.sum(cp.abs(r)) / 16, []), cf.Norm1() / 16),
    "max(r, -r)": (lambda r: (cp.sum(cp.maximum(r, -r)), []), cf.Norm1()),
    "weights inside": (lambda r: (cp.norm1(cp.multiply(ramp(r) - 0.5, r)), []), cf.Norm1()),
    "bounded": (bounded, cf.Norm1()),
    "bounded, nonneg": (lambda r: bounded(r, 1 + ramp(r), nonneg=True), cf.Norm1()),
    "abs below": (lambda r: epigraph(cp.abs(r), r.shape), cf.Norm1() / 2),
    "norm2": (lambda r: (cp.norm(r, "fro"), []), cf.Norm2()),
    "norm below": (lambda r: epigraph(cp.norm(r, "fro")), cf.Norm2() / 2),
    "cone": (cone, cf.Norm2()),
    "norm_inf": (lambda r: (cp.norm(r, "inf"), []), cf.NormInf()),
    "max(abs)": (lambda r: (cp.max(2 * cp.abs(r)), []), 2 * cf.NormInf()),
    "peak": (peak, cf.NormInf()),
    "all below": (lambda r: epigraph(cp.abs(r)), cf.NormInf() / 2),
    "huber": (lambda r: (cp.sum(cp.huber(r, 0.7)), []), cf.Huber(0.7)),
    "huber inside": (lambda r: (cp.sum(cp.huber(2 * r)), []), 4 * cf.Huber(0.5)),
    "pinball": (lambda r: (cp.sum(cp.maximum(0.25 * r, -0.75 * r)), []), cf.Quantile(0.25)),
    "tilted": (lambda r: (cp.sum(0.5 * cp.abs(r) - 0.25 * r), []), cf.Quantile(0.25)),
    "abs plus r": (lambda r: (cp.sum(2 * cp.abs(r) + r), []), 4 * cf.Quantile(0.75)),
    "scalene": (lambda r: (cp.sum(cp.scalene(r, 0.25, 0.75)), []), cf.Quantile(0.25)),
    "mirrored": (lambda r: (cp.sum(cp.scalene(-r, 0.25, 0.75)), []), cf.Quantile(0.75)),
    "split": (split, cf.Quantile(0.25)),
    "lopsided": (lopsided, cf.Quantile(0.25)),
}


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("column", [False, True])
def test_spellings_of_a_loss(name, column):
    spell, loss = SPELLINGS[name]
    objective, constraints = spell(b[:, None] - A @ cp.Variable((4, 1)) if column else b - A @ cp.Variable(4))
    assert agrees_with_cvxpy(cp.Problem(cp.Minimize(objective), constraints)).spec == cf.Spec(loss)


def squares(x):
    return cp.sum_squares(A @ x - b)


SPECS = [
    (lambda x: squares(x) + 3 * cp.norm1(x), None, cf.lasso(3)),
    (lambda x: squares(x) + cp.norm1(-3 * x) + 7, None, cf.lasso(3)),
    (lambda x: squares(x) + sum(x[j] ** 2 for j in range(4)), None, cf.ridge(1)),
    (lambda x: squares(x) + 0 * cp.norm1(x), None, cf.l2_regression()),
    (lambda x: sum((A[i] @ x - b[i]) ** 2 for i in range(16)), None, cf.l2_regression()),
    (lambda x: cp.quad_form(A @ x - b, np.eye(16) + 0.1), None, cf.l2_regression()),
    (lambda x: cp.norm1(sp.csr_array(A) @ x - b), None, cf.l1_regression()),
    (lambda x: cp.norm1(x @ A.T + 2 * cp.Variable() - b), None, cf.l1_regression(intercept=True)),
    (lambda x: squares(x) + cp.norm1(x[1:]), None, cf.Spec(cf.SumSquares(), cf.Norm1(on=[1, 2, 3]))),
    (lambda x: squares(x) + 2 * cp.tv(x), None, cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)), 2)),
    (lambda x: squares(x) + cp.sum_squares(cp.diff(x, 2)), None, cf.tikhonov(1, cf.Difference(2))),
    (
        lambda x: squares(x) + 9 * (cp.norm(x[:2]) + cp.norm(x[2:])),
        None,
        cf.Spec(cf.SumSquares(), cf.GroupNorm([[0, 1], [2, 3]]), 9),
    ),
    (
        lambda x: squares(x) + 9 * cp.sum(cp.norm(x.reshape((2, 2), order="F"), axis=1)),
        None,
        cf.Spec(cf.SumSquares(), cf.GroupNorm([[0, 2], [1, 3]]), 9),
    ),
    (lambda x: cp.norm1(A @ (x + x) - b - A @ x), None, cf.l1_regression()),
    (squares, lambda x: [x >= 0, cp.sum(x) == 1], cf.l2_regression(constraints=[cf.Bounds(0), cf.SumTo(1)])),
    (squares, lambda x: cf.between(-0.1, x, 0.1), cf.l2_regression(constraints=[cf.Bounds(-0.1, 0.1)])),
    (squares, lambda x: [cp.diff(x) >= 0], cf.l2_regression(constraints=[cf.Linear(cf.Difference(1), 0)])),
    (squares, lambda x: [cp.norm1(x) <= 0.5], cf.l2_regression(constraints=[cf.AtMost(cf.Norm1(), 0.5)])),
]


@pytest.mark.parametrize(("objective", "constraints", "spec"), SPECS, ids=[str(case[2]) for case in SPECS])
def test_the_recognised_spec(objective, constraints, spec):
    x = cp.Variable(4)
    found = agrees_with_cvxpy(cp.Problem(cp.Minimize(objective(x)), constraints(x) if constraints else []))
    assert found.spec == spec
    assert str(spec) in str(found)


def dual_of(constraint):
    is_cone = isinstance(constraint, cp.SOC)
    return np.concatenate(constraint.dual_value, axis=None) if is_cone else constraint.dual_value


@pytest.mark.parametrize("spell", [bounded, peak, cone, split, named])
def test_duals_are_the_ones_cvxpy_gives(spell):
    x = cp.Variable(4)
    objective, constraints = spell(A @ x - b)
    constraints += [x[0] + x[1] == 1, 2 == x[2] - 3 * x[3], x <= 0.6]  # noqa: SIM300
    problem = cp.Problem(cp.Maximize(-3 * objective), constraints)
    found = cf.optimize(problem)
    assert found.spec
    assert found.certificate.lower_bound == pytest.approx(problem.value)
    ours = list(map(dual_of, constraints))
    problem.solve(**TIGHT)
    for mine, theirs in zip(ours, map(dual_of, constraints), strict=True):
        assert np.shape(mine) == np.shape(theirs)
        assert_allclose(mine, theirs, atol=1e-4)


def test_an_exact_fit_still_gets_duals():
    objective, constraints = peak(A @ np.ones(4) - A @ cp.Variable(4))
    assert agrees_with_cvxpy(cp.Problem(cp.Minimize(objective), constraints)).spec


def test_the_matrix_is_not_copied():
    x, c, t = cp.Variable(4), cp.Variable(), cp.Variable(16)
    product = A @ x
    residuals = (b - product - c) / 3
    for problem in (
        cp.Problem(cp.Minimize(cp.sum(t)), cf.between(-t, residuals, t)),
        cp.Problem(cp.Minimize(cp.sum_squares(residuals) + cp.norm1(x))),
    ):
        assert np.shares_memory(Recogniser(problem)().A, product.args[0].value)


NEAR_MISSES = {
    "bound used in a second constraint": lambda r, t, s: (cp.sum(t), [*cf.between(-t, r, t), t[0] >= 3]),
    "bound used twice in the objective": lambda r, t, s: (cp.sum(t) + cp.sum_squares(t), cf.between(-t, r, t)),
    "bound shared by two residuals": lambda r, t, s: (s, [*cf.between(-s, r, s), *cf.between(-s, r - 4, s)]),
    "bound inside the residual": lambda r, t, s: (s, cf.between(-s, r + 0.5 * s, s)),
    "a cap on the bound": lambda r, t, s: (cp.sum(t), [*cf.between(-t, r, t), t <= 0.1]),
    "a dead zone": lambda r, t, s: (cp.sum(t), [*cf.between(-t - 1, r, t + 1), t >= 0]),
    "a shifted epigraph": lambda r, t, s: (cp.sum(t), [cp.abs(r) - 1 <= t, t >= 0]),
    "one side only": lambda r, t, s: (cp.sum(t), [r <= t, t >= 0]),
    "both on one side": lambda r, t, s: (cp.sum(t), [r <= t, 2 * r <= t]),
    "uneven sides": lambda r, t, s: (s, cf.between(-2 * s, r, s)),
    "two bounds": lambda r, t, s: (s + cp.sum(t), cf.between(-s, r, t)),
    "bound reversed": lambda r, t, s: (cp.sum(t), cf.between(-t[::-1], r, t)),
    "bound partly free of cost": lambda r, t, s: (cp.sum(t[3:]), cf.between(-t, r, t)),
    "bound rewarded": lambda r, t, s: (-cp.sum(t), cf.between(-t, r, t)),
    "signs without a floor": lambda r, t, s: (cp.sum(t) + s, [r == t - s, t >= 0]),
    "max without abs": lambda r, t, s: (cp.max(r) + cp.norm1(r), []),
    "max of sums": lambda r, t, s: (cp.max(cp.abs(r[:8]) + cp.abs(r[8:])), []),
    "matrix norm": lambda r, t, s: (cp.norm(r.reshape((8, 2), order="F"), "inf"), []),
    "a linear term": lambda r, t, s: (cp.sum_squares(r) + r[0], []),
    "a steep tilt": lambda r, t, s: (cp.sum(cp.abs(r) + r), []),
    "two losses": lambda r, t, s: (cp.sum_squares(r) + cp.norm1(r), []),
    "square of the L1 norm": lambda r, t, s: (cp.norm1(r) ** 2, []),
    "3-norm": lambda r, t, s: (cp.norm(r, 3), []),
    "a variable divisor": lambda r, t, s: (cp.quad_over_lin(r, s) + s, []),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_solved_as_written(name):
    objective, constraints = NEAR_MISSES[name](b - A @ cp.Variable(4), cp.Variable(16), cp.Variable())
    assert agrees_with_cvxpy(cp.Problem(cp.Minimize(objective), constraints)).spec is None


@pytest.mark.parametrize(
    ("x", "t"), [({"integer": True}, {}), ({"boolean": True}, {}), ({}, {"integer": True}), ({}, {"bounds": [1, 9]})]
)
def test_attributes_that_no_spec_has(x, t):
    objective, constraints = bounded(b - A @ cp.Variable(4, **x), **t)
    assert agrees_with_cvxpy(cp.Problem(cp.Minimize(objective), constraints)).spec is None


def test_a_symmetric_variable_stays_symmetric():
    X = cf.sdpvar(4)
    agrees_with_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(A @ X - A[::-1]))))
    assert_allclose(X.value, X.value.T)


RESIDUALS = [
    lambda x, c: b - A @ x,
    lambda x, c: A @ x + c - b,
    lambda x, c: (b - 3 * c - x @ A.T) / 2,
    lambda x, c: A[:, 1:] @ x[1:] + x[0] - b,
    lambda x, c: cp.hstack([A[:9] @ x - b[:9], b[9:] + c - A[9:] @ x]),
    lambda x, c: (A[:8, :2] @ x.reshape((2, 2), order="C")).flatten("F") - b,
    lambda x, c: cp.cumsum(A @ x) + A[:, 0] * c - b,
    lambda x, c: cp.convolve(b[:5], x) - b[8:],
]
VIEWS = [
    lambda x, c: x,
    lambda x, c: x[[3, 0]],
    lambda x, c: cp.multiply(np.array([0, -1, 2, 0.5]), x),
    lambda x, c: -2 * cp.diff(x),
    lambda x, c: A[:3] @ x,
    lambda x, c: cp.hstack([x, x[:2], c]),
    lambda x, c: x - 1,
]
RULES = [
    lambda x, c: x >= -0.1,
    lambda x, c: 2 * x[:2] <= np.array([0.1, 0.3]),
    lambda x, c: x[1] == 0.05,
    lambda x, c: cp.sum(x) / 2 == 0.25,
    lambda x, c: cp.diff(x) <= 0.2,
    lambda x, c: A[:2] @ x >= b[:2] - 1,
    lambda x, c: cp.NonNeg(x[0] - x[3]),
    lambda x, c: c == x[0] + 1,
    lambda x, c: c <= -1,
    lambda x, c: cp.norm1(x) <= 0.7,
    lambda x, c: cp.sum_squares(x[1:]) <= 0.2,
    lambda x, c: x[2] >= 1,
]
spellings = st.sampled_from(list(SPELLINGS))


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    loss=spellings,
    residual=st.sampled_from(RESIDUALS),
    penalties=st.lists(st.tuples(spellings, st.sampled_from(VIEWS), st.sampled_from([0, 0.3, 4])), max_size=2),
    rules=st.lists(st.sampled_from(RULES), max_size=3),
    attributes=st.sampled_from([{}, {}, {"nonneg": True}, {"nonpos": True}, {"bounds": [-0.3, 0.4]}]),
    maximise=st.booleans(),
)
def test_random_models_agree_with_cvxpy(loss, residual, penalties, rules, attributes, maximise):
    x, c = cp.Variable(4, **attributes), cp.Variable()
    objective, constraints = SPELLINGS[loss][0](residual(x, c))
    for name, view, lam in penalties:
        term, more = SPELLINGS[name][0](view(x, c))
        objective, constraints = objective + cp.Parameter(nonneg=True, value=lam) * term, constraints + more
    goal = cp.Maximize(1 - objective) if maximise else cp.Minimize(objective)
    agrees_with_cvxpy(cp.Problem(goal, constraints + [rule(x, c) for rule in rules]))


def test_a_projection_on_a_dense_polyhedron_is_no_regression():
    x, (faces, _) = cp.Variable(4), noisy(40, 4)
    assert agrees_with_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(x - b[:4])), [faces @ x <= 1])).spec is None
