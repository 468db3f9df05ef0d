"""From a data file to A and b."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import SparseFrame, is_pandas
from ..data.coding import stays_sparse, with_indicators
from ..data.frames import notes_on
from ..display import Grid, Shown
from ..errors import DataError, listing
from ..fit import classified
from ..spec.names import with_baselines
from .cells import MISSING
from .coding import Coding
from .columns import select
from .formats import open_sheet, path_of
from .sheet import Key, Reading, Sheet, check_size, count, several
from .totals import check_footer, check_subtotals

_CHANCE_STEPS = 3  # A column may count up by one this often by chance.
_LARGEST_WHOLE = 2**53  # Up to here, a float holds every whole number.


class Features(pd.DataFrame):
    """A table's A. It owns its `values`, so they may be written to. Whatever is made from it is a plain frame."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def values(self) -> np.ndarray:
        values = self.to_numpy()
        with contextlib.suppress(ValueError):
            values.flags.writeable = True
        return values


@dataclass(frozen=True, repr=False, eq=False)
class Table(Shown):
    """The data of a file or a frame, ready for `solve(spec, table.A, table.b, weights=table.weights)`."""

    A: Features | SparseFrame
    b: np.ndarray | None
    weights: np.ndarray | None
    rows: np.ndarray  # For each row of A, its number in the file, or its position in the frame.
    coding: Coding
    notes: tuple[str, ...]  # Everything that was left out or converted.
    path: Path | None
    targets: tuple[str, ...] = ()  # If there are several, b has a column for each.
    groups: np.ndarray | None = None  # For each row, its label in the column of groups.

    @property
    def names(self) -> tuple[str, ...]:
        return self.coding.names

    def read(self, path: Any, **options: Any) -> Table:
        """New rows in this table's columns and indicators, for `fit.predict`. See `SavedFit.read`."""
        return read_like(self.coding, path, **options)

    def with_labels(self) -> Table:
        """The same with b as the file writes it, for a loss that takes labels: as text, or as whole numbers."""
        if self.b is None:
            return self
        if self.coding.classes and self.b.dtype == float:
            return replace(self, b=classified(self.b, np.array(self.coding.classes, object)))
        is_whole = self.b.dtype == float and (self.b % 1 == 0).all() and abs(self.b).max() < _LARGEST_WHOLE
        return replace(self, b=self.b.astype(int)) if is_whole else self

    def report(self) -> Sequence[str | Grid]:
        size = f"{count(len(self.rows), 'row')}, {count(len(self.names), 'feature')}"
        noun = "targets" if len(self.targets) > 1 else "target"
        target = f", {noun} {listing(self.targets)}" if self.targets else ""
        return [f"{self.path.name if self.path else 'Table'}: {size}{target}.", *self.notes]


def read_table(
    path: Any,
    target: Key | Iterable[Key] | None = None,
    *,
    features: Key | Iterable[Key] | None = None,
    exclude: Key | Iterable[Key] = (),
    weights: Key | None = None,
    groups: Key | None = None,
    categorical: Key | Iterable[Key] = (),
    drop_missing: bool = False,
    intercept: bool = True,
    missing: str | Iterable[str] = MISSING,
    **layout: Any,
) -> Table:
    """Read a table from text, xlsx, Parquet, NumPy or MATLAB, or from a pandas or Polars frame.

    Columns are given by name or by position from 0. With a list of targets, b has a column for each, for `solve_many`.
    `groups` is a column of labels that says which rows belong together, and is no feature.
    Text columns become indicators of all labels but the first, which the intercept stands for; with
    `intercept=False` the first text column keeps them all. `layout` overrides what is otherwise worked out:
    `header`, `delimiter`, `decimal`, `encoding`, `sheet` and `skip`.
    """
    chosen = None if features is None else several(features)
    excluded, forced = several(exclude), several(categorical)
    targets = several(target)
    wanted = [*targets, *several(weights), *several(groups), *(chosen or ()), *excluded]
    reading = Reading(wanted, [*forced, *several(groups)])
    with open_sheet(path, reading, missing=missing, drop_missing=drop_missing, **layout) as sheet:
        y, w, g = _targets(sheet, targets), _single(sheet, weights, "weights"), _single(sheet, groups, "groups")
        xs = _features(sheet, chosen, excluded, y, w, g)
        declared = {*sheet.find(forced), *sheet.levels.keys() - y, *set(g).difference(xs, y)} - set(w)
        texts = sheet.frame.select_dtypes(exclude=float)
        labels = [cells for name, cells in texts.items() if name in g or name not in declared]
        for cells in labels:
            check_footer(cells)
        used = y + w + g if sheet.sparse is not None else xs + y + w + g
        frame = select(sheet, used, declared, undecided=set(xs + y) - set(w))
        for cells in labels:
            check_subtotals(cells, frame)
        coding = _find_coding(sheet, frame, xs, y, intercept)
        if not sheet.has_header:
            reading.notes.insert(0, "There is no header: every row is data, and columns are named by position from 0.")
        if chosen is None and xs[0] == sheet.names[0] and _counts_rows(sheet.frame[xs[0]]):
            reading.notes.append(f"{xs[0]!r} counts up by one; if it only numbers the rows, --exclude it.")
        b = frame[y if len(y) > 1 else y[0]].to_numpy(copy=True) if y else None
        return replace(
            _table(coding, sheet, frame, path),
            b=np.where(b == coding.classes[1], 1.0, -1.0) if coding.classes else b,
            weights=_weights(frame[w[0]]) if w else None,
            targets=tuple(y),
            groups=frame[g[0]].to_numpy() if g else None,
        )


