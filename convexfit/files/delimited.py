"""CSV, TSV and whitespace-separated text. chardet finds the encoding, `dialect` the marks, pandas the rows."""

from __future__ import annotations

import csv
import io
import itertools
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import chardet
import numpy as np
import pandas as pd

from ..data.coding import tidy
from ..errors import DataError
from .cells import decimal_mark, is_number, number
from .dialect import SPACES, find_decimal, find_delimiter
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


def _read(text: io.TextIOWrapper, reading: Reading, line_count: int, has_spaced_quote: bool) -> Sheet:
    lines = [*("\n" for _ in range(min(reading.skip, line_count)) if text.readline()), *_top_lines(text)]
    if any("\0" in line for line in lines[reading.skip :][:1]):
        raise UnicodeError
    delimiter = find_delimiter(lines, reading)
    if delimiter == SPACES:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    parser = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    numbered = [(row, parser.line_num) for row in parser]
    top = [row for row, _ in numbered]
    check_size(max(map(len, top), default=0), "columns of text")
    header, start = find_layout(top, reading)
    lines_above = numbered[start - 1][1] if start else 0
    body = [row for row in top[start:] if any(row)]
    if header and re.match("#(?! of )", header[0]) and header[0] not in reading.wanted:  # As NumPy's savetxt writes it.
        header = header[1:] if header[0] == "#" and delimiter == SPACES else [header[0][1:].strip(), *header[1:]]
    has_row_names = header and _has_row_names(header, body, lines[lines_above:], delimiter, start + 1)
    header = ["", *header] if header and has_row_names else header
    names = header or [""] * len(body[0])  # Later rows that differ from the first are the faulty ones.
    width = max(map(len, [names, *top[start:]]))
    check_size(line_count * width, "cells")
    # Between semicolons or in new rows neither mark can be assumed, so look as far down as it takes.
    rest = enumerate(text, len(top) + 1) if delimiter == ";" or reading.fitted.features else ()
    below = ((i, _split(line, delimiter)) for i, line in rest if "." in line or ("," in line and delimiter != ","))
    rows = itertools.chain(enumerate(top[start:], start + 1), below)
    mark = reading.decimal or find_decimal(rows, delimiter, reading.fitted)

    text.seek(0)
    for _ in range(lines_above):
        text.readline()
    # This costs a fifth of the time. Spaces that it does not catch are stripped later, unless before a quote.
    is_spaced = has_spaced_quote or any(f"{delimiter} " in line for line in lines)
    # Given a path, pandas parses on all cores. But it must then skip the top itself, which is safe for a plain header.
    # A name without a suffix may be a device, such as /dev/stdin, that cannot be opened twice.
    path = Path(text.name).absolute() if isinstance(text.buffer, io.BufferedReader) else Path()
    is_plain = lines_above == start <= 1 and not (is_spaced or reading.skip or delimiter == SPACES)
    by_path = path.suffix and is_plain and text.newlines in ("\n", "\r\n")
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                path if by_path else text,
                skiprows=start if by_path else None,
                compression=None,
                encoding=text.encoding,
                sep=r"\s+" if delimiter == SPACES else delimiter,
                skipinitialspace=is_spaced,
                decimal=mark or ".",
                names=range(width),
                dtype=dict.fromkeys(_label_places(names, body, reading), object) if reading.as_text else None,
                skip_blank_lines=False,  # So that each row keeps its number.
                keep_default_na=False,
                # Between spaces an empty cell means a short row, which must be told from a marked one.
                na_values=["", *([] if delimiter == SPACES else reading.missing)],
                low_memory=width < _WIDE and not _IS_OLD,
                **_EXACT,
            )
    except pd.errors.ParserError as error:
        unseen = 0 if by_path else start
        if ragged := re.search(r"line (\d+), saw", str(error)):
            raise _too_long(unseen + int(ragged[1]), width) from None
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise DataError(f"A quote opens in row {unseen + int(unclosed[1]) + 1} and never closes.") from None
        raise
    sheet = Sheet.of(reading, frame, header, first_row=start + 1)
    sheet.delimiter, sheet.decimal = delimiter, mark
    sheet.spare = {"x0": "row labels"} if has_row_names else {}
    if line_count > start + len(frame):  # Some cell spans lines.
        _check_quotes(sheet, top[:start], delimiter)
    _check_row_lengths(sheet, len(names), delimiter)
    return sheet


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


def _has_row_names(header: list[str], body: list[list[str]], lines: list[str], delimiter: str, first_row: int) -> bool:
    """Whether the header is one cell short because each row starts with its own name, as R's write.table has it."""
    cells = [row[0] for row in body]
    is_short = any(row[-1] for row in body) and all(len(row) == len(header) + 1 for row in body)
    if not is_short or len(set(cells)) < len(cells):
        return False
    # R quotes the name but no number. Where every cell is quoted, a quote shows nothing.
    is_quoted = all(line[0] == '"' and line.count('"') <= 2 * len(header) for line in lines if line.strip())
    is_count = cells in ([str(i + first) for i in range(len(cells))] for first in (0, 1))
    unquoted = r"[^\W\d].*|\d+" if delimiter in " \t" else r"[^\W\d].*"  # Before a comma, digits may be half a number.
    if is_quoted or not (is_count or all(re.fullmatch(unquoted, cell) for cell in cells)):
        return is_quoted
    marks = decimal_mark(tidy(cell) for row in body for cell in row[:_WIDE]) or ".,"
    pairs = (map(delimiter.join, itertools.pairwise(row)) for row in body)
    halved = [[pair for pair in row if any(number(pair, mark) is not None for mark in marks)] for row in pairs]
    if all(halved):
        raise DataError(
            f"Row {first_row} has more cells than the header: {halved[0][-1]!r} may be one number, or the row may "
            "start with its name. Put quotes round such numbers, or add row.names at the start of the header."
        )
    return True


def _label_places(names: list[str], body: list[list[str]], reading: Reading) -> Iterable[int]:
    """Where the columns stand that must be kept as written. The caller's positions leave out empty margins."""
    filled = [j for j, cells in enumerate(itertools.zip_longest(names, *body)) if any(cells)]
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
