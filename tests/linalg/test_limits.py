"""Limits on memory and time."""

import _thread
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import LinAlgError

import convexfit as cf
from convexfit.linalg import memory, roots
from convexfit.linalg.interrupts import interruptibly, watching
from convexfit.solvers.base import Clock, TimeUp
from tests.samples import scattered

CONTAINERS = {
    "version 2": ("0::/", {"memory.max": 9000, "memory.current": 5000, "memory.stat": "anon 1\ninactive_file 1000"}),
    "version 2, limited from above": (
        "0::/a/b",
        {"a/b/memory.max": "max", "a/b/memory.current": 1, "a/memory.max": 7000, "a/memory.current": 2000},
    ),
    "version 1, under the host's name": (
        "5:cpu:/docker/x\n4:memory:/docker/x\n0::/",
        {"memory/memory.limit_in_bytes": 6000, "memory/memory.usage_in_bytes": 1000},
    ),
}


@pytest.fixture(params=CONTAINERS.values(), ids=CONTAINERS)
def container(request, tmp_path, monkeypatch):
    """Control groups with 5,000 bytes to spare."""
    groups, files = request.param
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)


def test_a_containers_limit_counts(container):
    assert memory.free_memory() == 5000
    with pytest.raises(cf.SolveError, match=r"needs 0\.3 GB, but 0\.0 GB are free"):
        cf.closed_form(cf.ridge(1), np.eye(3, 4000), np.ones(3), method="primal")


def test_without_control_groups_the_machines_memory_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "missing")
    assert memory.free_memory() > 1e6


def test_a_call_gives_its_result_or_its_error():
    assert interruptibly(lambda: 3) == 3
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)


@pytest.mark.parametrize("error", [TimeUp, KeyboardInterrupt])
def test_a_call_that_never_ends_is_interrupted(error):
    clock, release = Clock(), threading.Event()

    def endless():
        if error is TimeUp:
            clock.limit = 0
        else:
            _thread.interrupt_main()
        release.wait()

    with watching(clock.check), pytest.raises(error):
        interruptibly(endless)
    release.set()


def test_cholesky_in_panels(monkeypatch):
    monkeypatch.setattr(roots, "LONG_CHOLESKY", 16)
    monkeypatch.setattr(roots, "PANEL_ROWS", 16)
    X = np.random.default_rng(0).standard_normal((90, 50))
    assert_allclose(roots.cholesky(X.T @ X).matrix, np.linalg.cholesky(X.T @ X).T, atol=1e-12)
    with pytest.raises(LinAlgError):
        roots.cholesky(X.T @ X - 30 * np.eye(50))
    with watching(Clock(0).check), pytest.raises(TimeUp):
        roots.cholesky(X.T @ X)


@pytest.mark.parametrize("shape", [(90, 50), (50, 50), (20, 50)])
def test_qr_in_panels(shape, monkeypatch):
    monkeypatch.setattr(roots, "LONG_QR", 0)
    monkeypatch.setattr(roots, "QR_PANEL", 16)
    X = np.random.default_rng(0).standard_normal(shape)
    assert_allclose(roots.triangle(X), np.linalg.qr(X, mode="r"), atol=1e-12)
    with watching(Clock(0).check), pytest.raises(TimeUp):
        roots.triangle(X)


@pytest.mark.parametrize("constraints", [[], [cf.SumTo(1)]], ids=["iterative", "factorised"])
def test_the_time_limit_ends_a_long_sparse_fit(constraints):
    with pytest.raises(cf.SolveError, match="time limit") as caught:
        cf.solve(cf.l1_regression(constraints=constraints), *scattered(4000, 4000, 40_000), time_limit=0.05)
    assert caught.value.fit.certificate.verdict != "optimal"
