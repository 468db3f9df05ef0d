"""Simulated models that are no regression, shared by the tests and the benchmarks.

Each takes a random generator and a size, and gives a cvxpy problem that is feasible and bounded.
"""

import cvxpy as cp
import numpy as np


def _covariance(rng, n):
    factors = rng.normal(size=(n, n))
    return factors @ factors.T / n + 0.1 * np.eye(n)


def transport(rng, n):
    plan = cp.Variable((n, n), nonneg=True)
    supply, demand = rng.dirichlet(np.ones(n), 2)
    cost = cp.sum(cp.multiply(rng.uniform(size=(n, n)), plan))
    return cp.Problem(cp.Minimize(cost), [cp.sum(plan, axis=1) == supply, cp.sum(plan, axis=0) == demand])


def production(rng, n):
    x = cp.Variable(n)
    limits = [rng.uniform(size=(2 * n, n)) @ x <= rng.uniform(1, 2, 2 * n), x >= 0, x <= 1e6]
    return cp.Problem(cp.Maximize(rng.uniform(size=n) @ x), limits)


def basis_pursuit(rng, n):
    A, x = rng.normal(size=(n, 3 * n)), cp.Variable(3 * n)
    return cp.Problem(cp.Minimize(cp.norm1(x)), [A @ x == A[:, : n // 4 + 1].sum(axis=1)])


def portfolio(rng, n):
    w = cp.Variable(n)
    utility = rng.normal(size=n) @ w - 5 * cp.quad_form(w, cp.psd_wrap(_covariance(rng, n)))
    return cp.Problem(cp.Maximize(utility), [cp.sum(w) == 1, w >= 0])


def control(rng, n):
    A, B = 0.9 * np.linalg.qr(rng.normal(size=(4, 4)))[0], rng.normal(size=(4, 2))
    x, u = cp.Variable((4, n + 1)), cp.Variable((2, n))
    rules = [x[:, 0] == 5 * rng.normal(size=4)]
    for t in range(n):
        rules += [x[:, t + 1] == A @ x[:, t] + B @ u[:, t], cp.norm_inf(u[:, t]) <= 1]
    return cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.sum_squares(u)), rules)


def _labelled(rng, n):
    A = rng.normal(size=(10 * n, n // 2 + 1))
    return A * np.sign(A.sum(axis=1) + 2 * rng.normal(size=len(A)))[:, None], cp.Variable(A.shape[1])


def support_vectors(rng, n):
    A, w = _labelled(rng, n)
    return cp.Problem(cp.Minimize(cp.sum(cp.pos(1 - A @ w)) + cp.sum_squares(w)))


def logistic(rng, n):
    A, w = _labelled(rng, n)
    return cp.Problem(cp.Minimize(cp.sum(cp.logistic(-A @ w)) + cp.norm1(w)))


def entropy(rng, n):
    p, A = cp.Variable(4 * n), rng.normal(size=(n, 4 * n))
    return cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1, A @ p == A @ rng.dirichlet(np.ones(4 * n))])


def robust_lp(rng, n):
    x = cp.Variable(n)
    cones = [cp.norm(rng.normal(size=(n, n)) @ x) <= rng.normal(size=n) @ x + 1 for _ in range(10)]
    return cp.Problem(cp.Minimize(rng.normal(size=n) @ x), cones)


def ellipsoid(rng, n):
    x = cp.Variable(n)
    return cp.Problem(cp.Minimize(rng.normal(size=n) @ x), [cp.quad_form(x, _covariance(rng, n)) <= 4, x >= -1])


def power_cone(rng, n):
    x = cp.Variable(n)
    goal = cp.geo_mean(x[:3], [1, 2, 3], approx=False) + cp.sum(cp.power(x, 0.3, approx=False))
    return cp.Problem(cp.Maximize(goal), [rng.uniform(1, 2, n) @ x <= n])


def max_cut(rng, n):
    X, edges = cp.Variable((n, n), symmetric=True), np.triu(rng.uniform(size=(n, n)) < 0.5, 1)
    return cp.Problem(cp.Maximize(cp.sum(cp.multiply(edges, 1 - X)) / 2), [X >> 0, cp.diag(X) == 1])


def lyapunov(rng, n):
    A, P = rng.normal(size=(n, n)) / np.sqrt(n) - 2 * np.eye(n), cp.Variable((n, n), symmetric=True)
    return cp.Problem(cp.Minimize(cp.trace(P)), [A.T @ P + P @ A << -np.eye(n), P >> 0])


def completion(rng, n):
    X, seen = cp.Variable((n, n)), rng.uniform(size=(n, n)) < 0.6
    return cp.Problem(cp.Minimize(cp.normNuc(X)), [X[seen] == np.outer(*rng.normal(size=(2, n)))[seen]])


def precision(rng, n):
    S = cp.Variable((n, n), PSD=True)
    return cp.Problem(cp.Maximize(cp.log_det(S) - cp.trace(_covariance(rng, n) @ S) - 0.1 * cp.sum(cp.abs(S))))


MODELS = [
    transport, production, basis_pursuit, portfolio, control, support_vectors, logistic, entropy, robust_lp, ellipsoid,
    power_cone, max_cut, lyapunov, completion, precision,
]  # fmt: skip


def in_other_units(problem, rng, decades):
    """The same problem with its variables, constraints and objective rescaled at random, and the objective's factor."""

    def factors(shape=()):
        return 10.0 ** (rng.uniform(-decades, decades) + rng.uniform(-decades, decades, shape) / 2)

    swaps = {}
    for old in problem.variables():
        structured = old.ndim == 2 and old.is_symmetric()
        new = cp.Variable(old.shape, **old.attributes)
        swaps[id(old)] = factors() * new if structured else cp.multiply(factors(old.shape), new)
    constraints = []
    for old in problem.constraints:
        side = old.expr.tree_copy(swaps)
        if isinstance(old, cp.constraints.PSD):
            constraints.append(factors() * side >> 0)
        else:
            constraints.append(type(old)(cp.multiply(factors(side.shape), side), cp.Constant(0)))
    factor = float(factors())
    return cp.Problem(type(problem.objective)(factor * problem.objective.expr.tree_copy(swaps)), constraints), factor
