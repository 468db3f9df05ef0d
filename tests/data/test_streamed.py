"""Dask arrays and memory maps give the in-memory answer, a block at a time."""

import os
import tracemalloc

import cloudpickle
import cvxpy as cp
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import convexfit as cf
from convexfit.data import chunked
from tests.samples import noisy

M = 40_000
A, b = noisy(M, 4)
WEIGHTS = np.where(np.arange(M) < 3000, 0, np.arange(M) % 3)
CHUNKS = (3000, 0, 20_000, 1, 16_999)
SPECS = {
    "l2": cf.l2_regression(intercept=True),
    "lasso": cf.lasso(2e4, intercept=True, standardize=True),
    "simplex": cf.Spec(cf.Norm2(), constraints=[cf.Bounds(lower=0), cf.SumTo(1)]),
    "l1": cf.l1_regression(intercept=True),
    "quantile": cf.Spec(cf.Quantile(0.8), cf.Norm1(), 500),
    "huber": cf.Spec(cf.Huber(1), intercept=True),
    "linf": cf.linf_regression(intercept=True),
}
each_spec = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


def lazy(array):
    return da.from_array(array, (CHUNKS, 2)[: array.ndim])


def assert_same(fit, expected):
    assert fit.certificate.verdict == "optimal"
    assert_allclose(
        [*fit.coef, fit.intercept, fit.objective],
        [*expected.coef, expected.intercept, expected.objective],
        rtol=1e-8,
        atol=1e-11,
    )


@pytest.fixture(autouse=True)
def in_this_thread(request):
    with dask.config.set({} if "client" in request.fixturenames else {"scheduler": "synchronous"}):
        yield


@pytest.fixture
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(silence_logs=100, **options) as cluster, Client(cluster) as client:
        yield client


@each_spec
def test_uneven_and_empty_chunks_with_weights(spec):
    fit = cf.solve(spec, lazy(A), da.from_array(b[:, None], 7000), weights=WEIGHTS)
    assert_same(fit, cf.solve(spec, A, b, weights=WEIGHTS))
    assert isinstance(fit.residuals, da.Array) and isinstance(fit.predict(lazy(A)), da.Array)
    assert_allclose(fit.residuals.compute(), b - fit.predict(A), atol=1e-12)


@pytest.mark.parametrize("level", [3, 0.1])
def test_a_constant_target_leaves_only_the_intercept(level):
    spec = cf.Spec(cf.Huber(1), cf.GroupNorm([[0, 1], [2, 3]]), 3, intercept=True)
    fit = cf.solve(spec, da.from_array(A[:100], chunks=(50, 4)), np.full(100, level))
    assert_allclose([*fit.coef, fit.intercept], [0, 0, 0, 0, level], atol=1e-14)


@pytest.mark.parametrize(
    "call",
    [
        lambda spec, A, b, w: cf.cross_validate(spec, A, b, weights=w, lams=[10, 1], folds=3).fit.coef,
        lambda spec, A, b, w: cf.bootstrap(spec, A, b, weights=w, resamples=4).standard_errors,
        lambda spec, A, b, w: cf.solve_many(spec, A, b, weights=w, rows=[slice(30), slice(20, 60)]).coefs,
    ],
    ids=["cross_validate", "bootstrap", "solve_many"],
)
def test_rows_are_picked_from_a_frame_of_unknown_length(call):
    frame = pd.DataFrame(A[:60, :2], columns=["u", "v"]).assign(y=b[:60], w=1 + np.arange(60) % 3)
    spec, frames = cf.ridge(1, intercept=True), (frame, dd.from_pandas(frame, npartitions=3))
    expected, found = (call(spec, each[["u", "v"]], each["y"], each["w"]) for each in frames)
    assert_allclose(found, expected, rtol=1e-9)


@each_spec
@pytest.mark.parametrize("target", ["unknown", "known"])
def test_unknown_chunk_sizes(spec, target):
    keep = A[:, 0] > -1
    matrix = lazy(A)[lazy(keep)]
    assert_same(
        cf.solve(spec, matrix, lazy(b)[lazy(keep)] if target == "unknown" else b[keep]),
        cf.solve(spec, A[keep], b[keep]),
    )
    assert np.isnan(matrix.shape[0])


