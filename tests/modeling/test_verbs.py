"""The verbs as a user meets them."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import convexfit as cf
from tests.samples import TINY, TINY_RIDGE, noisy

A, b = noisy(30, 3)


def test_the_three_norms_as_in_yalmip():
    a_hat = cf.sdpvar(3, 1)
    residuals = b - A @ a_hat
    for shape, columns in [((30, 1), np.eye(30)), ((1, 1), np.ones((30, 1)))]:
        bound = cf.sdpvar(*shape)
        found = cf.optimize(cf.between(-bound, residuals, bound), cp.sum(bound))
        cost, rows = np.r_[np.zeros(3), np.ones(shape[0])], np.block([[A, -columns], [-A, -columns]])
        assert (found.problem, found.kind) == (0, "LP")
        assert_allclose(
            np.r_[cf.value(a_hat), cf.value(bound)], linprog(cost, rows, np.r_[b, -b], bounds=(None, None)).x, atol=1e-8
        )
    found = cf.optimize([], residuals.T @ residuals)
    assert_allclose(cf.value(a_hat), np.linalg.lstsq(A, b)[0])
    assert 0 < found.solvertime < found.seconds == pytest.approx(found.solvertime + found.yalmiptime)
    assert str(found).startswith("Code 0. Solved.")
    assert "‖b − Ax‖²" in found._repr_html_()


def test_sdpvar():
    shapes = [cf.sdpvar(*size).shape for size in [(), (1,), (1, 1), (4, 1), (1, 4), (4, 2), (4,)]]
    assert shapes == [(), (), (), (4,), (1, 4), (4, 2), (4, 4)]
    assert cf.sdpvar(3).is_symmetric()
    assert cf.sdpvar(3, 3).is_symmetric()
    assert not cf.sdpvar(3, 3, "full").is_symmetric()
    D = cf.sdpvar(2, kind="diagonal", name="D")
    cf.optimize([D >> np.ones((2, 2))], cp.trace(D))
    assert_allclose(cf.value(D), 2 * np.eye(2), atol=1e-3)


def test_between():
    X = cf.sdpvar(2, 2, "full")
    assert len(cf.between(None, X, 1)) == len(cf.between(0, X, np.inf)) == 1
    cf.optimize([cf.between([[1, 2], [3, 4]], X, 9), [True, None]], cp.sum(X))
    assert_allclose(cf.value(X), [[1, 2], [3, 4]], atol=1e-6)


def test_value_dual_and_check():
    x, P = cf.sdpvar(2, 1, name="x"), cf.sdpvar(2, name="P")
    rules = [x >= 1, cp.sum(x) == 3, P >> 0, cp.SOC(cp.Constant(6), x), cp.ExpCone(x[0], 1, 100)]
    assert np.isnan(cf.value(x)).tolist() == [True, True]
    assert np.isnan(cf.value(cp.Parameter() * 2))
    assert np.isnan(cf.dual(rules[1]))
    assert np.isnan(cf.check(rules)).all()
    x.value, P.value = np.array([3.0, -4]), np.array([[1.0, 2], [2, 1]])
    assert cf.value([x @ x, 2]) == [25, 2]
    assert_allclose(cf.check(rules), [-5, -4, -1, 1, 0], atol=1e-6)
    assert "1.0 <= x" in str(cf.check(rules))
    cf.value(x)[0] = 0
    assert x.value[0] == 3
    cf.optimize(rules, 2 * x[0] + x[1] + cp.trace(P))
    assert_allclose(cf.dual(rules[0]), [1, 0], atol=1e-6)
    assert cf.dual(rules[1]) == pytest.approx(-1)
    assert cf.check(rules)[2].dual_slack == pytest.approx(1)


@pytest.mark.parametrize("objective", [lambda x: cp.sum(x), lambda x: cp.norm1(A @ x - b)])
def test_no_stale_value_survives_a_failure(objective):
    x, cap = cp.Variable(3), cp.Parameter()
    problem = cp.Problem(cp.Minimize(objective(x)), [x >= 1, cp.sum(x) <= cap])
    failures = [
        (2, {}, 1, "infeasible"),
        (9, {"solver": "nope"}, -3, "solver_error"),
        (9, {"time_limit": 1e-9}, 3, "user_limit"),
    ]
    for limit, options, code, status in failures:
        cap.value = 9
        assert (cf.optimize(problem).problem, problem.status) == (0, "optimal")
        cap.value = limit
        assert (cf.optimize(problem, **options).problem, problem.status) == (code, status)
        assert np.isnan([*cf.value(x), *cf.dual(problem.constraints[0])]).all()
    cf.optimize(problem)
    cap.value = None
    with pytest.raises(cf.SpecError, match="needs a value"):
        cf.optimize(problem)
    assert (x.value, problem.status, problem.value) == (None, None, None)


def test_a_named_solver_is_never_swapped():
    x = cp.Variable(3)
    assert cf.optimize([], cp.norm1(A @ x - b), solver="scs").solver == "SCS"
    assert cf.optimize([], cp.norm(A @ x - b) + cp.norm(x), solver="OSQP").problem == -4
    assert "Did you mean 'CLARABEL'" in cf.optimize([], x @ x, solver="clarabl").info


def test_models_without_variables():
    assert cf.optimize([], 3).objective == 3
    assert cf.optimize([1 > 2]).problem == 1


@pytest.mark.parametrize(
    "model",
    [
        lambda x, t: ([], cp.sum_squares(b[:, None] - A @ x)),
        lambda x, t: ([], cp.norm1(A @ cp.Variable((3, 1)) + 1 - b)),
        lambda x, t: ([], (b[:, None] - A @ x).T @ (b[:, None] - A @ x)),
        lambda x, t: ([A @ x <= b[:, None]], None),
        lambda x, t: (cf.between(-t, b - A @ x, t), cp.sum(t)),
        lambda x, t: ([], cp.sum(cp.maximum(A @ x, b[:, None]))),
        lambda x, t: ([], cp.norm1(cp.multiply(b[:, None], A @ x))),
    ],
)
def test_a_column_and_a_vector(model):
    with pytest.raises(cf.SpecError, match=r"\(30, 1\).*\(30,\)"):
        cf.optimize(*model(cp.Variable(3), cp.Variable((30, 1))))


def test_deliberate_broadcasts_pass():
    table, rows, columns = np.add.outer([1.0, 2, 4], [0, 3, 5]), cp.Variable((3, 1)), cp.Variable(3)
    assert cf.optimize([], cp.sum_squares(table - rows - columns)).objective == pytest.approx(0, abs=1e-12)
    assert cf.optimize([], cp.sum_squares(rows + columns[None, :] - table)).objective == pytest.approx(0, abs=1e-12)


v = cp.Variable(2, name="v")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cf.sdpvar(0, 1), "at least 1; got 0"),
        (lambda: cf.sdpvar(2, 2, "ful"), "Did you mean 'full'"),
        (lambda: cf.sdpvar(2, 3, "symmetric"), "must be square"),
        (lambda: cf.between(0, 1, 2), "needs a cvxpy expression"),
        (lambda: cf.between([1, 2, 3], v, 4), r"shape \(3,\)"),
        (lambda: cf.optimize(cp.sum(v), [v >= 0]), "constraints come first"),
        (lambda: cf.optimize([], v), r"shape \(2,\)"),
        (lambda: cf.optimize([], "v"), "scalar cvxpy expression"),
        (lambda: cf.optimize(cp.Problem(cp.Minimize(0)), "SCS"), "solver='SCS'"),
        (lambda: cf.optimize([], v @ v, tol=0), "tol must be"),
        (lambda: cf.optimize([v >= np.array([1, np.nan])], v[0]), "no NaN"),
        (lambda: cf.optimize([], cp.norm1(A[:, :2] @ v - np.r_[np.nan, b[1:]])), "NaN"),
        (lambda: cf.optimize([v == np.inf], v[0]), "must be finite"),
        (lambda: cf.value(v >= 0), "Use check or dual"),
        (lambda: cf.dual(v), "takes a constraint"),
        (lambda: cf.optimizer([], v @ v, 2 * v, v), "parameters must be"),
        (lambda: cf.optimizer([], v @ v, v, v)([1, 2, 3]), r"needs shape \(2,\)"),
        (lambda: cf.optimizer([], v @ v, v, v)(1, 2), "got 2 values"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(cf.ConvexFitError, match=words):
        call()


@pytest.mark.parametrize("make", [cp.Parameter, cp.Variable])
def test_optimizer_of_a_regression(make):
    x, lam, target = cf.sdpvar(2, 1), make(), make(3)
    r = target - TINY[0] @ x
    ridge = cf.optimizer([], r @ r + lam * (x @ x), [lam, target], x)
    assert_allclose(ridge(0.1, TINY[1]), TINY_RIDGE)
    assert_allclose(ridge([0.1, 2 * TINY[1][:, None]]), 2 * TINY_RIDGE)
    assert_allclose(ridge(0, TINY[1]), np.linalg.lstsq(*TINY)[0])
    assert ridge.diagnostics.spec == cf.l2_regression()


def test_optimizer_compiles_once(monkeypatch):
    from cvxpy.reductions.dcp2cone.dcp2cone import Dcp2Cone

    calls, apply = [], Dcp2Cone.apply
    monkeypatch.setattr(Dcp2Cone, "apply", lambda *args: calls.append(1) or apply(*args))
    x, floor = cf.sdpvar(2, 1), cf.sdpvar()
    rule = x[0] >= floor
    lowest = cf.optimizer(cp.Problem(cp.Minimize(x[1]), [rule, x @ x <= 25]), floor, [x, x[1] + floor])
    assert_allclose(lowest(3)[0], [3, -4], atol=1e-5)
    assert cf.dual(rule) == pytest.approx(3 / 4, rel=1e-3)
    assert np.isnan(lowest(6)[0]).all()
    assert lowest.diagnostics.problem == 1
    assert lowest(4)[1] == pytest.approx(1, abs=1e-5)
    assert len(calls) == 1
