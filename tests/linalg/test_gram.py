"""The Gram matrix is the same whichever triangle the BLAS fills."""

import numpy as np
import pytest

from convexfit.linalg import matrices


@pytest.mark.parametrize("is_avx512", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_it_equals_the_product_in_integers(monkeypatch, is_avx512, is_weighted):
    monkeypatch.setattr(matrices, "is_one_avx512_core", lambda: is_avx512)
    rng = np.random.default_rng(0)
    A, w = rng.integers(-9, 10, (500, 40)), rng.integers(1, 4, 500) ** 2
    found = matrices.gram(A.astype(float), w.astype(float) if is_weighted else None)
    assert np.array_equal(found, (A.T * (w if is_weighted else 1)) @ A)
