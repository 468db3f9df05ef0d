"""From a data file to A and b."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..display import Grid, Shown
from ..errors import DataError, SpecError, listing, suggestion
from ..problem.arrays import Named
from .cells import MISSING, MISSING_NUMBER, tidy
from .coding import Coding
from .formats import about, read_sheet
from .indicators import find_categories, matrix, target_values
from .selection import select
from .sheet import LAYOUT, Key, Reading, Sheet, count

_CHANCE_STEPS = 3  # A column may count up by one this often by chance.


@dataclass(frozen=True, repr=False, eq=False)
class Table(Shown):
    """A file's data, ready for `solve(spec, table.A, table.b, weights=table.weights)`."""

    A: Named
    b: np.ndarray | None
    weights: np.ndarray | None
    rows: np.ndarray  # For each row of A, its number in the file.
    coding: Coding
    notes: tuple[str, ...]  # Everything that was left out or converted.
    path: Path | None

    @property
    def names(self) -> tuple[str, ...]:
        return self.coding.names

    def read(self, path: str | os.PathLike[str], **options: Any) -> Table:
        """New rows in this table's columns and indicators, for `fit.predict`. See `SavedFit.read`."""
        return read_like(self.coding, Path(path), **options)

    def report(self) -> Sequence[str | Grid]:
        size = f"{count(len(self.rows), 'row')}, {count(len(self.names), 'feature')}"
        target = f", target {self.coding.target}" if self.coding.target else ""
        return [f"{self.path.name if self.path else 'Table'}: {size}{target}.", *self.notes]


def read_table(
    path: str | os.PathLike[str],
    target: Key | None = None,
    *,
    features: Key | Iterable[Key] | None = None,
    exclude: Key | Iterable[Key] = (),
    weights: Key | None = None,
    categorical: Key | Iterable[Key] = (),
    drop_missing: bool = False,
    intercept: bool = True,
    missing: str | Iterable[str] = MISSING,
    **layout: Any,
) -> Table:
    """Read a table from text, xlsx, Parquet, NumPy or MATLAB. Columns are given by name or by position from 0.

    Text columns become indicators of all labels but the first, which the intercept stands for; with
    `intercept=False` the first text column keeps them all. `layout` overrides what is otherwise worked out:
    `header`, `delimiter`, `decimal`, `encoding`, `sheet` and `skip`.
    """
    path = Path(path)
    chosen = None if features is None else _several(features)
    excluded, forced = _several(exclude), _several(categorical)
    wanted = [*_several(target), *_several(weights), *(chosen or ()), *excluded]
    with about(path):
        reading = _reading(wanted, forced, missing, drop_missing, layout)
        sheet = read_sheet(path, reading)
        y, w = _single(sheet, target, "target"), _single(sheet, weights, "weights")
        xs = _features(sheet, chosen, excluded, y, w)
        declared = set(sheet.find(forced)) - set(w)
        used = y + w if sheet.sparse is not None else xs + y + w
        frame = select(sheet, reading, used, declared, undecided=set(xs + y) - declared - set(w))
        coding = Coding(tuple(xs), find_categories(frame, xs, intercept, sheet.notes), columns=tuple(sheet.names))
        b = None
        if y:
            b, classes = target_values(frame[y[0]], sheet.notes)
            coding = replace(coding, target=y[0], classes=classes)
        if not sheet.has_header:
            sheet.notes.insert(0, "There is no header: every row is data, and columns are named by position from 0.")
        if chosen is None and xs[0] == sheet.names[0] and _counts_rows(sheet):
            sheet.notes.append(f"{xs[0]!r} counts up by one; if it only numbers the rows, --exclude it.")
        A, row_weights = matrix(sheet, frame, coding, xs), _weights(frame[w[0]]) if w else None
        return Table(A, b, row_weights, np.array(frame.index), coding, tuple(sheet.notes), path)


def read_like(
    coding: Coding, path: Path, *, drop_missing: bool = False, missing: str | Iterable[str] = MISSING, **layout: Any
) -> Table:
    """Read new rows into the columns of an earlier table."""
    if missing is MISSING:  # A fit that has the label "?" keeps it.
        known = MISSING_NUMBER & {level for each in coding.categories.values() for level in each.levels}
        missing = [mark for mark in MISSING if mark not in known]
    with about(path):
        reading = _reading(coding.features, list(coding.categories), missing, drop_missing, layout)
        sheet = read_sheet(path, reading)
        if not sheet.has_header:
            sheet.frame.columns = sheet.names = pd.Index(_names_by_position(coding, len(sheet.names)))
        return replace(_code_like(coding, sheet, reading), path=path)


