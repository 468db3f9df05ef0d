"""Each model family on each shape of data, beside plain cvxpy on the same problem, with no tuning to either."""

import numpy as np
import scipy.sparse as sp

import convexfit as cf
from convexfit.conic.backends import installed
from tests.samples import correlated

from .harness import timed, workload

PATIENCE = 10  # seconds that plain cvxpy gets


def families(A, b):
    n, lam = A.shape[1], 0.1 * abs(b @ A).max()
    slight, groups = 0.2 * abs(np.sign(b) @ A).max(), np.array_split(np.arange(n), max(n // 4, 1))
    return {
        "ridge": cf.ridge(lam),
        "lasso": cf.lasso(lam),
        "L1 + lasso": cf.Spec(cf.Norm1(), cf.Norm1(), slight),
        "L∞ + ridge": cf.Spec(cf.NormInf(), cf.SumSquares(), 0.1),
        "Huber + ridge": cf.Spec(cf.Huber(1), cf.SumSquares(), slight),
        "√lasso": cf.Spec(cf.Norm2(), cf.Norm1(), 2 * lam / np.linalg.norm(b)),
        "group lasso": cf.Spec(cf.SumSquares(), cf.GroupNorm(groups), 3 * lam),
        "fused": cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)) + cf.Norm1(), lam),
        "simplex": cf.l2_regression(constraints=[cf.Bounds(lower=0), cf.SumTo(1)]),
        "monotone quantile": cf.quantile_regression(0.8, constraints=[cf.Linear(cf.Difference(1), lower=0)]),
        "L1 ball": cf.l2_regression(constraints=[cf.AtMost(cf.Norm1(), 3)]),
    }


def plain_seconds(spec, A, b, weights, solver):
    def call():
        options = {"CLARABEL": "time_limit", "SCS": "time_limit_secs", "OSQP": "time_limit", "HIGHS": "time_limit"}
        problem = cf.build(spec, A, b, weights=weights)
        problem.solve(solver=solver, **({options[solver]: PATIENCE} if solver in options else {}))

    return timed(call, 0.3).seconds


def row(title, spec, A, b, weights=None, solver="auto"):
    try:
        ours = timed(lambda: cf.solve(spec, A, b, weights=weights, solver=solver), 0.3).seconds
    except cf.SolveError:
        ours = np.inf
    theirs = plain_seconds(spec, A, b, weights, "CLARABEL" if solver == "auto" else solver)
    print(
        f"    {title:<22}{ours * 1e3:>10.1f} ms   plain cvxpy{theirs * 1e3:>10.1f} ms{theirs / ours:>8.1f}x", flush=True
    )


def table(title, A, b, rng):
    """Every other family gets an intercept and weights, and every third has its data in the other memory order."""
    print(title)
    for i, (name, spec) in enumerate(families(A, b).items()):
        spec = cf.Spec(spec.loss, spec.penalty, spec.lam, spec.constraints, intercept=bool(i % 2))
        data = A if i % 3 else A.tocsc() if sp.issparse(A) else np.asfortranarray(A)
        row(name, spec, data, b, rng.uniform(0.5, 2, len(b)) if i % 2 else None)


@workload
def routes_small(rng):
    table("Small, 200 × 12", *correlated(200, 12, rng), rng)


@workload
def routes_square(rng):
    table("Square, 400 × 300", *correlated(400, 300, rng), rng)


@workload
def routes_tall(rng):
    table("Tall, 20,000 × 30", *correlated(20_000, 30, rng), rng)


@workload
def routes_wide(rng):
    table("Wide, 100 × 3000", *correlated(100, 3000, rng), rng)


@workload
def routes_sparse(rng):
    for m, n, density in ((4000, 600, 0.01), (1000, 5000, 0.001)):
        A = sp.csr_array(sp.random(m, n, density, random_state=rng, data_rvs=rng.standard_normal))
        table(f"Sparse, {m} × {n}, {density:.1%} filled", A, A @ rng.normal(size=n) + rng.normal(size=m), rng)


@workload
def routes_banded(rng):
    n = 20_000
    A, b = sp.eye_array(n, format="csr"), np.sin(np.linspace(0, 9, n)) + 0.3 * rng.normal(size=n)
    print("A signal of 20,000 points")
    row("total variation", cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)), 10), A, b)
    row("trend filter", cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(2)), 100), A, b)
    row("robust smoother", cf.Spec(cf.Norm1(), cf.SumSquares(operator=cf.Difference(2)), 1e4), A, b)
    row("isotonic", cf.l2_regression(constraints=[cf.Linear(cf.Difference(1), lower=0)]), A, b)


@workload
def routes_named(rng):
    tall, wide = correlated(20_000, 20, rng), correlated(100, 5000, rng)
    for solver in (each for each in installed() if each not in ("SCIP", "DAQP")):  # which take minutes here
        print(f"solver={solver!r}, beside the same solver through plain cvxpy")
        row("L1, 20,000 × 20", cf.l1_regression(), *tall, solver=solver)
        row("L∞, 20,000 × 20", cf.linf_regression(), *tall, solver=solver)
        row("ridge, 20,000 × 20", cf.ridge(1), *tall, solver=solver)
        row("lasso, 100 × 5000", cf.lasso(0.4 * abs(wide[1] @ wide[0]).max()), *wide, solver=solver)
