"""Excel workbooks, read row by row so that a stray cell far from the table cannot fill the memory."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import IO, Any

import pandas as pd

from ..errors import DataError, listing, require, suggestion
from .cells import UNCOMPUTED, is_number, tidy
from .layout import TOP_ROWS, find_layout
from .sheet import Reading, Sheet, check_cells, open_archive

# In a sheet's XML, a formula that is not followed by a result other than 0.
_DOUBTFUL_FORMULA = re.compile(rb"f>(?<=[/:]f>)(?!<v>0?[^<0])")


def read_workbook(stream: IO[bytes], reading: Reading) -> Sheet:
    no_result = _placeholders(stream)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They concern styles, not values.
        pages = _pages(stream, data_only=True)
        page = _choose(pages, reading)
        values = page.values
        if no_result:  # openpyxl gives results or formulas, so it takes a second pass to see both.
            formulas = _pages(stream, data_only=False)[pages.index(page)]
            values = (_marked(*pair, no_result) for pair in zip(page.rows, formulas.rows, strict=True))
        rows, width = [], 0
        for row in values:
            rows.append([tidy(cell) if isinstance(cell, bool) else cell for cell in row])  # Else TRUE equals 1.
            width = max(width, len(row))
            check_cells(len(rows), width)
    layout = find_layout(rows[: reading.skip + TOP_ROWS], reading)
    body = [row + [None] * (width - len(row)) for row in rows[layout.start :]]
    sheet = layout.sheet(pd.DataFrame(body, columns=range(width), dtype=object).infer_objects())
    if len(pages) > 1:
        sheet.notes.append(f"Read the sheet {page.title!r}.")
    return sheet


def _pages(stream: IO[bytes], data_only: bool) -> list[Any]:
    book = require("openpyxl", "excel", "Reading a workbook").load_workbook(stream, read_only=True, data_only=data_only)
    for page in book.worksheets:
        page.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    return book.worksheets


def _placeholders(stream: IO[bytes]) -> tuple[object, ...]:
    """What may stand in this workbook for the result of a formula that was never worked out."""
    archive = open_archive(stream)
    if not any(_DOUBTFUL_FORMULA.search(archive.read(name)) for name in archive.namelist() if "worksheets/" in name):
        return ()
    # XlsxWriter stores 0 for each result, and asks the spreadsheet to work them out.
    return (None, 0) if b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml") else (None,)


def _marked(results: Sequence[Any], formulas: Sequence[Any], no_result: tuple[object, ...]) -> list[object]:
    return [
        UNCOMPUTED if formula.data_type == "f" and cell.data_type == "n" and cell.value in no_result else cell.value
        for cell, formula in zip(results, formulas, strict=True)
    ]


def _choose(pages: list[Any], reading: Reading) -> Any:
    """The sheet named by the caller, or else the only visible one that has the wanted column and numbers."""
    if reading.sheet is not None:
        titled = {page.title: page for page in pages}
        if reading.sheet not in titled:
            raise DataError(f"There is no sheet {reading.sheet!r}. {suggestion(reading.sheet, titled)}")
        return titled[reading.sheet]
    if len(pages) == 1:
        return pages[0]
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
