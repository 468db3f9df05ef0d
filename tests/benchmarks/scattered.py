"""Sparse data with scattered entries, whose factorisations fill in."""

import time

import numpy as np
import scipy.optimize
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr, norm

import convexfit as cf
from tests.samples import scattered

from .harness import race, workload
from .peers import installed, loosest

LOSSES = [cf.SumSquares(), cf.Huber(1), cf.Norm2(), cf.Norm1(), cf.Quantile(0.8), cf.NormInf()]


def outcome(spec, A, b, **options):
    """The seconds that a fit takes, and its solver or the start of its error."""
    start = time.perf_counter()
    try:
        result = cf.solve(spec, A, b, **options).solver
    except cf.SolveError as error:
        result = str(error)[:60]
    return f"{time.perf_counter() - start:>7.2f} s  {result}"


@workload
def scattered_ridge(rng):
    for size in (5000, 100_000):
        A, b = scattered(size, size, 10 * size, rng)
        race(
            f"ridge, {size:,} × {size:,}",
            lambda A=A, b=b: cf.solve(cf.ridge(1), A, b).coef,
            {"LSQR": lambda A=A, b=b: lsqr(A, b, damp=1)[0]},
            lambda x, A=A, b=b: np.sum((b - A @ x) ** 2) + x @ x,
        )


def documents(rng, m=20_000, n=50_000):
    """Simulated log word counts by Zipf's law, in documents of uneven length. The columns have unit length."""
    rows = np.repeat(np.arange(m, dtype=np.int32), 1 + rng.gamma(4, 18, m).astype(int))
    shares = (np.arange(n) + 20.0) ** -0.8
    columns = rng.choice(n, len(rows), p=shares / shares.sum()).astype(np.int32)
    A = sp.csc_array((np.log1p(rng.geometric(0.6, len(rows))), (rows, columns)), shape=(m, n))
    A.data /= np.repeat(norm(A, axis=0), np.diff(A.indptr))
    return A, A[:, :4000:8] @ rng.normal(0, 4, 500) + rng.normal(0, 0.5, m)


@workload
def documents_ridge(rng):
    A, b = documents(rng)

    def ours():
        return cf.solve(cf.ridge(1), A, b).coef

    def objective(x):
        return np.sum((b - A @ x) ** 2) + x @ x

    peer = loosest(lambda tol: lsqr(A, b, damp=1, atol=tol, btol=tol)[0], objective, objective(ours()))
    race("ridge, sparse 20,000 × 50,000", ours, {"LSQR": peer}, objective)


@workload
def documents_lasso(rng):
    A, b = documents(rng)
    lam = 0.1 * abs(b @ A).max()

    def ours():
        return cf.solve(cf.lasso(lam), A, b).coef

    def objective(x):
        return np.sum((b - A @ x) ** 2) + lam * abs(x).sum()

    def peer(module):
        def fit(tol):
            return module.Lasso(lam / (2 * len(b)), fit_intercept=False, tol=tol).fit(sp.csc_matrix(A), b).coef_

        return module and loosest(fit, objective, objective(ours()))

    peers = {"scikit-learn": peer(installed("sklearn.linear_model")), "celer": peer(installed("celer"))}
    race("lasso, sparse 20,000 × 50,000", ours, peers, objective)


@workload
def scattered_nonnegative(rng):
    A, b = scattered(60_000, 20_000, 1_000_000, rng)

    def both(x):
        r = A @ x - b
        return r @ r, 2 * (r @ A)

    options = {"jac": True, "method": "L-BFGS-B", "bounds": scipy.optimize.Bounds(0, np.inf)}
    race(
        "non-negative least squares, 60,000 × 20,000",
        lambda: cf.solve(cf.l2_regression(constraints=cf.Bounds(lower=0)), A, b).coef,
        {"L-BFGS-B": lambda: scipy.optimize.minimize(both, np.zeros(A.shape[1]), **options).x},
        lambda x: both(x)[0],
    )


@workload
def scattered_losses(rng):
    """Each loss is fitted or refused. `bounded` has an intercept and weights too."""
    (A, b), w = scattered(100_000, 100_000, 1_000_000, rng), rng.uniform(0.5, 2, 100_000)
    bounded = {"intercept": True, "constraints": cf.Bounds(lower=0)}
    for loss in LOSSES:
        lam = {cf.Norm2: len(b) ** -0.5, cf.NormInf: 0.01}.get(type(loss), 1.0)
        for name, spec in {
            "ridge": cf.Spec(loss, cf.SumSquares(), lam),
            "ridge, bounded": cf.Spec(loss, cf.SumSquares(), lam, **bounded),
            "lasso": cf.Spec(loss, cf.Norm1(), 3 * lam),
            "bounded": cf.Spec(loss, **bounded),
            "plain": cf.Spec(loss),
        }.items():
            result = outcome(spec, A, b, weights=w if spec.intercept else None)
            print(f"    {type(loss).__name__:<12}{name:<16}{result}", flush=True)


@workload
def scattered_time_limits(rng):
    """How long a limit of one second really takes, on shapes that lead to each kind of factorisation."""
    for m, n, entries in (6000, 6000, 60_000), (12_000, 12_000, 60_000), (100_000, 2900, 10**6), (1400, 10**5, 10**6):
        A, b = scattered(m, n, entries, rng)
        for name, spec in {
            "least squares": cf.l2_regression(),
            "L1": cf.l1_regression(),
            "L∞": cf.linf_regression(),
            "lasso": cf.lasso(0.01),
            "fused": cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1))),
            "groups": cf.Spec(cf.Huber(1), cf.GroupNorm(np.arange(n).reshape(-1, 10).tolist())),
            "simplex": cf.l2_regression(constraints=[cf.Bounds(lower=0), cf.SumTo(1)]),
        }.items():
            print(f"    {m:>8,} × {n:<8,}{name:<14}{outcome(spec, A, b, time_limit=1)}", flush=True)
