"""The default grid of a group lasso whose groups hold columns that can never enter."""

import numpy as np
import pytest

import convexfit as cf


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("constraints", [(), cf.Bounds(lower=0)], ids=["free", "signs"])
def test_a_column_of_zeros_in_a_group(seed, constraints):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(30, 12)) * 10 ** rng.uniform(-2, 2, 12) * (np.arange(12) != 2), rng.normal(size=30)
    spec = cf.Spec(cf.SumSquares(), cf.GroupNorm(np.arange(12).reshape(6, 2).tolist()), constraints=constraints)
    path = cf.path(spec, A, b)
    assert not path.coefs[0].any() and not path.coefs[:, 2].any()
    lam, x = path.lams[20], path.coefs[20]
    objective = np.sum((b - A @ x) ** 2) + lam * np.linalg.norm(x.reshape(6, 2), axis=1).sum()
    plain = cf.build(cf.Spec(spec.loss, spec.penalty, lam, constraints), A, b)
    assert objective == pytest.approx(plain.solve(solver="CLARABEL"), rel=1e-6)
