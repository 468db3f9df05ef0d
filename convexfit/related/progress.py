"""A progress bar that shows itself only once the work has lasted a while, and only to a person."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any, Self

DELAY = 1.5  # seconds before it appears
PERIOD = 0.1  # seconds between two drawings


class Progress:
    """Counts finished steps. Within `with`, it draws in a terminal or a notebook and leaves nothing behind."""

    def __init__(self, label: str = "") -> None:
        self.label, self.done, self.total = label, 0, 0
        self._due = time.monotonic() + DELAY
        self._kind: type[_Terminal | _Notebook] | None = None
        self._screen: _Terminal | _Notebook | None = None
        # The timer shows the bar even while the first step is still running.
        self._timer, self._lock = threading.Timer(DELAY, self._draw), threading.Lock()

    def __enter__(self) -> Self:
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._kind = _Notebook if _in_notebook() else _Terminal if is_terminal else None
        if self._kind:
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        with self._lock:
            self._kind = None
            if self._screen:
                self._screen.close()

    def expect(self, steps: int) -> None:
        self.total += steps

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        if time.monotonic() >= self._due:
            self._draw()

    def _draw(self) -> None:
        with self._lock:
            if self._kind:
                self._screen = self._screen or self._kind(self.label)
                self._screen.draw(self.done, max(self.total, self.done, 1))
            self._due = time.monotonic() + PERIOD


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class _Terminal:
    def __init__(self, label: str) -> None:
        from rich import console, progress

        columns = label, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
        self._bar = progress.Progress(
            *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._task = self._bar.add_task(label)
        self._bar.start()

    def draw(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total, refresh=True)

    def close(self) -> None:
        self._bar.stop()


class _Notebook:
    """Plain HTML, which needs no widget extension."""

    def __init__(self, label: str) -> None:
        from IPython.display import display

        self._label = label
        self._handle: Any = display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, done: int, total: int) -> None:
        bar = f'{self._label} <progress value="{done}" max="{total}"></progress> {done / total:.0%}'
        self._handle.update({"text/html": bar, "text/plain": ""}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)
