"""Finds the header and the first row of data among the top rows of a text file or a worksheet."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from statistics import multimode

from ..data.coding import tidy
from ..errors import DataError
from .cells import MISSING_NUMBER, UNCOMPUTED, is_fraction, is_number
from .sheet import Reading, count, is_position

TOP_ROWS = 100
_LEFT_COLUMNS = 40  # Enough to tell a header from data, however wide the table is.
_BODY_ROWS = 30  # The last so many of the top rows show what data looks like, as they are furthest from any title.


class _Row:
    """Which of a row's cells are numbers, which are words, and which are names that the caller asks for."""

    def __init__(self, index: int, cells: Sequence[object], wanted: set[str], reading: Reading) -> None:
        self.index = index
        self.cells = [tidy(cell) for cell in cells[:_LEFT_COLUMNS]]
        self.filled = sum(map(bool, self.cells))
        self.is_comment = any(text.startswith("#") for text in self.cells[:1])
        self.length = self.filled - (self.cells[:1] == ["#"])
        silent = {"", UNCOMPUTED, *reading.missing, *MISSING_NUMBER}
        said = {j for j, text in enumerate(self.cells) if text not in silent}
        is_numeric = is_fraction if reading.has_fractions else is_number
        self.numbers = {j for j in said if is_numeric(self.cells[j])}
        self.words = said - self.numbers
        self.asked = wanted & {*self.cells, *map(str, cells)}


def find_layout(top: Sequence[Sequence[object]], reading: Reading) -> tuple[list[str] | None, int]:
    """The header, which has words where the data has numbers, and the index of the row where the data begins."""
    width = max(map(len, top), default=0)
    wanted = {tidy(key) for key in (*reading.wanted, *reading.as_text) if not is_position(key, width)}
    rows = [row for i in range(reading.skip, len(top)) if (row := _Row(i, top[i], wanted, reading)).filled]
    if not rows:
        raise DataError("It holds no data.")
    body = rows[len(rows) // 2 :][-_BODY_ROWS:]
    usual, widest = max(multimode(row.filled for row in body)), max(len(row.cells) for row in body)
    numeric = {j for j in range(_LEFT_COLUMNS) if sum((j in row.numbers) - (j in row.words) for row in body) > 0}

    def may_be_data(row: _Row) -> bool:
        has_names = row.words & numeric or any(map(is_number, row.asked))
        return len(row.cells) >= usual and bool(row.numbers & numeric) and not has_names

    def misfit(row: _Row) -> int:
        return max(usual - row.length, row.length - widest, 0)

    def is_tabular(row: _Row) -> bool:
        names_a_column = not row.is_comment and bool(row.asked)
        is_short = row.filled < min(2, usual) or (2 * row.filled <= usual and 0 in row.words)  # Like "Exported,2024".
        is_remark = is_short or (row.is_comment and misfit(row) > 0)
        return may_be_data(row) or names_a_column or not is_remark

    tabular = list(filter(is_tabular, rows)) or rows
    above = itertools.takewhile(lambda row: not may_be_data(row) or row.filled < usual, tabular)
    filled = {row.index for row in rows}

    def likeness(row: _Row) -> tuple[object, ...]:
        # A title has another length, is a comment or is set off by an empty row. A row of units comes second.
        return bool(row.asked), -misfit(row), not row.is_comment, row.index + 1 in filled, -row.index

    headers = (row for row in above if row.words & numeric or row.asked or not numeric)
    first = max(headers, key=likeness, default=tabular[0])
    titles = [row for row in rows if row.index < first.index]
    # A title such as "Exported,2024" may hold a number, unless it stands under a header of its own.
    allowed = 0 if any(row.asked for row in titles) else 1
    if sum(len(row.numbers) > allowed and not row.is_comment for row in titles) > 1:
        raise DataError(
            f"Row {first.index + 1} starts a second table, below other rows of numbers. "
            f"Keep one table in a file, or pass --skip {first.index} to read this one."
        )
    if titles:
        reading.notes.append(f"Skipped {count(len(titles), 'line')} above the table.")
    names = top[first.index]
    if reading.header or (reading.header is None and _is_header(first, body[-1], numeric, len(names))):
        return [tidy(cell) for cell in names], first.index + 1
    return None, first.index


def _is_header(row: _Row, data: _Row, numeric: set[int], width: int) -> bool:
    if row.asked:
        return True
    if not row.numbers:  # A header above R's row names is one cell short.
        return bool(row.words & numeric) or not numeric or len(row.words) == len(row.cells) == len(data.cells) - 1
    counting = [str(j) for j in range(width)]
    if width > 1 and row.cells == ["", *counting[:-1]][:_LEFT_COLUMNS]:
        return True  # How pandas saves an unnamed frame with its index.
    if row.words & numeric:
        # Either "octane,900,902" or data with a typo. Only a name that the caller asks for tells them apart.
        if len(row.words & numeric) > max(1, len(row.numbers)):
            return True
        j = min(row.words & numeric)
        doubt = f"has both numbers and, in column {j}, the text {row.cells[j]!r}"
    elif _counts_columns(row, data):
        doubt = "counts upward like years or column numbers"
    else:
        return False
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
