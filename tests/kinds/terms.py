"""Terms of one's own: penalties that can be negative, and the losses of classifiers."""

import cvxpy as cp
import numpy as np
from scipy.special import xlogy

import convexfit as cf
from tests.catalogue import pick
from tests.own_terms import LogOnePlusExp, NegativeEntropy, PositivePart, TiltedNorm
from tests.twins import Twin

from .trial import Trial, against_optimum, against_twin


def negative_term(rng):
    """Least squares whose gradient at a chosen x balances the penalty's. Rounding moves the optimum by about ε²."""
    n, lam, is_entropy = rng.integers(1, 7), 10 ** rng.uniform(-1, 1.5), bool(rng.integers(2))
    m, tilt = 2 * n + rng.integers(2, 20), pick(rng, [1.5, 2, 5])
    if is_entropy:
        term, x = NegativeEntropy(), rng.uniform(0.05, 1.2, n)
        slopes = np.log(x) + 1
    else:
        term, x = TiltedNorm(tilt), rng.normal(0.5, 1, n) * np.append(1, rng.random(n - 1) < 0.7)
        slopes = np.where(x == 0, rng.uniform(-1, 1, n), np.sign(x)) - tilt
    A = rng.normal(size=(m, n))
    noise = rng.normal(size=m) * pick(rng, [0, 0.1, 1])
    b = A @ x + noise + np.linalg.lstsq(A.T, lam * slopes / 2 - A.T @ noise)[0]
    if has_zero_target := rng.random() < 0.25:  # with a diagonal A, 2 a² x = −λ · slope
        x = rng.uniform(0.05, 0.3, n)
        slopes = np.log(x) + 1 if is_entropy else 1 - tilt
        A, b = np.diag(np.sqrt(-lam * slopes / (2 * x))), np.zeros(n)

    def parts(x):
        return np.append((b - A @ x) ** 2, lam * (xlogy(x, x) if is_entropy else abs(x) - tilt * x))

    def fault(fit):
        size = abs(parts(x)).sum()
        return against_optimum(fit, parts(fit.coef).sum(), parts(x).sum(), 1e-8 * size, size)

    name = f"{len(b)}x{n} {term!r}, lam {lam:.1g}" + ", b = 0" * has_zero_target
    return Trial(name, cf.Spec(cf.SumSquares(), term, lam), A, b, fault, is_own=True)


def wide_classifier(rng):
    """Rows times their labels, with a first column that acts as a free intercept."""
    m, n = pick(rng, [(8, 30), (8, 30), (12, 60), (20, 150)])
    labels, features = np.resize([1, -1, 1], m), rng.normal(size=(m, n)) + pick(rng, [0, 1]) * rng.normal(size=(m, 1))
    features[:, :3] += labels[:, None] * rng.uniform(0, 2)
    A, lam = labels[:, None] * np.column_stack([np.ones(m), features]), m * 10 ** rng.uniform(-2.5, -0.5)
    term, plain_loss, target = pick(rng, [(PositivePart(), cp.pos, 1.0), (LogOnePlusExp(), cp.logistic, 0.0)])
    penalty, plain_penalty = pick(rng, [(cf.Norm1, cp.norm1), (cf.Norm1, cp.norm1), (cf.SumSquares, cp.sum_squares)])
    twin = Twin(n + 1, lambda x: cp.sum(plain_loss(target - A @ x)) + lam * plain_penalty(x[1:]))
    name, spec = f"{m}x{n + 1} {term!r}, {penalty.__name__}, lam {lam:.1g}", cf.Spec(term, penalty(weights={0: 0}), lam)
    return Trial(name, spec, A, np.full(m, target), against_twin(twin), is_own=True)
