"""Targets that are labels or counts. Labels become −1 and +1 once, so that all parts of the data share two classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import DataError, listing
from ..linalg.matrices import Array, dense
from ..spec.arguments import brief
from ..spec.labels import is_dask, is_xarray
from .arrays import unmasked, where

Classes = tuple[Any, Any]
SIGNS: Classes = (-1, 1)


def coded(b: Any, classes: Classes | None = None) -> tuple[Any, Classes]:
    """Labels of any shape as −1.0 and +1.0, and the classes that those stand for: those given, or b's own two."""
    labels = _array(b)
    found = _distinct(labels)
    if classes is None:
        classes = _two_sorted(found)
    elif strangers := [each for each in found if each not in classes]:
        raise DataError(f"b holds {strangers[0]!r}, but the classes are {listing(map(repr, classes))}. Use those.")
    return 2.0 * (labels == classes[1]) - 1.0, classes


def coded_with_gaps(b: Any) -> tuple[Any, Classes]:
    """Likewise, with NaN for a missing label."""
    labels = _array(b)
    if is_dask(labels) or not labels.size:
        return coded(b)
    is_gap = ~np.isfinite(labels) if labels.dtype.kind in "biuf" else np.vectorize(_is_missing)(labels)
    signs = np.full(labels.shape, np.nan)
    signs[~is_gap], classes = coded(labels[~is_gap])
    return signs, classes


def are_signs(b: Any) -> bool:
    return bool((abs(b) == 1).all())


def check_counts(b: Any) -> None:
    if (is_negative := b < 0).any():
        row, least = int(is_negative.argmax()), float(np.nanmin(b))
        raise DataError(
            f"Poisson needs counts or rates of at least 0, but b goes down to {least:g}, first below 0 at row {row}. "
            "Correct those rows, or use another loss."
        )


def _array(b: Any) -> Any:
    if is_dask(b):
        b = b.data if is_xarray(b) else b
        return b.to_dask_array() if hasattr(b, "to_dask_array") else b
    b = unmasked(b, "b")
    # NumPy would turn a list's NaN or number into text, if it stands beside text.
    labels = np.array(b, object) if isinstance(b, list | tuple) else dense(b)
    return labels.astype(object) if labels.dtype.kind in "mM" else labels


def _distinct(labels: Any) -> list[Any]:
    if not is_dask(labels):
        return _distinct_in(labels)
    import dask

    parts = dask.compute(*map(dask.delayed(_distinct_or_error), labels.to_delayed().ravel()))
    for number, part in enumerate(parts):
        if isinstance(part, DataError):
            raise DataError(f"In chunk {number}: {part}")
    return list(dict.fromkeys(label for part in parts for label in part))


def _distinct_or_error(labels: Any) -> list[Any] | DataError:
    try:
        return _distinct_in(np.asarray(unmasked(labels, "b")))
    except DataError as error:  # raised on a worker, it would also fill the user's log
        return error


def _distinct_in(labels: Array) -> list[Any]:
    if labels.dtype.kind in "biuf" and labels.size:
        ends = labels.min(), labels.max()
        is_binary = ((labels == ends[0]) | (labels == ends[1])).all()  # which spares a sort
        found = np.unique(ends if is_binary else labels).tolist()
    else:
        try:
            distinct = dict.fromkeys(labels.ravel().tolist())
        except TypeError:
            raise DataError(f"b must hold one label for each row; got {brief(labels.tolist())}.") from None
        found = [each.item() if isinstance(each, np.generic) else each for each in distinct]
    if any(map(_is_missing, found)):
        place = np.argwhere(np.atleast_1d(np.vectorize(_is_missing)(labels)))[0]
        raise DataError(f"b has a missing label at {where(place, None)}. Drop those rows or fill them in.")
    return found


def _is_missing(label: Any) -> bool:
    """None, NaN, an infinity, or pandas' NA, which is neither equal nor unequal to itself."""
    return label is None or (label == label) is not True or label in (np.inf, -np.inf)


def _two_sorted(found: list[Any]) -> Classes:
    if len(found) != 2:
        advice = "Give rows of both" if len(found) < 2 else "Compare one class with the rest, as in b == label"
        raise DataError(
            f"b must hold exactly two classes for this loss; got {len(found):,}: {listing(map(repr, found), 5)}. "
            f"{advice}."
        )
    try:
        return min(found), max(found)
    except TypeError:
        raise DataError(f"The labels {found[0]!r} and {found[1]!r} have no order. Give both the same type.") from None