@each_spec
@pytest.mark.parametrize("kind", ["few rows", "ties", "dependent", "exact"])
def test_awkward_data(spec, kind):
    matrix, target = {
        "few rows": (A[:30], b[:30]),
        "ties": (A.round(), A.round().sum(axis=1) + b.round() % 3),
        "dependent": (A[:, [0, 0, 1]] + 1e4, b),
        "exact": (A, A @ [0.25, 0.25, 0.5, 0]),
    }[kind]
    fit = cf.solve(spec, da.from_array(matrix, (len(target) // 3, -1)), target)
    assert fit.objective == pytest.approx(cf.solve(spec, matrix, target).objective, rel=1e-8, abs=1e-9)


def test_paths_and_verify_take_few_passes(monkeypatch):
    passes, fold, spec = [], chunked.Chunked.fold, cf.lasso(intercept=True)
    monkeypatch.setattr(chunked.Chunked, "fold", lambda *arguments: passes.append(1) or fold(*arguments))
    assert_allclose(cf.path(spec, lazy(A), lazy(b)).coefs, cf.path(spec, A, b).coefs, atol=1e-10)
    assert len(passes) <= 3
    coef = cf.solve(cf.l1_regression(), A, b).coef
    verdicts = [cf.verify(cf.l1_regression(), lazy(A), lazy(b), each).verdict for each in (coef, coef + 0.1)]
    assert verdicts == ["optimal", "suboptimal"]


def test_a_dask_frame_keeps_its_names():
    frame = pd.DataFrame(A, columns=["tv", "radio", "web", "mail"]).assign(y=b, town="x")
    parts, spec = dd.from_pandas(frame, npartitions=5), cf.lasso(9, constraints=cf.Bounds(0, on="web"))
    fit = cf.solve(spec, parts[["web", "tv"]], parts.y)
    assert fit.named == pytest.approx(cf.solve(spec, frame[["web", "tv"]], frame.y).named)
    assert_allclose(fit.predict(parts).compute(), fit.predict(frame))
    with pytest.raises(cf.DataError, match="'town'"):
        cf.solve(spec, parts, parts.y)
    for target in frame.y[::-1], parts.y.sample(frac=1, random_state=0):
        with pytest.raises(cf.DataError, match="index"):
            cf.solve(spec, parts[["web", "tv"]], target)


def test_bad_chunks_are_named():
    broken = A.copy()
    broken[3010, 2] = np.nan
    with pytest.raises(cf.DataError, match=r"A holds NaN .* at row 10, column 2 of chunk 2"):
        cf.solve(cf.ridge(), lazy(broken), b)
    with pytest.raises(cf.DataError, match="b has 39999 rows"):
        cf.solve(cf.ridge(), lazy(A), b[1:])
    with pytest.raises(cf.DataError, match=r"b has \d+ rows in chunk 0"):
        cf.solve(cf.ridge(), lazy(A)[lazy(b > 0)], lazy(b)[lazy(b > 1)])


class Cubic(cf.Term):
    def expression(self, v, w):
        return w @ cp.abs(v) ** 3


def test_what_needs_all_rows_is_refused():
    wide = da.ones((20, 3000), chunks=(5, -1))
    for call in (
        lambda: cf.solve(cf.Spec(Cubic()), lazy(A), b),
        lambda: cf.build(cf.ridge(), lazy(A), b),
        lambda: cf.solve(cf.lasso(), wide, np.ones(20)),
    ):
        with pytest.raises(cf.SpecError, match="needs all rows in memory"):
            call()


def test_on_worker_processes_even_when_one_is_lost(client, monkeypatch):
    matrix, target = client.persist([lazy(A), lazy(b)])
    for spec in SPECS.values():
        assert_same(cf.solve(spec, matrix, target), cf.solve(spec, A, b))
    passes, fold, before = [], chunked.Chunked.fold, set(client.run(os.getpid).values())

    def fold_and_kill(self, data, function, merge):
        passes.append(1)
        if len(passes) != 2:
            return fold(self, data, function, merge)
        return fold(self, data, lambda block: os._exit(1) if os.getpid() == victim else function(block), merge)

    victim = client.run(os.getpid)[next(iter(client.who_has(matrix).values()))[0]]
    monkeypatch.setattr(chunked.Chunked, "fold", fold_and_kill)
    assert_same(cf.solve(SPECS["l1"], matrix, target), cf.solve(SPECS["l1"], A, b))
    assert victim in before - set(client.run(os.getpid).values())


@pytest.mark.parametrize("name", ["l2", "l1", "linf"])
def test_a_memory_map_is_read_in_blocks(name, tmp_path):
    matrix, target = noisy(400_000, 20)
    np.save(tmp_path / "A.npy", matrix := matrix.astype(np.float32))
    expected = cf.solve(SPECS[name], matrix, target)
    tracemalloc.start()
    fit = cf.solve(SPECS[name], np.load(tmp_path / "A.npy", mmap_mode="r"), target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(fit, expected)
    assert peak < 0.7 * matrix.nbytes
    assert_allclose(fit.residuals, expected.residuals, atol=1e-9)


def test_chunks_of_one_row_with_an_offset_and_a_rare_category():
    X, y = np.array([[0, 0, 0.01], [1, 0, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0]]), 1e6 + np.array([2, 9, 9, 9, -31]) / 1e3
    spec = cf.lasso(1e-4, intercept=True)
    fit = cf.solve(spec, da.from_array(X, chunks=(1, 3)), da.from_array(y, chunks=1))
    assert fit.objective == pytest.approx(cf.solve(spec, X, y).objective, rel=1e-8)


def test_no_task_carries_the_collected_rows(monkeypatch):
    X, y = noisy(M, 40)
    fold, sizes = chunked.Chunked.fold, []

    def measured(self, data, function, merge):
        sizes.append(len(cloudpickle.dumps(function)))
        return fold(self, data, function, merge)

    monkeypatch.setattr(chunked.Chunked, "fold", measured)
    cf.solve(cf.l1_regression(), da.from_array(X, chunks=(10_000, 40)), da.from_array(y, chunks=10_000))
    assert 0 < max(sizes) < X.nbytes / 100
