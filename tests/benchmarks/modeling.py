"""`cf.optimize(problem)` beside `problem.solve()`, each on a fresh copy of the same cvxpy problem."""

import time
from collections import Counter

import numpy as np

import convexfit as cf
from tests.samples import noisy

from .harness import Timed, workload


def _cold(build, solve, budget=1.5):
    """The best time of `solve` on problems that cvxpy has not compiled before. Building them is not timed."""
    seconds = []
    while len(seconds) < 7 and sum(seconds) < budget:
        problem = build()
        start = time.perf_counter()
        solve(problem)
        seconds.append(time.perf_counter() - start)
    return Timed(min(seconds), problem)


def _optimize(problem):
    assert cf.optimize(problem).problem == 0


def _beside_cvxpy(title, build):
    _optimize(build())
    ours, theirs = _cold(build, _optimize), _cold(build, lambda problem: problem.solve())
    print(f"{title}: {theirs.seconds / ours.seconds:.2f}x")
    for call, run in (("cf.optimize", ours), ("problem.solve", theirs)):
        name = f"{call} ({run.result.solver_stats.solver_name})"
        print(f"    {name:<34}{run.seconds * 1e3:>10.2f} ms  {_summary(run.result)}", flush=True)


def _summary(problem):
    violation = max((-row.slack for row in cf.check(problem)), default=0.0)
    return f"objective {problem.value:.10g}  violation {max(0.0, violation):.0e}"


def _regression(title, A, b, model):
    import cvxpy as cp

    def build():
        x = cp.Variable(A.shape[1])
        objective, constraints = model(cp, b - A @ x, x)
        return cp.Problem(cp.Minimize(objective), constraints)

    _beside_cvxpy(f"{title}, {A.shape[0]:,} × {A.shape[1]:,}", build)


def _bounded(cp, residuals, shape):
    bound = cp.Variable(shape)
    return cp.sum(bound), cf.between(-bound, residuals, bound)


@workload
def optimize_l1(rng):
    A, b = noisy(100_000, 20, rng)
    _regression("L1 as a norm", A, b, lambda cp, r, x: (cp.norm1(r), []))
    _regression("L1 with bound variables", A, b, lambda cp, r, x: _bounded(cp, r, r.shape))


@workload
def optimize_linf(rng):
    A, b = noisy(100_000, 20, rng)
    _regression("L∞ as a norm", A, b, lambda cp, r, x: (cp.norm_inf(r), []))
    _regression("L∞ with a bound variable", A, b, lambda cp, r, x: _bounded(cp, r, ()))


@workload
def optimize_lasso(rng):
    A, b = noisy(100, 8141, rng)
    lam = 0.2 * abs(A.T @ b).max()
    _regression("Lasso", A, b, lambda cp, r, x: (cp.sum_squares(r) + lam * cp.norm1(x), []))


@workload
def optimize_other_models(rng):
    from tests.modeling import models

    sizes = {
        models.transport: 120, models.production: 200, models.basis_pursuit: 150, models.portfolio: 600,
        models.control: 100, models.support_vectors: 80, models.logistic: 80, models.entropy: 120,
        models.robust_lp: 80, models.ellipsoid: 400, models.max_cut: 50, models.lyapunov: 30, models.completion: 40,
        models.precision: 25,
    }  # fmt: skip
    for model, n in sizes.items():
        seed = rng.integers(2**32)
        title = f"No regression: {model.__name__.replace('_', ' ')}, size {n}"
        _beside_cvxpy(title, lambda model=model, seed=seed, n=n: model(np.random.default_rng(seed), n))


@workload
def optimizer_control(rng):
    """A controller that meets its limits about half of the time, on shocks that never repeat."""
    import cvxpy as cp

    A, B = 1.01 * np.linalg.qr(rng.normal(size=(6, 6)))[0], rng.normal(size=(6, 2))
    for horizon, calls in ((20, 300), (400, 40)):
        start, x, u = cp.Parameter(6), cp.Variable((6, horizon + 1)), cp.Variable((2, horizon))
        rules = [x[:, 0] == start, x[:, 1:] == A @ x[:, :-1] + B @ u, cp.abs(u) <= 0.5]
        problem, shocks = (
            cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.sum_squares(u)), rules),
            rng.normal(size=(calls, 6)),
        )

        def plain(state, start=start, problem=problem, u=u):
            start.value = state
            problem.solve(solver="OSQP")
            return u.value

        seconds = []
        for policy in (cf.optimizer(problem, start, u), plain):
            state = np.ones(6)
            for _ in range(3):
                policy(state)
            began = time.perf_counter()
            for shock in shocks:
                state = A @ state + B @ policy(state)[:, 0] + 0.3 * shock
            seconds.append((time.perf_counter() - began) / calls)
        ours, theirs = seconds
        print(f"Control, horizon {horizon}: {theirs / ours:.1f}x, {ours * 1e3:.2f} ms against {theirs * 1e3:.2f} ms")


@workload
def hunt_general(rng):
    """Count right, refused and wrong answers to cone programs with a planted optimum."""
    from tests.modeling import planted

    for disguise in planted.DISGUISES:
        counts = Counter()
        for kind in planted.KINDS * 50:
            problem, unit = planted.planted(rng, kind, disguise)
            found = cf.optimize(problem)
            counts[
                "refused" if found.problem > 2 else "right" if found and planted.is_right(found, unit) else "wrong"
            ] += 1
        print(f"{disguise}: {counts['right']} right, {counts['refused']} refused, {counts['wrong']} wrong", flush=True)
