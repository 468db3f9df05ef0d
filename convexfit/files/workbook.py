"""Excel workbooks, read row by row so that a stray cell far from the table cannot fill the memory."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import IO, Any
from zipfile import ZipFile

import pandas as pd

from ..data.coding import tidy
from ..errors import DataError, listing, require, suggestion
from .cells import UNCOMPUTED, is_number
from .layout import TOP_ROWS, find_layout
from .sheet import Reading, Sheet, check_size, open_archive

# In a sheet's XML, a formula that is not followed by a result other than 0.
_DOUBTFUL_FORMULA = re.compile(rb"f>(?<=[/:]f>)(?!<v>0?[^<0])")


def read_workbook(stream: IO[bytes], reading: Reading) -> Sheet:
    archive = open_archive(stream)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They concern styles, not values.
        pages = _pages(stream, data_only=True)
        title = _choose(pages, reading) if reading.sheet is None else reading.sheet
        if title not in pages:
            raise DataError(f"There is no sheet {title!r}. {suggestion(title, pages)}")
        rows, width = [], 0
        for row in _results(pages[title], archive, stream):
            rows.append([tidy(cell) if isinstance(cell, bool) else cell for cell in row])  # Else TRUE equals 1.
            width = max(width, len(row))
            check_size(len(rows) * width, "cells")
    if len(pages) > 1:
        reading.notes.append(f"Read the sheet {title!r}.")
    header, start = find_layout(rows[: reading.skip + TOP_ROWS], reading)
    frame = pd.DataFrame([row + [None] * (width - len(row)) for row in rows], dtype=object)
    return Sheet.of(reading, frame[start:].infer_objects(), header, first_row=start + 1)


def _pages(stream: IO[bytes], data_only: bool) -> dict[str, Any]:
    book = require("openpyxl", "excel", "Reading a workbook").load_workbook(stream, read_only=True, data_only=data_only)
    for page in book.worksheets:
        page.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    return {page.title: page for page in book.worksheets}


def _results(page: Any, archive: ZipFile, stream: IO[bytes]) -> Iterator[Sequence[object]]:
    """Each row's values, with a mark in place of any formula that was never worked out."""
    if not any(_DOUBTFUL_FORMULA.search(archive.read(name)) for name in archive.namelist() if "worksheets/" in name):
        return page.values
    # XlsxWriter stores 0 for each result, and asks the spreadsheet to work them out.
    no_result = (None, 0) if b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml") else (None,)

    def result(cell: Any, raw: Any) -> object:
        return UNCOMPUTED if raw.data_type == "f" and cell.data_type == "n" and cell.value in no_result else cell.value

    sources = _pages(stream, data_only=False)[page.title]  # openpyxl gives results or formulas, never both.
    return (list(map(result, *pair)) for pair in zip(page.rows, sources.rows, strict=True))


def _choose(pages: dict[str, Any], reading: Reading) -> str:
    """The title of the only visible sheet with any cell, or else with the wanted column, or else with numbers."""
    wanted = {tidy(key) for key in reading.wanted[:1] if not str(key).isdecimal()}
    ranks = {}
    for title, page in pages.items():
        top = page.iter_rows(max_row=TOP_ROWS, values_only=True) if page.sheet_state == "visible" else ()
        cells = {tidy(cell) for row in top for cell in row} - {""}
        ranks[title] = bool(cells), bool(wanted & cells), sum(map(is_number, cells)) > 1
    likely = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(likely) > 1 and any(ranks[likely[0]]):
        raise DataError(f"It has data on the sheets {listing(map(repr, likely))}. Pass --sheet.")
    return likely[0]
