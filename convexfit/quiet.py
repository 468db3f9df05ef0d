"""Call cvxpy and its solvers one thread at a time, with what they print swallowed."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

# cvxpy keeps global state while it compiles, and several solvers swap the Ctrl-C handler while they run.
CVXPY = threading.RLock()


class _Muted:
    """A stream that drops what one thread writes and passes on the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._thread = stream, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def quietly() -> Iterator[None]:
    with CVXPY, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", module=r"(cvxpy|scs|osqp|ecos|scipy\.sparse)\b")
        warnings.filterwarnings("ignore", message="(?s).*(too many subexpressions|is not DPP|canonicalization)")
        warnings.filterwarnings("ignore", category=FutureWarning, module="convexfit")  # cvxpy's, blamed on its caller
        before, sys.stdout = sys.stdout, _Muted(sys.stdout)
        try:
            yield
        finally:
            if isinstance(sys.stdout, _Muted):
                sys.stdout = before
