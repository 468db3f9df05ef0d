"""The laws that tie a term's value, cvxpy form and conjugate together."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.convex.conjugates import Balls, Box, Diamond

TERMS = [cf.SumSquares(), cf.Norm1(), cf.Norm2(), cf.NormInf(), cf.Huber(1.5), cf.Quantile(0.2)]
TERMS.append(cf.GroupNorm([[0, 1], [2], [3, 4, 5]]))
each_term = pytest.mark.parametrize("term", TERMS, ids=repr)
vectors = arrays(float, 6, elements=st.sampled_from([0.0, 1.5, -1.5]) | st.floats(-9, 9).map(lambda v: round(v, 3)))
weights = arrays(float, 6, elements=st.sampled_from([1.0, 0.25, 3.0]))


def conjugate_at(shape, y):
    """The point of the conjugate's domain in the direction of y, and the conjugate there."""
    if isinstance(shape, Box):
        y = np.clip(y, shape.lower, shape.upper)
        return y, 0.5 * y @ (shape.curvature * y)
    if isinstance(shape, Diamond):
        return y / max(1, abs(y / shape.weights).sum()), 0
    lengths = np.sqrt(np.add.reduceat((y / shape.stretch) ** 2, np.cumsum(shape.sizes) - shape.sizes))
    return y / np.repeat(np.maximum(lengths, 1), shape.sizes), 0


def subgradient(shape, v):
    if isinstance(shape, Box):
        return shape.slope(v)
    if isinstance(shape, Balls):
        return 1e9 * shape.stretch**2 * v
    return 1e9 * v * (np.arange(len(v)) == abs(shape.weights * v).argmax())


@each_term
@given(v=vectors, w=weights)
def test_value_equals_the_cvxpy_form(term, v, w):
    x = cp.Variable(6, value=v)
    assert term.expression(x, w).is_convex()
    assert term.value(v, w) == pytest.approx(term.expression(x, w).value, rel=1e-12)


@each_term
@given(v=vectors, y=vectors, w=weights)
def test_fenchel_young_holds_and_is_tight(term, v, y, w):
    shape, value = term.conjugate(w).times(2.5), 2.5 * term.value(v, w)
    y, conjugate = conjugate_at(shape, y)
    assert value + conjugate >= v @ y - 1e-10
    y, conjugate = conjugate_at(shape, subgradient(shape, v))
    assert value + conjugate == pytest.approx(v @ y, abs=1e-10)


def test_values_by_hand():
    v, w = np.array([3.0, -4, 0, 1, -1, 0.5]), np.ones(6)
    expected = [27.25, 9.5, 27.25**0.5, 4, 6.75 + 9.75 + 2.25, 0.2 * 4.5 + 0.8 * 5, 5 + 0 + 1.5]
    assert_allclose([term.value(v, w) for term in TERMS], expected)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_differences(order):
    assert_allclose(cf.Difference(order).matrix(7).toarray(), np.diff(np.eye(7), order, axis=0))
    grid = np.array([0, 0.1, 0.5, 0.6, 2, 3.5, 4])
    D = cf.Difference(order, grid).matrix(7)
    assert_allclose(D @ grid**order, [1, 2, 6][order - 1])
    assert_allclose(D @ (1 + grid) ** (order - 1), 0, atol=1e-10)
