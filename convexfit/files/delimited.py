"""CSV, TSV and whitespace-separated text. chardet finds the encoding, `dialect` the marks, pandas the rows."""

from __future__ import annotations

import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import chardet
import numpy as np
import pandas as pd

from ..data.coding import tidy
from ..errors import DataError
from .cells import decimal_mark, is_number, number
from .dialect import SPACES, find_decimal, find_delimiter, split_rows
from .layout import TOP_ROWS, find_layout
from .sheet import Reading, Sheet, check_size

MAX_LINE = 2**26
_TOP_CHARACTERS = 500_000
_LONG_LINE, _FEWEST_LONG = 1000, 5  # However wide the table is, the top holds so many lines of that length.
_BLOCK = 2**18
_WIDE = 500  # From this many columns on, pandas is quicker when it parses the file in one piece.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")  # A few words cannot tell other code pages apart.
# Before 3.1, pandas by default reads 0.000000000000000012 as 0, and cuts short a long row at the start of a block.
_IS_OLD = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _IS_OLD else {}


def read_delimited(stream: IO[bytes], reading: Reading) -> Sheet:
    line_count, has_spaced_quote, sample = _scan(stream)
    found = reading.encoding or chardet.detect(sample, max_bytes=2 * _BLOCK, include_encodings=_ENCODINGS)["encoding"]
    if found == "Windows-1252":
        reading.notes.append("Read as Western Windows text. If a name looks wrong, pass --encoding.")
    try:
        with io.TextIOWrapper(stream, encoding=found or "utf-8") as text:
            return _read(text, reading, line_count, has_spaced_quote)
    except UnicodeError:
        raise DataError(
            f"It is not {found or 'plain'} text throughout. Save it as UTF-8, or name its encoding, as in "
            "--encoding cp1251. A workbook, Parquet, NumPy or MATLAB file needs its usual suffix."
        ) from None


class _Top(NamedTuple):
    """What the top lines show. The data begins at `rows[start]`, after `lines_above` lines."""

    lines: list[str]
    rows: list[list[str]]
    delimiter: str
    header: list[str] | None
    has_row_names: bool
    start: int
    lines_above: int

    @property
    def body(self) -> list[list[str]]:
        return [row for row in self.rows[self.start :] if any(row)]

    @property
    def names(self) -> list[str]:
        """Without a header, later rows that differ from the first are the faulty ones."""
        return self.header or [""] * len(self.body[0])

    @property
    def width(self) -> int:
        return max(map(len, [self.names, *self.rows[self.start :]]))


def _read(text: io.TextIOWrapper, reading: Reading, line_count: int, has_spaced_quote: bool) -> Sheet:
    skipped = ["\n" for _ in range(min(reading.skip, line_count)) if text.readline()]
    lines = _top_lines(text)
    if lines and "\0" in lines[0]:  # A binary file, or UTF-16 without its byte-order mark.
        raise UnicodeError
    top = _survey(skipped + lines, reading)
    check_size(line_count * top.width, "cells")
    decimal = reading.decimal or find_decimal(_rows_with_marks(top, text, reading), top.delimiter, reading.fitted)
    frame = _parse(text, top, decimal, reading, has_spaced_quote)
    sheet = Sheet.of(reading, frame, top.header, first_row=top.start + 1)
    sheet.delimiter, sheet.decimal = top.delimiter, decimal
    sheet.spare = {"x0": "row labels"} if top.has_row_names else {}
    if line_count > top.start + len(frame):  # Some cell spans lines.
        _check_quotes(sheet, top.rows[: top.start], top.delimiter)
    _check_row_lengths(sheet, len(top.names), top.delimiter)
    return sheet


def _survey(lines: list[str], reading: Reading) -> _Top:
    delimiter = find_delimiter(lines, reading)
    parser = split_rows(lines, delimiter)
    numbered = [(row, parser.line_num) for row in parser]
    rows = [row for row, _ in numbered]
    check_size(max(map(len, rows), default=0), "columns of text")
    header, start = find_layout(rows, reading)
    top = _Top(lines, rows, delimiter, header, False, start, numbered[start - 1][1] if start else 0)
    if not header:
        return top
    if re.match("#(?! of )", header[0]) and header[0] not in reading.wanted:  # As NumPy's savetxt writes it.
        header = header[1:] if header[0] == "#" and delimiter == SPACES else [header[0][1:].strip(), *header[1:]]
    if header and _has_row_names(header, top):
        return top._replace(header=["", *header], has_row_names=True)
    return top._replace(header=header)


