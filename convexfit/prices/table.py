"""What `fit.constraints` is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..display import Grid, Shown, frame
from ..errors import suggestion

MOST_SHOWN = 20
MOST_SUGGESTED = 1000  # labels that are searched for one like a misspelt one, which is slow
_MARKS = {True: "", False: "not unique", None: "may not be unique"}


class Limit(NamedTuple):
    """One side of one constraint. `value` is its left side at the fit, and `slack` the room that is left.

    `price` is how fast the optimum falls as the limit is loosened, or as an equality's rises. Where that is not
    `unique`, the optimum has a kink, and it moves at another rate in the other direction. `unique` is None where
    that could not be told. A constraint that is a function has no figures.
    """

    label: str
    value: float
    limit: float
    slack: float
    price: float
    active: bool
    unique: bool | None = True


@dataclass(frozen=True, repr=False)
class Limits(Shown):
    """A fit's limits in the spec's order. Each is found by position or by label."""

    rows: tuple[Limit, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Limit]:
        return iter(self.rows)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.rows[key]
        labels = [row.label for row in self]
        if key not in labels:
            advice = suggestion(key, labels[:MOST_SUGGESTED]) if labels else "There are none."
            raise KeyError(f"There is no limit {key!r}. {advice}")
        return self.rows[labels.index(key)]

    def to_frame(self) -> Any:
        """A pandas frame with a row for each limit, under its label."""
        kinds = dict.fromkeys(("value", "limit", "slack", "price"), float) | {"active": bool, "unique": "boolean"}
        return frame(list(self.rows), Limit._fields).astype(kinds).set_index("label").rename_axis(None)

    def report(self) -> list[str | Grid]:
        return self._table(list(self), "constraint", ("value", "slack", "price")) if self else ["No constraints."]

    def active_report(self) -> list[str | Grid]:
        """For a printed fit."""
        return self._table([row for row in self if row.active], "active constraints", ("price",))

    @staticmethod
    def _table(rows: list[Limit], title: str, figures: tuple[str, ...]) -> list[str | Grid]:
        dearest = np.argsort([-abs(row.price) for row in rows], kind="stable")[:MOST_SHOWN]
        shown = rows if len(rows) <= MOST_SHOWN else [rows[i] for i in dearest]
        cells = [[row.label, *_cells(row, figures)] for row in shown]
        parts: list[str | Grid] = [Grid(cells, (title, *figures, ""))]
        if len(shown) < len(rows):
            parts.append(
                f"These {len(shown)} of {len(rows):,} have the highest prices; constraints.to_frame() has all."
            )
        if any(row[-1] for row in cells):
            parts.append("Where a price is not unique, tightening the limit costs more than loosening it gains.")
        return parts


def _cells(row: Limit, figures: tuple[str, ...]) -> list[object]:
    if np.isnan(row.price):
        return [None] * (len(figures) + 1)
    return [*(getattr(row, name) for name in figures), _MARKS[row.unique]]
