"""Call cvxpy and its solvers one thread at a time, with what they print and warn swallowed.

`sys.stdout` and the warning filters belong to the whole process, and another thread may save them at any moment and put
them back much later. So whatever is installed here acts only on a thread that is inside `quietly`.
"""

from __future__ import annotations

import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

# cvxpy keeps global state while it compiles, and several solvers swap the Ctrl-C handler while they run.
CVXPY = threading.RLock()


class _Thread(threading.local):
    is_quiet = False


_thread = _Thread()


class _Muted:
    """A stream that drops what a quiet thread writes and passes on the rest."""

    # Kept alive, since Python's `print` in another thread may still be using it and holds no reference of its own.
    latest: _Muted | None = None

    def __init__(self, stream: Any) -> None:
        self.wrapped = stream

    def write(self, text: str) -> int:
        return len(text) if _thread.is_quiet else self.wrapped.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)


class _OnlyWhenQuiet(type):
    """Makes a category of warnings that stands for its base class in a quiet thread, and for nothing elsewhere."""

    def __subclasscheck__(cls, category: type) -> bool:
        return _thread.is_quiet and issubclass(category, cls.__bases__)


class _QuietWarning(Warning, metaclass=_OnlyWhenQuiet): ...


class _QuietFutureWarning(FutureWarning, metaclass=_OnlyWhenQuiet): ...


# As in `warnings.filters`: action, message, category, module and line.
_FILTERS = (
    ("ignore", None, _QuietWarning, re.compile(r"(cvxpy|scs|osqp|ecos|scipy\.sparse)\b"), 0),
    ("ignore", re.compile("(?is).*(too many subexpressions|is not DPP|canonicalization)"), _QuietWarning, None, 0),
    ("ignore", None, _QuietFutureWarning, re.compile("convexfit"), 0),  # cvxpy's, blamed on its caller
)


@contextmanager
def _muted_stdout() -> Iterator[None]:
    stream = sys.stdout
    if stream is None or isinstance(stream, _Muted):
        yield
        return
    if _Muted.latest is None or _Muted.latest.wrapped is not stream:
        _Muted.latest = _Muted(stream)
    sys.stdout = muted = _Muted.latest
    try:
        yield
    finally:
        if sys.stdout is muted:  # otherwise another thread has redirected it, and will put it back
            sys.stdout = stream


@contextmanager
def _filtered_warnings() -> Iterator[None]:
    """Unlike `warnings.catch_warnings`, this undoes nothing that another thread does meanwhile."""
    filters: Any = warnings.filters
    filters[:0] = _FILTERS
    try:
        yield
    finally:
        for each in _FILTERS:
            with suppress(ValueError):  # the filters were reset
                filters.remove(each)


@contextmanager
def quietly() -> Iterator[None]:
    with CVXPY, _muted_stdout(), _filtered_warnings(), np.errstate(all="ignore"):
        was_quiet, _thread.is_quiet = _thread.is_quiet, True
        try:
            yield
        finally:
            _thread.is_quiet = was_quiet
