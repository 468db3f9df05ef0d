import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from convexfit.linalg.coupling import Coupling
from convexfit.linalg.newton import Newton
from convexfit.linalg.schur import RowSplit
from convexfit.linalg.stack import Stack

N = 200
rng = np.random.default_rng(0)
EYE, STEPS = sp.eye_array(N, format="csr"), sp.csr_array(np.diff(np.eye(N), axis=0))
SCATTERED, WIDE, NONE = sp.csr_array(sp.random(300, N, 0.01, random_state=0)), rng.normal(size=(9, N)), np.empty((0, N))
HALF, TOTAL, BORDER = EYE[: N // 2, : N // 2], sp.csr_array(np.ones((1, N // 2))), rng.normal(size=(N - 2, 2))
STACKS = {
    "dense": Stack(None, rng.normal(size=(300, N))),
    "dense and sparse": Stack(STEPS, rng.normal(size=(150, N))),
    "banded": Stack(sp.vstack([EYE, STEPS], format="csr"), NONE),
    "banded with a long row": Stack(sp.vstack([EYE, STEPS, np.ones((1, N))], format="csr"), NONE),
    "scattered": Stack(sp.vstack([EYE, SCATTERED], format="csr"), NONE),
    "wide with a diagonal": Stack(EYE, WIDE),
    "wide with free columns": Stack(EYE[3:], WIDE),
    "wide with a band": Stack(STEPS, WIDE),
    "wide with a shuffled band": Stack(STEPS[:, rng.permutation(N)], WIDE),
    "wide with a border": Stack(sp.hstack([STEPS[:-1, :-2], BORDER], format="csr"), WIDE),
    "wide with a ball": Stack(sp.block_array([[HALF, HALF], [-HALF, HALF], [None, TOTAL]], format="csr"), WIDE),
    "wide and scattered": Stack(sp.vstack([EYE, SCATTERED, SCATTERED[:, ::-1]], format="csr"), WIDE),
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


@pytest.mark.parametrize("name", ["wide with a shuffled band", "wide with a border", "wide with a ball"])
def test_a_band_is_found_in_another_order(name):
    assert RowSplit(STACKS[name]).sparse.band.width == 1


@pytest.mark.parametrize("name", STACKS)
@pytest.mark.parametrize("careful", [False, True])
def test_one_system_serves_changing_couplings(name, careful):
    M, rng = STACKS[name], np.random.default_rng(2)
    whole, (m, n), newton = sp.csr_array(M.joined()).toarray(), M.shape, Newton(M, careful)
    for size in (4, 4, 3):  # many short vectors, some of weight 0, and a long one
        sizes = np.append(np.full(40, size), 70)
        indices = np.append(np.arange(40 * size), np.arange(m - 70, m))
        coupling = Coupling(rng.normal(size=len(indices)), indices, sizes, np.append(rng.integers(3, size=40), 0.5))
        D, g, e = rng.uniform(0.5, 2, m), rng.normal(size=n), rng.normal(size=m)
        weights = np.diag(D) + np.array([coupling.times(column) for column in np.eye(m)])
        dz, dy = newton.factor(D, 0.0, 1e-3, coupling)(g, e)
        H = whole.T @ weights @ whole + 1e-3 * np.eye(n)
        assert_allclose(dz, -np.linalg.solve(H, g + whole.T @ weights @ e), rtol=1e-5, atol=1e-5)
        assert_allclose(dy, weights @ (e + whole @ dz), atol=1e-6)
