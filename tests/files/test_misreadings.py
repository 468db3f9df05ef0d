"""Files that a plain parser reads as other numbers, or as fewer or more rows, without a word."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import convexfit as cf

GERMAN = "rent;area\n810;42,5\n1190;61,0\n700;38,2\n"
ENGLISH = "rent,area\n810,42.5\n1190,61.0\n700,38.2\n"
WHOLE = "rent;area\n810;42\n1190;61\n700;38\n"


@pytest.fixture
def read(tmp_path):
    def call(text, target=0, **options):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return cf.read_table(tmp_path / "data.csv", target, **options)

    return call


@pytest.fixture(params=["table", "saved fit"])
def read_new(request, read, tmp_path):
    def call(fitted, text, **options):
        source = read(fitted)
        if request.param == "saved fit":
            cf.save_fit(cf.solve(cf.ridge(), source.A, source.b), tmp_path / "fit.json", source)
            source = cf.load_fit(tmp_path / "fit.json")
        (tmp_path / "new.csv").write_text(text)
        return source.read(tmp_path / "new.csv", **options).A.values.ravel().tolist()

    return call


@pytest.mark.parametrize("fitted", [GERMAN, ENGLISH, WHOLE])
@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
@pytest.mark.parametrize("top", ["area\n", "AREA\n", '"area"\n', "Flats, new\n\narea\n"])
def test_one_column_with_decimal_commas(fitted, options, top, read_new):
    assert read_new(fitted, top + "50,5\n65,2\n", **options) == [50.5, 65.2]


@pytest.mark.parametrize(
    ("fitted", "text", "expected"),
    [
        (GERMAN, "50,5\n65,2\n", [50.5, 65.2]),
        (GERMAN, "area\n1,5\n2,5\n", [1.5, 2.5]),
        (GERMAN, "area\n3 500\n2 000\n", [3500, 2000]),
        (GERMAN, "area\n1.500\n70\n", [1500, 70]),
        (GERMAN, "area\n1,500\n70\n", [1.5, 70]),
        (GERMAN, "id\tarea\na\t1.500\n", [1500]),
        (GERMAN, "id;area\na;1.500\n", [1500]),
        (GERMAN, "area\n" + "7\n" * 300 + "1.500\n", [7] * 300 + [1500]),
        (GERMAN, "area\n1.500\n2.25\n", [1.5, 2.25]),
        (GERMAN, "id,area\na,2.25\n", [2.25]),
        (ENGLISH, "area\n1.500\n70\n", [1.5, 70]),
        (ENGLISH, "area\n3,500\n2,000\n", [3500, 2000]),
        (ENGLISH, "50,5\n65,2\n", [5, 2]),
        (ENGLISH, '"area"\n"1" 50.5\n"2" 65.2\n', [50.5, 65.2]),
        (ENGLISH.replace(",", ";"), "id;area\na;1.500\n", [1.5]),
        (WHOLE.replace(";", ","), "50,5\n65,2\n", [5, 2]),
        (WHOLE, "id,area\na,1.500\n", [1.5]),
        ("y,mark\n1,good\n2,not good\n4,good\n5,good\n", "mark\nnot good\nnot good\n", [1, 1]),
    ],
)
def test_new_rows_follow_the_fitted_file_where_they_show_no_marks(fitted, text, expected, read_new):
    assert read_new(fitted, text) == expected


@pytest.mark.parametrize(
    ("fitted", "text", "message"),
    [
        (WHOLE, "area\n70\n1.500\n", "Row 3 holds '1.500'.*--decimal"),
        (WHOLE, "area\n" + "7\n" * 300 + "1.500\n", "Row 302 holds '1.500'"),
        (WHOLE, "50,5\n65,2\n", "Row 1 holds '50,5'.*--delimiter"),
        (WHOLE, "area\n1,5\n2,5\n", "Row 2.*'1,5' may be one number"),
        (GERMAN, "id,area\na,1.500\n", "Row 2 holds '1.500'"),
        (GERMAN, "area\n50,5\n65,2 or so\n", "Row [23]"),
        (ENGLISH, "id;area\na;1,500\n", "Row 2 holds '1,500'"),
    ],
)
def test_new_rows_with_two_readings(fitted, text, message, read_new):
    with pytest.raises(cf.DataError, match=message):
        read_new(fitted, text)


def test_a_saved_fit_without_marks(read, tmp_path):
    table, saved, new = read(GERMAN), tmp_path / "fit.json", tmp_path / "new.csv"
    fit = cf.solve(cf.ridge(), table.A, table.b)
    cf.save_fit(fit, saved, table)
    document = json.loads(saved.read_text())
    del document["table"]["delimiter"], document["table"]["decimal"]
    saved.write_text(json.dumps(document))
    new.write_text("area\n50,5\n65,2\n")
    assert cf.load_fit(saved).predict(new) == pytest.approx(fit.coef * [50.5, 65.2])
    new.write_text("area\n1.500\n")
    with pytest.raises(cf.DataError, match="--decimal"):
        cf.load_fit(saved).predict(new)


def test_loading_a_fit_does_not_import_pandas():
    saved = Path(__file__).with_name("saved") / "version-1.json"
    script = "import sys, convexfit; convexfit.load_fit(sys.argv[1]); sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, saved], check=True)


@pytest.mark.parametrize("delimiter", "\t,; ")
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "row"),
    [
        ('y|u|note\n1|2|ok\n2|3|"\n3|4|"\n4|9|b\n5|1|"\n6|3|"\n7|3|a\n', 3),
        ('y|u|note\n1|2|ok\n7|3|a\n2|3|"\n3|4|"', 4),
        ('note|y|u\nok|1|2\n"|2|3\n"|3|4\nb|4|9\n', 3),
        ('y|note|u\n1|ok|2\n2|"big|3\n3|a|NA\n4|5"|9\n5|b|1\n', 3),
        ('y|u|"note\n1|2|a\n2|3|b"\n3|4|c\n4|9|b\n', 1),
        ("y|u|note\n" + "1|2|ok\n" * 300 + '2|3|"\n3|4|"\n', 302),
    ],
)
def test_a_stray_quote(text, row, delimiter, end, read):
    with pytest.raises(cf.DataError, match=f"Row {row} opens a quote"):
        read(text.replace("|", delimiter).replace("\n", end), "y", features="u")


@pytest.mark.parametrize("order", [["y", "u", "note"], ["note", "y", "u"], ["y", "note", "u"]])
@pytest.mark.parametrize("note", ["a\nb", "a, b, c\nd, e, f\n", "Flat 2\n12, Main Street, Bern", "[\n1,\n2,\n3\n]"])
def test_a_real_cell_of_several_lines(order, note, read):
    frame = pd.DataFrame({"y": [1, 2, 4], "u": [5, 3, 9], "note": ["ok", note, note]})
    table = read(frame[order].to_csv(index=False), "y", features="u")
    assert (table.b.tolist(), table.A.values.ravel().tolist()) == ([1, 2, 4], [5, 3, 9])


@pytest.mark.parametrize("label", ["", "All", "Summe"])
@pytest.mark.parametrize("rows", [5, 500])
@pytest.mark.parametrize("centre", [0, 10])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_row_of_totals(label, rows, centre, is_first, read):
    data = pd.DataFrame(np.random.default_rng(0).normal(centre, 3, (rows, 3)), columns=list("yuv"))
    parts = [data.assign(town="Bern"), data.sum().to_frame().T.assign(town=label)]
    text = pd.concat(parts[::-1] if is_first else parts).to_csv(index=False, float_format="%.2f")
    with pytest.raises(cf.DataError, match=f"Row {2 if is_first else rows + 2}, column 'y' holds .*sum up"):
        read(text, exclude="town")


@pytest.mark.parametrize(
    "text",
    [
        GERMAN + "2700;141,7\n",
        "y,u,rate\n81.25,425,0.5\n119.5,610,0.7\n70.75,382,0.3\n271.5,1417,0.5\n",
        "y,u\n81.25,425\n119.5,\n70.75,382\n55,100\n326.5,907\n",
    ],
)
def test_totals_of_few_rows_or_some_columns(text, read):
    with pytest.raises(cf.DataError, match="sum up"):
        read(text, drop_missing=True)


def sales(rows=30):
    numbers = np.random.default_rng(0).normal(50, 9, (rows, 2)).round(1)
    return pd.DataFrame(numbers, columns=["y", "u"]).assign(town=np.resize(["Bern", "Oslo", "Rome"], rows))


@pytest.mark.parametrize("options", [{}, {"exclude": "town"}])
@pytest.mark.parametrize(
    "footer", [["Mean", "SD"], ["Median"], ["Average", "Std. Dev.", "Min", "Max", "N"], ["mean", "std", "25%", "max"]]
)
def test_a_footer_of_statistics(footer, options, read):
    text = sales().to_csv(index=False) + "".join(f"{50 - i},{49 - i},{label}\n" for i, label in enumerate(footer))
    with pytest.raises(cf.DataError, match=f"Row 32, column 'town' holds '{footer[0]}'.*sum up"):
        read(text, **options)


@pytest.mark.parametrize("options", [{}, {"exclude": "town"}])
@pytest.mark.parametrize("label", ["Subtotal", "Total", "{} Total", "Total {}"])
def test_subtotals_between_the_rows(label, options, read):
    parts = []
    for town, rows in sales().groupby("town"):
        parts += [rows, rows[["y", "u"]].sum().to_frame().T.assign(town=label.format(town))]
    with pytest.raises(cf.DataError, match=r"Row 12, column 'town' holds .*sum up"):
        read(pd.concat(parts).to_csv(index=False, float_format="%.1f"), **options)


@pytest.mark.parametrize("labels", [["Partial", "Total"], ["ND", "SD"], ["Ann", "Max"], ["Good", "Average"]])
def test_labels_that_only_look_like_summaries(labels, read):
    assert len(read(sales().assign(town=labels * 15).to_csv(index=False)).b) == 30


def test_sums_by_chance_are_data(read):
    rng = np.random.default_rng(0)
    doubling = 2 ** np.arange(30)
    tables = [np.c_[doubling, 3 * doubling], [[1, 2], [2, 4], [3, 6]], np.zeros((9, 2)), np.eye(5)]
    tables += [rng.integers(low, 4, (rows, 2)) for low in (-3, 0) for rows in (4, 6, 50) for _ in range(20)]
    for values in tables:
        assert len(read(pd.DataFrame(values, dtype=int).add_prefix("c").to_csv(index=False)).b) == len(values)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("y,u\n1,2,500\n2,3,100\n3,1,250\n4,2,000\n", "2,500"),
        ("y,u\n1,2,5\n2,3,1\n3,1,25\n", "2,5"),
        ("y,u\n1,2,500.5\n2,3,100.25\n", "2,500.5"),
        ("town,u\nOslo,2,500\nBern,3,100\n", "2,500"),
        ("y u\n1 2 500\n2 3 100\n", "2 500"),
    ],
)
def test_a_split_number_is_not_taken_for_a_row_name(text, value, read):
    with pytest.raises(cf.DataError, match=rf"Row 2.*'{value}' may be one number.*row\.names"):
        read(text)


@pytest.mark.parametrize("text", ["row.names,y,u\n1,2,500\n2,3,100\n", '"y","u"\n"1",2,500\n"2",3,100\n'])
def test_row_names_that_are_beyond_doubt(text, read):
    table = read(text, "y")
    assert (table.b.tolist(), table.A.values.tolist()) == ([2, 3], [[500], [100]])


def repeated(labels):
    return "y,u\n" + "".join(f"{i % 7},{label}\n" for i, label in enumerate(labels * 9))


@pytest.mark.parametrize("cells", [["1.5K", "2M"], ["$1B", "$2B"], ["1:30", "2:45"], ["5 mg", "9 mg"], ["5%", "9%"]])
def test_a_few_numbers_with_units(cells, read):
    with pytest.raises(cf.DataError, match=r"Row 2, column 'u'.*not a plain number.*--categorical u"):
        read(repeated(cells))
    assert read(repeated(cells), categorical="u").names == (f"u={cells[1]}",)


@pytest.mark.parametrize("labels", [["1st", "2nd"], ["<=50K", ">50K"], ["18-25", "26-40"], ["3a", "3b"]])
def test_ranks_and_bands_are_labels(labels, read):
    assert read(repeated(labels)).names == (f"u={labels[1]}",)
