"""Excel workbooks, read row by row so that a stray cell far from the table cannot fill the memory."""

from __future__ import annotations

import warnings
from typing import IO, Any

import numpy as np
import pandas as pd

from ..errors import DataError, listing, require, suggestion
from .cells import is_number, tidy
from .layout import TOP_ROWS, find_layout, place
from .sheet import Reading, Sheet, check_archive, check_cells, positional_names


def read_workbook(stream: IO[bytes], reading: Reading) -> Sheet:
    openpyxl = require("openpyxl", "excel", "Reading a workbook")
    check_archive(stream)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They concern styles, not values.
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for each in book.worksheets:
            each.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
        page = _choose(book.worksheets, reading)
        rows, width = [], 0
        for row in page.values:
            rows.append(row)
            width = max(width, len(row))
            check_cells(len(rows), width)
    layout = find_layout(rows[: reading.skip + TOP_ROWS], reading)
    cells = np.full((len(rows) - layout.start, width), None)
    for into, row in zip(cells, rows[layout.start :], strict=True):
        into[: len(row)] = [tidy(cell) if isinstance(cell, bool) else cell for cell in row]  # Else TRUE equals 1.
    frame = pd.DataFrame(cells, dtype=object).infer_objects()
    names = [*layout.header, *[""] * (width - len(layout.header))] if layout.header else positional_names(width)
    sheet = place(Sheet.of(frame, names), layout)
    if len(book.worksheets) > 1:
        sheet.notes.append(f"Read the sheet {page.title!r}.")
    return sheet


def _choose(pages: list[Any], reading: Reading) -> Any:
    """The sheet named by the caller, or else the only visible one that has the wanted column and numbers."""
    if reading.sheet is not None:
        titled = {page.title: page for page in pages}
        if reading.sheet not in titled:
            raise DataError(f"There is no sheet {reading.sheet!r}. {suggestion(reading.sheet, titled)}")
        return titled[reading.sheet]
    tops = {
        page: {tidy(cell) for row in page.iter_rows(max_row=TOP_ROWS, values_only=True) for cell in row} - {""}
        for page in pages
        if page.sheet_state == "visible"
    }
    filled = [page for page, cells in tops.items() if cells] or pages[:1]
    wanted = {tidy(key) for key in reading.wanted[:1] if not str(key).isdecimal()}
    likely = [page for page in filled if wanted & tops.get(page, set())] or filled
    likely = [page for page in likely if sum(map(is_number, tops.get(page, ()))) > 1] or likely
    if len(likely) > 1:
        raise DataError(f"It has data on the sheets {listing(repr(page.title) for page in likely)}. Pass --sheet.")
    return likely[0]
