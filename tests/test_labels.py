"""A labelled object is matched by its labels or refused. References come from NumPy and SciPy on plain arrays."""

import dataclasses
import json

import cvxpy as cp
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from sklearn.model_selection import GroupKFold

import convexfit as cf
from convexfit.data.inputs import prepare
from convexfit.estimators import ConvexRegressor, ConvexRegressorCV
from convexfit.selection.folds import Rows

RNG = np.random.default_rng(0)
A = RNG.normal(size=(12, 3))
b = A @ [3, 2, 4] + 0.3 * RNG.normal(size=12)
BEST = np.linalg.lstsq(A, b)[0]
UPPER = np.array([1, np.inf, 2])
CAPPED = lsq_linear(A, b, (-np.inf, UPPER), method="bvls").x
L, W = np.array([[1.0, -2, 0], [0, 1, 3]]), np.array([5.0, 0.5])
NAMES = [
    [2021, 2022, 2023],
    [1, 2, 3],
    [30, 20, 10],
    [0.5, 1.5, 2.5],
    ["tv", 7, "web"],
    pd.date_range("2020-01-01", periods=3),
    pd.period_range("2020", periods=3, freq="Y"),
    pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
]
SHUFFLE = RNG.permutation(12)


def ridged(operator, weights):
    return np.linalg.solve(A.T @ A + operator.T @ (weights[:, None] * operator), A.T @ b)


def coef(data, penalty=None, constraints=()):
    """The answer, which the spec must give again after a trip through JSON."""
    spec = cf.Spec(cf.SumSquares(), penalty, constraints=constraints)
    found = cf.solve(spec, data, b).coef
    stored = cf.Spec.from_dict(json.loads(json.dumps(spec.to_dict())))
    assert stored == spec
    assert cf.solve(stored, data, b).coef == pytest.approx(found)
    return found


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(NAMES), st.permutations(range(3)))
def test_the_order_of_labelled_arguments_does_not_matter(names, order):
    frame, weights, grid = pd.DataFrame(A, columns=names), np.array([9.0, 0, 2]), np.array([0.0, 1, 5])

    def series(numbers):
        return pd.Series(numbers, frame.columns).iloc[order]

    assert coef(frame, constraints=cf.Bounds(upper=series(UPPER))) == pytest.approx(CAPPED)
    assert coef(frame, cf.SumSquares(weights=series(weights))) == pytest.approx(ridged(np.eye(3), weights))
    assert coef(frame, cf.SumSquares(operator=series(L[0]))) == pytest.approx(ridged(L[:1], np.ones(1)))
    operator = pd.DataFrame(L, columns=frame.columns).iloc[:, order]
    assert coef(frame, cf.SumSquares(operator=operator, weights=W)) == pytest.approx(ridged(L, W))
    slopes = np.diff(np.eye(3), axis=0) / np.diff(grid)[:, None]
    smooth = cf.SumSquares(operator=cf.Difference(1, series(grid)))
    assert coef(frame, smooth) == pytest.approx(ridged(slopes, np.ones(2)))
    for answer in series(BEST), series(BEST).to_frame(), series(BEST).to_frame().T, series(BEST).to_dict():
        assert cf.verify(cf.l2_regression(), frame, b, answer, explain=False).coef == pytest.approx(BEST)
    fit = cf.solve(cf.l2_regression(), frame, b)
    assert fit.predict(frame.iloc[:, order]) == pytest.approx(A @ BEST)
    assert fit.predict(series(A[0])) == pytest.approx([A[0] @ BEST])


def test_columns_without_names_answer_to_their_positions():
    assert coef(A, constraints=cf.Bounds(upper=pd.Series({2: 2, 0: 1}))) == pytest.approx(CAPPED)
    assert cf.verify(cf.l2_regression(), A, b, pd.Series(BEST).sort_values())


@pytest.mark.parametrize("names", [None, [2021, 2022, 2023], [1, 2, 3], [0, 1, 2], list("uvw")])
def test_a_default_index_stands_for_positions(names):
    data = A if names is None else pd.DataFrame(A, columns=names)
    assert cf.Bounds(upper=pd.Series(UPPER)) == cf.Bounds(upper=UPPER)
    assert coef(data, constraints=cf.Bounds(upper=pd.Series(UPPER))) == pytest.approx(CAPPED)
    assert coef(data, cf.SumSquares(operator=pd.DataFrame(L), weights=pd.Series(W))) == pytest.approx(ridged(L, W))
    assert cf.verify(cf.l2_regression(), data, b, pd.Series(BEST))


