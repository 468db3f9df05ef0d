"""Text files as people save them give the clean file's numbers, or a message that names the cause."""

import csv
import gzip
import io
import os
import re
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convexfit.errors import DataError, SpecError
from convexfit.files import delimited, read_table, sheet

CLEAN = "y,dose,age\n1.5,0.5,30\n2.25,-1.5,41\n4,2.5,35\n4.5,3.25,1058\n7,5,44\n"
A, B = [[0.5, 30], [-1.5, 41], [2.5, 35], [3.25, 1058], [5, 44]], [1.5, 2.25, 4, 4.5, 7]
LINES = CLEAN.splitlines()
BODY = CLEAN.partition("\n")[2]
GROUPS = "y,x,town\n1,1,Oslo\n2,4,Bern\n3,2,Oslo\n4,8,None\n5,3,Bern\n6,9,None\n"


def european(text, delimiter=";"):
    return text.replace(",", delimiter).replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def call(content, target="y", name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, target, **options)

    return call


SAVED_OTHERWISE = {
    "semicolons": european(CLEAN),
    "semicolons with points": CLEAN.replace(",", ";"),
    "semicolons with thousands": european(CLEAN).replace("1058", "1.058"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs with decimal commas": european(CLEAN, "\t"),
    "spaces with decimal commas": european(CLEAN, " "),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": "\n".join("".join(f"{cell:>8}" for cell in line.split(",")) for line in LINES),
    "spaces under a title": "Results of trial\n\n" + CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "quoted thousands": CLEAN.replace("1058", '"1,058"'),
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,\r\n",
    "capitals": CLEAN.replace("y,", "Y,"),
    "old mac": CLEAN.replace("\n", "\r"),
    "separator hint": "sep=;\n" + european(CLEAN),
    "title": "Trial results, final\nExported,2024\n\n" + CLEAN,
    "padded title": "Trial results,,\n,,\n" + CLEAN,
    "comments": "# one, two, three\n# more\n" + CLEAN,
    "savetxt": "# " + CLEAN.replace(",", " "),
    "empty rows": CLEAN.replace("\n", "\n\n   \n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in LINES),
    "trailing delimiters on data": LINES[0] + "\n" + BODY.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "−"),
    "accounting": CLEAN.replace("-1.5", "($1.50)"),
    "pandas index": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "spaces and one tab": re.sub(r",(.*),", r"   \1\t", CLEAN),
    "spaces and one tab below the header": "y dose age\n" + re.sub(r",(.*),", r" \1\t", BODY),
    "r row names": "y dose age\n" + "".join(f'"{i}" {line.replace(",", " ")}\n' for i, line in enumerate(LINES[1:])),
}


@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_files_as_people_save_them(form, read):
    table = read(SAVED_OTHERWISE[form])
    assert (table.names, table.A.values.tolist(), table.b.tolist()) == (("dose", "age"), A, B)


@pytest.mark.parametrize("form", [form for form in SAVED_OTHERWISE if form not in ("pandas index", "r row names")])
def test_the_header_is_found_without_a_name_to_look_for(form, read):
    table = read(SAVED_OTHERWISE[form], 0)
    assert (table.names, table.A.values.tolist()) == (("dose", "age"), A)


@pytest.mark.parametrize("text", [BODY, european(BODY), BODY.replace(",", "  "), "Trial\n" + BODY])
def test_a_first_row_of_numbers_is_data(text, read):
    table = read(text, 0)
    assert (table.names, table.A.values.tolist(), table.b.tolist()) == (("x1", "x2"), A, B)


def test_a_first_row_with_a_label_or_a_gap_is_data(read):
    assert len(read(GROUPS.partition("\n")[2], 0).b) == 6
    assert "Dropped 1 row" in repr(read("1,,\n" + BODY, 0, drop_missing=True))


def test_an_empty_column_inside_the_table_keeps_its_position(read):
    table = read("1,,2,3\n4,,5,6\n", 2)
    assert (table.names, table.b.tolist()) == (("x0", "x3"), [2, 5])


def test_numbers_as_names(read):
    spectra = "y,900,902\n" + BODY
    assert read(spectra).names == read(spectra, 0, header=True).names == ("900", "902")
    assert read(spectra, features="902").names == ("902",)


REFUSED = {
    "typo": (CLEAN.replace("3.25", "3.2S"), r"Row 5, column 'dose' holds '3.2S'"),
    "typo below a title": ("Title\n\n" + CLEAN.replace("3.25", "x"), r"Row 7, column 'dose'"),
    "typo in the first row": (CLEAN.replace("0.5", "O.5"), r"Row 2, column 'dose'"),
    "typo in a column of two values": ("y,x\n" + "1,0\n2,1\n" * 20 + "3,l\n", r"Row 42, column 'x' holds 'l'"),
    "other decimal mark": (european(CLEAN).replace("3,25", "3.25"), "Row 5, column 'dose'.*decimal mark"),
    "thousands among decimals": (CLEAN.replace("3.25", '"3,250"'), "decimals or for thousands"),
    "thousands or decimals": ("y\tx\n1\t1,234\n2\t2,500\n", "decimals or for thousands"),
    "points between semicolons": ("y;x\n1;1.234\n2;950\n", "--decimal"),
    "units row": (CLEAN.replace("age\n", "age\nkg,mg,years\n"), "Row 2, column 'y' holds 'kg'"),
    "units in cells": ("y,x\n" + "".join(f"{i},{i % 5} kg\n" for i in range(40)), "'0 kg', which is not a plain"),
    "percentages": ("y,x\n" + "".join(f"{i},{i % 7}%\n" for i in range(40)), "not a plain number"),
    "currency codes": ("y,x\n" + "".join(f"{i},USD {i % 7}.50\n" for i in range(40)), "not a plain number"),
    "two currencies": (CLEAN.replace("3.25", "€3").replace("2.5,", "$2,"), "mixes the currencies"),
    "dates": ("y,day\n" + "".join(f"{i},2024-01-{i % 28 + 1:02}\n" for i in range(99)), "'day'.*date"),
    "identifiers": ("y,id\n" + "".join(f"{i},p{i % 300}\n" for i in range(900)), "'id' has 300 different"),
    "two spellings": (GROUPS.replace("3,Bern", "3,bern"), "Row 6.*'bern'.*'Bern'"),
    "total": (GROUPS + "21,27,Total\n", "Row 8.*sum up"),
    "repeated name": (CLEAN.replace("age", "dose"), "named 'dose'"),
    "missing": (CLEAN.replace("41", "").replace("35", "NA").replace("7,", "?,"), r"'y' \(1\), 'age' \(2\).*row 3"),
    "infinite": (CLEAN.replace("41", "inf"), "Row 3, column 'age' is infinite"),
    "long row": (CLEAN.replace("3.25", "3,25"), "Row 5 has more"),
    "late long row": (CLEAN + BODY * 50 + "1,2,3,4\n", "Row 257 has more"),
    "all rows long": (CLEAN.replace(",age", ""), "Row 2 has more"),
    "short row between spaces": (CLEAN.replace(",", " ").replace("3.25", ""), "Row 5 has fewer"),
    "open quote": (CLEAN.replace("3.25", '"3.25'), "row 5"),
    "three labels as target": (GROUPS.replace("y,x,town", "z,x,y"), "3 values"),
    "unknown target": (CLEAN.replace("y,", "y1,"), "Did you mean 'y1'"),
    "empty": ("\n\n", "no data"),
    "header alone": ("y,x\n", "no rows"),
    "one column": ("y\n1\n2\n", "No column is left"),
    "libsvm": ("+1 1:0.5 3:1\n-1 2:1\n+1 1:2 2:1 3:1\n", "libsvm"),
    "libsvm with queries": ("# ranks\n3 qid:1 1:1 # a\n2 qid:1 2:1e-3 # b\n1\n", "libsvm"),
    "libsvm with several targets": ("1,2 1:1 4:1\n2,3 2:1 4:1\n", "libsvm"),
    "failed formula among labels": (GROUPS.replace("3,Bern", "3,#REF!"), "Row 6, column 'town'.*formula"),
    "decimal commas between commas": ("y,x\n1,5,3\n4,25,4\n2,5,9\n", "Row 2 has more"),
    "all rows long and quoted": (SAVED_OTHERWISE["quoted"].replace(',"age"', ""), "Row 2 has more"),
    "second table": (CLEAN + "\nControls\n" + CLEAN, "Row 9 repeats the header, as a second table"),
    "second table with other names": (GROUPS + "\nu,v,w\n1,2,a\n", "Row 9.*second table"),
    "second table between spaces": ((CLEAN + "\nControls\n" + CLEAN).replace(",", " "), "Row 8.*one table"),
    "second table under years": ("y,2019,2020\na,1,2\nb,3,5\n" * 2, "Row 4 repeats the header"),
    "wider second table": ("y,x\n1,2\n3,5\n\n" + CLEAN + BODY, "Row 5 starts a second table.*--skip 4"),
    "first table of one number": ("n,y\na,1\nb,2\n\n" + CLEAN + BODY, "Row 5 starts a second table"),
    "two encodings": (GROUPS.replace("Oslo", "Köln").encode() + "7,1,Köln\n".encode("cp1252"), "'Köln'.*one spelling"),
    "note below the table": (CLEAN + "Source: the trial\n", "Row 7.*a note"),
    "binary": (bytes(range(256)) * 4, "not .*text"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_refusals_name_the_cause(form, read):
    content, message = REFUSED[form]
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    "text", [BODY.replace("0.5", "O.5"), "0,1,2\n.5,.6,.7\n.1,.2,.3\n", "land,2019,2020\nA,1,2\nB,4,3\nA,5,7\n"]
)
def test_a_doubtful_first_row_is_not_guessed(text, read):
    with pytest.raises(DataError, match="--header or --no-header"):
        read(text, 0)


def test_options_settle_what_is_ambiguous(read):
    text = "y;x\n1;1.234\n2;950\n"
    assert read(text, decimal=".").A.values[0, 0] == 1.234
    assert read(text, decimal=",").A.values[0, 0] == 1234
    assert read("1,2\n" * 200 + CLEAN, skip=200).rows.tolist() == list(range(202, 207))
    assert read(CLEAN.replace(",", ":"), delimiter=":").b.tolist() == B
    assert read(CLEAN.replace("age", "возраст").encode("cp1251"), encoding="cp1251").names[1] == "возраст"
    assert read(GROUPS.replace("Oslo", "NA"), missing="").coding.categories["town"].baseline == "Bern"
    assert read(CLEAN.replace("41", "-999"), missing="-999", drop_missing=True).rows.tolist() == [2, 4, 5, 6]


@pytest.mark.parametrize("option", [{"header": 0}, {"sep": ";"}, {"skip": -1}])
def test_pandas_options_are_not_misread(option, read):
    with pytest.raises(SpecError, match=next(iter(option))):
        read(CLEAN, **option)


def test_text_columns_become_indicators(read):
    table = read(GROUPS)
    assert table.names == ("x", "town=None", "town=Oslo") and "baseline 'Bern'" in repr(table)
    expected = pd.get_dummies(pd.read_csv(io.StringIO(GROUPS), keep_default_na=False).iloc[:, 1:]).to_numpy(float)
    assert np.array_equal(table.A.values, expected[:, [0, 2, 3]])
    assert np.array_equal(read(GROUPS, intercept=False).A.values, expected)


def test_new_rows_are_coded_like_the_first(read, tmp_path):
    (tmp_path / "new.csv").write_text("town,x\nOslo,5\n")
    assert read(GROUPS).read(tmp_path / "new.csv").A.values.tolist() == [[5, 0, 1]]


def test_one_label_however_it_is_encoded(read):
    text = GROUPS.replace("Oslo", "São Paulo", 1).replace("Oslo", " Sa\u0303o\u00a0Paulo ")
    assert read(text).names == ("x", "town=None", "town=São Paulo")


@pytest.mark.parametrize("rows", [0, 100_000])
def test_utf_8_wherever_its_first_accent_is(rows, read):
    table = read("y,town\n" + "1,Bern\n" * (rows + 2) + "2,Köln\n")
    assert table.names == ("town=Köln",) and "--encoding" not in repr(table)
    assert read("y,town\n" + "1,北京\n2,上海市\n" * (rows + 2)).names == ("town=北京",)


def test_spaces_that_appear_only_far_down(read):
    start = "y,x,town\n" + "1,2,Bern\n" * 200
    for end in (" 3 , 4 , Oslo \n  \n5, NA,Bern\n", '3,4, "Oslo"\n'):
        table = read(start + end, drop_missing=True)
        assert table.names == ("x", "town=Oslo") and table.A.values[-1].tolist() == [4, 1]


def test_declared_categories_keep_their_spelling(read):
    assert read("y,code\n1,007\n2,7\n3,1.10\n4,1.1\n", categorical="code").names == ("code=1.1", "code=1.10", "code=7")


@pytest.mark.parametrize("position", [1, -1])
def test_categories_declared_by_position_between_empty_margins(position, read):
    assert read(",y,code,\n,1,007,\n,2,7,\n,3,8,\n", categorical=position).names == ("code=7", "code=8")


@pytest.mark.parametrize(("no", "yes"), [("benign", "malignant"), ("FALSE", "TRUE")])
def test_a_two_valued_target_becomes_signs(no, yes, read):
    assert read(f"y,x\n{yes},1\n{no},2\n{yes},4\n").b.tolist() == [1, -1, 1]


def test_choosing_columns(read):
    table = read(CLEAN, -1, features=["dose"], weights="y")
    assert (table.names, table.weights.tolist(), table.b.tolist()) == (("dose",), B, [row[1] for row in A])
    assert read(CLEAN.replace("41", "oops"), exclude="age").names == ("dose",)
    with pytest.raises(DataError, match=r"Row 3, column 'dose' holds -1.5"):
        read(CLEAN, weights="dose")
    with pytest.raises(DataError, match="also among"):
        read(CLEAN, features=["y", "age"])


def test_empty_rows_among_nothing_but_labels(read):
    assert read("y,town\nno,Bern\n , NA \nyes,Oslo\n,\nno,Oslo\n").rows.tolist() == [2, 4, 6]


def test_dropped_rows_take_their_labels_with_them(read):
    table = read(GROUPS + ",1,Rome\n", drop_missing=True)
    assert "town=Rome" not in table.names and "Dropped 1 row" in repr(table)


def test_a_typo_far_down_a_long_file(read):
    with pytest.raises(DataError, match="Row 300002, column 'x' holds '2,5'"):
        read("y\tx\n" + "1\t2.5\n" * 300_000 + "1\t2,5\n")


@pytest.mark.parametrize("row", [2**17, 2**18])
def test_a_long_row_where_the_parser_starts_a_new_block(row, read):
    with pytest.raises(DataError, match=f"Row {row + 2} has more"):
        read("y,u,v\n" + "1,2,3\n" * row + "1,2,5,3\n" + "1,2,3\n")


def test_compressed_and_wide(read):
    values = np.random.default_rng(0).normal(size=(8, 3000))
    text = pd.DataFrame(values).add_prefix("gene ").to_csv(index=False)
    assert np.array_equal(read(gzip.compress(text.encode()), 0, name="data.csv.gz").A.values, values[:, 1:])
    with pytest.raises(DataError, match="cannot be read"):
        read(gzip.compress(text.encode())[:-99], 0, name="data.csv.gz")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[CLEAN], daemon=True).start()
    assert read_table(tmp_path / "pipe", "y").b.tolist() == B


def test_limits(read, monkeypatch):
    with pytest.raises(DataError, match="500,000,000 cells"):
        read(",".join(f"c{j}" for j in range(10_000)) + "\n" * 100_000)
    table = read("y,id\n" + "".join(f"1,p{i}\n" for i in range(25_000)), categorical="id")
    assert table.A.size > 500_000_000 and table.A.memory_usage().sum() < 10**6
    with pytest.raises(DataError, match="1,000,000 columns"):
        read("1," * 1_000_001)
    with monkeypatch.context() as patch, pytest.raises(DataError, match="1,000 cells"):
        patch.setitem(sheet.LIMITS, "cells", 1000)
        read("y,id\n" + "".join(f"1,p{i}\n" for i in range(100)), categorical="id")
    monkeypatch.setitem(sheet.LIMITS, "bytes", 10**6)
    with pytest.raises(DataError, match="1,000,000 bytes"):
        read(gzip.compress(b"1,2\n" * 10**6), name="data.gz")
    monkeypatch.setattr(delimited, "MAX_LINE", 1000)
    with pytest.raises(DataError, match="Line 1 is past"):
        read("1," * 1000)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    data=st.data(),
    shape=st.tuples(st.integers(2, 8), st.integers(2, 5)),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    header=st.booleans(),
    title=st.sampled_from(["", "Results\n", "Trial 7, by A. N. Other; final\n\n"]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_every_bit_survives_any_dialect(tmp_path_factory, data, shape, marks, header, title, end):
    floats = st.floats(allow_nan=False, allow_infinity=False)
    values = np.array([[data.draw(floats) for _ in range(shape[1])] for _ in range(shape[0])])
    text = io.StringIO()
    rows = [[repr(each).replace(".", marks[1]) for each in row] for row in values.tolist()]
    csv.writer(text, delimiter=marks[0], lineterminator=end).writerows([list("vwxyz"[: shape[1]])] * header + rows)
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes((title * header + text.getvalue()).encode())
    assert np.array_equal(read_table(path).A.values, values)


def test_a_doubtful_point_far_down_between_semicolons(read):
    start = "y;x\n" + "1;2\n" * 300
    with pytest.raises(DataError, match="decimals or thousands"):
        read(start + "4;5.250\n")
    assert read(start + "4;5.250\n1,5;3\n").A.values[-2, 0] == 5250


def test_small_numbers_written_in_full(read):
    assert read("y,x\n0.000000000000000000012,1\n").b.tolist() == [1.2e-20]


def test_the_weights_are_a_feature_only_when_named(read):
    assert read(CLEAN, weights="age").names == ("dose",)
    assert read(CLEAN, weights="age", features=["dose", "age"]).A.values.tolist() == A


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
@pytest.mark.parametrize("rows", [0, 100_000])
def test_the_encodings_that_spreadsheets_write(encoding, rows, read):
    content = ("y\ttown\n" + "1\tBern\n" * (rows + 2) + "2\tKöln\n").encode(encoding)
    assert read(content).names == read(gzip.compress(content), name="data.gz").names == ("town=Köln",)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("width", [1, 400])
def test_labels_and_numbers_that_hold_other_delimiters(delimiter, width, read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8, width + 1)).round(2)).add_prefix("x")
    frame = frame.rename(columns={"x0": "y"})
    frame.insert(0, "tags", ["a|b; c", "Doe, J|d; e"] * 4)
    table = read(frame.to_csv(sep=delimiter, decimal="." if delimiter == "," else ",", index=False))
    assert table.names[0] == "tags=a|b; c" and (table.A.values[:, 1:] == frame.values[:, 2:]).all()


