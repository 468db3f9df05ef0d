"""Each plot shows the numbers that it claims to, and can be drawn."""

import io

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit import plots
from tests.samples import TINY, TINY_RIDGE, noisy

A, b = noisy(60, 3)


@pytest.fixture
def ax():
    axes = Figure(layout="constrained").subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), dpi=30)


def legend(ax):
    return [each.get_text() for each in ax.get_legend().get_texts()]


def test_a_plot_makes_its_own_axes():
    plt.switch_backend("agg")
    ax = cf.path(cf.lasso(), A, b).plot()
    assert ax.figure is plt.gcf()
    plt.close(ax.figure)


def test_coefficient_paths_sort_the_grid_and_show_lam_zero(ax):
    assert plots.coefficient_paths(cf.path(cf.ridge(), *TINY, lams=[10, 0, 0.1]), ax) is ax
    assert legend(ax) == ["x0", "x1"]
    assert_allclose([line.get_xydata()[1] for line in ax.lines[1:]], [[0.1, each] for each in TINY_RIDGE])
    assert ax.get_xlim()[0] == 0


def test_of_many_coefficients_few_are_named(ax):
    path = cf.path(cf.lasso(), *noisy(30, 2000))
    plots.coefficient_paths(path, ax)
    moving = path.coefs.any(axis=0).sum()
    assert legend(ax)[plots.coefficients.MOST_NAMED :] == [f"{moving - plots.coefficients.MOST_NAMED} others"]
    assert f"{2000 - moving:,} of 2,000" in ax.get_title()


@pytest.mark.parametrize("plot", [plots.coefficient_paths, plots.l_curve, plots.residual_against_norm])
@pytest.mark.parametrize("lams", [[0], [1e9], [1, 1]])
def test_grids_with_little_to_show(ax, plot, lams):
    assert plot(cf.path(cf.lasso(), A, b, lams=lams), ax=ax) is ax


@pytest.mark.parametrize("plot", [plots.coefficient_paths, plots.l_curve])
def test_tick_labels_do_not_overlap(ax, plot):
    plot(cf.path(cf.ridge(), A, 1e3 * b + 3e3, lams=[0, 10, 100, 1e3, 1e7]), ax)
    ax.figure.set_size_inches(4, 3)
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    labels = [each for each in ax.get_xticklabels(which="both") if low <= each.get_position()[0] <= high]
    boxes = [each.get_window_extent() for each in labels if each.get_text()]
    assert len(boxes) > 1
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_names_stay_text(ax):
    path = cf.path(cf.ridge(), pd.DataFrame(A, columns=[r"$\broken{$", "_private", "long" * 50]), b)
    labels = legend(plots.coefficient_paths(path, ax))
    assert {r"\$\broken{\$", "_private"} < set(labels)
    assert max(map(len, labels)) <= 30


def test_trade_offs_on_training_and_held_out_rows(ax):
    labels = np.sign(b)
    path = cf.path(cf.lasso(), A[:40], labels[:40], lams=[30, 10, 1])
    predictions = path.coefs @ A.T
    plots.residual_against_norm(path, A[40:], labels[40:], ax)
    plots.error_against_sparsity(path, A[40:], labels[40:], ax, threshold=0.1)
    squares, errors = (predictions - labels) ** 2, np.where(predictions >= 0, 1, -1) != labels
    expected = [squares[:, :40].sum(1), squares[:, 40:].sum(1), errors[:, :40].mean(1), errors[:, 40:].mean(1)]
    assert_allclose([line.get_ydata() for line in ax.lines], expected)
    assert_allclose(ax.lines[0].get_xdata(), abs(path.coefs).sum(1))
    assert_allclose(ax.lines[2].get_xdata(), (abs(path.coefs) > 0.1).sum(1))


def test_the_cross_validation_curve(ax):
    result = cf.cross_validate(cf.ridge(), A, b, lams=[100, 1, 10], folds=3)
    curve, best, cautious = result.plot(ax).lines
    assert_allclose(curve.get_ydata(), result.scores[[1, 2, 0]])
    assert (best.get_xdata()[0], cautious.get_xdata()[0]) == (result.lam, result.lam_1se)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((result.scores + result.standard_errors).max())


def test_the_l_curve_marks_its_corner(ax):
    t = np.linspace(0, 1, 30)
    blur = np.exp(-((t[:, None] - t) ** 2) / 0.02)
    target = blur @ np.sin(3 * t) + 1e-2 * np.random.default_rng(0).normal(size=30)
    path = cf.path(cf.ridge(), blur, target, lams=np.geomspace(1e-10, 10, 40))
    x = np.linalg.solve(blur.T @ blur + path.corner() * np.eye(30), blur.T @ target)
    corner = plots.l_curve(path, ax).lines[1].get_xydata()[0]
    assert_allclose(corner, [np.sum((blur @ x - target) ** 2), x @ x], rtol=1e-6)


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array, pd.DataFrame, lambda A: da.from_array(A, chunks=25)])
def test_residuals_against_the_prediction(ax, kind):
    fit = cf.solve(cf.l2_regression(), kind(A), b)
    assert plots.residuals(fit, kind(A), b, ax) is ax
    assert_allclose(ax.figure.axes[-1].lines[1].get_xydata(), np.column_stack([A @ fit.coef, b - A @ fit.coef]))


def test_several_fits_against_some_of_the_rows(ax, monkeypatch):
    monkeypatch.setattr(plots.fitted, "MOST_POINTS", 20)
    fits = {"L1": cf.solve(cf.l1_regression(), A, b), "L2": cf.solve(cf.l2_regression(), A, b)}
    plots.residuals(fits, A, b, ax, against=np.arange(60), label="t")
    assert legend(ax) == ["20 of 60 rows", "L1", "L2"]
    assert_allclose(ax.lines[2].get_xydata(), np.column_stack([np.arange(60), A @ fits["L2"].coef])[::3])
    with pytest.raises(cf.DataError, match="60 rows"):
        plots.residuals(fits, A, b, ax, against=[1, 2])
    with pytest.raises(cf.SpecError, match="Fit"):
        plots.residuals(cf.ridge(), A, b, ax)


def test_accuracy_against_time_names_every_solver(ax):
    result = cf.compare(cf.Spec(cf.Norm2()), A, b, solvers=["auto", "CLARABEL", "SCS", "OSQP"])
    result.plot(ax)
    assert {each.get_text() for each in ax.texts} == {"auto", "CLARABEL", "SCS"}
    assert "OSQP" in ax.get_title()
    drawn = np.concatenate([line.get_xdata() for line in ax.lines[1:]])
    assert_allclose(sorted(drawn), sorted(1e3 * row.seconds for row in result[:3]))


def test_a_comparison_with_no_answers(ax):
    assert "OSQP" in cf.compare(cf.Spec(cf.Norm2()), A, b, solvers="OSQP").plot(ax).get_title()


def test_an_answer_beside_the_optimum(ax):
    best, given = cf.verify(cf.ridge(0.1), *TINY, [2, 1]).plot(ax).lines
    assert_allclose([best.get_xdata(), given.get_xdata()], [TINY_RIDGE, [2, 1]])
    assert "suboptimal" in ax.get_title()


def test_something_else_in_place_of_axes_is_named():
    with pytest.raises(cf.SpecError, match="Axes"):
        plots.l_curve(cf.path(cf.ridge(), A, b), "left")
