"""The models that YALMIP's first tutorials teach, on simulated data, each against an answer found another way."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_continuous_lyapunov
from scipy.optimize import brentq, linprog, lsq_linear, minimize

import convexfit as cf


def test_lp_a_line_that_separates_two_clouds():
    rng = np.random.default_rng(0)
    blues, greens = rng.normal(size=(2, 25)), rng.normal(size=(2, 25)) + 2
    a, b = cf.sdpvar(2, 1), cf.sdpvar(1)
    u, v = cf.sdpvar(1, 25), cf.sdpvar(1, 25)
    F = [a.T @ greens + b >= 1 - u, a.T @ blues + b <= -(1 - v), u >= 0, v >= 0, cf.between(-1, a, 1)]
    result = cf.optimize(F, cp.sum(u) + cp.sum(v))

    margins = np.r_[np.c_[greens.T, np.ones(25)], -np.c_[blues.T, np.ones(25)]]
    bounds = [(-1, 1)] * 2 + [(None, None)] + [(0, None)] * 50
    reference = linprog(np.r_[np.zeros(3), np.ones(50)], -np.c_[margins, np.eye(50)], -np.ones(50), bounds=bounds)
    assert (result.problem, result.kind) == (0, "LP")
    assert result.objective == pytest.approx(reference.fun, rel=1e-6)
    assert cf.check(F).slacks.min() > -1e-7


def sines():
    t = np.arange(0, 2 * np.pi, 0.1)
    x = np.sin(np.outer(t, np.arange(1, 7)))
    return x, x @ np.arange(1, 7) + np.random.default_rng(1).uniform(-4, 4, len(t))


def test_qp_least_squares_with_and_without_a_penalty():
    x, y = sines()
    a = cf.sdpvar(6, 1)
    residuals = y - x @ a
    assert cf.optimize([], residuals.T @ residuals).kind == "QP"
    assert_allclose(cf.value(a), np.linalg.lstsq(x, y)[0])

    e = cf.sdpvar(len(y), 1)
    cf.optimize([e == residuals], e.T @ e + 5 * a.T @ a)
    assert_allclose(cf.value(a), np.linalg.solve(x.T @ x + 5 * np.eye(6), x.T @ y))

    bound = cf.sdpvar(6, 1)
    cf.optimize(cf.between(-bound, a, bound), residuals.T @ residuals + 100 * cp.sum(bound))
    slope, kept = 2 * x.T @ cf.value(residuals), abs(cf.value(a)) > 1e-7
    assert 0 < kept.sum() < 6
    assert_allclose(slope[kept], 100 * np.sign(cf.value(a)[kept]), rtol=1e-6)
    assert (abs(slope[~kept]) <= 100).all()


@pytest.mark.parametrize("form", ["cones", "norm constraints", "norms"])
def test_socp_least_squares_for_the_worst_error_in_the_data(form):
    x, y = sines()
    a, u, v = cf.sdpvar(6, 1), cf.sdpvar(1), cf.sdpvar(1)
    models = {
        "cones": ([cp.SOC(u, y - x @ a), cp.SOC(v, a)], u + v),
        "norm constraints": ([cp.norm(y - x @ a) <= u, cp.norm(a) <= v], u + v),
        "norms": ([], cp.norm(y - x @ a, 2) + cp.norm(a, 2)),
    }
    assert cf.optimize(*models[form]).kind == "SOCP"

    # The answer is the ridge fit whose λ is ‖r‖ / ‖a‖.
    def ridge(lam):
        return np.linalg.solve(x.T @ x + lam * np.eye(6), x.T @ y)

    lam = brentq(lambda lam: lam * np.linalg.norm(ridge(lam)) - np.linalg.norm(y - x @ ridge(lam)), 0, 100)
    assert_allclose(cf.value(a), ridge(lam), atol=1e-3)


STABLE = np.array([[-1.0, 3, 0], [-2, -3, 1], [0, 1, -2]])


def test_sdp_a_lyapunov_function():
    P = cf.sdpvar(3, 3)
    F = [P >> 0, STABLE.T @ P + P @ STABLE << -np.eye(3)]
    assert cf.optimize(F, cp.trace(P)).kind == "SDP"
    assert_allclose(cf.value(P), solve_continuous_lyapunov(STABLE.T, -np.eye(3)), atol=1e-5)
    assert_allclose(cf.dual(F[1]), solve_continuous_lyapunov(STABLE, -np.eye(3)), atol=1e-4)
    assert cf.check(F).slacks.min() > -1e-6


def test_sdp_an_unstable_system_has_no_lyapunov_function():
    P, A = cf.sdpvar(2, 2), np.array([[-1.0, -3], [-3, -1]])
    assert cf.optimize([P >> np.eye(2), A.T @ P + P @ A << -np.eye(2)]).problem == 1


def test_sdp_a_lyapunov_function_with_no_negative_entry():
    P, plain = cf.sdpvar(3, 3), cp.Variable((3, 3), symmetric=True)

    def stability(P):
        return [P >> 0, STABLE.T @ P + P @ STABLE << 0, cp.trace(P) == 1]

    reference = cp.Problem(cp.Minimize(plain[0, 0]), [*stability(plain), plain >= 0]).solve(solver="CLARABEL")
    assert cf.optimize([stability(P), cp.NonNeg(P)], P[0, 0]).objective == pytest.approx(reference, abs=1e-5)


def test_sdp_least_squares_by_a_schur_complement():
    x, y = (each[:12] for each in sines())
    a, t = cf.sdpvar(2, 1), cf.sdpvar(1)
    e = y - x[:, :2] @ a
    result = cf.optimize([cf.blocks([[t, e.T], [e, np.eye(12)]]) >> 0], t)
    assert result.objective == pytest.approx(np.linalg.lstsq(x[:, :2], y)[1][0], rel=1e-5)


A, B = np.array([[1.1, 0.4], [-0.2, 0.9]]), np.array([[0.1], [0.5]])
Q, R, N = np.diag([1.0, 2]), np.array([[0.5]]), 6


def planned(start):
    """The inputs that minimise Σ xᵀQx + uᵀRu within |u| ≤ 1, by bounded least squares."""
    powers = [np.linalg.matrix_power(A, k) for k in range(N + 1)]
    response = np.block([[powers[k - j] @ B * (j <= k) for j in range(N)] for k in range(N)])
    weights = np.sqrt(np.tile(np.diag(Q), N))
    design = np.r_[weights[:, None] * response, np.sqrt(R) * np.eye(N)]
    target = np.r_[-weights * (np.vstack(powers[1:]) @ start), np.zeros(N)]
    return lsq_linear(design, target, (-1, 1), method="bvls").x


def condensed():
    u, start = [cf.sdpvar(1, 1) for _ in range(N)], cf.sdpvar(2, 1)
    x, F, cost = start, [], 0
    for k in range(N):
        x = A @ x + B @ u[k]
        cost += x.T @ Q @ x + u[k].T @ R @ u[k]
        F += cf.between(-1, u[k], 1)
    return F, cost, start, u[0]


def with_lists_of_states():
    u, x = [cf.sdpvar(1, 1) for _ in range(N)], [cf.sdpvar(2, 1) for _ in range(N + 1)]
    F = [[x[k + 1] == A @ x[k] + B @ u[k], cf.between(-1, u[k], 1)] for k in range(N)]
    return F, sum(x[k + 1].T @ Q @ x[k + 1] + u[k].T @ R @ u[k] for k in range(N)), x[0], u[0]


def with_a_matrix_of_states():
    u, x = cf.sdpvar(1, N), cf.sdpvar(2, N + 1)
    F = [x[:, 1:] == A @ x[:, :-1] + B @ u, cf.between(-1, u, 1)]
    cost = sum(x[:, k + 1].T @ Q @ x[:, k + 1] + u[:, k].T @ R @ u[:, k] for k in range(N))
    return F, cost, x[:, 0], u[0, 0]


@pytest.mark.parametrize("write", [condensed, with_lists_of_states, with_a_matrix_of_states])
def test_mpc_in_closed_loop(write):
    controller, state, inputs = cf.optimizer(*write()), np.array([3.0, 1]), []
    for _ in range(10):
        inputs.append(controller(state))
        assert inputs[-1] == pytest.approx(planned(state)[0], abs=1e-4)
        state = A @ state + B[:, 0] * inputs[-1]
    assert inputs[0] == pytest.approx(-1)
    assert abs(inputs[-1]) < 0.9


def test_mpc_with_a_reference_and_a_limit_on_the_rate():
    u, x = [cf.sdpvar(1, 1) for _ in range(N)], [cf.sdpvar(2, 1) for _ in range(N + 1)]
    reference, last = cf.sdpvar(1, N), cf.sdpvar(1, 1)
    F, cost = [], 0
    for k, before in enumerate([last, *u[:-1]]):
        F += [x[k + 1] == A @ x[k] + B @ u[k], cf.between(-0.3, u[k] - before, 0.3)]
        cost += (x[k + 1][0] - reference[0, k]) ** 2 + u[k].T @ u[k]
    controller = cf.optimizer(F, cost, [x[0], reference, last], u)
    start, wanted = np.array([0.5, 0]), np.linspace(1, 3, N)

    def simulated(steps):
        state, total = start, 0
        for push, target in zip(np.cumsum(steps) - 0.2, wanted, strict=True):
            state = A @ state + B[:, 0] * push
            total += (state[0] - target) ** 2 + push**2
        return total

    best = minimize(simulated, np.zeros(N), bounds=[(-0.3, 0.3)] * N, tol=1e-13)
    assert_allclose(controller(start, wanted, -0.2), np.cumsum(best.x) - 0.2, atol=1e-4)
