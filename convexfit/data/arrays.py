"""Turn whatever the user passes into float64 arrays, or say where it is wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..errors import DataError, listing, suggestion
from ..linalg.matrices import Array, Matrix, is_dense
from ..spec.arguments import brief
from ..spec.labels import in_memory, is_dask, is_numbering, is_xarray, labels, places


class Named(NamedTuple):
    """A matrix with the names of its columns, if it has any."""

    values: Any
    names: Sequence[str] | None = None


class SparseFrame(sp.csr_array):
    """A sparse table's A. Like a frame, it has `columns` and a length, and its rows keep the columns' names.

    What SciPy makes from it in any other way has no names.
    """

    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, matrix: Matrix, names: tuple[str, ...] | None) -> SparseFrame:
        frame = cls(matrix)
        frame.names = names
        return frame

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.names

    @property
    def values(self) -> sp.csr_array:
        return sp.csr_array(self)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """One object, like any sparse array. Else SciPy's hstack would take it for a list of rows."""
        cell = np.empty((), object)
        cell[()] = self
        return cell

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and self.names and key in self.names:
            return self.values[:, self.names.index(key)]
        part, rest = self.values[key], key[1:] if isinstance(key, tuple) else ()
        has_all_columns = all(each is ... or (isinstance(each, slice) and each == slice(None)) for each in rest)
        return SparseFrame.of(part, self.names) if has_all_columns and np.ndim(part) == 2 else part


def is_frame(value: Any) -> bool:
    """By `__class__`, which sees through a proxy such as formulaic's model matrix."""
    return hasattr(value.__class__, "columns") and not (sp.issparse(value) or (is_dask(value) and value.ndim == 1))


def is_pandas(value: Any) -> bool:
    """Or Dask's copy of its interface."""
    return hasattr(value.__class__, "loc") and hasattr(value.__class__, "dtypes")


def column_names(value: Any, what: str, wanted: Sequence[str] = ()) -> tuple[str, ...]:
    """Of a frame or a named matrix, checked to be distinct and to hold those that are `wanted`."""
    if hasattr(type(value), "collect"):
        raise DataError(f"{what} must be a frame held in memory; got {type(value).__name__}. Collect it first.")
    given: Any = value.names if isinstance(value, Named) else labels(value, 1)
    names, known = given if isinstance(given, tuple) else tuple(map(str, given)), set(given)
    if len(known) < len(names):
        repeats = [repr(name) for name, count in Counter(names).items() if count > 1]
        raise DataError(f"{what} has more than one column named {listing(repeats)}. Give each column its own name.")
    if missing := [name for name in wanted if name not in known]:
        raise DataError(
            f"{what} lacks columns that the fit uses: {listing(map(repr, missing))}. "
            + suggestion(missing[0], [name for name in names if name not in wanted] or names)
        )
    return names


def labelled(value: Any, what: str, wanted: Sequence[str] | None = None) -> Named:
    """The values of a frame, or of its `wanted` columns in that order, with their names. Anything else as it is."""
    if type(value) is np.ndarray:
        return Named(value)
    if not isinstance(value, Named) and not is_frame(value):
        if hasattr(value, "to_frame"):  # a series, which is one column whatever its name
            name = getattr(value, "name", None)
            values = _dask_values(value.to_frame(), None, what) if is_dask(value) else value
            return Named(values, (name,) if name and isinstance(name, str) else None)
        value = _unwrapped(value, what)
    if isinstance(value, Named) and value.names is None:
        return value
    names, picked = column_names(value, what, wanted or ()), None
    if wanted is not None and names != tuple(wanted):
        names, picked = tuple(wanted), places(names, wanted, what, DataError)
    if isinstance(value, Named):
        return Named(value.values if picked is None else value.values[:, picked], names)
    return Named(
        _dask_values(value, picked, what) if is_dask(value) else _frame_values(value, picked, names, what), names
    )


def _unwrapped(value: Any, what: str) -> Named:
    """An array, with the names of its columns if it is an xarray or a list of labelled rows."""
    if isinstance(value, SparseFrame):
        return Named(value.values, value.names)
    if is_xarray(value) and not hasattr(type(value), "data"):
        raise DataError(f"{what} must be one array; got an xarray {type(value).__name__}. Pick one of its variables.")
    names = labels(value, 1)
    if is_xarray(value):
        return Named(value.data, names)
    return Named(value) if names is None or is_numbering(names) else Named(floats(value, what, names), names)


def _about_labels(what: str) -> str:
    advice = ' If a column holds labels, make it categorical, as with .astype("category") or .cast(pl.Categorical).'
    return advice if what == "A" else ""


def _refuse_columns(odd: list[str], what: str) -> None:
    if odd:
        raise DataError(
            f"{what} must hold numbers, but these columns do not: {listing(odd)}. "
            f"Convert them to numbers, or leave them out.{_about_labels(what)}"
        )


