import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from convexfit.linalg.matrices import EPS, magnitude, rmatvec, squares, used

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, sp.csr_array, sp.csc_array]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_sums(layout):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(5000, 40)) * (rng.random((5000, 40)) < 0.5) * (np.arange(40) % 13 > 0)
    x, u = rng.normal(size=40) * (np.arange(40) == 3), rng.normal(size=5000)
    part, values = used(layout(A), x)
    assert_allclose(part @ values, A @ x)
    assert_allclose(squares(layout(A)), (A * A).sum(axis=0))
    assert_allclose(rmatvec(layout(A), u), u @ A)
    assert_allclose(magnitude(layout(A)[::2].T, u[::2]), abs(u[::2]) @ abs(A[::2]))


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
def test_rounding_errors_do_not_pile_up_along_an_indicator_column(layout):
    A, u = np.column_stack([np.random.default_rng(0).random(50_000), np.ones(50_000)]), np.full(50_000, 0.1)
    assert rmatvec(layout(A), u)[1] == pytest.approx(math.fsum(u), rel=2 * EPS, abs=0)
