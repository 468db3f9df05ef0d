"""Trends built around a chosen optimum.

With D a difference operator, x minimises ‖b − x‖² + g(Dx) if 2(b − x) = Dᵀu for a subgradient u of g at Dx. So choose
u, then Dx to match, and then x and b, all in rational arithmetic. Rounding b by δ lowers the optimum below the
objective at x by at most ‖δ‖².
"""

from fractions import Fraction

import numpy as np
import scipy.sparse as sp
from scipy.special import betainc

import convexfit as cf
from tests.catalogue import pick
from tests.exact import rational

from .trial import Trial, against_optimum


def _noise_dual(rng, n, order):
    """The u for which Dᵀu is white noise, less its polynomial part."""
    t, noise = np.linspace(-1, 1, n), 0.2 * rng.normal(size=n)
    u = noise - np.polynomial.Legendre.fit(t, noise, order - 1)(t)
    for _ in range(order):
        u = -np.cumsum(u)[:-1]
    return u


def _smooth_dual(n, order, levels):
    """A u that starts and ends at 0, and moves through the levels smoothly enough that Dᵀu is small."""
    levels = np.array([0, *levels, 0])
    stops = np.linspace(-1, n - order, len(levels)).round()
    piece, share = np.divmod(np.interp(np.arange(n - order), stops, np.arange(len(levels))), 1)
    piece = piece.astype(int)
    return levels[piece] + np.diff(levels)[piece] * betainc(order, order, share)


def _dual(rng, form, n, order):
    """λ, u, and a vector of which any positive multiple may be Dx."""
    count = rng.integers(1, 1 + min(n // 8, 5))
    height = (n / (count + 1) / 3) ** order * 10 ** rng.uniform(-3, 0)
    jitter = rng.normal(size=n - order) * min(height, 0.2 / 2**order)
    if form == "sign":
        u = -np.maximum(_smooth_dual(n, order, height * (1 - np.arange(count) % 2)) + jitter, 0)
        return 1.0, u, (u == 0) * rng.random(len(u)) * (rng.random(len(u)) < 0.5)
    if form == "l1" and rng.integers(2):
        u = np.clip(_smooth_dual(n, order, height * rng.choice([-1, 1], count)) + jitter, -height, height)
        return height, u, np.sign(u) * (abs(u) == height) * (rng.random(len(u)) < 0.5)
    u = _noise_dual(rng, n, order)
    lam = abs(u).max() * pick(rng, [1, 10 ** rng.uniform(0, 3)])
    return lam, u, np.sign(u) * (abs(u) == lam)


def _integral(differences, order):
    """A rational x with these differences, less most of its polynomial part."""
    x = differences
    for _ in range(order):
        x = np.append(Fraction(0), np.cumsum(x))
    t = np.arange(len(x))
    return x - _polynomial(np.polyfit(t, x.astype(float), order - 1), len(x))


def _polynomial(coefficients, n):
    return np.polyval(rational(coefficients), np.arange(n).astype(object))


def trend(rng):
    n, order = pick(rng, [12, 30, 30, 60, 60, 100, 100, 200, 400]), int(rng.integers(1, 5))
    form = pick(rng, ["l1", "l1", "squares", "sign"])
    lam, u, bends = _dual(rng, form, n, order)
    if form == "squares":
        lam = 2.0 ** rng.integers(-3, 2 * order * np.log2(n / 2) + 4)
        x = _integral(rational(u / (2 * lam)), order)
    else:
        x = _integral(rational(bends), order)
        x *= Fraction(2.0 ** -np.round(np.log2(float(abs(x).max()) or 1)))
    x += _polynomial(rng.normal(size=order) / float(n) ** np.arange(order)[::-1], n)
    target = x + (-1) ** order * np.diff(np.pad(rational(u), order, constant_values=Fraction(0)), order) / 2

    def penalty(differences):
        return Fraction(lam) * {"l1": abs(differences).sum(), "squares": differences @ differences, "sign": 0}[form]

    def storage(level):
        """The most that rounding a trend at this level to float64 can add to the objective."""
        error = np.spacing(level + float(abs(x).max())) / 2
        bend, pull = 2**order * error, 4 * error * float(abs(target - x).sum())
        return pull + n * lam * {"l1": bend, "squares": bend**2, "sign": 0}[form]

    # An offset is kept only as large as leaves float64 room for an answer.
    offset, spread = pick(rng, [0, 10 ** int(rng.integers(1, 9))]), n * target.astype(float).var()
    while offset and storage(offset) > 5e-3 * spread:
        offset //= 10
    b, x_moved = (target + offset).astype(float), x + offset

    def objective(point):
        r = rational(b) - point
        return r @ r + penalty(np.diff(point, order))

    def fault(fit):
        point, best = rational(fit.coef), objective(x_moved)
        rounding = 2**order * np.spacing(abs(b).max())
        if form == "sign" and (lowest := np.diff(point, order).min()) < -1e-9 * np.ptp(b) - rounding:
            return f"a constraint is broken by {float(-lowest):.1e}"
        # The objective rises by at least the squared distance, and rounding does not excuse another curve.
        if (distance := float(((point - x_moved) ** 2).sum() / best)) > 1e-6:
            return f"the squared distance from the optimum is {distance:.1e} of the objective"
        return against_optimum(fit, objective(point), best, 1e-8 * best + storage(offset), best)

    D = cf.Difference(order)
    spec = {
        "l1": cf.Spec(cf.SumSquares(), cf.Norm1(operator=D), lam),
        "squares": cf.Spec(cf.SumSquares(), cf.SumSquares(operator=D), lam),
        "sign": cf.l2_regression(constraints=cf.Linear(D, lower=0)),
    }[form]
    name = f"{n} points, order {order}, {form}, lam {lam:.1g}, offset {offset:.0e}"
    return Trial(name, spec, sp.eye_array(n, format="csr"), b, fault)