def test_a_character_that_spans_two_blocks(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 8)
    assert read("y,abcdeé\n1,2\n3,5\n").names == ("abcdeé",)


def test_other_encodings_are_named(read):
    content = "y\ttown\n1\tBern\n1\tBern\n2\tKöln\n".encode("utf-16-le")
    with pytest.raises(DataError, match="--encoding"):
        read(content)
    assert read(content, encoding="utf-16-le").names == ("town=Köln",)
    assert "--encoding" in repr(read(CLEAN.replace("age", "возраст").encode("cp1251")))


def test_a_line_of_spaces_is_empty_though_its_column_is_not_in_use(read):
    assert read("id\ty\tx\na\t1\t2\n   \nb\t3\t4\n", exclude="id").b.tolist() == [1, 3]


@pytest.mark.parametrize("mark", ["?", " ? ", ".", "\\N"])
@pytest.mark.parametrize("categorical", [(), "town"])
def test_a_mark_for_a_missing_label(mark, categorical, read):
    table = read(GROUPS + f"7,1,{mark}\n", drop_missing=True, categorical=categorical)
    assert (table.names, table.b.tolist()) == (("x", "town=None", "town=Oslo"), [1, 2, 3, 4, 5, 6])
    with pytest.raises(DataError, match="missing in 'y'"):
        read(f"y,x\nyes,1\nno,2\n{mark},3\nno,5\n")


