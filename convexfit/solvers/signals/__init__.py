"""Least squares on a signal: each row of A sees one coefficient, and penalties or constraints tie neighbours."""

from .solver import signals_first

__all__ = ["signals_first"]
