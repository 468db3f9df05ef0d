"""`convexfit grade`, on tables as graders save them."""

import csv
import json

import pytest

from convexfit.cli import main

DATA = "u,v,y\n1,0,4\n2,1,5\n1,3,7\n"


@pytest.fixture
def grade(tmp_path, capsys):
    def run(table, *options, model=("--no-intercept",)):
        (tmp_path / "data.csv").write_text(DATA)
        (tmp_path / "class.csv").write_text(table, "utf-8")
        files = [str(tmp_path / "data.csv"), "--answers", str(tmp_path / "class.csv")]
        code = main(["grade", *files, "-t", "y", "--model", "ridge", "--lam", "0.1", *model, *options])
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return run


def verdicts(run):
    code, text = run
    assert code == 0, text
    return {each["name"]: each["verdict"] for each in json.loads(text)["answers"]}


@pytest.mark.parametrize(
    "table",
    [
        "name,u,v\n007,2.24,1.46\nNA,2.29,1.46\n",
        "Homework 3\n\nStudent;V;email;U\n007;1,46;a@b;2,24\n\nNA;1,46;c@d;2,29\n",
        "id,first,second\n007,8210/3661,1.46\nNA,2.29,1.46\n",
        "007,2.24,1.46\nNA,2.29,1.46\n",
    ],
)
def test_tables_as_people_save_them(grade, table):
    assert verdicts(grade(table, "--decimals", "2", "--json")) == {"007": "optimal", "NA": "suboptimal"}


def test_a_malformed_answer_is_a_row_and_names_stay_text(grade, tmp_path):
    table = "name,u,v\n=1+1,2.243,1.464\nbo,two,1.5\ncy,,\ndi,2.243,\n\x1b[2Jed,2.24,1.46\n"
    code, text = grade(table, "--digits", "4", "-o", str(tmp_path / "out.csv"))
    assert code == 0 and "\x1b" not in text and "pass --decimals 2" in text
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines()))
    assert [row["verdict"] for row in rows] == ["optimal", "malformed", "malformed", "malformed", "suboptimal"]
    assert (rows[0]["name"], rows[1]["remark"]) == ("'=1+1", "u holds 'two', which is not a number.")


def test_the_solution_can_stay_hidden(grade):
    assert "4.84" not in grade("name,u,v\nann,1,1\n", "--no-reveal", "--json")[1]


@pytest.mark.parametrize(
    "table, message",
    [
        ("name,u\nann,1\n", "a column for each of u, v"),
        ("name,v,w\nann,1,2\n", "a column for each of u, v"),
        ("u,v\n1,2\n", "names first"),
        ("intercept,u,v,name\n0,1,2,ann\n", "names first"),
        ("name,u,v\nann,1,2\nann,3,4\n", "More than one row is named 'ann'"),
        ("name,u,v\nann,1,2\nbo,3,4\nClass average,2,3\nSD,1,1\n", "Row 4, column 'name' holds 'Class average'"),
        ("name,u,v\nann,2.24,1.46\nbo,2.29,1.46\ncy,2.1,1.5\n,6.63,4.42\n", "sum up the other rows"),
        ("name;u;v\nann;2.243;1.464\n", "--answers-decimal"),
    ],
)
def test_an_unclear_table_is_named(grade, table, message):
    code, text = grade(table)
    assert (code, message in text) == (2, True), text


def test_an_intercept_is_not_guessed(grade):
    assert "column 'intercept'" in grade("name,u,v\nann,1,2\n", model=())[1]
    assert verdicts(grade("name,u,v,Intercept\nann,0.0,0.98,4.0\n", "--decimals", "1", "--json", model=())) == {
        "ann": "optimal"
    }


@pytest.mark.parametrize("first", ["8210/3661,5360/3661", "8210/3661,1.464"])
def test_a_first_row_of_fractions_is_no_header(grade, first):
    found = verdicts(grade(f"Al,{first}\nCy,2.286,1.457\n", "--decimals", "3", "--json"))
    assert found == {"Al": "optimal", "Cy": "suboptimal"}
