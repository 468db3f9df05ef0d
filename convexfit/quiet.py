"""Call cvxpy and its solvers from any number of threads, with what they print and warn swallowed.

`sys.stdout` and the warning filters belong to the whole process, and another thread may save them at any moment and put
them back much later. So whatever is installed here acts only on a thread that is inside `quietly`.
"""

from __future__ import annotations

import ctypes
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

_COMPILER = threading.RLock()


class _Thread(threading.local):
    is_quiet = False  # its warnings are dropped
    is_muted = False  # what it prints is dropped
    is_aloud = False  # its solvers show their logs


_thread = _Thread()


class _Muted:
    """A stream that drops what a muted thread writes and passes on the rest."""

    # Kept alive, since Python's `print` in another thread may still be using it and holds no reference of its own.
    latest: _Muted | None = None

    def __init__(self, stream: Any) -> None:
        self.wrapped = stream

    def write(self, text: str) -> int:
        return len(text) if _thread.is_muted else self.wrapped.write(text)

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


class _MutedStdout:
    """Keeps a `_Muted` in `sys.stdout` for as long as any thread is inside."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.RLock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            stream = sys.stdout
            if stream is None or isinstance(stream, _Muted):
                return
            if _Muted.latest is None or _Muted.latest.wrapped is not stream:
                _Muted.latest = _Muted(stream)
            sys.stdout = _Muted.latest

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            stream = sys.stdout
            # Any other stream is another thread's redirection, which that thread will undo.
            if not self._inside and isinstance(stream, _Muted):
                sys.stdout = stream.wrapped


class _CtrlCGuard:
    """Puts back the Ctrl-C handler that the process had before the solvers now running began.

    SCS, OSQP, ECOS and SCIP each install a handler and later put back the one that they found. When two runs overlap,
    that may be the other's. Python's `signal` module sees none of this, and sets handlers only from the main thread.
    """

    _get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    _set = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))

    def __init__(self) -> None:
        self._lock, self._inside = threading.RLock(), 0
        self._handler: int | None = None
        self._wish: Any = None  # what Python had been told to do on Ctrl-C

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._handler, self._wish = self._get(signal.SIGINT), signal.getsignal(signal.SIGINT)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            wish = signal.getsignal(signal.SIGINT)
            if isinstance(wish, signal.Handlers) and wish is not self._wish:  # the program has changed its mind
                self._handler, self._wish = int(wish) or None, wish
            # Python has one handler for all its functions. It is unknown here if the first function came meanwhile.
            is_known = callable(self._wish) or not callable(wish)
            if is_known and self._get(signal.SIGINT) != self._handler:
                self._set(signal.SIGINT, self._handler)


_muted_stdout = _MutedStdout()
ctrl_c_guard = _CtrlCGuard()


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
def quietly(may_print: bool = False) -> Iterator[None]:
    """Drop what this thread prints, and the warnings of cvxpy and its solvers. No other thread waits."""
    with _muted_stdout, _filtered_warnings(), np.errstate(all="ignore"):
        before = _thread.is_quiet, _thread.is_muted
        _thread.is_quiet, _thread.is_muted = True, not may_print
        try:
            yield
        finally:
            _thread.is_quiet, _thread.is_muted = before


@contextmanager
def compiling() -> Iterator[None]:
    """`quietly`, and one thread at a time, since cvxpy keeps global state while it compiles."""
    with _COMPILER, quietly():
        yield


@contextmanager
def aloud() -> Iterator[None]:
    """Let every back end that this thread runs show its log."""
    before, _thread.is_aloud = _thread.is_aloud, True
    try:
        yield
    finally:
        _thread.is_aloud = before


def is_aloud() -> bool:
    return _thread.is_aloud
