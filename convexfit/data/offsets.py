"""The change of intercept that goes with taking offsets, such as years or timestamps, off A and b."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..linalg import precise
from ..linalg.matrices import Array


class Offsets(NamedTuple):
    """b − Ax − c = (b − target) − (A − columns) x − c′, where c = c′ + target − columnsᵀx.

    The fits of a batch may each have their own.
    """

    columns: Array
    target: Any

    def to_user(self, point: Array) -> Array:
        """The point with c in place of c′, correctly rounded."""
        return self._shifted(point, 1)

    def from_user(self, point: Array) -> Array:
        """The point with c′ in place of c, correctly rounded."""
        return self._shifted(point, -1)

    def _shifted(self, point: Array, sign: int) -> Array:
        points, used = np.array(point, ndmin=2), np.flatnonzero(np.atleast_2d(self.columns).any(axis=0))
        total = precise.add((points[:, -1], 0.0), (sign * self.target, 0.0))
        if len(used):
            total = precise.add(total, precise.dots(points[:, used], -sign * self.columns[..., used]))
        points[:, -1] = total[0]
        return points.reshape(point.shape)