@pytest.mark.parametrize(
    "parts",
    [
        {"constraints": dataclasses.replace(cf.Bounds(upper=pd.Series(UPPER)), lower=0)},
        {"constraints": cf.Linear(pd.Series(L[0]), 0)},
        {"penalty": 2 * cf.Norm1(weights=pd.Series([1, 2, 3]))},
        {"penalty": cf.Norm1(operator=pd.DataFrame(L))},
        {"penalty": cf.Norm1(operator=cf.Difference(1, pd.Series([0, 1, 5])))},
    ],
)
def test_a_default_index_is_ambiguous_beside_the_same_labels_in_another_order(parts):
    with pytest.raises(cf.SpecError, match="may be positions or the labels 2, 0, 1"):
        cf.solve(cf.Spec(cf.SumSquares(), **parts), pd.DataFrame(A, columns=[2, 0, 1]), b)


def test_a_number_that_is_no_position_is_a_name():
    frame = pd.DataFrame(A, columns=NAMES[0])
    assert coef(frame, constraints=cf.Bounds(upper={2023: 2, 2021: 1})) == pytest.approx(CAPPED)
    assert coef(frame, constraints=cf.Bounds(upper=[2, 1], on=frame.columns[[2, 0]])) == pytest.approx(CAPPED)


def test_a_grid_from_another_table_is_taken_in_order():
    grid = pd.Series([0.0, 1, 5], [17, 2, 9])
    assert coef(A, cf.SumSquares(operator=cf.Difference(1, grid))) == pytest.approx(
        ridged(np.array([[-1, 1, 0], [0, -0.25, 0.25]]), np.ones(2))
    )


@pytest.mark.parametrize("rows", [["p", "q"], [7, 3], [0, 1], [4, 4]])
def test_weights_and_limits_follow_the_rows_of_the_operator(rows):
    order = [0, 1] if rows == [4, 4] else [1, 0]
    operator = pd.DataFrame(L, rows)
    weights = pd.Series(W, rows).iloc[order]
    assert coef(A, cf.SumSquares(operator=operator, weights=weights)) == pytest.approx(ridged(L, W))
    assert L @ coef(A, constraints=cf.Linear(operator, weights, weights)) == pytest.approx(W)


def test_rows_that_are_left_out_have_no_limit():
    assert cf.Linear(pd.DataFrame(L, ["p", "q"]), upper={"q": 1}) == cf.Linear(L, upper=[np.inf, 1])


def test_other_libraries_labels():
    frame, backwards = pd.DataFrame(A, columns=list("uvw")), {"w": L[:, 2], "v": L[:, 1], "u": L[:, 0]}
    rows = [row for _, row in pd.DataFrame(backwards).iterrows()]
    for operator in pl.DataFrame(backwards), pa.table(backwards), xr.DataArray(pd.DataFrame(backwards)), rows:
        assert coef(frame, cf.SumSquares(operator=operator, weights=W)) == pytest.approx(ridged(L, W))
    upper = pd.Series(UPPER, list("uvw"))[::-1]
    for limit in xr.DataArray(upper), dd.from_pandas(upper, 1, sort=False):
        assert coef(frame, constraints=cf.Bounds(upper=limit)) == pytest.approx(CAPPED)
    answer = pd.Series(BEST, list("uvw"))[::-1]
    for form in xr.DataArray(answer), pl.DataFrame(answer.to_dict()):
        assert cf.verify(cf.l2_regression(), frame, b, form)


