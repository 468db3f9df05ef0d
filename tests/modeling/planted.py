"""Simulated cone programs in whole numbers whose optimum is 7 by construction, in awkward coordinates."""

import cvxpy as cp
import numpy as np

OPTIMUM = 7
# Each kind of cone with a slack and a dual that are orthogonal, and how to write it.
CONES = {
    "SOCP": ([5, 3, 4], [5, -3, -4], lambda e: cp.norm(e[1:]) <= e[0]),
    "EXP": ([0, 1, 1], [-1, -1, 1], lambda e: cp.ExpCone(e[0], e[1], e[2])),
    "POW": ([1, 1, 1], [1, 3, -4], lambda e: cp.PowCone3D(e[0], e[1], e[2], 0.25)),
    "SDP": ([1, 2, 4], [4, -4, 1], lambda e: cp.bmat([[e[0], e[1]], [e[1], e[2]]]) >> 0),
}
KINDS = ["LP", "QP", *CONES]
# An offset in half the variables, the range of the units in bits, and whether there are far bounds.
DISGUISES = {
    "plain": (0, 0, False),
    "units of 2^±40": (0, 40, False),
    "far bounds": (0, 0, True),
    "an offset of 1e6": (1e6, 0, False),
    "an offset of 1.7e9": (1.7e9, 0, False),
    "all three": (1.7e9, 40, True),
}


def planted(rng, kind, disguise):
    """The problem, and the unit of its objective."""
    offset, bits, has_bounds = DISGUISES[disguise]
    n = rng.integers(3, 9)
    column_units, row_units, unit = (np.exp2(rng.integers(-bits, bits + 1, size)) for size in (n, 2 * n, None))
    origin, y = offset * (rng.random(n) < 0.5) + rng.integers(-5, 6, n), cp.Variable(n)
    x = cp.multiply(column_units, y) - origin  # which is 0 at the optimum
    A, is_active = rng.integers(-4, 5, (2 * n, n)), rng.random(2 * n) < 0.5
    rules = [cp.multiply(row_units, A @ x + ~is_active * rng.integers(1, 5, 2 * n)) >= 0]
    cost = (is_active * rng.integers(0, 4, 2 * n)) @ A
    for _ in range(2 * (kind in CONES)):
        (slack, dual, write), B = CONES[kind], rng.integers(-3, 4, (3, n))
        rules.append(write(B @ x + slack))
        cost = cost + dual @ B
    if has_bounds:
        rules.append(cp.abs(x) <= 10.0 ** rng.choice([12, 15, 20, 30]))
    curve = cp.sum_squares(rng.integers(-2, 3, (n - 1, n)) @ x) if kind == "QP" else 0
    return cp.Problem(cp.Minimize(unit * (cost @ x + curve + OPTIMUM)), rules), unit


def is_right(found, unit):
    """Whether a solved problem has the optimum, to twice the default `tol` and the rounding that it owns up to."""
    return abs(found.objective / unit - OPTIMUM) <= 2e-6 * OPTIMUM + found.certificate.rounding / unit
