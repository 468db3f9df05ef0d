import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from convexfit.linalg.coupling import Coupling
from convexfit.linalg.newton import Newton
from convexfit.linalg.stack import Stack

N = 200
rng = np.random.default_rng(0)
EYE, STEPS = sp.eye_array(N, format="csr"), sp.csr_array(np.diff(np.eye(N), axis=0))
SCATTERED, WIDE, NONE = sp.csr_array(sp.random(300, N, 0.01, random_state=0)), rng.normal(size=(9, N)), np.empty((0, N))
STACKS = {
    "dense": Stack(None, rng.normal(size=(300, N))),
    "dense and sparse": Stack(STEPS, rng.normal(size=(150, N))),
    "banded": Stack(sp.vstack([EYE, STEPS], format="csr"), NONE),
    "banded with a long row": Stack(sp.vstack([EYE, STEPS, np.ones((1, N))], format="csr"), NONE),
    "scattered": Stack(sp.vstack([EYE, SCATTERED], format="csr"), NONE),
    "wide with a diagonal": Stack(EYE, WIDE),
    "wide with free columns": Stack(EYE[3:], WIDE),
    "wide with a band": Stack(STEPS, WIDE),
}


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("name", STACKS)
def test_every_structure_solves_the_same_system(name, coupled):
    M, rng = STACKS[name], np.random.default_rng(1)
    whole, (m, n) = sp.csr_array(M.joined()).toarray(), M.shape
    D, g, e = rng.uniform(0.5, 2, m), rng.normal(size=n), rng.normal(size=m)
    coupling = Coupling(np.full(5, 0.5), np.array([0, 1, 2, m - 2, m - 1]), np.array([3, 2]), np.array([2, -0.3]))
    weights = np.diag(D) + coupled * np.array([coupling.times(column) for column in np.eye(m)])
    dz, dy = Newton(M).factor(D, 0.0, 0.0, coupling if coupled else None)(g, e)
    assert_allclose(dz, -np.linalg.solve(whole.T @ weights @ whole, g + whole.T @ weights @ e), rtol=1e-4, atol=1e-4)
    assert_allclose(dy, weights @ (e + whole @ dz), atol=1e-3)
