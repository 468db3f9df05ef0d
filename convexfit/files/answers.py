"""Tables of answers: one vector, or a row for each student with a name and a number for each coefficient."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.coding import tidy
from ..errors import DataError, listing
from .cells import decimal_mark, has_two_readings, number
from .columns import select
from .formats import open_sheet
from .sheet import Reading, Sheet
from .totals import check_summary_label, check_totals


def read_vector(path: Path) -> tuple[list[str] | None, list[float]]:
    """One row or one column of numbers, with the names above or beside them if there are any."""
    with open_sheet(path, Reading()) as sheet:
        names = sheet.names.tolist()
        labels = names[:1] if len(names) == 2 and sheet.frame.dtypes.iloc[:1].ne(np.float64).any() else []
        frame = select(sheet, names, labels)
        if labels:
            return frame.iloc[:, 0].tolist(), frame.iloc[:, 1].tolist()
        if 1 not in frame.shape:
            raise DataError("It must hold one row or one column of numbers; it has {} × {}.".format(*frame.shape))
        return names if sheet.has_header and len(names) > 1 else None, frame.to_numpy().ravel().tolist()


class Class(NamedTuple):
    """Each student's numbers under the features' names, or why they cannot be read."""

    answers: dict[str, tuple[dict[str, float], float | None] | DataError]
    notes: list[str]


def read_class(
    path: Path, features: Sequence[str], intercepts: Collection[str], student: str | None, decimal: str | None
) -> Class:
    """`student` is the column of names, by default the first. `intercepts` are the names of an intercept's column."""
    reading = Reading([*features, *filter(None, [student])], [student or 0], missing=(), has_fractions=True)
    with open_sheet(path, reading, decimal=decimal) as sheet:
        (names,) = sheet.find([student or 0])
        intercept = next((name for name in sheet.names if name.lower() in intercepts and name not in features), None)
        columns = _columns(sheet, features, names, intercept)
        cells = sheet.frame[[*columns, *filter(None, [intercept])]].astype(object)
        mark = _decimal_mark(sheet, [tidy(each) for each in cells.to_numpy().flat if isinstance(each, str)], decimal)
        check_summary_label(sheet.frame[names], sheet.frame[names])
        check_totals(sheet.frame[cells.columns])
        students = [tidy(name) or f"(row {row})" for row, name in sheet.frame[names].items()]
        if repeated := [name for name, times in Counter(students).items() if times > 1]:
            raise DataError(f"More than one row is named {listing(map(repr, repeated))}. Keep one answer for each.")
        rows = (_answer(dict(row), features, mark) for _, row in cells.iterrows())
        return Class(dict(zip(students, rows, strict=True)), sheet.reading.notes)


def _columns(sheet: Sheet, features: Sequence[str], names: str, intercept: str | None) -> list[str]:
    """The features' columns: by name if all are named, and else in order."""
    named = [found[0] for found in sheet.named(features) if found and sheet.has_header]
    others = [name for name in sheet.names if name not in (names, intercept)]
    if names in named or names == intercept:
        raise DataError(f"Its column {names!r} is a coefficient. Put the students' names first, or pass --student.")
    if len(named) == len(features):
        if unused := [name for name in others if name not in named]:
            sheet.reading.notes.append(f"Not part of the answers: {listing(unused)}.")
        return named
    if named or len(others) != len(features):
        raise DataError(
            f"It needs a column for each of {listing(features)}; beside the names it has {listing(others) or 'none'}. "
            "Name the columns after the features, and any intercept's column 'intercept'."
        )
    sheet.reading.notes.append(f"The answers' columns are taken in order as {listing(features)}.")
    return others


def _decimal_mark(sheet: Sheet, texts: list[str], given: str | None) -> str:
    mark = given or sheet.decimal or decimal_mark(texts)
    if not mark and (unclear := next((text for text in texts if "," in text and has_two_readings(text)), None)):
        raise DataError(
            f"In {unclear!r} the comma may mark decimals or thousands. Pass --decimal , or --decimal . to say."
        )
    return mark or "."


def _answer(
    cells: dict[str, object], features: Sequence[str], mark: str
) -> tuple[dict[str, float], float | None] | DataError:
    if not any(map(tidy, cells.values())):
        return DataError("No answer was given.")
    values = []
    for column, cell in cells.items():
        text = tidy(cell)
        if (value := cell if text and isinstance(cell, float) else _value(text, mark)) is None:
            return DataError(f"{column} holds {text[:40]!r}, which is not a number." if text else f"{column} is empty.")
        values.append(value)
    return dict(zip(features, values, strict=False)), values[-1] if len(values) > len(features) else None


def _value(text: str, mark: str) -> float | None:
    """A number, or a fraction such as 8/5. Among other students' 2.243, one 2,243 is no number of thousands."""
    top, slash, bottom = text.partition("/")
    if slash:
        parts = number(top.strip(), mark), number(bottom.strip(), mark)
        return None if parts[0] is None or not parts[1] else parts[0] / parts[1]
    return None if has_two_readings(text) and mark not in text else number(text, mark)
