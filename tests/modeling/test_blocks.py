"""Block matrices, against NumPy's."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import convexfit as cf

M, e = np.array([[1.0, 2], [3, 4]]), np.array([5.0, 6])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[9, e], [e, M]], [[9, 5, 6], [5, 1, 2], [6, 3, 4]]),
        ([[M, e], [e, 0]], [[1, 2, 5], [3, 4, 6], [5, 6, 0]]),
        ([[sp.csr_array(M), 0], [0, 9]], [[1, 2, 0], [3, 4, 0], [0, 0, 9]]),
        ([[0, e], [e, 0]], [[0, 0, 5], [0, 0, 6], [5, 6, 0]]),
        ([[0, M], [M, 0]], [[0, 0, 1, 2], [0, 0, 3, 4], [1, 2, 0, 0], [3, 4, 0, 0]]),
        ([[M, 1]], [[1, 2, 1], [3, 4, 1]]),
        ([[e, e]], [[5, 5], [6, 6]]),
        ([[e], [e]], [[5], [6], [5], [6]]),
        ([[e, 9]], [[5, 6, 9]]),
        ([[e], [9]], [[5], [6], [9]]),
        ([[1, 1j], [-1j, [2]]], [[1, 1j], [-1j, 2]]),
        ([[M.tolist(), [5, cp.Constant(6)]]], [[1, 2, 5], [3, 4, 6]]),
    ],
)
def test_each_block_takes_the_shape_that_fits(rows, expected):
    assert_array_equal(cf.value(cf.blocks(rows)), np.array(expected) * 1.0, strict=True)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(*[st.lists(st.integers(1, 3), max_size=3)] * 2, st.integers(0, 10**6))
def test_squeezed_blocks_are_restored(heights, widths, seed):
    rng = np.random.default_rng(seed)
    heights, widths = rng.permutation([2, *heights]), rng.permutation([3, *widths])
    table = [[rng.normal(size=(height, width)) for width in widths] for height in heights]
    assert_array_equal(cf.value(cf.blocks([list(map(np.squeeze, row)) for row in table])), np.block(table))


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (M, "a list of rows"),
        ([], "a list of rows"),
        ([M, M], "a list of rows"),
        ([[M, M], [M]], r"same number of blocks; got \[2, 1\]"),
        ([[M, np.ones(3)]], r"\[0\]\[1\].*shape \(3,\).*2 × 1"),
        ([[M, np.eye(3)]], "one height"),
        ([[M, M], [M, 1]], r"np\.eye\(2\)"),
        ([[M, None]], "no NaN or None"),
        ([[M, "I"]], "real numbers"),
        ([[np.ones((2, 2, 2))]], "a vector or a matrix"),
    ],
)
def test_mistakes_are_named(rows, words):
    with pytest.raises(cf.SpecError, match=words):
        cf.blocks(rows)


def test_a_transposed_vector_is_a_row():
    x, v = cf.sdpvar(2, 1), cf.sdpvar(2, 1)
    x.value, v.value = [1, 2], [3, 4]
    assert cf.value(cf.blocks([[x.T, v.T]])).tolist() == [[1, 2, 3, 4]]
    assert cf.value(cf.blocks([[x.T], [-2 * v.T]])).tolist() == [[1, 2], [-6, -8]]
    assert cf.value(cf.blocks([[x, v]])).tolist() == [[1, 3], [2, 4]]
    assert cf.value(cf.blocks([[0, x.T], [x, np.eye(2)]])).tolist() == [[0, 1, 2], [1, 1, 0], [2, 0, 1]]
