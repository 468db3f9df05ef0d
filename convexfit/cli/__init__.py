"""The `convexfit` command. Each subcommand is a thin call into the library, which loads only when one runs."""

from .app import main

__all__ = ["main"]
