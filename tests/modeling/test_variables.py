"""What `sdpvar` makes: products with vectors and scalars, and Hermitian and diagonal matrices."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import convexfit as cf

Q, c = np.array([[2.0, 1], [1, 3]]), np.array([1.0, -2])
C = np.array([[2, 1 - 1j], [1 + 1j, 3]])


@pytest.mark.parametrize(
    "write",
    [
        lambda v: v.T @ v,
        lambda v: v @ v,
        lambda v: v.T @ Q @ v,
        lambda v: v @ Q @ v.T,
        lambda v: 0.5 * v.T @ Q @ v,
        lambda v: (v.T - c) @ (v - c),
        lambda v: v.T @ (Q @ v),
        lambda v: cp.sum_squares(Q @ v.T) + c @ v.T,
        lambda v: cp.sum_squares(v.T - c) + v.T.T[0] + v.T[1],
    ],
)
def test_a_transpose_changes_no_inner_product(write):
    own, plain = cf.sdpvar(2, 1), cp.Variable(2)
    found, expected = (cf.optimize([], write(v) + c @ v) for v in (own, plain))
    assert (found.problem, found.kind, found.spec) == (0, expected.kind, expected.spec)
    assert_allclose(own.value, plain.value, atol=1e-7)


def test_cvxpy_itself_solves_a_model_of_sdpvars():
    v, u, D = cf.sdpvar(2, 1), cf.sdpvar(), cf.sdpvar(2, 2, "diagonal")
    cost = v.T @ Q @ v + cp.sum_squares(v.T - c) + u @ np.eye(1) + D[0, 0]
    problem = cp.Problem(cp.Minimize(cost), [v == c @ u, u == 1, D >> np.eye(2)])
    for each in (copy.deepcopy(problem), pickle.loads(pickle.dumps(problem)), problem):
        assert each.solve(solver="CLARABEL") == pytest.approx(c @ Q @ c + 2)


def test_a_copy_of_an_sdpvar_is_one():
    P = cf.sdpvar(2)
    for each in (copy.deepcopy(P), pickle.loads(pickle.dumps(P))):
        with pytest.raises(cf.SpecError, match="symmetric matrices"):
            cf.optimize([each >= 0])


@pytest.mark.parametrize("B", [c, c[:, None], sp.csr_array(c[:, None])])
def test_a_single_input(B):
    u = cf.sdpvar(1, 1)
    assert (B @ u).shape == (2,)
    assert cf.optimize([], cp.sum_squares(B @ u - 3 * c)).spec == cf.l2_regression()
    assert cf.value(u) == pytest.approx(3)
    assert_allclose(cf.value(u @ B.T), 3 * c)


@pytest.mark.parametrize("R", [2, np.array([2.0]), np.array([[2.0]])])
def test_the_cost_of_a_single_input(R):
    u = cf.sdpvar(1, 1)
    found = cf.optimize([], u.T @ R @ u + u @ u - 6 * u)
    assert (found.kind, found.objective) == ("QP", pytest.approx(-3))


def test_a_scalar_is_no_vector_of_two():
    with pytest.raises(cf.SpecError, match=r"one column; got shape \(2, 2\).*write \*"):
        Q @ cf.sdpvar()


@pytest.mark.parametrize(
    ("write", "optimum"),
    [
        (lambda H: cp.trace(H), 2),
        (lambda H: cp.Maximize(-cp.trace(H)), -2),
        (lambda H: cp.square(cp.trace(H)), 4),
        (lambda H: H[0, 0] + 4 * H[1, 1], 4),
        (lambda H: H[0, 0] + cp.abs(H[1, 1]), 2),
        (lambda H: cp.sum(H), 2),
        (lambda H: cp.trace(C @ H), 2 * np.sqrt(6) - 2),
        (lambda H: np.array([1, -1j]) @ H @ np.array([1, 1j]) + cp.trace(H), 2),
    ],
)
def test_a_hermitian_objective_that_is_real(write, optimum):
    H = cf.sdpvar(2, 2, "hermitian")
    objective = write(H)
    assert cf.optimize([H >> 0, H[0, 1] == 1j], objective).objective == pytest.approx(optimum, rel=1e-5)
    assert type(cf.value(objective)) is float
    assert cf.value(objective) == pytest.approx(optimum, rel=1e-5)
    assert cf.value(H[0, 1]) == pytest.approx(1j, abs=1e-6)


def test_a_hermitian_objective_that_is_complex():
    H = cf.sdpvar(2, 2, "hermitian")
    for objective in (H[0, 1], cp.trace(np.triu(C) @ H), H[0, 0] + 1j, cp.trace(cp.Parameter((2, 2)) @ H)):
        with pytest.raises(cf.SpecError, match=r"may be complex.*cp\.real"):
            cf.optimize([H >> 0], objective)


def test_a_ready_problem_with_real_and_complex_variables():
    H, t, v = cf.sdpvar(2, 2, "hermitian"), cf.sdpvar(), cf.sdpvar(2, 1)
    rules = [H >> C, cp.trace(H) <= t, v >= t]
    problem = cp.Problem(cp.Minimize(cp.trace(H) + cp.sum(v)), rules)
    cf.optimize(problem)
    assert (problem.status, problem.value) == ("optimal", pytest.approx(15, rel=1e-5))
    assert np.isrealobj(problem.value)
    assert_allclose(cf.check(rules), 0, atol=1e-5)


@pytest.mark.parametrize("make", [lambda: cf.sdpvar(2, 2, "diagonal"), lambda: cp.Variable((2, 2), diag=True)])
def test_a_diagonal_matrix_can_be_indexed(make):
    D = make()
    rules = [D[0, 0] >= 1, D[:, 1] >= [0, 2]]
    problem = cp.Problem(cp.Minimize(D[0, 0] + cp.sum_squares(D[1])), rules)
    assert cf.optimize(problem).objective == pytest.approx(5, rel=1e-6)
    assert problem.value == pytest.approx(5, rel=1e-6)
    assert_allclose(cf.value(D), np.diag([1, 2]), atol=1e-6)
    assert_allclose(cf.value((D + D)[1]), [0, 4], atol=1e-6)
    assert_allclose(cf.check(rules), 0, atol=1e-6)


@pytest.mark.parametrize("kind", [np.array, sp.dia_array])
def test_a_diagonal_matrix_as_a_parameter(kind):
    D, t = cf.sdpvar(2, 2, "diagonal"), cf.sdpvar()
    largest = cf.optimizer([t >= D[0, 0], t >= D[1, 1]], t, D, [t, D[0, 0]])
    assert largest(kind(np.diag([1.0, 4]))) == pytest.approx([4, 1])
