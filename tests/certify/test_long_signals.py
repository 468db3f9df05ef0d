"""The checker's shortcuts for long vectors, stencils and a diagonal A measure what the plain forms do."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import convexfit as cf
from convexfit.certify.certificate import Candidate, Dual
from convexfit.certify.constants import LARGEST_MULTIPLIER
from convexfit.certify.multipliers import are_moderate, largest_ratio
from convexfit.certify.optimality import certify
from convexfit.data.block import Block
from convexfit.data.inputs import prepare
from convexfit.linalg.matrices import CACHED_ENTRIES
from convexfit.linalg.stencil import Stencil
from convexfit.problem import Operator
from convexfit.regression import Regression

N = CACHED_ENTRIES + 1001
PLACES = [0, CACHED_ENTRIES // 2 - 1, CACHED_ENTRIES // 2, N - 2]  # the ends, and both sides of a seam between runs


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_a_stencil_is_numpys_differences(order):
    rng = np.random.default_rng(order)
    x, y = (rng.integers(-99, 99, size).astype(float) for size in (N, N - order))
    operator, total = Operator(np.arange(N), Stencil.of(cf.Difference(order).matrix(N))), np.zeros(N)
    operator.add_rmatvec(y, total)
    assert_array_equal(operator.at(x), np.diff(x, order))
    assert_array_equal(total, (-1) ** order * np.diff(np.pad(y, order), order))
    smooth = 1e9 + np.sqrt(np.arange(N))
    exact = [float(np.diff([Fraction(each) for each in smooth[i : i + order + 1]], order)[0]) for i in PLACES[:-1]]
    assert_array_equal(operator.at(smooth, is_precise=True)[PLACES[:-1]], exact)


@pytest.mark.parametrize(("row", "column", "entry"), [(3, 3, -2), (3, 4, 0), (3, 6, 1), (0, 0, 1)])
def test_one_other_entry_makes_it_no_stencil(row, column, entry):
    matrix = np.diff(np.eye(8), axis=0)
    matrix[row, column] = entry
    assert Stencil.of(sp.csr_array(matrix)) is None
    assert Stencil.of(sp.csr_array(np.diff(np.eye(8), axis=0)[:, ::-1])) is None


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
def test_only_a_diagonal_is_taken_for_one(form):
    b = np.ones(3)
    assert_array_equal(Block(form(np.diag([1.0, -2, 3])), b).diagonal, [1, -2, 3])
    for other in np.eye(3)[::-1], [[1.0, 1, 0], [0, 0, 0], [0, 0, 1]], [[1.0, 0, 0], [0, 1, 1], [0, 0, 0]]:
        assert Block(form(np.array(other)), b).diagonal is None


def measured(spec, b, x, flow):
    """For the dual that balances this flow along the differences."""
    loss = -np.diff(np.pad(flow, 1))
    dual = Dual(lambda block, residual: loss, [flow] * bool(spec.penalty), [flow] * len(spec.constraints))
    problem = Regression(spec, prepare(sp.eye_array(N), b)).statement
    return problem, Candidate(x, dual, [None] * len(spec.constraints)), loss


@pytest.mark.parametrize("form", ["penalty", "constraint"])
def test_the_gap_is_the_primal_less_the_dual(form):
    rng = np.random.default_rng(0)
    b, x, flow = rng.normal(size=N), np.sort(rng.normal(size=N)), -rng.random(N - 1)
    if form == "penalty":
        spec, penalty = cf.Spec(cf.SumSquares(), cf.Norm1(operator=cf.Difference(1)), 3), 3 * np.ptp(x)
    else:
        spec, penalty = cf.l2_regression(constraints=cf.Linear(cf.Difference(1), lower=0)), 0
    problem, candidate, y = measured(spec, b, x, flow)
    evidence, objective = certify(problem, candidate, 1e-8), (b - x) @ (b - x) + penalty
    assert_allclose([evidence.objective, evidence.gap], [objective, objective - (y @ b - y @ y / 4)], rtol=1e-12)


@pytest.mark.parametrize("place", PLACES)
def test_one_wrong_entry_loses_the_verdict(place):
    spec, x = cf.l2_regression(constraints=cf.Linear(cf.Difference(1), lower=0)), np.ones(N)
    flow = -1 - np.random.default_rng(0).random(N - 1)
    problem, candidate, loss = measured(spec, x - np.diff(np.pad(flow, 1)) / 2, x, flow)
    assert certify(problem, candidate, 1e-8).is_optimal
    raised = x + 1e-8 * (np.arange(N) == place)
    assert not certify(problem, candidate._replace(point=raised), 1e-8).is_feasible
    loss[place] += 1e-12
    assert certify(problem, candidate, 1e-8).gap == np.inf


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_bound_on_multipliers_decides_as_the_ratio_does(seed):
    rng = np.random.default_rng(seed)
    matrix = sp.csr_array(rng.normal(size=(4, 5)) * (rng.random((4, 5)) < 0.5) * 10 ** rng.uniform(-3, 3))
    operator, multiplier, magnitude, lengths = Operator(np.arange(5), matrix), rng.normal(size=4), *rng.random((2, 5))
    ratio = largest_ratio([(operator, multiplier)], magnitude + 2 * lengths)
    for share in 1e-9, 0.99, 1.01, 1e3:
        scaled = [(operator, multiplier * share * LARGEST_MULTIPLIER / ratio)]
        assert are_moderate(scaled, magnitude, lengths, 2.0) == (share < 1)
