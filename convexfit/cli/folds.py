"""How `convexfit cv` splits the rows. Typer reads the annotations at run time."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import convexfit as cf

from ..errors import DataError, SpecError

_option = functools.partial(Option, rich_help_panel="Folds")


@dataclass(frozen=True)
class FoldOptions:
    folds: Annotated[str, _option(help="A number of folds, loo or gcv.")] = "10"
    seed: Annotated[int, _option(help="Seeds the shuffle of the rows or groups.")] = 0
    time_order: Annotated[
        bool, _option("--time-order", help="The rows are oldest first: test each fold on the rows before it.")
    ] = False
    time: Annotated[str | None, _option(help="The same by a column of numbers, or of dates like 2024-01-31.")] = None
    groups: Annotated[str | None, _option(help="A column of labels; each group of rows stays in one fold.")] = None

    def column(self) -> str | None:
        """The one that the folds go by, if any."""
        kinds = {"--time-order": self.time_order, "--time": self.time is not None, "--groups": self.groups is not None}
        given = [name for name, is_given in kinds.items() if is_given]
        if len(given) > 1:
            raise SpecError(f"{given[0]} and {given[1]} are two ways to make folds. Give one of them.")
        if given and not self.folds.isdecimal():
            raise SpecError(f"{given[0]} needs a number of folds; got --folds {self.folds}. Give one such as 5.")
        return self.groups if self.time is None else self.time

    def of(self, table: Any) -> tuple[Any, str]:
        """What `cross_validate` takes as folds, and the words to add to its name for them."""
        from ..selection.folds import by_group, in_time_order

        if self.groups is not None:
            return by_group(table.groups, int(self.folds), self.seed), f" by {self.groups}"
        if self.time_order or self.time is not None:
            return in_time_order(table.rows if self.time_order else _times(table), int(self.folds)), " in time order"
        return int(self.folds) if self.folds.isdecimal() else self.folds, ""


def _times(table: "cf.Table") -> Any:
    """Only ISO dates are read, since 01/02/2024 has two readings."""
    import pandas as pd

    from ..files.cells import number

    labels = pd.Series(table.groups).astype(str)
    numbers = labels.map({label: number(label, table.coding.decimal or ".") for label in labels.unique()})
    if numbers.notna().all():
        return numbers.to_numpy(float)
    dates = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
    if dates.isna().any():
        row = int((numbers if numbers.count() > dates.count() else dates).isna().argmax())
        raise DataError(
            f"--time needs numbers, or dates like 2024-01-31; row {table.rows[row]} holds {labels[row]!r}. "
            "Write them so, or put the rows in order, oldest first, and pass --time-order."
        )
    return dates.dt.tz_localize(None).to_numpy()
