import numpy as np
import pytest
import scipy.sparse as sp

from convexfit.linalg import precise
from tests.exact import rational


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("shape", [(30, 7), (3, 9000)])
def test_products_survive_cancellation(kind, shape):
    rng = np.random.default_rng(0)
    A, x = rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6, shape), rng.normal(size=shape[1])
    A[:, -1] = -(A[:, :-1] @ x[:-1]) / x[-1]
    high, low = precise.product(kind(A), x)
    error = rational(high) + rational(low) - rational(A) @ rational(x)
    assert (abs(error.astype(float)) <= 1e-28 * (abs(A) @ abs(x))).all()
