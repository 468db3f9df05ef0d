"""What every file format is read into, what the caller may say about a file, and how large it may be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Self
from zipfile import ZipFile

import numpy as np
import pandas as pd

from ..data.coding import tidy
from ..errors import DataError, suggestion
from ..spec.arguments import flag, whole
from .cells import MISSING, number
from .coding import Coding

LIMITS = {  # They keep a small or damaged file from filling the memory.
    "bytes": 4 * 2**30,
    "cells": 500_000_000,
    "columns": 10_000_000,  # Each gets a name, however sparse it is.
    "columns of text": 1_000_000,
}

Key = str | int


def check_size(size: int, unit: str) -> None:
    if size > LIMITS[unit]:
        raise DataError(
            f"It expands to at least {size:,} {unit}, past the limit of {LIMITS[unit]:,} {unit}. "
            "Use fewer rows or columns, or pass a sparse or Dask array in Python."
        )


def open_archive(stream: IO[bytes]) -> ZipFile:
    """Refuse a zip archive by the sizes that it declares, which `zipfile` then holds it to."""
    archive = ZipFile(stream)
    check_size(sum(member.file_size for member in archive.infolist()), "bytes")
    return archive


@dataclass
class Reading:
    """One reading of a file: what the caller says of it, and the notes made on the way. None means "work it out"."""

    wanted: Sequence[Key] = ()  # Columns that the caller will ask for: they mark the header and the sheet.
    as_text: Sequence[Key] = ()  # Columns to keep as written, so that the label 007 does not become 7.
    fitted: Coding = field(default_factory=lambda: Coding(()))  # Has features if these are new rows for a fit.
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: int = 0  # Lines at the top to pass over unseen.
    missing: Sequence[str] = MISSING
    drop_missing: bool = False
    has_fractions: bool = False  # Whether 8/5 is a number, and so no column's name.
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.missing = [tidy(mark) for mark in several(self.missing)]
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

    reading: Reading
    frame: pd.DataFrame  # Its index is the number that an editor or a spreadsheet shows beside each row.
    sparse: Any = None  # A sparse matrix of finite numbers that holds the rows. The frame then has only the names.
    has_header: bool = True
    delimiter: str | None = None
    decimal: str | None = None  # The decimal mark that the top of the file uses.
    groups: dict[str, list[str]] = field(default_factory=dict)  # The columns of each matrix in a MATLAB or NumPy file.
    spare: dict[str, str] = field(default_factory=dict)  # Columns that are features only on request, and why.
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Of a frame's categorical columns, in order.

    @classmethod
    def of(cls, reading: Reading, frame: pd.DataFrame, names: Sequence[str] | None, first_row: int = 1) -> Self:
        """The numbers are gathered in one block, which makes a wide frame fast and lets A be a view of it."""
        frame.index = pd.RangeIndex(len(frame)) + first_row
        frame.columns = pd.RangeIndex(frame.shape[1])
        texts = frame[[j for j, kind in enumerate(frame.dtypes) if kind.kind not in "iuf"]]
        numbers = frame.drop(columns=texts.columns) if texts.shape[1] else frame
        block = pd.DataFrame(numbers.to_numpy(float, na_value=np.nan), frame.index, numbers.columns, copy=False)
        frame = pd.concat([block, texts], axis=1).sort_index(axis=1)
        given = list(names or ())
        frame.columns = pd.Index(given + [""] * (frame.shape[1] - len(given)), dtype=object)
        return cls(reading, frame, has_header=names is not None)

    @property
    def names(self) -> pd.Index:
        return self.frame.columns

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


def locate(column: pd.Series, text: str) -> str:
    """Where a text first stands, as the start of a sentence."""
    return f"Row {column.eq(text).idxmax()}, column {column.name!r} holds {text[:60]!r}"


def is_position(key: Key, width: int) -> bool:
    return str(key).removeprefix("-").isdecimal() and -width <= int(key) < width


def several(keys: Any) -> list[Any]:
    if keys is None:
        return []
    return list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
