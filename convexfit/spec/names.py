"""The names of A's columns, some of which may be the indicators of a categorical column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from ..errors import DataError, listing


@dataclass(frozen=True)
class Categories:
    """The labels of a categorical column. Each has an indicator, but the baseline, which the intercept stands for."""

    levels: tuple[str, ...]
    baseline: str | None = None
    unseen: tuple[str, ...] = ()  # in a fit: the labels that none of its rows has, which it cannot predict

    def indicators(self, column: str) -> tuple[str, ...]:
        return tuple(f"{column}={level}" for level in self.levels if level != self.baseline)


def with_baselines(levels: Mapping[str, tuple[str, ...]], intercept: bool) -> dict[str, Categories]:
    """Each column's first label is its baseline. Without an intercept, the first column has none."""
    columns = enumerate(levels.items())
    return {name: Categories(own, own[0] if intercept or place else None) for place, (name, own) in columns}


class Names(tuple[str, ...]):
    """The `features`, with its indicators in the place of each categorical one.

    It is a tuple so that the coding goes wherever the names go. With `is_raw`, the user's A has the features for its
    columns, so that its positions are not those of the coefficients.
    """

    features: tuple[str, ...]
    categories: Mapping[str, Categories]
    is_raw = False

    def __new__(cls, features: Sequence[str], categories: Mapping[str, Categories] | None = None) -> Self:
        indicators = {name: each.indicators(name) for name, each in (categories or {}).items()}
        names = super().__new__(cls, (name for each in features for name in indicators.get(each, [each])))
        names.features, names.categories = tuple(features), categories or {}
        return names

    def checked(self) -> Self:
        if not self:
            raise DataError(f"No feature is left: {listing(map(repr, self.features))} has only one value.")
        if repeated := [name for name, times in Counter((*self, *self.categories)).items() if times > 1]:
            raise DataError(f"Both a column and an indicator would be named {repeated[0]!r}. Rename the column.")
        return self


def categories_of(names: Sequence[str] | None) -> Mapping[str, Categories]:
    return names.categories if isinstance(names, Names) else {}


def features_of(names: Sequence[str]) -> tuple[str, ...]:
    return names.features if isinstance(names, Names) else tuple(names)


def regrouped(names: tuple[str, ...], categories: Mapping[str, Categories]) -> tuple[str, ...]:
    """The same names, with the coding of each categorical column whose indicators still stand together in them."""
    features, kept = list(names), {}
    for column, each in categories.items():
        own = list(each.indicators(column))
        start = features.index(own[0]) if own and own[0] in features else len(features)
        if column not in names and features[start : start + len(own)] == own:
            features[start : start + len(own)], kept[column] = [column], each
    return Names(features, kept) if kept else names
