"""Opens a file with the reader for its suffix, and clears what is not data off the result."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from ..data.arrays import column_names, is_frame, is_pandas
from ..data.coding import levels_of, tidy
from ..data.frames import categorical_columns, column_at
from ..errors import ConvexFitError, DataError, SpecError, listing, require, suggestion
from ..spec.labels import is_dask
from .arrays import read_mat, read_npy, read_npz
from .cells import MISSING, UNCOMPUTED
from .delimited import read_delimited
from .sheet import LIMITS, Reading, Sheet, check_size, count
from .workbook import read_workbook


def read_parquet(stream: IO[bytes], reading: Reading) -> Sheet:
    file = require("pyarrow.parquet", "parquet", "Reading Parquet").ParquetFile(stream)
    check_size(file.metadata.num_rows * file.metadata.num_columns, "cells")
    check_size(sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)), "bytes")
    frame = file.read().to_pandas()
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return Sheet.of(reading, frame, [tidy(name) for name in frame.columns])


_READERS = {
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".npy": read_npy,
    ".npz": read_npz,
    ".mat": read_mat,
}
_COMPRESSED: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_UNREAD = ".xls .ods .numbers .zip .json .pkl .pickle .rds .rdata .dta .sav .h5 .mtx".split()  # noqa: SIM905
_OWN_OPTIONS = {read_delimited: {"header", "skip", "delimiter", "encoding"}, read_workbook: {"header", "skip", "sheet"}}
_OPTIONS = ("header", "skip", "delimiter", "encoding", "sheet", "decimal", "missing", "drop_missing")
# What R, readr and pandas call the column of row labels when they save it, or save it again.
_ROW_LABELS = re.compile(r"row[._]?names?|\.\.\.1|__index_level_0__", re.IGNORECASE)
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)*")


@contextlib.contextmanager
def open_sheet(source: Any, reading: Reading, /, **options: Any) -> Iterator[Sheet]:
    """The cells of a file or a frame. Within the block, any complaint about data starts with the file's name."""
    for key in options:
        if key not in _OPTIONS:
            raise SpecError(f"There is no option {key!r} for reading a table. {suggestion(key, _OPTIONS)}")
    path, reading = path_of(source), replace(reading, **options)
    try:
        sheet = _read(path, reading) if path else _read_frame(source, reading)
        if sheet.sparse is None:
            _name_columns(sheet)
        if sheet.sparse is None and path:  # in a frame, an empty row is one of missing values
            _drop_empty_rows(sheet)
            _check_one_header(sheet)
        yield sheet
    except DataError as error:
        named = DataError(f"{path}: {error}" if path else str(error))
        if " --" in str(error):
            named.add_note("In Python, an option such as --drop-missing is the keyword drop_missing.")
        raise named from error.__cause__


def path_of(source: Any) -> Path | None:
    """None for a frame."""
    if is_frame(source) and not is_dask(source):
        return None
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"A table is read from a path, or from a frame in memory; got {type(source).__name__}.")
    return Path(source)


def _read_frame(native: Any, reading: Reading) -> Sheet:
    """Its rows count from 0. The labels of its categorical columns are no marks of a missing value."""
    _check_options(reading, set(), "frame")
    names = [tidy(name) for name in column_names(native, "The frame")]
    if not (names and len(native)):
        raise DataError(f"The frame holds no data; got shape {native.shape}. Give it rows and columns.")
    for key in reading.wanted:
        if not isinstance(key, str) and str(key) in names and 0 <= key < len(names) and names[key] != str(key):
            raise DataError(f"{key} is one column's position and another's name. Write the name as text: '{key}'.")
    levels = {names[j]: levels_of(column_at(native, j)) for j in categorical_columns(native)}
    if tuple(reading.missing) == MISSING:
        reading.missing = list(set(MISSING).difference(*levels.values()))
    cells = native.copy() if is_pandas(native) else {j: column_at(native, j).to_numpy() for j in range(len(names))}
    return replace(Sheet.of(reading, pd.DataFrame(cells), names, first_row=0), levels=levels)


