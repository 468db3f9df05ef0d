"""An object kept in a process of its own, so that a call of it that hangs or crashes costs only that call."""

from __future__ import annotations

import gc
import io
import math
import os
import pickle
import re
import signal
import sys
import threading
import time
from collections.abc import Callable
from operator import methodcaller
from types import FunctionType, ModuleType
from typing import Any, Self

import cloudpickle
import cvxpy as cp
import psutil
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from joblib.externals import loky

from ..modeling.trees import nodes

# Seconds for a process to start and import, which are no part of any call's limit. It is ample for a busy machine.
START_UP = 120.0
WATCH_PERIOD = 0.5  # seconds between a worker's looks at whether its parent is alive


class Lost(Exception):
    """The call gave no result: it overran, or its process died or raised. The message says which."""


class Overran(Lost):
    pass


class Worker:
    """Within `with`, `hold` says which object the process is to make, and `call` calls its methods there.

    The process serves until a call overruns or kills it. The next call then starts another, and makes the object again.
    """

    def __init__(self) -> None:
        self._executor: Any = None
        self.hold(object)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def start(self) -> None:
        """Begin to start the process, and do not wait for it."""
        if self._executor is None:
            self._executor = loky.ProcessPoolExecutor(1, initializer=_settle, initargs=(os.getpid(),))
            self._executor.submit(int)

    def hold(self, make: Callable[[], Any], seconds: float = START_UP) -> None:
        """`make` has these seconds, apart from those of any call."""
        self._make, self._seconds, self._is_made = make, seconds, False

    def call(self, seconds: float, method: str, *arguments: Any) -> Any:
        if not self._is_made:
            self.start()
            self._result(START_UP, int)
            self._result(self._seconds, _make, packed(self._make), ID_COUNTER.count)
            self._is_made = True
        return self._result(seconds, _call, methodcaller(method, *arguments))

    def _result(self, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            future = self._executor.submit(function, *arguments)
            if loky.wait([future], min(seconds, threading.TIMEOUT_MAX)).done:
                return future.result()
        except loky.BrokenProcessPool as error:
            self._stop()
            code = re.search(r"exit codes of the workers are \{(.+)\}", str(error))
            raise Lost(f"Its process died with {code[1]}." if code else "Its process died.") from error
        except Exception as error:
            raise Lost(f"{type(error).__name__}: {error}") from error
        self._stop()
        raise Overran(f"It was stopped after {seconds:.3g} s.")

    def _stop(self) -> None:
        executor, self._executor, self._is_made = self._executor, None, False
        if executor is not None:
            executor.shutdown(kill_workers=True)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, cp.Problem):  # without its last solver, which cannot be pickled
            # The oldest nodes go first. From the root, a long recurrence would be too deep for pickle's recursion.
            numbered = (node for node in nodes([obj.objective, *obj.constraints]) if hasattr(node, "id"))
            return _problem, (sorted(numbered, key=lambda node: node.id), obj.objective, obj.constraints)
        module = sys.modules.get(obj.__module__) if isinstance(obj, FunctionType) else None
        is_by_value = module and module.__name__ in cloudpickle.list_registry_pickle_by_value()
        if module is None or is_by_value or not _holds_models(module):
            return super().reducer_override(obj)
        # Importing the function's module again would make other variables than those of the problem.
        cloudpickle.register_pickle_by_value(module)
        try:
            return super().reducer_override(obj)
        finally:
            cloudpickle.unregister_pickle_by_value(module)


def _problem(_: list[Any], objective: Any, constraints: list[Any]) -> cp.Problem:
    return cp.Problem(objective, constraints)


def _holds_models(module: ModuleType) -> bool:
    return any(issubclass(type(each), cp.Expression | cp.Problem) for each in vars(module).values())


def packed(thing: Any) -> bytes:
    """One pickle, so that the variables that a user's function knows are still those of its problem."""
    file = io.BytesIO()
    try:
        _Pickler(file).dump(thing)
    except Exception as error:
        raise Lost(f"It cannot be sent to a worker process: {error}.") from error
    return file.getvalue()


# The rest runs in the worker.

_held: Any = None


def _settle(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    # loky takes growing memory for a leak and replaces the process, which would lose what it holds.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    gc.freeze()  # or a collection would search all that was imported, and add that to some solver's time
    threading.Thread(target=_end_with, args=(psutil.Process(parent),), daemon=True).start()


def _end_with(parent: psutil.Process) -> None:
    """A parent that is killed cannot end its workers."""
    try:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(WATCH_PERIOD)
    finally:
        os._exit(1)


def _make(recipe: bytes, next_id: int) -> None:
    global _held
    _held = None  # which frees its memory first
    # cvxpy numbers its objects in each process from 1. New ones must not take the numbers of those that arrive.
    ID_COUNTER.count = max(ID_COUNTER.count, next_id)
    _held = pickle.loads(recipe)()


def _call(method: Callable[[Any], Any]) -> Any:
    try:
        return method(_held)
    finally:
        sys.stdout.flush()  # since the process will be killed
