"""How a file's columns become the columns of A. A saved fit keeps this, to treat new rows in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Categories:
    """The labels of a text column. Each has an indicator, except the baseline, which the intercept stands for."""

    levels: tuple[str, ...]
    baseline: str | None = None

    @property
    def indicated(self) -> list[str]:
        return [level for level in self.levels if level != self.baseline]


@dataclass(frozen=True)
class Coding:
    features: tuple[str, ...]
    categories: Mapping[str, Categories] = field(default_factory=dict)
    target: str | None = None
    classes: tuple[str, ...] = ()  # The target's labels for -1 and +1, if it is text.
    columns: tuple[str, ...] = ()  # All columns of the file, by which a new file without a header is read.

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns of A."""
        return tuple(name for feature in self.features for name in self._names(feature))

    def _names(self, feature: str) -> list[str]:
        if feature not in self.categories:
            return [feature]
        return [f"{feature}={level}" for level in self.categories[feature].indicated]

    def classify(self, predictions: np.ndarray) -> list[str]:
        """The label on each prediction's side of zero. Exactly 0 counts as +1, as in the error rates."""
        return [self.classes[int(value >= 0)] for value in predictions]
