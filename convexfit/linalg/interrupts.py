"""Let a time limit or Ctrl-C end a long factorisation."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

POLLING_SECONDS = 0.05

_check: ContextVar[Callable[[], object]] = ContextVar("check", default=lambda: None)


@contextmanager
def watching(check: Callable[[], object]) -> Iterator[None]:
    """Within this, long factorisations call `check` now and then. It ends them by raising."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def check_time() -> None:
    _check.get()()


def interruptibly(call: Callable[[], T]) -> T:
    """Wait for compiled code that releases the GIL and cannot be stopped.

    After an interruption it runs to its end in the background, so it must write to nothing that is used again.
    """
    results: list[T] = []
    errors: list[Exception] = []

    def work() -> None:
        try:
            results.append(call())
        except Exception as error:
            errors.append(error)

    check_time()
    worker = threading.Thread(target=work, name="convexfit factorisation", daemon=True)
    worker.start()
    while worker.is_alive():
        check_time()
        worker.join(POLLING_SECONDS)
    if errors:
        raise errors[0]
    return results[0]
