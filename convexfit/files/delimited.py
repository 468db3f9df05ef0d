"""CSV, TSV and whitespace-separated text. CleverCSV finds the delimiter and pandas parses the rows."""

from __future__ import annotations

import csv
import io
import itertools
import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import clevercsv
import numpy as np
import pandas as pd

from ..errors import DataError
from .cells import decimal_mark, has_two_readings, tidy
from .layout import TOP_ROWS, find_layout, place
from .sheet import Reading, Sheet, check_bytes, check_cells, positional_names

MAX_LINE = 2**26
MAX_COLUMNS = 1_000_000
_TOP_CHARACTERS = 500_000
_BLOCK = 2**18
_SPACES = " "
_SPELT = {"tab": "\t", "\\t": "\t", "space": _SPACES}
# Before 3.1, pandas by default reads 0.000000000000000012 as 0, and cuts short a long row at the start of a block.
_IS_OLD = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _IS_OLD else {}


def read_delimited(stream: IO[bytes], reading: Reading) -> Sheet:
    line_count, has_spaced_quote = _scan(stream)
    path = Path(stream.name).absolute() if isinstance(stream, io.BufferedReader) else None
    try:
        with io.TextIOWrapper(stream, encoding=reading.encoding or "utf-8-sig") as text:
            return _read(text, path, reading, line_count, has_spaced_quote)
    except UnicodeError:
        raise _not_text(reading) from None


def _not_text(reading: Reading) -> DataError:
    return DataError(
        f"It is not {reading.encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding: Excel on Western "
        "Windows writes CSV with --encoding cp1252, and Unicode Text with --encoding utf-16. "
        "A workbook, Parquet, NumPy or MATLAB file needs its usual suffix."
    )


def _read(
    text: io.TextIOWrapper, path: Path | None, reading: Reading, line_count: int, has_spaced_quote: bool
) -> Sheet:
    lines = [*("\n" for _ in range(min(reading.skip, line_count)) if text.readline()), *_top_lines(text)]
    if any("\0" in line for line in lines[reading.skip :][:1]):
        raise _not_text(reading)
    delimiter = _delimiter(lines, reading)
    if delimiter == _SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    parser = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    numbered = [(row, parser.line_num) for row in parser]
    top = [row for row, _ in numbered]
    if max(map(len, top), default=0) > MAX_COLUMNS:
        raise DataError(f"It has more than {MAX_COLUMNS:,} columns, the limit for text. Save it as npy or npz.")
    layout = find_layout(top, reading)
    body = top[layout.start :]
    layout = replace(layout, header=layout.header and _header(layout.header, body, delimiter, reading))
    names = layout.header or positional_names(_extent(body))
    width = max([len(names), *map(len, body)])
    check_cells(line_count, width)
    # Between semicolons neither mark can be assumed, so look as far down as it takes.
    below = (line.split(";") for line in text if "." in line or "," in line) if delimiter == ";" else ()
    mark = reading.decimal or _decimal(itertools.chain(body, below), delimiter)

    text.seek(0)
    above = [text.readline() for _ in range(numbered[layout.start - 1][1] if layout.start else 0)]
    # This costs a fifth of the time. Spaces that it does not catch are stripped later, unless before a quote.
    is_spaced = has_spaced_quote or any(f"{delimiter} " in line for line in lines)
    # Given a path, pandas parses on all cores. But it must then skip the top itself, which is safe for a plain header.
    # A name without a suffix may be a device, such as /dev/stdin, that cannot be opened twice.
    is_plain = len(above) == layout.start <= 1 and not (is_spaced or reading.skip or reading.encoding)
    by_path = path and path.suffix and is_plain and delimiter != _SPACES and text.newlines in ("\n", "\r\n")
    try:
        as_text = Sheet(names, np.empty(0)).find(reading.as_text)
    except DataError:  # The caller has yet to name the columns, or will report the unknown one.
        as_text = list(range(width))
    frame = _parse(
        path if by_path else text,
        0 if by_path else layout.start,
        width,
        skiprows=layout.start if by_path else None,
        sep=r"\s+" if delimiter == _SPACES else delimiter,
        decimal=mark or ".",
        dtype=dict.fromkeys(as_text, object) or None,
        skipinitialspace=is_spaced,
        # Between spaces an empty cell means a short row, which must be told from a marked one.
        na_values=["", *([] if delimiter == _SPACES else reading.missing)],
    )
    sheet = place(Sheet.of(frame, [*names, *[""] * (width - len(names))]), layout)
    sheet.decimal = mark
    _check_row_lengths(sheet, len(names), delimiter)
    return sheet


def _scan(stream: IO[bytes]) -> tuple[int, bool]:
    """In constant memory, before anything is built: the number of lines, and whether a space precedes any quote."""
    stream.seek(0)
    feeds, returns, has_spaced_quote = 0, 0, False
    while block := stream.read(_BLOCK):
        check_bytes(stream.tell())
        codes = np.frombuffer(block, np.uint8)
        feeds += int(np.count_nonzero(codes == ord("\n")))
        returns += int(np.count_nonzero(codes == ord("\r"))) if b"\r" in block else 0
        has_spaced_quote |= b'"' in block and (b' "' in block or b"\0" in block or block.startswith(b'"'))
    stream.seek(0)
    return max(feeds, returns), has_spaced_quote


