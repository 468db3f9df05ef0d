"""What every file format is read into, what the caller may say about a file, and how large it may be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Self
from zipfile import ZipFile

import numpy as np
import pandas as pd

from ..errors import DataError, suggestion
from ..spec.arguments import flag, whole
from .cells import MISSING, number, tidy

MAX_BYTES = 4 * 2**30
MAX_CELLS = 500_000_000
LAYOUT = ("header", "delimiter", "decimal", "encoding", "sheet", "skip")  # The caller's part of a `Reading`.

Key = str | int


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"It holds more than {MAX_BYTES:,} bytes, the limit for a file. Pass arrays in Python instead.")


def open_archive(stream: IO[bytes]) -> ZipFile:
    """Refuse a zip archive by the sizes that it declares, which `zipfile` then holds it to."""
    archive = ZipFile(stream)
    check_bytes(sum(member.file_size for member in archive.infolist()))
    return archive


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise DataError(
            f"It expands to at least {rows:,} rows of {columns:,} columns, past the limit of {MAX_CELLS:,} cells. "
            "Use fewer rows or columns, or pass a sparse or Dask array in Python."
        )


@dataclass(frozen=True)
class Reading:
    """How to read a file. None means "work it out"."""

    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: int = 0  # Lines at the top to pass over unseen.
    missing: Sequence[str] = MISSING
    drop_missing: bool = False
    wanted: Sequence[Key] = ()  # Columns that the caller will ask for: they mark the header and the sheet.
    as_text: Sequence[Key] = ()  # Columns to keep as written, so that the label 007 does not become 7.

    def __post_init__(self) -> None:
        whole(self.skip, "skip", 0)
        if self.header is not None:
            flag(self.header, "header")  # To pandas, header=0 means that there is one.
        if self.decimal not in (None, ".", ","):
            raise DataError(f"--decimal must be '.' or ',', not {self.decimal!r}.")

    def missing_numbers(self, decimal: str | None = None) -> list[float]:
        """The numbers, such as -999, that mark a missing value."""
        return [value for text in self.missing if (value := number(text, decimal or ".")) is not None]


@dataclass
class Sheet:
    """A file's cells. Columns of plain numbers are floats; only the others are looked at cell by cell."""

    names: pd.Index
    frame: pd.DataFrame  # Its index is the number that an editor or a spreadsheet shows beside each row.
    sparse: Any = None  # A sparse matrix that holds the cells in place of the frame. They are all finite numbers.
    has_header: bool = True
    decimal: str | None = None  # The decimal mark that the top of the file uses.
    groups: dict[str, list[str]] = field(default_factory=dict)  # The columns of each matrix in a MATLAB or NumPy file.
    spare: dict[str, str] = field(default_factory=dict)  # Columns that are features only on request, and why.
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Sequence[str] | None, first_row: int = 1) -> Self:
        """The numbers are gathered in one block, which makes a wide frame fast and lets A be a view of it."""
        frame.index = pd.RangeIndex(len(frame)) + first_row
        frame.columns = pd.RangeIndex(frame.shape[1])
        texts = frame[[j for j, kind in enumerate(frame.dtypes) if kind.kind not in "iuf"]]
        numbers = frame.drop(columns=texts.columns) if texts.shape[1] else frame
        block = pd.DataFrame(numbers.to_numpy(float, na_value=np.nan), frame.index, numbers.columns, copy=False)
        frame = pd.concat([block, texts], axis=1).sort_index(axis=1)
        given = list(names or ())
        frame.columns = pd.Index(given + [""] * (frame.shape[1] - len(given)), dtype=object)
        return cls(frame.columns, frame, has_header=names is not None)

    def find(self, keys: Sequence[Key]) -> list[str]:
        """The names of columns given by name, by position from 0, or by the name of their matrix."""
        return [name for key, found in zip(keys, self.named(keys), strict=True) for name in found or [self._at(key)]]

    def named(self, keys: Sequence[Key]) -> list[Sequence[str]]:
        """For each key, the columns of that name, if any. Letter case counts only where it tells two names apart."""
        exact: dict[str, Sequence[str]] = {**{name: [name] for name in self.names}, **self.groups} if keys else {}
        times = Counter(name.casefold() for name in exact)
        folded = {name.casefold(): found for name, found in exact.items() if times[name.casefold()] == 1}
        return [exact.get(key) or folded.get(tidy(key).casefold(), ()) if isinstance(key, str) else () for key in keys]

    def _at(self, key: Key) -> str:
        if is_position(key, len(self.names)):
            return self.names[int(key)]
        if str(key) in self.names:  # The year 2020, given as a number.
            return str(key)
        advice = suggestion(key, [*self.groups, *self.names])
        if not self.has_header:
            advice += " The first row was read as data; pass --header if it names the columns."
        raise DataError(f"There is no column {key!r}. {advice} Positions run from 0 to {len(self.names) - 1}.")


def is_position(key: Key, width: int) -> bool:
    return str(key).removeprefix("-").isdecimal() and -width <= int(key) < width


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
