"""NumPy and MATLAB files: named vectors and matrices, set side by side as the columns of one table."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from ..errors import DataError, listing, suggestion
from .sheet import Reading, Sheet, check_archive, check_cells, positional_names

MAX_COLUMNS = 10_000_000  # Each gets a name, however sparse it is.


def read_npy(stream: IO[bytes], reading: Reading) -> Sheet:
    array = _load(stream)
    if array.dtype.names:
        return Sheet.of(pd.DataFrame(array), array.dtype.names)
    if array.ndim not in (1, 2):
        raise DataError(f"It holds an array of shape {array.shape}, not a table of rows and columns.")
    block = _block("The array", array.reshape(len(array), -1))
    sheet = Sheet.of(block, positional_names(block.shape[1]))
    sheet.has_header = False
    return sheet


def read_npz(stream: IO[bytes], reading: Reading) -> Sheet:
    check_archive(stream)
    with np.load(stream, allow_pickle=False) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.zip.namelist()}
        return _side_by_side({name: _load(archive.zip.open(member)) for name, member in members.items()}, reading)


def read_mat(stream: IO[bytes], reading: Reading) -> Sheet:
    if scipy.io.matlab.matfile_version(stream)[0] == 2:
        raise DataError("It is in MATLAB's format 7.3. Save it again with save(..., '-v7').")
    check_cells(sum(math.prod(shape) for _, shape, kind in scipy.io.whosmat(stream) if kind != "sparse"), 1)
    stream.seek(0)
    variables = {name: value for name, value in scipy.io.loadmat(stream).items() if not name.startswith("__")}
    return _side_by_side({name: _unboxed(value) for name, value in variables.items()}, reading)


def _load(stream: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, kind = read_header(stream)
    if kind.hasobject:
        raise DataError("It holds pickled objects, which are never loaded. Save arrays of numbers or of text.")
    check_cells(shape[0] if shape else 1, math.prod(shape[1:]) * math.ceil(kind.itemsize / 8))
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
    check_cells(rows, 1)
    if (width := sum(value.shape[1] for value in shaped.values())) > MAX_COLUMNS:
        raise DataError(f"It has {width:,} columns, past the limit of {MAX_COLUMNS:,}. Pass the matrix in Python.")
    names: list[str] = []
    groups = {}
    for name, value in shaped.items():
        if (width := value.shape[1]) > 1:
            groups[name] = range(len(names), len(names) + width)
        names += [f"{name}[{j}]" for j in range(width)] if width > 1 else [name]
    if any(map(scipy.sparse.issparse, shaped.values())) and all(each.dtype.kind in "biuf" for each in shaped.values()):
        sheet = Sheet(names, scipy.sparse.hstack([*map(scipy.sparse.csc_array, shaped.values())], "csc", float))
    else:
        check_cells(rows, len(names))
        sheet = Sheet.of(pd.concat([_block(name, value) for name, value in shaped.items()], axis=1), names)
    sheet.groups = groups
    if groups:  # Beside a matrix, a further vector is more often the noise or the truth than a feature.
        sheet.spare = dict.fromkeys(set(range(len(names))).difference(*groups.values()), "beside a matrix")
    if unused := [name for name in variables if name not in shaped]:
        sheet.notes.append(f"Left out, for not having {rows} rows: {listing(unused)}.")
    return sheet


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
