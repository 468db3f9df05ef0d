"""Read the labels of pandas, xarray, Polars and Arrow objects, and match one set of labels to another.

Labels are compared as text, as A's column names are. The labels 0, 1, 2, … in that order are what pandas makes up
when it is given none, so they stand for positions, unless the other side has the same labels in another order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from ..errors import SpecError, listing

Labels: TypeAlias = tuple[str, ...]
ABSENT = -1


def is_xarray(value: Any) -> bool:
    return hasattr(type(value), "dims") and hasattr(type(value), "indexes")


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and not is_xarray(value)


def in_memory(value: Any) -> Any:
    """The value in a form that shows its labels and its mask, both of which `numpy.asarray` drops without a word."""
    if hasattr(value, "__dask_graph__"):
        return value.compute()
    if isinstance(value, list | tuple) and np.ma.MaskedArray in set(map(type, value)):
        return np.ma.array(value) if len(set(map(np.shape, value))) == 1 else value
    return value


def index(value: Any, axis: int = 0) -> Any:
    """The pandas index along one axis of a pandas or xarray object; None if there is none."""
    if is_xarray(value):
        dims = list(value.dims)
        return value.indexes.get(dims[axis]) if axis < len(dims) else None
    if is_dask(value) or not hasattr(getattr(value, "index", None), "equals"):
        return None
    return value.axes[axis] if axis < value.ndim else None


def labels(value: Any, axis: int = 0) -> Labels | None:
    """The labels along one axis; None if there are none."""
    found = index(value, axis)
    if found is None and axis == 1 and hasattr(type(value), "columns"):
        found = getattr(value, "column_names", value.columns)
    if axis == 1 and isinstance(value, list | tuple) and value and index(value[0]) is not None:
        found = labels(value[0])
        if any(labels(row) != found for row in value):
            raise SpecError(f"Rows must all have the labels of the first ({listing(found or ())}). Make them a frame.")
    return None if found is None else tuple(map(str, found.tolist() if hasattr(found, "tolist") else found))


def as_key(key: Any) -> str | int:
    """A dict's key. A whole number may be a position; any other key, such as a date or a tuple, is a label."""
    if isinstance(key, tuple):  # pandas gives NumPy's numbers for one label of a MultiIndex, and Python's for all
        key = tuple(part.item() if isinstance(part, np.generic) else part for part in key)
    return int(key) if isinstance(key, Integral) and not isinstance(key, bool) else str(key)


def numbering(count: int) -> Labels:
    return tuple(map(str, range(count)))


def is_numbering(given: Labels | None) -> bool:
    return given is not None and given == numbering(len(given))


def is_reordering(given: Sequence[str], names: Sequence[str]) -> bool:
    return tuple(given) != tuple(names) and Counter(given) == Counter(names)


def check_numbering(names: Sequence[str], what: str, error: type[Exception] = SpecError) -> None:
    """Raise if the labels 0, 1, 2, … could mean these names as well as their positions."""
    if is_reordering(numbering(len(names)), names):
        raise error(
            f"{what} is labelled 0, 1, …, which may be positions or the labels {listing(names)}. "
            "Put it in that order with .loc if they are labels, or pass .to_numpy() if they are positions."
        )


def places(given: Sequence[str], names: Sequence[str], what: str, error: type[Exception] = SpecError) -> list[int]:
    """Where each of `names` is among the `given` labels, or ABSENT."""
    if tuple(given) == tuple(names):
        return list(range(len(names)))
    if repeats := [repr(label) for label, count in Counter(given).items() if count > 1]:
        raise error(f"{what} has the label {listing(repeats)} more than once. Give each entry its own label.")
    known = {label: place for place, label in enumerate(given)}
    return [known.get(name, ABSENT) for name in names]
