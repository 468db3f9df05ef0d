"""Regressions built around a chosen optimum, which is exact and unique.

Choose x, and a residual r with a subgradient y of the loss at it. Then set one row of A so that Aᵀy is a subgradient
of the penalty at x, and let b = Ax + c + r. Every number is a small multiple of 1/64, so nothing is rounded.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

import convexfit as cf
from tests.catalogue import make_penalty, pick
from tests.exact import rational
from tests.own_terms import Insensitive

ROBUST = ["l1", "l1", "quantile", "huber", "dead zone"]
BUILT_IN = ["squares", "l1", "l2", "linf", "huber", "quantile"]
LOSS_VALUES = {
    "squares": lambda r: r @ r,
    "l1": lambda r: abs(r).sum(),
    "l2": lambda r: Fraction(float(r @ r) ** 0.5),
    "linf": lambda r: abs(r).max(),
    "huber": lambda r: sum(each**2 if abs(each) <= 1 else 2 * abs(each) - 1 for each in r),
    "quantile": lambda r: np.maximum(r, -3 * r).sum() / 4,
    "dead zone": lambda r: np.maximum(4 * abs(r) - 1, 0).sum() / Fraction(4),
}
PENALTY_VALUES = {"none": lambda x: 0, "l1": lambda x: abs(x).sum(), "ridge": lambda x: x @ x}


@dataclass
class Planted:
    loss: str
    penalty: str
    lam: int
    has_intercept: bool
    A: np.ndarray
    b: np.ndarray
    coef: np.ndarray
    intercept: float
    outward: np.ndarray  # for a robust loss, the direction in which each b may move any distance; 0 if there is none

    def __str__(self):
        return f"{len(self.b)}x{len(self.coef)} {self.loss}, {self.penalty}" + ", intercept" * self.has_intercept

    def spec(self, column_units=1.0, unit=1.0):
        """The spec for columns and b that were multiplied by these units."""
        loss, degree = {
            "squares": (cf.SumSquares(), 2),
            "l1": (cf.Norm1(), 1),
            "l2": (cf.Norm2(), 1),
            "linf": (cf.NormInf(), 1),
            "huber": (cf.Huber(unit), 2),
            "quantile": (cf.Quantile(0.25), 1),
            "dead zone": (Insensitive(unit / 4), 1),
        }[self.loss]
        penalty, _ = make_penalty(self.penalty, np.ones(len(self.coef)) * column_units / unit)
        return cf.Spec(loss, penalty, self.lam * unit**degree, intercept=self.has_intercept)

    def objective(self, coef, intercept):
        """In rational arithmetic, but for the one square root of an L2 loss."""
        x = rational(coef)
        r = rational(self.b) - rational(self.A) @ x - Fraction(intercept)
        return LOSS_VALUES[self.loss](r) + self.lam * PENALTY_VALUES[self.penalty](x)

    def optimum(self):
        return self.objective(self.coef, self.intercept)

    def shifted(self, column_offsets, offset):
        """The same problem with offsets, which an intercept absorbs."""
        A, b = self.A + column_offsets, self.b + offset
        assert (A - column_offsets == self.A).all() and (b - offset == self.b).all()
        intercept = Fraction(self.intercept) + Fraction(offset) - rational(column_offsets) @ rational(self.coef)
        return replace(self, A=A, b=b, intercept=intercept)


def _residuals(rng, loss, n):
    """Residuals, a subgradient at them that sums to 0, and how many of the last rows hold the fit in place."""
    ends = np.tile([0.25, 0.25, 0.25, -0.75] if loss == "quantile" else [1, -1, 1, -1], rng.integers(2, 12))
    inner = np.repeat(rng.integers(1, 2 if loss == "quantile" else 8, n + 1), 2) * np.tile([1, -1], n + 1) / 8
    far, y = np.sign(ends) * rng.integers(1, 24, len(ends)) / 8, np.append(ends, inner)
    if loss in ("squares", "l2"):
        r, y = y, 2 * y
    elif loss == "huber":
        r, y = np.append(far + np.sign(far), inner), 2 * y
    elif loss == "dead zone":
        r = np.append(far, 0 * inner) + np.sign(y) / 4
    elif loss == "linf":  # y is a multiple of a subgradient, which will do without a penalty
        r = np.append(far, 3 * np.sign(inner))
        r[:2], y[2 : len(ends)] = [3, -3], 0
    else:
        r = np.append(far, 0 * inner)
    return r, y, len(inner)


def planted(rng, loss, has_intercept):
    n, lam = rng.integers(1, 7), int(rng.integers(1, 5))
    penalty = "none" if loss in ("l2", "linf") else pick(rng, ["none", "none", "l1", "ridge"])
    r, y, holding = _residuals(rng, loss, n)
    x, c = rng.integers(-8, 9, n) / 4, has_intercept * rng.integers(-8, 9) / 4
    x[0] = pick(rng, [-2, -1, 1, 2])
    A = np.zeros((len(r), n))
    while np.linalg.matrix_rank(np.column_stack([A, np.ones(len(r))])[-holding:]) <= n:
        A = np.round(2 * rng.normal(size=A.shape))
    gradient = lam * {"none": 0 * x, "l1": np.sign(x), "ridge": 2 * x}[penalty]
    A[0] += (gradient - A.T @ y) / y[0]
    assert (A.T @ y == gradient).all() and y.sum() == 0
    outward, order = np.sign(r) * (np.arange(len(r)) < len(r) - holding), rng.permutation(len(r))
    return Planted(loss, penalty, lam, has_intercept, A[order], (A @ x + c + r)[order], x, c, outward[order])