def read_like(coding: Coding, source: Any, **options: Any) -> Table:
    """Read new rows into the columns of an earlier table."""
    labels = {level for each in coding.categories.values() for level in each.levels}
    options.setdefault("missing", set(MISSING) - labels)  # A fit that has the label "?" keeps it.
    with open_sheet(source, Reading(coding.features, list(coding.categories), coding), **options) as sheet:
        if not sheet.has_header:
            sheet.frame.columns = _names_by_position(coding, len(sheet.names))
        features = set(coding.features)
        places = zip(coding.features, sheet.named(coding.features), strict=True)
        respelt = {found[0]: name for name, found in places if len(found) == 1 and found[0] not in features}
        sheet.frame = sheet.frame.rename(columns=respelt)
        if absent := [name for name in coding.features if name not in sheet.names]:
            raise DataError(f"The fit needs {listing(map(repr, absent))}, but the columns are {listing(sheet.names)}.")
        frame = select(sheet, coding.features if sheet.sparse is None else [], list(coding.categories))
        return _table(coding, sheet, frame, source)


def _find_coding(sheet: Sheet, frame: pd.DataFrame, xs: list[str], y: list[str], intercept: bool) -> Coding:
    """The labels of each text column, in sorted order, or in that of a frame's own categories."""
    labels = {name: tuple(sorted(column.unique())) for name, column in frame.select_dtypes("category").items()}
    levels = {name: labels[name] for name in xs if name in labels}
    for name in levels.keys() & sheet.levels.keys():
        occurring = set(levels[name])
        levels[name] = tuple(level for level in sheet.levels[name] if level in occurring)
    categories, described = with_baselines(levels, intercept), []
    for name, each in categories.items():
        baseline = f", baseline {each.baseline!r}" if each.baseline else ""
        described.append(f"{name} ({count(len(each.indicators(name)), 'indicator')}{baseline})")
    if described:
        sheet.reading.notes.append(f"Text columns became indicators: {listing(described)}.")
    if len(y) > 1 and (texts := [name for name in y if name in labels]):
        raise DataError(f"The target {texts[0]!r} is text, but several targets must all hold numbers. Fit it alone.")
    target = y[0] if len(y) == 1 else None
    if classes := labels.get(target, ()):
        if len(classes) != 2:
            raise DataError(
                f"The target {target!r} is text with {count(len(classes), 'value')} "
                f"({listing(map(repr, classes))}). It must hold numbers, or two labels."
            )
        sheet.reading.notes.append(f"The target is coded -1 for {classes[0]!r} and +1 for {classes[1]!r}.")
    decimal = sheet.reading.decimal or sheet.decimal
    return Coding(tuple(xs), categories, target, classes, tuple(sheet.names), sheet.delimiter, decimal)