def _rows_with_marks(top: _Top, rest: IO[str], reading: Reading) -> Iterator[tuple[int, list[str]]]:
    """The numbered rows that may show the decimal mark."""
    yield from enumerate(top.rows[top.start :], top.start + 1)
    # Between semicolons or in new rows neither mark can be assumed, so look as far down as it takes.
    if top.delimiter == ";" or reading.fitted.features:
        for i, line in enumerate(rest, len(top.rows) + 1):
            if "." in line or ("," in line and top.delimiter != ","):
                yield i, _split(line, top.delimiter)


def _parse(
    text: io.TextIOWrapper, top: _Top, decimal: str | None, reading: Reading, has_spaced_quote: bool
) -> pd.DataFrame:
    """The rows of data, with a column for each position."""
    text.seek(0)
    for _ in range(top.lines_above):
        text.readline()
    by_spaces = top.delimiter == SPACES
    # Skipping spaces costs a fifth of the time. Those that it does not catch are stripped later, unless before a quote.
    is_spaced = has_spaced_quote or any(f"{top.delimiter} " in line for line in top.lines)
    # Given a path, pandas parses on all cores. But it must then skip the top itself, which is safe for a plain header.
    is_plain = top.lines_above == top.start <= 1 and not (is_spaced or reading.skip or by_spaces)
    path = _reopenable(text) if is_plain and text.newlines in ("\n", "\r\n") else None
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                path or text,
                skiprows=top.start if path else None,
                compression=None,
                encoding=text.encoding,
                sep=r"\s+" if by_spaces else top.delimiter,
                skipinitialspace=is_spaced,
                decimal=decimal or ".",
                names=range(top.width),
                dtype=dict.fromkeys(_label_places(top, reading), object) if reading.as_text else None,
                skip_blank_lines=False,  # So that each row keeps its number.
                keep_default_na=False,
                # Between spaces an empty cell means a short row, which must be told from a marked one.
                na_values=[""] if by_spaces else ["", *reading.missing],
                low_memory=top.width < _WIDE and not _IS_OLD,
                **_EXACT,
            )
    except pd.errors.ParserError as error:
        rows_above = 0 if path else top.start
        if ragged := re.search(r"line (\d+), saw", str(error)):
            raise _too_long(rows_above + int(ragged[1]), top.width) from None
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise DataError(f"A quote opens in row {rows_above + int(unclosed[1]) + 1} and never closes.") from None
        raise


def _reopenable(text: io.TextIOWrapper) -> Path | None:
    """The path of an uncompressed file. A name without a suffix may be a device, such as /dev/stdin."""
    if isinstance(text.buffer, io.BufferedReader) and Path(text.name).suffix:
        return Path(text.name).absolute()
    return None


def _scan(stream: IO[bytes]) -> tuple[int, bool, bytes]:
    """In constant memory: the number of lines, whether a space precedes any quote, and the first text beyond ASCII."""
    line_count, is_open, has_spaced_quote, sample = 0, False, False, b""
    while block := stream.read(_BLOCK):
        check_size(stream.tell(), "bytes")
        codes = np.frombuffer(block, np.uint8)
        ends = [int(np.count_nonzero(codes == end)) for end in b"\n\r" if end in block]
        line_count += max(ends, default=0)
        is_open = not block.endswith((b"\n", b"\r"))
        has_spaced_quote |= b'"' in block and (b' "' in block or b"\0" in block or block.startswith(b'"'))
        if len(sample) <= _BLOCK and (sample or not block.isascii()):  # Two blocks, in case a character spans them.
            sample += block
    stream.seek(0)
    return line_count + is_open, has_spaced_quote, sample


def _top_lines(text: IO[str]) -> list[str]:
    lines: list[str] = []
    size = long_lines = 0
    while len(lines) < TOP_ROWS and (line := text.readline(MAX_LINE)):
        if len(line) == MAX_LINE:
            raise DataError(f"Line {len(lines) + 1} is past the limit of {MAX_LINE:,} characters.")
        lines.append(line)
        size += len(line)
        long_lines += len(line) > _LONG_LINE
        if size >= _TOP_CHARACTERS and long_lines >= _FEWEST_LONG:
            break
    return lines


