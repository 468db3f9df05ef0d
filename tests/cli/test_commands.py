"""The command line, run in this process except where a fresh one is the point."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from sklearn.linear_model import Lasso, RidgeCV

import convexfit as cf
from convexfit.cli import main
from tests.samples import TINY_RIDGE, labels_and_counts, noisy

TINY = "tiny.csv -t y --model ridge --lam 0.1 --no-intercept"
A, b = noisy(40, 3)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("tiny.csv").write_text("y,u,v\n4,1,0\n5,2,1\n7,1,3\n")
    np.savetxt("data.csv", np.column_stack([b, A]), delimiter=",", header="y,u,v,w", comments="")

    def call(words, *more):
        code = main([*words.split(), *more])
        out, err = capsys.readouterr()
        data = json.loads(out, parse_constant=pytest.fail) if "--json" in words and out else None
        return SimpleNamespace(code=code, out=out, err=err, data=data)

    return call


@pytest.mark.parametrize("solver", ["auto", "scs"])
def test_fit(solver, run):
    done = run(f"fit {TINY} --solver {solver} --json")
    assert (done.code, done.err, done.data["verdict"], done.data["intercept"]) == (0, "", "optimal", 0)
    assert done.data["coef"] == pytest.approx(dict(zip("uv", TINY_RIDGE, strict=True)))
    assert cf.Spec.from_dict(done.data["spec"]) == cf.ridge(0.1)


@pytest.mark.parametrize(
    ("words", "spec"),
    [
        ("", cf.l2_regression(intercept=True)),
        ("-m L1", cf.l1_regression(intercept=True)),
        ("-m linf --no-intercept", cf.linf_regression()),
        ("-m lasso --lam 3 --standardize", cf.lasso(3, intercept=True, standardize=True)),
        ("-m elastic_net --l1-ratio 0.2", cf.elastic_net(1, 0.2, intercept=True)),
        ("-m quantile --tau 0.9", cf.quantile_regression(0.9, intercept=True)),
        ("-m huber --delta 2", cf.Spec(cf.Huber(2), intercept=True)),
        ("--spec silent.toml", cf.lasso(2, intercept=True)),
        ("--spec silent.toml --no-intercept --lam 0", cf.lasso(0)),
        ("--spec explicit.json", cf.ridge()),
    ],
)
def test_models(words, spec, run):
    Path("silent.toml").write_text('loss = "SumSquares"\npenalty = "Norm1"\nlam = 2')
    cf.save_spec(cf.ridge(), "explicit.json")
    assert cf.Spec.from_dict(run(f"fit data.csv -t y {words} --json").data["spec"]) == spec


def test_a_weight_of_two_is_the_row_twice(run):
    Path("weighted.csv").write_text('y,"u, in m",note,n\n4,1,,2\n5,2,x,1\n9,3,,1\n')
    Path("twice.csv").write_text("4,1\n4,1\n5,2\n9,3\n")
    weighted = run("fit weighted.csv -t y --weights n --json --features", '"u, in m"').data
    assert weighted["objective"] == pytest.approx(run("fit twice.csv -t 0 --json").data["objective"])


def test_path(run):
    done = run("path data.csv -t y -m lasso --lams 1,30 --json -o path.csv")
    expected = [Lasso(lam / 2 / len(b), tol=1e-12).fit(A, b).coef_ for lam in (1, 30)]
    assert np.allclose(done.data["coefs"], expected)
    assert np.loadtxt("path.csv", delimiter=",", skiprows=1)[:, 3:].tolist() == done.data["coefs"]


def test_cv_then_predict(run):
    done = run("cv data.csv -t y -m ridge --lams 0.1,3,300 --folds loo --json --save fit.json")
    expected = RidgeCV([0.1, 3, 300]).fit(A, b)
    assert (done.data["lam"], done.data["verdict"]) == (expected.alpha_, "optimal")
    assert run("predict fit.json data.csv --json").data["predictions"] == pytest.approx(expected.predict(A))


def test_cv_scores_by_the_specs_loss(run):
    spec = cf.Spec(cf.Quantile(0.9), cf.Norm1(), intercept=True)
    cf.save_spec(spec, "spec.toml")
    done = run("cv data.csv -t y --spec spec.toml --lams 0.1,3 --folds 3 --json -o curve.csv")
    expected = cf.cross_validate(spec, A, b, lams=[0.1, 3], folds=3, score="loss")
    assert done.data["score"] == "loss" and done.data["scores"] == pytest.approx(expected.scores)
    assert Path("curve.csv").read_text().startswith("lam,loss,")


def test_predicting_labels_around_a_dropped_row(run):
    Path("labels.csv").write_text("y,x\nno,1\nno,2\nyes,\nyes,8\nyes,9\n")
    assert "Dropped 1 row" in run("fit labels.csv -t y --drop-missing --save fit.json").out
    done = run("predict fit.json labels.csv --drop-missing")
    rows = [(row["row"], row["label"]) for row in csv.DictReader(done.out.splitlines())]
    assert rows == [("2", "no"), ("3", "no"), ("5", "yes"), ("6", "yes")] and "Dropped 1 row" in done.err


def test_compare(run):
    rows = run(f"compare {TINY} --solver scs,osqp --refine --json").data["solvers"]
    assert [(row["solver"], row["verdict"]) for row in rows] == [("SCS", "optimal"), ("OSQP", "optimal")]
    [row] = run(f"compare {TINY} --solver scs --accuracy 1e-3 --repeats 2 --json").data["solvers"]
    assert row["settings"] == {"eps_abs": 1e-3, "eps_rel": 1e-3} and row["spread"] >= 0


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("--coef {},{}".format(*TINY_RIDGE), 0),
        ("--coef v={1},u={0}".format(*TINY_RIDGE), 0),
        ("--coef 2.24,1.46 --decimals 2", 0),
        ("--coef 2.24,1.46", 1),
        ("--coef -1,1.46 --decimals 2", 1),
        ("--coef 2.24", 2),
        ("--coef u=2.24", 2),
        ("--coef u=1,u=2,v=1", 2),
        ("--coef 1,two", 2),
        ("", 2),
    ],
)
def test_verify_can_be_scripted(answer, code, run):
    assert run(f"verify {TINY} {answer}").code == code


def test_verify_names_the_convention_behind_a_wrong_answer(run):
    halved = cf.solve(cf.ridge(0.2), [[1, 0], [2, 1], [1, 3]], [4, 5, 7]).coef
    done = run("verify {} --coef {},{} --json".format(TINY, *halved))
    assert (done.code, done.data["verdict"]) == (1, "suboptimal")
    assert done.data["matches"][0]["lam"] == pytest.approx(0.2, rel=1e-4)


def test_verify_reads_whatever_fit_writes(run):
    Path("printed.json").write_text(run("fit data.csv -t y -m l1 --json --save saved.json -o written.csv").out)
    for name in ("printed.json", "saved.json", "written.csv"):
        assert run(f"verify data.csv -t y -m l1 --answer {name}").code == 0
        assert run(f"verify data.csv -t y -m l2 --answer {name}").code == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.txt", "{}\n{}"),
        ("x.txt", "{} {}"),
        ("x.csv", "v,u\n{1},{0}"),
        ("x.csv", "coef\n{}\n{}"),
        ("x.json", "[{}, {}]"),
    ],
)
def test_verify_reads_a_plain_answer(name, text, run):
    Path(name).write_text(text.format(*TINY_RIDGE))
    assert run(f"verify {TINY} --answer {name}").code == 0


@pytest.mark.parametrize(
    "command", ["fit", "compare --solver scs", "path", "cv --folds 3", "verify --coef 1,1,1 --intercept 0"]
)
def test_each_command_reports_and_plots_with_names_as_text(command, run, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "120")
    names = "[/red],$\\oops{$,=1+\x1b[2J"
    Path("data.csv").write_text(Path("data.csv").read_text().replace("u,v,w", names))
    done = run(f"{command} data.csv -t y -m lasso --plot plot.png")
    assert (done.err, Path("plot.png").read_bytes()[:4]) == ("", b"\x89PNG")
    assert "minimise" in done.out and "objective" in done.out and "optimal" in done.out and "\x1b[2J" not in done.out
    assert "[/red]" in done.out or command.split()[0] not in ("fit", "cv")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit absent.csv -t y", "absent.csv: No such file"),
        ("fit . -t y", "."),
        ("fit data.csv", "--target"),
        ("fit data.csv -t yy", "Did you mean 'y'"),
        ("fit data.csv -t 9", "from 0 to 3"),
        ("fit data.csv -t y -m laso", "Did you mean 'lasso'"),
        ("fit data.csv -t y -m l1 --lam 1", "has none"),
        ("fit data.csv -t y -m ridge --lam -1", "at least 0"),
        ("fit data.csv -t y -m ridge --lam big", "--lam"),
        ("fit data.csv -t y -m ridge --tau 0.5", "does not apply"),
        ("fit data.csv -t y -m ridge --spec s.toml", "whole model"),
        ("fit data.csv -t y --solver nope", "SCS"),
        ("fit data.csv -t y --encoding nope", "nope"),
        ("fit data.csv -t y --save ./data.csv", "is an input"),
        ("fit data.csv -t y -o data.csv", "is an input"),
        ("fit data.csv -t y --save tiny.csv", "not a saved fit"),
        ("fit data.csv -t y --save no/fit.json", "no folder"),
        ("fit data.csv -t y --plot plot.doc", ".png"),
        ("path data.csv -t y -m l1", "no penalty"),
        ("cv data.csv -t y -m ridge --lam 1", "--lams"),
        ("cv tiny.csv -t y -m ridge", "3 rows"),
        ("verify tiny.csv -t y --coef 1,2", "--intercept"),
        ("predict data.csv tiny.csv", "not valid JSON"),
        ("fitt", "fitt"),
    ],
)
def test_a_mistake_gets_one_line(words, message, run):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(f"{words} --json")
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1) and message in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_conflicting_constraints(run):
    cf.save_spec(cf.l1_regression(constraints=[cf.Bounds(lower=1), cf.SumTo(1)]), "spec.toml")
    done = run("fit tiny.csv -t y --spec spec.toml")
    assert done.code == 3 and "u ≥ 1" in done.err


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (MemoryError, 3), (ZeroDivisionError, 3)])
def test_no_failure_shows_a_traceback_or_passes_for_a_wrong_answer(error, code, run, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(cf, "solve", fail)
    done = run(f"fit {TINY}")
    assert done.code == code and "Traceback" not in done.err


def test_demo(run):
    done = run("demo")
    assert (done.code, done.err) == (0, "") and len(done.out.splitlines()) < 50 and "failed" not in done.out
    assert all(word in done.out for word in ("SCS", "OSQP", "linf", "lasso", f"{TINY_RIDGE[0]:.10f}"))


def test_help_imports_no_solver():
    heavy = {"cvxpy", "numba", "numpy", "scipy", "pandas", "matplotlib", "highspy"}
    code = "import sys; from convexfit.cli import main; main(['--help']); main(['cv', '--help']); "
    code += f"print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).splitlines()[-1] == b"set()"


def test_json_stands_alone_on_a_legacy_console(run):
    words = [sys.executable, "-m", "convexfit.cli", "fit", *TINY.split(), "--solver", "osqp", "--json"]
    done = subprocess.run(words, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr, json.loads(done.stdout)["solver"]) == (0, b"", "OSQP")


def test_the_manuals_commands(run):
    np.savetxt(
        "cases.csv", np.column_stack(labels_and_counts()[:3]), "%s", ",", header="u,v,w,state,visits", comments=""
    )
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
    lines = [line.removeprefix("convexfit ") for line in page.splitlines() if line.startswith("convexfit ")]
    assert len(lines) > 5 and [run(line).code for line in lines] == [0] * len(lines)


@pytest.mark.parametrize("names", [5, ["v"], ["u", "u"], [[1], [2]]])
def test_an_answer_with_damaged_names(names, run):
    Path("answer.json").write_text(json.dumps({"coef": list(TINY_RIDGE), "names": names}))
    assert run(f"verify {TINY} --answer answer.json").code == 2


def test_a_prediction_of_zero_is_the_second_label(run):
    Path("labels.csv").write_text("y,u\nno,-1\nyes,1\nno,0\nyes,2\n")
    run("fit labels.csv -t y --no-intercept --save fit.json")
    assert run("predict fit.json labels.csv --json").data["labels"] == ["no", "yes", "yes", "yes"]


def test_a_time_limit_is_explained_in_the_command_lines_terms(run):
    done = run("fit data.csv -t y -m l1 --time-limit 1e-9")
    assert done.code == 3 and done.err.endswith("Raise --time-limit.\n")


def test_a_sparse_matrix_through_every_command(run):
    X = scipy.sparse.csc_array(A * (abs(A) > 1))
    scipy.io.savemat("data.mat", {"X": X, "y": b})
    for command in ("path", "cv", "compare --solver SCS", "fit --save fit.json", "verify --answer fit.json"):
        assert run(f"{command} data.mat -t y -m lasso").code == 0
    expected = cf.solve(cf.lasso(intercept=True), X, b).predict(X)
    assert run("predict fit.json data.mat --json").data["predictions"] == pytest.approx(expected)


@pytest.mark.parametrize("targets", ["-t y -t W", "-t y,3"])
def test_several_targets(targets, run):
    done = run(f"fit data.csv {targets} --json --output all.csv --plot all.png")
    right = np.linalg.lstsq(np.c_[A[:, :2], np.ones(40)], np.c_[b, A[:, 2]])[0].T
    assert done.data["target"] == [each["target"] for each in done.data["fits"]] == ["y", "w"]
    assert np.array([[*each["coef"].values(), each["intercept"]] for each in done.data["fits"]]) == pytest.approx(right)
    header, _, last = csv.reader(Path("all.csv").read_text().splitlines())
    assert header == ["fit", "objective", "(intercept)", "u", "v"] and float(last[3]) == pytest.approx(right[1, 0])


def test_a_target_may_hold_a_comma(run):
    Path("comma.csv").write_text('"a,b",a,b\n4,1,0\n5,2,1\n7,1,3\n1,1,1\n')
    assert run("fit comma.csv -t a,b --json").data["target"] == "a,b"


def test_quantiles_with_error_bars(run):
    done = run(
        "fit data.csv -t y -m quantile --tau 0.25 --tau 0.75 --bootstrap 30 --level 0.8 --seed 3 --json -o q.csv"
    )
    right = cf.bootstrap(cf.quantile_regression(0.75, intercept=True), A, b, resamples=30, level=0.8, seed=3)
    assert [done.data["fits"][1]["bootstrap"]["lower"][name] for name in "uvw"] == pytest.approx(right.lower)
    assert len(Path("q.csv").read_text("utf-8").splitlines()) == 1 + 2 * 4
    assert "standard error" in run("fit data.csv -t y --bootstrap 30 --save fit.json --plot bars.svg").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cv data.csv -t y,u -m ridge", "Only `fit` takes several targets"),
        ("compare data.csv -t y -m quantile --tau 0.1,0.2", "Only `fit` takes several quantiles"),
        ("fit data.csv -t y,u --save fit.json", "--save is for one fit"),
        ("fit data.csv -t y,0", "twice"),
        ("fit data.csv -t y --level 0.9", "Add --bootstrap"),
    ],
)
def test_mistakes_with_many_fits(words, message, run):
    done = run(words)
    assert done.code == 2 and message in done.err
