"""Signals and images: A=None, what their reports count, and their held-out points."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import convexfit as cf
from tests.twins import image_differences


def variation(lam=1.0, order=1, center=None, **where):
    return cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(order, **where), center=center), lam)


def steps(n=60, noise=0.3):
    return np.repeat([0.0, 2, -1], n // 3) + noise * np.random.default_rng(0).normal(size=n)


def test_none_is_the_identity():
    b, spec, smooth = steps(), variation(), cf.tikhonov(3, cf.Difference(2))
    right = cf.solve(spec, np.eye(60), b)
    fit, path = cf.solve(spec, None, pd.Series(b)), cf.path(spec, None, list(b), lams=[1])
    fits = cf.solve_many(spec, None, np.column_stack([b, -b]))
    for found in fit.coef, fit.predict(None), path.predict(None)[0], -fits.predict(None)[1]:
        assert found == pytest.approx(right.coef)
    assert path.squared_residuals(None, -b) == pytest.approx(((b + right.coef) ** 2).sum())
    assert cf.build(spec, None, b).solve(solver="CLARABEL") == pytest.approx(right.objective)
    assert cf.verify(spec, None, b, right.coef) and not cf.verify(spec, None, b, b)
    assert [row.verdict for row in cf.compare(spec, None, b, solvers=["auto"])] == ["optimal"]
    D = np.diff(np.eye(60), 2, axis=0)
    assert cf.closed_form(smooth, None, b).coef == pytest.approx(np.linalg.solve(np.eye(60) + 3 * D.T @ D, b))


def test_plots():
    from convexfit import plots

    b = steps()
    path = cf.path(variation(), None, b, lams=[1, 10])
    assert plots.residuals(path.fit(1), None, b).lines[1].get_xydata() == pytest.approx(np.c_[0:60, path.coefs[0]])
    assert path.plot().get_legend().get_texts()[1].get_text() == f"λ = 10: {path.nonzeros()[1]} jumps"


def test_where_none_makes_no_sense():
    image, named = np.ones((4, 5)), cf.solve(cf.ridge(), pd.DataFrame({"tv": [1, 2]}), [1, 2])
    for call, message in [
        (lambda: cf.solve(variation(shape=(4, 5)), None, image), r"b.ravel\(\).*shape=\(4, 5\)"),
        (lambda: cf.solve(variation(shape=(4, 5)), np.eye(20), image), "ravel"),
        (lambda: cf.solve_many(variation(shape=(4, 5)), None, image), "needs 20 coefficients"),
        (lambda: cf.solve(variation(), None, []), "at least one"),
        (lambda: cf.solve(variation(), None, None), "at least one"),
        (lambda: named.predict(None), "has the columns tv"),
        (lambda: cf.translate(cf.lasso(), None, [1, 2], to="sklearn"), "as a matrix"),
        (lambda: cf.path(cf.lasso(), image, [1, 2, 3, 4], lams=1).squared_residuals(None, [1] * 5), "both A and b"),
        (lambda: variation(shape=(2, 2), grid=[1, 2, 3, 4]), "not both"),
        (lambda: cf.bootstrap(variation(), None, [1, 2]), "resample would lose"),
        (lambda: variation(shape=20), "height, width"),
        (lambda: variation(shape=(4, 0)), "at least 1"),
        (lambda: variation(order=2, shape=(2, 2)), "Lower the order"),
    ]:
        with pytest.raises((cf.DataError, cf.SpecError), match=message):
            call()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.lists(st.integers(1, 6), min_size=1, max_size=3).filter(lambda each: max(each) > 3))
def test_differences_along_each_axis(order, shape):
    matrix = cf.Difference(order, shape=shape).matrix(int(np.prod(shape)))
    assert np.array_equal(matrix.toarray(), image_differences(order, shape))


def test_a_large_image_is_solved_by_cuts():
    """Rows that are all alike have no vertical differences, so each is the fit of one row."""
    row = steps(90)
    fit = cf.solve(variation(shape=(60, 90)), None, np.tile(row, 60))
    assert fit.solver == "minimum cuts"
    assert fit.coef == pytest.approx(np.tile(cf.solve(variation(), None, row).coef, 60), abs=1e-10)


@pytest.mark.parametrize("n", [60, 6000])
def test_jumps_and_knots_are_counted(n):
    b = 5 + steps(n, noise=0)
    path = cf.path(variation(), None, b, lams=[1e6, 1])
    assert list(path.nonzeros()) == [0, 2] and "jumps" in str(path) and list(path.nonzeros(2.5)) == [0, 1]
    assert f"x{n // 3 - 1}" in str(path.fit(1)) and "Jumps: 2." in str(path.fit(1))
    assert list(cf.path(variation(center=b / 7), None, b / 7 + 1 / 3, lams=[1]).nonzeros()) == [0]
    # With Dx = 1 at the middle and a dual that is a tent, this is the optimum.
    tent = np.interp(np.arange(n - 2), [-1, n // 2 - 1, n - 2], [0, 1, 0])
    b = abs(np.arange(n) - n // 2) / 7 + np.diff(np.pad(tent, 2), 2) / 2
    assert list(cf.path(variation(order=2), None, b, lams=[n**3 / 100, 1]).nonzeros()) == [0, 1]
    assert "Knots: 1." in str(cf.solve(variation(order=2), None, b))


def test_a_long_monotone_fit_prints_its_jumps():
    fit = cf.solve(cf.l2_regression(constraints=cf.Linear(cf.Difference(1), lower=0)), None, steps(30_000, noise=0))
    assert "Jumps: 1." in str(fit) and "active" not in vars(fit) and len(str(fit).splitlines()) < 30


@pytest.mark.parametrize("solver", ["auto", "CLARABEL", "SCS", "OSQP"])
@pytest.mark.parametrize("order", [1, 2])
def test_held_out_points_are_interpolated_on_the_grid(order, solver):
    b, grid = steps(), np.cumsum(np.random.default_rng(1).uniform(0.2, 2, 60))
    spec, test = variation(order=order, grid=grid), np.array([0, 1, 7, 19, 20, 21, 40, 59])
    train = np.setdiff1d(np.arange(60), test)
    found = cf.cross_validate(spec, None, b, lams=[1], folds=[(train, test)], solver=solver)
    kept = cf.solve(spec, np.eye(60)[train], b[train]).coef[train]
    assert found.scores[0] == pytest.approx(np.mean((b[test] - np.interp(grid[test], grid[train], kept)) ** 2))


def test_a_held_out_pixel_is_the_mean_of_its_neighbours():
    b, test = steps(), [0, 14]
    train = np.setdiff1d(np.arange(60), test)
    x = cf.solve(variation(shape=(6, 10)), np.eye(60)[train], b[train]).coef
    right = np.mean((b[test] - [x[[1, 10]].mean(), x[[4, 13, 15, 24]].mean()]) ** 2)
    graph = cf.Spec(cf.SumSquares(), cf.Norm1(operator=image_differences(1, (6, 10))))
    for spec, A in (variation(shape=(6, 10)), None), (graph, sp.eye_array(60)):
        assert cf.cross_validate(spec, A, b, lams=[1], folds=[(train, test)]).scores[0] == pytest.approx(right)


def test_a_study_interpolates_too():
    b = steps()
    study = cf.train_tune_test({"trend": variation(order=2)}, None, b, subsets=3, lams=[1])
    _, test, train = study.subsets
    kept = cf.solve(variation(order=2), np.eye(60)[train], b[train]).coef[train]
    assert study.mse["trend"][0] == pytest.approx(np.mean((b[test] - np.interp(test, train, kept)) ** 2))


def test_breaks_and_centres():
    """Without a link, point 2 follows point 3 alone. Point 5 has no link to a kept point, and gets the mean."""
    b, centre = np.array([1.0, 2, 7, 4, 9, 6]), np.arange(6.0)
    spec = cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1), weights=[1, 0, 1, 0, 1], center=centre))
    found = cf.cross_validate(spec, None, b, lams=[1], folds=[([0, 1, 3], [2, 5])])
    assert found.scores[0] == pytest.approx(((7 - 3) ** 2 + 0) / 2)


@pytest.mark.parametrize(
    "spec",
    [
        variation(),
        variation(shape=(6, 10)),
        cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)) + 0.1 * cf.Norm1(), constraints=cf.Bounds(-0.5)),
        cf.tikhonov(1, cf.Difference(2)),
    ],
    ids=str,
)
def test_every_solver_gives_the_same_scores(spec):
    first, *others = (
        cf.cross_validate(spec, None, steps(), lams=[5, 0.3], folds=3, solver=each) for each in ("auto", "SCS", "ECOS")
    )
    assert all(each.scores == pytest.approx(first.scores, rel=1e-7) for each in others)


def test_standardize_keeps_a_point_that_no_row_sees_in_line_with_the_others():
    b, w = 10 + steps(), np.arange(60) % 7 != 3
    D, variance = np.diff(np.eye(60), 2, axis=0), (1 - 1 / w.sum()) / w.sum()
    fit = cf.solve(cf.tikhonov(100, cf.Difference(2), standardize=True), None, b, weights=w)
    assert fit.coef == pytest.approx(np.linalg.solve(np.diag(w) + 100 * variance * D.T @ D, w * b))
    assert cf.cross_validate(fit.spec, None, b, lams=[100], folds=5).scores[0] < b.var() / 2
