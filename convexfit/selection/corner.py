"""The corner of an L-curve."""

from __future__ import annotations

import numpy as np

from ..errors import SpecError
from ..linalg.matrices import Array

ARM = 0.005  # of the curve's length
SHORTEST_ARM = ARM / 4  # nearer to an end than this, an arm's direction is rounding error
VANISHED = 1e-30  # a penalty of this share of the largest is rounding error, squared


def corner(lams: Array, losses: Array, penalties: Array) -> float:
    """The λ at which log penalty against log loss turns most sharply to the left, as λ grows.

    The turn is the angle between two arms of fixed length along the curve. Unlike the curvature between neighbours,
    it is not misled by points that crowd together at either end.
    """
    usable = np.flatnonzero((lams > 0) & (losses > 0) & (penalties > VANISHED * penalties.max()))
    lams, first = np.unique(lams[usable], return_index=True)
    if len(lams) < 3:
        raise SpecError(
            f"A corner needs at least 3 values of λ at which loss and penalty are above 0; this path has {len(lams)}. "
            "Give more `lams`, or smaller ones."
        )
    curve = np.log(losses[usable[first]]) + 1j * np.log(penalties[usable[first]])
    along = np.append(0, np.cumsum(abs(np.diff(curve))))
    length = along[-1]
    before, after = (np.interp(along + side * ARM * length, along, curve) for side in (-1, 1))
    turns = np.angle((after - curve) * np.conj(curve - before))
    turns[np.minimum(along, length - along) < SHORTEST_ARM * length] = 0
    return float(lams[turns.argmax() if turns.max() > 0 else 0])
