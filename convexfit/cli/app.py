"""The program: its subcommands, and how a failure reaches the user."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from ..display import plain
from ..errors import ConvexFitError, InfeasibleError, SolveError
from .checking import grade, verify
from .comparing import compare
from .demo import demo
from .fitting import fit
from .options import with_groups
from .output import Exit, in_options
from .predicting import predict
from .tuning import cv, path

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in (demo, fit, compare, path, cv, verify, grade, predict):
    app.command()(with_groups(command))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"convexfit {version('convexfit')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Convex regression on a data file, with a certificate that the answer is optimal."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # The formulas fit no legacy code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {plain(message)}", file=sys.stderr)
            return int(typer.main.get_command(app).main(words, "convexfit", standalone_mode=False) or Exit.DONE)
    except (KeyboardInterrupt, typer.Abort):
        return Exit.INTERRUPTED
    except Exception as error:
        if os.environ.get("CONVEXFIT_TRACEBACK"):
            raise
        message, code = _explain(error)
        print(f"Error: {plain(' '.join(message.splitlines()))}", file=sys.stderr)
        return code


def _explain(error: Exception) -> tuple[str, Exit]:
    if isinstance(error, SolveError | InfeasibleError):
        return in_options(str(error)), Exit.UNDECIDED
    if isinstance(error, ConvexFitError):
        return str(error), Exit.MISTAKE
    if hasattr(error, "format_message"):  # Typer's usage errors have no public base class.
        return error.format_message(), Exit.MISTAKE
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}.", Exit.MISTAKE
    if isinstance(error, MemoryError):
        return "There is not enough memory for this. Use fewer rows or columns.", Exit.UNDECIDED
    return f"Unexpected {type(error).__name__}: {error}. Set CONVEXFIT_TRACEBACK=1 to see where.", Exit.UNDECIDED
