"""Where nearly dependent columns give optima of any size, the answer is one that float64 can store."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import convexfit as cf
from tests import exact


def nearly_copied(seed):
    """A tiny problem whose last column is a multiple of the first, but for a speck in a row or two."""
    rng = np.random.default_rng(seed)
    m, n, odd = rng.integers(4, 8), rng.integers(2, 4), rng.integers(1, 3)
    A, b = rng.normal(size=(m, n)), rng.normal(size=m)
    if rng.integers(2):
        A[:, 0] = 1
    if rng.integers(2):
        A = (2 * A).round()
    A[:, -1] = A[:, 0] * 10.0 ** rng.integers(10)
    A[:odd, -1] += abs(A[:, -1]).max() * rng.normal(size=odd) * 10.0 ** -rng.uniform(8, 13)
    return A, b


@given(st.integers(0, 10**6), st.sampled_from(["l1", "linf"]))
def test_rounding_costs_no_more_than_at_the_smallest_optimum(seed, model):
    A, b = nearly_copied(seed)
    assert exact.fault_of(cf.solve(exact.spec_of(model, 0), A, b), model, 0, A, b) is None


def test_an_offset_column_that_differs_in_one_row():
    assert exact.fault(8004872) is None


@pytest.mark.parametrize("seed", [18457, 4260])
def test_the_row_that_decides_has_no_entries(seed):
    A, b = nearly_copied(seed)
    A[abs(b).argmax()] = 0
    assert not A[abs(b).argmax()].any()
    fit = cf.solve(cf.linf_regression(), A, b)
    assert fit.objective == pytest.approx(abs(b).max(), rel=1e-12)


@pytest.mark.parametrize("seed", [27, 345, 3617])
def test_huge_coefficients_fit_some_rows_exactly_beside_a_row_of_zeros(seed):
    A, b = nearly_copied(seed)
    assert not A.any(axis=1).all()
    assert exact.fault_of(cf.solve(cf.l1_regression(), A, b), "l1", 0, A, b) is None


def least_maximum(A, b):
    ones = np.ones((len(b), 1))
    cost = np.append(np.zeros(A.shape[1]), 1)
    return linprog(cost, np.block([[A, -ones], [-A, -ones]]), np.append(b, -b), bounds=(None, None)).fun


@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("solver", ["auto", "ECOS"])
@pytest.mark.parametrize("stored", [np.asarray, sp.csr_array, lambda A: da.from_array(A, chunks=(1000, -1))])
def test_a_speck_in_a_row_that_fits_well_changes_nothing(rows, solver, stored):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(rows, 5))
    b = plain.sum(axis=1) + np.append(0.5, rng.normal(size=rows - 1))
    A = np.column_stack([plain, plain[:, 0]])
    A[0, -1] += 1e-11
    fit = cf.solve(cf.linf_regression(), stored(A), b, solver=solver)
    assert fit.objective == pytest.approx(least_maximum(plain, b), rel=1e-9)
    assert fit.certificate.rounding == 0
    assert abs(fit.coef).max() < 10


@pytest.mark.parametrize("seed", range(8))
def test_a_speck_changes_nothing_beside_categories(seed):
    rng = np.random.default_rng(seed)
    x, kind = rng.normal(size=300), rng.integers(5, size=300)
    b = x + np.append(0.1, rng.normal(size=299))
    frame = pd.DataFrame({"x": x, "kind": pd.Categorical(kind), "copy": x + 1e-11 * (np.arange(300) == 0)})
    fit = cf.solve(cf.linf_regression(intercept=True), frame, b)
    assert fit.objective == pytest.approx(least_maximum(np.column_stack([x, np.eye(5)[kind]]), b), rel=1e-9)


def test_each_of_many_targets_gets_a_small_optimum():
    rng = np.random.default_rng(1)
    plain, B = rng.normal(size=(200, 3)), rng.normal(size=(200, 6))
    plain[0], B[0] = 0, 0.5
    A = np.column_stack([plain, plain[:, 0]])
    A[0, -1] = 1e-11
    fits = cf.solve_many(cf.linf_regression(), A, B)
    reached = abs(B - A @ fits.coefs.T).max(axis=0)
    assert reached == pytest.approx([least_maximum(plain, b) for b in B.T], rel=1e-9)


@pytest.mark.parametrize("lam", [1e-26, 1e-27, 1e-28])
def test_a_faint_ridge_does_not_drive_copies_of_a_column_apart(lam):
    for rng in map(np.random.default_rng, range(20)):
        A, b = rng.normal(size=(5, 3)), rng.normal(size=5)
        A[:, 2] = A[:, 0] * 2.0 ** rng.integers(-6, 7)
        assert exact.fault_of(cf.solve(cf.ridge(lam), A, b), "ridge", lam, A, b) is None
