"""Data that is read block by block, and the shortcut on large data."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx

import convexfit as cf
from convexfit.certify import optimality
from convexfit.certify.certificate import Candidate, Dual
from convexfit.certify.optimality import certify
from convexfit.data import streamed
from convexfit.data.design import Data
from convexfit.regression import Regression
from convexfit.spec.columns import Columns

from .claims import EPS, HALF_AND_TWICE, check, floats, stated
from .planted import LOSSES, planted


@pytest.fixture
def in_blocks(monkeypatch):
    """States a problem whose rows are read two at a time."""

    def state(spec, A, b):
        monkeypatch.setattr(streamed, "MAPPED_BLOCK", 2 * A.shape[1])
        return Regression(spec, Data(streamed.Mapped(A, None, Columns(A.shape[1])), floats(b))).statement

    return state


@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "conic"])
@pytest.mark.parametrize("rest", ["plain", "budget1"])
def test_streamed_rows_hold_the_same_threshold(loss, rest, in_blocks):
    case = planted(loss, rest)
    whole, candidate = case.posed()
    spec = cf.Spec(case.loss.term(1), intercept=True)
    problem = replace(in_blocks(spec, case.A, case.b), constraints=whole.constraints)
    assert problem.data.fold(lambda block: (1,)) == (3,)
    for share, is_within in HALF_AND_TWICE:
        given = candidate(case.above_by(share * 1e-8))
        y = given.dual.loss(None, None)
        dual = given.dual._replace(loss=lambda block, residual, y=y: y[block.first : block.first + 2])
        evidence = certify(problem, given._replace(dual=dual), 1e-8)
        assert evidence.is_optimal == is_within and evidence.slopes.loss == 0
        assert evidence.objective == approx(case.optimum * (1 + share * 1e-8), rel=1e-13)


@pytest.mark.parametrize("loss", [cf.Norm2(), cf.NormInf()], ids=repr)
def test_a_norms_dual_is_scaled_over_all_blocks_together(loss, in_blocks):
    problem = in_blocks(cf.Spec(loss), np.ones((8, 1)), [-1, 1] * 4)
    evidence = check(problem, [3], lambda block, residual: block.b / 2)
    assert evidence.certificate().lower_bound == approx(8**0.5 if loss == cf.Norm2() else 1)


@pytest.fixture
def passes(monkeypatch):
    """For each pass over the rows, whether it was thorough."""
    found, original = [], optimality.loss_tangent

    def recorded(problem, candidate, stored, is_thorough):
        found.append(is_thorough)
        return original(problem, candidate, stored, is_thorough)

    monkeypatch.setattr(optimality, "loss_tangent", recorded)
    return found


@pytest.mark.parametrize(
    ("shape", "share", "expected"),
    [
        ((512, 256), 1 / 16, [False]),
        ((512, 256), 1 / 2, [False, True]),
        ((512, 512), 1 / 16, [False]),
        ((512, 256), 2, [False, True]),
        ((256, 512), 1 / 2, [False, True]),
        ((256, 512), 2, [False, True]),
        ((256, 256), 1 / 2, [True]),
        ((2, 2), 1 / 2, [True]),
    ],
)
def test_the_shortcut_neither_loses_nor_wins_a_proof(shape, share, expected, passes):
    A, y = np.zeros(shape), np.resize([-1.0, 1.0], shape[0])
    A[:, 0] = 1
    problem = stated(cf.l2_regression(), A, y / 2)
    y[0] += share * 64 * EPS * shape[0]
    assert check(problem, np.zeros(shape[1]), y).is_optimal == (share < 1)
    assert passes == expected


def test_on_wide_data_the_shortcut_takes_the_columns_in_use(passes):
    A, y = np.zeros((256, 512)), np.resize([-1.0, 1.0], 256)
    A[:, 5] = 1
    problem = stated(cf.l2_regression(), A, 1 + y / 2)
    y[0] += 32 * EPS * 256
    assert check(problem, np.eye(512)[5], y).is_optimal and passes == [False]


@pytest.mark.parametrize(("share", "expected"), [(0, [False]), (1 / 2, [False, True]), (2, [False, True])])
def test_under_a_penalty_sparse_data_is_first_checked_without_its_magnitude(share, expected, passes):
    y = np.resize([-1.0, 1.0], 512)
    problem = stated(cf.ridge(1), sp.csc_array(np.ones((512, 256))), y / 2)
    y[0] += share * 64 * EPS * 512
    candidate = Candidate(np.zeros(256), Dual(lambda block, residual: y, [np.zeros(256)]))
    assert certify(problem, candidate, 1e-8).is_optimal == (share < 1) and passes == expected


def test_sparse_data_with_no_penalty_takes_no_shortcut(passes):
    problem = stated(cf.l2_regression(), sp.csr_array(np.ones((512, 256))), np.zeros(512))
    assert check(problem, np.zeros(256), np.zeros(512)).is_optimal and passes == [True]
