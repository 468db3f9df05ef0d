"""Smooth losses of the prediction η, which are no function of the residual: negative log-likelihoods.

b − η would lose a small η beside a large count. So the checker gives them v = 0 − η, the residual of a target of 0,
and a slope y is minus the derivative in η, as for any other loss. It is w · (b − the mean at η).

A row's loss may fall for ever as η goes one way, and its slope then tends to 0. No tangent here has the slope 0 on such
a row. So slopes that balance also prove that every such direction is blocked, and the optimum is attained.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..linalg.matrices import Array, dot
from ..linalg.runs import is_long, runs
from .conjugates import Tangent

# The least such slope, over the row's weight. Its product with any entry of A that counts does not underflow.
LEAST_SLOPE = 1e-150


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """On rows with the targets b, and with the weights w or one weight for all."""

    b: Array
    w: Any

    def take(self, rows: Any) -> Likelihood:
        return type(self)(self.b[rows], self.w[rows] if isinstance(self.w, np.ndarray) else self.w)

    def value(self, v: Array) -> Array:
        if is_long(v):
            return np.sum([self.take(run).value(v[run]) for run in runs(v)])
        return self.losses(-v).sum(axis=-1)

    def tangent(self, v: Array, dual: Array) -> Tangent:
        y = self.project(dual)
        return Tangent(y, self._gap(v, y)[..., None], abs(y))

    def _gap(self, v: Array, y: Array) -> Array:
        if is_long(v):
            return np.sum([self.take(run)._gap(v[run], y[run]) for run in runs(v)])
        return abs(self.gaps(-v, y)).sum(axis=-1)

    @property
    @abstractmethod
    def open_side(self) -> Array:
        """For each row, the sign of the direction of η in which its loss falls for ever; 0 if there is none."""

    @abstractmethod
    def losses(self, eta: Array) -> Array:
        """Of each row."""

    @abstractmethod
    def derivatives(self, eta: Array) -> tuple[Array, Array]:
        """Each row's slope and curvature."""

    @abstractmethod
    def project(self, y: Array) -> Array:
        """The nearest slopes that tangents may have."""

    @abstractmethod
    def gaps(self, eta: Array, y: Array) -> Array:
        """Each row's Fenchel–Young gap: the divergence between the mean that y implies and that at η."""

    @abstractmethod
    def total_curvature(self, y: Array) -> Array:
        """The sum of the rows' curvatures where their slopes are y."""


class Bernoulli(Likelihood):
    """w log(1 + exp(−bη)) for b = ±1. With the slope y, the other label has the probability by / w."""

    @property
    def open_side(self) -> Array:
        return self.b

    @cached_property
    def _signed_weights(self) -> Array:
        return self.w * self.b

    def losses(self, eta: Array) -> Array:
        return self.w * _softplus(-self.b * eta)

    def derivatives(self, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(np.minimum(self.b * eta, LARGEST_EXPONENT))
        other = 1 / (1 + odds)
        return self._signed_weights * other, self.w * (odds * other * other)

    def project(self, y: Array) -> Array:
        sizes = self.b * y
        return np.multiply(sizes.clip(LEAST_SLOPE * self.w, self.w, out=sizes), self.b, out=sizes)

    def gaps(self, eta: Array, y: Array) -> Array:
        margin, other = self.b * eta, y / self._signed_weights
        bend = np.log1p(np.exp(-abs(margin)))
        of_other = _divergence(other, np.log(other), -(np.maximum(margin, 0) + bend))
        of_own = _divergence(1 - other, np.log1p(-other * (other < 1)), np.minimum(margin, 0) - bend)
        return self.w * (of_other + of_own)

    def total_curvature(self, y: Array) -> Array:
        return abs(dot(y, self.b) - dot(y, y / self.w))


class Counts(Likelihood):
    """w (exp η − bη + b log b − b) for b ≥ 0. With the slope y, the rate is b − y / w."""

    @property
    def open_side(self) -> Array:
        return -1.0 * (self.b == 0)

    def losses(self, eta: Array) -> Array:
        return self.w * _divergence(self.b, _log(self.b), eta)

    def derivatives(self, eta: Array) -> tuple[Array, Array]:
        rate = np.exp(eta)
        return self.w * (self.b - rate), self.w * rate

    def project(self, y: Array) -> Array:
        most = self.b - LEAST_SLOPE
        most *= self.w
        return y if (y <= most).all() else np.minimum(y, most)

    def gaps(self, eta: Array, y: Array) -> Array:
        rate = np.maximum(self.b - y / self.w, 0)
        return self.w * _divergence(rate, _log(rate), eta)

    def total_curvature(self, y: Array) -> Array:
        return abs((self.w * self.b).sum(axis=-1) - y.sum(axis=-1))


LARGEST_EXPONENT = 700.0  # exp of this is finite, and so is its reciprocal


def _softplus(t: Array) -> Array:
    """log(1 + exp t), to full relative accuracy."""
    return np.maximum(t, 0) + np.log1p(np.exp(-abs(t)))


def _log(a: Array) -> Array:
    """With 0 for log 0."""
    return np.log(a + (a == 0))


def _divergence(a: Array, log_a: Array, log_mean: Array) -> Array:
    """a log(a / mean) − a + mean. Those three terms cancel where the mean is near a, and these two hardly do.

    Where a is 0, so must `log_a` be.
    """
    excess = log_mean - log_a
    total = np.expm1(excess)
    total -= excess
    total *= a
    if not a.all():
        total += (a == 0) * np.exp(excess * (a == 0))
    return total
