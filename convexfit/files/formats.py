"""Chooses a reader by the file's suffix, and clears what is empty off its result."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from ..errors import ConvexFitError, DataError, listing, require
from ..linalg.matrices import dense
from .arrays import read_mat, read_npy, read_npz
from .cells import tidy
from .delimited import read_delimited
from .sheet import LAYOUT, MAX_BYTES, Reading, Sheet, check_bytes, check_cells, count, positional_names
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
    return _with_names_checked(_without_empty_columns(sheet))


def _without_empty_columns(sheet: Sheet) -> Sheet:
    unnamed = [j for j, name in enumerate(sheet.names) if not name or not sheet.has_header]
    all_nan: Any = np.isnan(dense(sheet.numbers[:, unnamed])).all(axis=0)
    empty = {j for j, nan in zip(unnamed, all_nan, strict=True) if nan and pd.isna(sheet.cells(j)).all()}
    if empty:  # Only the margins go, so that a position means what the user sees in the table.
        filled = [j for j in range(len(sheet.names)) if j not in empty]
        kept = range(filled[0], filled[-1] + 1) if filled else range(0)
        if kept.start:
            sheet.notes.append(
                f"Positions count from the first filled column, after {count(kept.start, 'empty column')}."
            )
        sheet.spare |= {j - kept.start: "empty" for j in empty if j in kept}
        sheet.names = [sheet.names[j] for j in kept] if sheet.has_header else positional_names(len(kept))
        sheet.numbers = sheet.numbers[:, kept.start : kept.stop]
        sheet.others = {new: sheet.others[old] for new, old in enumerate(kept) if old in sheet.others}
    if 0 in sheet.numbers.shape:
        raise DataError("It holds no rows of data.")
    return sheet


def _with_names_checked(sheet: Sheet) -> Sheet:
    if sheet.names[0] in ("", "Unnamed: 0") and _labels_rows(sheet.cells(0)):
        sheet.spare[0] = "row labels"
    defaults = positional_names(len(sheet.names))
    sheet.names = [name or default for name, default in zip(sheet.names, defaults, strict=True)]
    if repeated := [name for name, times in Counter(sheet.names).items() if times > 1]:
        raise DataError(f"More than one column is named {listing(map(repr, repeated))}. Give each its own name.")
    return sheet


def _labels_rows(cells: np.ndarray) -> bool:
    """R and pandas save row labels in an unnamed first column. They are text or whole numbers."""
    return cells.dtype == object or bool(np.all(np.nan_to_num(cells) % 1 == 0))
