"""How a number was cut short before it was handed in, and so where it may have been."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..linalg.matrices import EPS, Array
from ..spec.arguments import whole

MOST_DIGITS = 12  # a number that needs more was not rounded by a person
# A solver's error of this relative size may tip a number over a tie, which it must be this share of a last digit from.
SOLVER_ERROR, NEAR_TIE = 1e-5, 0.05
# 6 is not 5.99 truncated, so a truncated number's interval ends this share of a last digit short.
OPEN_END = 1e-4
FLOAT_ERROR = 8 * EPS  # of a decimal that is stored in float64, and divided or given to a logarithm
JUST_BELOW = 1 - 1e-13  # takes a power of ten into the decade below, despite that error
MOST_PLACES = 400  # beyond which a last digit is worth 0 in float64


class Interval(NamedTuple):
    """Entry by entry."""

    lower: Array
    upper: Array

    @staticmethod
    def around(z: Array, half: Array | float = 0.0) -> Interval:
        return Interval(z - half, z + half)

    @property
    def centre(self) -> Array:
        return self.lower / 2 + self.upper / 2

    @property
    def half(self) -> Array:
        return self.upper / 2 - self.lower / 2

    def widened(self, by: Array | float) -> Interval:
        return Interval(self.lower - by, self.upper + by)

    def nearest(self, point: Array) -> Array:
        return np.minimum(np.maximum(point, self.lower), self.upper)

    def holds(self, point: Array) -> bool:
        return bool(((self.lower <= point) & (point <= self.upper)).all())


@dataclass(frozen=True)
class Rounding:
    """To so many places, to so many significant digits, or to whichever is coarser. It is false if there is none."""

    decimals: int | None = None
    digits: int | None = None

    @staticmethod
    def checked(decimals: Any, digits: Any) -> Rounding:
        return Rounding(
            None if decimals is None else whole(decimals, "decimals", -300),
            None if digits is None else whole(digits, "digits", 1),
        )

    @staticmethod
    def seen_in(z: Array) -> list[Rounding]:
        """The coarsest roundings that leave z as it is. Whole numbers count as given to 0 decimals."""
        if not z.any() or not Rounding(digits=MOST_DIGITS).leaves(z):
            return []
        families = (
            map(Rounding, range(2 * MOST_DIGITS)),
            (Rounding(digits=count) for count in range(1, MOST_DIGITS + 1)),
        )
        firsts = (next((each for each in family if each.leaves(z)), None) for family in families)
        return [each for each in firsts if each]

    def as_written(self, z: Array) -> Rounding:
        """This rounding if z keeps to it, and else the one that z's own digits show."""
        if self and self.leaves(z):
            return self
        seen = Rounding.seen_in(z)
        return Rounding(seen[0].decimals, seen[-1].digits) if seen else UNROUNDED

    def __bool__(self) -> bool:
        return self.decimals is not None or self.digits is not None

    def __str__(self) -> str:
        counts = (self.decimals, "decimal"), (self.digits, "significant digit")
        return " or ".join(f"{count} {noun}{'s' * (count != 1)}" for count, noun in counts if count is not None)

    @property
    def argument(self) -> str:
        return f"decimals={self.decimals}" if self.digits is None else f"digits={self.digits}"

    def unit(self, z: Array) -> Array:
        """What the last digit of each entry is worth. Nothing but 0 is 0 to some significant digits."""
        unit = np.full(z.shape, 0.0 if self.decimals is None else 10.0 ** -min(self.decimals, MOST_PLACES))
        if self.digits is None:
            return unit
        with np.errstate(divide="ignore", over="ignore"):
            leading = np.floor(np.log10(abs(z)) + FLOAT_ERROR)
        return np.maximum(unit, 10.0 ** (leading + 1 - min(self.digits, MOST_PLACES)))

    def leaves(self, z: Array) -> bool:
        """Whether z has no digits beyond the last."""
        with np.errstate(all="ignore"):
            count = z / self.unit(z)
            return not (abs(count - np.round(count)) > FLOAT_ERROR * abs(count)).any()

    def rounded(self, z: Array) -> Interval:
        """What rounds to z. Below a power of ten, significant digits are ten times as fine."""
        outer = self.unit(z) / 2
        inner = outer if self.digits is None else self.unit(z * JUST_BELOW) / 2
        return Interval(z - np.where(z > 0, inner, outer), z + np.where(z < 0, inner, outer))

    def hull(self, z: Array) -> Interval:
        """What rounds or truncates to z."""
        unit = self.unit(z)
        return Interval(z - np.where(z > 0, unit / 2, unit), z + np.where(z < 0, unit / 2, unit))

    def origins(self, z: Array, sizes: Array) -> Iterator[tuple[str, Interval]]:
        """Each way to cut a number short, with what gives z that way. `sizes` scale a solver's error."""
        if not self:
            return
        unit = self.unit(z)
        noise = np.minimum(SOLVER_ERROR * sizes, NEAR_TIE * np.fmax.reduce(unit, initial=0))
        yield "rounded", self.rounded(z).widened(noise)
        if self.leaves(z):
            dropped = np.where(unit > 0, unit * (1 - OPEN_END), noise)
            yield "truncated", Interval(z - np.where(z > 0, noise, dropped), z + np.where(z < 0, noise, dropped))


UNROUNDED = Rounding()