def test_a_question_mark_stays_a_label_for_a_fit_that_has_it(read, tmp_path):
    table = read(GROUPS.replace("Oslo", "?"), missing="NA", intercept=False)
    (tmp_path / "new.csv").write_text("x,town\n5,?\n")
    assert table.names[1] == "town=?" and table.read(tmp_path / "new.csv").A.values.tolist() == [[5, 1, 0, 0]]


@pytest.mark.parametrize("heading", ["row.names", "Row.names", "rownames", "row_names", "...1", ",Unnamed: 0"])
def test_row_labels_under_a_name(heading, read):
    labels = [heading, *(",".join([str(7 * i)] * len(heading.split(","))) for i in range(5))]
    text = "".join(f"{label},{line}\n" for label, line in zip(labels, LINES, strict=True))
    assert read(text).A.values.tolist() == A
    assert read(text, features=heading.split(",")[-1]).A.values.ravel().tolist() == [0, 7, 14, 21, 28]


@pytest.mark.parametrize("delimiter", ",;|\t")
@pytest.mark.parametrize("labels", ["1 2 3 4 5", "0 1 2 3 4", '"9" "4" "4.1" "12" "7"', "a b c d e"])
def test_row_labels_under_no_name(delimiter, labels, read):
    text = LINES[0] + "".join(f"\n{label},{line}" for label, line in zip(labels.split(), LINES[1:], strict=True))
    table = read(text.replace(",", delimiter))
    assert (table.names, table.A.values.tolist(), table.b.tolist()) == (("dose", "age"), A, B)


