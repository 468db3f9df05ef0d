"""NumPy and MATLAB files: named vectors and matrices, set side by side as the columns of one table."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from ..errors import DataError, listing, suggestion
from .sheet import Reading, Sheet, check_size, open_archive

_OBJECTS = "MATLAB objects (save labels with cellstr)"


def read_npy(stream: IO[bytes], reading: Reading) -> Sheet:
    array = _load(stream)
    if array.dtype.names:
        return Sheet.of(reading, pd.DataFrame(array), array.dtype.names)
    if array.ndim not in (1, 2):
        raise DataError(f"It holds an array of shape {array.shape}, not a table of rows and columns.")
    return Sheet.of(reading, _block("The array", array.reshape(len(array), -1)), None)


def read_npz(stream: IO[bytes], reading: Reading) -> Sheet:
    archive = open_archive(stream)
    return _side_by_side({name.removesuffix(".npy"): _load(archive.open(name)) for name in archive.namelist()}, reading)


def read_mat(stream: IO[bytes], reading: Reading) -> Sheet:
    if scipy.io.matlab.matfile_version(stream)[0] == 2:
        raise DataError("It is in MATLAB's format 7.3. Save it again with save(..., '-v7').")
    check_size(_declared_cells(stream), "cells")
    # SciPy does not decode a string, datetime or table. It names each one None, and warns of the repeated name.
    with warnings.catch_warnings(action="ignore", category=scipy.io.matlab.MatReadWarning):
        variables = scipy.io.loadmat(stream)
    variables = {_OBJECTS if name == "None" else name: _unboxed(v) for name, v in variables.items() if name[:2] != "__"}
    return _side_by_side(variables, reading)


def _declared_cells(stream: IO[bytes]) -> int:
    try:
        return sum(math.prod(shape) for _, shape, kind in scipy.io.whosmat(stream) if kind != "sparse")
    except TypeError:  # An object declares no shape.
        return sum(_declared_cells(part) for name, part in scipy.io.matlab.varmats_from_mat(stream) if name != "None")


def _load(stream: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, kind = read_header(stream)
    if kind.hasobject:
        raise DataError("It holds pickled objects, which are never loaded. Save arrays of numbers or of text.")
    check_size(math.prod(shape) * math.ceil(kind.itemsize / 8), "cells")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _unboxed(value: Any) -> Any:
    """MATLAB's cell arrays keep each label in an array of its own."""
    if value.dtype != object or any(np.size(cell) > 1 for cell in value.flat):
        return value
    return np.array([cell.item() if cell.size else None for cell in value.flat], dtype=object).reshape(value.shape)


def _side_by_side(variables: Mapping[str, Any], reading: Reading) -> Sheet:
    tabular = {name: value for name, value in variables.items() if value.ndim in (1, 2) and not value.dtype.names}
    if not tabular:
        raise DataError(f"It holds no vector or matrix, only: {listing(variables) or 'nothing'}.")
    rows = _row_count(tabular, reading)
    shaped = {
        name: value if value.ndim == 2 and value.shape[0] == rows else value.reshape((rows, 1))
        for name, value in tabular.items()
        if value.shape[0] == rows or value.shape == (1, rows)
    }
    if len(shaped) == 1 < len(tabular) and next(iter(shaped.values())).shape[1] == 1:
        shapes = listing(f"{name} is {' × '.join(map(str, value.shape))}" for name, value in tabular.items())
        raise DataError(f"Its variables differ in their number of rows: {shapes}. Store one observation a row.")
    check_size(rows, "cells")
    check_size(sum(value.shape[1] for value in shaped.values()), "columns")
    groups = {name: [f"{name}[{j}]" for j in range(v.shape[1])] for name, v in shaped.items() if v.shape[1] > 1}
    names = [column for name in shaped for column in groups.get(name, [name])]
    if (sparse := _sparse(list(shaped.values()), reading)) is not None:
        sheet = Sheet(reading, pd.DataFrame(np.empty((0, len(names))), columns=names), sparse)
    else:
        check_size(rows * len(names), "cells")
        sheet = Sheet.of(reading, pd.concat([_block(name, value) for name, value in shaped.items()], axis=1), names)
    sheet.groups = groups
    if groups:  # Beside a matrix, a further vector is more often the noise or the truth than a feature.
        sheet.spare = {name: "beside a matrix" for name in shaped if name not in groups}
    if unused := [name for name in variables if name not in shaped]:
        reading.notes.append(f"Left out, for not being arrays of {rows} rows: {listing(unused)}.")
    return sheet


def _sparse(blocks: list[Any], reading: Reading) -> Any:
    """The blocks as one sparse matrix, if one of them is sparse and no cell needs a closer look."""
    has_labels = reading.as_text or any(block.dtype.kind not in "biuf" for block in blocks)
    if has_labels or reading.missing_numbers() or not any(map(scipy.sparse.issparse, blocks)):
        return None
    matrix = scipy.sparse.hstack([*map(scipy.sparse.csc_array, blocks)], "csc", float)
    return matrix if np.isfinite(matrix.data).all() else None


def _row_count(variables: Mapping[str, Any], reading: Reading) -> int:
    """The length of the first variable asked for, or else of the largest."""
    key = str(reading.wanted[0]) if reading.wanted else "0"
    name, indexed, _ = key.partition("[")
    if key.removeprefix("-").isdecimal():
        name = max(variables, key=lambda each: math.prod(variables[each].shape))
    elif name not in variables:
        raise DataError(f"There is no variable {name!r}. {suggestion(name, variables)}")
    shape = variables[name].shape
    return int(shape[-1] if shape[0] == 1 and not indexed else shape[0])


def _block(name: str, value: Any) -> pd.DataFrame:
    array = value.toarray() if scipy.sparse.issparse(value) else value
    if array.dtype.kind == "c":
        raise DataError(f"{name} holds complex numbers. Store the real and imaginary parts as separate columns.")
    kind = float if array.dtype.kind in "biuf" else str if array.dtype.kind == "S" else object
    return pd.DataFrame(array.astype(kind, copy=False), copy=False)