def _has_row_names(header: list[str], top: _Top) -> bool:
    """Whether the header is one cell short because each row starts with its own name, as R's write.table has it."""
    body, delimiter = top.body, top.delimiter
    cells = [row[0] for row in body]
    is_short = any(row[-1] for row in body) and all(len(row) == len(header) + 1 for row in body)
    if not is_short or len(set(cells)) < len(cells):
        return False
    # R quotes the name but no number. Where every cell is quoted, a quote shows nothing.
    lines = [line.lstrip() if delimiter == SPACES else line for line in top.lines[top.lines_above :] if line.strip()]
    if all(line[0] == '"' and line.count('"') <= 2 * len(header) for line in lines):
        return True
    is_count = cells in ([str(i + first) for i in range(len(cells))] for first in (0, 1))
    unquoted = r"[^\W\d].*|\d+" if delimiter in " \t" else r"[^\W\d].*"  # Before a comma, digits may be half a number.
    if not (is_count or all(re.fullmatch(unquoted, cell) for cell in cells)):
        return False
    marks = decimal_mark(tidy(cell) for row in body for cell in row[:_WIDE]) or ".,"
    pairs = (map(delimiter.join, itertools.pairwise(row)) for row in body)
    halved = [[pair for pair in row if any(number(pair, mark) is not None for mark in marks)] for row in pairs]
    if all(halved):
        raise DataError(
            f"Row {top.start + 1} has more cells than the header: {halved[0][-1]!r} may be one number, or the row may "
            "start with its name. Put quotes round such numbers, or add row.names at the start of the header."
        )
    return True


def _label_places(top: _Top, reading: Reading) -> Iterable[int]:
    """Where the columns stand that must be kept as written. The caller's positions leave out empty margins."""
    names = top.names
    filled = [j for j, cells in enumerate(itertools.zip_longest(names, *top.body)) if any(cells)]
    inner = [name or f"x{j}" for j, name in enumerate(names[filled[0] : filled[-1] + 1])]
    sheet = Sheet(reading, pd.DataFrame(np.empty((0, len(inner))), columns=inner))
    try:
        return filled[0] + np.flatnonzero(sheet.names.isin(sheet.find(reading.as_text)))
    except DataError:  # The caller has yet to name the columns, or will report the unknown one.
        return range(len(names))


def _split(line: str, delimiter: str) -> list[str]:
    return line.split(None if delimiter == SPACES else delimiter)


def _check_quotes(sheet: Sheet, above: list[list[str]], delimiter: str) -> None:
    """Refuse a quoted cell that runs over two or more lines which have numbers wherever the table has."""
    frame = sheet.frame.set_axis(range(len(sheet.names)), axis=1)
    numeric = frame.select_dtypes(float).dropna(axis=1, how="all").columns.tolist()
    last = max(numeric, default=frame.shape[1] - 1)
    blank = {"", *sheet.reading.missing}

    def holds_cells(text: str) -> bool:
        return "\n" in text and len(_split(f'"{text}"', delimiter)) > last

    def is_record(line: str, place: int) -> bool:
        cells = _split(line, delimiter)
        texts = (cells[j].strip() for j in numeric)
        return len(cells) > max(place, last) and all(text in blank or is_number(text) for text in texts)

    for part in (pd.DataFrame(above, range(1, len(above) + 1)), frame.select_dtypes(exclude=float)):
        for j, column in part.items():
            before, after = f"0{delimiter}" * j, f"{delimiter}0" * (last - j)  # They stand for the row's other cells.
            for cell in filter(holds_cells, column.dropna().astype(str).tolist()):
                lines = f'{before}"{cell}"{after}'.splitlines()
                if sum(is_record(line, j) for line in lines) > 1:
                    raise DataError(
                        f"Row {column.eq(cell).idxmax()} opens a quote that takes in the rows below it: {cell[:60]!r}. "
                        'Delete a stray quote, or write it as """". If this is one cell, remove its line breaks.'
                    )


def _check_row_lengths(sheet: Sheet, width: int, delimiter: str) -> None:
    if (long := sheet.frame.iloc[:, width:].notna().any(axis=1)).any():
        raise _too_long(long.idxmax(), width)
    if delimiter == SPACES and (short := sheet.frame.iloc[:, 0].notna() & sheet.frame.iloc[:, width - 1].isna()).any():
        raise DataError(
            f"Row {short.idxmax()} has fewer than {width} cells, and spaces do not show which is absent. Write NA "
            "for a missing value, put quotes round a name that holds a space, and keep one table in a file."
        )


def _too_long(row: int, width: int) -> DataError:
    return DataError(
        f"Row {row} has more than the {width} cells of the table's first row. Quote any cell that holds the "
        "delimiter, name another with --delimiter, --skip a preamble, or move a second table to its own file."
    )
