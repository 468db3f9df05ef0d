"""A progress bar that shows itself only once the work has lasted a while, and only to a person."""

from __future__ import annotations

import sys
import time
from typing import Any, Self

DELAY = 1.5  # seconds before it appears
PERIOD = 0.1  # seconds between two drawings


class Progress:
    """Counts finished steps. It draws in a terminal or a notebook, never in a pipe, and leaves nothing behind."""

    def __init__(self, label: str) -> None:
        self.label, self.done, self.total = label, 0, 0
        self._due = time.monotonic() + DELAY
        self._screen: _Terminal | _Notebook | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._screen:
            self._screen.close()

    def expect(self, steps: int) -> None:
        self.total += steps

    def advance(self, steps: int = 1) -> None:
        """Count steps; with 0, only show that the work goes on."""
        self.done += steps
        if time.monotonic() < self._due:
            return
        if not self._screen and _in_notebook():
            self._screen = _Notebook(self.label)
        elif not self._screen and sys.stderr is not None and sys.stderr.isatty():
            self._screen = _Terminal(self.label)
        if self._screen:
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
