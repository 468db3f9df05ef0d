"""How large multipliers are beside what they balance. Huge ones that cancel would hide it in their backward error.

The theorem holds without this guard, which only keeps its perturbed problem close to the user's in effect as well.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..linalg.matrices import Array, reciprocals
from ..problem import Operator
from .constants import LARGEST_MULTIPLIER, LONGEST_CHAIN


def are_moderate(multipliers: list[tuple[Operator, Array]], magnitude: Array, lengths: Array, dual_length: Any) -> Any:
    """Whether none exceeds LARGEST_MULTIPLIER, beside a gradient of the size magnitude + lengths · dual_length."""
    # No row's ratio is above its multiplier times its largest entry, over the least size. That usually settles it.
    limit = LARGEST_MULTIPLIER * lengths.min(axis=-1) * dual_length
    if all((_peak(each) * operator.largest_entry < limit).all() for operator, each in multipliers):
        return True
    gradient_sizes = magnitude + lengths * np.asarray(dual_length)[..., None]
    return largest_ratio(multipliers, gradient_sizes) <= LARGEST_MULTIPLIER


def _peak(v: Array) -> Any:
    return np.maximum(v.max(axis=-1, initial=0), -v.min(axis=-1, initial=0))


def largest_ratio(multipliers: list[tuple[Operator, Array]], gradient_sizes: Any) -> Any:
    """Of a row's multiplier to the one that would balance the gradient in its columns, or in those tied to them."""
    inverses = [Operator(operator.columns, reciprocals(operator.absolute.matrix)) for operator, _ in multipliers]

    def spread_through_rows(sizes: Array) -> Array:
        total = sizes.copy()
        for (operator, _), inverse in zip(multipliers, inverses, strict=True):
            operator.absolute.add_rmatvec(inverse.matvec(sizes), total)
        return total

    sizes = spread_through_rows(gradient_sizes)
    for _ in range(LONGEST_CHAIN):
        if sizes.all() or np.count_nonzero(further := spread_through_rows(sizes)) == np.count_nonzero(sizes):
            break
        sizes = np.where(sizes, sizes, further)
    largest: Any = 0.0
    for (_, multiplier), inverse in zip(multipliers, inverses, strict=True):
        needed = inverse.matvec(sizes)  # 0 for a row that the gradient does not reach, which has no scale
        largest = np.maximum(largest, _peak(multiplier / np.where(needed, needed, np.inf)))
    return largest
