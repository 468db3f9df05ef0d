"""The lasso engine on plain arrays, judged by the optimality conditions and by scikit-learn."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet

from convexfit.solvers.lasso import Separable, lasso_coefs
from convexfit.solvers.lasso.cholesky import Cholesky

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, scipy.sparse.csr_array, scipy.sparse.csc_matrix]
KINDS = ["gaussian", "duplicates", "low rank", "binary", "dummies", "scaled", "correlated", "offset"]


def net_coefs(A, b, lams, l1, l2, **options):
    return lasso_coefs(A, b, lams, Separable.net(l1, l2), **options)


def simulated(kind, m, n, rng):
    A = rng.standard_normal((m, n))
    if kind == "duplicates":
        A = A[:, rng.integers(0, max(1, n // 2), n)] * rng.choice([-1.0, 0.0, 1.0, 1.0], n)
    elif kind == "low rank":
        A = rng.standard_normal((m, 3)) @ rng.standard_normal((3, n))
    elif kind == "binary":
        return (A > 0.5).astype(float), rng.integers(-2, 3, m).astype(float)
    elif kind == "dummies":
        A = np.hstack([np.eye(4)[rng.integers(0, 4, m)] for _ in range(n)])[:, :n]
        return A, rng.choice([-1.0, 1.0], m)
    elif kind == "scaled":
        A *= 10.0 ** rng.integers(-2, 3, n)
    elif kind == "correlated":
        A = 0.01 * A + rng.standard_normal((m, 1))
    elif kind == "offset":
        A += 30
    return A, A[:, :3].sum(axis=1) + rng.standard_normal(m)


def grid(A, b, ratio=1e-3, count=12):
    return (2 * np.abs(b @ A).max() or 1.0) * np.geomspace(1, ratio, count)


def stationarity(A, b, lams, l1, l2, free, coefs, free_coefs):
    """The worst breach of the optimality conditions, over the size of the terms that they sum."""
    free = np.zeros(len(b)) if free is None else free
    residuals = b - coefs @ A.T - np.outer(free_coefs, free)
    sizes = np.linalg.norm(np.abs(b) + np.abs(coefs) @ np.abs(A.T), axis=1)[:, None] + 1e-300
    slopes = 2 * residuals @ A - 2 * np.outer(lams, l2) * coefs
    kinks = np.outer(lams, l1)
    breach = np.where(coefs != 0, np.abs(slopes - kinks * np.sign(coefs)), np.abs(slopes) - kinks)
    lengths = np.linalg.norm(A, axis=0)
    return max((breach / sizes / np.where(lengths, lengths, 1)).max(), (np.abs(residuals @ free) / sizes.T).max())


def check_random_problem(seed, kind, layout, penalty, with_free, sizes=(40, 60)):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(1, sizes[0]), rng.integers(1, sizes[1])
    A, b = simulated(kind, m, n, rng)
    l1, l2 = np.ones(n), np.zeros(n)
    if penalty == "net":
        l2 += 10.0 ** rng.integers(-4, 2)
    elif penalty == "mixed":
        l1, l2 = rng.choice([0, 0.5, 1, 3], n, p=[0.1, 0.3, 0.3, 0.3]), rng.choice([0, 0, 1.0], n)
    free = rng.choice([1.0, 2.0], m) if with_free else None
    lams = grid(A, b, count=rng.integers(2, 12))
    coefs, free_coefs = net_coefs(layout(A), b, lams, l1, l2, free=free)
    assert stationarity(A, b, lams, l1, l2, free, coefs, free_coefs) < 1e-11
    if penalty == "lasso":
        assert np.count_nonzero(coefs, axis=1).max() <= np.linalg.matrix_rank(A)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from(KINDS),
    st.sampled_from(LAYOUTS),
    st.sampled_from(["lasso", "net", "mixed"]),
    st.booleans(),
)
def test_optimality_conditions_hold(seed, kind, layout, penalty, with_free):
    check_random_problem(seed, kind, layout, penalty, with_free)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", LAYOUTS[::2])
def test_screening_misses_no_column(kind, layout):
    A, b = simulated(kind, 50, 3000, np.random.default_rng(1))
    lams, l1, l2, free = grid(A, b, 1e-4, 30), np.ones(3000), np.zeros(3000), np.ones(50)
    assert stationarity(A, b, lams, l1, l2, free, *net_coefs(layout(A), b, lams, l1, l2, free=free)) < 1e-11


@pytest.mark.parametrize("ratio", [1.0, 0.5, 0.02])
def test_agrees_with_scikit_learn(ratio):
    A, b = simulated("gaussian", 40, 500, np.random.default_rng(2))
    lam = 8.0
    l1, l2 = lam * ratio / 80, lam * (1 - ratio) / 40
    peer = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-14, max_iter=100_000).fit(A, b)
    coefs, intercepts = net_coefs(A, b, [lam], np.full(500, ratio), np.full(500, 1 - ratio), free=np.ones(40))
    assert_allclose(coefs[0], peer.coef_, atol=1e-8)
    assert_array_equal(coefs[0] != 0, peer.coef_ != 0)
    assert_allclose(intercepts[0], peer.intercept_, atol=1e-8)


@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "binary", "correlated"])
@pytest.mark.parametrize("unridged", [0, 6])
def test_elastic_net_with_more_non_zeros_than_rows(kind, unridged):
    A, b = simulated(kind, 30, 3000, np.random.default_rng(7))
    l1, l2, free = np.full(3000, 0.002), np.full(3000, 2.0), np.ones(30)
    l1[: unridged // 2] = l2[:unridged] = 0
    lams = grid(A, b, 1e-5) / 0.002
    coefs, free_coefs = net_coefs(A, b, lams, l1, l2, free=free)
    assert np.count_nonzero(coefs, axis=1).max() > 300
    assert stationarity(A, b, lams, l1, l2, free, coefs, free_coefs) < 1e-10


@pytest.mark.parametrize(("m", "ridge"), [(1500, 0.0), (1500, 0.3), (380, 0.0)], ids=["lasso", "net", "saturated"])
def test_sparse_path_with_a_large_support(m, ridge):
    rng = np.random.default_rng(8)
    A = scipy.sparse.random_array((m, 2100), density=0.01, format="csr", rng=rng)
    b, free = rng.standard_normal(m) + 1, np.ones(m)
    lams, l1, l2 = grid(A, b - 1, 1e-3 if m < 400 else 0.05, 25), np.ones(2100), np.full(2100, ridge)
    coefs, free_coefs = net_coefs(A, b, lams, l1, l2, free=free)
    assert np.count_nonzero(coefs[-1]) > 350
    assert stationarity(A.toarray(), b, lams, l1, l2, free, coefs, free_coefs) < 1e-10


def test_orthogonal_columns_are_soft_thresholded():
    coefs, _ = net_coefs(np.eye(4), np.array([3.0, -3, 1, 0]), [6.0, 2.0, 1.0], np.ones(4), np.zeros(4))
    assert_array_equal(coefs, [[0, 0, 0, 0], [2, -2, 0, 0], [2.5, -2.5, 0.5, 0]])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_units_do_not_matter_and_the_data_is_left_alone(layout):
    rng = np.random.default_rng(3)
    A, b = simulated("gaussian", 30, 400, rng)
    lams, units = grid(A, b), 10.0 ** rng.integers(-8, 9, 400)
    expected, _ = net_coefs(A, b, lams, np.ones(400), np.zeros(400), free=np.ones(30))
    given_A = layout(A * units)
    coefs, _ = net_coefs(given_A, 1e8 * b, 1e8 * lams, units, np.zeros(400), free=np.ones(30))
    assert_allclose(coefs * units / 1e8, expected, atol=1e-10)
    assert_array_equal(scipy.sparse.csr_array(given_A).toarray(), A * units)


def test_threads_get_the_same_answer():
    A, b = simulated("duplicates", 40, 900, np.random.default_rng(4))
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: net_coefs(A, b, grid(A, b), np.ones(900), np.zeros(900))[0], range(3)))
    assert_array_equal(answers[0], answers[1])
    assert_array_equal(answers[0], answers[2])


def test_stops_when_time_is_up():
    def check_time():
        raise TimeoutError

    A, b = simulated("gaussian", 10, 20, np.random.default_rng(5))
    with pytest.raises(TimeoutError):
        net_coefs(A, b, grid(A, b), np.ones(20), np.zeros(20), check_time=check_time)


def test_gene_sized_problem_needs_no_compiler():
    script = """
