"""Every separable penalty and kind of bounds beside the plain lasso, on four shapes of data. Times are CPU seconds."""

import time
from functools import partial

import numpy as np
import scipy.sparse as sp

import convexfit as cf

from .harness import workload

GROUP_SIZE = 8
TIME_LIMIT = 10
CLIFF = 5  # a time this many times the lasso's is marked


def specs(n):
    """Each with an intercept."""
    groups = cf.GroupNorm(np.arange(n).reshape(-1, GROUP_SIZE).tolist())
    signs, box, ridge = cf.Bounds(lower=0), cf.Bounds(lower=-0.3, upper=0.3), 0.2 * cf.SumSquares()
    models = {
        "lasso": (cf.Norm1(), []),
        "non-negative lasso": (cf.Norm1(), [signs]),
        "lasso in a box": (cf.Norm1(), [box]),
        "free columns, signs": (cf.Norm1(on=range(GROUP_SIZE, n)), [signs]),
        "net in a box": (cf.Norm1() + ridge, [box]),
        "non-negative ridge": (cf.SumSquares(), [signs]),
        "groups": (groups, []),
        "groups, signs": (groups, [signs]),
        "groups in a box": (groups, [box]),
        "sparse groups": (0.5 * groups + 0.5 * cf.Norm1(), []),
        "groups and ridge": (groups + ridge, []),
    }
    return {
        name: partial(cf.Spec, cf.SumSquares(), penalty, constraints=bounds, intercept=True)
        for name, (penalty, bounds) in models.items()
    }


def seconds(call):
    start = time.process_time()
    try:
        call(time_limit=TIME_LIMIT)
    except cf.SolveError:
        return np.inf
    return time.process_time() - start


def sweep(name, A, rng):
    m, n = A.shape
    signal = A[:, :40] @ rng.standard_normal(40)
    b, weights = signal + signal.std() * rng.standard_normal(m) / 2 + 3, rng.uniform(0.5, 2, m)
    lams = 2 * abs((weights * (b - b.mean())) @ A).max() * np.geomspace(1, 0.03, 30)
    cf.path(cf.lasso(), A, b, lams=lams)  # so that no import is timed
    print(f"{name}, {m:,} × {n:,}: one fit, a path, three folds")
    plain = None
    for label, spec in specs(n).items():
        calls = [
            partial(cf.solve, spec(lams[-1]), A, b, weights=weights),
            partial(cf.path, spec(), A, b, weights=weights, lams=lams),
            partial(cf.cross_validate, spec(), A, b, weights=weights, lams=lams, folds=3),
        ]
        times = np.array([seconds(call) for call in calls])
        plain = times if plain is None else plain
        cells = (f"{each:8.3f}{' *' if each > CLIFF * own else '  '}" for each, own in zip(times, plain, strict=True))
        print(f"  {label:<22}", *cells, flush=True)


def correlated(rng, m, n):
    A = rng.standard_normal((m, n))
    A[:, 1:] += 0.7 * A[:, :-1]
    return A


@workload
def separable_wide(rng):
    sweep("Wide", correlated(rng, 150, 6000), rng)


@workload
def separable_square(rng):
    sweep("Square", correlated(rng, 800, 800), rng)


@workload
def separable_tall(rng):
    sweep("Tall", correlated(rng, 10_000, 320), rng)


@workload
def separable_sparse(rng):
    sweep("Sparse", sp.random_array((5000, 12_000), density=0.004, format="csc", rng=rng), rng)
