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
from ..linalg.matrices import dense
from ..problem.arrays import Named
from .cells import MISSING, tidy
from .coding import Categories, Coding
from .formats import about, read_sheet
from .selection import Selection
from .sheet import LAYOUT, Key, Reading, Sheet, count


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
    chosen, forced = None if features is None else _several(features), _several(categorical)
    wanted = [*_several(target), *_several(weights), *(chosen or ())]
    with about(path):
        reading = _reading(wanted, forced, missing, layout)
        sheet = read_sheet(path, reading)
        y, w = _single(sheet, target, "target"), _single(sheet, weights, "weights")
        xs = _features(sheet, chosen, _several(exclude), y, w)
        declared = set(sheet.find(forced))
        cells = Selection(
            sheet, reading, [*dict.fromkeys(xs + y + w)], declared - set(w), set(xs + y) - declared - set(w)
        )
        cells.settle_rows(drop_missing)
        coding = Coding(tuple(sheet.names[j] for j in xs), _categories(cells, xs, intercept), columns=(*sheet.names,))
        b = None
        if y:
            b, classes = cells.target(y[0])
            coding = replace(coding, target=sheet.names[y[0]], classes=classes)
        if not sheet.has_header:
            sheet.notes.insert(0, "There is no header: every row is data, and columns are named by position from 0.")
        A = cells.matrix(coding, xs)
        if chosen is None and xs[0] == 0 and len(cells.rows) > 4 and _counts_rows(cells):
            sheet.notes.append(f"{sheet.names[0]!r} counts up by one; if it only numbers the rows, --exclude it.")
        return Table(A, b, cells.weights(w[0]) if w else None, cells.rows, coding, tuple(sheet.notes), path)


def read_like(
    coding: Coding, path: Path, *, drop_missing: bool = False, missing: str | Iterable[str] = MISSING, **layout: Any
) -> Table:
    """Read new rows into the columns of an earlier table."""
    with about(path):
        reading = _reading(coding.features, list(coding.categories), missing, layout)
        sheet = read_sheet(path, reading)
        if not sheet.has_header:
            sheet.names = _names_by_position(coding, len(sheet.names))
        return replace(_code_like(coding, sheet, reading, drop_missing), path=path)


def code_frame(coding: Coding, frame: Any) -> Table:
    """Put a pandas or Polars frame into the columns of an earlier table. Messages count its rows from 0."""
    columns = {tidy(name): np.asarray(frame[name]) for name in frame.columns}
    sheet = Sheet.of(pd.DataFrame(columns), list(columns))
    sheet.first_row = 0
    table = _code_like(coding, sheet, Reading(missing=()))
    if len(empty := np.setdiff1d(np.arange(len(frame)), table.rows)):
        raise DataError(f"Row {empty[0]} of the frame has no values. Fill it in, or drop it.")
    return table


def read_vector(path: Path) -> tuple[list[str] | None, list[float]]:
    """One row or one column of numbers, with the names above or beside them if there are any."""
    with about(path):
        sheet = read_sheet(path, reading := Reading())
        used, labels = list(range(len(sheet.names))), {0} & sheet.others.keys() if len(sheet.names) == 2 else set()
        cells = Selection(sheet, reading, used, labels, undecided=set())
        cells.settle_rows(drop_missing=False)
        numbers = dense(cells.numbers[cells.kept])
        if labels:
            return [cells.texts[0].texts[code] for code in cells.texts[0].codes[cells.kept]], numbers[:, 1].tolist()
        if 1 not in numbers.shape:
            raise DataError("It must hold one row or one column of numbers; it has {} × {}.".format(*numbers.shape))
        return sheet.names if sheet.has_header and len(used) > 1 else None, numbers.ravel().tolist()


def _code_like(coding: Coding, sheet: Sheet, reading: Reading, drop_missing: bool = False) -> Table:
    places = dict(zip(coding.features, sheet.named(coding.features), strict=True))
    if absent := [name for name, found in places.items() if len(found) != 1]:
        raise DataError(f"The fit needs {listing(map(repr, absent))}, but the columns are {listing(sheet.names)}.")
    xs = [places[name][0] for name in coding.features]
    if len(set(xs)) < len(xs):
        raise DataError(f"The fit needs {len(xs)} columns, of which some differ only in case: {listing(places)}.")
    cells = Selection(sheet, reading, xs, labels={places[name][0] for name in coding.categories}, undecided=set())
    cells.settle_rows(drop_missing)
    return Table(cells.matrix(coding, xs), None, None, cells.rows, coding, tuple(sheet.notes), None)


def _reading(wanted: Sequence[Key], as_text: Sequence[Key], missing: Any, layout: dict[str, Any]) -> Reading:
    for key in layout.keys() - set(LAYOUT):
        raise SpecError(f"There is no option {key!r} for reading a table. {suggestion(key, LAYOUT)}")
    return Reading(wanted=wanted, as_text=as_text, missing=[tidy(each) for each in _several(missing)], **layout)


def _several(keys: Any) -> list[Any]:
    return [] if keys is None else [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else list(keys)


def _single(sheet: Sheet, key: Key | None, role: str) -> list[int]:
    found = sheet.find(_several(key))
    if len(found) > 1:
        raise DataError(f"The {role} must be one column, such as {sheet.names[found[0]]!r}; {key!r} has {len(found)}.")
    return found


def _features(sheet: Sheet, chosen: list[Key] | None, exclude: list[Key], y: list[int], w: list[int]) -> list[int]:
    if y and y == w:
        raise DataError(f"Column {sheet.names[y[0]]!r} cannot be both the target and the weights.")
    excluded = set(sheet.find(exclude))
    left_out = {*excluded, *y, *w}
    if chosen is not None:
        by_name = set(sheet.find([key for key in chosen if key not in sheet.groups]))
        if by_name.intersection(y):
            raise DataError(f"Column {sheet.names[y[0]]!r} is also among --features. Take it out of them.")
        left_out -= by_name - excluded  # The weights may be a feature too.
        xs = [j for j in dict.fromkeys(sheet.find(chosen)) if j not in left_out]
    else:
        if len(matrices := [name for name, group in sheet.groups.items() if set(group) - left_out]) > 1:
            raise DataError(f"It holds the matrices {listing(matrices)}. Choose among them with --features.")
        xs = [j for j in range(len(sheet.names)) if j not in left_out and j not in sheet.spare]
        if spare := [f"{sheet.names[j]} ({why})" for j, why in sorted(sheet.spare.items()) if j not in left_out]:
            sheet.notes.append(f"Left out unless --features names them: {listing(spare)}.")
    if not xs:
        raise DataError(f"No column is left as a feature. Its columns are: {listing(map(repr, sheet.names))}.")
    return xs


def _counts_rows(cells: Selection) -> bool:
    return bool(np.all(np.diff(cells.values(0)) == np.diff(np.cumsum(cells.filled)[cells.kept])))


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


def _categories(cells: Selection, xs: list[int], intercept: bool) -> dict[str, Categories]:
    categories: dict[str, Categories] = {}
    for j in filter(cells.labels.__contains__, xs):
        levels = cells.levels(j)
        categories[cells.sheet.names[j]] = Categories(levels, levels[0] if intercept or categories else None)
    described = [
        f"{name} ({count(len(each.indicated), 'indicator')}{f', baseline {each.baseline!r}' if each.baseline else ''})"
        for name, each in categories.items()
    ]
    if described:
        cells.sheet.notes.append(f"Text columns became indicators: {listing(described)}.")
    return categories