YEARS = pd.DataFrame(A, columns=NAMES[0])


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: coef(YEARS, constraints=cf.Bounds(pd.Series([0, 0, 0], [2, 1, 0]))), "column '0', which A lacks"),
        (lambda: coef(A, constraints=cf.Bounds(pd.Series([0, 0, 0], NAMES[0]))), "'2021', which A lacks"),
        (lambda: cf.Bounds(pd.Series([0, 1], [5, 5])), "more than once"),
        (lambda: cf.Linear(np.eye(2), pd.Series({2022: 0, 2021: 1})), "labelled as the operator's rows"),
        (lambda: cf.Linear(pd.DataFrame(L, ["p", "q"]), pd.Series({"p": 0, "r": 1})), "row 'r'"),
        (lambda: cf.Linear(pd.DataFrame(L, [1, 0]), pd.Series(W)), "may be positions"),
        (lambda: cf.Norm1(operator=pd.DataFrame(L, [1, 0]), weights={0: 2}), "may be positions"),
        (lambda: cf.Linear([YEARS.iloc[0], YEARS.iloc[1, ::-1]], 0), "labels of the first"),
        (lambda: coef(A, cf.Norm1(operator=L, weights=pd.Series(W, [1, 0]))), "no labels"),
        (lambda: coef(A, cf.GroupNorm([[0], [1, 2]], weights=pd.Series(W, [1, 0]))), "no labels"),
        (lambda: coef(YEARS, cf.Norm1(operator=cf.Difference(1, pd.Series([0, 1, 5], NAMES[0][::-1])))), "increasing"),
        (lambda: cf.verify(cf.ridge(), YEARS, b, pd.Series(BEST, [1, 2, 3])), "coef names '1'"),
        (lambda: cf.verify(cf.ridge(), YEARS, b, pd.Series([1, 2, 3, 4], [*NAMES[0], 2021])), "more than once"),
        (lambda: cf.verify(cf.ridge(), pd.DataFrame(A, columns=[2, 0, 1]), b, pd.Series(BEST)), "may be positions"),
        (lambda: cf.solve(cf.ridge(), A, b).predict(pd.DataFrame(A)[[2, 0, 1]]), "order is unclear"),
        (lambda: cf.solve(cf.ridge(), A, b).predict(pd.DataFrame(A, columns=["x1", "x0", "x2"])), "order is unclear"),
        (lambda: cf.between(pd.Series(W, ["p", "q"]), cp.Variable(2), pd.Series(W, ["q", "p"])), "another order"),
    ],
)
def test_what_cannot_be_matched_is_refused(call, words):
    with pytest.raises((cf.SpecError, cf.DataError), match=words):
        call()


def test_a_row_is_a_row_for_a_fit_to_one_column():
    fit = cf.solve(cf.l2_regression(), pd.DataFrame({"dose": [1.0, 2]}), [2, 4])
    assert fit.predict(pd.Series({"age": 50, "dose": 3})) == pytest.approx([6])
    assert fit.predict(pd.Series([3, 4], ["ann", "bo"])) == pytest.approx([6, 8])


@pytest.mark.parametrize("lazy", [False, True])
def test_xarray_data(lazy):
    data = xr.DataArray(A, {"day": SHUFFLE, "kind": list("uvw")})
    target = xr.DataArray(b, {"day": SHUFFLE})
    if lazy:
        data, target = data.chunk(day=5), target.chunk(day=5)
    fit = cf.solve(cf.l2_regression(), data, target)
    assert fit.named == pytest.approx(dict(zip("uvw", BEST, strict=True)))
    assert np.asarray(fit.predict(data[:, ::-1])) == pytest.approx(A @ BEST)
    assert np.asarray(fit.predict(data[0, ::-1])) == pytest.approx([A[0] @ BEST])
    assert cf.solve(cf.l2_regression(), xr.DataArray(A), xr.DataArray(b)).coef == pytest.approx(BEST)
    for wrong in target[::-1], pd.Series(b):
        with pytest.raises(cf.DataError, match="index of b differs"):
            cf.solve(cf.ridge(), data, wrong)
    with pytest.raises(cf.DataError, match=r"Pass A\.T"):
        cf.solve(cf.ridge(), data[:3].T, target[:3])
    with pytest.raises(cf.DataError, match="Dataset"):
        cf.solve(cf.ridge(), data.to_dataset(name="A"), target)


def masked(values):
    """As a Dask array in which only the last chunk is a masked array."""
    last = np.ma.array(values[8:], mask=np.zeros(values[8:].shape, bool))
    last[1] = np.ma.masked
    return da.concatenate([da.from_array(values[:8], chunks=2), da.from_array(last, chunks=2, asarray=False)])


@pytest.mark.parametrize("chunks", [None, 2, 5, 12])
@pytest.mark.parametrize("which", ["A", "b", "weights"])
def test_masked_dask_values_are_never_fitted(which, chunks):
    data = {"A": A if chunks is None else da.from_array(A, chunks), "b": b, "weights": np.ones(12)}
    data[which] = masked(np.asarray(data[which]))
    with pytest.raises(cf.DataError, match=f"{which} has a masked value"):
        cf.solve(cf.ridge(), **data)


def test_masks_elsewhere():
    predicted = cf.solve(cf.l2_regression(), A, b).predict(masked(A)).compute()
    assert predicted == pytest.approx(np.where(np.arange(12) == 9, np.nan, A @ BEST), nan_ok=True)
    with pytest.raises(cf.DataError, match="masked value at row 9"):
        cf.solve(cf.ridge(), list(masked(A).compute()), b)
    with pytest.raises(cf.DataError, match="masked value at row 9"):
        ConvexRegressor().fit(A, masked(b).compute())
    with pytest.raises(cf.SpecError, match="real numbers"):
        cf.Bounds(masked(b))


