"""Functions of parameters and constants alone have their numerical values."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import partial_optimize
from numpy.testing import assert_allclose

import convexfit as cf

PARAMETERS = {"variable": cf.sdpvar, "parameter": cp.Parameter, "slice": lambda: cf.sdpvar(3, 1)[1]}
FORMULAS = {
    "even power": (lambda t: t**6, lambda t: t**6),
    "odd power": (lambda t: t**3, lambda t: t**3),
    "negative power": (lambda t: t**-3, lambda t: t**-3),
    "exponential": (cp.exp, np.exp),
    "quotient": (lambda t: (t + 1) / t, lambda t: (t + 1) / t),
    "nested": (lambda t: cp.abs(t**3 + 1) - cp.maximum(t**5, -3), lambda t: abs(t**3 + 1) - max(t**5, -3)),
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("kind", PARAMETERS)
def test_a_formula_has_its_value(name, kind):
    (formula, reference), t, (x, y, z) = FORMULAS[name], PARAMETERS[kind](), (cf.sdpvar() for _ in range(3))
    rules = [x >= formula(t), y == formula(t), z >= -1, z <= 1]
    solve = cf.optimizer(rules, x + formula(t) * z + formula(t), t, [x, y, z])
    for value in (2.0, 3.0, 1.5, -2.0, 0.5, -3.0, -0.5, 2.0):
        expected = reference(value)
        assert_allclose(solve(value), [expected, expected, -np.sign(expected)], rtol=1e-9)
        assert solve.diagnostics.kind == "LP"
        assert solve.diagnostics.objective == pytest.approx(2 * expected - abs(expected))


def test_repeated_calls_need_no_compiler(monkeypatch):
    x, t = cf.sdpvar(), cf.sdpvar()
    solve = cf.optimizer([x >= t**3], x + cp.exp(t) * x, t, x)
    for value in (1, -1, 2, -2, 3):
        solve(value)
    monkeypatch.delattr(cp.Problem, "get_problem_data")
    assert [solve(4), solve(-4)] == pytest.approx([64, -64])


def test_convexity_follows_the_sign_of_a_formula():
    x, t = cf.sdpvar(), cf.sdpvar()
    box = cf.between(-1, x, 1)
    solve = cf.optimizer(box, t**3 * cp.abs(x - 2), t, x)
    for value, code in [(2, 0), (3, 0), (1, 0), (-2, 14), (2, 0)]:
        solve(value)
        assert solve.diagnostics.problem == code
    assert solve.diagnostics.objective == pytest.approx(8)
    assert cf.optimize(box, cp.Constant(-2) ** 3 * cp.abs(x)).problem == 14
    assert cf.optimize(box, cp.Maximize(cp.Constant(-2) ** 3 * cp.abs(x - 2))).objective == pytest.approx(-8)


def test_a_parameter_below_a_sum_of_squares():
    x, t = cf.sdpvar(), cp.Parameter()
    solve = cf.optimizer([cp.abs(x) <= 2], cp.quad_over_lin(x - 1, t) + x, t, x)
    assert [solve(1), solve(4)] == pytest.approx([0.5, -1])
    solve(-1)
    assert solve.diagnostics.problem == 14
    with pytest.raises(cf.DataError, match="must be finite"):
        solve(0)


def test_a_formula_in_a_regression():
    x, t, b = cp.Variable(2), cp.Parameter(), np.array([1.0, 2])
    solve = cf.optimizer([], cp.sum_squares(x - b * t**3) + cp.exp(t) * cp.sum_squares(x), t, x)
    for value in (1, -2, 3):
        assert_allclose(solve(value), b * value**3 / (1 + np.exp(value)))
        assert solve.diagnostics.spec is not None


def test_a_formula_as_the_matrix_of_a_quadratic_form():
    x, S = cp.Variable(2), cp.Parameter((2, 2), symmetric=True, value=np.eye(2))
    assert cf.optimize([x == 1], cp.quad_form(x, cp.exp(S))).objective == pytest.approx(2 * np.e + 2)


@pytest.mark.parametrize(
    ("model", "value", "words"),
    [
        (lambda x, t: ([x >= cp.sqrt(t)], x), -1, r"power\(t, 0.5\).*NaN"),
        (lambda x, t: ([x <= cp.log(t)], -x), 0, r"log\(t\).*infinite"),
        (lambda x, t: ([x >= 1 / t], x), 0, "/ t.*infinite"),
        (lambda x, t: ([x == 1 / t], x), 0, "/ t.*infinite"),
        (lambda x, t: ([x / t <= 1], -x), 0, "/ t.*infinite"),
        (lambda x, t: ([cp.abs(x) <= 1], cp.sum_squares(x) / t + x), 0, "/ t.*infinite"),
        (lambda x, t: ([x >= 0], x + cp.exp(t)), 1000, r"exp\(t\).*infinite"),
    ],
)
def test_a_formula_must_be_finite(model, value, words):
    x, t = cf.sdpvar(), cp.Parameter(name="t")
    solve = cf.optimizer(*model(x, t), t, x)
    for good in (1, 2, 3, 4):
        assert np.isfinite(solve(good))
    with pytest.raises(cf.DataError, match=words):
        solve(value)
    assert x.value is None


def test_a_formula_of_constants_must_be_finite():
    x = cf.sdpvar()
    for objective in (cp.square(x) / 0 + x, x + cp.log(-1)):
        with pytest.raises(cf.DataError, match="must be finite"):
            cf.optimize([cp.abs(x) <= 1], objective)


def test_an_infinite_limit_is_no_limit():
    x, t = cf.sdpvar(2, 1), cp.Parameter()
    solve = cf.optimizer([x <= 2 * (1 / t), x >= cp.log(t), x <= 5], -cp.sum(x), t, x[0])
    assert [solve(value) for value in (1, 2, 0.5, 0, 1)] == pytest.approx([2, 1, 4, 5, 2])


def least_above(x, floor):
    y = cp.Variable()
    return partial_optimize(cp.Problem(cp.Minimize(y), [y >= floor - x]), [y])


# Each has the optimum `floor`. s is 2.
CLOSED = {
    "indicator": lambda x, s, floor: ([], x + indicator([x >= floor])),
    "perspective": lambda x, s, floor: ([cp.perspective(floor - x, s) <= 0], x),
    "partial optimisation": lambda x, s, floor: ([least_above(x, floor) <= 0], x),
}


@pytest.mark.parametrize("name", CLOSED)
def test_a_variable_as_a_parameter_inside_a_closed_model(name):
    x, s, q = cp.Variable(), cp.Variable(nonneg=True), cp.Variable()
    rules, objective = CLOSED[name](x, s, q)
    solve = cf.optimizer([*rules, s == 2, q * x <= 100], objective, q, [x, q])
    for value in (1.5, -2, 3, 4):
        assert_allclose(solve(value), value, atol=1e-6)


@pytest.mark.parametrize("name", CLOSED)
def test_a_formula_inside_a_closed_model(name):
    x, s, t = cp.Variable(), cp.Variable(nonneg=True), cp.Parameter()
    rules, objective = CLOSED[name](x, s, t**3)
    solve = cf.optimizer([*rules, s == 1], objective, t, x)
    for value in (1.5, 1, 2, 3, -2, -1):
        assert solve(value) == pytest.approx(value**3, rel=1e-6)


def test_the_scale_of_a_perspective_as_a_parameter():
    x, s = cp.Variable(), cp.Variable(nonneg=True)
    solve = cf.optimizer([], cp.perspective(cp.square(x), s) - 2 * x, s, x)
    assert [solve(2), solve(3)] == pytest.approx([2, 3], rel=1e-3)
