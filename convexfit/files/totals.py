"""Tells a row of totals, by its label or by its arithmetic."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pandas as pd

from ..data.coding import tidy
from ..errors import DataError
from .sheet import locate

_SUMMARY = re.compile(r"(grand |class |sub-?)?(totals?|sum|mean|median|average|avg):?", re.IGNORECASE)
# These follow a summary in a footer. Alone they may be data: Max is a name, and SD a state.
_STATISTIC = re.compile(r"(n|count|min|max)(imum)?:?|(s\.?[de]|st(an)?d|stdev|var|range|iqr|\d+%).*", re.IGNORECASE)
_FOOTER_ROWS = 12
_SAMPLE = 30  # This many columns show a row of totals, and this many cells show how a column is rounded.
_FEWEST_TERMS = 3  # Any evenly spaced 1, 2, 3 ends in the sum of two.
_PRECISION = 1e-6  # A total is often written to six digits.
# The chance below which sums are no coincidence: if the row's numbers all are sums, and if only some are.
_RARE, _VERY_RARE = 1e-4, 1e-7
_RARE_WITH_LABEL = 1e-2


def check_summary_label(cells: pd.Series, suspects: Iterable[object]) -> None:
    """Refuse any of the `suspects` that is a word such as Total, and that only one of the cells holds."""
    for cell in map(str, suspects):
        if _SUMMARY.fullmatch(tidy(cell)) and cells.eq(cell).sum() == 1:
            raise DataError(f"{locate(cells, cell)}, so it seems to sum up the other rows. Delete that row.")


def check_footer(cells: pd.Series) -> None:
    """Refuse a summary among the last labels, such as the Mean above an SD."""
    labels = reversed([tidy(str(cell)) for cell in cells.iloc[-_FOOTER_ROWS:]])
    statistics = sum(1 for _ in itertools.takewhile(_STATISTIC.fullmatch, labels))
    check_summary_label(cells, cells.iloc[-statistics - 1 :])


def check_subtotals(cells: pd.Series, frame: pd.DataFrame) -> None:
    """Refuse the rows with labels such as Subtotal or East Total, if together they sum up the others."""
    cells = cells.astype(str)
    labels = [label for label in cells.dropna().unique() if "total" in label.lower()]
    if not labels:
        return
    is_total = cells.isin(labels)[frame.index]
    numbers = frame.select_dtypes(float).iloc[:, :_SAMPLE]
    chances = [_chance(column[is_total].sum(), column[~is_total].to_numpy()) for _, column in numbers.items()]
    if is_total.any() and math.prod(chances) < _RARE_WITH_LABEL:
        raise DataError(f"{locate(cells, labels[0])}, and such rows sum up the other rows. Delete them.")


def check_totals(frame: pd.DataFrame) -> None:
    """Refuse a last or first row that sums up the others."""
    numbers = frame.select_dtypes(float).iloc[:, :_SAMPLE]
    for end, others in ((-1, numbers.iloc[:-1]), (0, numbers.iloc[1:])):
        row = numbers.iloc[end].dropna() if len(others) else pd.Series()
        chances = {name: _chance(total, others[name].to_numpy()) for name, total in row.items()}
        sums = [name for name, chance in chances.items() if chance < 1]
        chance = math.prod(chances.values()) * math.comb(len(row), len(sums))
        if chance < (_RARE if len(sums) == len(row) else _VERY_RARE):
            raise DataError(
                f"Row {row.name}, column {sums[0]!r} holds {row[sums[0]]:.12g}, so it seems to sum up the other rows. "
                "Delete that row. If it is data, move it between two others."
            )


@np.errstate(over="ignore", invalid="ignore")
def _chance(total: float, cells: np.ndarray) -> float:
    """Roughly, how often a cell of data would come as close to the sum of the others. 1 if it is not their sum."""
    if abs(total - cells.sum()) > abs(total):  # Most columns end here, which keeps a large file quick.
        return 1.0
    terms = cells[np.isfinite(cells) & (cells != 0)]
    if len(terms) < _FEWEST_TERMS or not math.isfinite(total):
        return 1.0
    largest = float(max(terms.max(), -terms.min()))
    size = max(abs(total), largest)
    last_digit = min(int(Decimal(str(term)).normalize().as_tuple().exponent) for term in terms[:_SAMPLE])
    step = max(10.0**last_digit, _PRECISION * size)
    miss = abs(total - float(terms.sum()))
    is_sum = miss <= step * math.sqrt(len(terms))  # Each term may have been rounded after the sum was taken.
    if not is_sum or size == 2 * largest:  # A series that doubles, such as of dilutions, ends in its own sum.
        return 1.0
    return min(1.0, (step + 2 * miss) / size * (largest / size) ** 2)  # Data seldom towers over the other rows.