def _check_options(reading: Reading, own: set[str], kind: str) -> None:
    for option in sorted(set().union(*_OWN_OPTIONS.values()) - own):
        if getattr(reading, option) != getattr(Reading, option):
            raise DataError(f"--{option} does not apply to a {kind}. Leave it out.")


def _read(path: Path, reading: Reading) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise DataError(f"{suffix} files are not read. Save the table as CSV, xlsx, Parquet, npz or mat.")
    reader = _READERS.get(suffix, read_delimited)
    _check_options(reading, _OWN_OPTIONS.get(reader, set()), f"{suffix or 'text'} file")
    with path.open("rb") as file:
        check_size(path.stat().st_size, "bytes")
        stream = file if file.seekable() else io.BytesIO(file.read(LIMITS["bytes"] + 1))
        try:
            return reader(_COMPRESSED[suffix].open(stream) if suffix in _COMPRESSED else stream, reading)
        except (ConvexFitError, MemoryError):
            raise
        except Exception as error:  # Each library has its own exceptions for a damaged file.
            raise DataError(f"It cannot be read as a {suffix or 'text'} file: {error}") from error


def _name_columns(sheet: Sheet) -> None:
    """Name the unnamed columns by position, and set empty ones and row labels aside."""
    is_filled = sheet.names != ""
    if not is_filled.all():  # Empty columns go only at the sides, so that a position means what the user sees.
        is_filled |= sheet.frame.notna().any().to_numpy()
        first, end = is_filled.argmax(), len(is_filled) - is_filled[::-1].argmax()
        sheet.frame = sheet.frame.iloc[:, first:end]
        sheet.spare |= {f"x{j}": "empty" for j in np.flatnonzero(~is_filled[first:end])}
        if first:
            margin = count(first, "empty column")
            sheet.reading.notes.append(f"Positions count from the first filled column, after {margin}.")
    given = sheet.names.tolist()
    sheet.frame.columns = pd.Index([name or f"x{j}" for j, name in enumerate(given)], dtype=object)
    if UNCOMPUTED in given:
        raise DataError("The header has a formula without a result. Open the file in a spreadsheet and save it.")
    if repeated := sheet.names[sheet.names.duplicated()].unique().tolist():
        raise DataError(f"More than one column is named {listing(map(repr, repeated))}. Give each its own name.")
    for heading, name in zip(given, sheet.names, strict=True):  # A table that was saved twice has two such columns.
        cells = sheet.frame[name]
        is_index = sheet.has_header and _UNNAMED.fullmatch(heading) and (cells.dtype != float or not (cells % 1).any())
        if not (is_index or _ROW_LABELS.fullmatch(heading)):
            break
        sheet.spare.setdefault(name, "row labels")


def _drop_empty_rows(sheet: Sheet) -> None:
    is_empty = np.isnan(sheet.frame.select_dtypes(float).to_numpy()).all(axis=1)
    if not is_empty.any() and len(is_empty):
        return
    for _, cells in sheet.frame.select_dtypes(exclude=float).items():
        texts = cells[is_empty].dropna().astype(str)
        words = [text for text in texts.unique() if tidy(text) not in ("", *sheet.reading.missing)]
        is_empty &= ~cells.index.isin(texts.index[texts.isin(words)])
    if is_empty.all():
        raise DataError("It holds no rows of data.")
    sheet.frame = sheet.frame[~is_empty]


def _check_one_header(sheet: Sheet) -> None:
    """Under a header of years, no cell of a second header is out of place, so the whole row is compared."""
    texts = sheet.names[sheet.frame.dtypes != np.float64]
    if texts.empty:
        return
    row = sheet.frame.loc[sheet.frame[texts[0]].isin(texts[:1]).idxmax()]
    if [tidy(str(cell).removesuffix(".0")) for cell in row] == list(sheet.names):
        raise DataError(f"Row {row.name} repeats the header, as a second table does. Keep one table in a file.")
