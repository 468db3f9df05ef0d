import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import convexfit as cf
from convexfit.conic.backends import installed
from tests.samples import noisy

A, b = noisy(40, 5)
FRAME = pd.DataFrame(A, columns=["tv", "radio", "web", "print", "mail"])
SHARES = ["tv", "radio"]


def conflict(constraints, data=(FRAME, b), spec=cf.l2_regression, **options):
    with pytest.raises(cf.InfeasibleError) as caught:
        cf.solve(spec(constraints=constraints), *data, **options)
    assert all(word in str(caught.value) for word in caught.value.conflict[:12])
    return set(caught.value.conflict)


@pytest.mark.parametrize("solver", ["auto", *installed()])
@pytest.mark.parametrize("excess", [0.1, 1e-4, 1e-8])
@pytest.mark.parametrize("unit", [1, 1e9])
def test_the_few_that_conflict_are_named(solver, excess, unit):
    constraints = [cf.Bounds(-9, 9), cf.Bounds(lower=0.5, on=SHARES), cf.SumTo(1 - excess, SHARES), cf.SumTo(2)]
    named = conflict(constraints, (FRAME * unit, b), solver=solver)
    assert named == {"tv ≥ 0.5", "radio ≥ 0.5", f"tv + radio = {1 - excess:.10g}"}


def test_of_two_conflicts_one_is_enough():
    named = conflict([cf.Bounds({"tv": 1, "web": 2}, {"tv": 0, "web": 1})])
    assert named in ({"tv ≥ 1", "tv ≤ 0"}, {"web ≥ 2", "web ≤ 1"})


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
@pytest.mark.parametrize("ball", [cf.Norm1(), cf.Norm2(), cf.NormInf()], ids=repr)
def test_a_ball_too_small(ball, size):
    limit = cf.AtMost(ball, size)
    assert conflict([limit, cf.Bounds(lower=2 * size, on="web")]) == {limit.written(), f"web ≥ {2 * size:.10g}"}


def test_a_function_that_conflicts():
    def cone(x):
        return [cp.norm2(x[:2]) <= x[2]]

    assert conflict([cone, cf.Bounds(upper=-1, on="web")]) == {"cone(x)", "web ≤ -1"}


@pytest.mark.parametrize("spec", [cf.l1_regression, cf.linf_regression, cf.lasso])
@pytest.mark.parametrize("shape", [(8000, 4), (20, 300)])
def test_conflicts_show_through_reductions(spec, shape):
    assert len(conflict([cf.Bounds(lower=0), cf.SumTo(-1)], noisy(*shape), spec)) == shape[1] + 1


@pytest.mark.parametrize("solver", ["auto", *installed()])
@pytest.mark.parametrize("unit", [1e-10, 1e10])
def test_tight_constraints_on_badly_scaled_data_are_met(solver, unit):
    spec = cf.l2_regression(constraints=[cf.Bounds(lower=0.2), cf.SumTo(1), cf.SumTo(1)])
    np.testing.assert_allclose(cf.solve(spec, A, b * unit, solver=solver).coef, 0.2, rtol=1e-10)


def test_conflicts_by_a_hair():
    assert conflict([cf.Bounds(1e-20, on="tv"), cf.Bounds(upper=0, on="tv")]) == {"tv ≥ 1e-20", "tv ≤ 0"}
    assert len(conflict([cf.SumTo(1), cf.SumTo(1 + 1e-9)])) == 2


def test_functions_may_not_share_a_variable():
    u = cp.Variable(5, name="u")
    with pytest.raises(cf.SpecError, match="shares the variable u"):
        cf.solve(cf.l2_regression(constraints=[lambda x: [x == u], lambda x: [u <= 1]]), A, b)


def test_a_conflict_among_rows_in_very_different_units():
    rows = np.array([[1, -2, 0, -2], [1, 0, -4, 4], [1, 4, -2, -4], [-3, -2, 6, 2]])
    units = 2.0 ** np.array([19, -17, -15, -18])
    spec = cf.l1_regression(constraints=cf.Linear(rows * units[:, None], lower=[-3, 1, -1, 3.1] * units))
    with pytest.raises(cf.InfeasibleError):
        cf.solve(spec, *noisy(40, 4))