def _dask_values(frame: Any, places: list[int] | None, what: str) -> Any:
    frame = frame if places is None else frame.iloc[:, places]
    _refuse_columns([f"{name!r} ({kind})" for name, kind in frame.dtypes.items() if kind.kind not in "biuf"], what)
    return frame.astype(float).to_dask_array()


def _frame_values(native: Any, places: list[int] | None, names: Sequence[str], what: str) -> Array:
    if is_pandas(native):  # which is far quicker than Narwhals' schema on thousands of columns
        native, places = native.iloc[:, slice(None) if places is None else places], None
        if all(kind.kind in "biuf" for kind in set(native.dtypes.tolist())):
            if what == "A" and {getattr(kind, "fill_value", None) for kind in native.dtypes} == {0}:  # sparse columns
                return native.sparse.to_coo().tocsr()
            return native.to_numpy(dtype=float, na_value=np.nan)
    import narwhals as nw

    frame = nw.from_native(native, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(f"{what} is a {type(native).__name__}, which Narwhals cannot read. Pass a NumPy array.")
    frame = frame if places is None else frame[:, places]
    kinds = zip(names, frame.schema.dtypes(), strict=True)
    odd = [f"{name!r} ({kind})" for name, kind in kinds if not (kind.is_numeric() or kind in (nw.Boolean, nw.Object))]
    _refuse_columns(odd, what)
    return frame.to_numpy()


def floats(value: Any, what: str, names: Sequence[str] | None = None) -> Matrix:
    """A float64 array, contiguous or CSR or CSC. It may share memory with `value`, so it is never written to."""
    if sp.issparse(value):
        return _sparse(value, what)
    value = unmasked(value, what, names)
    try:
        array = np.asarray(value)
    except ValueError:
        raise DataError(f"{what} has rows of different lengths; got {brief(value)}. Make them equal.") from None
    if array.dtype.kind in "OUS":
        array = _from_objects(np.asarray(value, dtype=object), what, names)
    _check_real(array, what)
    array = array.astype(float, copy=False)
    return array if array.flags.forc else np.ascontiguousarray(array)


def unmasked(value: Any, what: str, names: Sequence[str] | None = None) -> Any:
    """The value in memory, checked to have nothing masked."""
    value = in_memory(value)
    if np.ma.is_masked(value):
        place = np.argwhere(np.ma.getmaskarray(np.ma.atleast_1d(value)))[0]
        raise DataError(f"{what} has a masked value at {where(place, names)}. Fill it, or drop that row.")
    return value


def _check_real(array: Any, what: str) -> None:
    if array.dtype.kind not in "biuf":
        advice = "Split them into real and imaginary parts" if array.dtype.kind == "c" else "Convert them to numbers"
        raise DataError(f"{what} must hold real numbers; got {array.dtype} values. {advice}.")


def _sparse(value: Any, what: str) -> Matrix:
    _check_real(value, what)
    kind = sp.csc_array if value.format == "csc" else sp.csr_array
    matrix = kind(value.reshape(-1, 1) if value.ndim == 1 else value, dtype=float)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _from_objects(array: Array, what: str, names: Sequence[str] | None) -> Array:
    def convert(cells: Array) -> Array | None:
        if any(issubclass(kind, str | bytes | complex | np.datetime64) for kind in set(map(type, cells.flat))):
            return None
        try:
            return cells.astype(float)
        except (TypeError, ValueError, OverflowError):
            return None

    if (converted := convert(array)) is not None:
        return converted
    cells = array.reshape(-1)
    first = next(i for i in range(cells.size) if convert(cells[i : i + 1]) is None)
    place = f" at {where(np.unravel_index(first, array.shape), names)}" if array.ndim else ""
    advice = _about_labels(what) if names and isinstance(cells[first], str) else ""
    raise DataError(f"{what} must hold real numbers; got {brief(cells[first])}{place}. Convert or remove it.{advice}")


def where(place: Any, names: Sequence[str] | None) -> str:
    if len(place) < 2:
        return f"row {place[0]}"
    return f"row {place[0]}, column {repr(names[place[1]]) if names else place[1]}"


def check_finite(values: Matrix, what: str, names: Sequence[str] | None = None, first: int = 0, part: str = "") -> None:
    """Raise if there is a NaN or an infinity. Rows are counted from `first`, within `part`."""
    if np.isfinite(values if is_dense(values) else values.data).all():
        return
    if is_dense(values):
        places = np.argwhere(~np.isfinite(values))
    else:
        entries = values.tocoo()
        places = np.column_stack(entries.coords)[~np.isfinite(entries.data)]
    value = values[tuple(places[0])]
    others = f", and {len(places) - 1} more that are not finite" * (len(places) > 1)
    raise DataError(
        f"{what} holds {'NaN (a missing value)' if np.isnan(value) else value} at "
        f"{where([places[0][0] + first, *places[0][1:]], names)}{part}{others}. Drop those rows or fill them in."
    )
