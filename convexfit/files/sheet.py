"""What every file format is read into, what the caller may say about a file, and how large it may be."""

from __future__ import annotations

import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING

import numpy as np

from ..errors import DataError, suggestion
from ..linalg.matrices import Matrix, dense
from ..spec.arguments import flag, whole
from .cells import MISSING, tidy

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 4 * 2**30
MAX_CELLS = 500_000_000
LAYOUT = ("header", "delimiter", "decimal", "encoding", "sheet", "skip")  # The caller's part of a `Reading`.

Key = str | int


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"It holds more than {MAX_BYTES:,} bytes, the limit for a file. Pass arrays in Python instead.")


def check_archive(stream: IO[bytes]) -> None:
    """Refuse a zip archive by the sizes that it declares, which `zipfile` then holds it to."""
    with zipfile.ZipFile(stream) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
    stream.seek(0)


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
    wanted: Sequence[Key] = ()  # Columns that the caller will ask for: they mark the header and the sheet.
    as_text: Sequence[Key] = ()  # Columns to keep as written, so that the label 007 does not become 7.

    def __post_init__(self) -> None:
        whole(self.skip, "skip", 0)
        if self.header is not None:
            flag(self.header, "header")  # To pandas, header=0 means that there is one.
        if self.decimal not in (None, ".", ","):
            raise DataError(f"--decimal must be '.' or ',', not {self.decimal!r}.")


@dataclass
class Sheet:
    """A file's cells. Most columns are plain numbers; only the others are looked at cell by cell."""

    names: list[str]
    # Every column has a place here. NaN marks an empty cell, and the columns in `others`. Sparse if the file is.
    numbers: Matrix
    others: dict[int, np.ndarray] = field(default_factory=dict)  # By position: cells as objects, None if empty.
    first_row: int = 1  # The number that an editor or a spreadsheet shows beside the first row of data.
    has_header: bool = True
    decimal: str | None = None  # The decimal mark that the top of the file uses.
    groups: dict[str, range] = field(default_factory=dict)  # The columns of each matrix in a MATLAB or NumPy file.
    spare: dict[int, str] = field(default_factory=dict)  # Columns that are features only on request, and why.
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Sequence[str]) -> Sheet:
        plain = np.array([getattr(kind, "kind", "O") in "iuf" for kind in frame.dtypes], dtype=bool)
        if plain.all():
            return cls(list(names), frame.to_numpy(float, na_value=np.nan))
        numbers = np.full(frame.shape, np.nan, order="F")
        numbers[:, plain] = frame.iloc[:, plain].to_numpy(float, na_value=np.nan)
        others = {int(j): frame.iloc[:, j].astype(object).to_numpy(na_value=None) for j in np.flatnonzero(~plain)}
        return cls(list(names), numbers, others)

    def cells(self, column: int) -> np.ndarray:
        return self.others[column] if column in self.others else dense(self.numbers[:, [column]])[:, 0]

    def find(self, keys: Sequence[Key]) -> list[int]:
        """The positions of columns given by name, by position from 0, or by the name of their matrix."""
        return [j for key, found in zip(keys, self.named(keys), strict=True) for j in found or [self._position(key)]]

    def named(self, keys: Sequence[Key]) -> list[Sequence[int]]:
        """For each key, the columns of that name, if any. Letter case counts only where it tells two names apart."""
        exact = {**{name: [j] for j, name in enumerate(self.names)}, **self.groups} if keys else {}
        times = Counter(name.casefold() for name in exact)
        folded = {name.casefold(): found for name, found in exact.items() if times[name.casefold()] == 1}
        return [exact.get(key) or folded.get(tidy(key).casefold(), ()) if isinstance(key, str) else () for key in keys]

    def _position(self, key: Key) -> int:
        width = len(self.names)
        advice = "" if self.has_header else " The first row was read as data; pass --header if it names the columns."
        if not str(key).removeprefix("-").isdecimal():
            raise DataError(f"There is no column {key!r}. {suggestion(key, [*self.groups, *self.names])}{advice}")
        if not -width <= int(key) < width:
            raise DataError(f"There is no column {key}: positions run from 0 to {width - 1}.{advice}")
        return int(key) % width


def positional_names(width: int) -> list[str]:
    """Names for the columns of a file that gives none."""
    return [f"x{j}" for j in range(width)]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
