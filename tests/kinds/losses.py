"""Labels and counts: every penalty and constraint, and the cases in which an optimum only just exists, or does not."""

from decimal import Decimal, localcontext
from fractions import Fraction

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import expit, xlogy

import convexfit as cf
from tests import catalogue
from tests.catalogue import pick
from tests.exact import rational
from tests.twins import Twin

from .trial import Trial, against_optimum

LARGE = [(10_000, 3), (12_000, 8), (30, 400), (300, 100)]
PLAIN_LOSSES = {
    "Logistic": lambda eta, b, w: w @ cp.logistic(cp.multiply(-b, eta)),
    "Hinge": lambda eta, b, w: w @ cp.pos(1 - cp.multiply(b, eta)),
    "Poisson": lambda eta, b, w: w @ (cp.exp(eta) - cp.multiply(b, eta) + xlogy(b, b) - b),
}


def targets(rng, loss, eta):
    """Simulated labels of both classes, or counts."""
    if loss == "Poisson":
        return rng.poisson(np.exp(np.clip(eta, -6, 4))).astype(float)
    b = np.where(rng.random(len(eta)) < expit(eta), 1.0, -1.0)
    b[0] = -b[1] if (b == b[0]).all() else b[0]
    return b


def can_run_away(loss, design, b, limits=lambda d: []):
    """By a linear program: whether a direction within the limits lowers some row's loss for ever, and raises none."""
    sides = b if loss == "Logistic" else -1.0 * (b == 0)
    if loss == "Hinge" or not sides.any():
        return False
    d, heights = cp.Variable(design.shape[1]), abs(design).max(axis=0) + ~design.any(axis=0)
    moves = (design / heights) @ d
    rows = [cp.multiply(sides, moves) >= 0, cp.abs(moves) <= abs(sides)]
    program = cp.Problem(cp.Maximize(sides @ moves), [*rows, *limits(d / heights)])
    return program.solve("HIGHS" if program.is_lp() else "CLARABEL") > 0.5


def recession_cone(penalty, constraint, rows, d):
    """The directions in which the catalogue's penalty does not grow, and its constraint is never left."""
    n = d.size
    flat = {"none": [], "some": [d[1::2] == 0] if n > 1 else [], "smooth": [d == d[0]]}.get(penalty, [d == 0])
    if constraint == "none" or (n < 3 and constraint in ("cone", "exp", "psd", "rising", "linear")):
        return flat
    return (
        flat
        + {
            "positive": lambda: [d >= 0],
            "rising": lambda: [cp.diff(d) >= 0],
            "linear": lambda: [rows[::2] @ d == 0, rows[1] @ d >= 0],
            "cone": lambda: [cp.norm2(d[1:3]) <= d[0]],
            "exp": lambda: [d[:3] <= 0],
            "psd": lambda: [cp.norm2(cp.hstack([2 * d[1], d[0] - d[2]])) <= d[0] + d[2]],
        }.get(constraint, lambda: [d == 0])()
    )


