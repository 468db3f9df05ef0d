"""Workbooks, Parquet, NumPy and MATLAB files."""

import datetime
import re
import struct
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from convexfit.errors import DataError, MissingExtraError
from convexfit.files import read_table, sheet
from tests.samples import TINY

A, b = TINY
ROWS = [["y", "u", "v"], *np.column_stack([b, A]).tolist()]


def workbook(path, **pages):
    book = openpyxl.Workbook()
    for title, rows in pages.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path / "data.xlsx")
    return path / "data.xlsx"


def is_tiny(table):
    return np.array_equal(table.A.values, A) and np.array_equal(table.b, b)


def test_a_workbook_with_a_title_a_margin_and_numbers_as_text(tmp_path):
    rows = [["Trial"], [], *([None, *row] for row in ROWS[:3]), [], [None, "7", " 1,0", 3]]
    table = read_table(workbook(tmp_path, data=rows), "y")
    assert is_tiny(table) and table.rows.tolist() == [4, 5, 7]


def test_choosing_a_sheet(tmp_path):
    assert is_tiny(read_table(workbook(tmp_path, notes=[["Read me"]], data=ROWS), "y"))
    assert is_tiny(read_table(workbook(tmp_path, data=ROWS, notes=[["y", "the yield"]]), 0))
    path = workbook(tmp_path, old=ROWS[:2], new=ROWS)
    assert is_tiny(read_table(path, "y", sheet="new"))
    with pytest.raises(DataError, match=r"'old', 'new'. Pass --sheet"):
        read_table(path, "y")


@pytest.mark.parametrize("cell", ["#DIV/0!", datetime.datetime(2024, 3, 1), True])
def test_a_cell_that_excel_has_turned_into_something_else(cell, tmp_path):
    with pytest.raises(DataError, match="Row 5, column 'v'"):
        read_table(workbook(tmp_path, data=[*ROWS, [1, 2, cell]]), "y")


def test_a_stray_cell_in_the_far_corner(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(DataError, match="limit"):
        read_table(tmp_path / "data.xlsx", 0)


def test_parquet_types(tmp_path):
    frame = pd.DataFrame(
        {
            "y": pd.array([1, 2, None, 4], "Int64"),
            "kind": pd.Categorical(["a", "b", "a", "b"]),
            "flag": [True, False, True, True],
            "nested": [[1], [2, 3], [], [4]],
        }
    )
    frame.to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", "y", exclude="nested", drop_missing=True)
    assert (table.names, table.A.values.tolist()) == (("kind=b", "flag=true"), [[0, 1], [1, 0], [1, 1]])
    with pytest.raises(DataError, match="'nested'"):
        read_table(tmp_path / "data.parquet", "y")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    path = workbook(tmp_path, data=ROWS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(MissingExtraError, match=r"convexfit\[excel\]"):
        read_table(path, "y")


def test_npy(tmp_path):
    np.save(tmp_path / "plain.npy", np.column_stack([A, b]).astype(int))
    np.save(tmp_path / "named.npy", np.rec.fromarrays([b, *A.T], names="y,u,v"))
    assert is_tiny(read_table(tmp_path / "plain.npy", -1)) and is_tiny(read_table(tmp_path / "named.npy", "y"))


@pytest.fixture(params=["data.npz", "data.mat"])
def variables(request, tmp_path):
    def save(**named):
        path = tmp_path / request.param
        np.savez(path, **named) if path.suffix == ".npz" else scipy.io.savemat(path, named)
        return path

    return save


def test_variables(variables):
    table = read_table(variables(A=A, b=b, noise=b[::-1], truth=[1, 2], lam=0.1, about="text"), "b")
    assert is_tiny(table) and table.names == ("A[0]", "A[1]") and "noise" in repr(table) and "truth" in repr(table)
    assert is_tiny(read_table(variables(u=A[:, 0], v=A[:, 1], b=b[:, None]), "b"))
    assert is_tiny(read_table(variables(data=np.column_stack([b, A])), 0))
    assert is_tiny(read_table(variables(A=A, other=2 * A, b=b), "b", features="A"))


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"A": A, "other": A, "b": b}, "matrices A, other"),
        ({"A": A.T, "b": b}, "A is 2 × 3"),
        ({"A": A * 1j, "b": b}, "complex"),
        ({"A": A, "b1": b}, "Did you mean 'b1'"),
        ({"A": A, "b": A}, "must be one column"),
    ],
)
def test_variables_that_make_no_table(named, message, variables):
    with pytest.raises(DataError, match=message):
        read_table(variables(**named), "b")


def test_matlab_sparse_matrices_and_cell_arrays(tmp_path):
    labels = np.array(["yes", "no", "yes"], dtype=object)
    scipy.io.savemat(tmp_path / "data.mat", {"A": scipy.sparse.csc_array(A), "b": labels})
    table = read_table(tmp_path / "data.mat", "b")
    assert np.array_equal(table.A.values, A) and table.b.tolist() == [1, -1, 1]


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "data.npy", np.array([{}], dtype=object))
    np.savez(tmp_path / "data.npz", b=np.array([{}], dtype=object))
    for name in ("data.npy", "data.npz"):
        with pytest.raises(DataError, match="pickled"):
            read_table(tmp_path / name, 0)


