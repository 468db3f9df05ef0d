"""Works out a text file's delimiter and decimal mark from its top lines."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..data.coding import tidy
from ..errors import DataError
from .cells import decimal_mark, has_two_readings, is_number
from .coding import Coding
from .sheet import Reading

SPACES = " "  # Any run of spaces and tabs.
_SPELT = {"tab": "\t", "\\t": "\t", "space": SPACES}
_USUAL_DECIMAL = {",": ".", ";": ","}  # By delimiter.
_SAMPLE_LINES, _SAMPLE_WIDTH, _SAMPLE_CELLS = 20, 1000, 500  # Enough to show the marks, and quick to survey.
_LIBSVM = re.compile(r"[-+\d.,eE]+(\s+qid:\d+)?(\s+\d+:[-+\d.eE]+)*\s*(#.*)?|#.*")
_NO_TIME = re.compile(r"\s(?![012]?\d:[0-5]\d(\s|$))\d+:")  # An index:value pair that is not like 12:30.


def find_delimiter(lines: list[str], reading: Reading) -> str:
    if reading.delimiter is not None:
        return _given_delimiter(reading.delimiter)
    filled = [line.strip(" \n") for line in lines if line.strip()]
    if all(map(_LIBSVM.fullmatch, filled)) and any(map(_NO_TIME.search, filled)):
        raise DataError(
            "It holds index:value pairs, the libsvm or svmlight format, which is not read. "
            "Load it with sklearn.datasets.load_svmlight_file, and pass the matrix in Python or save it as mat."
        )
    starts = [line[:_SAMPLE_WIDTH] for line in filled]
    sample = starts[-_SAMPLE_LINES:]
    # A delimiter stands in nearly every line, which rules out the punctuation of titles and labels.
    common = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in sample) > len(sample)]
    if common in ([], [","]) and _is_one_column(lines, reading):
        return "\t"
    if not common:
        return SPACES if 2 * sum(len(line.split()) > 1 for line in sample) > len(sample) else "\t"
    if common[-1] == "\t" and _tabs_are_spaces(starts):
        return SPACES
    if common == [","] and all(re.search(r"\d +[-+]?\d", line) for line in sample[-2:]):
        common.append(SPACES)  # The commas may be decimal marks.
    if len(common) == 1:
        return common[0]
    return max(reversed(common), key=lambda mark: _fitness(starts, mark))  # In a tie, a comma is the decimal mark.


def _given_delimiter(given: str) -> str:
    delimiter = _SPELT.get(given, given)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise DataError(f"--delimiter must be one character, 'tab' or 'space', not {given!r}.")
    return delimiter


def _fitness(starts: list[str], delimiter: str) -> tuple[int, bool, float]:
    """In order of weight: how even the whole lines are, whether all quotes enclose cells, and the share of numbers."""
    whole_lines = [line for line in starts if len(line) < _SAMPLE_WIDTH]
    cells = [tidy(cell) for row in split_rows(starts[-_SAMPLE_LINES:], delimiter) for cell in row]
    are_quotes_paired = not any('"' in cell for cell in cells)
    return _even_rows(whole_lines, delimiter), are_quotes_paired, sum(map(is_number, cells)) / len(cells)


def _even_rows(lines: list[str], delimiter: str) -> int:
    """How many rows have the commonest number of cells, among those that the delimiter splits."""
    lengths = Counter(len(row) for row in split_rows(lines, delimiter) if len(row) > 1)
    return max(lengths.values(), default=0)


def split_rows(lines: list[str], delimiter: str) -> Any:
    """A `csv.reader`."""
    if delimiter == SPACES:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_one_column(lines: list[str], reading: Reading) -> bool:
    """Whether each line is one cell, although it may hold a comma or a space."""
    fitted = reading.fitted
    written = [tidy(line[:_SAMPLE_WIDTH]) for line in lines]
    lines = list(filter(None, written))
    has_decimal_comma = (reading.decimal or fitted.decimal) == ","
    is_labels = len(fitted.categories) == len(fitted.features) == 1
    words = [i for i, line in enumerate(lines) if not is_number(line) and line not in reading.missing]
    start = 1 if is_labels else max(words, default=-1) + 1
    heading = "".join(lines[:start][-1:])
    if heading.strip('"').casefold() in [str(key).casefold() for key in reading.wanted]:
        has_row_names = all(re.match(rf'({i}|".*")[ ,]', line) for i, line in enumerate(lines[start:], 1))
        return not has_row_names or (has_decimal_comma and not is_labels)
    split = [line for line in lines[start:] if "," in line]
    if is_labels or "," in heading or not split:
        return False
    if len(fitted.features) == 1 and not (reading.decimal or fitted.decimal or fitted.delimiter == ","):
        raise DataError(
            f"Row {written.index(split[0]) + 1} holds {split[0]!r}, which may be one number or several cells. "
            "Add a header, or pass --decimal , or --delimiter , to say which."
        )
    return has_decimal_comma


def _tabs_are_spaces(lines: list[str]) -> bool:
    """Whether spaces set numbers apart between the tabs, and splitting at both gives rows that are no less even."""
    cells = [cell.split() for cell in lines[-1].split("\t") if not is_number(tidy(cell))]
    if not any(len(words) > 1 and is_number(words[0]) for words in cells):
        return False
    lead = _even_rows(lines, SPACES) - _even_rows(lines, "\t")
    return lead > 0 or (lead == 0 and any(sum(map(is_number, words[:2])) == 2 for words in cells))


def find_decimal(rows: Iterable[tuple[int, list[str]]], delimiter: str, fitted: Coding) -> str | None:
    """The mark that the numbered rows show, or else the fitted file's, unless the delimiter tells of other habits."""
    marked = ((cell, i) for i, row in rows for cell in row if "." in cell or "," in cell)
    cells = [(tidy(cell), i) for cell, i in itertools.islice(marked, _SAMPLE_CELLS)]
    if mark := decimal_mark(cell for cell, _ in cells):
        return mark
    usual = _USUAL_DECIMAL.get(delimiter)
    if fitted.decimal and (usual in (None, fitted.decimal) or delimiter == fitted.delimiter):
        return fitted.decimal
    doubtful = [(cell, i) for cell, i in cells if has_two_readings(cell)]
    is_point_plain = delimiter != ";" and (delimiter == "," or not fitted.features)
    for cell, i in doubtful:
        if fitted.decimal or ("." in cell and not is_point_plain):
            raise DataError(
                f"Row {i} holds {cell!r}, where the mark may be for decimals or thousands. "
                "Pass --decimal . or --decimal , to say which is the decimal mark."
            )
    return "," if doubtful and delimiter == ";" else None
