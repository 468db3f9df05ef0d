"""Solvers side by side, each measured against a certified optimum."""

from .comparing import Comparison, compare

__all__ = ["Comparison", "compare"]
