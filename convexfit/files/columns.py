"""Reads each column in use as numbers or as labels, and refuses cells that are neither."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from ..data.coding import tidy
from ..errors import DataError, listing
from .cells import CURRENCY, MISSING_NUMBER, UNCOMPUTED, decimal_mark, has_two_readings, is_number, number
from .sheet import Reading, Sheet, check_size, count, locate
from .totals import check_totals

MAX_LEVELS = 100
_FEW_LEVELS = 10  # So many labels are plausible even if most of them have one row.
_NUMERIC_SHARE = 0.25  # With this many numbers in a column, its other cells are likelier slips than labels.
_QUANTITY = re.compile(r"\W{0,3}\d[\d.,]{0,30}\D{0,12}|.{0,30}\d[.,]\d.{0,30}")
_DATE = re.compile(r"\d{1,4}[-/. ](?:\d\d?|[^\W\d]{3,9})[-/., ]+\d{2,4}|[^\W\d]{3,9} \d\d?,? \d{4}|\d\d?:\d\d")
# Like 1.5K, 20 kg or 1:30, but not like the rank 2nd, the class 3a or the band >50K.
_MEASURE = re.compile(r"[-+−$€£¥₹]*\d[\d.,]*(?!(st|nd|rd|th|[a-fAC-F])$) ?([^\W\d]|[%°/²³])+|\d+(:\d\d)+([.,]\d+)?")
_NO_LABELS = (  # A test, how many labels may pass it (twelve months, three bands), and what more of them would be.
    (_DATE.match, 12, "a date or time"),
    (_QUANTITY.fullmatch, 3, "not a plain number"),
    (_MEASURE.fullmatch, 0, "not a plain number"),
)
_FAILED_FORMULAS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", UNCOMPUTED}


def select(sheet: Sheet, used: Sequence[str], labels: Collection[str], undecided: Collection[str] = ()) -> pd.DataFrame:
    """Columns in `labels` are text, those in `undecided` are judged by their cells, and the rest must be numbers."""
    is_used = sheet.names.isin(used)
    if sheet.sparse is not None:
        cells = sheet.sparse[:, is_used]
        check_size(cells.shape[0] * cells.shape[1], "cells")
        return pd.DataFrame(cells.toarray(), range(1, cells.shape[0] + 1), sheet.names[is_used])
    frame = sheet.frame.loc[:, is_used].copy(deep=False)
    for name in frame.columns[(frame.dtypes != np.float64) | frame.columns.isin(labels)]:
        column = _cleaned(frame[name], sheet.reading)
        if name in labels or (name in undecided and not _is_numeric(column)):
            frame[name] = column.map(tidy, na_action="ignore").astype("category")
            if name not in labels:
                _check_labels(frame[name])
        else:
            frame[name] = _as_numbers(column, sheet)
    if marks := sheet.reading.missing_numbers(sheet.decimal):
        frame = frame.mask(frame.isin(marks))
    if undecided:  # These rows are to be fitted.
        check_totals(frame)
    return _complete_rows(frame, sheet.reading)


def _complete_rows(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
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
    reading.notes.append(f"Dropped {count(dropped.sum(), 'row')} with missing values in {where}.")
    return frame[~dropped]


def _cleaned(cells: pd.Series, reading: Reading) -> pd.Series:
    """A categorical column of tidy texts, and of the numbers that the file's reader has already taken for such."""
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:
        raise DataError(f"Column {cells.name!r} holds lists or records. Leave it out with --exclude.") from None
    values = pd.Categorical([_value(cell, reading) for cell in distinct.tolist()])
    column = pd.Series(values.take(codes, allow_fill=True), cells.index, name=cells.name)
    if failed := _FAILED_FORMULAS.intersection(values.categories):
        raise DataError(
            f"{locate(column, min(failed))}: its formula has no result. Open the file in a spreadsheet, "
            "correct any error and save it, which stores the results. Or write values in place of formulas."
        )
    return column


