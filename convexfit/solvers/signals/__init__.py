"""Least squares on a signal: each row of A sees one coefficient, and penalties or constraints tie neighbours."""

from .solver import signal_solvers

__all__ = ["signal_solvers"]
