"""What the frames of pandas, Polars, Arrow and Dask say about their categorical columns, and a table's notes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..linalg.matrices import Array
from ..spec.names import Categories
from .arrays import is_pandas

NOTES = "convexfit"  # the key in a pandas frame's `attrs`, which stay with any part of it


def categorical_columns(frame: Any) -> list[int]:
    """Their positions."""
    if is_pandas(frame):
        kinds = frame.dtypes.tolist()
        has_any = any(each.name == "category" for each in set(kinds))  # far quicker on thousands of columns
        return [j for j, each in enumerate(kinds) if each.name == "category"] if has_any else []
    return [j for j, each in enumerate(_narwhals_kinds(frame)) if type(each).__name__ in ("Categorical", "Enum")]


def is_numeric(frame: Any) -> bool:
    if is_pandas(frame):
        return all(each.kind in "biuf" for each in set(frame.dtypes))
    return all(each.is_numeric() for each in _narwhals_kinds(frame))


def _narwhals_kinds(native: Any) -> list[Any]:
    """Empty for what Narwhals cannot read, which is refused later."""
    import narwhals as nw

    frame = nw.from_native(native, eager_only=True, pass_through=True)
    return frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []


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
    """The `attrs` of a table's A, as one string: pandas copies them deeply each time that it takes a column."""
    plain = {name: [each.levels, each.baseline] for name, each in categories.items()}
    return {NOTES: json.dumps({"target": target, "categories": plain})}


def _noted(frame: Any, key: str) -> Any:
    return json.loads(frame.attrs.get(NOTES, "{}")).get(key) if hasattr(frame.__class__, "attrs") else None


def noted_categories(frame: Any) -> dict[str, Categories]:
    """The categorical columns of the table that this frame of indicators came from."""
    found = _noted(frame, "categories") or {}
    return {name: Categories(tuple(levels), baseline) for name, (levels, baseline) in found.items()}


def target_name(A: Any, b: Any) -> str | None:
    """That of a series or of a frame's only column, or else the target of the table that A came from."""
    columns: Any = b.columns if hasattr(b.__class__, "columns") else ()
    name = columns[0] if len(columns) == 1 else b.name if hasattr(b, "to_frame") or hasattr(b, "dims") else None
    return name if name and isinstance(name, str) else _noted(A, "target")