def classes_or_counts(rng, shapes=catalogue.SMALL[2:]):
    """The catalogue's data, penalties and constraints, with units and offsets on the columns."""
    (m, n), loss = pick(rng, shapes), pick(rng, ["Logistic", "Logistic", "Poisson", "Poisson", "Hinge"])
    kinds = [pick(rng, each) for each in (catalogue.DATA, catalogue.PENALTIES, catalogue.CONSTRAINTS)]
    A, eta = catalogue.make_data(rng, kinds[0], m, n)
    b, intercept = targets(rng, loss, eta * pick(rng, [0.3, 1, 3])), bool(rng.integers(2))
    weights = pick(rng, [None, None, rng.integers(0, 4, m) + np.eye(1, m)[0], rng.lognormal(0, 1.5, m)])
    lam = 10 ** pick(rng, [rng.uniform(-2, 1.5)] * 3 + [rng.uniform(-4, 5)])
    units, offsets = 2.0 ** (rng.integers(-40, 41, n) * rng.integers(2)), np.zeros(n)
    if intercept and kinds[0] not in ("sparse", "duplicates") and rng.random() < 0.3:
        offsets = 10.0 ** rng.integers(0, 7, n) * (rng.random(n) < 0.5)
        A = (A + offsets) - offsets
    rows, inside = rng.normal(size=(3, n)), rng.normal(size=n) / np.sqrt(n)
    penalty, plain_penalty = catalogue.make_penalty(kinds[1], units)
    constraints, plain_constraints = catalogue.make_constraints(kinds[2], units, rows, inside)

    w = np.ones(m) if weights is None else weights
    design, counted = (np.column_stack([A, np.ones(m)]) if intercept else A)[w > 0], w > 0
    twin = Twin(
        design.shape[1],
        lambda z: PLAIN_LOSSES[loss](design @ z, b[counted], w[counted]) + lam * plain_penalty(z[:n]),
        lambda z: plain_constraints(z[:n]),
        size=w.sum() * (1 if offsets.any() else 0.01),
    )

    def fault(fit):
        point = fit.coef * units
        if intercept:
            point = np.append(point, float(Fraction(fit.intercept) + rational(offsets) @ rational(point)))
        return twin.fault(point, fit.objective, fit.certificate.lower_bound)

    runs_away = can_run_away(loss, design, b[counted], lambda d: recession_cone(*kinds[1:], rows, d[:n]))
    name = (
        f"{m}x{n} {loss}, {', '.join(kinds)}, lam {lam:.1g}"
        + ", intercept" * intercept
        + ", offsets" * bool(offsets.any())
    )
    given = (A + offsets) * units
    spec = cf.Spec(getattr(cf, loss)(), penalty, lam, constraints, intercept)
    is_own = kinds[2] in ("cone", "exp", "psd")
    given = sp.csr_array(given) if kinds[0] == "sparse" else given
    return Trial(name, spec, given, b, fault, is_own, has_optimum=not runs_away, weights=weights)


def newton_in_decimals(loss, design, b, ridge, start):
    """The objective at `start`, and the optimum that Newton's method reaches from there with 80 digits.

    Last comes how far each of the optimum's entries can move within the theorem's backward error.
    """
    with localcontext(prec=80, Emax=10**15, Emin=-(10**15)):
        A, b, ridge, z = (np.vectorize(Decimal, otypes=[object])(each) for each in (design, b, ridge, start))

        def objective(z):
            eta = A @ z
            if loss == "Logistic":
                return sum((1 + each.exp()).ln() for each in -b * eta) + ridge @ z**2
            return (
                sum(e.exp() - c * e + (c * c.ln() - c if c else 0) for e, c in zip(eta, b, strict=True)) + ridge @ z**2
            )

        reached = objective(z)
        for _ in range(3):
            if loss == "Logistic":
                other = 1 / (1 + np.exp(b * (A @ z)))
                slopes, curvatures = b * other, other * (1 - other)
            else:
                curvatures = np.exp(A @ z)
                slopes = b - curvatures
            hessian, gradient = (A.T * curvatures) @ A + np.diag(2 * ridge), slopes @ A - 2 * ridge * z
            system = np.column_stack([hessian, np.eye(len(z), dtype=object), gradient])
            for j in range(len(z)):
                system[j] = system[j] / system[j, j]
                system -= np.outer(system[:, j] * (np.arange(len(z)) != j), system[j])
            z = z + system[:, -1]
        doubt = (abs(system[:, len(z) : -1]) @ (abs(slopes) @ abs(A))).astype(float) * 64 * np.finfo(float).eps
        return float(reached), float(objective(z)), z.astype(float), doubt


def against_decimals(loss, A, b, lam):
    """For a fit with an intercept and any ridge. Its coefficients must be right too."""

    def fault(fit):
        design, point = np.column_stack([A, np.ones(len(b))]), np.append(fit.coef, fit.intercept)
        ridge, heights = np.append(np.full(A.shape[1], lam), 0.0), abs(design).max(axis=0)
        reached, best, optimum, doubt = newton_in_decimals(loss, design, b, ridge, point)
        if (
            not (error := ((abs(point - optimum) - doubt) * heights).max() / max(abs(optimum * heights).max(), 1))
            <= 1e-6
        ):
            return f"the coefficients are off by {error:.1e}"
        # An exact fit has no relative gap. Its predictions are owed only to 32 roundings, as for any other loss.
        blur = 32 * np.finfo(float).eps * np.maximum(abs(design @ optimum), 1)
        floor = b @ blur**2 / 2 if loss == "Poisson" else 0.0
        return against_optimum(fit, reached, best, 1e-8 * best + floor, 100 * best + 1e10 * floor)

    return fault


