"""Simulated data that the tests and benchmarks share."""

import numpy as np
import scipy.sparse as sp

TINY = np.array([[1.0, 0], [2, 1], [1, 3]]), np.array([4.0, 5, 7])
TINY_RIDGE = np.array([8210, 5360]) / 3661  # exact, for lam = 0.1


def noisy(m=50, n=5, seed=0):
    """Gaussian columns and heavy-tailed noise. `seed` may be a generator."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    return A, A @ rng.normal(size=n) + rng.standard_t(3, size=m)


def correlated(m, n, seed=0, rho=0.5):
    """Like `noisy`, with each column correlated with the one before."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(m, n))
    for j in range(1, n):
        A[:, j] = rho * A[:, j - 1] + np.sqrt(1 - rho**2) * A[:, j]
    return A, A @ rng.normal(size=n) + rng.standard_t(3, size=m)


def scattered(m, n, entries, seed=0):
    """A sparse matrix with entries at random places, and a noisy target."""
    rng = np.random.default_rng(seed)
    A = sp.csr_array((rng.standard_normal(entries), rng.integers([[m], [n]], size=(2, entries))), (m, n))
    return A, A @ (rng.standard_normal(n) * (rng.random(n) < 0.3)) + rng.standard_t(4, m) + 1


def labels_and_counts():
    """Simulated: columns of unlike spread, text labels, counts and row weights."""
    rng = np.random.default_rng(0)
    A = rng.normal(size=(120, 3)) * [1, 2, 0.5] + 0.3
    link = A @ [1.2, -0.4, 0] - 0.7
    labels = np.where(link + rng.logistic(size=120) > 0, "ill", "healthy")
    return A, labels, rng.poisson(np.exp(link / 2 + 1)), rng.uniform(0.5, 3, 120)