def _top_lines(text: IO[str]) -> list[str]:
    lines: list[str] = []
    size = long_lines = 0
    while len(lines) < TOP_ROWS and (size < _TOP_CHARACTERS or long_lines < 5) and (line := text.readline(MAX_LINE)):
        if len(line) == MAX_LINE:
            raise DataError(f"Line {len(lines) + 1} is past the limit of {MAX_LINE:,} characters.")
        lines.append(line)
        size += len(line)
        long_lines += len(line) > 1000
    return lines


def _delimiter(lines: list[str], reading: Reading) -> str:
    if reading.delimiter is not None:
        delimiter = _SPELT.get(reading.delimiter, reading.delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise DataError(f"--delimiter must be one character, 'tab' or 'space', not {reading.delimiter!r}.")
        return delimiter
    filled = [line.strip(" \n")[:1000] for line in lines if line.strip()][-20:]
    # A delimiter stands in nearly every line, which rules out the punctuation of titles and labels.
    common = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in filled) > len(filled)]
    if not common:
        return _SPACES if 2 * sum(len(line.split()) > 1 for line in filled) > len(filled) else "\t"
    if common == [","] and all(re.search(r"\d +[-+]?\d", line) for line in filled[-2:]):
        common.append(_SPACES)  # The commas may be decimal marks.
    dialect = clevercsv.Sniffer().sniff("\n".join(filled), delimiters=common) if len(common) > 1 else None
    return dialect.delimiter if dialect and dialect.delimiter else common[-1]


def _extent(rows: list[list[str]]) -> int:
    """The length of the first filled row: later rows that differ from it are the faulty ones."""
    return next(len(row) for row in rows if any(row))


def _header(header: list[str], body: list[list[str]], delimiter: str, reading: Reading) -> list[str]:
    if re.match("#(?! of )", header[0]) and header[0] not in reading.wanted:  # How NumPy's savetxt writes a header.
        header = header[1:] if header[0] == "#" and delimiter == _SPACES else [header[0][1:].strip(), *header[1:]]
    rows = [row for row in body if any(row)]
    if delimiter in " \t" and rows and all(len(row) == len(header) + 1 and row[-1] for row in rows):
        firsts = [row[0] for row in rows]
        if len(set(firsts)) == len(rows) and all(re.fullmatch(r"\d+|[^\W\d].*", cell) for cell in firsts):
            return ["", *header]  # How R's write.table writes row names.
    return header


def _decimal(rows: Iterable[list[str]], delimiter: str) -> str | None:
    marked = filter(re.compile("[.,]").search, itertools.chain.from_iterable(rows))
    cells = [tidy(cell) for cell in itertools.islice(marked, 500)]
    mark = decimal_mark(cells)
    if mark or delimiter != ";":
        return mark
    doubtful = [cell for cell in cells if has_two_readings(cell)]
    if point := next((cell for cell in doubtful if "." in cell), None):
        raise DataError(
            f"Between semicolons, the point in {point!r} may mark decimals or thousands. "
            "Pass --decimal . or --decimal , to say which is the decimal mark."
        )
    return "," if doubtful else None


def _parse(text: Any, start: int, width: int, **dialect: Any) -> pd.DataFrame:
    """A stream or path, from row `start` of the file on. Empty rows stay, so that each row keeps its number."""
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                text,
                compression=None,
                header=None,
                names=range(width),
                skip_blank_lines=False,
                keep_default_na=False,
                low_memory=width < 500 and not _IS_OLD,
                **_EXACT,
                **dialect,
            )
    except pd.errors.ParserError as error:
        if ragged := re.search(r"line (\d+), saw (\d+)", str(error)):
            raise _too_long(start + int(ragged[1]), width) from None
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise DataError(f"A quote opens in row {start + int(unclosed[1]) + 1} and never closes.") from None
        raise


def _check_row_lengths(sheet: Sheet, width: int, delimiter: str) -> None:
    for j in range(width, len(sheet.names)):
        if (beyond := np.flatnonzero(pd.notna(sheet.cells(j)))).size:
            raise _too_long(sheet.first_row + int(beyond[0]), width)
    if delimiter == _SPACES and (short := pd.notna(sheet.cells(0)) & pd.isna(sheet.cells(width - 1))).any():
        raise DataError(
            f"Row {sheet.first_row + short.argmax()} has fewer than {width} cells, and spaces do not show which is "
            "absent. Write NA for a missing value, and put quotes round a name that holds a space."
        )


def _too_long(row: int, width: int) -> DataError:
    return DataError(
        f"Row {row} has more than the {width} cells of the table's first row. "
        "Quote any cell that holds the delimiter, name another with --delimiter, or --skip a preamble."
    )
