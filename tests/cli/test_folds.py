"""Folds in time order and by group, the one-standard-error fit, and signs, on the command line."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, TimeSeriesSplit, cross_val_score

import convexfit as cf
from tests.cli.test_commands import A, b
from tests.cli.test_commands import run as run

FIRMS = np.arange(40) % 4
RIDGE = "-t y --model ridge --lams 3 --folds 4 --json"


@pytest.fixture(autouse=True)
def panel(run):
    """The rows of data.csv in another order, and one more whose firm and times are missing."""
    days = pd.date_range("2023-12-20", periods=40).strftime("%Y-%m-%d")
    frame = pd.read_csv("data.csv").assign(firm=FIRMS, day=days, t=2.5 * np.arange(40) - 7)
    pd.concat([frame.sample(frac=1, random_state=0), frame[:1][list("yuvw")]]).to_csv("panel.csv", index=False)


def error(model, folds, groups=None):
    return -cross_val_score(model, A, b, groups=groups, cv=folds, scoring="neg_mean_squared_error").mean()


@pytest.mark.parametrize(
    "words",
    ["data.csv --time-order", "panel.csv --time day --exclude firm,t", "panel.csv --time t --exclude firm,day"],
)
def test_folds_in_time_order(words, run):
    done = run(f"cv {words} {RIDGE} --drop-missing").data
    assert done["scores"] == pytest.approx([error(Ridge(3), TimeSeriesSplit(4))])
    assert list(done["coef"]) == list("uvw") and done["folds"] == "4-fold cross-validation in time order"


def test_folds_and_resamples_by_group(run):
    file = "panel.csv --groups firm --exclude day,t --drop-missing"
    assert run(f"cv {file} {RIDGE}").data["scores"] == pytest.approx([error(Ridge(3), LeaveOneGroupOut(), FIRMS)])
    baseline = run(f"cv {file} -t y --model l2 --folds 4 --json --plot cv.svg").data
    assert baseline["scores"] == pytest.approx([error(LinearRegression(), LeaveOneGroupOut(), FIRMS)])
    assert "20 resamples of 4 groups" in run(f"fit {file} -t y --bootstrap 20").out


def test_the_fit_within_one_standard_error_is_printed_and_saved(run):
    done = run("cv data.csv -t y --model ridge --one-se --save fit.json --json").data
    assert done["spec"]["lam"] == done["lam_1se"] > done["lam"]
    for coef in list(done["coef"].values()), cf.load_fit("fit.json").coef:
        assert coef == pytest.approx(Ridge(done["lam_1se"]).fit(A, b).coef_)


def test_nonneg(run):
    done, right = run("fit data.csv -t y --nonneg --json").data, LinearRegression(positive=True).fit(A, b)
    assert list(done["coef"].values()) == pytest.approx(right.coef_) and done["active"]
    assert [each["price"] for each in done["constraints"]] == pytest.approx(2 * (right.predict(A) - b) @ A, abs=1e-9)


@pytest.mark.parametrize("command", ["fit", "cv -m ridge --lams 0", "fit --bootstrap 20"])
def test_nonneg_leaves_labels_free(command, run):
    y = A[:, 0] - A[:, 1] - 3 * (FIRMS == 1)
    pd.DataFrame({"y": y, "u": A[:, 0], "v": A[:, 1], "firm": FIRMS}).to_csv("firms.csv", index=False)
    done = run(f"{command} firms.csv -t y --categorical firm --nonneg --json").data
    X = np.column_stack([A[:, :2], np.eye(4)[FIRMS, 1:], np.ones(40)])
    right = lsq_linear(X, y, ([0, 0, *[-np.inf] * 4], np.inf), "bvls").x
    assert [*done["coef"].values(), done["intercept"]] == pytest.approx(right) and right[2] < -1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-m ridge --time-order --groups firm", "Give one of them"),
        ("-m ridge --groups firm --folds loo", "needs a number of folds"),
        ("-m ridge --groups firm", "10 folds need as many groups; got 4"),
        ("-m ridge --time firm", "need 11 times; got 4"),
        ("-m ridge --groups frim", "Did you mean 'firm'"),
        ("-m ridge --categorical u,v --nonneg", "only labels"),
        ("-m l1 --one-se", "has no penalty"),
        ("", "has no penalty"),
    ],
)
def test_mistakes(words, message, run):
    done = run(f"cv panel.csv -t y --features u,v --drop-missing {words}")
    assert done.code == 2 and message in done.err


def test_dates_with_two_readings_are_refused(run):
    pd.read_csv("data.csv")[:9].assign(day=[f"0{day}/02/2024" for day in range(1, 10)]).to_csv("days.csv", index=False)
    assert "row 2 holds '01/02/2024'" in run("cv days.csv -t y -m ridge --time day --folds 2").err
