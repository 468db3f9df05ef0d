"""True optima of tiny problems, by brute force in rational arithmetic, and badly scaled problems to try them on."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np

import convexfit as cf

rational = np.vectorize(Fraction, otypes=[object])
MODELS = ("l1", "l2", "linf", "ridge", "lasso")


def solve_exactly(M, v):
    """A solution of M x = v by Gauss-Jordan elimination, with 0 for free variables; None if there is none."""
    table, x, pivots = np.column_stack([M, v]), rational(np.zeros(M.shape[1] + 1))[1:], []
    for j in range(M.shape[1]):
        top = len(pivots)
        if (row := next((i for i in range(top, len(table)) if table[i, j]), None)) is not None:
            table[[top, row]] = table[[row, top]]
            table[top] = table[top] / table[top, j]
            others = np.arange(len(table)) != top
            table[others] -= np.outer(table[others, j], table[top])
            pivots.append(j)
    x[pivots] = table[: len(pivots), -1]
    return None if table[len(pivots) :, -1].any() else x


def objective(model, lam, A, b, x):
    x, lam = rational(x), Fraction(lam)
    r = rational(b) - rational(A) @ x
    squares = r @ r
    values = abs(r).sum(), squares, abs(r).max(), squares + lam * (x @ x), squares + lam * abs(x).sum()
    return values[MODELS.index(model)]


def _candidates(model, lam, A, b):
    (m, n), G = A.shape, A.T @ A
    if model == "l2":  # the solution of least norm, which is the one promised
        yield G @ solve_exactly(G @ G, A.T @ b)
    elif model == "ridge":
        yield solve_exactly(G + rational(np.eye(n)) * lam, A.T @ b)
    elif model == "lasso":
        for signs in map(np.array, product((-1, 0, 1), repeat=n)):
            yield solve_exactly(G * (signs != 0) * (signs != 0)[:, None], (A.T @ b - lam / 2 * signs) * (signs != 0))
    elif model == "l1":
        for rows in (list(each) for size in range(1, n + 1) for each in combinations(range(m), size)):
            yield solve_exactly(A[rows], b[rows])
    else:
        for rows in (list(each) for size in range(1, n + 2) for each in combinations(range(m), size)):
            # The worst rows balance: the signs of their residuals are those of a dependence between them.
            weights = solve_exactly(A[rows[1:]].T, -A[rows[0]])
            if weights is not None:
                signs = [1, *((w > 0) - (w < 0) for w in weights)]
                found = solve_exactly(np.column_stack([A[rows], rational(signs)]), b[rows])
                yield None if found is None else found[:-1]
        yield solve_exactly(G, A.T @ b)


def optimum(model, lam, A, b):
    """The optimal value and a point that reaches it."""
    points = [x for x in _candidates(model, Fraction(lam), rational(A), rational(b)) if x is not None]
    points.append(rational(np.zeros(A.shape[1])))
    return min(((objective(model, lam, A, b, x), x) for x in points), key=lambda pair: (pair[0], abs(pair[1]).sum()))


def awkward(seed):
    """A model, λ, A and b: with wild units, offsets, near and exact dependence, ties, outliers or exact fits."""
    rng = np.random.default_rng(seed)
    m, n = rng.integers(1, 8), rng.integers(1, 4)
    A, b = rng.normal(size=(m, n)), rng.normal(size=m)
    for twist in rng.choice(9, rng.integers(0, 4), replace=False):
        big, j = 10.0 ** rng.integers(2, 10), rng.integers(n)
        if twist == 0:
            A, b = (2 * A).round(), (2 * b).round()
        elif twist == 1:
            A[:, j] = A[:, 0] * 2
        elif twist == 2:
            A[:, j] = A[:, 0] + rng.normal(size=m) / big
        elif twist == 3:
            A[:, 0], A[:, -1] = 1, A[:, -1] + big
        elif twist == 4:
            A[:, 0], b = 1, b + big
        elif twist == 5:
            b[0] *= big
        elif twist == 6:
            b = A @ rng.normal(size=n) + rng.choice([0, 1 / big]) * rng.normal(size=m)
        elif twist == 7:
            A[0] *= big ** rng.choice([-0.5, 0.5])
        else:
            A[:, j] *= rng.random(m) < 0.3
    units = 2.0 ** (rng.integers(-40, 41, n + 1) * rng.integers(2))
    return MODELS[seed % 5], 10.0 ** (rng.uniform(-12, 12) * rng.choice([0.1, 1])), A * units[:n], b * units[n]


def spec_of(model, lam):
    return getattr(cf, model)(lam) if model in ("ridge", "lasso") else getattr(cf, f"{model}_regression")()


def fault(seed, solver="auto"):
    """What is wrong with convexfit's answer to an awkward problem; None if nothing is."""
    model, lam, A, b = awkward(seed)
    return fault_of(cf.solve(spec_of(model, lam), A, b, solver=solver), model, lam, A, b)


def fault_of(fit, model, lam, A, b):
    """What is wrong with a fit to any tiny problem; None if nothing is."""
    best, x = optimum(model, lam, A, b)
    # Storing the optimum in float64 moves each residual by a few roundings of its terms.
    slack = 16 * np.finfo(float).eps * (abs(A) @ abs(x.astype(float)) + abs(b))
    allowed = 1e-8 * best + {"l1": slack.sum(), "linf": slack.max()}.get(model, slack @ slack)
    reached = objective(model, lam, A, b, fit.coef)
    return f"{model} reached {float(reached)}, but {float(best)} is possible" if reached - best > allowed else None
