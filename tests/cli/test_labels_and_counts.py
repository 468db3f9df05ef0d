"""The command line on labels and counts."""

import csv
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm

import convexfit as cf
from tests.cli.test_commands import run as run
from tests.samples import labels_and_counts

A, LABELS, COUNTS, _ = labels_and_counts()
FILE = "cases.csv --features u,v,w"


@pytest.fixture(autouse=True)
def cases(run):
    rows = np.c_[A, LABELS, COUNTS, 1 * (LABELS == "ill"), 1 * (A[:, 0] > 0)]
    np.savetxt("cases.csv", rows, "%s", ",", header="u,v,w,state,visits,ill,sign", comments="")


@pytest.mark.parametrize(("column", "classes"), [("state", ["healthy", "ill"]), ("ill", [0, 1])])
def test_probabilities_and_labels(column, classes, run):
    right = sm.Logit(LABELS == "ill", sm.add_constant(A)).fit(disp=0).predict()
    done = run(f"fit {FILE} -t {column} --model logistic --save fit.json --plot fit.png --json")
    assert done.data["classes"] == classes and Path("fit.png").exists()
    rows = list(csv.DictReader(run("predict fit.json cases.csv").out.splitlines()))
    assert [row["label"] for row in rows] == [str(classes[int(p >= 0.5)]) for p in right]
    assert run("predict fit.json cases.csv --json").data["probabilities"] == pytest.approx(right)
    assert run(f"verify {FILE} -t {column} --model logistic --answer fit.json").code == 0


def test_rates(run):
    right = sm.GLM(COUNTS, sm.add_constant(A), sm.families.Poisson()).fit().predict()
    assert run(f"fit {FILE} -t visits --model poisson --save fit.json").code == 0
    assert run("predict fit.json cases.csv --json").data["predictions"] == pytest.approx(right)


def test_a_penalty_joins_any_loss(run):
    done = run(f"fit {FILE} -t state --model hinge --penalty elastic-net --l1-ratio 0.2 --lam 3 --save fit.json --json")
    assert cf.Spec.from_dict(done.data["spec"]) == cf.Spec(
        cf.Hinge(), cf.elastic_net(1, 0.2).penalty, 3, intercept=True
    )
    assert run("predict fit.json cases.csv").out.startswith("row,prediction,label")
    done = run(f"fit {FILE} -t visits --model huber --delta 2 --penalty lasso --json")
    assert cf.Spec.from_dict(done.data["spec"]) == cf.Spec(cf.Huber(2), cf.Norm1(), intercept=True)


def test_cv_by_auc(run):
    done = run(f"cv {FILE} -t state --model logistic --penalty lasso --score auc --folds 3 --lams 99,1 --json")
    right = cf.cross_validate(
        cf.Spec(cf.Logistic(), cf.Norm1(), intercept=True), A, LABELS, lams=1, folds=3, score="auc"
    )
    assert done.data["scores"] == pytest.approx([0.5, *right.scores]) and done.data["lam"] == 1


def test_a_bootstrap(run):
    found = run(f"fit {FILE} -t state --model logistic --bootstrap 10 --json").data["bootstrap"]
    assert (found["failed"], found["no_optimum"], found["one_class"]) == (0, 0, 0) and found["standard_error"]["u"] > 0


@pytest.mark.parametrize(
    ("words", "code", "line"),
    [
        ("fit -t sign --model logistic", 3, "--penalty ridge with a small --lam"),
        ("fit -t state --model poisson", 2, "needs counts"),
        ("fit -t visits --model logistic", 2, "two classes"),
        ("fit -t state --model logistic --lam 2", 2, "add --penalty"),
        ("path -t state --model logistic", 2, "add --penalty"),
        ("fit -t state --model ridge --penalty lasso", 2, "has a penalty already"),
        ("fit -t state --model hinge --penalty laso", 2, "Did you mean 'lasso'"),
    ],
)
def test_an_error_is_one_line(words, code, line, run):
    done = run(f"{words} {FILE}")
    assert (done.code, done.out, done.err.count("\n")) == (code, "", 1) and line in done.err