def _table(coding: Coding, sheet: Sheet, frame: pd.DataFrame, source: Any) -> Table:
    """With A alone, from the `frame` of the columns in use, or straight from a sparse sheet."""
    names, rows = coding.names.checked(), np.array(frame.index)
    if sheet.sparse is None:
        A = _as_frame(frame, coding, source.index[rows] if is_pandas(source) else None)
    else:
        values = sheet.sparse[:, sheet.names.get_indexer(names)]
        is_mostly_filled = 2 * values.nnz > math.prod(values.shape)
        A = _annotated(pd.DataFrame(values.toarray()), coding) if is_mostly_filled else SparseFrame.of(values, names)
    return Table(A, None, None, rows, coding, tuple(sheet.reading.notes), path_of(source))


def _as_frame(cells: pd.DataFrame, coding: Coding, index: pd.Index | None) -> Features:
    names, rows = coding.names, np.array(cells.index)
    if stays_sparse(len(rows), names):
        frame = pd.DataFrame.sparse.from_spmatrix(with_indicators(cells, names, rows), index)
        return _annotated(frame.fillna(0.0), coding)  # In some versions of pandas, what is not stored is NaN.
    check_size(len(rows) * len(names), "cells")
    values = with_indicators(cells, names, rows) if coding.categories else cells[list(names)].to_numpy(float)
    return _annotated(pd.DataFrame(values, index, copy=False), coding)


def _annotated(frame: pd.DataFrame, coding: Coding) -> Features:
    A = Features(frame, copy=False)
    A.columns = pd.Index(coding.names, object)
    A.attrs = notes_on(coding.categories, coding.target)
    return A


def _targets(sheet: Sheet, keys: list[Key]) -> list[str]:
    found = [name for key in keys for name in _single(sheet, key, "target")]
    if len(set(found)) < len(found):
        raise DataError(f"The targets {listing(map(repr, found))} name a column twice. Give each once.")
    return found


def _single(sheet: Sheet, key: Key | None, role: str) -> list[str]:
    found = sheet.find(several(key))
    if len(found) > 1:
        raise DataError(f"The {role} must be one column, such as {found[0]!r}; {key!r} has {len(found)}.")
    return found


def _features(
    sheet: Sheet, chosen: list[Key] | None, exclude: list[Key], y: list[str], w: list[str], g: list[str]
) -> list[str]:
    if set(y) & set(w):
        raise DataError(f"Column {w[0]!r} cannot be both the target and the weights.")
    excluded = set(sheet.find(exclude))
    left_out = {*excluded, *y, *w, *g}
    if chosen is not None:
        by_name = set(sheet.find([key for key in chosen if key not in sheet.groups]))
        if both := by_name.intersection(y):
            raise DataError(f"Column {min(both)!r} is also among --features. Take it out of them.")
        left_out -= by_name - excluded  # The weights or the groups may be a feature too.
        xs = [name for name in dict.fromkeys(sheet.find(chosen)) if name not in left_out]
    else:
        if len(matrices := [name for name, group in sheet.groups.items() if set(group) - left_out]) > 1:
            raise DataError(f"It holds the matrices {listing(matrices)}. Choose among them with --features.")
        xs = [name for name in sheet.names if name not in left_out and name not in sheet.spare]
        if spare := [f"{name} ({why})" for name, why in sheet.spare.items() if name not in left_out]:
            sheet.reading.notes.append(f"Left out unless --features names them: {listing(spare)}.")
    if not xs:
        raise DataError(f"No column is left as a feature. Its columns are: {listing(map(repr, sheet.names))}.")
    return xs


def _counts_rows(column: pd.Series) -> bool:
    steps = np.diff(column.dropna()) if column.dtype == np.float64 else []
    return len(steps) > _CHANCE_STEPS and all(step == 1 for step in steps)


def _weights(column: pd.Series) -> np.ndarray:
    if (least := column.min()) < 0:
        raise DataError(f"Row {column.idxmin()}, column {column.name!r} holds {least:g}; a weight must be 0 or more.")
    return column.to_numpy(copy=True)


def _names_by_position(coding: Coding, width: int) -> list[str]:
    """Without a header, the columns are those of the fitted file: all, all but the target, or the features alone."""
    columns, features = coding.columns or coding.features, set(coding.features)
    for names in (columns, [n for n in columns if n != coding.target], [n for n in columns if n in features]):
        if len(names) == width:
            return list(names)
    raise DataError(
        f"It has no header and {count(width, 'column')}, but the fit needs {listing(coding.features)}. "
        "Add a header, or give just those columns."
    )
