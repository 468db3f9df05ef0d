"""What one cell says: nothing, a number or a label."""

from __future__ import annotations

import re
from collections.abc import Iterable

MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "#N/A", "NULL", "null", "<NA>", "?", ".", "\\N")
# Among numbers these always mean "missing". Among labels "None" is a label: it is a kind of insurance.
MISSING_NUMBER = frozenset({"None", "none", "na", "NAN", "?", ".", "\\N"})
UNCOMPUTED = "#UNCOMPUTED!"  # Stands for a workbook's formula that was saved without its result.


def _number_pattern(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:inf(?:inity)?)")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_AS_FLOAT = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_SIGNS = str.maketrans("−–．，", "--.,")
_BRACKETED = re.compile(r"^\((.+)\)$")
CURRENCY = re.compile(r" ?[$€£¥₹] ?")
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _bare(text: str) -> str:
    """A number without its currency sign, and with the typographer's or accountant's minus made plain."""
    return CURRENCY.sub("", _BRACKETED.sub(r"-\1", text).translate(_SIGNS), count=1)


def number(text: str, decimal: str) -> float | None:
    """The number that tidy text spells with this decimal mark, or None."""
    bare = _bare(text)
    return float(bare.translate(_AS_FLOAT[decimal])) if _NUMBER[decimal].fullmatch(bare) else None


def is_number(text: str) -> bool:
    """Whether the text is a number under either decimal mark."""
    return any(number(text, mark) is not None for mark in ".,")


def is_fraction(text: str) -> bool:
    """Whether the text is a number, or a quotient of two such as 8/5."""
    return all(is_number(part.strip()) for part in text.split("/", 1))


def has_two_readings(text: str) -> bool:
    """Whether the text is like 1,234 or 1.234, which is a thousand times more under one mark than under the other."""
    return bool(_TWO_READINGS.fullmatch(_bare(text)))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark of most of the texts that can be read in one way only, or None if there are none."""
    votes = [(number(text, ".") is not None) - (number(text, ",") is not None) for text in texts]  # +1 for the point
    if not any(votes):
        return None
    return "." if sum(votes) >= 0 else ","
