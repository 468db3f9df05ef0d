"""Penalties with a centre, and images."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import convexfit as cf
from tests.catalogue import pick
from tests.twins import Twin, image_differences

from .trial import Trial

LOSSES = [
    (cf.SumSquares(), cp.sum_squares),
    (cf.SumSquares(), cp.sum_squares),
    (cf.Huber(0.5), lambda r: cp.sum(cp.huber(r, 0.5))),
    (cf.Norm1(), cp.norm1),
    (cf.Norm2(), cp.norm2),
]


def _term(rng, n):
    """A term with a centre, and its plain form, which takes x and the columns' spreads."""
    groups = [list(each) for each in np.array_split(np.arange(n), 3)]
    term, plain = pick(
        rng,
        [
            (cf.Norm1(), cp.norm1),
            (cf.Norm1(), cp.norm1),
            (cf.SumSquares(), cp.sum_squares),
            (cf.SumSquares(), cp.sum_squares),
            (cf.Norm2(), cp.norm2),
            (cf.NormInf(), lambda v: cp.max(cp.abs(v))),
            (cf.Quantile(0.2), lambda v: cp.sum(cp.maximum(0.2 * v, -0.8 * v))),
            (cf.Norm1(on=list(range(1, n))), lambda v: cp.norm1(v[1:])),
            (cf.Norm1(operator=cf.Difference(1)), lambda v: cp.norm1(cp.diff(v))),
            (cf.SumSquares(operator=cf.Difference(2)), lambda v: cp.sum_squares(cp.diff(v, 2))),
            (cf.GroupNorm(groups), lambda v: sum(cp.norm2(v[each]) for each in groups)),
        ],
    )
    centre = rng.normal(size=n) * pick(rng, [0, 1, 1, 1, rng.random(n) < 0.5])
    given = centre if term.on is None else centre[1:]
    return replace(term, center=given), lambda x, spreads=1.0: plain(cp.multiply(spreads, x - centre))


def _against(twin, intercept):
    def fault(fit):
        point = np.append(fit.coef, [fit.intercept] * intercept)
        return twin.fault(point, fit.objective, fit.certificate.lower_bound)

    return fault


def centred(rng):
    """One or two terms, each with a centre of its own, and at times a budget with another."""
    (m, n), (loss, plain_loss) = pick(rng, [(30, 6), (30, 6), (200, 12), (8, 20), (12, 120)]), pick(rng, LOSSES)
    A, lam = rng.normal(size=(m, n)) * rng.uniform(0.3, 3, n), 10 ** rng.uniform(-1.5, 2.5)
    b = A @ rng.normal(size=n) + rng.normal(size=m)
    intercept, standardize = (bool(each) for each in rng.random(2) < 0.35)
    terms, spreads = [_term(rng, n) for _ in range(pick(rng, [1, 1, 2]))], A.std(axis=0) if standardize else 1.0
    budget, plain_budget = _term(rng, n)
    constraints, plain_constraints = pick(
        rng,
        [([], lambda x: [])] * 3
        + [
            ([cf.Bounds(-0.3, 0.7)], lambda x: [x >= -0.3, x <= 0.7]),
            ([cf.Bounds(lower=0), cf.SumTo(1)], lambda x: [x >= 0, cp.sum(x) == 1]),
            ([cf.AtMost(budget, 1.5)], lambda x: [plain_budget(x) <= 1.5]),
        ],
    )

    def objective(z):
        return plain_loss(b - A @ z[:n] - (z[n] if intercept else 0)) + lam * sum(f(z[:n], spreads) for _, f in terms)

    spec = cf.Spec(loss, sum(term for term, _ in terms), lam, constraints, intercept, standardize)
    twin = Twin(n + intercept, objective, lambda z: plain_constraints(z[:n]))
    return Trial(f"{m}x{n} {spec}", spec, pick(rng, [A, A, sp.csr_array(A)]), b, _against(twin, intercept))


def image(rng):
    """Blocks under noise, with some pixels missing."""
    shape, order = pick(rng, [(6, 9), (12, 5), (1, 20), (2, 10), (3, 4, 5)]), pick(rng, [1, 1, 2])
    (loss, plain_loss), n, lam = pick(rng, LOSSES[:4]), np.prod(shape), 10 ** rng.uniform(-2, 1.5)
    b = (np.indices(shape).sum(axis=0) // 4 % 2 + 0.3 * rng.normal(size=shape)).ravel()
    kept, centre = rng.random(n) < pick(rng, [1, 1, 0.7]), pick(rng, [0.0, 0.0, rng.normal(size=n)])
    kind, plain = pick(rng, [(cf.Norm1, cp.norm1), (cf.Norm1, cp.norm1), (cf.SumSquares, cp.sum_squares)])
    bounds, plain_bounds = pick(rng, [([], lambda x: []), ([cf.Bounds(0, 1)], lambda x: [x >= 0, x <= 1])])
    spec = cf.Spec(loss, kind(operator=cf.Difference(order, shape=shape), center=centre), lam, bounds)
    D = image_differences(order, shape)
    twin = Twin(n, lambda x: plain_loss((b - x)[kept]) + lam * plain(D @ (x - centre)), plain_bounds)
    return Trial(f"{shape}, {kept.sum()} kept, {spec}", spec, None, b, _against(twin, False), weights=kept * 1.0)
