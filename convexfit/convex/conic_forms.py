"""Sets and functions that are given by cones: linear constraints, and whatever only cvxpy can read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..linalg.matrices import EPS, Array
from ..linalg.runs import is_long
from .cones import Cone, Nonnegative
from .conjugates import Tangent


@dataclass(frozen=True)
class ConicSet:
    """The v for which v + Hu lies in the cones for some helper variables u. `H` is None if there are none."""

    cones: tuple[Cone, ...]
    H: sp.csr_array | None = None

    def runs(self) -> Iterator[tuple[Cone, slice]]:
        """Each kind of cone, with its entries."""
        stop = 0
        for cone in self.cones:
            start, stop = stop, stop + cone.count
            yield cone, slice(start, stop)

    def polar(self, y: Array) -> Array:
        return _joined([cone.polar(y[..., entries]) for cone, entries in self.runs()])

    def violation(self, v: Array, size: Array, helpers: Any) -> Any:
        """The worst relative violation, given values for the helper variables. Linear cones take a batch too."""
        if self.H is not None:
            # Helpers that cancel could be as large as they like, so they set the size only where nothing else does.
            shift = self.H @ helpers
            v, size = v + shift, np.where(size > 0, size + abs(shift), abs(self.H) @ abs(helpers))
        return _joined([cone.violations(v[..., run], size[..., run]) for cone, run in self.runs()]).max(axis=-1)

    def tangent(self, v: Array, dual: Array) -> Tangent:
        """A tangent to the set's indicator function, if Hᵀy = 0. A gap is negative where v is outside the set."""
        y = self.polar(dual)
        if self.H is not None:
            return Tangent(y, np.array([-y @ v]), abs(y), EPS * abs(y) @ abs(v))
        return Tangent(y, _joined([_gaps(cone, y[..., run], v[..., run]) for cone, run in self.runs()]), abs(y))


def _gaps(cone: Cone, y: Array, v: Array) -> Array:
    """−yᵀv for each cone. Many gaps that cannot be negative come as their sum."""
    if isinstance(cone, Nonnegative) and is_long(v) and v.min() >= 0:
        return np.array([-(y @ v)])
    return -y * v if cone.count == len(cone.sizes) else np.add.reduceat(-y * v, cone.starts)


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


@dataclass(frozen=True)
class ConicFunction:
    """f(v) is the least u[0] for which Gv + h lies in `epigraph`, whose helper variables are u.

    `evaluate` computes f without solving for u. `least` is a known lower bound on f, or −∞.
    """

    G: sp.csr_array
    h: Array
    epigraph: ConicSet
    evaluate: Callable[[Array], float]
    least: float

    def value(self, v: Array) -> Array:
        return np.asarray(self.evaluate(v))

    def tangent(self, v: Array, dual: Array) -> Tangent:
        """yᵀ(Gv + h), which is a tangent if Hᵀy = (−1, 0, …, 0). For y = 0 it is the constant `least` instead."""
        y, value = self.epigraph.polar(dual), self.evaluate(v)
        below = y @ (self.G @ v + self.h) if y.any() else self.least
        error = EPS * (abs(value) + abs(y) @ (abs(self.G) @ abs(v) + abs(self.h)))
        return Tangent(y @ self.G, np.array([value - below]), abs(y) @ abs(self.G), error)


def helper_residual(function: object, dual: Array) -> tuple[Array, Array] | None:
    """The dual residual of the function's helper variables, and its magnitude. None if it has none to balance."""
    cones = function.epigraph if isinstance(function, ConicFunction) else function
    if not isinstance(cones, ConicSet) or cones.H is None or not (y := cones.polar(dual)).any():
        return None
    cost = np.eye(1, cones.H.shape[1])[0] * isinstance(function, ConicFunction)
    return cost + y @ cones.H, cost + abs(y) @ abs(cones.H)