def test_an_array_is_refused_by_its_declared_size(tmp_path):
    with (tmp_path / "data.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with pytest.raises(DataError, match="limit"):
        read_table(tmp_path / "data.npy", 0)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".npz", ".mat", ".gz", ".xls"])
def test_a_damaged_file(suffix, tmp_path):
    (tmp_path / f"data{suffix}").write_text("y,x\n1,2\n")
    with pytest.raises(DataError, match=suffix):
        read_table(tmp_path / f"data{suffix}", "y")


def test_a_sparse_matrix_stays_sparse(tmp_path):
    X = scipy.sparse.random_array((40_000, 30_000), density=1e-5, format="csc", rng=0)
    y = np.arange(40_000.0)
    scipy.io.savemat(tmp_path / "data.mat", {"X": X, "y": y, "w": y % 3})
    table = read_table(tmp_path / "data.mat", "y", weights="w", exclude="X[0]")
    assert (table.A.values != X[:, 1:]).nnz == 0 and table.names[0] == "X[1]"
    assert np.array_equal(table.b, y) and np.array_equal(table.weights, y % 3)


def test_missing_values_beside_a_sparse_matrix(tmp_path):
    scipy.io.savemat(tmp_path / "data.mat", {"X": scipy.sparse.eye_array(4), "y": [1, np.nan, 3, 4]})
    with pytest.raises(DataError, match="first in row 2"):
        read_table(tmp_path / "data.mat", "y")
    assert read_table(tmp_path / "data.mat", "y", drop_missing=True).b.tolist() == [1, 3, 4]


@pytest.mark.parametrize(("name", "option"), [("data.npy", {"skip": 1}), ("data.csv", {"sheet": "Sheet1"})])
def test_an_option_that_would_be_ignored_is_refused(name, option, tmp_path):
    (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, A)
    with pytest.raises(DataError, match="does not apply"):
        read_table(tmp_path / name, 0, **option)


def with_results(path, cell_type, result):
    """Store one result beside every formula, as a spreadsheet would."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            part = re.sub(r"><f>(.*?)</f><v ?(/>|></v>)", rf' t="{cell_type}"><f>\1</f><v>{result}</v>', part)
            archive.writestr(name, part)
    return path


@pytest.mark.parametrize("row", [["=A2", "=B2", "=C2"], ["=A2", 1, 2]])
def test_formulas_without_results(row, tmp_path):
    path = workbook(tmp_path, data=[*ROWS, row])
    with pytest.raises(DataError, match=r"Row 5, column 'y'.*formula"):
        read_table(path, "y", drop_missing=True)
    with pytest.raises(DataError, match=r"Row 5, column 'y'.*formula"):
        read_table(with_results(path, "n", 0), "y")


def test_formulas_with_results(tmp_path):
    rows = [*ROWS, ["=A2", "=B2", "=C2"]]
    assert read_table(with_results(workbook(tmp_path, data=rows), "n", 0.5), "y").b.tolist() == [*b, 0.5]
    assert is_tiny(read_table(with_results(workbook(tmp_path, data=rows), "str", ""), "y"))


def test_formulas_without_results_matter_only_where_they_are_used(tmp_path):
    rows = [[*row, "=A2"] for row in ROWS]
    with pytest.raises(DataError, match="header has a formula"):
        read_table(workbook(tmp_path, data=rows), "y")
    rows[0][-1] = "twice"
    assert is_tiny(read_table(workbook(tmp_path, data=rows), "y", exclude="twice"))


def matlab_string(name):
    """A variable of the opaque class, in which MATLAB saves a string, a datetime or a table."""

    def element(kind, content):
        return struct.pack("=II", kind, len(content)) + content + bytes(-len(content) % 8)

    int8, int32, uint32, matrix = 1, 5, 6, 14
    opaque_flags, uint32_flags = (element(uint32, struct.pack("=II", code, 0)) for code in (17, 13))
    handle = uint32_flags + element(int32, struct.pack("=ii", 1, 1)) + element(int8, b"") + element(uint32, bytes(4))
    names = b"".join(element(int8, text) for text in (name, b"MCOS", b"string"))
    return element(matrix, opaque_flags + names + element(matrix, handle))


@pytest.mark.filterwarnings("error")
def test_matlab_strings_beside_the_data(tmp_path, monkeypatch):
    path = tmp_path / "data.mat"
    scipy.io.savemat(path, {"A": A, "b": b})
    path.write_bytes(path.read_bytes() + matlab_string(b"about") + matlab_string(b"units"))
    table = read_table(path, "b")
    assert is_tiny(table) and "MATLAB objects" in repr(table)
    monkeypatch.setitem(sheet.LIMITS, "cells", 8)
    monkeypatch.delattr(scipy.io, "loadmat")
    with pytest.raises(DataError, match="limit"):
        read_table(path, "b")
