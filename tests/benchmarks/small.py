"""Small fits, whose time is mostly fixed cost: each basic kind, with and without its own method."""

from unittest.mock import patch

import numpy as np

import convexfit as cf
from convexfit.solvers import strategies

from .harness import timed, workload

SIZES = (10, 2), (60, 10), (150, 20), (500, 30), (3000, 5)
SPECS = {
    "least squares": cf.l2_regression(),
    "ridge, intercept": cf.ridge(1, intercept=True),
    "lasso": cf.lasso(3),
    "L1": cf.l1_regression(),
    "quantile, intercept": cf.quantile_regression(0.8, intercept=True),
    "L∞": cf.linf_regression(),
    "Huber": cf.Spec(cf.Huber(0.3)),
    "non-negative": cf.l2_regression(constraints=cf.Bounds(lower=0)),
    "simplex": cf.l2_regression(constraints=[cf.Bounds(lower=0), cf.SumTo(1)]),
}


def milliseconds(spec, A, b):
    return 1e3 * timed(lambda: cf.solve(spec, A, b)).seconds


@workload
def small_fits(rng):
    designs = [rng.normal(size=size) for size in SIZES]
    cases = [(A, np.mean(A[:, :3], axis=1) + 0.3 * rng.normal(size=len(A))) for A in designs]
    print(f"{'ms (by the general solvers)':<28}" + "".join(f"{f'{m} × {n}':>16}" for m, n in SIZES))
    for name, spec in SPECS.items():
        own = [milliseconds(spec, *case) for case in cases]
        with patch.object(strategies, "small_first", lambda problem: ()):
            general = [milliseconds(spec, *case) for case in cases]
        print(f"{name:<28}" + "".join(f"{a:>9.2f} ({b:.2f})" for a, b in zip(own, general, strict=True)), flush=True)
