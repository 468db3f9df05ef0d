"""A regression that is solved again for new values of its parameters, and one whose constraints conflict."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from convexfit.modeling.regression import recognising, refitting
from convexfit.modeling.regression.solving import RegressionRoute
from tests.modeling.judge import TIGHT
from tests.samples import noisy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning:cvxpy")
A, b = noisy(40, 5)
LOSSES = {"squares": cp.square, "magnitudes": cp.abs, "huber": cp.huber}


def solved(route):
    return route.solve("auto", None, np.inf)


def calls(monkeypatch, module, name):
    seen, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: seen.append(args) or original(*args))
    return seen


def assert_optimal(route, problem):
    found, solution = solved(route)
    assert found.problem == 0, found
    problem.unpack(solution)
    ours = problem.value
    assert all(np.max(each.residual) < 1e-9 for each in problem.constraints)
    assert ours == pytest.approx(problem.solve(**TIGHT, ignore_dpp=True, warm_start=False), rel=1e-7, abs=1e-8)
    return found


def everything_a_parameter(loss):
    given = {"A": A, "b": b, "weights": np.linspace(1, 2, 40), "lam": 2.0, "ridge": 1.0, "upper": np.full(5, 0.3)}
    given |= {"row": np.ones(5), "budget": 0.5}
    p = {name: cp.Parameter(np.shape(value), nonneg=name not in "Ab") for name, value in given.items()}
    for name, value in given.items():
        p[name].value = np.copy(value)
    x, c = cp.Variable(5), cp.Variable()
    objective = p["weights"] @ loss(p["A"] @ x + c - p["b"]) + p["lam"] * cp.norm1(x) + p["ridge"] * cp.sum_squares(x)
    limits = [x <= p["upper"], p["row"] @ x <= 0.2, cp.sum_squares(x) <= p["budget"]]
    return cp.Problem(cp.Minimize(objective), limits), p


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("in_place", [False, True])
def test_each_parameter_may_change(loss, in_place):
    problem, parameters = everything_a_parameter(LOSSES[loss])
    route, rng = RegressionRoute(problem), np.random.default_rng(0)
    assert_optimal(route, problem)
    for parameter in 2 * list(parameters.values()):
        factors = rng.uniform(0.5, 1.5, parameter.shape)
        if in_place and parameter.ndim:
            parameter.value[...] *= factors
        else:
            parameter.value = parameter.value * factors
        assert_optimal(route, problem)


@pytest.mark.parametrize("loss", LOSSES)
def test_terms_rows_and_limits_may_come_and_go(loss):
    problem, p = everything_a_parameter(LOSSES[loss])
    route = RegressionRoute(problem)
    changes = {"lam": 0, "ridge": 0, "weights": np.arange(40) % 2, "upper": [0, 0, 0, 9, 9], "row": [1, 0, 0, 0, 0]}
    for name, value in (changes | {"b": b + 1e4}).items():
        before = p[name].value
        for p[name].value in (np.array(value, float), before):
            assert_optimal(route, problem)


def test_a_sparse_matrix_as_a_parameter():
    design, x = cp.Parameter(A.shape, value=sp.csr_array(A)), cp.Variable(5)
    route = RegressionRoute(cp.Problem(cp.Minimize(cp.sum_squares(design @ x - b))))
    first = solved(route)[0].fit.coef
    design.value = sp.csr_array(2 * A)
    assert_allclose(solved(route)[0].fit.coef, first / 2)


def test_a_new_lam_target_or_limit_keeps_the_prepared_data(monkeypatch):
    prepared = calls(monkeypatch, refitting, "prepare")
    problem, p = everything_a_parameter(cp.square)
    route = RegressionRoute(problem)
    solved(route)
    for name in ("lam", "b", "upper", "budget"):
        p[name].value = 1.01 * p[name].value
        assert_optimal(route, problem)
    assert len(prepared) == 1
    p["weights"].value = p["weights"].value[::-1]
    solved(route)
    assert len(prepared) == 2


@pytest.mark.usefixtures("without_small_methods")
def test_a_fit_starts_from_the_last():
    target, x = cp.Parameter(40, value=b), cp.Variable(5)
    problem = cp.Problem(cp.Minimize(cp.sum(cp.huber(A @ x - target))), [x >= 0])
    route = RegressionRoute(problem)
    solved(route)
    target.value = b + 0.01
    assert assert_optimal(route, problem).steps[0] == "interior point, from a neighbouring fit"


def test_an_earlier_fit_is_untouched_by_a_later_one():
    target, x = cp.Parameter(40, value=b.copy()), cp.Variable(5)
    route = RegressionRoute(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - target))))
    first = solved(route)[0].fit
    target.value[:] = 1
    solved(route)
    assert_allclose(first.residuals, b - A @ first.coef)


def test_a_model_that_is_no_regression_is_read_once(monkeypatch):
    readings = calls(monkeypatch, recognising, "PresolvedModel")
    target, x = cp.Parameter(40), cp.Variable(5)
    route = RegressionRoute(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - target) + cp.norm1(A @ x - b))))
    for target.value in (b, 2 * b, 0 * b, -b):
        assert solved(route) is None
    assert len(readings) == 1


def test_a_zero_is_suspected_only_once(monkeypatch):
    readings = calls(monkeypatch, recognising, "PresolvedModel")
    lam, x = cp.Parameter(), cp.Variable(5)
    route = RegressionRoute(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + cp.norm1(x - lam) + x[0])))
    for lam.value in (0, 0, 1, 0, 2):
        assert solved(route) is None
    assert len(readings) == 2


@pytest.mark.parametrize("special", [0, -1])
def test_a_decline_that_hinged_on_a_value_is_not_final(special):
    lam, x, t = cp.Parameter(), cp.Variable(5), cp.Variable(5)
    route = RegressionRoute(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + lam * cp.sum(t)), [x <= t, -t <= x]))
    for lam.value in (special, 2, special, 3):
        assert (solved(route) is None) == (lam.value == special)


# Each gives constraints that conflict, all of which are needed.
CONFLICTS = {
    "crossed bounds": lambda x: [x[1] >= 2, x[:3] <= 1],
    "a sum": lambda x: [x >= 0.5, cp.sum(x) == 1],
    "upper bounds": lambda x: [2 * x <= 0.1, cp.sum(x) == 1],
    "rows": lambda x: [x[0] - 2 * x[1] >= 1, cp.NonNeg(2 * x[1] - x[2]), x[0] <= x[2]],
    "differences": lambda x: [cp.diff(x) >= 1, x[0] == 0, x[4] == 1],
    "a budget": lambda x: [x[0] >= 2, cp.norm1(x) <= 1],
}


@pytest.mark.parametrize("name", CONFLICTS)
def test_the_constraints_that_conflict_are_named(name):
    x, t = cp.Variable(5), cp.Variable(40)
    guilty, innocent = CONFLICTS[name](x), [A @ x - b <= t, b - A @ x <= t, x[3] <= 50, x[2] + 3 * x[3] >= -1e3]
    found, solution = solved(RegressionRoute(cp.Problem(cp.Minimize(cp.sum(t)), innocent + guilty)))
    assert (found.problem, solution) == (1, None)
    assert set(found.conflict) == {each.id for each in guilty}


def test_a_variables_own_limit_is_no_constraint_of_the_conflict():
    x = cp.Variable(5, nonneg=True)
    limit = cp.sum(x) <= -1
    found, _ = solved(RegressionRoute(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b)), [limit])))
    assert found.conflict == (limit.id,)


def test_a_conflict_lasts_only_as_long_as_its_limit():
    most, x = cp.Parameter(), cp.Variable(5)
    route = RegressionRoute(cp.Problem(cp.Minimize(cp.norm1(A @ x - b)), [x >= 0, cp.sum(x) <= most]))
    for most.value in (1, -1, 2, -2):
        assert solved(route)[0].problem == (most.value < 0)
