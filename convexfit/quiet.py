"""Call cvxpy and its solvers from any number of threads, with what they print and warn swallowed.

`sys.stdout` and the warning filters belong to the whole process, and another thread may save them at any moment and put
them back much later. So whatever is installed here acts only on a thread that is inside `quietly`.

Ctrl-C can skip any clean-up. So nothing here is a flag or a count that must be put back: a scope lasts only as long as
the function that opened it is running.
"""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from types import FrameType
from typing import Any

import numpy as np

# How often a thread that waits for the compiler looks whether the one before it was interrupted.
_PATIENCE_SECONDS = 0.1


class _Mode(Enum):
    QUIET = auto()  # its warnings are dropped
    MUTED = auto()  # and so is what it prints
    COMPILING = auto()  # it has the compiler, or waits for it
    ALOUD = auto()  # its solvers show their logs


class _Scope:
    """One `with` block of one thread. `running` is locked until it ends."""

    def __init__(self, mode: _Mode) -> None:
        self.mode, self.thread = mode, threading.get_ident()
        self._opener = _opener()
        self.running = threading.Lock()
        self.running.acquire()

    def is_abandoned(self) -> bool:
        try:
            self._opener.clear()  # Python refuses this exactly while the frame runs, in whichever thread
        except RuntimeError:
            return False
        return True


def _opener() -> FrameType:
    """The frame that holds the `with` statement, above any context managers that wrap one another."""
    frame = sys._getframe(2)
    while frame.f_back and (frame.f_code.co_flags & inspect.CO_GENERATOR or frame.f_globals is vars(contextlib)):
        frame = frame.f_back
    return frame


_scopes: list[_Scope] = []  # of all threads, oldest first
_LOCK = threading.RLock()


def _own(*modes: _Mode) -> list[_Mode]:
    """Those of these modes that this thread is in, the innermost last."""
    thread = threading.get_ident()
    own = [scope for scope in _scopes.copy() if scope.thread == thread and scope.mode in modes]
    return [scope.mode for scope in own if not scope.is_abandoned()]


def _is_muted() -> bool:
    return _own(_Mode.QUIET, _Mode.MUTED)[-1:] == [_Mode.MUTED]


class _Muted:
    """A stream that drops what a muted thread writes and passes on the rest."""

    # Kept alive, since Python's `print` in another thread may still be using it and holds no reference of its own.
    latest: _Muted | None = None

    def __init__(self, stream: Any) -> None:
        self.wrapped = stream

    def write(self, text: str) -> int:
        return len(text) if _is_muted() else self.wrapped.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)


class _OnlyWhenQuiet(type):
    """Makes a category of warnings that stands for its base class in a quiet thread, and for nothing elsewhere."""

    def __subclasscheck__(cls, category: type) -> bool:
        return issubclass(category, cls.__bases__) and bool(_own(_Mode.QUIET, _Mode.MUTED))


class _QuietWarning(Warning, metaclass=_OnlyWhenQuiet): ...


class _QuietFutureWarning(FutureWarning, metaclass=_OnlyWhenQuiet): ...


# As in `warnings.filters`: action, message, category, module and line.
_FILTERS = (
    ("ignore", None, _QuietWarning, re.compile(r"(cvxpy|scs|osqp|ecos|scipy\.sparse)\b"), 0),
    ("ignore", re.compile("(?is).*(too many subexpressions|is not DPP|canonicalization)"), _QuietWarning, None, 0),
    ("ignore", re.compile(".* a sparse CVXPY expression"), _QuietWarning, None, 0),
    ("ignore", None, _QuietFutureWarning, re.compile("convexfit"), 0),  # cvxpy's, blamed on its caller
)


def _install() -> None:
    filters: Any = warnings.filters
    if tuple(filters[: len(_FILTERS)]) != _FILTERS:
        filters[:0] = _FILTERS
    stream = sys.stdout
    if stream is None or isinstance(stream, _Muted):
        return
    if _Muted.latest is None or _Muted.latest.wrapped is not stream:
        _Muted.latest = _Muted(stream)
    sys.stdout = _Muted.latest


def _uninstall() -> None:
    """Unlike `warnings.catch_warnings` and `redirect_stdout`, this undoes nothing that another thread has done."""
    filters: Any = warnings.filters
    for each in _FILTERS:
        with contextlib.suppress(ValueError):  # no copy is left
            while True:
                filters.remove(each)
    stream = sys.stdout
    if isinstance(stream, _Muted):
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


ctrl_c_guard = _CtrlCGuard()


@contextmanager
def _within(mode: _Mode) -> Iterator[_Scope]:
    scope = _Scope(mode)
    try:
        with _LOCK:
            _scopes.append(scope)
            _install()
        yield scope
    finally:
        with _LOCK:
            _scopes[:] = [each for each in _scopes.copy() if each is not scope and not each.is_abandoned()]
            if not _scopes:
                _uninstall()
        scope.running.release()


@contextmanager
def quietly(may_print: bool = False) -> Iterator[None]:
    """Drop what this thread prints, and the warnings of cvxpy and its solvers. No other thread waits."""
    with _within(_Mode.QUIET if may_print else _Mode.MUTED), np.errstate(all="ignore"):
        yield


@contextmanager
def compiling() -> Iterator[None]:
    """`quietly`, and one thread at a time, since cvxpy keeps global state while it compiles."""
    has_compiler = bool(_own(_Mode.COMPILING))
    with _within(_Mode.COMPILING) as scope, quietly():
        if not has_compiler:
            _wait_for_turn(scope)
        yield


def _wait_for_turn(scope: _Scope) -> None:
    queue = [each for each in _scopes.copy() if each.mode is _Mode.COMPILING]
    for earlier in queue[: queue.index(scope)]:
        while earlier in _scopes and not earlier.is_abandoned():
            if earlier.running.acquire(timeout=_PATIENCE_SECONDS):
                earlier.running.release()


@contextmanager
def aloud() -> Iterator[None]:
    """Let every back end that this thread runs show its log."""
    with _within(_Mode.ALOUD):
        yield


def is_aloud() -> bool:
    return bool(_own(_Mode.ALOUD))
