"""Reports and plots pick coefficients by their effect, whatever the columns' units, and use the target's name."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import convexfit as cf


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def simulated(seed=0, rows=120, offset=0.0):
    rng = np.random.default_rng(seed)
    A, units = rng.normal(size=(rows, 25)), 10 ** rng.uniform(-3, 3, 25)
    return (A + offset * rng.integers(2, size=25)) * units, A @ rng.normal(size=25) + rng.normal(size=rows)


def listed(fit):
    return [name for name, _ in fit.coefficient_table()[0].rows if name != "(intercept)"]


def by_effect(coef, sizes, most):
    return [f"x{j}" for j in np.argsort(-abs(coef) * sizes)[:most]]


@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from([40, 120]),
    st.sampled_from([0, 50, 1e6]),
    st.sampled_from([np.array, sp.csr_array]),
)
def test_a_long_fit_lists_its_largest_effects(seed, rows, offset, form):
    (A, b), w = simulated(seed, rows, offset), np.arange(1.0, rows + 1)
    spec, spreads = cf.ridge(intercept=True, standardize=True), np.sqrt(np.cov(A.T, aweights=w).diagonal())
    for fit in cf.solve(spec, form(A), b, weights=w), cf.solve_many(spec, form(A), np.c_[b, -b], weights=w)[1]:
        assert listed(fit) == by_effect(fit.coef, spreads, 20) and "largest effect" in repr(fit)


def test_without_an_intercept_a_columns_level_counts():
    A, b = simulated(offset=50)
    fit = cf.solve(cf.l2_regression(), A, b)
    assert listed(fit) == by_effect(fit.coef, np.linalg.norm(A, axis=0), 20)


def test_those_that_all_fit_keep_their_order():
    A, b = simulated()
    fit = cf.solve(cf.lasso(150, intercept=True, standardize=True), A, b)
    assert 3 < np.count_nonzero(fit.coef) < 20 and listed(fit) == [f"x{j}" for j in np.flatnonzero(fit.coef)]


def test_plots_name_the_largest_effects_and_keep_them_in_sight():
    A, b = simulated()
    path = cf.path(cf.lasso(intercept=True, standardize=True), A, b, lams=[1, 10, 100])
    fits = cf.solve_many(cf.l2_regression(intercept=True), A, np.c_[b, 2 * b, 3 * b])
    for found in path, fits:
        ax, right = found.plot(), by_effect(abs(found.coefs).max(axis=0), A.std(axis=0), 7)
        assert [each.get_text() for each in ax.get_legend().get_texts()] == [
            *right,
            f"{found.coefs.any(axis=0).sum() - 7} others",
        ]
        assert_allclose(ax.lines[1].get_ydata(), (found.coefs * A.std(axis=0))[:, int(right[0][1:])])
        assert "the column's size" in ax.get_ylabel()
    assert set(fits.report()[2].header[3:]) == set(right[:6])


@pytest.mark.parametrize("unit", [1, 1e4])
def test_a_column_in_large_units_is_not_drawn_as_no_effect(unit):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(500, 2))
    b, A = A @ [3, 2] + rng.normal(size=500), A * [unit, 1]
    found = cf.bootstrap(cf.l2_regression(intercept=True), A, b, resamples=20).plot()
    along = cf.path(cf.ridge(intercept=True), A, b, lams=[0, 1]).plot()
    assert_allclose(found.lines[1].get_xdata(), [3, 2], rtol=0.15)
    assert_allclose([line.get_ydata()[0] for line in along.lines[1:]], [3, 2], rtol=0.15)
    assert ("size" in found.get_xlabel()) == ("size" in along.get_ylabel()) == (unit > 1)


def test_plots_use_the_targets_name_as_text():
    frame = pd.DataFrame({"g": ["a", "b", "c"] * 8, "x": np.cos(np.arange(24)), "$a$ paid": np.sin(np.arange(24))})
    A, b, table = frame[["g", "x"]].astype({"g": "category"}), frame["$a$ paid"], cf.read_table(frame, "$a$ paid")
    specs = {"with": cf.ridge(intercept=True), "without": cf.ridge()}
    fits = {name: cf.solve(spec, A, b) for name, spec in specs.items()}
    for ax in (
        cf.plots.residuals(fits, frame, b.to_numpy()),
        cf.plots.residuals(cf.solve_many([specs["with"]] * 2, table.A, table.b), table.A, table.b),
        cf.path(specs["with"], A, b, lams=[1, 2]).plot(),
        cf.cross_validate(specs["with"], A, b, lams=[1, 2], folds=2).plot(),
        cf.cross_validate(cf.l2_regression(), table.A, table.b, folds=2).plot(),
    ):
        assert r"\$a\$ paid" in ax.get_ylabel()
    drawn = cf.plots.residuals(fits, frame, b, against=np.arange(24)).lines[1:]
    assert_allclose([line.get_ydata() for line in drawn], [fit.predict(frame) for fit in fits.values()])
