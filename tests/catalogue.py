"""Seeded random problems, each with a well-scaled twin that plain cvxpy solves reliably.

A case is made in friendly units, then every column and b are given units of their own. Units are powers of two, and
penalties and constraints are converted to match, so that the two problems have exactly the same solutions.
"""

from dataclasses import dataclass
from fractions import Fraction

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import convexfit as cf
from tests.exact import rational
from tests.twins import Twin

SMALL = [(1, 1), (1, 4), (3, 3), (6, 6), (12, 4), (40, 5), (40, 5), (60, 12), (60, 12), (10, 30), (150, 8), (25, 120)]
LARGE = [(6000, 3), (9000, 12), (30, 600), (400, 170)]
DATA = [
    "gaussian",
    "gaussian",
    "integers",
    "indicators",
    "duplicates",
    "correlated",
    "exact",
    "outliers",
    "sparse",
    "zeros",
]
LOSSES = ["squares", "squares", "l1", "l2", "linf", "huber", "quantile"]
PENALTIES = ["none", "none", "l1", "ridge", "net", "some", "smooth", "fused", "groups", "l2", "linf"]
CONSTRAINTS = ["none"] * 5 + [
    "positive",
    "box",
    "simplex",
    "rising",
    "linear",
    "l1 ball",
    "l2 ball",
    "cone",
    "exp",
    "psd",
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def make_data(rng, kind, m, n):
    A, noise = rng.normal(size=(m, n)), rng.standard_t(3, size=m)
    x = rng.normal(size=n) * (rng.random(n) < 8 / n)
    if kind == "integers":
        A, x, noise = rng.integers(-1, 3, (m, n)).astype(float), x.round(), noise.round()
    elif kind == "indicators":
        k = min(n, 5)
        A[:, :k] = np.eye(k)[np.minimum(rng.geometric(0.7, m) - 1, k - 1)]
    elif kind == "duplicates":
        A[:, -1], A[-1] = A[:, 0], A[0]
    elif kind == "correlated":
        A = 0.1 * A + rng.normal(size=(m, 1))
    elif kind == "exact":
        noise *= pick(rng, [0, 0, 1e-3]) + (rng.random(m) < pick(rng, [0, 0.2]))
    elif kind == "outliers":
        noise[rng.integers(m)] *= 300
        A[rng.integers(m)] *= 30
    elif kind == "sparse":
        A *= rng.random((m, n)) < 0.25
    elif kind == "zeros":
        A[:, rng.integers(n)], A[rng.integers(m)] = pick(rng, [0, 1]), 0
    return A, A @ x + noise


def make_loss(kind, unit):
    """The term in b's units, its degree, and its plain cvxpy form."""
    return {
        "squares": (cf.SumSquares(), 2, lambda r, w: cp.sum_squares(cp.multiply(np.sqrt(w), r))),
        "l1": (cf.Norm1(), 1, lambda r, w: w @ cp.abs(r)),
        "l2": (cf.Norm2(), 1, lambda r, w: cp.norm2(cp.multiply(np.sqrt(w), r))),
        "linf": (cf.NormInf(), 1, lambda r, w: cp.max(cp.multiply(w, cp.abs(r)))),
        "huber": (cf.Huber(0.6 * unit), 2, lambda r, w: w @ cp.huber(r, 0.6)),
        "quantile": (cf.Quantile(0.15), 1, lambda r, w: w @ (cp.pos(r) - 0.85 * r)),
    }[kind]


def make_penalty(kind, s):
    """The term on coefficients x, and its plain cvxpy form on the twin's coefficients s·x."""
    n = len(s)
    step = sp.csr_array(np.diff(np.eye(n), axis=0) * s) if n > 1 else np.zeros((1, 1))
    steps = (lambda x: cp.diff(x)) if n > 1 else (lambda x: 0 * x)
    groups, odd = [list(range(j, min(j + 3, n))) for j in range(0, n, 3)], np.arange(n) % 2
    l1, ridge = cf.Norm1(weights=s), cf.SumSquares(weights=s**2)
    return {
        "none": (None, lambda x: 0),
        "l1": (l1, cp.norm1),
        "ridge": (ridge, cp.sum_squares),
        "net": (l1 + 0.3 * ridge, lambda x: cp.norm1(x) + 0.3 * cp.sum_squares(x)),
        "some": (cf.Norm1(weights=s * odd), lambda x: odd @ cp.abs(x)),
        "smooth": (cf.SumSquares(operator=step), lambda x: cp.sum_squares(steps(x))),
        "fused": (cf.Norm1(operator=step) + l1, lambda x: cp.norm1(steps(x)) + cp.norm1(x)),
        "groups": (cf.GroupNorm(groups, operator=sp.diags_array(s)), lambda x: sum(cp.norm2(x[g]) for g in groups)),
        "l2": (cf.Norm2(weights=s**2), cp.norm2),
        "linf": (cf.NormInf(weights=s), lambda x: cp.max(cp.abs(x))),
    }[kind]


def make_constraints(kind, s, G, inside):
    """The constraints on x, and a function that gives them for the twin's s·x."""
    n = len(s)
    own = {
        "cone": lambda x: [cp.norm2(x[1:3]) <= x[0]],
        "exp": lambda x: [cp.log_sum_exp(x[:3]) <= 0.5],
        "psd": lambda x: [cp.bmat([[x[0], x[1]], [x[1], x[2]]]) >> 0],
    }
    if kind == "none" or (n < 3 and kind in (*own, "rising", "linear")):
        return [], lambda x: []
    if kind in own:
        return [lambda x: own[kind](cp.multiply(s, x))], own[kind]
    low, high = G @ inside - [0, 0.5, 0.1], G @ inside + [0, np.inf, 0.1]
    return {
        "positive": ([cf.Bounds(lower=0)], lambda x: [x >= 0]),
        "box": ([cf.Bounds(-0.25 / s, 0.5 / s)], lambda x: [x >= -0.25, x <= 0.5]),
        "simplex": ([cf.Bounds(lower=0), cf.Linear(s, 1, 1)], lambda x: [x >= 0, cp.sum(x) == 1]),
        "rising": ([cf.Linear(np.diff(np.eye(n + (n == 1)), axis=0) * s, lower=0)], lambda x: [cp.diff(x) >= 0]),
        "linear": ([cf.Linear(G * s, low, high)], lambda x: [G @ x >= low, G[::2] @ x <= high[::2]]),
        "l1 ball": ([cf.AtMost(cf.Norm1(weights=s), 1.5)], lambda x: [cp.norm1(x) <= 1.5]),
        "l2 ball": ([cf.AtMost(cf.SumSquares(weights=s**2), 0.7)], lambda x: [cp.norm2(x) <= 0.7**0.5]),
    }[kind]


@dataclass
class Case:
    """A problem in friendly units, with the units and offsets in which convexfit gets it. The fields are plain data."""

    name: str
    loss: str
    penalty: str
    constraint: str
    lam: float
    intercept: bool
    is_sparse: bool
    plain_A: np.ndarray
    plain_b: np.ndarray
    weights: np.ndarray | None
    units: np.ndarray  # of each column, then of b
    offsets: np.ndarray  # likewise
    rows: np.ndarray  # of the linear constraints
    inside: np.ndarray  # a point that meets them

    def __post_init__(self):
        A, b, unit = self.plain_A, self.plain_b, self.units[-1]
        (m, n), self.coef_units = A.shape, self.units[:-1] / unit
        loss, degree, plain_loss = make_loss(self.loss, unit)
        penalty, plain_penalty = make_penalty(self.penalty, self.coef_units)
        constraints, plain_constraints = make_constraints(self.constraint, self.coef_units, self.rows, self.inside)
        self.objective_unit = unit**degree
        self.spec = cf.Spec(loss, penalty, self.lam * self.objective_unit, constraints, self.intercept)
        given = (A + self.offsets[:-1]) * self.units[:-1]
        self.A, self.b = sp.csr_array(given) if self.is_sparse else given, (b + self.offsets[-1]) * unit

        w = np.ones(m) if self.weights is None else self.weights
        design = np.column_stack([A, np.ones(m)]) if self.intercept else A
        heights = abs(design).max(axis=0) + ~design.any(axis=0)
        pulls = np.where(np.arange(len(heights)) < n, self.lam, 0)
        self.twin = Twin(
            design.shape[1],
            lambda z: plain_loss(b - design @ z, w) + self.lam * plain_penalty(z[:n]),
            lambda z: plain_constraints(z[:n]),
            size=max(float(plain_loss(cp.Constant(b), w).value), 1.0) * (1 if self.offsets.any() else 0.01),
            scalings=(1 / heights, 1 / (heights + pulls), 1 / np.sqrt(heights**2 + pulls)),
        )

    def solve(self, **options):
        return cf.solve(self.spec, self.A, self.b, weights=self.weights, **options)

    def fault(self, fit):
        """What is wrong with a fit, by the twin's lights; None if nothing is."""
        point = fit.coef * self.coef_units
        if self.intercept:
            shift = rational(self.offsets[:-1]) @ rational(point) - Fraction(self.offsets[-1])
            point = np.append(point, float(Fraction(fit.intercept / self.units[-1]) + shift))
        unit = self.objective_unit
        return self.twin.fault(point, fit.objective / unit, fit.certificate.lower_bound / unit)


def neutral(n):
    """The last four fields of a case that has no units, offsets or linear constraints."""
    return np.ones(n + 1), np.zeros(n + 1), np.zeros((3, n)), np.zeros(n)


def case(seed, shapes=SMALL):
    rng = np.random.default_rng(seed)
    (m, n), kinds = pick(rng, shapes), [pick(rng, each) for each in (DATA, LOSSES, PENALTIES, CONSTRAINTS)]
    A, b = make_data(rng, kinds[0], m, n)
    intercept, scaling = bool(rng.integers(2)), pick(rng, ["unit", "common", "each", "each"])
    w = pick(rng, [None, None, rng.integers(0, 4, m) + np.eye(1, m)[0], rng.lognormal(0, 1.5, m)])
    lam = 10 ** pick(rng, [rng.uniform(-2, 1.5)] * 3 + [rng.uniform(-7, 6)])
    powers = {"unit": np.zeros(n + 1), "common": rng.integers(-40, 41, 2)[np.arange(n + 1) // n]}
    units = 2.0 ** powers.get(scaling, rng.integers(-40, 41, n + 1))
    if rng.random() < 0.15:  # columns of different sizes under one penalty, which no change of units mends
        A, scaling = A * 10 ** rng.uniform(-4, 4, n), scaling + " and uneven"
    offsets = np.zeros(n + 1)
    if intercept and kinds[0] != "sparse" and rng.random() < 0.3:
        offsets = 10.0 ** rng.integers(0, 7, n + 1) * (rng.random(n + 1) < 0.5)
        A, b = (A + offsets[:n]) - offsets[:n], (b + offsets[n]) - offsets[n]
    rows, inside = rng.normal(size=(3, n)), rng.normal(size=n)

    name = f"{seed}: {m}x{n} {', '.join(kinds)}, lam {lam:.1g}, {scaling} units"
    name += ", intercept" * intercept + ", offsets" * bool(offsets.any()) + ", weights" * (w is not None)
    return Case(name, *kinds[1:], lam, intercept, kinds[0] == "sparse", A, b, w, units, offsets, rows, inside)