def categories(rng):
    """A factor with a rare level, which may be the baseline. Another column may put that level's rows far out."""
    loss, m, levels = pick(rng, ["Logistic", "Poisson"]), pick(rng, [40, 100, 300]), rng.integers(2, 5)
    rare, count, far = rng.integers(levels), rng.integers(1, 5), pick(rng, [0, 0, 30, 300])
    level = np.append(np.full(count, rare), (rare + 1 + rng.integers(levels - 1, size=m - count)) % levels)
    t = rng.normal(size=m)
    t[:count] -= far
    b = targets(rng, loss, t)
    b[:count] = -1 if loss == "Logistic" else 0
    if not far and rng.random() < 0.4:
        b[0] = 1
    A, lam = (
        np.column_stack([t, np.eye(levels)[level][:, 1:]]) * 2.0 ** rng.integers(-5, 6, levels),
        pick(rng, [0, 0, 1e-9]),
    )
    runs_away = not lam and can_run_away(loss, np.column_stack([A, np.ones(m)]), b)
    name = f"{m} rows, {loss}, level {rare} of {levels} in {count} rows at {-far}, lam {lam:g}"
    spec = cf.Spec(getattr(cf, loss)(), cf.SumSquares(), lam, intercept=True)
    return Trial(name, spec, A, b, against_decimals(loss, A, b, lam), has_optimum=not runs_away)


def nearly_separated(rng):
    """Two classes split by a line: with a gap, with ties on it, or with one pair that overlaps by very little."""
    m, overlap, lam = (
        pick(rng, [6, 30, 200]),
        pick(rng, [-0.5, 0, 2.0**-7, 2.0**-15, 2.0**-25]),
        pick(rng, [0, 0, 1e-6, 1e-14]),
    )
    t = np.append([overlap, -overlap], np.resize([-1, 1], m - 2) * rng.integers(1, 100, m - 2))
    b = np.resize([-1.0, 1.0], m)
    A = (t[:, None] + pick(rng, [0, 3, 1000])) * 2.0 ** rng.integers(-10, 11)
    spec = cf.Spec(cf.Logistic(), cf.SumSquares(), lam, intercept=True)
    name = f"{m} rows, overlap {overlap:.0e}, lam {lam:g}"
    return Trial(name, spec, A, b, against_decimals("Logistic", A, b, lam), has_optimum=overlap > 0 or lam > 0)


def extreme_counts(rng):
    """Counts in any units, at a high level, with no noise, or with a huge one that may have a column to itself."""
    m, kind = pick(rng, [12, 60]), pick(rng, ["units", "level", "exact", "huge", "huge apart"])
    A = rng.normal(size=(m, 3))
    eta = 1 + A @ rng.normal(0, 0.5, 3)
    b = rng.poisson(np.exp(eta)) + 1.0 * (np.arange(m) < 6)
    if kind == "units":
        b *= 10.0 ** rng.integers(-40, 41)
    elif kind == "level":
        b = rng.poisson(10.0 ** rng.integers(4, 13) * np.exp(eta * pick(rng, [0, 1e-5, 1]))).astype(float)
    elif kind == "exact":
        b = np.exp(eta * pick(rng, [0, 1, 5]))
    else:
        b[0] = 10.0 ** rng.integers(4, 13)
        A[:, 0] = np.eye(1, m)[0] if kind == "huge apart" else A[:, 0]
    name, spec = f"{m} rows, {kind}, up to {b.max():.0e}", cf.Spec(cf.Poisson(), intercept=True)
    return Trial(name, spec, A, b, against_decimals("Poisson", A, b, 0.0))
