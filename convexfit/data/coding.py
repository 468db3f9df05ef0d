"""Categorical columns become indicators: for frames and for files, when fitting and when predicting."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..errors import DataError, listing, suggestion
from ..linalg.matrices import Array, Matrix, dense
from ..spec.labels import is_dask
from ..spec.names import Categories, Names, categories_of, features_of, regrouped, with_baselines
from .arrays import Named, column_names, floats, is_frame, labelled
from .frames import categorical_columns, column_at, distinct_cells, noted_categories

# A is sparse if it would have over so many entries, of which under this share are stored: a category of many labels.
MOST_DENSE_ENTRIES, SPARSE_SHARE = 4_000_000, 0.1
NO_INDICATOR = -1
_READ_ALIKE = "Pass the new rows as a raw frame, or read them with the fitted table's `read`."
_INVISIBLE = re.compile("\0(?![^\0])|[\u200b\ufeff]")


def tidy(cell: object) -> str:
    """A cell as text, with single spaces, composed accents, and one spelling of truth values and whole numbers."""
    if cell is None or cell != cell:
        return ""
    text = repr(float(cell) + 0.0).removesuffix(".0") if isinstance(cell, float) else str(cell)
    text = unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))
    return text.lower() if text.lower() in ("true", "false") else text


def levels_of(column: Any) -> tuple[str, ...]:
    """The labels that occur in a categorical column: in its own order if it has one, and else sorted."""
    if is_dask(column):
        found = column.drop_duplicates().compute()
        return levels_of(found) if column.cat.known else tuple(sorted(levels_of(found)))
    return tuple(dict.fromkeys(filter(None, map(tidy, distinct_cells(column)[0]))))


def coded_anew(A: Any, intercept: bool) -> Any:
    """A frame as a matrix, with indicators for its categorical columns. Anything without such columns, as it is."""
    if hasattr(A, "to_frame") and not is_frame(A):
        return coded_anew(_one_column(A), intercept) if categorical_columns(A.to_frame()) else A
    if not is_frame(A):
        return A
    noted, places = noted_categories(A), categorical_columns(A)
    if not (noted or places):
        return A
    given = column_names(A, "A")
    levels = {given[j]: levels_of(column_at(A, j)) for j in places}
    if empty := [name for name, own in levels.items() if not own]:
        raise DataError(f"Column {empty[0]!r} of A holds no label at all. Fill it in, or leave it out.")
    names = Names(given, with_baselines(levels, intercept)).checked()
    values = with_indicators(A, names) if places else labelled(A, "A").values
    whole = regrouped(tuple(names), {**noted, **names.categories}) if noted else names
    if isinstance(whole, Names):
        whole.is_raw = bool(places)
    return Named(values, whole)


def coded_like(A: Any, names: Sequence[str]) -> Any:
    """New rows in the columns of an earlier fit, if they come as a frame with its categorical columns."""
    categories = categories_of(names)
    if hasattr(A, "to_frame") and not is_frame(A) and categories:
        A = _one_column(A, features_of(names)[0])
    if not (categories and is_frame(A)):
        return A
    for name, noted in noted_categories(A).items():  # or an unknown label would pass for the baseline
        if new := set(noted.levels) - set(categories.get(name, noted).levels):
            raise DataError(
                f"A comes from a table with the label {min(new)!r} in {name!r}, which the fit has not seen. "
                + _READ_ALIKE
            )
    given = set(column_names(A, "A"))
    is_coded = {name: name not in given and given.issuperset(c.indicators(name)) for name, c in categories.items()}
    for name in noted_categories(A):
        if name in categories and name not in given and not is_coded[name]:
            raise DataError(
                f"A comes from a table, and lacks some of the fit's indicators of {name!r}: "
                f"{listing(categories[name].indicators(name))}. {_READ_ALIKE}"
            )
    raw = {name: each for name, each in categories.items() if not is_coded[name]}
    return Named(with_indicators(A, regrouped(tuple(names), raw)), names) if raw else A


def _one_column(series: Any, name: str | None = None) -> Any:
    return series.to_frame(name or (series.name if isinstance(series.name, str) and series.name else "x0"))


def with_indicators(frame: Any, names: Sequence[str], rows: Array | None = None) -> Any:
    """The matrix with these columns. An error calls the rows by their numbers in `rows`, or else counts from 0."""
    categories, features = categories_of(names), features_of(names)
    given = column_names(frame, "A", features)
    if is_dask(frame):
        empty = _coded_partition(names, frame._meta)
        return frame.map_partitions(partial(_coded_partition, names), meta=empty).to_dask_array()
    plain = [name for name in features if name not in categories]
    numbers = floats(labelled(frame, "A", plain).values, "A", plain) if plain else np.empty((len(frame), 0))
    place, rows = {name: j for j, name in enumerate(names)}, np.arange(len(frame)) if rows is None else rows
    ones = [
        _indicator_by_row(column_at(frame, given.index(name)), name, each, place, rows)
        for name, each in categories.items()
    ]
    return _assembled(numbers, np.array([place[name] for name in plain], int), ones, names)


def stays_sparse(rows: int, names: Sequence[str]) -> bool:
    """Whether the matrix with these columns is large and nearly all zeros."""
    return rows * len(names) > MOST_DENSE_ENTRIES and len(features_of(names)) < SPARSE_SHARE * len(names)


def _coded_partition(names: Sequence[str], part: Any) -> Any:
    return type(part)(dense(with_indicators(part, names)), part.index)


def _indicator_by_row(column: Any, name: str, own: Categories, place: Mapping[str, int], rows: Array) -> Array:
    """For each row, the column of A that is 1."""
    cells, codes = distinct_cells(column)
    labels = [tidy(cell) for cell in cells]
    known = {level: NO_INDICATOR if level == own.baseline else place[f"{name}={level}"] for level in own.levels}
    if not (is_known := np.array([label in known for label in labels], bool)[codes]).all():
        row, label = rows[is_known.argmin()], labels[codes[is_known.argmin()]]
        if not label:
            raise DataError(f"The label of {name!r} is missing in row {row}. Drop those rows, or give them a label.")
        raise DataError(
            f"Row {row}, column {name!r} holds {label[:60]!r}, a category that the fit has not seen. "
            + suggestion(label, own.levels)
        )
    return np.array([known.get(label, NO_INDICATOR) for label in labels], int)[codes]


def _assembled(numbers: Matrix, places: Array, ones: list[Array], names: Sequence[str]) -> Matrix:
    """`numbers` in the columns at these `places`, and in each row a 1 at each of its `ones`."""
    shape, hot = (numbers.shape[0], len(names)), np.array(ones)
    rows, columns = np.nonzero(hot != NO_INDICATOR)[1], hot[hot != NO_INDICATOR]
    if stays_sparse(shape[0], names):
        plain = sp.coo_array(numbers)
        entries = np.append(plain.data, np.ones(len(rows)))
        rows, columns = np.append(plain.row, rows), np.append(places[plain.col], columns)
        return sp.csr_array((entries, (rows, columns)), shape)
    A = np.zeros(shape)
    A[:, places] = dense(numbers)
    A[rows, columns] = 1.0
    return A
