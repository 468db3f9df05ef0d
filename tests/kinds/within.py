"""Limits on the residuals: every term under every sort of penalty, in awkward units, and limits that are too low."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import convexfit as cf
from tests.catalogue import pick
from tests.twins import Twin

from .trial import Trial

TERMS = [
    (cf.Norm2(), lambda r, w: cp.norm2(cp.multiply(np.sqrt(w), r))),
    (2 * cf.Norm2(), lambda r, w: 2 * cp.norm2(cp.multiply(np.sqrt(w), r))),
    (cf.SumSquares(), lambda r, w: cp.sum_squares(cp.multiply(np.sqrt(w), r))),
    (cf.Norm1(), lambda r, w: w @ cp.abs(r)),
    (cf.NormInf(), lambda r, w: cp.max(cp.multiply(w, cp.abs(r)))),
    (cf.Huber(0.3), lambda r, w: w @ cp.huber(r, 0.3)),
    (cf.Quantile(0.2), lambda r, w: w @ cp.maximum(0.2 * r, -0.8 * r)),
]
PENALTIES = [
    (cf.Norm1(), cp.norm1),
    (cf.Norm1(), cp.norm1),
    (cf.SumSquares(), cp.sum_squares),
    (cf.Norm2(), cp.norm2),
    (cf.NormInf(), lambda x: cp.max(cp.abs(x))),
    (cf.Norm1() + 0.5 * cf.SumSquares(), lambda x: cp.norm1(x) + 0.5 * cp.sum_squares(x)),
    (cf.Norm1(weights={0: 0}), lambda x: cp.norm1(x[1:])),
    (cf.SumSquares(operator=cf.Difference(2)), lambda x: cp.sum_squares(cp.diff(x, 2))),
    (cf.Norm1(operator=cf.Difference(1)), lambda x: cp.norm1(cp.diff(x))),
    (cf.Norm1(center=0.25), lambda x: cp.norm1(x - 0.25)),
    (cf.GroupNorm([[0, 1], [2, 3]]) + cf.Norm1(), lambda x: cp.norm2(x[:2]) + cp.norm2(x[2:4]) + cp.norm1(x)),
]
# The planted coefficients are at least 0 and add up to 1, so they meet all of these.
CONSTRAINTS = [
    *[((), lambda x: [])] * 4,
    (cf.Bounds(lower=0), lambda x: [x >= 0]),
    (cf.Bounds(-0.1, 0.9), lambda x: [x >= -0.1, x <= 0.9]),
    (cf.SumTo(1), lambda x: [cp.sum(x) == 1]),
    (cf.AtMost(cf.Norm1(), 1.2), lambda x: [cp.norm1(x) <= 1.2]),
]


def within(rng):
    """The limit is the planted point's own loss, or more. If that is 0, the system is consistent."""
    (m, n), intercept = pick(rng, [(6, 15), (12, 30), (10, 10), (30, 6)]), bool(rng.integers(2))
    (term, loss), (penalty, cost), (constraint, held) = (pick(rng, each) for each in (TERMS, PENALTIES, CONSTRAINTS))
    A, x = rng.normal(size=(m, n)) * (rng.random((m, n)) < pick(rng, [1, 1, 0.5])), np.zeros(n)
    x[rng.choice(n, 3, replace=False)] = rng.dirichlet([8, 8, 8])
    if rng.random() < 0.2:
        A[-1], A[:, -1] = A[0], A[:, 0]
    weights = pick(rng, [None, rng.uniform(0.2, 3, m)])
    w, noise = np.ones(m) if weights is None else weights, pick(rng, [0, 0.02, 0.3]) * rng.normal(size=m)
    b, lam = A @ x + 2 * intercept + noise, pick(rng, [1, 1, 7])
    limit = float(loss(noise, w).value) * pick(rng, [1.05, 1.05, 2, 30])

    def constraints(z):
        r = b - A @ z[:n] - intercept * z[n]
        return [loss(r, w) <= limit if limit else r == 0, *held(z[:n]), *[z[n] == 0] * (not intercept)]

    twin = Twin(n + 1, lambda z: lam * cost(z[:n]), constraints, size=0.1)
    spec = cf.Spec(cf.Within(term, limit), penalty, lam, constraint, intercept)

    def fault(fit):
        return twin.fault(np.append(fit.coef, fit.intercept), fit.objective, fit.certificate.lower_bound)

    return Trial(f"{m}x{n} {spec!r}", spec, pick(rng, [A, A, sp.csr_array(A)]), b, fault, weights=weights)


