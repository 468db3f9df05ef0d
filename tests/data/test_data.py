"""What users pass as data: what just works, and what is refused with its place."""

import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import convexfit as cf
from tests.samples import TINY, TINY_RIDGE, noisy

A, b = TINY
FRAME = pd.DataFrame(A, columns=["tv", "radio"], index=[7, 8, 9])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "matrix, target",
    [
        (A.astype(int).tolist(), b.tolist()),
        (A.astype(np.float32), b.astype(np.uint8)),
        (read_only(A), read_only(b)),
        (np.repeat(A, 2, axis=1)[:, ::2], np.repeat(b, 2)[::2]),
        (np.asfortranarray(A), b[:, None]),
        (A.astype(">f8"), np.ma.array(b)),
        ([[Fraction(1), 0], [Decimal(2), True], [1, 3]], tuple(b)),
        (FRAME, pd.Series(b, FRAME.index)),
        (FRAME.astype({"tv": "Int64"}), pd.DataFrame({"y": b}, FRAME.index)),
        (pl.DataFrame(FRAME.to_dict("list")), pl.Series(b)),
        (sp.coo_matrix(A), sp.csr_array(b[:, None])),
        (sp.csr_array(([0.5, 0.5, 2, 1, 1, 3], [0, 0, 0, 1, 0, 1], [0, 2, 4, 6])), b),
    ],
)
def test_these_just_work(matrix, target):
    assert_allclose(cf.solve(cf.ridge(0.1), matrix, target).coef, TINY_RIDGE, rtol=1e-14)


def test_one_column():
    fit = cf.solve(cf.l2_regression(), pd.Series([1, 2, 3], name="dose"), [2, 4, 6])
    assert fit.named == {"dose": pytest.approx(2)}
    assert_allclose(fit.predict([5, 6]), [10, 12])


@pytest.mark.parametrize(
    "matrix, target, weights, words",
    [
        ([[1, 0], [2, np.nan], [1, 3]], b, None, "A holds NaN .* at row 1, column 1"),
        (FRAME.replace(3, np.inf), b, None, "A holds inf at row 2, column 'radio'"),
        (FRAME.astype("Int64").replace(3, pd.NA), b, None, "NaN .* column 'radio'"),
        (pl.DataFrame({"tv": [1, None, 2]}), b, None, "NaN .* row 1, column 'tv'"),
        (sp.csc_array([[1, 0], [2, 1], [0, -np.inf]]), b, None, "-inf at row 2, column 1"),
        (A, [4, None, 7], None, "b holds NaN .* row 1"),
        (np.ma.masked_equal(A, 3), b, None, "masked value at row 2, column 1"),
        (A + 0j, b, None, "complex"),
        ([[1, 0], [2, "1"], [1, 3]], b, None, "'1' at row 1, column 1"),
        (FRAME.assign(town="x"), b, None, "'town'"),
        (FRAME.assign(day=pd.Timestamp(0)), b, None, "'day'"),
        (FRAME.set_axis(["tv", "tv"], axis=1), b, None, "more than one column named 'tv'"),
        (pl.LazyFrame({"tv": [1, 2, 3]}), b, None, "Collect"),
        ([[1, 0], [2], [1, 3]], b, None, "different lengths"),
        (A, b[:2], None, "b has 2 rows, but A has 3"),
        (A, np.ones((3, 2)), None, r"shape \(3, 2\)"),
        (np.empty((3, 0)), b, None, r"shape \(3, 0\)"),
        (np.ones((3, 2, 2)), b, None, r"shape \(3, 2, 2\)"),
        (A, b, [1, -1, 1], "at least 0; got -1 at row 1"),
        (A, b, [0, 0, 0], "no row with a weight above 0"),
        (A, b, [1, np.nan, 1], "weights holds NaN"),
        (FRAME, pd.Series(b, [7, 9, 8]), None, "index of b differs .* row 1"),
        (FRAME, b, pd.Series([1, 1, 1]), "index of weights differs"),
        (A * [1, 1e-200], b, None, "'x1' of A is too small"),
        (A, b * 1e200, None, "b is too large"),
    ],
)
@pytest.mark.parametrize("spec", [cf.ridge(1), cf.l1_regression(intercept=True)], ids=["ridge", "l1"])
def test_bad_data_is_named(spec, matrix, target, weights, words):
    with pytest.raises(cf.DataError, match=words):
        cf.solve(spec, matrix, target, weights=weights)


@pytest.mark.parametrize(
    "spec, words",
    [
        (cf.Spec(cf.Norm1(), cf.Norm1(on="raido")), "Did you mean 'radio'"),
        (cf.Spec(cf.Norm1(), cf.Norm1(weights=[1, 2, 3])), "3 numbers for 2 entries"),
        (cf.Spec(cf.Norm1(), cf.Norm1(on="tv", weights={"radio": 2})), "`on` leaves out"),
        (cf.tikhonov(1, np.eye(3)), "needs 2 columns"),
        (cf.tikhonov(1, cf.Difference(2)), "more than 2 coefficients"),
        (cf.l1_regression(constraints=cf.SumTo(1, on=[2])), "position 2"),
        (cf.l1_regression(constraints=cf.SumTo(1, on=[0, "tv"])), "two names or positions"),
        (cf.l1_regression(constraints=lambda x: [x[0] * x[1] >= 1]), "not convex"),
        (cf.l1_regression(constraints=lambda x: [True]), "must return cvxpy constraints"),
        (cf.l1_regression(constraints=lambda x: [x[5] >= 0]), "failed on a cvxpy variable of length 2"),
        (cf.ridge, "Call it"),
    ],
)
def test_a_spec_that_does_not_suit_the_data(spec, words):
    with pytest.raises(cf.SpecError, match=words):
        cf.solve(spec, FRAME, b)


def test_a_position_that_is_also_a_name_is_ambiguous():
    with pytest.raises(cf.SpecError, match="another column is named 1"):
        cf.solve(cf.l2_regression(constraints=cf.Bounds(0, on=[1])), pd.DataFrame(A, columns=[1, 2]), b)


@pytest.mark.parametrize(
    "spec",
    [
        cf.ridge(1, intercept=True, standardize=True),
        cf.lasso(5, intercept=True),
        cf.l2_regression(intercept=True),
        cf.Spec(cf.Huber(1), cf.SumSquares(), intercept=True),
        cf.l2_regression(constraints=cf.Bounds(lower=0), intercept=True),
    ],
    ids=["ridge", "lasso", "l2", "huber", "positive"],
)
def test_sparse_data_is_never_made_dense(spec):
    rng, m, n = np.random.default_rng(0), 12_000, 6000
    matrix = sp.csr_array((rng.normal(size=m), (np.arange(m), rng.integers(n, size=m))), (m, n))
    target = rng.normal(size=m)
    cf.solve(spec, matrix[:50], target[:50])  # imports
    tracemalloc.start()
    fit = cf.solve(spec, matrix, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.certificate.verdict == "optimal" and peak < 8 * m * n / 4


@pytest.mark.parametrize("spec", [cf.l1_regression(intercept=True), cf.linf_regression(), cf.lasso(9, intercept=True)])
def test_tall_fits_need_less_than_a_copy(spec):
    matrix, target = noisy(100_000, 20)
    cf.solve(spec, matrix[:50], target[:50])
    tracemalloc.start()
    cf.solve(spec, matrix, target, weights=np.linspace(1, 2, len(target)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes
