"""Cuts a sheet to the columns and rows in use, as a frame of floats and categoricals."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from .cells import tidy
from .columns import as_numbers, check_labels, cleaned, is_numeric, locate
from .sheet import Reading, Sheet, check_cells, count

_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def select(
    sheet: Sheet, reading: Reading, used: Sequence[str], labels: Collection[str], undecided: Collection[str] = ()
) -> pd.DataFrame:
    """Columns in `labels` are text, those in `undecided` are judged by their cells, and the rest must be numbers."""
    is_used = sheet.names.isin(used)
    if sheet.sparse is not None:
        check_cells(len(sheet.frame), len(used))
        return pd.DataFrame(sheet.sparse[:, is_used].toarray(), sheet.frame.index, sheet.names[is_used])
    frame = sheet.frame.loc[:, is_used].copy(deep=False)
    texts = frame.columns[(frame.dtypes != np.float64) | frame.columns.isin(labels)]
    for name in texts:
        frame[name] = cleaned(frame[name], reading)
    frame = _without_empty_rows(frame, sheet, reading)
    _check_one_table(sheet, frame.index[-1], exempt=labels if undecided else sheet.names)
    numeric = [name for name in texts if name not in labels and (name not in undecided or is_numeric(frame[name]))]
    for name in numeric:
        frame[name] = as_numbers(frame[name], sheet, reading)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].map(tidy, na_action="ignore").astype("category")
        if name not in labels:
            check_labels(frame[name])
    if marks := reading.missing_numbers(sheet.decimal):
        frame = frame.mask(frame.isin(marks))
    return _complete_rows(frame, sheet, reading)


def _without_empty_rows(frame: pd.DataFrame, sheet: Sheet, reading: Reading) -> pd.DataFrame:
    """A row is empty only if it is so in the columns that are not in use too."""
    suspects = frame[frame.iloc[:, 0].isna()]
    if suspects.empty:
        return frame
    blank = sheet.frame.loc[suspects.index[suspects.isna().all(axis=1)]]
    is_filled = ~blank.dropna(how="all").map(tidy).isin(["", *reading.missing]).all(axis=1)
    empty = blank.index.difference(is_filled.index[is_filled])
    if len(empty) == len(frame):
        raise DataError("It holds no rows of data.")
    return frame.drop(empty)


def _check_one_table(sheet: Sheet, last: int, exempt: Collection[str]) -> None:
    """Refuse a second header, and a last row that is labelled as a summary of the others."""
    texts = sheet.frame.select_dtypes(exclude=float)
    for name, cell in texts.loc[last].dropna().items():
        if name not in exempt and _SUMMARY.fullmatch(tidy(str(cell))) and texts[name].eq(cell).sum() == 1:
            raise DataError(f"{locate(texts[name], cell)}, so it seems to sum up the other rows. Delete that row.")
    for name in texts.columns[:1]:  # Under a header of years, no cell of a second header is out of place.
        row = sheet.frame.loc[texts[name].isin([name]).idxmax()]
        if [tidy(str(cell).removesuffix(".0")) for cell in row] == list(sheet.names):
            raise DataError(f"Row {row.name} repeats the header, as a second table does. Keep one table in a file.")


def _complete_rows(frame: pd.DataFrame, sheet: Sheet, reading: Reading) -> pd.DataFrame:
    """Refuse infinite values, and refuse or drop the rows with a missing one."""
    numbers = frame.select_dtypes(float)
    if np.isfinite(numbers.to_numpy()).all() and frame.select_dtypes("category").notna().all(axis=None):
        return frame
    if (infinite := np.isinf(numbers)).any(axis=None):
        row = infinite.any(axis=1).idxmax()
        raise DataError(f"Row {row}, column {infinite.loc[row].idxmax()!r} is infinite. Correct or empty the cell.")
    gaps = frame.isna()
    where = listing(f"{name!r} ({times:,})" for name, times in gaps.sum().items() if times)
    dropped = gaps.any(axis=1)
    if dropped.all():
        raise DataError(f"Every row has a missing value, in {where}. Fill them in, or use --exclude.")
    if not reading.drop_missing:
        raise DataError(
            f"Values are missing in {where}, first in row {dropped.idxmax()}. "
            f"Fill them in, or pass --drop-missing to drop {count(dropped.sum(), 'row')}."
        )
    sheet.notes.append(f"Dropped {count(dropped.sum(), 'row')} with missing values in {where}.")
    return frame[~dropped]
