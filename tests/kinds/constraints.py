"""Constraints that leave no interior, that conflict, or that allow an exact fit."""

import cvxpy as cp
import numpy as np

import convexfit as cf
from tests import catalogue
from tests.catalogue import LOSSES, make_loss, pick
from tests.twins import Twin

from .trial import Trial, against_twin, from_case


def _wild_data(rng, n):
    m, spread = pick(rng, [3, 12, 40, 40]), pick(rng, [2, 4, 4, 6])
    return rng.normal(size=(m, n)) * 10.0 ** rng.integers(-spread, spread + 1, n), rng.normal(size=m)


def _face(rng, n, total):
    """A name, some columns, and constraints that hold x on the simplex of those columns if `total` is 1.

    If `total` is more, the constraints conflict.
    """
    order, count = rng.permutation(n).tolist(), rng.integers(1, n)
    free, rest = order[:count], order[count:]
    positive, whole, part = cf.Bounds(lower=0), cf.SumTo(1), cf.SumTo(total, on=free)
    factors = rng.integers(1, 9, len(rest)).astype(float)
    forms = {
        "nested": [whole, part, positive],
        "redundant": [whole, part, cf.SumTo(0, on=rest), cf.Linear(np.full(n, 3.0), 3, 3), cf.Bounds(0, 1)],
        "squeezed": [cf.Linear(np.ones(n), upper=1), cf.Linear(np.ones(count), lower=total, on=free), positive],
        "pinned": [whole, part, cf.Linear(factors, upper=0, on=rest), positive],
        "touching a ball": [cf.AtMost(cf.Norm1(), 1), part],
        "function": [lambda x: [cp.sum(x) == 1, cp.sum(x[free]) >= total, x >= 0]],
    }
    name = pick(rng, list(forms))
    return name, free, forms[name]


def consistent(rng):
    n, kind = rng.integers(3, 9), pick(rng, LOSSES)
    (A, b), (form, free, constraints), (loss, _, plain_loss) = _wild_data(rng, n), _face(rng, n, 1), make_loss(kind, 1)
    is_free, w = np.isin(np.arange(n), free), np.ones(len(b))

    def repair(point):
        point = np.maximum(point, 0) * is_free
        return point / point.sum() if point.any() else is_free / len(free)

    twin = Twin(
        n,
        lambda x: plain_loss(b - A @ x, w),
        lambda x: [x >= 0, cp.sum(x[free]) == 1, x[~is_free] == 0],
        scalings=(is_free / np.maximum(abs(A).max(axis=0), 1),),
        repair=repair,
    )
    spec = cf.Spec(loss, constraints=constraints)
    return Trial(f"{len(b)}x{n} {kind}, {form}", spec, A, b, against_twin(twin), form == "function")


def conflicting(rng):
    n, kind, margin = rng.integers(3, 9), pick(rng, LOSSES), 10.0 ** rng.integers(-6, 2)
    (A, b), (form, _, constraints) = _wild_data(rng, n), _face(rng, n, 1 + margin)
    if (choice := rng.random()) < 0.3:  # rows that sum to 0, with lower limits whose sum is positive
        rows, limits = rng.integers(-4, 5, (4, n)).astype(float), rng.integers(-4, 5, 4).astype(float)
        rows[:, 0], limits[-1] = [1, 1, 1, 0], margin - limits[:-1].sum()
        rows[-1], units = -rows[:-1].sum(axis=0), 2.0 ** rng.integers(-20, 21, 4)
        form, constraints = "rows that cancel", [cf.Linear(rows * units[:, None], lower=limits * units)]
    elif choice < 0.45:  # the shortest x that sums to 1 has a squared length of 1/n
        form, constraints = "ball and plane", [cf.SumTo(1), cf.AtMost(cf.SumSquares(), 1 / n / (1 + margin))]
    name, spec = (
        f"{len(b)}x{n} {kind}, {form}, by {margin:.0e}",
        cf.Spec(make_loss(kind, 1)[0], constraints=constraints),
    )
    return Trial(name, spec, A, b, lambda fit: "a conflict went unnoticed", form == "function", is_feasible=False)


def exact_fit(rng):
    """More columns than rows, and a point well inside the constraints with Ax = 0. So any tiny b is met exactly."""
    m, kind, unit = rng.integers(1, 16), pick(rng, LOSSES), 10.0 ** pick(rng, [0, 0, -2, rng.integers(-9, 10)])
    n = 2 * m + rng.integers(3, 20)
    A, inside = rng.normal(size=(m, n)), rng.dirichlet(np.full(n, 20))
    A = (A - (A @ inside)[:, None]) * unit
    level = pick(rng, [0, 0, 0, 1e-9, 1e-14, 1e-30])
    b = level * unit * pick(rng, [np.ones(m), rng.normal(size=m)])
    form, lower, upper = pick(rng, [("simplex", 0, np.inf), ("budget", -np.inf, np.inf), ("box", -1 / n, 4 / n)])
    constraints = [cf.SumTo(1)] if form == "budget" else [cf.SumTo(1), cf.Bounds(lower, upper)]
    loss, degree, _ = make_loss(kind, unit)

    def fault(fit):
        x, rounding = fit.coef, 1e-13 * abs(A).max() * abs(fit.coef).sum()
        if not (abs(x.sum() - 1) <= 1e-10 and lower <= x.min() and x.max() <= upper):
            return "a constraint is broken"
        if not (worst := abs(b - A @ x).max()) <= rounding:
            return f"a residual of {worst:.1e} is left where 0 is possible"
        if not fit.certificate.lower_bound <= rounding**degree:
            return f"the lower bound is {fit.certificate.lower_bound}, but 0 is possible"
        return None

    name = f"{m}x{n} {kind}, {form}, A of {unit:.0e}, b of {level:.0e} times that"
    return Trial(name, cf.Spec(loss, constraints=constraints), A, b, fault)


def groups_on_simplex(rng):
    (m, n), data = pick(rng, [(12, 6), (40, 9), (10, 30), (15, 45)]), pick(rng, ["gaussian", "sparse", "correlated"])
    (A, b), lam, is_uneven = catalogue.make_data(rng, data, m, n), 10 ** rng.uniform(-2, 2), bool(rng.integers(2))
    A, w = A * 10 ** (rng.uniform(-4, 4, n) * is_uneven), pick(rng, [None, rng.lognormal(0, 1.5, m)])
    loss, units = pick(rng, ["squares", *LOSSES]), 2.0 ** (rng.integers(-40, 41, n + 1) * rng.integers(2))
    name = f"{m}x{n} {data}, {loss}, lam {lam:.1g}" + ", uneven" * is_uneven
    rest = catalogue.neutral(n)[1:]
    return from_case(
        catalogue.Case(name, loss, "groups", "simplex", lam, False, data == "sparse", A, b, w, units, *rest)
    )