def test_row_labels_before_a_column_of_text(read):
    table = read('"town","y"\n"1","Oslo",4\n"2","Bern",5\n"3","Oslo",7\n', -1)
    assert (table.names, table.b.tolist()) == (("town=Oslo",), [4, 5, 7])


def test_spaces_and_one_tab_without_a_header(read):
    table = read('18.0  8  ?\t"a b"\n15.0  6  3.5\t"c d e"\n16.0  4  2.5\t"f"\n', 0, exclude=3, drop_missing=True)
    assert table.A.values.tolist() == [[6, 3.5], [4, 2.5]]


@pytest.mark.parametrize("cell", ["5 Jan 2020", "2020-01-05 12:00", "5 kg", "1 234"])
@pytest.mark.parametrize("header", ["", "y\tnote\tx\n"])
def test_spaces_inside_a_cell_between_tabs(cell, header, read):
    assert read(f"{header}1.5\t{cell}\t2\n3\t{cell}\t5\n", 0, exclude=1).A.values.tolist() == [[2], [5]]


def test_times_of_day_are_not_libsvm_pairs(read):
    assert read("1.5 12:30\n2 9:00\n4 12:30\n", 0, categorical=1).names == ("x1=9:00",)


@pytest.mark.parametrize("years", [3, 60])
@pytest.mark.parametrize("target", ["2020", 2020])
@pytest.mark.parametrize("title", ["", "Output by year\n\n"])
def test_a_year_that_the_caller_names_marks_the_header(years, target, title, read):
    values = np.random.default_rng(0).normal(size=(6, years))
    frame = pd.DataFrame(values, columns=range(2021 - years, 2021))
    for text in (frame.to_csv(index=False), frame.rename(index="land {}".format).to_csv(index_label="Land")):
        table = read(title + text, target, features="2019")
        assert np.array_equal(table.b, values[:, -1]) and np.array_equal(table.A.values, values[:, [-2]])


def test_the_arrays_may_be_changed(read):
    table = read(CLEAN, weights="age")
    for array in (table.A.values, table.b, table.weights):
        array *= 2
    assert table.A.values[0, 0] == 1 and table.b[0] == 3 and table.weights[0] == 60
