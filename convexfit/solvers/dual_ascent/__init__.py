"""Dual coordinate ascent, for the linear SVM and its kin on large data."""

from .solver import DualAscent

__all__ = ["DualAscent"]
