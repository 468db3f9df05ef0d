"""Keep SciPy's BLAS threads from competing with NumPy's, and tell when the two are interchangeable.

Their wheels each bring an OpenBLAS whose threads spin for a while after every call. Code that alternates between the
two then waits milliseconds per call for a core. NumPy does the large products, so it is the one that keeps its threads.
"""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from functools import cache
from pathlib import Path
from typing import Any

import scipy.linalg
from threadpoolctl import ThreadpoolController

AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")


@cache
def _scipy_own() -> ThreadpoolController:
    """The BLAS inside SciPy's wheel; nothing where SciPy shares one with NumPy."""
    every, home = ThreadpoolController(), Path(scipy.__file__).resolve().parent
    folders = (home.with_name("scipy.libs"), home / ".dylibs")
    return every.select(filepath=[lib["filepath"] for lib in every.info() if Path(lib["filepath"]).parent in folders])


@cache
def _avx512_blas() -> list[Any]:
    """The BLAS libraries, if all are OpenBLAS with its AVX-512 kernels."""
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return found if all(getattr(each, "architecture", "") in AVX512_KERNELS for each in found) else []


def is_one_avx512_core() -> bool:
    """Whether SciPy's BLAS, held to one thread, runs the same kernels on as many cores as NumPy's."""
    return bool(found := _avx512_blas()) and all(each.num_threads == 1 for each in found)


class _OnePool(ContextDecorator):
    """The limit holds for the whole process, so the first caller sets it and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                # The controller's own `limit` would take a tenth of a small fit's time.
                self._before = [(lib, count) for lib in _scipy_own().lib_controllers if (count := lib.num_threads) != 1]
                for lib, _ in self._before:
                    lib.set_num_threads(1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                for lib, count in self._before:
                    lib.set_num_threads(count)


one_pool = _OnePool()
