"""Chooses a reader by the file's suffix, and clears what is empty off its result."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ..errors import ConvexFitError, DataError, listing, require
from .arrays import read_mat, read_npy, read_npz
from .cells import UNCOMPUTED, tidy
from .delimited import read_delimited
from .sheet import LAYOUT, MAX_BYTES, Reading, Sheet, check_bytes, check_cells, count
from .workbook import read_workbook


def read_parquet(stream: IO[bytes], reading: Reading) -> Sheet:
    file = require("pyarrow.parquet", "parquet", "Reading Parquet").ParquetFile(stream)
    check_cells(file.metadata.num_rows, file.metadata.num_columns)
    check_bytes(sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)))
    frame = file.read().to_pandas()
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return Sheet.of(frame, [tidy(name) for name in frame.columns])


_READERS: dict[str, Callable[[IO[bytes], Reading], Sheet]] = {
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
_OPTIONS: dict[Any, tuple[str, ...]] = {
    read_delimited: ("header", "delimiter", "decimal", "encoding", "skip"),
    read_workbook: ("header", "decimal", "sheet", "skip"),
}
# What R, readr and pandas call the column of row labels when they save it, or save it again.
_ROW_LABELS = re.compile(r"row[._]?names?|\.\.\.1|__index_level_0__", re.IGNORECASE)
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)*")


@contextlib.contextmanager
def about(path: Path) -> Iterator[None]:
    """Put the file's name in front of any complaint about its data."""
    try:
        yield
    except DataError as error:
        named = DataError(f"{path}: {error}")
        if " --" in str(error):
            named.add_note("In Python, an option such as --drop-missing is the keyword drop_missing.")
        raise named from error.__cause__


def read_sheet(path: Path, reading: Reading) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise DataError(f"{suffix} files are not read. Save the table as CSV, xlsx, Parquet, npz or mat.")
    reader = _READERS.get(suffix, read_delimited)
    for option in LAYOUT:
        if getattr(reading, option) != getattr(Reading, option) and option not in _OPTIONS.get(reader, ("decimal",)):
            raise DataError(f"--{option} does not apply to a {suffix or 'text'} file. Leave it out.")
    with path.open("rb") as file:
        check_bytes(path.stat().st_size)
        stream = file if file.seekable() else io.BytesIO(file.read(MAX_BYTES + 1))
        try:
            if suffix in _COMPRESSED:
                stream = _COMPRESSED[suffix].open(stream)
            sheet = reader(stream, reading)
        except (ConvexFitError, MemoryError):
            raise
        except Exception as error:  # Each library has its own exceptions for a damaged file.
            raise DataError(f"It cannot be read as a {suffix or 'text'} file: {error}") from error
    if sheet.sparse is None:
        _trim_margins(sheet)
        _name_columns(sheet)
    return sheet


def _trim_margins(sheet: Sheet) -> None:
    """Empty columns go only at the sides, so that a position means what the user sees in the table."""
    is_filled = sheet.frame.columns != ""
    is_filled[~is_filled] = sheet.frame.loc[:, ~is_filled].notna().any()
    if sheet.frame.empty or not is_filled.any():
        raise DataError("It holds no rows of data.")
    first, last = is_filled.nonzero()[0][[0, -1]]
    if first:
        sheet.notes.append(f"Positions count from the first filled column, after {count(first, 'empty column')}.")
    sheet.frame = sheet.frame.iloc[:, first : last + 1]
    sheet.spare |= {f"x{j}": "empty" for j in (~is_filled[first:last]).nonzero()[0]}


def _name_columns(sheet: Sheet) -> None:
    """Name the unnamed columns by position, and set row labels aside."""
    given = sheet.frame.columns.tolist()
    sheet.frame.columns = sheet.names = pd.Index([name or f"x{j}" for j, name in enumerate(given)], dtype=object)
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
