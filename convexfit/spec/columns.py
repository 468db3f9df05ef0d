"""Find the columns that a spec names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import SpecError, suggestion
from .arguments import Array, Key, Keyed, Values


@dataclass(frozen=True)
class Columns:
    """The columns of A. Those without names of their own are called x0, x1 and so on."""

    count: int
    given: tuple[str, ...] | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.given or tuple(f"x{j}" for j in range(self.count))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def position(self, key: Key, what: str) -> int:
        if isinstance(key, str):
            if key not in self._positions:
                raise SpecError(f"{what} names the column {key!r}, which A lacks. {suggestion(key, self.names)}")
            return self._positions[key]
        namesake = self._positions.get(str(key)) if self.given else None
        if namesake not in (None, key):
            raise SpecError(
                f"{what} gives the position {key}, but another column is named {key}. "
                f"Write the name of the one you mean as text, such as '{key}'."
            )
        if not -self.count <= key < self.count:
            raise SpecError(f"{what} gives the position {key}, but there are {self.count} columns, counted from 0.")
        return key % self.count

    def find(self, keys: Sequence[Key] | None, what: str) -> Array:
        """The positions of these columns; of all, if None."""
        if keys is None:
            return np.arange(self.count)
        found = [self.position(key, what) for key in keys]
        if len(set(found)) < len(found):
            raise SpecError(f"{what} reaches one column by two names or positions in {list(keys)}; give it once.")
        return np.array(found)


def spread(values: Values | None, default: float, columns: Columns, among: Array, what: str) -> Array:
    """A number for each of the columns `among`; `default` for those that `values` leaves out."""
    result = np.full(len(among), default)
    if isinstance(values, Keyed):
        places = {column: place for place, column in enumerate(among.tolist())}
        found = columns.find([key for key, _ in values.pairs], what)
        for column, (key, number) in zip(found.tolist(), values.pairs, strict=True):
            if column not in places:
                raise SpecError(f"{what} mentions {key!r}, which `on` leaves out. Add it to `on`, or drop it.")
            result[places[column]] = number
    elif isinstance(values, tuple) and len(values) != len(among):
        raise SpecError(f"{what} has {len(values)} numbers for {len(among)} entries. Give one for each.")
    elif values is not None:
        result[:] = values
    return result


def spread_over(count: int, values: Values | None, default: float, what: str) -> Array:
    """A number for each of `count` entries that have positions but no names, such as an operator's rows."""
    if isinstance(values, Keyed) and any(isinstance(key, str) for key, _ in values.pairs):
        raise SpecError(f"{what} is given by name ({values}), but its entries are not columns. Give a list.")
    return spread(values, default, Columns(count), np.arange(count), what)
