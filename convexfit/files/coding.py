"""How a file's columns become the columns of A. A saved fit keeps this, to treat new rows in the same way."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ..data.arrays import Named
from ..errors import DataError, listing, suggestion

if TYPE_CHECKING:
    import pandas as pd

    from .sheet import Sheet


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
    delimiter: str | None = None  # The file's marks, where known. They settle what a new file leaves in doubt.
    decimal: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns of A."""
        labelled = {name: [f"{name}={level}" for level in each.indicated] for name, each in self.categories.items()}
        return tuple(name for feature in self.features for name in labelled.get(feature, [feature]))

    def classify(self, predictions: np.ndarray) -> list[str]:
        """The label on each prediction's side of zero. Exactly 0 counts as +1, as in the error rates."""
        return [self.classes[int(value >= 0)] for value in predictions]

    def matrix(self, sheet: Sheet, frame: pd.DataFrame) -> Named:
        """A, from the frame of the columns in use, or straight from a sparse sheet."""
        import pandas as pd  # Loading a fit does not wait for it.

        from .sheet import check_size, locate

        names = self.names
        if not names:
            raise DataError(f"No feature is left: {listing(map(repr, self.features))} has only one value.")
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise DataError(f"Both a column and an indicator would be named {repeated[0]!r}. Rename the column.")
        if sheet.sparse is not None:
            A = sheet.sparse[:, sheet.names.get_indexer(names)]
            return Named(A.toarray() if 2 * A.nnz > math.prod(A.shape) else A, names)
        check_size(len(frame) * len(names), "cells")
        parts = [frame[[name for name in self.features if name not in self.categories]]]
        for name, categories in self.categories.items():
            if unseen := sorted(set(frame[name].unique()) - set(categories.levels)):
                advice = suggestion(unseen[0], categories.levels)
                raise DataError(f"{locate(frame[name], unseen[0])}, a category that the fit has not seen. {advice}")
            parts.append(pd.get_dummies(frame[name].cat.set_categories(categories.indicated), name, "="))
        A = pd.concat(parts, axis=1)[list(names)].to_numpy(float)
        with contextlib.suppress(ValueError):  # pandas locks a view of a frame, but no one else holds this frame.
            A.flags.writeable = True
        return Named(A, names)
