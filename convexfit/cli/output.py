"""Results on the terminal, as JSON and as files. Whatever came from the user's data is shown as plain text."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

import convexfit as cf

from ..display import Grid, plain
from ..errors import DataError, require
from ..files.documents import check_output, csv_text, write_whole

_COLOURS = {"optimal": "green", "suboptimal": "red", "infeasible": "red", "undetermined": "yellow"}
_PLOT_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


class Exit(IntEnum):
    DONE = 0
    WRONG_ANSWER = 1
    MISTAKE = 2
    UNDECIDED = 3
    INTERRUPTED = 130


def show(parts: Iterable[str | Grid]) -> None:
    """Print sentences and tables. Tables are fitted to a terminal, and left whole for a file or a pipe."""
    console = Console(highlight=False)
    was_grid = None
    for part in parts:
        is_grid = isinstance(part, Grid)
        if isinstance(part, Grid) and not part.rows:
            continue
        if was_grid or (is_grid and was_grid is not None):
            console.print()
        if isinstance(part, Grid) and console.is_terminal:
            console.print(_table(part))
        else:
            console.print(Text(part.text() if isinstance(part, Grid) else plain(part)), soft_wrap=True)
        was_grid = is_grid


def _table(grid: Grid) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD if grid.header else None,
        show_header=bool(grid.header),
        show_edge=False,
        pad_edge=False,
        padding=(0, 1 if grid.header else 2, 0, 0),
    )
    for j, numeric in enumerate(grid.numeric()):
        title = Text(plain(grid.header[j]) if grid.header else "")
        table.add_column(
            title,
            justify="right" if numeric else "left",
            overflow="fold",
            style="bold" if j == 0 and not grid.header else "",
        )
    for row in grid.rows:
        table.add_row(*(Text(text, _COLOURS.get(text, "")) for text in map(plain, row)))
    return table


def show_json(data: Mapping[str, Any]) -> None:
    print(json.dumps(_strict(data), indent=2, allow_nan=False))


def fit_data(fit: cf.Fit) -> dict[str, Any]:
    evidence = {
        key: getattr(fit.certificate, key) for key in ("verdict", "gap", "lower_bound", "violation", "rounding")
    }
    history = {key: getattr(fit, key) for key in ("active", "rank", "solver", "cross_check", "steps", "seconds")}
    limits = {"constraints": [each._asdict() for each in fit.constraints]}
    answer = {"coef": fit.named, "intercept": fit.intercept} | ({"classes": fit.classes} if fit.classes else {})
    return {**answer, "objective": fit.objective, **evidence, **history, **limits}


def in_options(message: str) -> str:
    """The library's advice, in the command line's words."""
    message = message.replace(" The best attempt is this error's `fit`.", "").replace("time_limit", "--time-limit")
    return message.replace("cf.SumSquares() with a small lam", "--penalty ridge with a small --lam")


def present(json: bool, spec: cf.Spec, table: cf.Table, report: Sequence[str | Grid], data: dict[str, Any]) -> None:
    if json:
        source = {"target": table.coding.target or table.targets, "rows": len(table.rows), "notes": table.notes}
        show_json({"model": str(spec), **data, "spec": spec.to_dict(), **source})
    else:
        show([*table.report(), "", *report])


def _strict(value: Any) -> Any:
    """Plain data, with null for the NaN and infinities that JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Outputs:
    """The files to write, checked before the work starts so that a slip does not cost a long run."""

    inputs: Sequence[Path | None]
    plot: Path | None = None
    table: Path | None = None
    fit: Path | None = None

    def __post_init__(self) -> None:
        paths = [path for path in (self.plot, self.table, self.fit) if path]
        for path in paths:
            check_output(path, self.inputs)
        if self.fit:
            from ..files.fits import check_fit_output

            check_fit_output(self.fit, self.inputs)
        if len({path.resolve() for path in paths}) < len(paths):
            raise DataError("Two outputs have the same file name. Give each its own.")
        if self.table and self.table.suffix.lower() not in (".csv", ".txt", ""):
            raise DataError(f"--output writes CSV, so its name should end in .csv; got {str(self.table)!r}.")
        if self.plot:
            if self.plot.suffix[1:].lower() not in _PLOT_FORMATS:
                raise DataError(f"--plot needs a name that ends in .png, .svg or .pdf; got {str(self.plot)!r}.")
            require("matplotlib", "plot", "--plot").use("agg")

    def write_fit(self, fit: Any, table: Any) -> None:
        if self.fit:
            cf.save_fit(fit, self.fit, table)

    def write_plot(self, draw: Callable[[], Any]) -> None:
        if self.plot:
            drawn, image = draw(), io.BytesIO()
            drawn.figure.savefig(image, format=self.plot.suffix[1:].lower(), dpi=150, bbox_inches="tight")
            write_whole(self.plot, image.getvalue())

    def write_coefs(self, title: str, labels: Sequence[object], result: Any) -> None:
        """A row for each fit of a `Path` or of `Fits`, under its label."""
        rows = zip(labels, result.objectives.tolist(), result.intercepts.tolist(), result.coefs.tolist(), strict=True)
        self.write_table([title, "objective", "(intercept)", *result.names], ([*head, *coef] for *head, coef in rows))

    def write_table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        if self.table:
            write_whole(self.table, csv_text(header, rows).encode())
