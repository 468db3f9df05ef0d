"""Finds the header and the first row of data among the top rows of a text file or a worksheet."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import multimode

from ..errors import DataError
from .cells import MISSING_NUMBER, is_number, tidy
from .sheet import Reading, Sheet, count

TOP_ROWS = 100
_LEFT_COLUMNS = 40  # Enough to tell a header from data, however wide the table is.


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    start: int  # The index of the row where the data begins.
    titles: int  # How many filled rows lie above the table.


@dataclass(frozen=True)
class _Row:
    index: int
    cells: list[str]
    filled: int
    numbers: set[int]
    words: set[int]


def find_layout(top: Sequence[Sequence[object]], reading: Reading) -> Layout:
    """The header is the row above the data that has words where the data has numbers. Rows above it are titles."""
    rows = [row for i in range(reading.skip, len(top)) if (row := _survey(i, top[i], reading)).filled]
    if not rows:
        raise DataError("It holds no data.")
    body = rows[len(rows) // 2 :][-30:]
    usual, widest = max(multimode(row.filled for row in body)), max(len(row.cells) for row in body)
    numeric = {j for j in range(_LEFT_COLUMNS) if sum((j in row.numbers) - (j in row.words) for row in body) > 0}
    wanted = {tidy(key) for key in reading.wanted if not is_number(str(key))}

    def may_be_data(row: _Row) -> bool:
        return len(row.cells) >= usual and bool(row.numbers & numeric) and not row.words & numeric

    def is_tabular(row: _Row) -> bool:
        names_a_column = row.filled > 1 and not row.cells[0].startswith("#") and bool(wanted & set(row.cells))
        return may_be_data(row) or names_a_column or not _is_remark(row, usual, widest)

    tabular = list(filter(is_tabular, rows)) or rows
    above = itertools.takewhile(lambda row: not may_be_data(row) or row.filled < usual, tabular)
    filled = {row.index for row in rows}

    def likeness(row: _Row) -> tuple[object, ...]:
        # A title has another length, is a comment or is set off by an empty row. A row of units comes second.
        length, is_comment = row.filled - (row.cells[0] == "#"), row.cells[0].startswith("#")
        misfit = max(usual - length, length - widest, 0)
        return bool(wanted & set(row.cells)), -misfit, not is_comment, row.index + 1 in filled, -row.index

    header = max((row for row in above if row.words & numeric or not numeric), key=likeness, default=None)
    first = header or tabular[0]
    if reading.header is None:
        has_header = _is_header(first, body, numeric, wanted, width=len(top[first.index]))
    else:
        has_header = reading.header
    titles = sum(row.index < first.index for row in rows)
    if not has_header:
        return Layout(None, first.index, titles)
    return Layout([tidy(cell) for cell in top[first.index]], first.index + 1, titles)


def _survey(index: int, cells: Sequence[object], reading: Reading) -> _Row:
    texts = [tidy(cell) for cell in cells[:_LEFT_COLUMNS]]
    said = {j for j, text in enumerate(texts) if text and text not in reading.missing and text not in MISSING_NUMBER}
    numbers = {j for j in said if is_number(texts[j])}
    return _Row(index, texts, sum(map(bool, texts)), numbers, said - numbers)


def _is_remark(row: _Row, usual: int, widest: int) -> bool:
    """A comment, or a short line that starts with a word, such as "Exported,2024"."""
    is_comment = row.cells[0].startswith("#") and not usual <= row.filled - (row.cells[0] == "#") <= widest
    return is_comment or row.filled < min(2, usual) or (2 * row.filled <= usual and 0 in row.words)


def _is_header(row: _Row, body: list[_Row], numeric: set[int], wanted: set[str], width: int) -> bool:
    if not row.numbers:
        return bool(row.words & numeric) or not numeric
    counting = [str(j) for j in range(width)]
    if width > 1 and row.cells == ["", *counting[:-1]][:_LEFT_COLUMNS]:
        return True  # How pandas saves an unnamed frame with its index.
    if row.words & numeric:
        # Either "octane,900,902" or data with a typo. Only a name that the caller asks for tells them apart.
        if wanted & set(row.cells) or len(row.words & numeric) > max(1, len(row.numbers)):
            return True
        j = min(row.words & numeric)
        doubt = f"has both numbers and, in column {j}, the text {row.cells[j]!r}"
    elif _counts_columns(row, body[-1]) and not wanted & set(row.cells):
        doubt = "counts upward like years or column numbers"
    else:
        return bool(wanted & set(row.cells))
    raise DataError(f"Row {row.index + 1} {doubt}, so it may be a header or data. Pass --header or --no-header.")


def _counts_columns(row: _Row, data: _Row) -> bool:
    """Whether the row holds years, or 0, 1, 2 or 1, 2, 3, above data that is unlike them."""
    places = sorted(row.numbers & data.numbers)
    if len(places) < 2 or not all(row.cells[j].isdecimal() and len(row.cells[j]) < 5 for j in places):
        return False
    values, below = [int(row.cells[j]) for j in places], [data.cells[j] for j in places]
    if all(1900 <= a < b <= 2100 for a, b in itertools.pairwise(values)):
        return not any(re.fullmatch(r"(19|20)\d\d", cell) for cell in below)
    is_count = values in ([*range(len(values))], [*range(1, len(values) + 1)]) and (values[0] == 0 or bool(row.words))
    return is_count and len(values) > 2 and all(re.search("[.,]", cell) for cell in below)


def place(sheet: Sheet, layout: Layout) -> Sheet:
    """Record on a sheet where its data stood in the file."""
    sheet.first_row, sheet.has_header = layout.start + 1, layout.header is not None
    if layout.titles:
        sheet.notes.append(f"Skipped {count(layout.titles, 'line')} above the table.")
    return sheet
