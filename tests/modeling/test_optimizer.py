"""What `optimizer` takes as parameters, and the keywords that it shares with `optimize`."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import convexfit as cf


@pytest.mark.parametrize(
    "pick",
    [lambda X: X[:, 0], lambda X: X[1, 2], lambda X: X[:, 1:], lambda X: X[[1, 0], [0, 2]], lambda X: X.T[1][::-1]],
)
def test_a_slice_as_a_parameter(pick):
    X, target = cf.sdpvar(2, 3), np.arange(6.0).reshape(2, 3)
    nearest = cf.optimizer([], cp.sum_squares(X - target), pick(X), X)
    for shift in (1, -2):
        expected = target + shift * np.isin(target, pick(target))
        assert_allclose(nearest(pick(expected)), expected, atol=1e-7)


def test_variables_stacked_as_one_parameter():
    low, high, x = cf.sdpvar(), cf.sdpvar(2, 1), cf.sdpvar(2, 1)
    clipped = cf.optimizer(cf.between(low, x, high), cp.sum_squares(x - [0, 9]), cp.hstack([low, high]), x)
    assert_allclose(clipped([1, 5, 4]), [1, 4], atol=1e-7)


def test_a_slice_may_multiply_a_variable():
    theta, x = cf.sdpvar(3, 1), cf.sdpvar()
    floor = theta[0] * x >= theta[1]
    least = cf.optimizer([floor, theta[2] == x], theta[2], theta[:2], theta)
    assert_allclose(least([2, 6]), [2, 6, 3], atol=1e-7)
    assert_allclose(least([4, 2]), [4, 2, 0.5], atol=1e-7)
    assert cf.dual(floor) == pytest.approx(1 / 4)


def test_a_ready_problem_with_a_slice_gets_its_outcome():
    x, cap = cp.Variable(2), cp.Variable()
    problem = cp.Problem(cp.Minimize(x[1]), [x[1] >= 2 * x[0], x <= cap])
    double = cf.optimizer(problem, [x[0], cap], x[1])
    assert double(3, 10) == pytest.approx(6)
    assert (problem.status, problem.value, len(problem.constraints)) == ("optimal", pytest.approx(6), 2)
    assert np.isnan(double(6, 10))
    assert problem.status == "infeasible"


def test_parameters_may_not_overlap():
    x, p = cf.sdpvar(3, 1), cp.Parameter(2)
    for parameters in ([x[:2], x[1:]], [x, x[0]], [x, x], x[[0, 0]], [p, p]):
        with pytest.raises(cf.SpecError, match="must differ"):
            cf.optimizer([], x @ x, parameters, x)
    with pytest.raises(cf.SpecError, match="slices of variables"):
        cf.optimizer([], x @ x, p[0], x)


@pytest.mark.parametrize("bad", [np.array([1, np.nan]), np.ones(3), np.array([1j, 1]), "ab", np.ma.masked_all(2)])
def test_a_bad_value_leaves_no_stale_answer(bad):
    x, p = cf.sdpvar(2, 1), cp.Parameter(2, name="p")
    follow = cf.optimizer([x >= p], cp.sum(x), p, x)
    assert_allclose(follow(np.ones(2)), 1)
    with pytest.raises(cf.DataError, match="Cannot give p the value"):
        follow(bad)
    assert (x.value, follow.diagnostics) == (None, None)


def test_a_parameters_attributes_are_checked():
    x, p = cf.sdpvar(2, 1), cp.Parameter(2, nonneg=True)
    with pytest.raises(cf.DataError, match="nonnegative"):
        cf.optimizer([x >= p], cp.sum(x), p, x)(-np.ones(2))


def test_no_array_is_shared_with_the_caller():
    x, p, given = cf.sdpvar(2, 1), cp.Parameter(2), np.ones(2)
    found = cf.optimizer([x >= p], cp.sum(x), p, x)(given)
    given[:] = found[:] = 7
    assert_allclose([p.value, x.value], 1)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"options": {"max_iter": 2}}, "need its name"),
        ({"options": "max_iter=2", "solver": "SCS"}, "must map names"),
        ({"options": {1: 2}, "solver": "SCS"}, "must map names"),
        ({"verbose": "no"}, "True or False"),
    ],
)
def test_bad_keywords(keywords, words):
    x, p = cf.sdpvar(), cf.sdpvar()
    with pytest.raises(cf.SpecError, match=words):
        cf.optimize([x >= 0], x, **keywords)
    with pytest.raises(cf.SpecError, match=words):
        cf.optimizer([x >= p], x, p, x, **keywords)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [sp.coo_array, sp.csr_array, sp.csc_matrix, np.array])
@pytest.mark.parametrize("leaf", [cp.Parameter, cp.Variable])
@pytest.mark.parametrize("attributes", [{}, {"sparsity": ([0, 1], [1, 0])}])
def test_a_sparse_value(kind, leaf, attributes):
    x, M = cp.Variable(2), leaf((2, 2), **attributes)
    solve = cf.optimizer([x >= M @ np.array([1, 2])], cp.sum(x), M, [x, M])
    for scale in (1.0, 2.0, 0.0, 3.0):
        matrix = scale * np.array([[0, 1], [3, 0]])
        found, given = solve(kind(matrix))
        assert_allclose(found, [2 * scale, 3 * scale], atol=1e-9)
        assert_allclose(given, matrix)


@pytest.mark.filterwarnings("error")
def test_a_variable_with_a_pattern_warns_of_nothing():
    W, floor = cp.Variable((2, 2), sparsity=([0, 1], [1, 1])), cp.Parameter()
    limit = floor <= W
    solve = cf.optimizer([limit], cp.sum(W), floor, W)
    for value in (-1, -2, -3, -4):
        assert_allclose(solve(value), [[0, value], [0, value]])
    assert (cf.value(cp.sum(W)), cf.check(limit)[0].slack) == pytest.approx((-8, 0))


def test_a_conflict_names_the_given_slice():
    v = cf.sdpvar(2, 1, name="v")
    cap = v <= 3
    solve = cf.optimizer([cap, v >= 0], cp.sum(v), v[0], v)
    solve(4)
    assert "value given for v[0] takes part" in solve.diagnostics.info
    assert [each.id for each in solve.diagnostics.conflict] == [cap.id]


def test_a_verbose_regression_prints_its_steps(capsys):
    x = cf.sdpvar()
    found = cf.optimize([], cp.norm1(x - np.array([1, 2, 7])), verbose=True)
    assert found.spec is not None
    assert capsys.readouterr().out.endswith("\n".join(found.steps) + "\n")
