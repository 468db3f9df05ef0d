from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import convexfit as cf
from convexfit.linalg.threads import one_pool


def threads():
    return {lib["filepath"]: lib["num_threads"] for lib in threadpool_info()}


def test_only_scipys_own_blas_is_limited_and_only_until_the_last_caller_leaves():
    with threadpool_limits(2):
        before = threads()
        with one_pool:
            with one_pool:
                pass
            inside = threads()
        assert inside == {
            path: 1 if "scipy.libs" in path or "scipy/.dylibs" in path else before[path] for path in before
        }
        assert threads() == before


def test_threads_and_errors_leave_the_limits_as_they_were():
    with threadpool_limits(2):
        before = threads()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda lam: cf.solve(cf.ridge(lam), [[1, 0], [2, 1], [1, 3]], [4, 5, 7]), range(1, 40)))
        with pytest.raises(cf.DataError):
            cf.solve(cf.ridge(1), [[1.0]], [1, 2])
        assert threads().items() >= before.items()
