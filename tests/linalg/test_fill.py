"""The prediction of fill, beside the factors that it predicts."""

import numpy as np
import pytest
import qdldl
import scipy.sparse as sp

from convexfit.linalg import fill
from convexfit.linalg.newton import Newton
from convexfit.linalg.stack import Stack
from tests.samples import scattered


def differences(heads, tails):
    identity = sp.eye_array(max(heads.max(), tails.max()) + 1, format="csr")
    return identity[heads] - identity[tails]


def mesh(side):
    nodes = np.arange(side**2).reshape(side, side)
    return differences(np.append(nodes[1:], nodes[:, 1:]), np.append(nodes[:-1], nodes[:, :-1]))


def true_core(S):
    matrix = sp.block_array([[sp.eye_array(S.shape[1]), S.T], [S, -sp.eye_array(S.shape[0])]], format="csc")
    return np.diff(qdldl.Solver(sp.csc_matrix(matrix)).factors()[0].tocsc().indptr).max()


@pytest.mark.parametrize("S", [mesh(80), scattered(800, 800, 6000)[0], scattered(3000, 3000, 7000)[0]])
def test_the_core_is_right_to_a_factor_of_two(S, monkeypatch):
    monkeypatch.setattr(fill, "SMALL_CORE", 10)
    assert 0.5 < fill.core_size(S) / true_core(S) < 2


def test_structures_with_little_fill_are_not_taken_for_scattered_ones():
    nodes, rng = np.arange(1, 30_000), np.random.default_rng(0)
    tree = differences(nodes, (nodes - 1) // 2)
    panel = differences(rng.integers(10_000, size=30_000), 10_000 + rng.integers(100, size=30_000))
    shuffled = mesh(150)[:, rng.permutation(150**2)]
    with_intercept = sp.hstack([shuffled, np.ones((shuffled.shape[0], 1))], format="csr")
    assert max(map(fill.core_size, (tree, panel, shuffled, with_intercept))) < 400


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
def test_which_data_is_scattered(layout):
    band = sp.diags_array([1.0, 2.0, 1.0], offsets=[-1, 0, 1], shape=(5000, 5000))
    assert fill.is_scattered(layout(scattered(5000, 3000, 30_000)[0]))
    assert not any(fill.is_scattered(layout(each)) for each in (band, sp.eye_array(5000), scattered(5000, 99, 9000)[0]))


def test_a_matrix_that_would_fill_in_is_factorised_as_a_dense_one():
    assert Newton(Stack.of(*[scattered(4000, 4000, 20_000, seed)[0] for seed in (0, 1)])).suits_dense
    assert not Newton(Stack.of(mesh(64), sp.eye_array(64**2, format="csr"))).suits_dense
