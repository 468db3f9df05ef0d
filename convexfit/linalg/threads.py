"""Keep SciPy's BLAS threads from competing with NumPy's, and tell when the two are interchangeable.

Their wheels each bring an OpenBLAS whose threads spin for a while after every call. Code that alternates between the
two then waits milliseconds per call for a core. NumPy does the large products, so it is the one that keeps its threads.
"""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")  # OpenBLAS's names

_loaded = cache(ThreadpoolController)  # finding the libraries takes milliseconds


@cache
def _own_blas(package: ModuleType) -> ThreadpoolController:
    """The BLAS inside a package's wheel; nothing where it uses the system's."""
    every, home = _loaded(), Path(str(package.__file__)).resolve().parent
    folders = (home.with_name(f"{package.__name__}.libs"), home / ".dylibs")
    return every.select(filepath=[lib["filepath"] for lib in every.info() if Path(lib["filepath"]).parent in folders])


def is_one_avx512_core() -> bool:
    """Whether NumPy's BLAS runs AVX-512 kernels on one thread, so that SciPy's can stand in for it."""
    libraries = _own_blas(np).lib_controllers
    return any(getattr(lib, "architecture", "") in AVX512_KERNELS and lib.num_threads == 1 for lib in libraries)


class _OnePool(ContextDecorator):
    """The limit holds for the whole process, so the first caller sets it and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                libraries = _own_blas(scipy).lib_controllers
                # The controller's own `limit` would take a tenth of a small fit's time.
                self._before = [(lib, count) for lib in libraries if (count := lib.num_threads) != 1]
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