def test_a_path_scores_dask_rows_only_if_they_are_aligned():
    path, rows = cf.path(cf.ridge(), A, b, lams=[1]), dd.from_pandas(pd.DataFrame(A), 2)
    with pytest.raises(cf.DataError, match="index of b differs"):
        path.squared_residuals(rows, dd.from_pandas(pd.Series(b, SHUFFLE), 2, sort=False))


HELD = np.arange(12) < 4
HELD_OUT_MSE = np.mean((b[:4] - A[:4] @ np.linalg.solve(A[4:].T @ A[4:] + np.eye(3), A[4:].T @ b[4:])) ** 2)


def held_out(rows, train, test):
    frame = pd.DataFrame(A, rows)
    scores = cf.cross_validate(cf.ridge(), frame, b, lams=[1], folds=[(train, test)]).scores
    assert ConvexRegressorCV(cf.ridge(), lams=[1], cv=[(train, test)]).fit(frame, b).scores_ == pytest.approx(scores)
    return scores[0]


@pytest.mark.parametrize("rows", [pd.RangeIndex(12), pd.Index(SHUFFLE + 100), pd.date_range("2020", periods=12)])
def test_splits_go_by_label(rows):
    for mask in pd.Series(HELD, rows).iloc[SHUFFLE], pd.Series(HELD), HELD:
        assert held_out(rows, ~mask, mask) == pytest.approx(HELD_OUT_MSE)
    assert held_out(rows, rows[4:], rows[:4]) == pytest.approx(HELD_OUT_MSE)


@pytest.mark.parametrize(
    "train, test, words",
    [
        (pd.Series(~HELD), pd.Series(HELD), "may be positions"),
        (pd.Index(SHUFFLE[4:]), pd.Index(SHUFFLE[:4]), "may be positions"),
        (~HELD, pd.Series(HELD, SHUFFLE + 1), "no entry for the row '0'"),
    ],
)
def test_unclear_splits_are_refused(train, test, words):
    with pytest.raises(cf.DataError, match=words):
        held_out(SHUFFLE, train, test)


def test_a_negligible_weight_is_in_no_split():
    rows = Rows(prepare(A, b, np.r_[1e-200, 0, np.ones(10)]))
    assert rows.counted.tolist() == list(range(2, 12))
    assert rows.splits([(range(6, 12), range(6))], 0)[0][1].tolist() == [2, 3, 4, 5]


def test_the_estimators_keep_labels():
    model = ConvexRegressor(cf.l2_regression(constraints=cf.Bounds(upper=pd.Series({2023: 2, 2021: 1})))).fit(YEARS, b)
    assert model.predict(YEARS.iloc[:, ::-1]) == pytest.approx(A @ CAPPED)
    with pytest.raises(cf.DataError, match="y has the labels of X in another order"):
        ConvexRegressor().fit(YEARS, pd.Series(b).iloc[SHUFFLE])
    with pytest.raises(cf.DataError, match="groups has the labels of X in another order"):
        ConvexRegressorCV(cv=GroupKFold(3)).fit(YEARS, b, groups=pd.Series(np.arange(12) // 4).iloc[SHUFFLE])
    # A transformer has renumbered the rows, as is usual with scikit-learn.
    assert ConvexRegressor(cf.l2_regression()).fit(YEARS, pd.Series(b, SHUFFLE + 50)).coef_ == pytest.approx(BEST)


def test_an_optimizer_refuses_values_whose_labels_disagree():
    x, matrix, target = cp.Variable(3), cp.Parameter((12, 3)), cp.Parameter(12)
    fit = cf.optimizer([], cp.sum_squares(matrix @ x - target), [matrix, target], x)
    assert fit(YEARS.iloc[SHUFFLE], pd.Series(b).iloc[SHUFFLE]) == pytest.approx(BEST)
    with pytest.raises(cf.DataError, match="another order"):
        fit(YEARS, pd.Series(b).iloc[SHUFFLE])


@pytest.mark.parametrize(
    "columns",
    [pd.date_range("2024", periods=3), pd.Index([2.0, 0.5, 1.0]), pd.MultiIndex.from_product([["a"], [1, 2, 3]])],
)
def test_a_dict_takes_the_labels_that_a_series_does(columns):
    frame, upper = pd.DataFrame(A, columns=columns), {columns[2]: 2, columns[0]: 1}
    assert cf.solve(cf.l2_regression(constraints=cf.Bounds(upper=upper)), frame, b).coef == pytest.approx(CAPPED)
    ridge = cf.Spec(cf.SumSquares(), cf.SumSquares(weights={columns[1]: 0}))
    assert cf.solve(ridge, frame, b).coef == pytest.approx(np.linalg.solve(A.T @ A + np.diag([1, 0, 1]), A.T @ b))
