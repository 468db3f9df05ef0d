"""Sparse recovery, least-norm solutions and the discrepancy principle on simulated data."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.optimize import brentq
from sklearn.linear_model import lars_path

import convexfit as cf

from .harness import race, workload

# Rows, columns and planted coefficients. The last two are too many to recover.
SHAPES = [
    (60, 200, 6),
    (200, 2000, 5),
    (200, 2000, 25),
    (500, 5000, 60),
    (1000, 3000, 250),
    (100, 1000, 40),
    (200, 2000, 80),
]


def planted(rng, m, n, k):
    A = rng.normal(size=(m, n))
    return A, A[:, rng.choice(n, k, replace=False)] @ rng.normal(size=k)


def ours(spec, A, b):
    return lambda: cf.solve(spec, A, b).coef


def pursuit(title, A, b, noise):
    """With noise, the peer is told the λ, and so need not search for it."""
    spec = cf.basis_pursuit(noise)
    alpha = abs((b - A @ cf.solve(spec, A, b).coef) @ A).max() / len(b) if noise else 0.0
    peers = {
        "lars_path": lambda: lars_path(A, b, method="lasso", alpha_min=alpha, max_iter=10**4, return_path=False)[2]
    }
    race(title, ours(spec, A, b), peers, lambda x: abs(x).sum() + 1e3 * max(np.linalg.norm(b - A @ x) - noise, 0))


@workload
def basis_pursuit(rng):
    for m, n, k in SHAPES:
        A, b = planted(rng, m, n, k)
        pursuit(f"Basis pursuit, {m} x {n}, {k} planted", A, b, 0)
        pursuit("  with noise", A, b + 0.1 * rng.normal(size=m), 0.1 * np.sqrt(m))


@workload
def least_norm(rng):
    A, b = planted(rng, 300, 3000, 3000)
    peers = {"lstsq": lambda: scipy.linalg.lstsq(A, b, lapack_driver="gelsy")[0]}
    race(
        "Least norm, 300 x 3000", ours(cf.Spec(cf.Within(cf.Norm2(), 0), cf.SumSquares()), A, b), peers, np.linalg.norm
    )


def discrepancy_by_search(solve, A, b, noise):
    return lambda: solve(np.exp(brentq(lambda t: np.linalg.norm(b - A @ solve(np.exp(t))) - noise, -12, 12, xtol=1e-8)))


@workload
def discrepancy(rng):
    t = np.linspace(0, 1, 400)
    A, noise, D = (
        np.exp(-(((t[:, None] - t) / 0.03) ** 2)) / 20,
        0.01 * rng.normal(size=400),
        np.diff(np.eye(400), 2, 0),
    )
    b, size, gram = A @ np.sin(9 * t**2) + noise, np.linalg.norm(noise), A.T @ A
    for name, L, operator in ("ridge", np.eye(400), None), ("second differences", D, cf.Difference(2)):
        spec, square = cf.Spec(cf.Within(cf.Norm2(), size), cf.SumSquares(operator=operator)), L.T @ L
        peer = discrepancy_by_search(lambda lam, M=square: np.linalg.solve(gram + lam * M, b @ A), A, b, size)
        race(f"Deblurring 400 points, {name}", ours(spec, A, b), {"brentq": peer}, lambda x, L=L: np.sum((L @ x) ** 2))
    y = np.repeat(rng.normal(size=50), 2000) + rng.normal(size=100_000)
    spec = cf.Spec(cf.Within(cf.SumSquares(), len(y)), cf.Norm1(operator=cf.Difference(1)))
    race("Steps in 100,000 points", ours(spec, sp.eye_array(len(y), format="csr"), y), {})
