"""Decides whether a column holds numbers or labels, and refuses one that is neither."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import DataError
from .cells import MISSING_NUMBER, currencies, decimal_mark, has_two_readings, is_number, number, tidy
from .sheet import Reading, Sheet

MAX_LEVELS = 100
_QUANTITY = re.compile(r"\W{0,3}\d[\d.,]{0,30}\D{0,12}|.{0,30}\d[.,]\d.{0,30}")
_DATE = re.compile(r"\d{1,4}[-/. ](?:\d\d?|[^\W\d]{3,9})[-/., ]+\d{2,4}|[^\W\d]{3,9} \d\d?,? \d{4}|\d\d?:\d\d")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass
class Column:
    """A column as its distinct texts and, for each row, the index of its text or -1 for a missing value."""

    name: str
    texts: list[str]
    codes: np.ndarray
    first_row: int
    stored: dict[str, float]  # The texts that the file's reader already took for numbers.

    @classmethod
    def of(cls, sheet: Sheet, position: int, reading: Reading) -> Column:
        name = sheet.names[position]
        try:
            raw_codes, cells = pd.factorize(sheet.cells(position))
        except TypeError:
            raise DataError(
                f"The cells of column {name!r} are lists or records. Leave it out with --exclude."
            ) from None
        texts = [tidy(cell) for cell in cells]
        stored = {text: float(cell) for text, cell in zip(texts, cells, strict=True) if _is_stored_number(cell)}
        distinct = [text for text in dict.fromkeys(texts) if text and text not in reading.missing]
        index = {text: code for code, text in enumerate(distinct)}
        codes = np.array([*(index.get(text, -1) for text in texts), -1])[raw_codes]
        return cls(name, distinct, codes, sheet.first_row, stored)

    def cell(self, text: str) -> str:
        """Where a text first stands, as the start of a sentence."""
        row = self.first_row + np.argmax(self.codes == self.texts.index(text))
        return f"Row {row}, column {self.name!r} holds {text[:60]!r}"

    def is_numeric(self) -> bool:
        """Whether the column is meant as numbers: a quarter of its rows or of its distinct values are."""
        said = np.array([text not in MISSING_NUMBER for text in self.texts], dtype=bool)
        numeric = np.array([text in self.stored or is_number(text) for text in self.texts], dtype=bool)
        rows = np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]
        return bool(4 * numeric.sum() >= said.sum() or 4 * rows[numeric].sum() >= rows[said].sum())

    def numbers(self, reading: Reading, file_mark: str | None) -> np.ndarray:
        written = [text for text in self.texts if text not in self.stored and text not in MISSING_NUMBER]
        own_mark = decimal_mark(written)
        mark = reading.decimal or file_mark or own_mark or "."
        values = {text: number(text, mark) for text in written}
        if (typo := next((text for text in written if values[text] is None), None)) is not None:
            advice = f"Correct it, or pass --categorical {self.name} if the column holds labels."
            if is_number(typo):
                advice = f"The decimal mark is {mark!r} elsewhere in the file; correct the cell, or pass --decimal."
            raise DataError(f"{self.cell(typo)}, which is not a number. {advice}")
        if len(signs := currencies(written)) > 1:
            raise DataError(f"Column {self.name!r} mixes the currencies {' and '.join(sorted(signs))}. Use one.")
        if not reading.decimal:
            self._check_thousands(written, mark, is_settled=bool(file_mark or own_mark))
        known = values | self.stored
        return np.array([*(known.get(text, np.nan) for text in self.texts), np.nan], dtype=float)[self.codes]

    def _check_thousands(self, written: list[str], mark: str, is_settled: bool) -> None:
        """Read 1,234 as thousands only among like cells: beside 1.5 alone it may be a slip for 1.234."""
        grouped = [text for text in written if ("," if mark == "." else ".") in text]
        if grouped and all(map(has_two_readings, grouped)):
            others = [text for text in written if mark in text] + [text for text in self.stored if "." in text]
            if others or not is_settled:
                raise DataError(
                    f"{self.cell(grouped[0])}, where the mark may be for decimals or for thousands. "
                    "Pass --decimal . or --decimal , to say which is the decimal mark."
                )

    def check_categories(self) -> None:
        """Refuse text that is better explained as dates, quantities, identifiers or slips than as categories."""
        levels, rows = len(self.texts), int(np.count_nonzero(self.codes >= 0))
        insist = f"pass --categorical {self.name} if each value is a category."
        for pattern, most, kind in (
            (_DATE.match, 12, "a date or time"),
            (_QUANTITY.fullmatch, 3, "not a plain number"),
        ):
            alike = list(filter(pattern, self.texts))
            if len(alike) > min(most, rows // 2) and 2 * len(alike) > levels:
                raise DataError(
                    f"{self.cell(alike[0])}, which is {kind}. "
                    f"Write the column as numbers, leave it out with --exclude {self.name}, or {insist}"
                )
        if levels > MAX_LEVELS or levels == rows > 2 or (levels > 10 and 2 * levels > rows):
            raise DataError(
                f"Column {self.name!r} has {levels:,} different texts in {rows:,} rows, like an identifier, and each "
                f"would become an indicator. Leave it out with --exclude {self.name}, or {insist}"
            )
        seen: dict[str, str] = {}
        for text in self.texts:
            twin = seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
            if twin != text:
                raise DataError(f"{self.cell(text)}, but earlier rows hold {twin!r}. Use one spelling, or {insist}")


def check_no_total(sheet: Sheet, among: Iterable[int], last: int) -> None:
    """Refuse a table whose last row, at index `last`, is labelled as a summary of the others."""
    for j in among:
        cell = sheet.others[j][last]
        if _SUMMARY.fullmatch(str(cell).strip()) and np.count_nonzero(sheet.others[j] == cell) == 1:
            raise DataError(
                f"Row {sheet.first_row + last}, column {sheet.names[j]!r} holds {cell!r}, "
                "so it seems to sum up the other rows. Delete that row."
            )


def _is_stored_number(cell: object) -> bool:
    return isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