def _value(cell: object, reading: Reading) -> object:
    text = tidy(cell)
    if not text or text in reading.missing:
        return None
    return cell if pd.api.types.is_float(cell) or pd.api.types.is_integer(cell) else text


def _is_numeric(column: pd.Series) -> bool:
    """Whether the column is meant as numbers, going by its rows or by its distinct values."""
    rows = {cell: times for cell, times in column.value_counts(sort=False).items() if cell not in MISSING_NUMBER}
    numeric = [times for cell, times in rows.items() if not isinstance(cell, str) or is_number(cell)]
    return len(numeric) >= _NUMERIC_SHARE * len(rows) or sum(numeric) >= _NUMERIC_SHARE * sum(rows.values())


def _as_numbers(column: pd.Series, sheet: Sheet) -> pd.Series:
    distinct = column.dropna().unique().tolist()
    stored = {cell: cell for cell in distinct if not isinstance(cell, str)}
    written = [cell for cell in distinct if cell not in stored and cell not in MISSING_NUMBER]
    known_mark = sheet.reading.decimal or sheet.decimal or decimal_mark(written) or sheet.reading.fitted.decimal
    mark = known_mark or "."
    values = {text: number(text, mark) for text in written}
    if typo := next((text for text in written if values[text] is None), None):
        raise DataError(f"{locate(column, typo)}, which is not a number. {_advice(column, typo, sheet, mark)}")
    if len(signs := {sign.strip() for text in written for sign in CURRENCY.findall(text)}) > 1:
        raise DataError(f"Column {column.name!r} mixes the currencies {' and '.join(sorted(signs))}. Use one.")
    # Read 1,234 as thousands only among like cells: beside 1.5 alone it may be a slip for 1.234.
    grouped = [text for text in written if ("," if mark == "." else ".") in text]
    if not sheet.reading.decimal and grouped and all(map(has_two_readings, grouped)):
        has_fractions = any(mark in text for text in written) or any(cell % 1 for cell in stored)
        if has_fractions or not known_mark:
            raise DataError(
                f"{locate(column, grouped[0])}, where the mark may be for decimals or for thousands. "
                "Pass --decimal . or --decimal , to say which is the decimal mark."
            )
    return column.map(values | stored).astype(float)


def _advice(column: pd.Series, typo: str, sheet: Sheet, mark: str) -> str:
    if is_number(typo):
        return f"The decimal mark is {mark!r} elsewhere in the file; correct the cell, or pass --decimal."
    row = sheet.frame.loc[column.eq(typo).idxmax()]
    if not any(is_number(tidy(cell)) for cell in row):
        return "Correct it. If the row holds units or a note, or starts a second table, move that out of the file."
    return f"Correct it, or pass --categorical {column.name} if the column holds labels."


def _check_labels(column: pd.Series) -> None:
    """Refuse text that is better explained as dates, quantities, identifiers or slips than as categories."""
    texts = column.dropna().unique().tolist()
    levels, rows = len(texts), column.count()
    insist = f"pass --categorical {column.name} if each value is a category."
    ways_out = f"--exclude {column.name}, or {insist}"
    for test, most, kind in _NO_LABELS:
        alike = list(filter(test, texts))
        if len(alike) > min(most, rows // 2) and 2 * len(alike) > levels:
            raise DataError(f"{locate(column, alike[0])}, which is {kind}. Write the column as numbers, {ways_out}")
    if levels > MAX_LEVELS or levels == rows > 2 or (levels > _FEW_LEVELS and 2 * levels > rows):
        raise DataError(
            f"Column {column.name!r} has {levels:,} different texts in {rows:,} rows, like an identifier, and each "
            f"would become an indicator. Leave it out with {ways_out}"
        )
    # Where UTF-8 rows were appended to a Windows file, an accented label also turns up garbled.
    seen = {_folded(text.encode().decode("cp1252", "replace")): text for text in texts if not text.isascii()}
    for text in texts:
        twin = seen.setdefault(_folded(text), text)
        if twin != text:
            raise DataError(f"{locate(column, text)}, but other rows hold {twin!r}. Use one spelling, or {insist}")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")
