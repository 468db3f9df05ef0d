"""The columns in use, checked and cut to the rows in use."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np
import pandas as pd

from ..errors import DataError, listing, suggestion
from ..linalg.matrices import Matrix, dense, is_dense
from ..problem.arrays import Named
from .cells import number, tidy
from .coding import Coding
from .columns import Column, check_no_total
from .sheet import Reading, Sheet, check_cells, count


class Selection:
    """Columns in `labels` are text, those in `undecided` are judged by their cells, and the rest must be numbers."""

    def __init__(self, sheet: Sheet, reading: Reading, used: list[int], labels: set[int], undecided: set[int]) -> None:
        self.sheet, self.used = sheet, used
        marks = [mark for text in reading.missing if (mark := number(text, sheet.decimal or ".")) is not None]
        if not is_dense(sheet.numbers) and (marks or labels or not np.isfinite(sheet.numbers.data).all()):
            check_cells(*sheet.numbers.shape)  # A sparse matrix stays sparse only if no cell needs a closer look.
            sheet.numbers = dense(sheet.numbers)
        self.numbers: Matrix = np.require(sheet.numbers, requirements="W") if sheet.others else sheet.numbers
        self.is_sparse = not is_dense(self.numbers)
        self.texts = {j: Column.of(sheet, j, reading) for j in used if j in sheet.others or j in labels}
        self.labels = labels.intersection(used)
        self.filled = np.ones(self.numbers.shape[0], bool) if self.is_sparse else ~np.isnan(self.numbers).all(axis=1)
        for j in sheet.others.keys() & self.texts.keys():
            self.filled |= self.texts[j].codes >= 0
        for j in sheet.others.keys() - self.texts.keys():
            doubtful = ~self.filled & pd.notna(sheet.others[j])
            self.filled[doubtful] = [bool(tidy(str(cell))) for cell in sheet.others[j][doubtful]]
        if not self.filled.any():
            raise DataError("It holds no rows of data.")
        if undecided:
            check_no_total(sheet, sheet.others.keys() - labels, last=int(np.flatnonzero(self.filled)[-1]))
        for j in sorted(self.texts.keys() & set(used) - labels):
            if j in undecided and not self.texts[j].is_numeric():
                self.texts[j].check_categories()
                self.labels.add(j)
            else:
                self.numbers[:, j] = self.texts[j].numbers(reading, sheet.decimal)
        if marks:
            self.numbers = np.where(np.isin(self.numbers, marks), np.nan, self.numbers)
        self.kept = self.filled

    @property
    def rows(self) -> np.ndarray:
        return self.sheet.first_row + np.flatnonzero(self.kept)

    def settle_rows(self, drop_missing: bool) -> None:
        """Refuse infinite values, and refuse or drop the rows with a missing one."""
        if self.is_sparse:
            return
        finite = np.isfinite(self.numbers)
        for j in self.labels:
            finite[:, j] = self.texts[j].codes >= 0
        finite[~self.filled] = True
        complete = finite.all(axis=0)
        faulty = sorted(j for j in self.used if not complete[j])
        if not faulty:
            return
        names, first_row, gaps = self.sheet.names, self.sheet.first_row, ~finite[:, faulty]
        if (infinite := np.argwhere(np.isinf(self.numbers[:, faulty]) & gaps)).size:
            i, j = infinite[0]
            raise DataError(f"Row {first_row + i}, column {names[faulty[j]]!r} is infinite. Correct or empty the cell.")
        where = listing(f"{names[j]!r} ({times:,})" for j, times in zip(faulty, gaps.sum(axis=0), strict=True))
        dropped = gaps.any(axis=1)
        self.kept = self.filled & ~dropped
        if not self.kept.any():
            raise DataError(f"Every row has a missing value, in {where}. Fill them in, or use --exclude.")
        if not drop_missing:
            raise DataError(
                f"Values are missing in {where}, first in row {first_row + dropped.argmax()}. "
                f"Fill them in, or pass --drop-missing to drop {count(dropped.sum(), 'row')}."
            )
        self.sheet.notes.append(f"Dropped {count(dropped.sum(), 'row')} with missing values in {where}.")

    def values(self, j: int) -> np.ndarray:
        """A numeric column in the rows in use."""
        return dense(self.numbers[:, [j]])[self.kept, 0]

    def levels(self, j: int) -> tuple[str, ...]:
        """A text column's labels in the rows in use, sorted so that the order of rows does not matter."""
        column = self.texts[j]
        return tuple(sorted(column.texts[code] for code in np.unique(column.codes[self.kept])))

    def target(self, j: int) -> tuple[np.ndarray, tuple[str, ...]]:
        """b, and the labels that stand for -1 and +1 if it is text."""
        if j not in self.labels:
            return self.values(j), ()
        column, classes = self.texts[j], self.levels(j)
        if len(classes) != 2:
            raise DataError(
                f"The target {column.name!r} is text with {count(len(classes), 'value')} "
                f"({listing(map(repr, classes))}). It must hold numbers, or two labels."
            )
        self.sheet.notes.append(f"The target is coded -1 for {classes[0]!r} and +1 for {classes[1]!r}.")
        return np.where(column.codes[self.kept] == column.texts.index(classes[1]), 1.0, -1.0), classes

    def weights(self, j: int) -> np.ndarray:
        weights = self.values(j)
        if weights[i := weights.argmin()] < 0:
            raise DataError(
                f"Row {self.rows[i]}, column {self.sheet.names[j]!r} holds {weights[i]:g}; a weight must be 0 or more."
            )
        return weights

    def matrix(self, coding: Coding, xs: list[int]) -> Named:
        """A, from the columns at `xs`, which are the coding's features."""
        names = coding.names
        if not names:
            raise DataError(f"No feature is left: {listing(map(repr, coding.features))} has only one value.")
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise DataError(f"Both a column and an indicator would be named {repeated[0]!r}. Rename the column.")
        if self.is_sparse:
            A = self.numbers[:, xs]
            return Named(A.toarray() if 2 * A.nnz > math.prod(A.shape) else A, names)
        check_cells(int(self.kept.sum()), len(names))
        numbers = self.numbers if self.kept.all() else self.numbers[self.kept]
        if not coding.categories:
            is_run = xs == list(range(xs[0], xs[0] + len(xs)))
            return Named(numbers[:, xs[0] : xs[0] + len(xs)] if is_run else numbers[:, xs], names)
        A, start = np.zeros((len(numbers), len(names)), order="F"), 0
        for j, feature in zip(xs, coding.features, strict=True):
            if (categories := coding.categories.get(feature)) is None:
                A[:, start] = numbers[:, j]
                start += 1
                continue
            column, places = self.texts[j], {level: k for k, level in enumerate(categories.indicated)}
            if unseen := sorted(set(self.levels(j)) - set(categories.levels)):
                advice = suggestion(unseen[0], categories.levels)
                raise DataError(f"{column.cell(unseen[0])}, a category that the fit has not seen. {advice}")
            place = np.array([places.get(text, -1) for text in column.texts])[column.codes[self.kept]]
            A[place >= 0, start + place[place >= 0]] = 1
            start += len(places)
        return Named(A, names)