def code_frame(coding: Coding, frame: Any) -> Table:
    """Put a pandas or Polars frame into the columns of an earlier table. Messages count its rows from 0."""
    columns = {tidy(name): np.asarray(frame[name]) for name in frame.columns}
    table = _code_like(coding, Sheet.of(pd.DataFrame(columns), list(columns), first_row=0), Reading(missing=()))
    if len(empty := np.setdiff1d(np.arange(len(frame)), table.rows)):
        raise DataError(f"Row {empty[0]} of the frame has no values. Fill it in, or drop it.")
    return table


def read_vector(path: Path) -> tuple[list[str] | None, list[float]]:
    """One row or one column of numbers, with the names above or beside them if there are any."""
    with about(path):
        sheet = read_sheet(path, reading := Reading())
        names = sheet.names.tolist()
        labels = names[:1] if len(names) == 2 and sheet.frame.dtypes.iloc[:1].ne(np.float64).any() else []
        frame = select(sheet, reading, names, labels)
        if labels:
            return frame.iloc[:, 0].tolist(), frame.iloc[:, 1].tolist()
        if 1 not in frame.shape:
            raise DataError("It must hold one row or one column of numbers; it has {} × {}.".format(*frame.shape))
        return names if sheet.has_header and len(names) > 1 else None, frame.to_numpy().ravel().tolist()


def _code_like(coding: Coding, sheet: Sheet, reading: Reading) -> Table:
    places = dict(zip(coding.features, sheet.named(coding.features), strict=True))
    if absent := [name for name, found in places.items() if len(found) != 1]:
        raise DataError(f"The fit needs {listing(map(repr, absent))}, but the columns are {listing(sheet.names)}.")
    xs = [places[name][0] for name in coding.features]
    if len(set(xs)) < len(xs):
        raise DataError(f"The fit needs {len(xs)} columns, of which some differ only in case: {listing(places)}.")
    labels = {places[name][0] for name in coding.categories}
    frame = select(sheet, reading, xs if sheet.sparse is None else [], labels)
    return Table(matrix(sheet, frame, coding, xs), None, None, np.array(frame.index), coding, tuple(sheet.notes), None)


def _reading(wanted: Sequence[Key], as_text: Sequence[Key], missing: Any, drop: bool, layout: Any) -> Reading:
    for key in layout.keys() - set(LAYOUT):
        raise SpecError(f"There is no option {key!r} for reading a table. {suggestion(key, LAYOUT)}")
    marks = [tidy(each) for each in _several(missing)]
    return Reading(wanted=wanted, as_text=as_text, missing=marks, drop_missing=drop, **layout)


def _several(keys: Any) -> list[Any]:
    return [] if keys is None else [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else list(keys)


def _single(sheet: Sheet, key: Key | None, role: str) -> list[str]:
    found = sheet.find(_several(key))
    if len(found) > 1:
        raise DataError(f"The {role} must be one column, such as {found[0]!r}; {key!r} has {len(found)}.")
    return found


def _features(sheet: Sheet, chosen: list[Key] | None, exclude: list[Key], y: list[str], w: list[str]) -> list[str]:
    if y and y == w:
        raise DataError(f"Column {y[0]!r} cannot be both the target and the weights.")
    excluded = set(sheet.find(exclude))
    left_out = {*excluded, *y, *w}
    if chosen is not None:
        by_name = set(sheet.find([key for key in chosen if key not in sheet.groups]))
        if by_name.intersection(y):
            raise DataError(f"Column {y[0]!r} is also among --features. Take it out of them.")
        left_out -= by_name - excluded  # The weights may be a feature too.
        xs = [name for name in dict.fromkeys(sheet.find(chosen)) if name not in left_out]
    else:
        if len(matrices := [name for name, group in sheet.groups.items() if set(group) - left_out]) > 1:
            raise DataError(f"It holds the matrices {listing(matrices)}. Choose among them with --features.")
        xs = [name for name in sheet.names if name not in left_out and name not in sheet.spare]
        if spare := [f"{name} ({why})" for name, why in sheet.spare.items() if name not in left_out]:
            sheet.notes.append(f"Left out unless --features names them: {listing(spare)}.")
    if not xs:
        raise DataError(f"No column is left as a feature. Its columns are: {listing(map(repr, sheet.names))}.")
    return xs


def _counts_rows(sheet: Sheet) -> bool:
    if sheet.sparse is not None or sheet.frame.dtypes.iloc[0] != np.float64:
        return False
    steps = np.diff(sheet.frame.iloc[:, 0].dropna())
    return len(steps) > _CHANCE_STEPS and bool(np.all(steps == 1))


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
