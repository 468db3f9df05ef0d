"""Signals, where A is the identity: monotone fits, total variation, trends and images."""

import time
import tracemalloc

import numpy as np
import scipy.sparse as sp
from scipy.optimize import isotonic_regression

import convexfit as cf

from .harness import race, timed, workload
from .peers import installed

POINTS = 10**6
SQUARES, STEPS = cf.SumSquares(), cf.Difference(1)


def fitted(spec, y, **options):
    A = sp.eye_array(len(y), format="csr")
    return lambda: cf.solve(spec, A, y, **options).coef


def noisy_curve(rng):
    t = np.linspace(0, 1, POINTS)
    return np.log1p(9 * t) + 0.1 * np.sin(12 * t) + 0.3 * rng.normal(size=POINTS)


@workload
def monotone(rng):
    y, spec = noisy_curve(rng), cf.l2_regression(constraints=cf.Linear(STEPS, lower=0))
    peers = {"scipy": lambda: isotonic_regression(y).x}
    race("isotonic, 10⁶ points", fitted(spec, y), peers, lambda x: (y - x) @ (y - x))


@workload
def steps(rng):
    y, lam = np.cumsum(rng.normal(size=POINTS) * (rng.random(POINTS) < 0.002)) + rng.normal(size=POINTS), 30
    condat = installed("TVDCondat2013")
    race(
        "steps, 10⁶ points",
        fitted(cf.Spec(SQUARES, cf.Norm1(operator=STEPS), lam), y),
        {"Condat's code": condat and (lambda: condat.tvd_2017(y, lam / 2))},
        lambda x: (y - x) @ (y - x) + lam * abs(np.diff(x)).sum(),
    )


@workload
def variation(rng):
    """Total variation, and small changes to it."""
    y, w, term = noisy_curve(rng), np.maximum(rng.normal(1, 1, POINTS), 0), cf.Norm1(operator=STEPS)
    plain = cf.Spec(SQUARES, term, 30)
    calls = {
        "plain": fitted(plain, y),
        "weights, some 0": fitted(plain, y, weights=w),
        "weights on the differences": fitted(cf.Spec(SQUARES, cf.Norm1(operator=STEPS, weights=w[1:]), 30), y),
        "as a sparse matrix": fitted(cf.Spec(SQUARES, cf.Norm1(operator=STEPS.matrix(POINTS)), 30), y),
        "bounds": fitted(cf.Spec(SQUARES, term, 30, constraints=cf.Bounds(0.5, 2)), y),
        "fused lasso": fitted(cf.Spec(SQUARES, term + 0.02 * cf.Norm1(), 30), y),
        "ridge": fitted(cf.Spec(SQUARES, term + 0.02 * SQUARES, 30), y),
    }
    print("total variation, 10⁶ points")
    for name, call in calls.items():
        call()
        print(f"    {name:<34}{timed(call).seconds * 1e3:>10.2f} ms", flush=True)


@workload
def picture(rng):
    side = 128
    step, same = STEPS.matrix(side), sp.eye_array(side)
    edges = sp.vstack([sp.kron(step, same), sp.kron(same, step)], format="csr")
    radii = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, side)] * 2))
    y, spec = np.floor(3 * radii).ravel() + 0.5 * rng.normal(size=side**2), cf.Spec(SQUARES, cf.Norm1(operator=edges))

    def plain_cvxpy():
        problem = cf.build(spec, sp.eye_array(side**2), y)
        problem.solve(solver="CLARABEL")
        return problem.var_dict["coef"].value

    race("image, 128²", fitted(spec, y), {"cvxpy": plain_cvxpy}, lambda x: (y - x) @ (y - x) + abs(edges @ x).sum())
    lams = np.geomspace(30, 0.1, 30)
    alone = [fitted(cf.Spec(SQUARES, spec.penalty, lam), y) for lam in lams]
    peers = {"convexfit, each λ alone": lambda: [call() for call in alone]}
    race("a path of 30 λ on it", lambda: cf.path(spec, sp.eye_array(side**2, format="csr"), y, lams=lams), peers)


@workload
def orders(rng):
    """Time and peak memory of differences of order 1 to 4."""
    y = noisy_curve(rng)
    for order in 1, 2, 3, 4:
        D = cf.Difference(order)
        specs = {
            "L1": cf.Spec(SQUARES, cf.Norm1(operator=D), 100.0**order),
            "squares": cf.Spec(SQUARES, cf.SumSquares(operator=D), 1e4**order),
            "constraint": cf.l2_regression(constraints=cf.Linear(D, lower=0)),
        }
        for name, spec in specs.items():
            tracemalloc.start()
            start, outcome = time.process_time(), "certified"
            try:
                fitted(spec, y)()
            except cf.SolveError:
                outcome = "refused"
            seconds, megabytes = time.process_time() - start, tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"order {order}, {name:<12}{seconds:>8.2f} s{megabytes:>8.0f} MB  {outcome}", flush=True)
