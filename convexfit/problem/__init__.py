"""A spec joined with data: validation, passes over the rows, and the program that engines solve."""

from .problem import Problem

__all__ = ["Problem"]
