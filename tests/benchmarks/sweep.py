"""Look for speed cliffs: every built-in loss, penalty and constraint together, on four shapes of simulated data.

A case is flagged if it is slower than plain cvxpy with Clarabel, or over 5 times slower than the same spec with its
penalty or its constraint removed. A path or a cross-validation is set against as many plain solves as it has fits.
"""

import itertools
import time

import numpy as np
import scipy.sparse as sp

import convexfit as cf
from tests.samples import correlated

from .harness import workload

PATIENCE = 3  # seconds for one fit
CLIFF = 5
NOTICEABLE = 0.02  # seconds; a case that takes less is flagged by neither rule
SHARES, FOLDS = np.geomspace(2, 0.25, 6), 3  # of λ on a path, and the folds of a cross-validation
LOSSES = {
    "squares": cf.SumSquares(), "L1": cf.Norm1(), "L2": cf.Norm2(), "L∞": cf.NormInf(), "Huber": cf.Huber(1),
    "quantile": cf.Quantile(0.8),
}  # fmt: skip
CONSTRAINTS = {
    "": [],
    "signs": [cf.Bounds(lower=0)],
    "simplex": [cf.Bounds(lower=0), cf.SumTo(1)],
    "monotone": [cf.Linear(cf.Difference(1), lower=0)],
    "ball": [cf.AtMost(cf.Norm1(), 3)],
}


def penalties(n):
    return {
        "": None,
        "ridge": cf.SumSquares(),
        "lasso": cf.Norm1(),
        "groups": cf.GroupNorm(np.array_split(np.arange(n), n // 4)),
        "fused": cf.Norm1(operator=cf.Difference(1)),
        "L∞": cf.NormInf(),
    }


def typical_lam(loss, A, b):
    """A tenth of the largest entry of the loss's gradient at 0."""
    slopes = {"squares": 2 * b, "L2": b / np.linalg.norm(b), "L∞": np.sign(b) * (abs(b) == abs(b).max())}
    return 0.1 * abs(slopes.get(loss, np.sign(b)) @ A).max()


def seconds(call):
    """The CPU time of the better of two runs, or of one long one. Infinite for a refusal."""
    times = []
    while len(times) < 2 and sum(times) < 0.1:
        start = time.process_time()
        try:
            call()
        except cf.SolveError:
            return np.inf
        times.append(time.process_time() - start)
    return min(times)


def calls(spec, A, b):
    """Each way in, with the number of fits that it makes."""
    yield "solve", 1, lambda: cf.solve(spec, A, b, time_limit=PATIENCE)
    if spec.penalty is not None:
        lams = spec.lam * SHARES
        yield "path", len(lams), lambda: cf.path(spec, A, b, lams=lams)
        yield "cross_validate", FOLDS * len(lams) + 1, lambda: cf.cross_validate(spec, A, b, lams=lams, folds=FOLDS)


def sweep(title, A, b):
    ours, flags, ratios = {}, [], []
    cf.solve(cf.l2_regression(), A, b)  # so that the first case does not pay for the imports
    for (loss, term), (penalty, extra), (limit, rules) in itertools.product(
        LOSSES.items(), penalties(A.shape[1]).items(), CONSTRAINTS.items()
    ):
        spec = cf.Spec(term, extra, typical_lam(loss, A, b) if extra else 1.0, rules)
        plain = seconds(lambda spec=spec: cf.build(spec, A, b).solve(solver="CLARABEL", time_limit=PATIENCE))
        for way, fits, call in calls(spec, A, b):
            ours[way, loss, penalty, limit] = own = seconds(call)
            simpler = [ours.get(key, np.inf) for key in ((way, loss, "", limit), (way, loss, penalty, ""))]
            ratios.append(fits * plain / own)
            if own > NOTICEABLE and (ratios[-1] < 1 or own > CLIFF * min(simpler)):
                flags.append((ratios[-1], own / min(simpler), own, " ".join(filter(None, (way, loss, penalty, limit)))))
            if own == np.inf:
                break
    slower = sum(ratio < 1 for ratio, *_ in flags)
    print(f"{title}: {len(ratios)} cases, median {np.median(ratios):.1f}x plain; {len(flags)} flagged, {slower} slower")
    for ratio, cliff, own, name in sorted(flags):
        print(f"    {name:<44}{own * 1e3:>9.0f} ms{ratio:>8.2f}x plain{cliff:>8.1f} times the simpler spec", flush=True)


@workload
def sweep_tall(rng):
    sweep("Tall, 2,000 × 16", *correlated(2000, 16, rng))


@workload
def sweep_wide(rng):
    sweep("Wide, 40 × 400", *correlated(40, 400, rng))


@workload
def sweep_square(rng):
    sweep("Square, 120 × 100", *correlated(120, 100, rng))


@workload
def sweep_sparse(rng):
    A = sp.csr_array(sp.random(600, 300, 0.015, random_state=rng, data_rvs=rng.standard_normal))
    sweep("Sparse, 600 × 300", A, A @ rng.normal(size=300) + rng.normal(size=600))
