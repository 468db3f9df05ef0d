"""Find the columns that a spec names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import SpecError, suggestion
from ..linalg.runs import repeated
from .arguments import Array, Key, Keyed, Numbered, Values, brief
from .labels import check_numbering, numbering
from .names import Names, categories_of

_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Columns:
    """The columns of A. Those without names of their own are called x0, x1 and so on, and answer to '0', '1' too.

    A signal's points are its columns, and answer instead to the labels of b's `index`, if it has one.
    The name of a categorical column stands for all its indicators. `target` is the name of b, for plots.
    """

    count: int
    given: tuple[str, ...] | None = None
    index: Any = field(default=None, compare=False)
    target: str | None = field(default=None, compare=False)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.given or tuple(map(self.name, range(self.count)))

    def name(self, j: int) -> str:
        return self.given[j] if self.given else f"x{j}"

    def symbol(self, j: int) -> str:
        """A coefficient in a formula, where a name such as 2022 would read as a number."""
        name = self.name(j)
        return f"x[{name}]" if _NUMBER.fullmatch(name) else name

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """What labelled values are matched to."""
        return self.names if self.index is None else tuple(map(str, self.index))

    @cached_property
    def _positions(self) -> dict[str, int]:
        aliases = () if self.given else numbering(self.count) if self.index is None else self.labels
        return {name: j for names in (self.names, aliases) for j, name in enumerate(names)}

    def position(self, key: Key, what: str) -> int:
        namesake = (
            self._positions.get(str(key)) if self.given or self.index is not None or isinstance(key, str) else None
        )
        if isinstance(key, str):
            if self.index is not None and not self.index.is_unique:
                raise SpecError(f"{what} names {key!r}, but b's index repeats labels. Give a list or an array.")
            if namesake is None:
                for column, own in categories_of(self.given).items():
                    if own.baseline is not None and key == f"{column}={own.baseline}":
                        raise SpecError(
                            f"{what} names {key!r}, the baseline of {column!r}, which has no coefficient: the other "
                            "labels are measured from it. To give it one, put another category first."
                        )
                advice = suggestion(key, [*categories_of(self.given), *self.names])
                raise SpecError(
                    f"{what} names the column {key!r}, which A lacks. {advice} "
                    "To go by position, give a list or an array."
                )
            return namesake
        if not -self.count <= key < self.count:
            if namesake is None:
                raise SpecError(f"{what} gives the position {key}, but there are {self.count} columns, counted from 0.")
            return namesake
        if namesake not in (None, key):
            raise SpecError(
                f"{what} gives the position {key}, but another column is named {key}. "
                f"Write the name of the one you mean as text, such as '{key}'."
            )
        return key % self.count

    def positions(self, key: Key, what: str) -> list[int]:
        """That of one column, or those of a categorical column's indicators."""
        categories = categories_of(self.given)
        if str(key) in categories and (isinstance(key, str) or key >= self.count):
            return [self._positions[name] for name in categories[str(key)].indicators(str(key))]
        found = [self.position(key, what)]
        if isinstance(key, int) and isinstance(self.given, Names) and self.given.is_raw:
            self._check_one_meaning(key, self.given.features, what)
        return found

    def _check_one_meaning(self, key: int, features: Sequence[str], what: str) -> None:
        """A position among the coefficients may be another column's position in the frame, or its name."""
        others = [name for j, name in enumerate(features) if key in (j, j - len(features)) or name == str(key)]
        for other in (each for each in others if self.positions(each, what) != [key % self.count]):
            raise SpecError(
                f"{what} gives the position {key}, which may be the coefficient {self.names[key]!r} or the frame's "
                f"column {other!r}. Give the name of the one you mean."
            )

    def find(self, keys: Sequence[Key] | None, what: str) -> Array:
        """The positions of these columns; of all, if None."""
        if keys is None:
            return np.arange(self.count)
        found = [j for key in keys for j in self.positions(key, what)]
        if len(set(found)) < len(found):
            raise SpecError(f"{what} reaches one column by two names or positions in {list(keys)}; give it once.")
        if not found:
            raise SpecError(f"{what} names {list(keys)}, which has one label and so no indicator. Leave it out.")
        return np.array(found)

    def owners(self, keys: Sequence[Key]) -> Array:
        """For each column that `find` gives, the place of its key."""
        return np.repeat(np.arange(len(keys)), [len(self.positions(key, "`on`")) for key in keys])


def spread(
    values: Values | None, default: float, columns: Columns, among: Array, what: str, on: Sequence[Key] | None = None
) -> Array:
    """A number for each of the columns `among`; `default` for those that `values` leaves out.

    A list may instead have a number for each key in `on`, which for a categorical column goes to all its indicators.
    """
    result = np.full(len(among), default)
    if isinstance(values, Keyed):
        places = {column: place for place, column in enumerate(among.tolist())}
        keys = [key for key, _ in values.pairs]
        for column, owner in zip(columns.find(keys, what).tolist(), columns.owners(keys).tolist(), strict=True):
            if column not in places:
                raise SpecError(f"{what} mentions {keys[owner]!r}, which `on` leaves out. Add it to `on`, or drop it.")
            result[places[column]] = values.pairs[owner][1]
    elif on and isinstance(values, tuple) and len(values) == len(on) != len(among):
        result[:] = np.array(values)[columns.owners(on)]
    elif isinstance(values, tuple) and len(values) != len(among):
        raise SpecError(f"{what} has {len(values)} numbers for {len(among)} entries. Give one for each.")
    elif values is not None:
        if isinstance(values, Numbered):
            check_numbering([columns.labels[j] for j in among], what)
        result[:] = values
    return result


def spread_over(count: int, values: Values | None, default: float, what: str) -> Array:
    """A number for each of `count` entries that have positions but no names, such as an operator's rows."""
    if isinstance(values, Keyed) and any(isinstance(key, str) for key, _ in values.pairs):
        raise SpecError(f"{what} is given by name ({brief(values)}), but its entries have no labels. Give a list.")
    if values is None or isinstance(values, float):
        return repeated(default if values is None else values, count)
    return spread(values, default, Columns(count), np.arange(count), what)