def within_planted(rng):
    """The columns are bent until a chosen dual proves a chosen x. Then come units, an offset or a huge coefficient."""
    (m, n), k, is_ridge = pick(rng, [(10, 30), (25, 80), (40, 12)]), rng.integers(1, 6), rng.random() < 0.3
    A, y, x, intercept = rng.normal(size=(m, n)), rng.normal(size=m), np.zeros(n), bool(rng.integers(2))
    x[:k] = rng.choice([-1, 1], k) * rng.uniform(0.5, 2, k)
    x[0] *= 1 if is_ridge else pick(rng, [1, 1, 1e5])
    y -= intercept * y.mean()
    slopes = 2 * x if is_ridge else np.where(x, np.sign(x), rng.uniform(-0.9, 0.9, n))
    A += np.outer(y, slopes - y @ A) / (y @ y)
    noise, unit, size = pick(rng, [0, 0, 1e-4, 0.5]), 10.0 ** pick(rng, [0, -9, 9]), 10.0 ** pick(rng, [0, -7, 7])
    b = A @ x + noise * y / np.linalg.norm(y) + intercept * pick(rng, [1, 1e5])
    rows = 10 ** rng.uniform(-3, 3, m) if not (noise or intercept) and rng.random() < 0.5 else np.ones(m)
    cost = (lambda x: x @ x) if is_ridge else (lambda x: abs(x).sum())
    best = cost(size * x)

    def fault(fit):
        if abs(fit.coef / size - x).max() > 1e-6:
            return f"the coefficients are off by {abs(fit.coef / size - x).max():.1e}"
        if not abs(fit.objective - best) <= 1e-8 * best or not fit.certificate.lower_bound <= best * (1 + 1e-9):
            return f"the objective is {fit.objective} and the bound {fit.certificate.lower_bound}, for {best}"
        return None

    spec = cf.Spec(
        cf.Within(cf.Norm2(), noise * unit), cf.SumSquares() if is_ridge else cf.Norm1(), intercept=intercept
    )
    return Trial(f"{m}x{n} {spec!r}", spec, rows[:, None] * A * (unit / size), rows * b * unit, fault)


def within_too_low(rng):
    """Two rows are the same but for their targets, so the least loss is known. The limit is just below or above it."""
    (m, n), (term, loss) = pick(rng, [(6, 15), (30, 6)]), pick(rng, TERMS[:5])
    A, intercept, miss = rng.normal(size=(m, n)), bool(rng.integers(2)), pick(rng, [1e-4, 1])
    A[1] = A[0]
    r = np.append([miss, -miss], np.zeros(m - 2))
    b = A @ rng.normal(size=n) + r + intercept * pick(rng, [0, 1e6])
    share, least = pick(rng, [0, 0.5, 0.999, 1.001]), float(loss(r, np.ones(m)).value)
    spec = cf.Spec(cf.Within(term, share * least), pick(rng, [cf.Norm1(), cf.SumSquares()]), intercept=intercept)

    def fault(fit):
        reached = float(loss(b - A @ fit.coef - fit.intercept, np.ones(m)).value)
        return (
            None if share > 1 and reached <= 1.00001 * share * least else f"the loss is {reached / least} of the least"
        )

    return Trial(f"{m}x{n} {spec!r}", spec, A, b, fault, is_feasible=share > 1)