import sys, numpy as np
from convexfit.solvers.lasso import Separable, lasso_coefs
A = np.random.default_rng(0).standard_normal((295, 8141))
lasso_coefs(A, A[:, 0], [1.0], Separable.net(np.ones(8141), np.zeros(8141)))
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_cholesky_follows_its_columns():
    rng = np.random.default_rng(6)
    B = rng.standard_normal((90, 200))
    gram, factor, held = B.T @ B, Cholesky(), np.zeros(0, dtype=int)
    for new in np.arange(200).reshape(20, 10):
        held = np.r_[held, new[factor.append(gram[np.ix_(held, new)], gram[np.ix_(new, new)])]]
        for _ in range(7):
            j = rng.integers(len(held))
            factor.remove(j)
            held = np.delete(held, j)
        vector = rng.standard_normal(len(held))
        assert_allclose(gram[np.ix_(held, held)] @ factor.solve(vector), vector, atol=1e-11)


def test_a_free_column_that_only_rounding_tells_from_the_intercept_stays_out():
    rng = np.random.default_rng(9)
    A, b = simulated("gaussian", 20, 4, rng)
    A[:, 0] = 7 * (1 + 4e-15 * rng.standard_normal(20))
    coefs, _ = net_coefs(A, b, [1.0], np.array([0.0, 1, 1, 1]), np.zeros(4), free=np.ones(20))
    assert coefs[0, 0] == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(60, 8), (6, 12)])
def test_many_values_of_lambda_between_the_kinks(kind, shape):
    A, b = simulated(kind, *shape, np.random.default_rng(10))
    lams, l1, l2, free = grid(A, b, 1e-5, 200), np.arange(shape[1]) % 5 / 2, np.zeros(shape[1]), np.ones(len(b))
    assert stationarity(A, b, lams, l1, l2, free, *net_coefs(A, b, lams, l1, l2, free=free)) < 1e-11
