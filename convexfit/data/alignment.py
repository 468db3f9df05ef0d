"""Make sure that labelled objects agree about which row is which."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from ..errors import DataError, listing
from ..spec.labels import ABSENT, check_numbering, index, is_numbering, is_xarray, labels, places
from .arrays import unmasked


def row_index(*given: Any) -> Any:
    """The index of the first that has one."""
    return next((rows for rows in map(index, given) if rows is not None), None)


def aligned(A: Any, b: Any, weights: Any) -> tuple[Any, Any]:
    """b and the weights, checked against A's index. For Dask frames that happens as each partition is computed."""
    if is_xarray(A) and is_xarray(b) and tuple(b.dims)[:1] == tuple(A.dims)[1:] != ():
        raise DataError(f"b runs along {b.dims[0]!r}, which is the dimension of A's columns. Pass A.T.")
    check_aligned(A=A, b=b, weights=weights)
    if _is_dask_frame(A) or index(A) is not None:
        return _paired("A", A, "b", b), _paired("A", A, "weights", weights)
    return b, _paired("b", b, "weights", weights)


def _is_dask_frame(value: Any) -> bool:
    return hasattr(value, "to_dask_array")


def _paired(base: str, first: Any, what: str, second: Any) -> Any:
    lazy = [_is_dask_frame(each) for each in (first, second)]
    if all(lazy) and first.npartitions == second.npartitions:
        rows = first.index.to_series()
        return second.map_partitions(_same_rows, rows, base, what, meta=second._meta, align_dataframes=False)
    if all(lazy) or (any(lazy) and row_index(first, second) is not None):
        raise DataError(
            f"The indexes of {base} and {what} cannot be compared, as they are not cut into the same partitions. "
            f"Take both from one Dask frame, or pass {what}.values to pair rows by position."
        )
    return second


def _same_rows(part: Any, rows: Any, base: str, what: str) -> Any:
    check_aligned(**{base: rows, what: part})
    return part


def check_aligned(**given: Any) -> None:
    """Raise unless those that have an index have the same one."""
    indexed = [(name, index(each)) for name, each in given.items() if index(each) is not None]
    for name, rows in indexed[1:]:
        base, expected = indexed[0]
        if len(rows) == len(expected) and not rows.equals(expected):
            row = next((i for i, pair in enumerate(zip(rows, expected, strict=True)) if pair[0] != pair[1]), 0)
            raise DataError(
                f"The index of {name} differs from that of {base}: row {row} is {rows[row]!r} in one and "
                f"{expected[row]!r} in the other. Align them with {name}.loc[{base}.index], "
                f"or pass {name}.to_numpy() to pair rows by position."
            )


def check_order(given: Mapping[str, Any], axes: Sequence[int] = (0, 1)) -> None:
    """For objects that need not share labels: raise if two have the same ones in different orders."""
    for (base, first), (name, second) in combinations(given.items(), 2):
        for i, j in product(axes, repeat=2):
            expected, found = index(first, i), index(second, j)
            if expected is None or found is None or len(found) != len(expected) or found.equals(expected):
                continue
            if set(found) == set(expected):
                raise DataError(
                    f"{name} has the labels of {base} in another order: {listing(found[:4])} against "
                    f"{listing(expected[:4])}. Put them in one order with .loc, or pass .to_numpy() to go by position."
                )


def in_row_order(vector: Any, rows: Any, what: str) -> Any:
    """A vector with an entry for each row, put in the order of the index `rows` if it is labelled too."""
    vector = unmasked(vector, what)
    if rows is None or index(vector) is None or index(vector).equals(rows):
        return vector
    given, names = labels(vector) or (), tuple(map(str, rows))
    if is_numbering(given) and len(given) == len(names):
        check_numbering(names, what, DataError)
        return vector
    order = places(given, names, what, DataError)
    if ABSENT in order:
        raise DataError(
            f"{what} has no entry for the row {names[order.index(ABSENT)]!r}. "
            "Give it the data's index, or pass .to_numpy() to pair rows by position."
        )
    return np.asarray(vector)[order]
