"""What the frames of pandas, Polars, Arrow and Dask say about their categorical columns, and a table's notes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..linalg.matrices import Array
from ..spec.names import Categories
from .arrays import is_pandas

NOTES = "convexfit"  # the key in a pandas frame's `attrs`, which stay with any part of it


def _kinds(frame: Any) -> list[str]:
    """What each column holds: "number", "category" or "other"."""
    if is_pandas(frame):
        kinds = frame.dtypes.tolist()
        return [
            "number" if each.kind in "biuf" else each.name if each.name == "category" else "other" for each in kinds
        ]
    import narwhals as nw

    frame = nw.from_native(frame, eager_only=True, pass_through=True)
    kinds = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []
    return [
        "number" if each.is_numeric() else "category" if each in (nw.Categorical, nw.Enum) else "other"
        for each in kinds
    ]


def categorical_columns(frame: Any) -> list[int]:
    """Their positions."""
    return [j for j, kind in enumerate(_kinds(frame)) if kind == "category"]


def is_numeric(frame: Any) -> bool:
    return set(_kinds(frame)) <= {"number"}


def column_at(frame: Any, j: int) -> Any:
    """A pandas series, or else one of Narwhals."""
    if is_pandas(frame):
        return frame.iloc[:, j]
    import narwhals as nw

    return nw.from_native(frame, eager_only=True)[:, j]


def distinct_cells(column: Any) -> tuple[list[Any], Array]:
    """A column's values, in its categories' order if it has any and with None last, and each row's place among them."""
    if is_pandas(column):
        codes, cells = column.factorize(sort=column.dtype.name == "category")
        return [*cells, None], codes
    by_row = column.to_list()
    found = set(by_row) - {None}
    cells = [each for each in getattr(column.dtype, "categories", None) or sorted(found, key=str) if each in found]
    place = {cell: i for i, cell in enumerate([*cells, None])}
    return list(place), np.fromiter(map(place.__getitem__, by_row), int, len(by_row))


def notes_on(categories: Mapping[str, Categories], target: str | None) -> dict[str, Any]:
    """The `attrs` of a table's A. They are plain data, since pandas writes them to Parquet as JSON."""
    return {NOTES: {"target": target, "categories": {name: [c.levels, c.baseline] for name, c in categories.items()}}}


def _noted(frame: Any, key: str) -> Any:
    return frame.attrs.get(NOTES, {}).get(key) if hasattr(frame.__class__, "attrs") else None


def noted_categories(frame: Any) -> dict[str, Categories]:
    """The categorical columns of the table that this frame of indicators came from."""
    found = _noted(frame, "categories") or {}
    return {name: Categories(tuple(levels), baseline) for name, (levels, baseline) in found.items()}


def target_name(A: Any, b: Any) -> str | None:
    """That of a series or of a frame's only column, or else the target of the table that A came from."""
    columns: Any = b.columns if hasattr(b.__class__, "columns") else ()
    name = columns[0] if len(columns) == 1 else b.name if hasattr(b, "to_frame") or hasattr(b, "dims") else None
    return name if name and isinstance(name, str) else _noted(A, "target")
