"""An optimizer's later calls give what a fresh solve by plain cvxpy does."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.modeling.general import runs
from tests.modeling.judge import TIGHT


def control(start, **attributes):
    A, B = np.array([[1, 0.2], [-0.1, 1]]), np.array([[0], [0.3]])
    x, u = cp.Variable((2, 9)), cp.Variable((1, 8), **attributes)
    rules = [x[:, 0] == start, x[:, 1:] == A @ x[:, :-1] + B @ u, cp.abs(u) <= 1, x[1] <= 6]
    return cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.sum_squares(u)), rules)


def portfolio(returns):
    w = cp.Variable(2)
    return cp.Problem(
        cp.Maximize(returns @ w - cp.quad_form(w, np.array([[2, 1], [1, 3]])) + returns[0]), [w >= 0, cp.sum(w) <= 1]
    )


def in_the_matrix(row):
    x = cp.Variable(2)
    return cp.Problem(cp.Minimize(cp.quad_form(x, np.diag([1.0, 2])) - 3 * cp.sum(x)), [row @ x <= 1, x >= -2])


def not_linear(centre):
    x = cp.Variable(2)
    return cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.sum(x)), [x >= cp.multiply(centre, centre) - 1])


def in_a_cone(centre):
    x = cp.Variable(2)
    return cp.Problem(cp.Minimize(x[0] + 2 * x[1]), [cp.norm(x - centre) <= 1])


MODELS = [
    control,
    lambda p: control(p, bounds=[-0.5, 2]),
    lambda p: control(p, nonpos=True),
    portfolio,
    in_the_matrix,
    not_linear,
    in_a_cone,
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_each_call_leaves_the_values_and_duals_of_a_fresh_solve(model, seed):
    rng, parameter = np.random.default_rng(seed), cp.Parameter(2)
    problem = model(parameter)
    solver = cf.optimizer(problem, parameter, problem.variables())
    for value in rng.uniform(-3, 3, (8, 2)):
        outputs, twin = solver(value), model(cp.Parameter(2, value=value))
        assert problem.value == solver.diagnostics.objective == pytest.approx(twin.solve(**TIGHT), rel=1e-6, abs=1e-8)
        assert problem.status == "optimal"
        for ours, theirs in zip(outputs, twin.variables(), strict=True):
            assert_allclose(ours, theirs.value, atol=1e-4)
        for ours, theirs in zip(problem.constraints, twin.constraints, strict=True):
            assert_allclose(ours.dual_value, theirs.dual_value, rtol=1e-3, atol=1e-3)


def test_later_calls_need_neither_cvxpy_nor_a_solver(monkeypatch):
    problem = control(start := cp.Parameter(2))
    controller = cf.optimizer(problem, start, problem.objective.expr)
    costs = [controller([3, 0]), controller([2.9, 0])]
    monkeypatch.delattr(cp.Problem, "get_problem_data")
    monkeypatch.delattr(runs, "run")
    assert [controller([3, 0]), controller([2.9, 0])] == pytest.approx(costs, rel=1e-12)
    assert controller.diagnostics.certificate.verdict == "optimal"


def test_a_failure_between_two_answers_leaves_nothing_and_spoils_nothing():
    problem = control(start := cp.Parameter(2))
    controller = cf.optimizer(problem, start, problem.variables())
    before = [controller([3, 0]) for _ in range(4)][-1]
    assert all(np.isnan(each).all() for each in controller([0, 7]))
    assert controller.diagnostics.conflict == (problem.constraints[0], problem.constraints[3])
    assert all(each.dual_value is None for each in problem.constraints)
    with pytest.raises(cf.DataError):
        controller([np.nan, 0])
    for one, other in zip(before, controller([3, 0]), strict=True):
        assert_allclose(one, other, atol=1e-12)


def test_a_limit_may_turn_infinite_and_back():
    x, cap = cp.Variable(2), cp.Parameter(2)
    solver = cf.optimizer([x <= cap, cp.sum(x) <= 10, x >= 0], -2 * x[0] - x[1], cap, x)
    caps = [[1, 2], [3, 4], [5, 1], [np.inf, 1], [1, np.inf], [2, 2]]
    assert [solver(np.array(each)).tolist() for each in caps] == [[1, 2], [3, 4], [5, 1], [10, 0], [1, 9], [2, 2]]
