"""Somebody's coefficients and intercept, in the forms in which they are handed in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data.arrays import floats
from ..errors import DataError, listing, suggestion
from ..fit import Fit, Model
from ..linalg.matrices import Array, dense
from ..spec.arguments import brief
from ..spec.columns import Columns
from ..spec.labels import ABSENT, check_numbering, in_memory, is_numbering, labels, numbering, places

INTERCEPT_NAMES = ("intercept", "(intercept)", "const")


def point_of(fit: Fit) -> Array:
    """The coefficients, followed by the intercept if the spec has one."""
    return np.append(fit.coef, fit.intercept) if fit.spec.intercept else fit.coef.copy()


def taken_apart(answer: Any, columns: Columns) -> tuple[Any, Any]:
    """The coefficients and any intercept: of a fit, of a pair, or of names among which the intercept's may be."""
    if isinstance(answer, Model):
        return answer.named if answer.names and columns.given else answer.coef, answer.intercept
    if isinstance(answer, tuple) and len(answer) == 2 and _is_collection(answer[0]) and np.size(answer[1]) == 1:
        return answer
    if hasattr(answer, "iloc") and answer.ndim == 2 and 1 in answer.shape and answer.size > columns.count:
        answer = answer.squeeze()  # such as a fit's `to_frame()`
    if isinstance(answer, Mapping) or (getattr(answer, "ndim", None) == 1 and labels(answer)):
        pairs = answer if isinstance(answer, Mapping) else zip(labels(answer) or (), np.asarray(answer), strict=True)
        named, known = dict(pairs), set(columns.names)
        found = [name for name in named if str(name).lower() in INTERCEPT_NAMES and name not in known]
        if found:
            intercept = named.pop(found[0])
            return named, intercept
    return answer, None


def _is_collection(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple) or getattr(value, "ndim", 0) > 0


def coefficients(given: Any, columns: Columns) -> Array:
    given = _in_order(in_memory(given), columns)
    x = np.array(dense(floats(given, "coef")))
    if x.size != columns.count or max(x.shape, default=1) != x.size:
        hint = " Give the intercept apart, as intercept=." if x.size == columns.count + 1 else ""
        raise DataError(
            f"coef must hold one number for each of A's {columns.count} columns; got shape {x.shape}.{hint}"
        )
    x = x.ravel()
    if not np.isfinite(x).all():
        j = int(np.isfinite(x).argmin())
        raise DataError(f"coef holds {x[j]} for the column {columns.names[j]!r}. Give finite numbers.")
    return x


def _in_order(given: Any, columns: Columns) -> Any:
    """An answer that is labelled, as a vector or as a frame of one row or one column, in the order of the columns."""
    if isinstance(given, Mapping):
        found, entries = tuple(map(str, given)), list(given.values())
    else:
        is_row = labels(given, 1) is not None and len(given) == 1
        found = labels(given, 1 if is_row else 0) or ()
        if not found or (is_row and columns.count == 1):
            return given
        if is_numbering(found):
            check_numbering(columns.names, "coef", DataError)
            return given
        entries = list(np.asarray(given).reshape(len(found), -1))
    is_by_position = not columns.given and set(found) <= set(numbering(columns.count))
    names = numbering(columns.count) if is_by_position else columns.names
    if strange := sorted(set(found) - set(names)):
        raise DataError(
            f"coef names {strange[0]!r}, which is not a column of A. {suggestion(strange[0], names)} "
            "An intercept goes in intercept=."
        )
    order = places(found, names, "coef", DataError)
    if absent := [repr(name) for name, place in zip(names, order, strict=True) if place == ABSENT]:
        raise DataError(f"coef has no number for {listing(absent)}. Give one for every column, even if it is 0.")
    return [entries[place] for place in order]


def intercept_of(given: Any) -> float:
    value = dense(floats(0.0 if given is None else given, "intercept"))
    if value.size != 1 or not np.isfinite(value).all():
        raise DataError(f"intercept must be one finite number; got {brief(given)}.")
    return float(value.item())
